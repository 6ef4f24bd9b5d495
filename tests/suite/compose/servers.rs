//! A stack's PostgreSQL server that is stopped, gains a database, or comes and goes as a whole.

use libtest_mimic::Trial;

use super::{
    database_and_box, in_plan, in_real,
    shop::{ITEMS, psql},
};
use crate::support::{AFTER_WRITING, killed_at};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_new_database_is_applied_and_a_killed_apply_takes_it_away,
        the_rows_of_a_stopped_server_are_read_in_its_clone,
        a_server_whose_files_are_removed_comes_back,
    ]
}

fn a_new_database_is_applied_and_a_killed_apply_takes_it_away() {
    let testbed = database_and_box();
    testbed.sh("retake plan new compose:$N --name p");
    in_plan(&testbed, "p", "db", &psql("CREATE DATABASE second"));
    in_plan(&testbed, "p", "db", &format!("{} -d second", psql("CREATE TABLE note AS SELECT 7")));
    in_plan(&testbed, "p", "db", &psql("INSERT INTO item VALUES (2, 'planned')"));
    in_real(&testbed, "db", &psql("INSERT INTO item VALUES (3, 'mine')"));
    assert_eq!(testbed.diff(), ["added databases/db/second", "modified databases/db/shop/item"]);

    let has_second = psql("SELECT count(*) FROM pg_database WHERE datname = 'second'");
    killed_at(&testbed, AFTER_WRITING, "plan apply p");
    testbed.attempt("checkpoint", "").exits(0).says("has been taken back");
    assert_eq!(in_real(&testbed, "db", &format!("{has_second}; {}", psql(ITEMS))), "0\nold mine");

    testbed.plan("apply", "");
    let both = format!("{} -d second; {}", psql("TABLE note"), psql(ITEMS));
    assert_eq!(in_real(&testbed, "db", &both), "7\nold planned mine");
}

fn the_rows_of_a_stopped_server_are_read_in_its_clone() {
    let testbed = database_and_box();
    testbed.sh("docker stop $N-it $N-db; retake plan new compose:$N --name p");
    in_plan(&testbed, "p", "db", &psql("INSERT INTO item VALUES (2, 'planned')"));
    assert_eq!(testbed.diff(), ["modified databases/db/shop/item"]);
}

fn a_server_whose_files_are_removed_comes_back() {
    let testbed = database_and_box();
    testbed.sh("retake plan new compose:$N --in-place --name p; docker stop $N-db
         docker run --rm --volumes-from $N-db $IMAGE sh -c 'rm -r /var/lib/postgresql/data/*'");
    testbed.run("retake plan diff p").exits(0).says("deleted databases/db (the server itself)");
    testbed.attempt("rollback", "base").exits(0).says("the server itself");
    testbed.sh("docker start $N-db");
    in_real(&testbed, "db", "until pg_isready -qh 127.0.0.1; do sleep 0.1; done");
    assert_eq!(in_real(&testbed, "db", &psql(ITEMS)), "old");
}
