//! The edges of confinement: the network, Docker, signals, and machines without namespaces.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixListener},
};

use libtest_mimic::Trial;

use super::terminal::Terminal;
use crate::support::{Output, User, World, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        no_network_leaves_only_a_loopback_of_its_own,
        strict_hides_the_sockets_of_docker_and_podman,
        without_namespaces_landlock_protects_the_original,
        without_namespaces_strict_is_enforced_by_landlock,
        without_namespaces_capture_hiding_and_a_private_network_are_refused,
        ctrl_c_and_job_control_work,
        a_full_screen_program_works,
        without_namespaces_strict_refuses_an_original_that_it_would_open,
    ]
}

fn no_network_leaves_only_a_loopback_of_its_own() {
    require_program("/usr/bin/python3");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let world = World::new(User::Ordinary, None);
    world.require("confinement");
    let run = |flags, address: &str| {
        let program = format!(
            "from socket import *; own = create_server((\"127.0.0.1\", 0)); create_connection({address})"
        );
        world.run(&format!("retake run --discard {flags} -- /usr/bin/python3 -c '{program}'"))
    };
    let ours = format!("(\"127.0.0.1\", {})", listener.local_addr().unwrap().port());
    run("", &ours).exits(0);
    run("--no-network", &ours).exits(1).says("Connection refused");
    run("--no-network", "own.getsockname()").exits(0);
}

fn strict_hides_the_sockets_of_docker_and_podman() {
    require_program("docker");
    let world = World::with(
        "mkdir -p $ROOT/run/podman; docker context create other --docker host=unix://$ROOT/context.sock",
    );
    world.require("confinement");
    world.require("--strict");
    let names =
        ["engine.sock", "context.sock", "run/podman/podman.sock", "remote.sock", "app.sock"];
    let _sockets = names.map(|name| UnixListener::bind(world.root.join(name)).unwrap());
    let visible = |flags| {
        world.sh(&format!(
            "export DOCKER_HOST=unix://$ROOT/engine.sock CONTAINER_HOST=unix://$ROOT/remote.sock XDG_RUNTIME_DIR=$ROOT/run
             retake run --discard {flags} -- sh -c 'cd $ROOT; for name in {}; do [ ! -S $name ] || echo $name; done'",
            names.join(" ")
        ))
    };
    assert_eq!(visible(""), names.join("\n"));
    assert_eq!(visible("--strict"), "app.sock");
}

/// Runs retake where it can make no namespace.
fn without_namespaces(world: &World, arguments: &str) -> Output {
    // The limits belong to this user namespace, and to nothing outside it.
    let limited = "for kind in user mnt; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done; exec \"$@\"";
    world.run(&format!("unshare -Ur sh -ec '{limited}' sh retake {arguments}"))
}

fn without_namespaces_landlock_protects_the_original() {
    let world = World::new(User::Ordinary, None);
    world.require("confinement");
    world.require("--strict");
    world.sh("echo original > f; mkdir $ROOT/beside; retake plan new --name p --strategy snapshot");
    let run = |arguments| without_namespaces(&world, arguments);
    run("plan exec p -- sh -ec 'pwd; echo sandbox > f; touch $ROOT/beside/f; ! (echo lost > $PROJECT/f)'")
        .exits(0)
        .says("runs at the sandbox's own path")
        .says("codex --sandbox danger-full-access")
        .says("/tree/project\n");
    assert_eq!(world.sh("cat f $(retake plan path p)/f"), "original\nsandbox");
    run("plan exec p --no-network -- true").exits(125).says("cannot be confined");
    run("plan new --strategy overlay").exits(1).says("user.max_user_namespaces");
}

