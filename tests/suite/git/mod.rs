//! Git state, on every strategy.

mod commit;
mod concurrency;
mod jj;
mod locks;
mod merging;
mod rarities;
mod reftable;
mod shapes;
mod stash;
mod worktree;

use libtest_mimic::Trial;

use crate::{
    conformance::{Bench, Subject, for_every_subject},
    support::{World, require_tool},
};

pub(crate) fn tests() -> Vec<Trial> {
    let cases = [merging::cases(), shapes::cases(), commit::cases(), locks::cases()].concat();
    for_every_subject("git", &cases)
        .into_iter()
        .chain(worktree::tests())
        .chain(rarities::tests())
        .chain(commit::tests())
        .chain(concurrency::tests())
        .chain(jj::tests())
        .chain(locks::tests())
        .chain(reftable::tests())
        .chain(stash::tests())
        .collect()
}

const REPOSITORY: &str =
    "git init -q; seq 9 > a; echo b > b; echo '*.o' > .gitignore; git add .; git commit -qm first";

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
fn checkout(subject: &Subject, setup: &str) -> Bench {
    made_by(subject, &format!("{REPOSITORY}\n{setup}"))
}

fn made_by(subject: &Subject, setup: &str) -> Bench {
    let world = subject.world();
    world.configure_git();
    world.sh(setup);
    Bench::on(world, subject, "")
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
fn work(bench: &Bench, script: &str) -> String {
    bench.exec("", script).exits(0).stdout.trim_end().to_owned()
}
