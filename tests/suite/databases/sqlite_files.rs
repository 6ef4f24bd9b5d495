//! A SQLite file that is locked, damaged, replaced or written at the wrong moment.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{BEFORE_WRITING, failing, paused_at, require_program, word};

const ISOLATED: Subject = Subject::new(Engine::Sqlite, Mode::Isolated);
const IN_PLACE: Subject = Subject::new(Engine::Sqlite, Mode::InPlace);

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            an_original_that_cannot_be_written_stays_whole,
            what_has_taken_its_place_is_left_alone,
            a_symlink_in_place_of_its_directory_is_not_followed,
            an_unreadable_one_comes_back_with_its_log,
            a_corrupt_sandbox_is_shown_and_not_applied,
            one_that_is_overwritten_during_creation_makes_no_plan,
            a_row_that_is_written_during_a_rollback_is_kept,
            a_writer_s_lock_is_busy,
            a_lone_sandbox_is_deleted_and_made_anew,
            a_lone_sandbox_is_renamed_by_any_call,
        ],
        #[cfg(feature = "fs")]
        tests![one_in_place_under_capture_needs_its_directory],
    ];
    groups.into_iter().flatten().collect()
}

fn an_original_that_cannot_be_written_stays_whole() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside("DELETE FROM item");
    testbed
        .run("chmod 444 app.db; retake plan apply p")
        .exits(1)
        .says("Check that you may read and write it");
    let full = failing("pwrite64", "ENOSPC -P $DB-journal");
    testbed
        .run(&format!("chmod 644 app.db; {full} retake plan apply p"))
        .exits(1)
        .says("free space");
    assert_eq!(testbed.original(ITEMS), BASE);
    testbed.plan("apply", "");
    assert_eq!(testbed.original(ITEMS), "");
}

