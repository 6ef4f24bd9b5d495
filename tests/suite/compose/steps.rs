//! Reading and taking back some steps in a stack, with other work between them.

use libtest_mimic::Trial;

use super::{
    Compose, database_and_box, in_real,
    shop::{ITEMS, psql},
};
use crate::{
    containers::Testbed,
    support::{changes, text},
    turns::Session,
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        the_rows_of_a_turn_go_and_the_users_stay,
        a_server_that_is_saved_as_files_merges_only_whole,
        a_service_that_a_turn_has_removed_comes_back,
        an_isolated_stack_keeps_its_services,
    ]
}

/// Writes a config with the project's files and its stack. `more` is a line of the stack's table.
fn configure(testbed: &Testbed, more: &str) {
    testbed.sh(&format!(
        r#"printf '[[resource]]\nlocation = "."\n[[resource]]\nlocation = "compose:%s"\nname = "stack"\n%s\n' \
            $N '{more}' > retake.toml"#
    ));
}

/// A command that runs `sql` in the real database.
fn in_database(sql: &str) -> String {
    format!("docker exec $N-db sh -c {}", crate::support::word(&psql(sql)))
}

fn the_rows_of_a_turn_go_and_the_users_stay() {
    let testbed = database_and_box();
    configure(&testbed, r#"logins.db = {user = "shop", password_env = "SHOP_PASSWORD"}"#);
    testbed.sh("echo SHOP_PASSWORD=secret > .env; retake hook install claude");
    let claude = Session::claude(&testbed, "a");
    claude.prompt("Stock up");
    claude.bash(&in_database("INSERT INTO item VALUES (2, 'tea')"));
    testbed.sh(&in_database("INSERT INTO item VALUES (3, 'mine')"));
    claude.bash(&in_database("UPDATE item SET name = 'new' WHERE id = 1"));
    claude.stop();

    let turn = testbed.json("retake diff --turn --json --patch");
    assert_eq!(changes(&turn), ["modified databases/db/shop/item"]);
    assert_eq!(turn["changes"][0]["changed_rows"].as_array().unwrap().len(), 2);
    let id = text(&testbed.json("retake status --json")["plan"]["id"]);
    let exported = format!(
        "retake plan export {id} @ $ROOT/out >&2; grep -rlw tea $ROOT/out --include '*.sql'"
    );
    assert!(testbed.sh(&exported).ends_with("databases/db/shop.sql"));
    testbed.sh("retake undo --turn");
    assert_eq!(testbed.sh(&in_database(ITEMS)), "old mine");
}

fn a_server_that_is_saved_as_files_merges_only_whole() {
    let testbed = database_and_box();
    configure(&testbed, r#"logins.db = "none""#);
    testbed.run("retake hook install claude; retake status").exits(0);
    let claude = Session::claude(&testbed, "a");
    let insert = |row: &str| in_database(&format!("INSERT INTO item VALUES ({row}); CHECKPOINT"));
    claude.prompt("Stock up");
    claude.bash(&insert("2, 'tea'"));
    testbed.sh(&insert("3, 'mine'"));
    claude.bash(&insert("4, 'jam'"));
    claude.stop();

    testbed.run("retake diff --turn").exits(0).says("databases/db");
    testbed.run("retake undo --turn").exits(3).says("databases/db");
    assert_eq!(testbed.sh(&in_database(ITEMS)), "old tea mine jam");
    testbed.sh("retake undo --turn --prefer sandbox");
    assert_eq!(testbed.sh(&in_database(ITEMS)), "old");
}

fn a_service_that_a_turn_has_removed_comes_back() {
    let testbed = Compose::Current.pair();
    configure(&testbed, "");
    testbed.sh("retake hook install claude");
    let claude = Session::claude(&testbed, "a");
    claude.prompt("Tidy up");
    claude.bash("$COMPOSE exec -T store touch /data/one");
    testbed.sh("$COMPOSE exec -T store touch /data/mine");
    claude.bash("$COMPOSE rm --stop --force app");
    claude.stop();

    let turn = testbed.json("retake diff --turn --json");
    assert_eq!(changes(&turn), ["deleted services/app", "added volumes/data/one"]);
    testbed.run("retake rollback base -- stack:/services/app/etc").exits(1).says("Name all of it");
    testbed.sh("retake undo --turn");
    assert_eq!(in_real(&testbed, "store", "ls /data | xargs"), "mine seed");
    assert_eq!(in_real(&testbed, "app", "cat /app/f"), "real");
}

fn an_isolated_stack_keeps_its_services() {
    let testbed = Compose::Current.pair();
    testbed.sh("retake plan new . compose:. --name p
        retake plan exec p --in app -- touch /etc/work; retake plan exec p --in store -- touch /data/work
        $COMPOSE rm --stop --force app");
    let sizes = testbed.json("retake plan list --json");
    assert!(sizes["plans"][0]["sandbox_bytes"].is_u64(), "{sizes}");
    testbed
        .run("retake plan exec p --in nothing -- true")
        .says("has no resource or service `nothing`");
    testbed.attempt("apply", "").exits(3).says("bring it up again");
    testbed.run("retake plan update p").exits(0).says("is on one side only");
    testbed.plan("apply", "--prefer original");
    assert_eq!(in_real(&testbed, "store", "ls /data | xargs"), "seed work");
}
