//! Less usual clients and servers on the way from the original's address to the sandbox.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::SHOP,
    postgres_redirect::{assert_led_over, exec, exec_with},
};
use crate::support::{
    World, is_root,
    postgres::{Server, directory, port},
    require, require_mounts, require_program, word,
};

const OWNER: Subject = Subject::new(Engine::Postgres, Mode::Isolated);

pub(super) fn tests() -> Vec<Trial> {
    tests![
        an_address_in_ipv6_form_leads_to_the_sandbox,
        a_socket_is_found_from_the_working_directory,
        a_plan_that_requires_channel_binding_takes_no_password_without_tls,
        a_plan_without_tls_logs_in_without_it,
        a_command_without_a_network_finds_the_server_by_its_name,
        the_server_sees_the_user_that_a_command_has_become,
    ]
}

fn an_address_in_ipv6_form_leads_to_the_sandbox() {
    require(std::net::TcpListener::bind("[::1]:0").is_ok(), "IPv6");
    let testbed = Testbed::new(OWNER, SHOP);
    assert_led_over(&testbed, &format!("-h ::ffff:127.0.0.1 -d {}", testbed.name()));
}

fn a_socket_is_found_from_the_working_directory() {
    require_program("/usr/bin/python3");
    let testbed = Testbed::new(OWNER, SHOP);
    // A request for GSS encryption, which the relay declines.
    let program = format!(
        "import socket; it = socket.socket(socket.AF_UNIX); it.connect('.s.PGSQL.{}')\n\
         it.send(bytes.fromhex('0000000804d21630')); print(it.recv(1).decode())",
        port()
    );
    let script = format!("cd {}; /usr/bin/python3 -c {}", directory().display(), word(&program));
    assert_eq!(exec(&testbed, &script).exits(0).stdout, "N\n");
}

/// A world with a plan on the database `shop` of `server`. Its URL has these `parameters`.
fn world_on(server: &Server, host: &str, parameters: &str) -> World {
    server.administer("postgres", "CREATE ROLE app LOGIN CREATEDB REPLICATION PASSWORD 'pw'");
    server.administer("postgres", "CREATE DATABASE shop OWNER app");
    let mut world = World::with("");
    let url = format!("postgres://app:pw@{host}:{}/shop?{parameters}", server.port);
    world.variables = vec![("DB", url)];
    world
}

const SCRAM: &str = "host all all 127.0.0.1/32 scram-sha-256";
const WHICH: &str = "psql -XAt -c 'SELECT current_database()'";

fn a_plan_that_requires_channel_binding_takes_no_password_without_tls() {
    let server = Server::start("", SCRAM);
    let world = world_on(&server, "127.0.0.1", "sslmode=require&channel_binding=require");
    server.administer("postgres", "CREATE ROLE web LOGIN PASSWORD 'own' IN ROLE app");
    world.sh("retake plan new $DB --name p");
    let as_web = |mode: &str| {
        let login =
            format!("user=web password=own dbname=shop channel_binding=disable sslmode={mode}");
        exec(&world, &format!("{WHICH} '{login}'"))
    };
    as_web("require").exits(0).says("retake_");
    as_web("disable").exits(2).says("requires channel binding");
}

fn a_plan_without_tls_logs_in_without_it() {
    let server = Server::start("", SCRAM);
    let world = world_on(&server, "127.0.0.1", "sslmode=disable");
    world.sh("retake plan new $DB --name p");
    exec(&world, &format!("{WHICH} $DB")).exits(0).says("retake_");
    let replicate = "psql -XAt 'dbname=shop replication=true' -c IDENTIFY_SYSTEM";
    exec_with(&world, "--no-network", replicate).exits(2).says("cannot replicate the whole server");
}

fn a_command_without_a_network_finds_the_server_by_its_name() {
    require_mounts();
    let server = Server::start("", SCRAM);
    let world = world_on(&server, "shop.invalid", "");
    let with_name = |script: &str| {
        let named = "echo 127.0.0.1 localhost shop.invalid > $ROOT/hosts; mount --bind $ROOT/hosts /etc/hosts";
        world.run(&format!("unshare --mount sh -ec {}", word(&format!("{named}; {script}"))))
    };
    with_name("retake plan new $DB --name p").exits(0);
    with_name(&format!("retake plan exec p --no-network -- {WHICH} $DB")).exits(0).says("retake_");
}

fn the_server_sees_the_user_that_a_command_has_become() {
    require(is_root(), "root, to be two users");
    let server = Server::start("", SCRAM);
    let world = world_on(&server, "127.0.0.1", "");
    let rules = server.directory.path().join("data/pg_hba.conf");
    std::fs::write(rules, format!("local all postgres trust\nlocal all all peer\n{SCRAM}\n"))
        .unwrap();
    server.administer("postgres", "CREATE ROLE nobody LOGIN IN ROLE app; SELECT pg_reload_conf()");
    world.sh("retake plan new $DB --name p");
    let login = format!("-h {} -U nobody -d shop", server.directory.path().display());
    exec(&world, &format!("setpriv --reuid 65534 {WHICH} {login}")).exits(0).says("retake_");
    exec(&world, &format!("{WHICH} {login}")).exits(2).says("Peer authentication failed");
}
