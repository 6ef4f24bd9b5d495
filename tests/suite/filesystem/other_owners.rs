//! Entries that the user cannot read, empty or replace, as a container leaves them.

use libtest_mimic::Trial;

use super::pasteable;
use crate::support::{User, World, is_root, killed_at, require};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        what_is_unreadable_is_named_and_the_rest_is_undone,
        the_user_s_own_unreadable_entries_are_left_out_if_ignored,
        a_saved_folder_that_became_unreadable_is_left_alone,
        an_apply_never_drops_work_in_an_unreadable_folder,
        a_repository_is_not_saved_in_part,
        an_ignored_folder_that_cannot_be_emptied_is_named_and_the_rest_is_undone,
        a_writable_file_in_an_unwritable_folder_is_rewritten_in_place,
        a_rewrite_in_place_that_is_cut_short_is_taken_back,
        an_edit_after_a_killed_rewrite_in_place_is_kept,
        a_rewrite_in_place_never_goes_through_a_hard_link,
        an_owner_that_the_user_cannot_set_is_kept_or_named,
        a_directory_of_someone_else_s_is_not_half_removed,
    ]
}

fn checkpointed(setup_by_root: &str) -> World {
    let world = World::new(User::Ordinary, None);
    world.sh("echo data/ > .gitignore; echo old > f");
    world.sh_as_root(setup_by_root);
    world.sh("retake checkpoint -m first; echo new > f");
    world
}

fn what_is_unreadable_is_named_and_the_rest_is_undone() {
    let world = checkpointed("");
    world.sh_as_root("mkdir -m 700 data; echo rows > data/table; umask 077; echo secret > key");
    world.run("retake undo").exits(0).says("data is left as it is").says("key is left as it is");
    assert_eq!(world.sh_as_root("cat f data/table key"), "old\nrows\nsecret");
    world.run("retake checkpoint").exits(0).says("data (unreadable)");
    world.run("retake run --apply -- touch added").exits(0).says("not covered: data (unreadable)");

    // Once it can be read, a state that left it out still does not say that it was absent.
    world.sh("retake checkpoint -m unreadable");
    world.sh_as_root("chown -R --reference=f data");
    assert_eq!(world.sh("retake rollback unreadable >&2; cat data/table"), "rows");
}

fn the_user_s_own_unreadable_entries_are_left_out_if_ignored() {
    let world = checkpointed("");
    world.sh("mkdir -p deep/data; touch deep/data/inner; chmod 444 deep/data");
    world.run("retake undo").exits(0).says("deep/data is left as it is");
    assert_eq!(world.sh("cat f; chmod 755 deep/data; ls deep/data"), "old\ninner");
}

fn a_saved_folder_that_became_unreadable_is_left_alone() {
    let world = checkpointed("mkdir data; echo old > data/table");
    world.sh_as_root("echo new > data/table; chmod 700 data");
    world.run("retake rollback first -- data").exits(3).says("unreadable");
    world.run("retake undo").exits(0).says("data is left as it is");
    assert_eq!(world.sh_as_root("cat f data/table"), "old\nnew");
}

fn an_apply_never_drops_work_in_an_unreadable_folder() {
    let world = checkpointed("");
    world.sh("mkdir data; retake run --name p --strategy snapshot -- touch data/work");
    for side in [".", "$(retake plan path p)"] {
        world.sh(&format!("chmod 0 {side}/data"));
        world.attempt("apply", "").exits(3).says("unreadable");
        world.sh(&format!("chmod 755 {side}/data"));
    }
    assert_eq!(world.sh("retake plan apply p >&2; ls data"), "work");
}

fn a_repository_is_not_saved_in_part() {
    let world = World::new(User::Ordinary, None);
    world.sh("mkdir -p inner/.git");
    world.sh_as_root("mkdir -m 700 inner/.git/objects");
    world.run("retake checkpoint").exits(1).says("inner/.git/objects");
}

fn an_ignored_folder_that_cannot_be_emptied_is_named_and_the_rest_is_undone() {
    let world = checkpointed("");
    world.sh("retake checkpoint; echo newer > f; mkdir mine; touch mine/added");
    world.sh_as_root("mkdir -p mine/data; mkdir -m 700 mine/data/shut; touch mine/data/open");
    let undone = world.run("retake undo").exits(0).says("mine/data belongs to another user");
    assert!(!undone.stdout.contains("mine/data/open"), "{undone}");
    assert_eq!(world.sh("cat f; ls mine mine/data"), "new\nmine:\ndata\n\nmine/data:\nopen\nshut");
    // What cannot be undone does not hold up the next undo.
    assert_eq!(world.sh("retake undo >&2; cat f"), "old");
}

