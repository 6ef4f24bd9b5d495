//! Git repositories under the layer, such as that of a project which is a linked worktree.

use libtest_mimic::Trial;

use super::{diff, for_both_users, inside};
use crate::support::{User, World};

pub(super) fn tests() -> Vec<Trial> {
    for_both_users![
        the_commits_of_a_linked_worktree_are_captured,
        a_revert_keeps_the_objects_that_later_commits_need,
        a_step_that_committed_is_reverted_in_the_layer,
        packing_inside_drops_no_commit_of_the_user_s,
        commits_of_both_sides_at_once_are_kept,
        a_new_repository_is_applied_and_reverted,
    ]
}

/// The project is the worktree of the branch `project`, and the repository is in `~/main`.
fn linked_worktree(user: User) -> World {
    let world = World::new(user, None);
    world.require("confinement");
    world.configure_git();
    world.sh("git init -q ~/main; cd ~/main; touch first; git add .; git commit -qm first; git worktree add -q ../project");
    world.sh("retake plan new --name p --outside capture");
    world
}

const COMMIT: &str = "echo work > f; git add f; git commit -qm second";

/// What is not committed in either checkout, and the commits of `branch`.
fn state_of(world: &World, branch: &str) -> String {
    world.sh(&format!(
        "git fsck >&2; git status --short; git -C ~/main status --short; git log --format=%s {branch} -- | xargs"
    ))
}

fn the_commits_of_a_linked_worktree_are_captured(user: User) {
    let world = linked_worktree(user);
    inside(&world, COMMIT);
    assert_eq!(diff(&world), ["added f", "modified ~/main/.git"]);
    // This refreshes the index, as an editor does all the time.
    assert_eq!(
        world.sh("touch -d 2001-01-01 first; git status --short; git log --format=%s"),
        "first"
    );
    world.sh("cd ~/main; git commit -q --allow-empty -m meanwhile");
    world.plan("apply", "");
    assert_eq!(state_of(&world, "project"), "second first");
    assert_eq!(state_of(&world, "main"), "meanwhile first");
}

fn a_revert_keeps_the_objects_that_later_commits_need(user: User) {
    let world = linked_worktree(user);
    inside(&world, &format!("{COMMIT}; touch ~/other"));
    world.plan("apply", "-- ~/other");
    world.plan("apply", "-- f ~/main/.git");
    assert_eq!(world.plan("apply", "--dry-run")["changes"], serde_json::json!([]));
    world.sh("git status; cd ~/main; git merge -q project; git commit -q --allow-empty -m third");
    let notes = world.plan("revert", "")["notes"].to_string();
    assert!(!notes.contains("stays"), "{notes}");
    assert_eq!(state_of(&world, "project"), "first");
    assert_eq!(state_of(&world, "main"), "third second first");
}

fn a_step_that_committed_is_reverted_in_the_layer(user: User) {
    let world = linked_worktree(user);
    world.sh(&format!("retake plan exec p -m step -- sh -ec '{COMMIT}'"));
    inside(&world, "git tag kept");
    assert_eq!(world.plan("revert", "step")["notes"], serde_json::json!([]));
    world.plan("apply", "");
    assert_eq!(state_of(&world, "project"), "first");
    assert_eq!(state_of(&world, "kept"), "second first");
}

fn packing_inside_drops_no_commit_of_the_user_s(user: User) {
    let world = linked_worktree(user);
    inside(&world, &format!("{COMMIT}; git gc -q"));
    world.sh("cd ~/main; git commit -q --allow-empty -m meanwhile");
    world.plan("apply", "");
    assert_eq!(state_of(&world, "project"), "second first");
    assert_eq!(state_of(&world, "main"), "meanwhile first");
}

fn commits_of_both_sides_at_once_are_kept(user: User) {
    let world = linked_worktree(user);
    world.sh(&format!(
        "mkdir ~/signals; mkfifo ~/signals/done ~/signals/go
         retake plan exec p --allow-write ~/signals -- sh -ec '{COMMIT}; echo > ~/signals/done; read go < ~/signals/go' &
         read done < ~/signals/done; sleep 0.05; touch mine; git add mine; git commit -qm mine; echo > ~/signals/go; wait $!"
    ));
    world.plan("apply", "");
    assert_eq!(state_of(&world, "project"), "?? f\nmine first");
    assert_eq!(state_of(&world, "--branches=retake"), "?? f\nsecond first");
}

fn a_new_repository_is_applied_and_reverted(user: User) {
    let world = linked_worktree(user);
    inside(&world, &format!("git init -q ~/new; cd ~/new; {COMMIT}"));
    world.plan("apply", "");
    assert_eq!(world.sh("git -C ~/new log --format=%s"), "second");
    assert_eq!(world.plan("revert", "")["notes"], serde_json::json!([]));
    assert!(!world.root.join("new").exists());
}
