//! Databases go to another machine, and their work comes back.

use libtest_mimic::Trial;

use super::{ON_B, on_b, world_with};
use crate::support::{
    killed_at,
    postgres::{self, Server},
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        sqlite_rows_come_home,
        a_sqlite_file_is_not_made_beside_a_log_or_from_damage,
        postgres_goes_to_another_server_and_comes_home,
        a_copy_does_not_take_on_the_database_that_its_config_still_names,
        a_database_that_was_dropped_is_not_made,
    ]
}

const TABLE: &str = "CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES (1, 'old'), (2, 'old')";

fn sqlite_rows_come_home() {
    let world = world_with(&format!(
        "sqlite3 app.db \"PRAGMA journal_mode = WAL; {TABLE}\"; retake plan new . app.db --name p
         retake plan sql p \"INSERT INTO item VALUES (3, 'plan')\"; retake plan push p"
    ));
    world.sh(&format!(
        "{ON_B}; retake plan pull p --at there; retake plan checkpoint p -m pulled
         retake plan sql p 'DROP TABLE item'; retake plan rollback p pulled; retake plan fork p --name q
         retake plan sql q \"UPDATE item SET name = 'away' WHERE id = 1\"; retake plan apply q; retake plan push q"
    ));
    let names = "'SELECT name FROM item ORDER BY id' | xargs";
    assert_eq!(world.sh(&format!("sqlite3 $ROOT/there/app.db {names}")), "away old plan");
    world.sh("sqlite3 app.db \"UPDATE item SET name = 'home' WHERE id = 2\"; retake plan pull q; retake plan apply q");
    assert_eq!(world.sh(&format!("sqlite3 app.db {names}")), "away home plan");
}

fn postgres_goes_to_another_server_and_comes_home() {
    let home = postgres::new_database(false);
    let role = home.rsplit('/').next().unwrap();
    let other = Server::start("", "host all all 127.0.0.1/32 trust");
    let away = format!("postgres://postgres@127.0.0.1:{}/copy", other.port);
    let mut world = world_with(&format!(
        "psql -Xq {home} -c \"{TABLE}\"; retake plan new {home} --name p
         retake plan sql p \"INSERT INTO item VALUES (3, 'plan')\"; retake plan push p"
    ));
    let databases = || {
        other.administer(
            "postgres",
            "SELECT string_agg(datname, ' ' ORDER BY 1) FROM pg_database WHERE oid > 16383",
        )
    };
    world
        .run(&format!("{ON_B}; retake plan pull p"))
        .exits(2)
        .says(&format!("--at {role}=postgres://"));
    world
        .run(&format!("{ON_B}; retake plan pull p --at {away}"))
        .exits(1)
        .says(role)
        .says("roles and extensions");
    assert_eq!(databases(), "");

    other.administer("postgres", &format!("CREATE ROLE {role}"));
    world.variables.push(("RETAKE_HOME", format!("{}/state-b", world.root.display())));
    killed_at(&world, "1:name a pulled database", &format!("plan pull p --at {away}"));
    world.sh(&format!(
        "retake plan pull p --at {away}; retake plan checkpoint p -m pulled
         retake plan exec p -- psql -Xqc 'DROP TABLE item'; retake plan rollback p pulled
         retake plan fork p --name q; retake plan discard p
         retake plan sql q \"UPDATE item SET name = 'away' WHERE id = 1\"; retake plan apply q; retake plan push q"
    ));
    let names = "SELECT string_agg(name, ' ' ORDER BY id) FROM item";
    assert_eq!(other.administer("copy", names), "away old plan");
    assert_eq!(databases(), "copy");
    // This store has all that the remote has, as plain text.
    world.run("grep -r s3c $RETAKE_HOME").exits(1);

    world.variables.pop();
    postgres::administer(role, "UPDATE item SET name = 'home' WHERE id = 2");
    world.sh("retake plan discard p; retake plan pull q; retake plan apply q");
    assert_eq!(postgres::administer(role, names), "away home plan");
}

fn a_copy_does_not_take_on_the_database_that_its_config_still_names() {
    let home = postgres::new_database(false);
    let world = world_with(&format!(
        "psql -Xq {home} -c \"{TABLE}\"; printf '[[resource]]\\nlocation = \"%s\"\\n' . {home} > retake.toml
         retake checkpoint"
    ));
    let id = world.json("retake status --json")["plan"]["id"].as_str().unwrap().to_owned();
    world.sh(&format!("retake plan push {id}"));
    world
        .run(&format!("{ON_B}; retake plan pull {id} --at there --at {home}_copy"))
        .exits(0)
        .says("may still lead to");
    let script = format!(
        "cd there; retake checkpoint; psql -Xq {home} -c 'DELETE FROM item'
         psql -Xq {home}_copy -c 'DELETE FROM item'; retake undo --yes"
    );
    on_b(&world, &script);
    let count = |url: &str| world.sh(&format!("psql -XAt {url} -c 'SELECT count(*) FROM item'"));
    assert_eq!([count(&home), count(&format!("{home}_copy"))], ["0", "2"]);
}

fn a_sqlite_file_is_not_made_beside_a_log_or_from_damage() {
    let world = world_with(&format!(
        "sqlite3 app.db \"{TABLE}\"; retake plan new app.db --in-place --name p
         retake plan checkpoint p -m sound; echo damage > app.db; retake plan push p"
    ));
    let pull = format!("{ON_B}; retake plan pull p --at new.db");
    world.run(&pull).exits(1).says("no sound database");
    let pull = format!("{pull} --checkpoint sound");
    world.run(&format!("touch $ROOT/new.db-wal; {pull}")).exits(2).says("is in the way");
    let script =
        format!("rm $ROOT/new.db-wal; {pull} >&2; sqlite3 new.db 'SELECT count(*) FROM item'");
    assert_eq!(world.sh(&script), "2");
}

fn a_database_that_was_dropped_is_not_made() {
    let home = postgres::new_database(false);
    let name = home.rsplit('/').next().unwrap();
    let world = world_with(&format!("retake plan new . {home} --in-place --name p"));
    postgres::administer("postgres", &format!("DROP DATABASE {name}"));
    world.sh("retake plan push p");
    let pull = format!("{ON_B}; retake plan pull p --at project=there");
    world.run(&pull).says(&format!("--at {name}=postgres://USER@HOST/NAME"));
    world
        .run(&format!("{pull} --at {name}={home}_copy"))
        .exits(1)
        .says("did not exist in that state");
}
