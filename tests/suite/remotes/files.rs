//! A plan of directories goes to another machine, and its work comes back.

use libtest_mimic::Trial;

use super::{ON_B, on_b, world_with};
use crate::support::text;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_pulled_plan_has_the_history_and_goes_on,
        work_comes_home_three_ways,
        a_lost_project_comes_back_in_place,
        an_existing_directory_is_not_written_until_apply,
        nothing_is_written_where_only_the_remote_says,
        only_what_is_missing_is_sent,
        a_checkpoint_from_the_middle_comes_with_the_base_alone,
        a_directory_that_cannot_be_written_is_named,
        a_name_means_the_plan_that_has_gone_furthest,
        copies_of_one_store_lose_no_update,
        what_stays_behind_is_named,
        a_worktree_travels_with_its_commits,
        a_remote_inside_the_project_is_refused,
    ]
}

const WORKED: &str = r#"
    seq 9 > f; mkdir -p d/locked; echo deep > d/locked/g; ln f twin; ln -s f link; touch "$(printf 'odd\377')"
    mkdir locked; chmod 555 d/locked locked; truncate -s 3000000 holes; chmod 750 .
    retake plan new --name p; retake plan exec p -m first -- sh -c 'rm twin; sed -i 1s/.*/first/ f'
    retake plan exec p -m second -- sh -c 'head -c 600000 /dev/urandom > large'; retake plan push p"#;

fn a_pulled_plan_has_the_history_and_goes_on() {
    let world = world_with(WORKED);
    let pulled = world.json(&format!("{ON_B}; retake plan pull p --at there --json"));
    assert_eq!((text(&pulled["name"]), text(&pulled["status"])), ("p".into(), "active".into()));
    assert_eq!(world.tree("../there"), world.tree("."));
    let sandbox = "cd $(retake plan path p); oracle";
    assert_eq!(on_b(&world, sandbox), world.sh(sandbox));
    let log = "retake plan log p | tail -n +2";
    assert_eq!(on_b(&world, log), world.sh(log));
    assert_eq!(on_b(&world, "retake plan diff p --stat"), world.sh("retake plan diff p --stat"));

    on_b(
        &world,
        "retake plan rollback p first; retake plan fork p --name q
                  retake plan exec q -- touch new; retake gc; retake plan apply q; retake verify",
    );
    assert_eq!(
        world.sh("cd ../there; head -n 1 f; ls new large twin 2>/dev/null || true"),
        "first\nnew"
    );
}

fn work_comes_home_three_ways() {
    let world = world_with(WORKED);
    // What the other machine applies to its own copy must come home too.
    on_b(
        &world,
        "retake plan pull p --at there; retake plan exec p -- sed -i 5s/.*/away/ f
                  retake plan apply p; retake plan fork p --name q
                  retake plan exec q -- touch new; retake plan push q",
    );
    world.sh("sed -i 9s/.*/home/ f; retake plan discard p; cd $ROOT; retake plan pull q; retake plan apply q");
    assert_eq!(world.sh("xargs < f; ls new large"), "first 2 3 4 away 6 7 8 home\nlarge\nnew");

    world.sh("retake plan revert q; sed -i 5s/.*/other/ f; retake plan pull q");
    world.run("retake plan apply q").exits(3).says("f");
}

fn a_lost_project_comes_back_in_place() {
    let world = world_with(
        "echo one > f; retake checkpoint -m one; echo two > f; retake checkpoint; echo unsaved > f
         retake plan push $(retake status --json | grep -o '\"id\":\"[^\"]*' | head -n 1 | cut -c7-)",
    );
    let id = text(&world.json("retake remote list --json")["plans"][0]["id"]);
    world.sh(&format!("rm -r $RETAKE_HOME f; retake plan pull {id}"));
    assert_eq!(
        world.sh("cat f; retake undo >&2; cat f; retake rollback one >&2; cat f"),
        "unsaved\ntwo\none"
    );
    world.sh("echo new > f; retake checkpoint");
    assert_eq!(world.json("retake plan list --json")["plans"].as_array().unwrap().len(), 1);
}

