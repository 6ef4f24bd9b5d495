//! `--network private`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
    sync::Mutex,
    thread,
    time::Duration,
};

use libtest_mimic::Trial;

use super::{exec, for_both_users, inside};
use crate::support::{
    User, World, require_mounts, require_private_networks, require_program, wait_until,
};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = for_both_users![
        each_fork_has_its_own_server_on_one_port,
        there_is_a_way_out_and_none_to_the_machine_s_loopback,
        names_are_looked_up,
    ];
    tests.extend(tests![
        without_pasta_it_is_refused,
        the_library_holds_the_network_in_a_thread,
        a_pasta_that_does_not_start_is_quoted,
    ]);
    tests
}

const PYTHON: &str = "/usr/bin/python3";

fn world_with_networks(user: User) -> World {
    require_program(PYTHON);
    let world = World::new(user, None);
    require_private_networks(&world);
    world
}

/// What the server at this port of the machine has in the file `name`.
fn fetch(port: u16) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.write_all(b"GET /name HTTP/1.0\r\n\r\n")?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply.lines().last().unwrap_or_default().to_owned())
}

/// Ends the plans' servers, even if the test fails.
struct Servers<'a>(&'a World, [&'a str; 3]);

impl Drop for Servers<'_> {
    fn drop(&mut self) {
        for plan in self.1 {
            self.0.run(&format!("retake plan kill {plan}"));
        }
    }
}

