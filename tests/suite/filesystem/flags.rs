//! A file's `chattr` flags, project id and label are kept when it is replaced, or their loss is named.

use libtest_mimic::Trial;

use super::pasteable;
use crate::support::{Disk, User, World, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        flags_come_back_however_the_file_was_changed,
        flags_that_were_set_after_the_checkpoint_stay,
        flags_go_into_a_sandbox_and_none_come_out_of_its_surroundings,
        a_file_without_copy_on_write_stays_so,
        a_project_id_and_a_label_stay,
        immutable_and_append_only_entries_are_refused_with_a_way_on,
    ]
}

fn on(disk: Disk) -> World {
    require_program("chattr");
    World::new(User::Root, Some(disk))
}

fn flags(world: &World, paths: &str) -> String {
    world.sh(&format!("lsattr -d {paths} | cut -d' ' -f1 | tr -d e-"))
}

fn flags_come_back_however_the_file_was_changed() {
    let world = on(Disk::Ext4);
    world.sh("mkdir d; echo old | tee f d/plain; chattr +dAS f; chattr +dD d; retake checkpoint");
    for edit in ["echo new > f", "sed -i s/old/new/ f", "rm -r f d", "rm -r d; mkdir d"] {
        world.sh(&format!("{edit}; retake undo"));
        assert_eq!(flags(&world, "f d/plain d"), "SdA\n\nDd", "after {edit}");
        assert_eq!(world.sh("cat f d/plain"), "old\nold");
    }
}

fn flags_that_were_set_after_the_checkpoint_stay() {
    let world = on(Disk::Ext4);
    world.sh("echo old > f; retake checkpoint; chattr +d f");
    world.run("retake diff").exits(0).says("No changes");
    assert_eq!(world.sh("echo new > f; retake undo >&2; cat f"), "old");
    assert_eq!(flags(&world, "f"), "d");
}

fn flags_go_into_a_sandbox_and_none_come_out_of_its_surroundings() {
    let world = on(Disk::Ext4);
    world.sh("mkdir $RETAKE_HOME; chattr +A $RETAKE_HOME; echo old > f; chattr +d f
              retake plan new --name p --strategy filesystem_copy");
    assert_eq!(flags(&world, "$(retake plan path p)/f"), "d");
    world.sh("retake plan exec p -- sh -c 'sed -i s/old/new/ f; touch added'; retake plan apply p");
    assert_eq!(flags(&world, "added f"), "\nd");
}

fn a_file_without_copy_on_write_stays_so() {
    let world = on(Disk::Btrfs);
    world.sh("touch f; chattr +C f; seq 99999 > f; retake checkpoint; rm f; retake undo");
    assert_eq!(flags(&world, "f"), "C");
    assert_eq!(world.sh("tail -1 f"), "99999");
}

fn a_project_id_and_a_label_stay() {
    require_program("python3");
    let world = on(Disk::Xfs);
    let label = "b\"system_u:object_r:httpd_sys_content_t:s0\\0\"";
    world.sh(&format!(
        "echo old > f; chattr -p 42 f
         python3 -c 'import os; os.setxattr(\"f\", \"security.selinux\", {label})'
         retake checkpoint; echo new > f; retake undo"
    ));
    assert_eq!(world.sh("cat f; lsattr -p f | awk '{ print $1 }'"), "old\n42");
    let compare = format!("import os; print(os.getxattr(\"f\", \"security.selinux\") == {label})");
    assert_eq!(world.sh(&format!("python3 -c '{compare}'")), "True");
}

fn immutable_and_append_only_entries_are_refused_with_a_way_on() {
    let world = on(Disk::Ext4);
    world.sh("mkdir d; echo old | tee f \"it's.log\"; retake checkpoint");
    let before = world.tree(".");
    for (edit, words) in [
        ("chattr +a *.log; echo more >> \"it's.log\"", "it's.log is append-only"),
        ("mkdir new; touch new/inner; chattr +i new/inner", "new/inner is immutable"),
        ("touch d/added; chattr +a d", "project/d is append-only"),
    ] {
        world.sh(&format!("echo new > f; {edit}"));
        let edited = world.tree(".");
        let refusal = world.run("retake undo").exits(1).says(words).says("changed nothing");
        assert_eq!(world.tree("."), edited);
        world.sh(&format!("{}; retake undo", pasteable(&refusal, "chattr")));
        assert_eq!(world.tree("."), before);
    }
    world.sh("chattr +i f; retake checkpoint; chattr -i f; rm f");
    world.run("retake undo").exits(0).says("project/f: the immutable or append-only flag");
}
