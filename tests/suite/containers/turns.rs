//! Steps of an agent that remove a container, with the user's work between them.

use libtest_mimic::Trial;

use super::Testbed;
use crate::{support::changes, turns::Session};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_container_that_a_turn_has_removed_comes_back,
        the_users_files_in_it_come_back_too,
        a_container_that_the_user_has_made_again_is_a_conflict,
        a_removal_under_the_users_new_container_needs_a_choice,
    ]
}

/// A project with the container `$N-it` and the hook for Claude Code.
fn hooked_container() -> Testbed {
    Testbed::new(
        r#"$RUN --name $N-it $IMAGE
        printf '[[resource]]\nlocation = "."\n[[resource]]\nlocation = "container:%s"\n' $N-it > retake.toml
        retake hook install claude"#,
    )
}

/// After a turn that writes a file in the container, and later removes the container. The user runs
/// `between` between those two steps.
fn after_removal(between: &str) -> Testbed {
    let testbed = hooked_container();
    let claude = Session::claude(&testbed, "a");
    claude.prompt("Tidy up");
    claude.bash("docker exec $N-it touch /agents");
    testbed.sh(between);
    claude.bash("docker rm -fv $N-it");
    claude.stop();
    testbed
}

fn a_container_that_a_turn_has_removed_comes_back() {
    let testbed = after_removal("touch mine");
    assert_eq!(changes(&testbed.json("retake diff --turn --json"))[0], "deleted .");
    testbed.sh("retake undo --turn");
    assert_eq!(testbed.within("$N-it", "cat /data/seed; ls /agents || true"), "seed");
    assert_eq!(testbed.sh("ls mine"), "mine");
}

fn the_users_files_in_it_come_back_too() {
    let testbed = after_removal("docker exec $N-it touch /mine");
    testbed.run("retake diff --turn").exits(0).says("the container itself");
    testbed.sh("retake undo --turn");
    assert_eq!(testbed.within("$N-it", "ls /mine /agents || true"), "/mine");
}

fn a_container_that_the_user_has_made_again_is_a_conflict() {
    let testbed = after_removal("touch mine");
    testbed.sh("$RUN --name $N-it $IMAGE; docker exec $N-it touch /mine");
    testbed.run("retake undo --turn").exits(3);
    assert_eq!(testbed.within("$N-it", "ls /mine"), "/mine");
}

fn a_removal_under_the_users_new_container_needs_a_choice() {
    let testbed = hooked_container();
    testbed.within("$N-it", "touch /first");
    let claude = Session::claude(&testbed, "a");
    claude.prompt("Start afresh");
    claude.bash("docker rm -fv $N-it");
    testbed.sh("$RUN --name $N-it $IMAGE; docker exec $N-it touch /mine");
    claude.bash("docker exec $N-it touch /agents");
    claude.stop();

    let listing = "ls /first /mine /agents 2>/dev/null | xargs";
    testbed
        .run("retake undo --turn")
        .exits(3)
        .says("one side changed it, and the other removed it");
    assert_eq!(testbed.within("$N-it", listing), "/agents /mine");
    testbed.sh("retake undo --turn --prefer original");
    assert_eq!(testbed.within("$N-it", listing), "/mine");
}
