//! A project that is moved or removed with a database in it.

use libtest_mimic::Trial;

use super::originals::checkout;
use crate::support::{AFTER_WRITING, World, changes, killed_at, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![a_moved_project_takes_its_database_and_its_hooks_along, a_removed_project_is_a_state,]
}

fn a_moved_project_takes_its_database_and_its_hooks_along() {
    require_program("sqlite3");
    let world = World::with(
        r#"sqlite3 app.db 'CREATE TABLE t (a); INSERT INTO t VALUES (1)'; mkdir src
        printf '[[resource]]\nlocation = "."\n[[resource]]\nlocation = "app.db"' > retake.toml
        retake checkpoint; cd ..; mv project moved"#,
    );
    let step = "cd moved/src; retake hook pre -m s; sqlite3 ../app.db 'DELETE FROM t'; retake hook post -m s";
    world.sh(step);
    assert_eq!(world.sh("cd moved; retake undo >&2; sqlite3 app.db 'SELECT a FROM t'"), "1");
    assert_eq!(world.sh("retake plan list | wc -l; ls"), "2\nmoved\nstate");
}

fn a_removed_project_is_a_state() {
    require_program("sqlite3");
    let world = checkout();
    world.sh("chmod 750 .; mkdir ../assets; sqlite3 app.db 'CREATE TABLE t (a); INSERT INTO t VALUES (1)'
              retake plan new . ../assets app.db --name p --in-place");
    let before = world.sh("oracle | grep -v app.db");
    world.sh("cd ..; rm -r project; touch assets/new");
    assert_eq!(world.plan("show", "")["status"], "active");
    let removed = world.checkpoint();
    assert!(world.diff().contains(&"deleted .".to_owned()));
    killed_at(&world, AFTER_WRITING, "plan rollback p base");
    assert_eq!(world.sh("retake plan show p >&2; cd $ROOT; ls | xargs"), "assets state");
    let restored = world.plan("rollback", "base");
    assert!(changes(&restored).contains(&"added f".to_owned()));
    assert_eq!(world.sh("oracle | grep -v app.db"), before);
    assert_eq!(world.sh("git fsck; sqlite3 app.db 'SELECT a FROM t'; ls ../assets"), "1");
    // Its new directory is the original, whatever is done to its files.
    assert_eq!(world.sh("rm f README; echo x > x; retake undo >&2; cat f"), "mine");
    world.plan("rollback", &format!("{removed} -- $ROOT/assets"));
    assert_eq!(world.sh("ls ../assets"), "new");
}
