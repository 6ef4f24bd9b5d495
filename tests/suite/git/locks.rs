//! Git's locks and other transient files, with git alive and dead.

use std::{
    fs,
    process::{Child, Stdio},
};

use libtest_mimic::Trial;
use retake_store::{Edits, Snapshot, Store};
use retake_tree_store::{Coverage, Merger, Trust, scan};

use super::{checkout, repository, state, work};
use crate::{
    conformance::{Case, Subject, cases},
    support::{World, wait_until, word},
};

pub(super) fn cases() -> Vec<Case> {
    cases![|_| true => a_lock_is_not_restored_and_a_waiting_commit_is_left_alone]
}

pub(super) fn tests() -> Vec<Trial> {
    tests![
        transient_files_are_passed_over_and_the_user_s_are_not,
        a_lock_in_an_older_state_is_not_restored,
        no_write_disturbs_a_commit_in_the_original,
        a_sandbox_is_not_removed_under_a_commit,
        a_commit_that_holds_no_lock_keeps_its_objects,
        a_dead_git_s_lock_blocks_nothing,
        a_lock_that_another_program_has_open_is_alive,
        a_clone_that_was_killed_is_undone_whole,
    ]
}

/// A git command that waits in its editor.
struct Editing<'a> {
    world: &'a World,
    shell: Child,
}

impl<'a> Editing<'a> {
    fn start(world: &'a World, script: &str) -> Self {
        let editor =
            "touch $ROOT/editing; until [ -e $ROOT/edited ]; do sleep 0.02; done; echo edited >";
        world.sh("rm -f $ROOT/editing $ROOT/edited");
        let script = format!("export GIT_EDITOR={}; {script}", word(editor));
        let shell = world.command(&script).stdout(Stdio::null()).spawn().unwrap();
        let editing = Self { world, shell };
        wait_until("the editor is open", || world.root.join("editing").exists());
        editing
    }
}

impl Drop for Editing<'_> {
    fn drop(&mut self) {
        self.world.run("touch $ROOT/edited");
        let status = self.shell.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "the commit died");
    }
}

fn a_lock_is_not_restored_and_a_waiting_commit_is_left_alone(subject: &Subject) {
    let testbed = checkout(subject, "");
    work(&testbed, "echo more >> a");
    let editing = Editing::start(&testbed, "retake plan exec p -- git commit -qa");
    let locked = World::checkpoint(&testbed);
    testbed.attempt("rollback", "base").exits(4).says("index.lock exists").says("git commit");
    drop(editing);
    assert_eq!(work(&testbed, "git log --format=%s"), "edited\nfirst");
    testbed.plan("rollback", &locked);
    assert_eq!(work(&testbed, "git commit -qam again; git log --format=%s"), "again\nfirst");
}

fn transient_files_are_passed_over_and_the_user_s_are_not() {
    let transient = ".git/index.lock .git/HEAD.lock .git/packed-refs.lock .git/gc.pid .git/refs/heads/main.lock \
        .git/objects/ab/tmp_obj_x .git/objects/pack/tmp_pack_x .git/objects/pack/.tmp-1-pack-x.idx \
        .git/objects/tmp_objdir-incoming-x/ab/c .git/worktrees/other/index.lock .git/modules/a/b/index.lock \
        hub/config.lock hub/refs/heads/x.lock hub/objects/maintenance.lock";
    let kept = ".git/hooks/mine.lock .git/refs/heads/tmp_obj_x Cargo.lock gc.pid hub/Cargo.lock \
        hub/main/index.lock index.lock objects/tmp_obj_x refs/a.lock";
    let world = repository(&format!(
        "git init -q --bare hub; git init -q --bare .git/modules/a/b; git worktree add -q ../other
         for file in {transient} {kept}; do mkdir -p $(dirname $file); git rev-parse HEAD > $file; done
         mkfifo .git/fsmonitor--daemon.ipc"
    ));
    let made = world.run("retake plan new --name p --in-place; retake plan show p").exits(0);
    assert!(!made.to_string().contains(".git/"), "{made}");
    world.sh(&format!(
        "rm -r {transient} {kept} .git/fsmonitor--daemon.ipc; retake plan rollback p base"
    ));
    let found = world.sh(&format!(
        "for file in {transient} {kept}; do [ ! -e $file ] || echo $file; done | xargs"
    ));
    assert_eq!(found, kept);
    world.sh(&format!("touch {}", transient.replace("tmp_objdir-incoming-x/ab/c", "incoming-x")));
    assert_eq!(world.diff(), Vec::<String>::new());
}

