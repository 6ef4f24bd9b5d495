//! A plan recognises its original when that was moved, replaced, unmounted or removed.

use libtest_mimic::Trial;

use crate::support::{Disk, World, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        an_unrelated_repository_at_the_same_path_is_not_replaced,
        a_fresh_clone_at_the_same_path_is_not_replaced,
        a_fresh_download_leaves_the_history_to_the_folder_beside_it,
        a_copy_in_the_original_s_place_is_the_original,
        an_apply_reaches_no_other_directory,
        nothing_is_written_to_a_bare_mount_point,
        undo_brings_a_removed_project_back_and_redo_removes_it
    ]
}

const REPOSITORY: &str = "git init -q; git add .; git commit -qm first";

pub(super) fn checkout() -> World {
    let world = World::with("echo mine > f; echo notes > README");
    world.configure_git();
    world.sh(REPOSITORY);
    world
}

fn an_unrelated_repository_at_the_same_path_is_not_replaced() {
    let world = checkout();
    world.sh("retake checkpoint -m first; echo edited > f; cd ..; mv project moved; mkdir project");
    world.sh(&format!("echo other > README; {REPOSITORY}"));
    let before = (world.tree("."), world.tree(".git"));
    for command in ["undo", "rollback first", "diff"] {
        world.run(&format!("retake {command}")).exits(1).says("an unrelated one has replaced it");
    }
    world.run("retake checkpoint").exits(0).says("gets a plan of its own");
    world.run("retake undo").exits(1).says("nothing to undo");
    assert_eq!((world.tree("."), world.tree(".git")), before);
    world.run("cd ../moved; retake undo; cat f").exits(0).says("has followed it").says("\nmine\n");
    assert_eq!((world.tree("."), world.tree(".git")), before);
}

fn a_fresh_clone_at_the_same_path_is_not_replaced() {
    let world = checkout();
    world.sh("retake checkpoint; cd ..; mkdir old; mv project old; git clone -q old/project");
    world.sh("git commit -q --allow-empty -m fresh");
    world.run("retake undo").exits(1).says("has replaced it");
    assert_eq!(world.sh("git log -1 --format=%s"), "fresh");
    world.run("cd ../old/project; retake log").exits(0).says("has followed it");
}

fn a_fresh_download_leaves_the_history_to_the_folder_beside_it() {
    let world = World::with("echo mine | tee f g; touch -d yesterday f g; retake checkpoint");
    world.sh("cd ..; mv project old; cp -r old project; echo new > project/h");
    world.run("retake undo").exits(1).says("has replaced it");
    assert_eq!(world.sh("cat h"), "new");
    world.run("cd ../old; retake log").exits(0).says("has followed it");
}

fn a_copy_in_the_original_s_place_is_the_original() {
    let world = checkout();
    world.sh("echo more > g; retake checkpoint; retake run --name p -- touch new; cd ..; cp -a project copy; rm -r project; mv copy project");
    assert_eq!(world.sh("echo edited > f; retake undo >&2; cat f"), "mine");
    assert_eq!(world.sh("retake plan apply p >&2; ls | xargs"), "README f g new");
}

fn an_apply_reaches_no_other_directory() {
    let world = checkout();
    world.sh("retake run --name p -- touch new; cd ..; mv project away");
    world.attempt("apply", "").exits(1).says("moved or removed");
    world.sh("mkdir project; echo other > project/g");
    world.attempt("apply", "").exits(1).says("an unrelated one");
    world.sh("retake plan fork p --name q");
    world.run("retake plan apply q").exits(1).says("an unrelated one");
    assert_eq!(world.sh("ls"), "g");
    assert_eq!(
        world.sh(
            "cd ..; rm -r project; mv away project; retake plan apply p >&2; ls project | xargs"
        ),
        "README f new"
    );
}

fn nothing_is_written_to_a_bare_mount_point() {
    for resource in ["disk", "disk/part"] {
        let world = World::with("");
        world.mount(Disk::Memory(8), &world.root.join("real"));
        world.sh(&format!(
            "mkdir -p disk/part ../real/part; mount --bind ../real disk; echo 1 > disk/part/f
             retake run {resource} --name p -- touch new; retake plan new {resource} --name q --in-place; umount disk"
        ));
        world.attempt("apply", "").exits(1).says("no longer mounted");
        world.run("retake plan rollback q base").exits(1).says("no longer mounted");
        world.run("retake plan checkpoint q").exits(1).says("no longer mounted");
        assert_eq!(world.sh("find disk -type f"), "");
        world.sh("mount --bind ../real disk; retake plan apply p; umount disk");
        assert_eq!(world.sh("find ../real -name new | wc -l"), "1");
    }
}

fn undo_brings_a_removed_project_back_and_redo_removes_it() {
    let world = World::with("echo only-copy > f");
    let plan = text(&world.json("retake checkpoint --json")["plan_id"]);
    assert_eq!(world.sh("rm -r $PROJECT; retake undo >&2; cat $PROJECT/f"), "only-copy");
    world.sh("retake redo");
    assert!(!world.project.exists());
    world.sh(&format!("mkdir $PROJECT; retake plan rollback {plan} base"));
    assert_eq!(world.sh("cat f"), "only-copy");
}
