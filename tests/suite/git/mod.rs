//! Git state, on every strategy.

mod commit;
mod concurrency;
mod git_directory;
mod jj;
mod locks;
mod merging;
mod refs;
mod reftable;
mod shapes;
mod staging;
mod stash;
mod worktree;

use libtest_mimic::Trial;

use crate::{
    conformance::{Subject, Testbed, for_every_subject},
    support::{World, require_tool},
};

pub(crate) fn tests() -> Vec<Trial> {
    let cases = [merging::cases(), shapes::cases(), commit::cases(), locks::cases()].concat();
    [
        for_every_subject("git", &cases),
        commit::tests(),
        concurrency::tests(),
        git_directory::tests(),
        jj::tests(),
        locks::tests(),
        refs::tests(),
        reftable::tests(),
        staging::tests(),
        stash::tests(),
        worktree::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

const REPOSITORY: &str =
    "git init -q; seq 9 > a; echo b > b; echo '*.o' > .gitignore; git add .; git commit -qm first";
/// Scripts that make the plan `p`.
const COPY: &str =
    "retake plan new --name p --strategy filesystem_copy; SANDBOX=$(retake plan path p)";
const WORKTREE: &str = "retake plan new --name p --strategy git_worktree";

/// Makes an empty world's scripts use the `program` that `.ci/install-tools` installed.
fn prefer_tool(world: &mut World, program: &str) {
    let path =
        format!("{}:{}", require_tool(program).join("bin").display(), world.sh("echo $PATH"));
    world.variables.push(("PATH", path));
    // A newer git goes on in the background after a commit, and would race with the test.
    world.sh("git config --global maintenance.auto false");
}

/// A repository with one commit, after `setup`.
fn repository(setup: &str) -> World {
    let world = World::with("");
    world.configure_git();
    world.sh(&format!("{REPOSITORY}\n{setup}"));
    world
}

/// A plan on a repository with one commit, after `setup`.
fn checkout(subject: &Subject, setup: &str) -> Testbed {
    made_by(subject, &format!("{REPOSITORY}\n{setup}"))
}

fn made_by(subject: &Subject, setup: &str) -> Testbed {
    let world = subject.world();
    world.configure_git();
    world.sh(setup);
    Testbed::on(world, subject, "")
}

/// Checks that git finds nothing wrong, and returns the subjects of the log and the status.
#[track_caller]
fn state(world: &World) -> String {
    let checked = world
        .run("git -c advice.sparseIndexExpanded=false fsck --no-dangling --no-progress")
        .exits(0);
    assert_eq!(format!("{}{}", checked.stdout, checked.stderr), "");
    world.sh("echo $(git log --format=%s); git status --short")
}

/// Runs a script with `plan exec`, and returns what it printed.
#[track_caller]
fn work(testbed: &Testbed, script: &str) -> String {
    testbed.exec("", script).exits(0).stdout.trim_end().to_owned()
}