const SHUT: &str = "mkdir shut; seq 100000 | tee shut/a > shut/b; chmod 666 shut/*";

fn a_writable_file_in_an_unwritable_folder_is_rewritten_in_place() {
    let world = checkpointed(&format!("{SHUT}; chown --reference=f shut/b"));
    let describe = "cksum shut/*; stat -c '%i %u %a' shut/*";
    let before = world.sh(describe);
    world.sh("echo short > shut/a; seq 200000 > shut/b; chmod 600 shut/b");
    let after = world.sh(describe);
    assert_eq!(world.sh(&format!("retake undo >&2; {describe}")), before);
    assert_eq!(world.sh(&format!("retake redo >&2; {describe}")), after);

    world.sh_as_root("touch shut/added");
    let edited = world.tree(".");
    let refusal = world.run("retake rollback first").exits(1).says("shut/added");
    assert_eq!(world.tree("."), edited);
    let owner = world.sh("id -u");
    let hint = pasteable(&refusal, "chown").replace("sudo ", "").replace("$(id -u)", &owner);
    world.sh_as_root(&hint);
    assert_eq!(world.sh("retake rollback first >&2; ls shut"), "a\nb");
}

fn a_rewrite_in_place_that_is_cut_short_is_taken_back() {
    let world = checkpointed(SHUT);
    world.sh("seq 500000 550000 > shut/a; seq 200000 -1 1 > shut/b");
    let edited = world.tree(".");
    for step in ["1:write part", "3:write part", "1:cut a file", "2:cut a file"] {
        killed_at(&world, step, "rollback first");
        if step != "1:write part" {
            killed_at(&world, "2:write part", "log");
        }
        world.run("retake log").exits(0).says("taken back");
        assert_eq!(world.tree("."), edited, "after a kill at {step}");

        let failed = world.run(&format!("RETAKE_FAULT='fail:{step}' retake rollback first"));
        failed.exits(1).says("changed nothing");
        assert_eq!(world.tree("."), edited, "after a failure at {step}");
    }
    assert_eq!(world.sh("retake rollback first >&2; tail -qn1 shut/*"), "100000\n100000");
}

fn an_edit_after_a_killed_rewrite_in_place_is_kept() {
    let world = checkpointed(SHUT);
    world.sh("seq 500000 550000 | tee shut/a > shut/b");
    killed_at(&world, "3:write part", "rollback first");
    world.run("echo mine > shut/a; retake log").exits(0).says("parts of both versions");
    assert_eq!(world.sh("cat f shut/a; tail -n1 shut/b"), "new\nmine\n550000");
}

fn a_rewrite_in_place_never_goes_through_a_hard_link() {
    let world = checkpointed(&format!("{SHUT}; ln shut/a $ROOT/outside"));
    world.run("echo new > shut/a; retake undo").exits(1).says("shut/a").says("changed nothing");
    assert_eq!(world.sh("cat $ROOT/outside"), "new");
}

fn an_owner_that_the_user_cannot_set_is_kept_or_named() {
    let world = checkpointed("echo old | tee shared theirs; chmod 666 shared");
    world.sh("echo new > shared; sed -i s/old/new/ theirs");
    let named = format!("Not kept for {}/theirs: the owner", world.project.display());
    world.run("retake undo").exits(0).says(&named);
    assert_eq!(world.sh("cat shared theirs; stat -c %u shared"), "old\nold\n0");
}

fn a_directory_of_someone_else_s_is_not_half_removed() {
    require(is_root(), "root, to be two users");
    let world = World::new(User::Ordinary, None);
    world.sh("retake checkpoint; touch mine");
    std::fs::create_dir(world.project.join("theirs")).unwrap();
    std::fs::write(world.project.join("theirs/f"), "").unwrap();
    world.run("retake undo").exits(1).says("cannot empty").says("changed nothing");
    assert_eq!(world.sh("find . | sort"), ".\n./mine\n./theirs\n./theirs/f");
}