fn without_namespaces_strict_is_enforced_by_landlock() {
    require_program("/usr/bin/python3");
    let mut world = World::new(User::Ordinary, None);
    world.require("confinement");
    world.require("--strict");
    world.sh("echo original > f; mkdir $ROOT/beside $ROOT/run; retake plan new --name p --strategy snapshot");
    let _sockets = ["run/docker.sock", "run/app.sock"].map(|name| {
        let socket = UnixListener::bind(world.root.join(name)).unwrap();
        fs::set_permissions(world.root.join(name), fs::Permissions::from_mode(0o777)).unwrap();
        socket
    });
    world.variables.push(("XDG_RUNTIME_DIR", format!("{}/run", world.root.display())));
    let strict = |rest: &str| without_namespaces(&world, &format!("plan exec p --strict {rest}"));

    let writable = |flags: &str| {
        let script = "for path in f $TMPDIR/f $PROJECT/f $ROOT/beside/f; do (echo new > $path) && echo yes || echo no; done";
        strict(&format!("{flags} -- sh -c '{script}'")).exits(0).says("can still read there").stdout
    };
    assert_eq!(writable(""), "yes\nyes\nno\nno\n");
    assert_eq!(writable("--allow-write $PROJECT"), "yes\nyes\nno\nno\n");
    assert_eq!(writable("--allow-write $ROOT"), "yes\nyes\nno\nyes\n");
    assert_eq!(world.sh("cat f $(retake plan path p)/f"), "original\nnew");

    let connect = |name: &str| {
        strict(&format!(
            r#"-- /usr/bin/python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' $ROOT/run/{name}"#
        ))
    };
    connect("app.sock").exits(0);
    let engine = connect("docker.sock");
    if engine.code == Some(0) {
        // Older kernels have no rule for sockets.
        engine.says("this kernel cannot hide").says("run/docker.sock");
    } else {
        engine.exits(1).says("PermissionError");
    }

    world.sh("retake plan new --name o --strategy overlay");
    without_namespaces(&world, "plan exec o --strict -- true")
        .exits(125)
        .says("cannot be confined");
}

fn without_namespaces_capture_hiding_and_a_private_network_are_refused() {
    let world = World::new(User::Ordinary, None);
    world.require("confinement");
    world.sh("touch .env");
    for option in ["--outside capture", "--hide .env", "--network private"] {
        without_namespaces(&world, &format!("run {option} --keep -- touch ~/ran"))
            .exits(125)
            .says("user.max_user_namespaces");
    }
    assert_eq!(world.json("retake plan list --json")["plans"], serde_json::json!([]));
    world.sh("retake plan new --name p --outside capture");
    without_namespaces(&world, "plan exec p -- touch ~/ran").exits(125).says("cannot be confined");
    assert!(!world.root.join("ran").exists());
}

fn ctrl_c_and_job_control_work() {
    let world = World::new(User::Ordinary, None);
    let terminal = Terminal::open(&world);
    terminal.enter("retake run --keep -- sh -c 'touch work; echo $((6*7)); exec sed s/^/got-/'");
    terminal.expect("42");
    terminal.press("C-z");
    terminal.expect("Stopped");
    terminal.enter("fg");
    terminal.enter("input");
    terminal.expect("got-input");
    terminal.press("C-c");
    terminal.expect("exit code 130");
    terminal.expect("A work");
}

fn a_full_screen_program_works() {
    require_program("less");
    let world = World::new(User::Ordinary, None);
    world.require("confinement");
    world.require("--strict");
    world.sh("seq -f line-%g 1000 > long");
    let terminal = Terminal::open(&world);
    terminal.enter("retake run --strict --strategy overlay -- less long");
    terminal.expect("line-50");
    terminal.press("G");
    terminal.expect("line-1000");
    terminal.press("q");
    terminal.expect("Discarded plan");
}

fn without_namespaces_strict_refuses_an_original_that_it_would_open() {
    let world = World::new(User::Ordinary, None);
    world.require("confinement");
    world.require("--strict");
    let shared = tempfile::Builder::new().prefix("retake-test-").tempdir_in("/dev/shm").unwrap();
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o755)).unwrap();
    world.sh(&format!("retake plan new {} --name p --strategy snapshot", shared.path().display()));
    without_namespaces(&world, "plan exec p --strict -- true")
        .exits(125)
        .says("would open the original");
}
