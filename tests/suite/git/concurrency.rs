//! Saving a repository while git writes it.

use std::{
    fs,
    process::{Child, Stdio},
    sync::{Arc, Mutex},
};

use libtest_mimic::Trial;
use retake::ErrorKind;
use retake_store::{Settings, Store};
use retake_tree_store::{Coverage, Trust, populate, scan};

use super::{REPOSITORY, prefer_tool, repository, state};
use crate::support::{World, text, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_scan_is_whole_wherever_git_cuts_in,
        a_repository_that_is_never_still_is_busy,
        every_strategy_starts_whole_during_a_gc,
        checkpoints_are_whole_while_git_commits_and_packs,
        watched_checkpoints_are_whole_while_git_commits_and_packs,
        checkpoints_are_whole_while_reftables_are_compacted,
        nested_and_bare_repositories_and_submodules_are_whole,
        a_worktree_s_checkpoints_have_the_commit_that_they_name,
        a_broken_repository_is_saved_and_comes_back,
    ]
}

const BRANCHES: usize = 50;
const CHECKPOINTS: usize = 5;

/// Makes loose branches that are all called `kept/N`.
fn branches() -> String {
    format!("seq -f 'create refs/heads/kept/%g HEAD' {BRANCHES} | git update-ref --stdin")
}

/// Commits, and moves every branch and object between its loose and its packed place.
const CHURN: &str = "git commit -q --allow-empty -m more
    git for-each-ref --format='update %(refname) HEAD' refs/heads/kept | git update-ref --stdin
    git pack-refs --all; git repack -qad";

/// A script that runs again and again until this is dropped.
struct Background<'a> {
    world: &'a World,
    shell: Child,
}

impl<'a> Background<'a> {
    fn start(world: &'a World, script: &str) -> Self {
        let script =
            format!("until [ -e $ROOT/stop ]; do ({script}); touch $ROOT/began; sleep 0.05; done");
        let shell = world.command(&script).stdout(Stdio::null()).spawn().unwrap();
        let background = Self { world, shell };
        wait_until("git has begun", || world.root.join("began").exists());
        background
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        self.world.run("touch $ROOT/stop");
        let status = self.shell.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "git failed in the background");
    }
}

/// Checks each of the repositories, as it is in the checkpoint.
#[track_caller]
fn assert_whole(world: &World, checkpoint: &str, repositories: &[&str]) {
    world.sh(&format!("rm -rf $ROOT/out; retake plan export p {checkpoint} $ROOT/out"));
    for repository in repositories {
        assert_exported_whole(world, repository);
    }
}

#[track_caller]
fn assert_exported_whole(world: &World, repository: &str) {
    let count = world.sh(&format!(
            "cd $ROOT/out/{repository}; git fsck --no-dangling >&2; git for-each-ref refs/heads/kept | wc -l"
        ));
    assert_eq!(count, BRANCHES.to_string(), "{repository}");
}

/// Takes checkpoints while `script` runs, and checks each. One that is refused as busy is no fault.
fn check_checkpoints(world: &World, script: &str, repositories: &[&str]) {
    let (background, mut saved) = (Background::start(world, script), Vec::new());
    wait_until("enough checkpoints are made", || {
        let output = world.attempt("checkpoint", "");
        if output.code != Some(4) {
            saved.push(text(&output.exits(0).json()["id"]));
        }
        saved.len() == CHECKPOINTS
    });
    drop(background);
    for checkpoint in saved {
        assert_whole(world, &checkpoint, repositories);
    }
}

/// A store that calls `meddle` each time that a scan has read a file or a directory.
fn meddled_with(world: &World, meddle: impl FnMut() + Send + 'static) -> Arc<Store> {
    let meddle = Mutex::new(meddle);
    let progress = Box::new(move |_| meddle.lock().unwrap()());
    let settings = Settings { progress: Some(progress), rehash: true, ..Settings::default() };
    Store::open(&world.home, settings).unwrap()
}

fn a_scan_is_whole_wherever_git_cuts_in() {
    let world = repository(&format!("rm -r .git/hooks; {}; cp -a .git $ROOT/loose", branches()));
    let coverage = Coverage::new(&Default::default()).unwrap();
    for script in ["git gc -q", "date +%N > b; git commit -qam more"] {
        for moment in [1, 4, 8, 16, 32, 64] {
            world.sh("rm -rf .git $ROOT/out; mkdir $ROOT/out; cp -a $ROOT/loose .git");
            let (mut git, mut reports) = (world.command(script), 0);
            let store = meddled_with(&world, move || {
                reports += 1;
                if reports == moment {
                    assert!(git.status().unwrap().success());
                }
            });
            let scanned = scan(&store, &world.project, &coverage, Trust::Cache).unwrap();
            populate(&store, &scanned.snapshot, &world.root.join("out"), None).unwrap();
            assert_exported_whole(&world, ".");
        }
    }
}

