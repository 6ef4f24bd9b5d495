//! A file that is also reached from outside the project, by a hard link or a bind mount.

use libtest_mimic::Trial;

use crate::support::{World, require_mounts};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        hard_links_from_outside_are_named_and_not_written_through,
        a_bind_mounted_file_shows_the_rollback
    ]
}

fn hard_links_from_outside_are_named_and_not_written_through() {
    let world = World::with("echo old | tee f pair; ln f $ROOT/outside; ln pair twin");
    let undone = world.run("retake checkpoint; echo new | tee f pair; retake undo").exits(0);
    undone.says(&format!("Not kept for {}/f: hard links from outside", world.project.display()));
    assert_eq!(world.sh("cat f twin $ROOT/outside"), "old\nold\nnew");
}

fn a_bind_mounted_file_shows_the_rollback() {
    require_mounts();
    let world = World::with("echo old > 'app conf'; touch $ROOT/file; mkdir $ROOT/folder");
    // As a container would have them, in a namespace that retake is not in.
    let seen = world.run(
        "retake checkpoint >&2; echo newer > 'app conf'; mkdir added; mkfifo $ROOT/ready $ROOT/go
         unshare -m sh -ec 'mount --bind app* $ROOT/file; mount --bind added $ROOT/folder
                            echo > $ROOT/ready; read go < $ROOT/go; cat $ROOT/file' &
         read ready < $ROOT/ready; retake undo >&2 || true; echo > $ROOT/go; wait",
    );
    assert_eq!(seen.exits(0).says("project/added: a bind mount elsewhere").stdout, "old\n");
}