fn each_fork_has_its_own_server_on_one_port(user: User) {
    require_program("curl");
    let world = world_with_networks(user);
    world.sh("retake plan new --name p --network private --publish 8000 --outside capture
              retake plan fork p --name q; retake plan fork p --name r");
    let servers = Servers(&world, ["p", "q", "r"]);
    let mut host_ports = Vec::new();
    for plan in servers.1 {
        let serve = format!(
            "echo {plan} > name; {PYTHON} -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &"
        );
        world.sh(&format!("retake plan exec {plan} -- sh -c '{serve}'"));
        let port = &world.json(&format!("retake plan ports {plan} --json"))["ports"][0];
        assert_eq!(port["port"], 8000);
        host_ports.push(u16::try_from(port["host_port"].as_u64().unwrap()).unwrap());
    }
    for (plan, port) in servers.1.into_iter().zip(&host_ports) {
        wait_until("its server is published", || fetch(*port).is_ok_and(|name| name == plan));
        assert_eq!(
            world.sh(&format!("retake plan exec {plan} -- curl -sS 127.0.0.1:8000/name")),
            plan
        );
    }
    world.run("retake plan exec p --no-network -- curl -sS 127.0.0.1:8000/name").exits(7);
    assert_eq!(inside(&world, "retake plan exec p -- curl -sS 127.0.0.1:8000/name"), "p");
    world.run("retake plan discard p").exits(0).says("http.server");
    assert_eq!(fetch(host_ports[0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
}

fn there_is_a_way_out_and_none_to_the_machine_s_loopback(user: User) {
    let world = world_with_networks(user);
    world.sh("retake plan new --name p --network private");
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = |host: &str| {
        exec(
            &world,
            &format!(
                "{PYTHON} -c 'import socket; socket.create_connection((\"{host}\", {port}), 20)'"
            ),
        )
    };
    connect("127.0.0.1").exits(1).says("Connection refused");

    connect(&second_address(&world)).exits(0);
}

/// Inside the plan `p`, the machine's main address is the network's own. Any other is out there.
fn second_address(world: &World) -> String {
    let own = inside(world, "hostname -I");
    let others = world.sh("hostname -I");
    let is_other = |address: &&str| {
        !own.split(' ').any(|it| it == *address) && UdpSocket::bind((*address, 0)).is_ok()
    };
    let other = others.split_whitespace().filter(|address| address.contains('.')).find(is_other);
    crate::support::require(other.is_some(), "a second address on this machine, such as Docker's");
    other.unwrap().to_owned()
}

/// Answers one question with the address 192.0.2.7.
fn answer_lookup(server: &UdpSocket) {
    let mut packet = [0; 512];
    server.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let (length, client) = server.recv_from(&mut packet).unwrap();
    let (id, question) = (&packet[..2], &packet[12..length]);
    let header = b"\x81\x80\0\x01\0\x01\0\0\0\0";
    let answer = b"\xc0\x0c\0\x01\0\x01\0\0\0\x01\0\x04\xc0\0\x02\x07";
    server.send_to(&[id, header, question, answer].concat(), client).unwrap();
}

fn names_are_looked_up(user: User) {
    // A name server has no choice of port.
    static PORT: Mutex<()> = Mutex::new(());
    require_mounts();
    let world = world_with_networks(user);
    world.sh("retake plan new --name p --network private");
    let _port = PORT.lock();
    for address in ["127.0.0.77".to_owned(), second_address(&world)] {
        let server = UdpSocket::bind((&*address, 53)).unwrap();
        let script = format!(
            r#"echo nameserver {address} > ~/resolv.conf; id=$(stat -c %u .)
               unshare -m sh -ec "mount --bind ~/resolv.conf /etc/resolv.conf; setpriv --reuid $id --regid $id --clear-groups \
                   retake run --network private --discard -- getent ahostsv4 mock.test." | head -n 1"#
        );
        let found = thread::scope(|threads| {
            threads.spawn(|| answer_lookup(&server));
            world.sh_as_root(&script)
        });
        assert!(found.starts_with("192.0.2.7"), "{address}: {found}");
    }
}

fn without_pasta_it_is_refused() {
    let world = World::with("mkdir ~/bin; ln -s $(command -v retake) ~/bin");
    world.require("confinement");
    let without = |arguments: &str| world.run(&format!("PATH=~/bin retake {arguments}"));
    without("plan new --network private").exits(1).says("`pasta` is not installed").says("passt");
    without("doctor").exits(0).says("apt install passt");
    without("plan new --publish 8080:80").exits(2).says("retake chooses the machine's");
    without("plan new --publish 80").exits(2).says("Add `--network private`");
    assert_eq!(world.json("retake plan list --json")["plans"], serde_json::json!([]));
}

fn the_library_holds_the_network_in_a_thread() {
    use retake::{Command, Network, PlanRequest, SandboxFactory};
    let world = world_with_networks(User::current());
    world.sh("echo served > name");
    crate::support::block_on(async {
        let factory = SandboxFactory::open(&world.home).await.unwrap();
        let mut request = PlanRequest::new([retake::detect(&world.project).await.unwrap()]);
        request.surroundings.network = Network::Private;
        request.surroundings.publish = vec![8000];
        let plan = factory.create_plan(request).await.unwrap();
        let server = Command::new(PYTHON)
            .args(["-m", "http.server", "8000"])
            .timeout(Duration::from_secs(90));
        let quiet = server.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
        let mut running = plan.spawn(quiet).await.unwrap();
        let port = plan.ports().await.unwrap()[0].host_port;
        wait_until("it serves", || fetch(port).is_ok_and(|name| name == "served"));
        assert_eq!(plan.processes().await.unwrap()[0].command[0], PYTHON);
        running.kill().await.unwrap();
        assert_eq!(running.wait().await.unwrap().exit_code, 137);
        plan.discard(Default::default()).await.unwrap();
        assert!(fetch(port).is_err());
    });
}

fn a_pasta_that_does_not_start_is_quoted() {
    let world = world_with_networks(User::Ordinary);
    world.sh(
        r"mkdir ~/bin; printf '#!/bin/sh\necho No routable interface >&2; exit 1' > ~/bin/pasta
        chmod +x ~/bin/pasta",
    );
    world
        .run("PATH=~/bin:$PATH retake run --network private --apply -- touch ran")
        .exits(125)
        .says("`pasta` did not start: No routable interface");
    assert_eq!(world.sh("ls"), "");
}
