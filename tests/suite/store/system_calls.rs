//! A kernel or filesystem that lacks something, or refuses it. strace makes the calls fail.

use libtest_mimic::Trial;

use crate::support::{World, failing};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        what_a_filesystem_lacks_is_done_without,
        a_refused_call_is_an_error_and_changes_nothing,
        a_watcher_that_cannot_work_is_told_of,
        without_landlock_strict_is_refused,
    ]
}

const PROJECT: &str =
    "mkdir d; echo old | tee f d/gone; ln -s f link; seq 99999 > large; truncate -s 2M large
    retake run --name p --strategy snapshot -- sh -c 'echo new > f; rm -r d; echo end >> large'";

fn what_a_filesystem_lacks_is_done_without() {
    for (calls, error) in [
        ("flistxattr", "EOPNOTSUPP"),
        ("fallocate", "EOPNOTSUPP"),
        ("lseek", "EINVAL -P $PROJECT/large"),
        ("pread64", "EINTR:when=1 -P $PROJECT/large"),
        ("getdents64", "EINTR:when=1 -P $PROJECT"),
    ] {
        let world = World::with(PROJECT);
        let expected = world.tree("$(retake plan path p)");
        world.sh(&format!("{} retake plan apply p --rehash", failing(calls, error)));
        world.sh("grep INJECTED $ROOT/trace");
        assert_eq!(world.tree("."), expected, "without {calls}");
    }
}

fn a_refused_call_is_an_error_and_changes_nothing() {
    let world = World::with(PROJECT);
    let (old, new) = (world.tree("."), world.tree("$(retake plan path p)"));
    for (calls, error, words) in [
        ("flock", "ENOLCK -P $RETAKE_HOME/locks/gate", "No locks available"),
        ("clone3,clone", "EAGAIN", "cannot start threads"),
        ("pread64", "EIO -P $PROJECT/f", "project/f"),
        ("lseek", "EIO -P $PROJECT/large", "project/large"),
        ("readlinkat", "EIO -P $PROJECT", "project/link"),
        ("getdents64", "EIO -P $PROJECT/d", "project/d"),
        ("renameat2", "EIO -P $PROJECT", "Input/output error"),
        ("renameat2", "ENOSYS -P $PROJECT", "Function not implemented"),
        ("pread64", "EIO -P $RETAKE_HOME/catalog.db", "catalog.db"),
        ("pwrite64", "ENOSPC -P $RETAKE_HOME/catalog.db-wal", "free space"),
    ] {
        let command = format!("{} retake plan apply p --rehash", failing(calls, error));
        world.run(&command).exits(1).says(words).says("Hint:");
        assert_eq!(world.tree("."), old, "after {command}");
    }
    world.sh("retake verify; retake plan apply p");
    assert_eq!(world.tree("."), new);
}

fn a_watcher_that_cannot_work_is_told_of() {
    let world = World::with("echo old > f; retake plan new --name p --in-place; echo new > f");
    let checkpoint = format!("{} retake plan checkpoint p -m new", failing("bind", "EACCES"));
    world.run(&format!("RETAKE_SANDBOX_WATCH=on {checkpoint}")).exits(0).says("is not watched");
    assert_eq!(world.sh("rm f; retake plan rollback p new >&2; cat f"), "new");
}

fn without_landlock_strict_is_refused() {
    let world = World::with("retake plan new --name p --strategy snapshot");
    world.require("confinement");
    let lacking = failing("landlock_create_ruleset", "ENOSYS");
    world
        .run(&format!("{lacking} retake plan exec p --strict -- touch f"))
        .exits(125)
        .says("Landlock");
    assert!(world.diff().is_empty());
    let lacking = failing("landlock_create_ruleset,unshare", "ENOSYS");
    world
        .run(&format!("{lacking} retake plan exec p -- touch f"))
        .exits(0)
        .says("nothing keeps it from writing");
    assert_eq!(world.diff(), ["added f"]);
}
