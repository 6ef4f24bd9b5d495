//! Finding a dev container, and working in it.

use libtest_mimic::Trial;

use super::Testbed;
use crate::support::{changes, require_program, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        it_comes_with_its_workspace_and_its_settings,
        a_compose_service_is_found_and_its_clone_is_not,
        what_is_missing_is_named
    ]
}

const CONFIG: &str = r#"{
    // The image is at https://example.com/image
    "build": { "dockerfile": "Dockerfile", },
    "initializeCommand": "touch ran", /* never */
    "workspaceFolder": "/workspaces/project/${localWorkspaceFolderBasename}",
    "remoteEnv": { "DOCS": "https://example.com/a//b/*c*/,]", "WHERE": "${containerEnv:BASE}/${localEnv:UNSET:usual}/${unknown}", },
}"#;

fn it_comes_with_its_workspace_and_its_settings() {
    require_program("git");
    // The machine's own git, with its libraries, stands in for one in the image.
    let testbed = Testbed::new(&format!(
        r#"git init -q; mkdir -p app/.devcontainer; cat > app/.devcontainer/devcontainer.json <<'END'
{CONFIG}
END
        chmod 777 app
        $RUN --name $N-it -e BASE=base -v $PWD:/workspaces/project -v /usr:/usr:ro -v /lib:/lib:ro $([ -e /lib64 ] && echo -v /lib64:/lib64:ro) \
            -l devcontainer.local_folder=$PWD/app -l devcontainer.config_file=$PWD/app/.devcontainer/devcontainer.json \
            -l 'devcontainer.metadata=[{{"remoteUser": "root"}}, {{"remoteUser": "dev"}}]' $IMAGE /bin/sleep 3600"#
    ));
    let plan = testbed.json("retake plan new devcontainer:app --name p --json");
    let kinds =
        plan["sandboxes"].as_array().unwrap().iter().map(|sandbox| {
            format!("{} {}", text(&sandbox["name"]), text(&sandbox["resource_type"]))
        });
    assert_eq!(kinds.collect::<Vec<_>>(), ["app devcontainer-instance", "workspace git-checkout"]);
    assert_eq!(
        testbed.exec("id -un; pwd; echo \"$DOCS $WHERE\"; touch new /tmp/cache; /usr/bin/git config --file /tmp/.gitconfig safe.directory '*'; HOME=/tmp /usr/bin/git status --short new"),
        "dev\n/workspaces/project/app\nhttps://example.com/a//b/*c*/,] base/usual/${unknown}\n?? new"
    );
    assert_eq!(testbed.sh("ls app"), "");
    assert_eq!(
        changes(&testbed.plan("apply", "")),
        ["added tmp/.gitconfig", "added tmp/cache", "added app/new"]
    );
    assert_eq!(testbed.within("$N-it", "ls /workspaces/project/app"), "new");

    let named = testbed.json("retake plan new . devcontainer:app --name q --json");
    assert_eq!(named["sandboxes"].as_array().unwrap().len(), 2);

    let plain =
        testbed.json("retake plan new devcontainer:app --strategy snapshot --name p --json");
    assert_eq!(
        (plain["sandboxes"].as_array().unwrap().len(), testbed.exec("id -un")),
        (1, "root".to_owned())
    );
}

fn a_compose_service_is_found_and_its_clone_is_not() {
    require_program("docker-compose");
    let compose = "docker-compose -p $N-dev -f .devcontainer/one/compose.yml";
    let testbed = Testbed::new(&format!(
        r#"mkdir -p .devcontainer/one; cd .devcontainer/one
        echo '{{"dockerComposeFile": ["compose.yml"], "service": "app", "workspaceFolder": "/work"}}' > devcontainer.json
        printf 'version: "2.4"\nservices:\n  app: {{image: %s, stop_grace_period: 0s, volumes: ["../..:/work"]}}\n  db: {{image: %s, stop_grace_period: 0s}}\n' $IMAGE $IMAGE > compose.yml
        cd ../..; {compose} up -d; retake plan new devcontainer:. --name p"#
    ));
    assert_eq!(testbed.exec("touch new /installed; pwd"), "/work");
    assert_eq!(testbed.sh(&format!("{compose} ps -q | wc -l")), "2");
    testbed.plan("apply", "");
    assert_eq!(
        testbed.sh(&format!("{compose} up -d >&2; {compose} exec -T app ls /installed /work/new")),
        "/installed\n/work/new"
    );
}

fn what_is_missing_is_named() {
    let testbed = Testbed::new("");
    testbed.run("retake plan new devcontainer:.").exits(1).says("has no devcontainer.json");
    testbed
        .run("echo '{\"image\": ' > .devcontainer.json; retake plan new devcontainer:.")
        .exits(2)
        .says("is not a JSON object");
    testbed
        .run("echo '{\"image\": \"x\"}' > .devcontainer.json; retake plan new devcontainer:.")
        .exits(1)
        .says("`devcontainer up");
    testbed.sh("for n in 1 2; do docker create --name $N-$n -l devcontainer.local_folder=$PWD $IMAGE; done");
    testbed.run("retake plan new devcontainer:.").says("has several dev containers");
}