fn a_lock_in_an_older_state_is_not_restored() {
    let world = repository("mkdir $ROOT/locked; touch $ROOT/locked/file");
    let store = Store::open(&world.home, Default::default()).unwrap();
    let coverage = Coverage::new(&Default::default()).unwrap();
    let save = |path| scan(&store, path, &coverage, Trust::Cache).unwrap().snapshot;
    let locked = world.root.join("locked");
    let (present, file) = (save(&world.project), store.lookup(save(&locked).root, "file").unwrap());
    let paths = [".git/index.lock", ".git/objects/pack/tmp_pack_x", "Cargo.lock"];
    let edits: Edits = paths.iter().map(|path| (path.into(), file.clone())).collect();
    let batch = store.batch().unwrap();
    let older = Snapshot::of_tree(batch.edit(present.root, &edits).unwrap());
    let restored = Merger::new(&batch, "").snapshots(&present, &present, &older).unwrap();
    let is_restored = paths.map(|path| store.lookup(restored.root, path).unwrap().is_some());
    assert_eq!(is_restored, [false, false, true]);
}

fn no_write_disturbs_a_commit_in_the_original() {
    let world = repository(
        "retake plan new --name q --strategy filesystem_copy; touch $(retake plan path q)/early; retake plan apply q
         retake plan new --name w --strategy git_worktree; touch $(retake plan path w)/junk
         retake plan new --name p --strategy filesystem_copy; touch $(retake plan path p)/late
         retake plan new --name here --in-place; echo more >> a; mkdir below",
    );
    let editing = Editing::start(&world, "cd below; git commit -qa");
    for command in ["undo", "plan discard here", "plan apply p", "plan revert q"] {
        world.run(&format!("retake {command} --yes")).exits(4).says(".git/index.lock exists");
    }
    // It has an index of its own.
    world.sh("retake plan rollback w base; test ! -e $(retake plan path w)/junk");
    drop(editing);
    world.plan("apply", "");
    assert_eq!(state(&world), "edited first\n?? early\n?? late");
}

fn a_sandbox_is_not_removed_under_a_commit() {
    let world = repository("retake plan new --name p --strategy filesystem_copy");
    let editing =
        Editing::start(&world, "cd $(retake plan path p); echo more >> a; git commit -qa");
    for verb in ["discard", "apply"] {
        world.attempt(verb, "").exits(4).says("index.lock exists");
    }
    drop(editing);
    world.plan("apply", "");
    assert_eq!(state(&world), "edited first");
}

fn a_commit_that_holds_no_lock_keeps_its_objects() {
    let world = repository("retake checkpoint; echo more >> a; git add a");
    let editing = Editing::start(&world, "git commit -q");
    world.run("retake undo").exits(4).says("`git commit`");
    drop(editing);
    assert_eq!(state(&world), "edited first");
}

fn a_dead_git_s_lock_blocks_nothing() {
    let world = repository(
        "git clone -q . $ROOT/unrelated; retake checkpoint; echo more >> a
         GIT_EDITOR='kill -9 $PPID; :' git commit -qa || test -e .git/index.lock",
    );
    let _elsewhere = Editing::start(&world, "cd $ROOT/unrelated; echo x > a; git commit -qa");
    world.sh("touch .git/index.lock");
    assert_eq!(world.sh("retake undo >&2; tail -n 1 a"), "9");
    world.sh(
        "retake plan new --name p --strategy filesystem_copy; cd $(retake plan path p); git rm -q b; git commit -qm work
         cd $PROJECT; retake plan apply p",
    );
    assert_eq!(state(&world), "work first");
}

fn a_lock_that_another_program_has_open_is_alive() {
    let world = repository("retake checkpoint; echo more >> a");
    let lock = fs::File::create(world.project.join(".git/index.lock")).unwrap();
    world.run("retake undo").exits(4).says("index.lock exists");
    drop(lock);
}

fn a_clone_that_was_killed_is_undone_whole() {
    let world = repository(
        "retake checkpoint; git init -q clone; git init -q --bare hub
         touch clone/.git/shallow.lock clone/.git/objects/pack/tmp_pack_x hub/objects/pack/tmp_pack_x",
    );
    assert_eq!(world.sh("retake undo >&2; ls"), "a\nb");
}
