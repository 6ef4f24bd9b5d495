//! The store that `fixtures/make-release-store.sh` made with the first release.

use std::{panic, thread};

use libtest_mimic::Trial;
use rustix::{mount::mount_bind, thread::UnshareFlags};
use serde_json::Value;

use crate::{
    containers::Testbed,
    support::{
        Disk, User, World, changes, postgres::Server, require_mounts, require_program, test, text,
    },
};

const ARCHIVE: &[u8] = include_bytes!("../../fixtures/release-0.1.0.tar.gz");
const STRATEGIES: [&str; 5] =
    ["copy_on_write", "filesystem_copy", "git_worktree", "overlay", "snapshot"];

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        every_plan_is_listed_and_whole,
        a_killed_apply_is_taken_back_and_can_be_made_again,
        the_installed_hook_fires_and_outlasts_a_rollback,
        sqlite_plans_go_on,
        postgres_plans_go_on,
        a_container_plan_goes_on,
    ];
    tests.extend(STRATEGIES.map(|strategy| {
        test(&format!("release::store::directory_plans_go_on::{strategy}"), move || {
            with_store(|world| directory_plans_go_on(world, strategy));
        })
    }));
    tests
}

/// Unpacks the store, and shows it at `/mnt`, where it was made, to this test alone.
#[allow(unsafe_code)]
fn with_store(body: impl FnOnce(&World) + Send) {
    require_mounts();
    ["git", "sqlite3"].into_iter().for_each(require_program);
    let apart = || {
        // SAFETY: this does not unshare the descriptor table, which is the call's only hazard.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::FS) }.unwrap();
        let mut world = World::new(User::Root, Some(Disk::Btrfs));
        std::fs::write(world.root.join("store.tar.gz"), ARCHIVE).unwrap();
        world.sh("cd $ROOT; tar xpf store.tar.gz --xattrs --xattrs-include '*'");
        mount_bind(&world.root, "/mnt").unwrap();
        world.variables = vec![("HOME", "/mnt".into()), ("RETAKE_HOME", "/mnt/state".into())];
        body(&world);
    };
    if let Err(payload) = thread::scope(|scope| scope.spawn(apart).join()) {
        panic::resume_unwind(payload);
    }
}

fn plan(world: &World, arguments: &str) -> Value {
    world.json(&format!("retake plan {arguments} --json --yes"))
}

fn every_plan_is_listed_and_whole() {
    with_store(|world| {
        let plans = plan(world, "list")["plans"].as_array().unwrap().clone();
        assert_eq!(plans.len(), 22);
        for plan in plans.iter().filter(|plan| plan["name"].is_string()) {
            let name = text(&plan["name"]);
            let status = match name.rsplit('-').next().unwrap() {
                // Its clone is on the engine only while the test of that plan runs.
                "open" if name == "container-open" => continue,
                "open" | "killed" => "active",
                closed => closed,
            };
            assert_eq!(plan["status"], status, "{name}");
        }
        let before = world.json("retake verify --json")["checkpoints"].clone();
        world.sh("retake gc");
        assert_eq!(world.json("retake verify --json")["checkpoints"], before);
    });
}

fn directory_plans_go_on(world: &World, strategy: &str) {
    let project = format!("cd /mnt/{strategy}; cat text | xargs; ls | xargs");
    assert_eq!(
        changes(&plan(world, &format!("diff {strategy}-open"))),
        ["added bad", "deleted doomed", "modified text"]
    );
    plan(world, &format!("rollback {strategy}-open good"));
    plan(world, &format!("apply {strategy}-open"));
    assert_eq!(world.sh(&project), "applied 2 3 4 open\ntext");
    plan(world, &format!("revert {strategy}-applied"));
    assert_eq!(world.sh(&project), "1 2 3 4 open\ntext");
    plan(world, &format!("fork {strategy}-discarded --name again"));
    plan(world, "apply again");
    assert_eq!(world.sh(&project), "1 2 3 4 open\ndiscarded text");
    assert_eq!(world.sh(&format!("cd /mnt/{strategy}; git fsck; git log --format=%s")), "first");
}

fn a_killed_apply_is_taken_back_and_can_be_made_again() {
    with_store(|world| {
        let project =
            "cd /mnt/killed; head -qn 1 doomed text; ls -A; sqlite3 app.db 'SELECT name FROM item'";
        world.run("retake plan show killed").exits(0).says("has been taken back");
        assert_eq!(world.sh(project), "doomed\n1\napp.db\ndoomed\ntext\none\ntwo");
        plan(world, "apply killed");
        assert_eq!(world.sh(project), "new\nnew\napp.db\ndoomed\ntext\ntwo");
    });
}