fn an_existing_directory_is_not_written_until_apply() {
    let world = world_with(
        "seq 9 > f; cp -a . $ROOT/clone; retake plan new --in-place --name p; touch new; retake plan push p",
    );
    world.sh("echo own > $ROOT/clone/own");
    let before = world.tree("../clone");
    on_b(&world, "retake plan pull p --at clone; retake plan exec p -- rm f");
    assert_eq!(world.tree("../clone"), before);
    assert_eq!(on_b(&world, "retake plan apply p >&2; ls clone | xargs"), "new own");

    on_b(&world, "retake plan pull p --at clone --in-place --name q; retake plan rollback q base");
    assert_eq!(on_b(&world, "ls clone; retake plan redo q >&2; ls clone | xargs"), "f\nnew own");
}

fn nothing_is_written_where_only_the_remote_says() {
    let world = world_with(
        "touch f; sqlite3 app.db 'CREATE TABLE t (a)'; retake plan new . app.db --name p; retake plan push p
         cd $ROOT; mv project moved; mkdir clone; touch clone/f",
    );
    let pull = |arguments: &str| world.run(&format!("{ON_B}; retake plan pull p {arguments}"));
    pull("").exits(2).says("it is not known where `project`").says("--at project=PATH");
    pull("--at clone").exits(2).says("--at 'app.db=");
    pull("--at clone/f").exits(2).says("is not a directory");
    pull("--at $RETAKE_HOME/x").exits(2).says("inside retake's own state");
    pull("--at new --without app").exits(2).says("app.db");
    pull("--without app.db --without project").exits(2).says("every resource is left out");
    pull("--at new --strategy none").exits(2).says("cannot hold a pulled history");
    pull("--at new --checkpoint nothing").exits(1).says("no checkpoint `nothing`");
    assert_eq!(world.sh("cd $ROOT; ls -d project new 2>/dev/null || ls clone"), "f");
    pull("--at clone --at app.db=clone/app.db").exits(0);
    assert_eq!(world.sh("sqlite3 $ROOT/clone/app.db .tables"), "t");
    pull("--at new --name p").exits(2).says("called `p` already");
    assert_eq!(
        pull("--at new --without app.db --json").exits(0).json()["sandboxes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

fn only_what_is_missing_is_sent() {
    let world = world_with(WORKED);
    let sent = |name: &str| {
        world.json(&format!("retake plan push {name} --json"))["sent_bytes"].as_u64().unwrap()
    };
    assert_eq!(sent("p"), 0);
    world.sh("retake plan exec p -- sh -c 'echo more >> f'; retake plan fork p --name q");
    assert!((1..5000).contains(&sent("p")));
    assert_eq!(
        world.json("rm -r $RETAKE_HOME/cache; retake plan push q --json")["sent_objects"],
        0
    );
    assert_eq!(world.sh("find $ROOT/remote/plans $ROOT/remote/claims -type f | wc -l"), "2");
}

fn a_name_means_the_plan_that_has_gone_furthest() {
    let world = world_with("touch f; retake plan new --name p; retake plan push p");
    let first = text(&world.json("retake plan show p --json")["id"]);
    let work = |machine: &str, plan: &str| {
        world.run(&format!(
            "export RETAKE_HOME=$ROOT/state-{machine}; retake plan pull {plan} --at $ROOT/{machine} >&2
             retake plan exec p -- touch {machine}; retake plan push p >&2; ls $(retake plan path p) | xargs"
        ))
    };
    work("b", "p").exits(0);
    assert_eq!(work("c", "p").exits(0).stdout, "b c f\n");
    assert_eq!(work("d", &first[..6]).exits(0).stdout, "d f\n");
    work("e", "p").exits(1).says("fits several plans");
    work("e", "absent").exits(1).says("has no plan `absent`");
    world.run("retake remote list").exits(0).says("PULLED FROM").says(&first);
}

fn copies_of_one_store_lose_no_update() {
    let world = world_with(
        "echo one > f; retake plan new --in-place --name p; retake plan push p; cp -a $RETAKE_HOME $ROOT/copy",
    );
    world.sh("echo two > f; retake plan push p; echo three > f");
    world.run("RETAKE_HOME=$ROOT/copy retake plan push p").exits(0).says("Both versions stay");
    world
        .run(&format!("{ON_B}; retake remote gc; retake plan pull p --at there"))
        .exits(1)
        .says("fits several plans");
    let listed = world.json("retake remote list --json");
    let versions = listed["plans"].as_array().unwrap().iter().map(|plan| text(&plan["version"]));
    let pull = |version: String| {
        on_b(&world, &format!("retake plan pull {version} --at {version} >&2; cat {version}/f"))
    };
    assert_eq!(versions.map(pull).collect::<Vec<_>>(), ["two", "three"]);
}

fn what_stays_behind_is_named() {
    let world =
        world_with("touch f ~/rc; cd $ROOT; sqlite3 app.db 'CREATE TABLE t (a)'; mkdir bare");
    world.require("confinement");
    world.sh("retake plan new . $ROOT/bare --strategy bare=none --outside capture --name p
              retake plan exec p -- sh -c 'echo captured | tee f ~/rc'");
    let pushed = world.run("retake plan push p").exits(0);
    pushed.says("`outside` is not pushed").says("`bare` is not pushed");
    on_b(
        &world,
        "retake plan pull p --at there --outside capture; retake plan rollback p base; retake plan redo p; retake plan apply p",
    );
    assert_eq!(world.sh("cat ~/there/f ~/rc"), "captured");

    world.sh("retake plan new $ROOT/app.db --strategy transaction_rollback --name t");
    let refused = world.run("retake plan push t");
    world.sh("retake plan discard t");
    refused.exits(1).says("has nothing that can be pushed");
}

fn a_worktree_travels_with_its_commits() {
    let world = world_with("");
    world.configure_git();
    world.sh("git init -q; echo one > f; git add f; git commit -qm one; retake plan new --strategy git_worktree --name p
              retake plan exec p -- git commit -q --allow-empty -m two; retake plan push p");
    on_b(
        &world,
        "retake plan pull p --at there; retake plan exec p -- sh -c 'echo three > f; git commit -qam three'; retake plan push p",
    );
    world.sh("retake plan discard p; retake plan pull p; retake plan apply p; git fsck");
    assert_eq!(
        world.sh(
            "git log --format=%s | xargs; git status --short; ls .git | grep -c retake || true"
        ),
        "three two one\n0"
    );
}

fn a_remote_inside_the_project_is_refused() {
    let world = world_with("retake plan new --name p");
    world.run("retake plan push p file://backup").exits(2).says("lies inside");
    world.run("retake plan push p file://$ROOT/disk/backup").exits(1).says("its disk is mounted");
    world.run("retake plan push p $ROOT/backup").exits(2).says("file:///PATH");
    world.run("RETAKE_REMOTE_URL= retake plan push p").exits(2).says("no remote is named");
    world.run("retake remote list file://$ROOT").exits(1).says("nothing has been pushed");
    assert_eq!(world.sh("ls -A"), "");
}

fn a_checkpoint_from_the_middle_comes_with_the_base_alone() {
    let world = world_with(
        "retake plan new --name p
         for step in a b c; do retake plan exec p -m $step -- touch $step; done; retake plan push p",
    );
    for (checkpoint, files, count) in [("b", "a b", 2), ("base", "", 1)] {
        let script = format!(
            "retake plan pull p --at project=~/{checkpoint} --checkpoint {checkpoint} --name {checkpoint} \
             --strategy filesystem_copy >&2; ls $(retake plan path {checkpoint}) | xargs"
        );
        assert_eq!(on_b(&world, &script), files);
        let log = world.json(&format!("{ON_B}; retake plan log {checkpoint} --json"));
        assert_eq!(log["checkpoints"].as_array().unwrap().len(), count);
    }
}

fn a_directory_that_cannot_be_written_is_named() {
    let world = world_with("touch f; retake plan new --name p; mkdir -m 555 $ROOT/remote");
    world.run("retake plan push p").exits(1).says("/remote").says("Permission denied");
}