fn a_repository_that_is_never_still_is_busy() {
    let world = repository("git pack-refs --all");
    let path = world.project.join(".git/packed-refs");
    let mut packed = fs::read(&path).unwrap();
    let store = meddled_with(&world, move || {
        packed.push(b'#');
        fs::write(&path, &packed).unwrap();
    });
    let coverage = Coverage::new(&Default::default()).unwrap();
    let error = scan(&store, &world.project, &coverage, Trust::Cache).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Busy);
    assert!(error.to_string().ends_with(".git/packed-refs keeps changing"), "{error}");
}

fn every_strategy_starts_whole_during_a_gc() {
    let world = repository(&format!(
        "for n in $(seq 300); do echo $n > f$n; done; git add .; git commit -qm many; {}; cp -a .git $ROOT/loose",
        branches()
    ));
    world.require("confinement");
    for flags in ["filesystem_copy", "snapshot", "snapshot --in-place", "git_worktree", "overlay"] {
        world.sh(&format!(
            "rm -rf .git; cp -a $ROOT/loose .git
             git gc -q & retake plan new --name p --strategy {flags}; wait $!"
        ));
        assert_whole(&world, "base", &["."]);
        let count = world.sh(
            "retake plan exec p -- git commit -q --allow-empty -m work; retake plan rollback p base >&2
             retake plan exec p -- sh -ec 'git fsck --no-dangling >&2; git for-each-ref refs/heads/kept | wc -l'",
        );
        assert_eq!(count, BRANCHES.to_string(), "{flags}");
        world.plan("purge", "");
    }
}

fn checkpoints_are_whole_while_git_commits_and_packs() {
    let world = repository(&format!(
        "git config core.splitIndex true; {}; retake plan new --name p --in-place",
        branches()
    ));
    check_checkpoints(&world, &format!("date +%N > b; git add b; {CHURN}"), &["."]);
}

fn watched_checkpoints_are_whole_while_git_commits_and_packs() {
    let mut world = repository(&branches());
    world.variables.push(("RETAKE_SANDBOX_WATCH", "on".to_owned()));
    world.sh("retake plan new --name p --in-place; retake checkpoint; test -S $RETAKE_HOME/plans/*/*/watcher");
    check_checkpoints(&world, CHURN, &["."]);
    world.plan("purge", "");
}

fn checkpoints_are_whole_while_reftables_are_compacted() {
    let mut world = World::with("");
    prefer_tool(&mut world, "git");
    world.configure_git();
    world.sh(&format!(
        "export GIT_DEFAULT_REF_FORMAT=reftable; {REPOSITORY}; test -d .git/reftable; {}
         retake plan new --name p --in-place",
        branches()
    ));
    check_checkpoints(&world, CHURN, &["."]);
}

fn nested_and_bare_repositories_and_submodules_are_whole() {
    let world = repository(&format!(
        "git clone -q . deep/nested; git submodule -q add $PROJECT/deep/nested module
         (cd deep/nested; {0}); (cd module; {0}); git clone -q --bare deep/nested hub
         retake plan new --name p --in-place",
        branches()
    ));
    let script = format!(
        "(cd deep/nested; {CHURN}); (cd module; {CHURN})
         cd hub; git fetch -q ../deep/nested '+refs/heads/*:refs/heads/*'; git gc -q"
    );
    check_checkpoints(&world, &script, &["deep/nested", "module", "hub"]);
}

fn a_worktree_s_checkpoints_have_the_commit_that_they_name() {
    let world = repository(&format!(
        "{}; retake plan new --name p --strategy git_worktree; retake plan path p > $ROOT/path",
        branches()
    ));
    let script =
        "cd $(cat $ROOT/path); for n in 1 2 3 4 5; do date +%N > b; git commit -qam more; done";
    check_checkpoints(&world, script, &["."]);
}

fn a_broken_repository_is_saved_and_comes_back() {
    let world = repository("retake plan new --name p --in-place");
    for damage in ["rm -r .git/objects", "rm -r .git/refs .git/HEAD", "rm -r .git/objects/??"] {
        world.sh(damage);
        let (broken, checkpoint) = (world.sh("find .git | sort"), world.checkpoint());
        world.sh("retake undo");
        assert_eq!(state(&world), "first");
        world.plan("rollback", &checkpoint);
        assert_eq!(world.sh("find .git | sort"), broken);
        world.plan("rollback", "base");
    }
}