fn the_installed_hook_fires_and_outlasts_a_rollback() {
    with_store(|world| {
        let settings = world.json("cat /mnt/hooked/.claude/settings.local.json");
        let hook = |event: &str| {
            let command = text(&settings["hooks"][event][0]["hooks"][0]["command"]);
            let event = r#"{"tool_name": "Bash", "tool_input": {"command": "rm text"}}"#;
            format!("echo '{event}' | sh -c '{command}' >&2")
        };
        let in_project = |script: &str| world.sh(&format!("cd /mnt/hooked; {script}; ls | xargs"));
        let step = format!("{}; rm text; {}", hook("PreToolUse"), hook("PostToolUse"));
        assert_eq!(in_project(&step), "");
        assert_eq!(in_project("retake revert 'a step' >&2"), "doomed");
        assert_eq!(in_project("retake revert 'Bash: rm text' >&2"), "doomed text");
        assert_eq!(in_project("touch new; retake rollback base >&2"), "doomed text");
        assert_eq!(world.json("cat /mnt/hooked/.claude/settings.local.json"), settings);
    });
}

fn database_plans_go_on(world: &World, engine: &str, names: impl Fn() -> String) {
    assert_eq!(changes(&plan(world, &format!("diff {engine}-open"))), ["deleted item"]);
    plan(world, &format!("rollback {engine}-open good"));
    assert!(changes(&plan(world, &format!("diff {engine}-open good"))).is_empty());
    plan(world, &format!("apply {engine}-open"));
    assert_eq!(names(), "applied\nopen");
    plan(world, &format!("revert {engine}-applied"));
    assert_eq!(names(), "one\nopen");
}

const NAMES: &str = "SELECT name FROM item ORDER BY id";

fn sqlite_plans_go_on() {
    with_store(|world| {
        let names = || world.sh(&format!("sqlite3 /mnt/sqlite/app.db '{NAMES}'"));
        database_plans_go_on(world, "sqlite", names);
    });
}

fn postgres_plans_go_on() {
    with_store(|world| {
        let server = Server::start("", "");
        let socket = server.directory.path().join(format!(".s.PGSQL.{}", server.port));
        world.sh(&format!(
            "mkdir /mnt/server; ln -s {} /mnt/server/.s.PGSQL.5432
             psql -Xq -v ON_ERROR_STOP=1 -h /mnt/server -U postgres -f /mnt/services/postgres.sql",
            socket.display()
        ));
        database_plans_go_on(world, "postgres", || server.administer("shop", NAMES));
    });
}

/// Puts the container and its clone back as the script left them, under this test's own
/// names where the store allows that. The testbed removes the volume with its container.
const CONTAINERS: &str = r#"
    cd /mnt/container; plan=$(sqlite3 /mnt/state/catalog.db "SELECT id FROM plans WHERE name = 'container-open'")
    sqlite3 /mnt/state/catalog.db "UPDATE plans SET record = replace(replace(record,
        '$(cat /mnt/services/engine)', '$(docker info --format '{{.ID}}')'), 'retake-fixture-web', '$N-web')"
    docker load -qi /mnt/services/image.tar; docker tag retake-fixture-image $N-image; docker rmi retake-fixture-image
    docker create --name $N-web -v retake-fixture-data:/data $N-image; docker cp text $N-web:/data/rows
    docker volume create --label retake.plan=$plan retake-$plan-0-0
    docker create --name retake-$plan-0 --label retake.plan=$plan --mount src=retake-$plan-0-0,dst=/data $N-image
    docker cp changed retake-$plan-0:/text; docker cp changed retake-$plan-0:/data/rows"#;

fn a_container_plan_goes_on() {
    let testbed = Testbed::new("");
    let prefix = testbed.sh("echo $N");
    with_store(|world| {
        let run = |script: &str| world.run(&format!("N={prefix}; {script}"));
        let files =
            "for path in text data/rows; do docker cp $N-web:/$path - | tar xO; done | xargs";
        let outcomes = [
            CONTAINERS,
            "retake plan rollback container-open good",
            &format!("retake plan apply container-open >&2; {files}"),
            &format!("retake plan revert container-open >&2; {files}"),
            "retake plan purge container-open --yes",
        ]
        .map(run);
        let [_, _, applied, reverted, _] = outcomes.map(|output| output.exits(0).stdout);
        assert_eq!(applied, "open open\n");
        assert_eq!(reverted, "1 2 3 4 5 1 2 3 4 5\n");
    });
}
