//! A hint fits its error, and does what it says when it is pasted.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
};

use libtest_mimic::Trial;

use super::pasteable;
use crate::support::{User, World, changes};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        the_hint_to_exclude_a_file_excludes_it_and_no_other,
        a_hard_limit_on_open_files_is_named,
        a_soft_limit_on_open_files_binds_commands_only,
    ]
}

fn the_hint_to_exclude_a_file_excludes_it_and_no_other() {
    let names =
        ["it's", "[id].tsx", "#notes#", "-x", "!a", "*", "{a,b}", "end ", "a\\", "$HOME", "é\n"];
    for name in names.map(str::as_bytes).into_iter().chain([&b"not\xffutf8"[..]]) {
        let world = World::new(User::Ordinary, None);
        world.sh("mkdir d; retake checkpoint; touch secret d/twin i.tsx a");
        let name = OsStr::from_bytes(name);
        fs::rename(world.project.join("d/twin"), world.project.join("d").join(name)).unwrap();
        fs::rename(world.project.join("secret"), world.project.join(name)).unwrap();
        fs::set_permissions(world.project.join(name), fs::Permissions::from_mode(0o0)).unwrap();
        let option = pasteable(&world.run("retake checkpoint").exits(1), "--exclude");
        world.run(&format!("retake checkpoint {option}")).exits(0).says("(excluded)");
        assert_eq!(changes(&world.json("retake undo --json")).len(), 3, "with {option}");
    }
}

const DEEP: &str = "mkdir -p $(yes d/ | head -n 200 | tr -d '\\n')";

fn a_hard_limit_on_open_files_is_named() {
    let refusal = World::with(DEEP).run("ulimit -n 64; retake checkpoint").exits(1);
    refusal.says("Too many open files").says("ulimit -n");
}

fn a_soft_limit_on_open_files_binds_commands_only() {
    let world = World::with(DEEP);
    let ran =
        world.run("ulimit -Sn 64; retake run --apply -- sh -c 'ulimit -Sn > limit'; cat limit");
    assert!(ran.exits(0).stdout.ends_with("64\n"));
    let undo = "ulimit -Sn 64; retake checkpoint >&2; (ulimit -Sn 999; rm -r d); retake undo >&2";
    world.sh(undo);
    assert_eq!(world.sh("find d | wc -l"), "200");
}
