//! What has done nothing says so, and why.

use libtest_mimic::Trial;

use crate::support::{World, changes};

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            reverting_a_step_twice_says_that_it_is_gone,
            a_path_that_no_state_has_is_named,
            a_path_is_a_glob_unless_a_file_has_that_name
        ],
        #[cfg(feature = "git")]
        tests![reverting_an_older_commit_says_that_it_stays],
    ];
    groups.into_iter().flatten().collect()
}

#[cfg(feature = "git")]
fn reverting_an_older_commit_says_that_it_stays() {
    let world = World::with("echo 1 > f");
    world.configure_git();
    world.sh("git init -q; git add .; git commit -qm first; echo 2 > f; retake checkpoint
              git commit -qam second; retake checkpoint -m older
              echo 3 > g; git add g; git commit -qm third; retake checkpoint");
    let said = world.run("retake revert older").exits(0);
    assert!(!said.stdout.contains("Reverted"), "{said}");
    said.says("Nothing was reverted").says("later commits build on");
    assert_eq!(
        world.sh("git log --format=%s | xargs; retake log | wc -l"),
        "third second first\n3"
    );
}

fn reverting_a_step_twice_says_that_it_is_gone() {
    let world =
        World::with("retake checkpoint; touch f; retake checkpoint -m step; retake revert step");
    world
        .run("retake revert step")
        .exits(0)
        .says("Nothing was reverted")
        .says("taken back or replaced");
}

fn a_path_that_no_state_has_is_named() {
    let world = World::with("touch m.py x.log; retake checkpoint --exclude '*.log'; echo 1 > m.py");
    for (path, words) in
        [("typo.py", "typo.py"), ("'*.rs'", "*.rs"), ("x.log", "x.log: it is not covered")]
    {
        for option in ["", "--stat"] {
            let said = world.run(&format!("retake diff {option} -- {path}")).exits(0);
            assert!(!said.to_string().contains("No changes"), "{said}");
            said.says(&format!("No state has the path {words}"));
        }
    }
}

fn a_path_is_a_glob_unless_a_file_has_that_name() {
    let world = World::with(
        "mkdir src; touch same.c; retake checkpoint; touch m.py src/n.py '[id].tsx' i.tsx",
    );
    let diff = |path: &str| changes(&world.json(&format!("retake diff --json -- '{path}'")));
    assert_eq!(diff("*.py"), ["added m.py", "added src/n.py"]);
    assert_eq!(diff("[id].tsx"), ["added [id].tsx"]);
    world.run("retake diff -- '*.c'").exits(0).says("No changes in those paths.");
    assert_eq!(
        world.sh("retake rollback base -- '*.py' >&2; ls . src | xargs"),
        ".: [id].tsx i.tsx same.c src src:"
    );
}
