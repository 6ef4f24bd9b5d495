//! Stacks that are set up in less usual ways, and naming only a part of one.

use libtest_mimic::Trial;

use super::{
    Compose, PAIR, database_and_box, images, in_plan, in_real,
    shop::{ITEMS, psql, shop},
};
use crate::support::{User, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        scaled_services_and_shared_networks_are_cloned,
        a_folder_with_two_projects_or_a_broken_file_is_told,
        a_password_file_is_read_and_a_bind_mount_is_named,
        a_row_goes_alone_and_a_table_only_with_its_database,
        a_service_that_both_sides_have_changed_is_a_conflict,
        a_service_that_two_stacks_have_is_named_with_its_stack,
        a_service_that_cannot_start_again_is_named,
    ]
}

/// Adds `lines` to the services of the project.
fn with_services(lines: &str) -> String {
    format!("cat > docker-compose.override.yml <<END\nservices:\n{lines}\nEND\n")
}

fn scaled_services_and_shared_networks_are_cloned() {
    let services = with_services(
        "  worker: {image: $IMAGE, stop_signal: SIGKILL, scale: 2}
  sidecar: {image: $IMAGE, stop_signal: SIGKILL, network_mode: 'service:store'}",
    );
    let setup = format!("{PAIR}\n{services}$COMPOSE up -d; retake plan new . compose:. --name p");
    let testbed = Compose::Current.testbed(User::current(), Vec::new(), &setup);
    in_plan(&testbed, "p", "worker-2", "touch /etc/second");
    in_plan(&testbed, "p", "store", "echo clone > /data/seed");
    assert_eq!(in_plan(&testbed, "p", "sidecar", "wget -qO- http://127.0.0.1/seed"), "clone");
    assert_eq!(
        testbed.diff(),
        ["added services/worker-2/etc/second", "modified volumes/data/seed"]
    );
    testbed
        .run("retake plan exec p --in sidecar --no-network -- true")
        .exits(125)
        .says("Run the command in that one");

    testbed.plan("apply", "-- compose:/services/worker-2/etc/second");
    let real =
        "$COMPOSE exec -T --index 2 worker ls /etc/second; $COMPOSE exec -T store cat /data/seed";
    assert_eq!(testbed.sh(real), "/etc/second\nseed");
    testbed.attempt("apply", "-- compose:/elsewhere").exits(1).says("is in none of the states");
}

fn a_folder_with_two_projects_or_a_broken_file_is_told() {
    let setup = r#"printf 'services:\n  it: {image: %s, stop_signal: SIGKILL}\n' $IMAGE > docker-compose.yml
        $COMPOSE up -d; $COMPOSE -p $N-second up -d"#;
    let testbed = Compose::First.testbed(User::current(), Vec::new(), setup);
    testbed
        .run("unset COMPOSE_PROJECT_NAME; retake plan new compose:.")
        .exits(1)
        .says("2 compose projects were started from");
    testbed
        .run("$COMPOSE -p $N-second down; echo '{' > docker-compose.yml; retake plan new compose:$N --in-place")
        .exits(0)
        .says("the order in which it starts");
}

fn a_password_file_is_read_and_a_bind_mount_is_named() {
    let services = with_services(
        r#"  db:
    command: [sh, -c, 'POSTGRES_PASSWORD=secret exec sh /start/postgres.sh']
    environment: {POSTGRES_PASSWORD: !reset null, POSTGRES_PASSWORD_FILE: /start/password}
  bound:
    image: $STACK_IMAGE
    command: [sh, /start/postgres.sh]
    stop_signal: SIGINT
    environment: {PGDATA: /bound, POSTGRES_USER: shop, POSTGRES_PASSWORD: secret}
    volumes: ['./db:/start:ro', '$ROOT/bound:/bound']"#,
    );
    let setup = format!("echo secret > db/password\n{services}$COMPOSE up -d db bound");
    let testbed = shop(Compose::Current, User::Root, images::postgres(), &setup);
    in_real(&testbed, "bound", "until pg_isready -qh 127.0.0.1; do sleep 0.1; done");
    testbed
        .run("retake plan new compose:. --in-place --name p")
        .exits(0)
        .says("only those in a volume are read as a database");
    in_real(&testbed, "db", &psql("CREATE TABLE item (id int)"));
    assert_eq!(testbed.diff(), ["added databases/db/shop/item"]);
}

