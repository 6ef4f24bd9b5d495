//! A filesystem that folds case, and has no modes, owners, links, exchange or change times.

use libtest_mimic::Trial;

use crate::support::{Disk, User, World, killed_at};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        renames_that_change_only_case_are_rolled_back,
        a_change_that_leaves_all_times_alone_is_seen,
        an_apply_names_what_is_not_stored_and_can_be_reverted,
        what_cannot_be_written_is_refused_before_harm,
        an_apply_that_is_killed_at_any_step_is_taken_back,
        a_kill_between_the_renames_of_an_exchange_loses_nothing,
    ]
}

const EDITS: &str = "mv A.md a.md; mv Docs x; mv x docs; echo new > f; echo added > added
                     rm -r becomes-file; echo file > becomes-file";

fn on_exfat(user: User) -> World {
    let world = World::new(user, None);
    world.mount(Disk::Exfat, &world.project);
    world.sh("mkdir Docs becomes-file; echo old | tee A.md f Docs/page becomes-file/inner");
    world
}

/// Every name as it is spelled, and every file's content.
fn listing(world: &World) -> String {
    world.sh("find . | sort; grep -r '' . | sort")
}

fn renames_that_change_only_case_are_rolled_back() {
    for user in [User::Root, User::Ordinary] {
        let world = on_exfat(user);
        let before = listing(&world);
        world.sh(&format!("retake checkpoint; {EDITS}"));
        let after = listing(&world);
        world.sh("retake undo");
        assert_eq!(listing(&world), before);
        world.run("retake diff").exits(0).says("No changes");
        world.sh("retake redo");
        assert_eq!(listing(&world), after);
    }
}

fn a_change_that_leaves_all_times_alone_is_seen() {
    let world = on_exfat(User::Root);
    world.sh("touch -d 2001-02-03 f Docs Docs/page; retake plan new --name p --in-place
              mv Docs/page Docs/Page; echo new > f; touch -d 2001-02-03 f");
    assert_eq!(world.diff(), ["added Docs/Page", "deleted Docs/page", "modified f"]);
}

fn an_apply_names_what_is_not_stored_and_can_be_reverted() {
    for user in [User::Root, User::Ordinary] {
        let world = on_exfat(user);
        let before = listing(&world);
        world.sh(&format!(
            "retake run --name p -- sh -c '{EDITS}; chmod 600 added; mkdir d; ln added d/twin'"
        ));
        world.attempt("apply", "").exits(0).says("the mode, which").says("each name is a copy");
        assert_eq!(
            world.sh("LC_ALL=C ls; cat f d/twin becomes-file"),
            "a.md\nadded\nbecomes-file\nd\ndocs\nf\nnew\nadded\nfile"
        );
        world.plan("revert", "");
        assert_eq!(listing(&world), before);
    }
}

fn what_cannot_be_written_is_refused_before_harm() {
    let world = on_exfat(User::Root);
    let before = listing(&world);
    // A file that had been replaced and put back would have a new time.
    world.sh("touch -d 2001-02-03 A.md");
    for (edit, words) in [
        ("ln -s f link", "link is a symlink"),
        ("touch F", "differ only in case"),
        ("touch x X", "differ only in case"),
        ("mkdir d; touch d/é d/É", "differ only in case"),
        ("touch what:now", "what:now has a name that its filesystem does not allow"),
        ("mkdir -p d/a:b", "a:b has a name"),
    ] {
        world.sh(&format!("retake run --name p -- sh -c 'echo new > A.md; {edit}'"));
        world.attempt("apply", "").exits(1).says(words).says("changed nothing");
        assert_eq!(listing(&world), before);
        assert_eq!(world.sh("date -r A.md +%Y"), "2001");
        world.plan("purge", "");
    }
}

fn an_apply_that_is_killed_at_any_step_is_taken_back() {
    let world = on_exfat(User::Root);
    let before = listing(&world);
    world.sh(&format!("retake run --name p -- sh -c '{EDITS}'"));
    let renames = (1..=7).map(|number| format!("{number}:put an entry"));
    let others = ["2:make an entry", "1:remove an old entry", "3:remove an old entry"];
    for step in renames.chain(others.map(String::from)) {
        killed_at(&world, &step, "plan apply p");
        world.attempt("show", "").exits(0).says("taken back");
        assert_eq!(listing(&world), before, "after a kill at {step}");
    }
}

fn a_kill_between_the_renames_of_an_exchange_loses_nothing() {
    crate::support::require_program("strace");
    let world = on_exfat(User::Root);
    let before = listing(&world);
    world.sh("retake run --name p -- sh -c 'rm -r becomes-file; echo file > becomes-file'");
    for rename in [2, 3] {
        world.run(&format!(
            "strace -f -qq -o $ROOT/trace -P $PROJECT -e trace=renameat \
             -e inject=renameat:signal=KILL:when={rename} retake plan apply p"
        ));
        world.sh("ls -d .retake-tmp-*-01");
        world.attempt("show", "").exits(0).says("taken back");
        assert_eq!(listing(&world), before);
    }
}
