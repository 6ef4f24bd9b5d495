//! Docker inside a plan's commands.

use libtest_mimic::Trial;

use super::Testbed;
use crate::{
    command::terminal::Terminal,
    support::{User, text},
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_bind_mount_leads_into_the_sandbox_however_it_is_written,
        a_mount_above_the_project_has_the_sandbox_in_it,
        what_cannot_be_led_is_refused,
        names_lead_to_clones_and_originals_cannot_be_written,
        a_container_from_outside_that_has_the_real_files_is_refused,
        containers_on_the_sandbox_are_stopped_and_the_rest_is_named,
        the_image_of_a_real_container_keeps_its_name,
        a_refused_copy_gets_its_reason_however_large_it_is,
        streams_pass_both_ways,
        a_terminal_passes,
        a_container_that_gets_the_socket_gets_the_plan_s,
        a_user_can_discard_what_root_made_in_a_container,
        captured_paths_are_not_written,
    ]
}

pub(super) fn with_plan(setup: &str, resources: &str) -> Testbed {
    let testbed = Testbed::new(&format!("echo real > f; {setup}"));
    testbed.require("confinement");
    testbed.sh(&format!("retake plan new {resources} --name p"));
    testbed
}

fn a_bind_mount_leads_into_the_sandbox_however_it_is_written() {
    let testbed = Testbed::new("echo real > f");
    let report =
        testbed.run("retake run --discard -- docker run --rm -v $PWD:/app $IMAGE rm /app/f");
    report.exits(0).says("D f");
    assert_eq!(testbed.sh("cat f"), "real");

    testbed.sh("mkdir d; ln -s $PWD $ROOT/link; ln -s $PWD/d inner; retake plan new --name p
        docker volume create -o type=none -o o=bind -o device=$PWD $N-alias");
    let before = testbed.tree(".");
    testbed.exec(
        "put() { name=$1; shift; docker run --rm \"$@\" $IMAGE sh -c \"echo $name > /app/$name\"; }
         put mount --mount type=bind,src=$PWD,dst=/app; put link -v $ROOT/link:/app:rw
         put dots -v $ROOT/link/d/../../project:/app; put inner -v $PWD/inner:/app
         put new -v $PWD/new:/app; put volume -v $N-alias:/app
         put anonymous --mount type=volume,dst=/app,volume-opt=type=none,volume-opt=o=bind,volume-opt=device=$PWD
         docker run --rm -v $PWD/f:/f $IMAGE sh -c 'echo file > /f'
         test $(docker run --rm -v $PWD:/app:ro $IMAGE cat /app/f) = file",
    );
    assert_eq!(testbed.tree("."), before);
    let added = ["anonymous", "d/inner", "dots", "link", "mount", "new/new", "volume"];
    let mut expected = added.map(|path| format!("added {path}")).to_vec();
    expected.insert(3, "modified f".to_owned());
    assert_eq!(testbed.diff(), expected);
}

fn a_mount_above_the_project_has_the_sandbox_in_it() {
    let testbed = with_plan("", ".");
    testbed.exec(
        "docker run --rm -v $ROOT:/up $IMAGE sh -c 'rm /up/project/f; echo beside > /up/beside'",
    );
    assert_eq!(testbed.sh("cat f ../beside"), "real\nbeside");
    assert_eq!(testbed.diff(), ["deleted f"]);
}

fn what_cannot_be_led_is_refused() {
    let testbed = with_plan("ln -s circle circle", ". --strategy overlay");
    let mount = |path: &str| {
        testbed.attempt_inside(&format!("docker run --rm -v {path}:/app $IMAGE rm /app/f"))
    };
    mount("$PWD").exits(125).says("is an overlay, which Docker cannot mount").says("--strategy");
    let post = "curl -sS --unix-socket /var/run/docker.sock -H 'Content-Type: application/json' http://engine";
    testbed
        .attempt_inside(&format!("{post}/containers/create -d '[1]'"))
        .says("where the engine takes an object");
    testbed
        .attempt_inside(&format!("{post}/containers/create -d '{{'"))
        .says("the request is not JSON");
    testbed
        .attempt_inside(&format!("{post}/v5.0.0/libpod/containers/create -d {{}}"))
        .says("Podman's own API");

    testbed.sh("retake plan purge p --yes; sqlite3 app.db 'CREATE TABLE t (a)'; retake plan new app.db --name p");
    mount("$PWD/circle").exits(125).says("go in a circle");
    mount("$PWD").exits(125).says("app.db, an original of plan");
    assert_eq!(testbed.sh("cat f"), "real");
}

fn names_lead_to_clones_and_originals_cannot_be_written() {
    let testbed = with_plan(
        "$RUN --name $N-it -l role=$N $IMAGE; docker run --rm -v $N-store:/data $IMAGE true",
        ". container:$N-it volume:$N-store",
    );
    let inside = |script: &str| {
        testbed.run(&format!("retake plan exec p --in project -- sh -ec '{script}'"))
    };
    let listed = inside(
        "docker exec $N-it sh -c \"echo clone > /etc/motd\"; docker cp f $N-it:/data/f
         docker run --rm -v $N-store:/store $IMAGE rm /store/seed
         docker run --rm --volumes-from $N-it $IMAGE rm /data/seed
         docker ps --filter label=role=$N --format {{.Names}}; docker inspect -f {{.Name}} $N-it",
    );
    assert_eq!(listed.exits(0).stdout, testbed.run("echo $N-it; echo /$N-it").stdout);
    let mut changes = testbed.diff();
    changes.sort();
    assert_eq!(changes, ["added data/f", "deleted data/seed", "deleted seed", "modified etc/motd"]);

    let id = testbed.inspect("$N-it", "{{.Id}}");
    for refused in
        ["exec ID touch /new", "stop ID", "rm -f ID", "cp f ID:/", "run --volumes-from ID $IMAGE"]
    {
        let output = inside(&format!("docker {}", refused.replace("ID", &id)));
        assert_ne!(output.says("is an original of plan").code, Some(0));
    }
    inside("docker rm -f $N-it").says("so it cannot be removed");
    inside("docker volume rm $N-store").exits(1).says("so it cannot be removed");
    inside("docker run --name $N-it $IMAGE").exits(125).says("already in use in plan");
    inside("docker volume prune -f --filter label=$N").exits(1).says("could remove originals");
    assert_eq!(testbed.within("$N-it", "cat /etc/motd; ls /data"), "hello\nseed");
    assert_eq!(testbed.sh("docker run --rm -v $N-store:/store $IMAGE ls /store"), "seed");
}

fn a_container_from_outside_that_has_the_real_files_is_refused() {
    let testbed = with_plan(
        "$RUN --name $N-writer -v $PWD:/app $IMAGE; $RUN --name $N-reader -v $PWD:/app:ro $IMAGE",
        ".",
    );
    let name = testbed.sh("echo container:$N-writer");
    for refused in
        ["exec $N-writer rm /app/f", "cp /etc/passwd $N-writer:/app/f", "restart $N-writer"]
    {
        testbed
            .attempt_inside(&format!("docker {refused}"))
            .exits(1)
            .says("would write the real")
            .says(&name);
    }
    testbed.attempt_inside("docker run --rm --volumes-from $N-writer $IMAGE rm /app/f").exits(125);
    assert_eq!(testbed.exec("docker logs $N-writer; docker exec $N-reader cat /app/f"), "real");
}

fn containers_on_the_sandbox_are_stopped_and_the_rest_is_named() {
    let testbed = with_plan("docker volume create $N-store", ". volume:$N-store");
    testbed.exec(
        r#"docker run -d --name $N-files --restart always -v $PWD:/app $IMAGE sh -c 'trap "echo last > /app/last; exit" TERM; touch /tmp/up; sleep 999 & wait'
        until docker exec $N-files test -e /tmp/up; do sleep 0.1; done
        $RUN --name $N-volume -v $N-store:/store $IMAGE; $RUN --rm --name $N-brief -v $PWD:/app $IMAGE
        $RUN --name $N-free -v $N-made:/made $IMAGE; docker network create $N-net; docker tag $IMAGE $N-tag"#,
    );
    let (plan, prefix) = (testbed.plan("show", ""), testbed.sh("echo $N"));
    let listed = testbed.plan("ps", "")["containers"].clone();
    let names: Vec<String> =
        listed.as_array().unwrap().iter().map(|it| text(&it["name"])).collect();
    assert_eq!(names, ["brief", "files", "volume"].map(|name| format!("{prefix}-{name}")));

    testbed.run("retake plan apply p").exits(0).says("Stopped the containers").says(&format!(
        "the container {prefix}-free, the volume {prefix}-made, the network {prefix}-net"
    ));
    assert_eq!(testbed.sh("cat last"), "last");
    let states =
        "docker ps -a --filter name=$N- --format '{{.Names}} {{.State}}' | sed s/$N-// | sort";
    assert_eq!(testbed.sh(states), "files exited\nfree running");
    testbed.plan("purge", "");
    assert_eq!([testbed.sh(states), testbed.leftovers(&plan)], ["free running", ""]);
}

fn the_image_of_a_real_container_keeps_its_name() {
    let testbed = with_plan("docker tag $IMAGE $N-app; $RUN --name $N-real $N-app", ".");
    let real = || testbed.sh("docker image inspect -f '{{.Id}}' $N-app");
    let (before, plan) = (real(), testbed.plan("show", ""));
    let build = |name: &str, version: &str| {
        format!(
            r"printf 'FROM %s\nENV V=%s-$N\n' $IMAGE {version} | docker build -q -t {name} - >&2"
        )
    };
    let version = "docker run --rm $N-app sh -c 'echo ${V%%-*}'";
    let ways = [
        ("built", build("$N-app", "built")),
        (
            "tagged",
            build("$N-other", "tagged") + "; docker tag $N-other $N-app; docker rmi $N-other >&2",
        ),
        ("saved", "docker load -qi $ROOT/in.tar >&2".to_owned()),
    ];
    testbed.sh(&format!(
        "{}; docker save -o $ROOT/in.tar $N-app; docker rmi $N-app; docker tag $IMAGE $N-app",
        build("$N-app", "saved")
    ));
    for (expected, script) in ways {
        assert_eq!(testbed.exec(&format!("{script}; {version}")), expected);
        assert_eq!(real(), before);
        if expected != "saved" {
            assert_eq!(testbed.exec(&format!("docker rmi $N-app >&2; {version}")), "");
        }
    }
    testbed.run("retake plan discard p").exits(0).says("until `retake plan purge");
    testbed.plan("purge", "");
    assert_eq!([real(), testbed.leftovers(&plan)], [before.clone(), String::new()]);

    let removal = testbed.run("retake run --discard -- docker rmi $N-app");
    removal.exits(1).says("is that of a real container");
    assert_eq!(real(), before);
}

fn a_refused_copy_gets_its_reason_however_large_it_is() {
    let testbed =
        with_plan("$RUN --name $N-real -v $PWD:/app $IMAGE; truncate -s 20M $ROOT/large", ".");
    testbed
        .attempt_inside("docker cp $ROOT/large $N-real:/app")
        .exits(1)
        .says("would write the real");
}

fn streams_pass_both_ways() {
    let testbed =
        with_plan(r#"printf 'FROM %s\nCOPY f /f\nRUN cp /f /g\n' $IMAGE > Dockerfile"#, ".");
    let script = r#"
        head -c 20000000 /dev/urandom > $ROOT/large
        docker run --rm -i $IMAGE cat < $ROOT/large | cmp - $ROOT/large
        docker run --rm $IMAGE sh -c 'echo complaint >&2; exit 7' 2>&1 || echo code $?
        $RUN --name $N-it $IMAGE sh -c 'echo first; until [ -e /go ]; do sleep 0.1; done; echo second' >/dev/null
        echo input | docker exec -i $N-it cat
        docker cp $ROOT/large $N-it:/large; docker cp $N-it:/large $ROOT/back; cmp $ROOT/large $ROOT/back
        docker logs -f $N-it | { read -r line; echo $line; docker exec $N-it touch /go; cat; }
        echo sandbox > f; docker build -q -t $N-built . >/dev/null; docker run --rm $N-built cat /g"#;
    assert_eq!(testbed.exec(script), "complaint\ncode 7\ninput\nfirst\nsecond\nsandbox");
    let built = testbed.sh("echo the image $N-built:latest");
    testbed.run("retake plan discard p").exits(0).says(&built);
}

fn a_terminal_passes() {
    let testbed = with_plan("", ".");
    let terminal = Terminal::open(&testbed);
    terminal.enter("retake plan exec p -- docker run --rm -it -e PS1=within: -v $PWD:/app $IMAGE sh; echo code $?");
    terminal.expect("\nwithin:");
    // `docker` sends the size only after the container has started.
    terminal.enter("rm /app/f; until stty size | grep ^6; do sleep 0.1; done; exit 3");
    terminal.expect("60 150");
    terminal.expect("code 3");
    assert_eq!(testbed.diff(), ["deleted f"]);
}

/// As Testcontainers' and many CI images do, and after the command has ended.
fn a_container_that_gets_the_socket_gets_the_plan_s() {
    let testbed = with_plan("", ".");
    testbed.exec("$RUN --name $N-it -v /var/run/docker.sock:/engine.sock $IMAGE");
    let socket = testbed
        .inspect("$N-it", r#"{{range .Mounts}}{{if eq .Type "bind"}}{{.Source}}{{end}}{{end}}"#);
    testbed.sh(&format!("docker -H unix://{socket} run --rm -v $PWD:/app $IMAGE rm /app/f"));
    assert_eq!(testbed.diff(), ["deleted f"]);
}

fn a_user_can_discard_what_root_made_in_a_container() {
    let testbed = Testbed::of(
        User::Ordinary,
        Vec::new(),
        "echo made > .retakeignore; retake plan new --name p",
    );
    testbed.exec("docker run --rm -v $PWD:/app $IMAGE sh -c 'mkdir -p /app/made/a/b; touch /app/made/a/b/f; chmod 700 /app/made/a'");
    let plan = testbed.plan("show", "");
    testbed.plan("discard", "");
    assert_eq!([testbed.sh("ls $RETAKE_HOME/plans"), testbed.leftovers(&plan)], ["", ""]);
}

fn captured_paths_are_not_written() {
    let testbed = with_plan("mkdir ~/out", ". --outside capture");
    let write = "docker run --rm -v ~/out:/out $IMAGE touch /out/f";
    testbed.attempt_inside(write).exits(125).says("captures writes to").says("--allow-write");
    testbed.exec("docker run --rm -v ~/out:/out:ro -v $PWD:/app $IMAGE rm /app/f");
    assert_eq!(testbed.sh("cat f; ls ~/out"), "real");
    testbed.sh(&format!("retake plan exec p --allow-write ~/out -- {write}; test -e ~/out/f"));
}