fn a_row_goes_alone_and_a_table_only_with_its_database() {
    let testbed = database_and_box();
    testbed.sh("retake plan new compose:$N --in-place --name p");
    in_real(&testbed, "db", &psql("INSERT INTO item VALUES (2, 'tea'), (3, 'jam')"));
    in_real(&testbed, "it", "touch /data/a /data/b");
    testbed.checkpoint();
    testbed
        .attempt("rollback", "base -- $N:/databases/db/shop/item")
        .exits(1)
        .says("cannot be written apart from its database");
    testbed
        .run("retake plan cat p @ $N:/databases/db/shop/item")
        .exits(1)
        .says("is not saved as a file");

    let rows = &testbed.plan("diff", "--patch")["changes"][0]["changed_rows"];
    testbed.plan("revert", &format!("base..@ --select {}", text(&rows[0]["id"])));
    let items = psql(ITEMS);
    assert_eq!(in_real(&testbed, "db", &items), "old jam");
    testbed.plan("rollback", "base -- $N:/databases/db/shop $N:/volumes/files/a");
    assert_eq!(in_real(&testbed, "db", &items), "old");
    assert_eq!(in_real(&testbed, "it", "ls /data | xargs"), "b seed");
}

fn a_service_that_both_sides_have_changed_is_a_conflict() {
    let testbed = Compose::Current.pair();
    let added = with_services("  added: {image: $IMAGE, stop_signal: SIGKILL}");
    testbed.sh(&format!(
        "retake plan new compose:. --in-place --name p\n{added}$COMPOSE up -d; retake plan checkpoint p -m added"
    ));
    in_real(&testbed, "added", "touch /etc/mine");
    testbed.attempt("revert", "added").exits(3).says("services/added");
    testbed.plan("revert", "added --prefer original");
    assert_eq!(in_real(&testbed, "added", "ls /etc/mine"), "/etc/mine");
}

fn a_service_that_two_stacks_have_is_named_with_its_stack() {
    let setup = r#"printf 'services:\n  it: {image: %s, stop_signal: SIGKILL}\n' $IMAGE > docker-compose.yml
        $COMPOSE up -d; $COMPOSE -p $N-second up -d
        retake plan new compose:$N compose:$N-second --in-place --name p"#;
    let testbed = Compose::Current.testbed(User::current(), Vec::new(), setup);
    testbed
        .run("retake plan exec p --in it -- true")
        .exits(125)
        .says("has 2 services called `it`")
        .says("-second/it");
    in_plan(&testbed, "p", "$N-second/it", "touch /etc/second");
    assert_eq!(testbed.diff(), ["added services/it/etc/second"]);

    testbed.sh("$COMPOSE down -v; $COMPOSE -p $N-second down -v");
    testbed.attempt("fork", "").exits(1).says("has no container in the state to start from");
    testbed.run("retake plan new compose:$N").exits(1).says("is called");
}

fn a_service_that_cannot_start_again_is_named() {
    let setup = format!("{PAIR}\n$COMPOSE up -d; retake plan new compose:. --in-place --name p");
    let testbed = Compose::Current.testbed(User::current(), Vec::new(), &setup);
    testbed
        .sh("$COMPOSE rm --stop --force app; $RUN --name $N-squatter -p 127.0.0.1:$PORT:80 $IMAGE");
    testbed.attempt("rollback", "base").exits(0).says("The service app did not start");
}