fn what_has_taken_its_place_is_left_alone() {
    let testbed = Testbed::new(IN_PLACE, SHOP);
    testbed.sh("rm app.db");
    testbed.sql("SELECT 1").exits(1).says("was removed");
    let recreate = |_| drop(testbed.original("CREATE TABLE mine (a)"));
    paused_at(&testbed, BEFORE_WRITING, "plan rollback p base", recreate).unwrap().exits(4);
    assert_eq!(testbed.sh("sqlite3 app.db .tables; rm app.db; mkdir app.db"), "mine");
    testbed.attempt("rollback", "base").exits(1).says("something other than a file");
    testbed.sh("rmdir app.db; retake plan rollback p base");
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn a_symlink_in_place_of_its_directory_is_not_followed() {
    let testbed = Testbed::without_plan(IN_PLACE, SHOP);
    testbed.sh("mkdir d other; mv app.db d; retake plan new d/app.db --name p --in-place
              rm -r d; ln -s other d; echo precious > other/app.db");
    let empty = testbed.checkpoint();
    testbed.attempt("rollback", "base").exits(1).says("a symlink has taken the place");
    testbed.plan("rollback", &empty);
    assert_eq!(testbed.sh("cat other/app.db"), "precious");
}

fn an_unreadable_one_comes_back_with_its_log() {
    let testbed = Testbed::new(IN_PLACE, SHOP);
    testbed.sh("seq 999 > app.db; echo log > app.db-wal");
    let (unreadable, files) = (testbed.checkpoint(), testbed.sh("cksum app.db app.db-wal"));
    testbed.plan("rollback", "base");
    assert_eq!(testbed.original(ITEMS), BASE);
    testbed.plan("rollback", &unreadable);
    assert_eq!(testbed.sh("cksum app.db app.db-wal"), files);
}

fn a_corrupt_sandbox_is_shown_and_not_applied() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.sh("printf damage | dd of=$(retake plan path p) bs=1 seek=4096 conv=notrunc");
    testbed.attempt("diff", "").exits(0).says("its tables cannot be compared");
    assert!(testbed.conflicts().contains("one side is corrupt"));
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn one_that_is_overwritten_during_creation_makes_no_plan() {
    let testbed = Testbed::without_plan(ISOLATED, SHOP);
    let overwrite = |_| drop(testbed.sh("seq 999 > app.db"));
    let made =
        paused_at(&testbed, BEFORE_WRITING, "plan new app.db --strategy snapshot", overwrite);
    made.unwrap().exits(1).says("is not a SQLite database");
    assert_eq!(testbed.sh("retake plan list --json"), r#"{"plans":[]}"#);
}

fn a_row_that_is_written_during_a_rollback_is_kept() {
    for mode in ["WAL", "DELETE"] {
        let testbed = Testbed::new(IN_PLACE, &format!("PRAGMA journal_mode = {mode}; {SHOP}"));
        testbed.original("DELETE FROM item");
        let write = |_| drop(testbed.original("INSERT INTO item VALUES (4, 'mine')"));
        paused_at(&testbed, BEFORE_WRITING, "plan rollback p base", write).unwrap().exits(0);
        assert_eq!(testbed.original(ITEMS), format!("{BASE}\n4|mine"));
    }
}

fn a_writer_s_lock_is_busy() {
    let testbed = Testbed::new(
        IN_PLACE,
        &format!("PRAGMA journal_mode = WAL; {SHOP}; CREATE TABLE visit (n)"),
    );
    testbed.original("INSERT INTO visit VALUES (1)");
    let mut application = testbed.connect("$DB");
    application.ask("BEGIN IMMEDIATE");
    testbed.sql("DELETE FROM item").exits(4).says("locked by another connection");
    testbed
        .run("retake plan new $DB --strategy transaction_rollback")
        .exits(4)
        .says("locked by another connection");
    testbed.attempt("rollback", "base").exits(4).says("locked by another connection");
    assert_eq!(application.ask("SELECT count(*) FROM item, visit"), "3");
}

fn a_lone_sandbox_is_deleted_and_made_anew() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.require("confinement");
    let fill = "sqlite3 $file 'PRAGMA journal_mode = WAL; CREATE TABLE item (id, name); INSERT INTO item VALUES (9, 9)'";
    let ways = [
        format!("rm app.db; test ! -e app.db; rm -f $DB-wal $DB-shm; file=$DB; {fill}"),
        format!("file=new.db; {fill}; mv new.db app.db; test ! -e new.db"),
        format!("file=new.db; {fill}; rm app.db; cp new.db app.db; rm new.db"),
        format!(
            "mv app.db old.db; sqlite3 old.db 'SELECT * FROM item'; rm old.db; file=app.db; {fill}"
        ),
    ];
    for way in ways {
        testbed.sh(&format!("retake plan exec p -- sh -ec {}", word(&way)));
        assert_eq!(testbed.inside(ITEMS), "9|9", "{way}");
        assert_eq!((testbed.original(ITEMS), testbed.sh("ls -A")), (BASE.into(), "app.db".into()));
        testbed.plan("rollback", "base");
        assert_eq!(testbed.inside(ITEMS), BASE);
    }
    testbed.sh("retake plan exec p -- rm app.db");
    testbed.sh(&format!("retake plan exec p -- sh -c {}", word(&format!("file=app.db; {fill}"))));
    testbed.plan("apply", "");
    assert_eq!(testbed.original(ITEMS), "9|9");
}

fn a_lone_sandbox_is_renamed_by_any_call() {
    require_program("/usr/bin/python3");
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.require("confinement");
    let program = "import errno, os
def refusal(*names):
    try: os.rename(*names)
    except OSError as error: print(errno.errorcode[error.errno])
here = os.open('.', os.O_RDONLY)
os.rename('app.db', 'app.db')
os.mkdir('folder'); refusal('folder', 'app.db'); refusal('app.db', 'folder'); os.rmdir('folder')
os.rename('app.db', 'aside.db', src_dir_fd=here, dst_dir_fd=here)
os.rename('aside.db', 'app.db')";
    let printed =
        testbed.sh(&format!("retake plan exec p -- /usr/bin/python3 -c {}", word(program)));
    assert_eq!(printed, "EXDEV\nEISDIR");
    assert_eq!([testbed.inside(ITEMS), testbed.sh("ls -A")], [BASE, "app.db"]);
}

#[cfg(feature = "fs")]
fn one_in_place_under_capture_needs_its_directory() {
    let testbed = Testbed::without_plan(IN_PLACE, SHOP);
    testbed.require("confinement");
    testbed
        .run("retake run app.db --in-place --outside capture --keep -- true")
        .exits(125)
        .says("Add `--allow-write");
}
