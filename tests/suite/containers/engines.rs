//! Which engine a plan uses: Docker's contexts, and Podman's imitation of Docker's API.

use std::process::Child;

use libtest_mimic::Trial;
use serde_json::json;

use super::Testbed;
use crate::support::{World, require_mounts, require_program, require_tool, text, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            the_engine_is_the_one_that_docker_would_use,
            a_plan_stays_with_its_engine_when_the_context_changes,
            podman_is_refused_and_a_plan_that_it_broke_is_removed,
            a_plan_keeps_to_its_engine_and_its_volume,
        ],
        #[cfg(feature = "fs")]
        tests![an_engine_on_a_tcp_port_is_guarded_too],
    ];
    groups.into_iter().flatten().collect()
}

/// The context `own` leads to the engine by another path, and `dead` leads nowhere. They are in a
/// directory that only scripts with this variable use.
const CONFIG: &str = "export DOCKER_CONFIG=$ROOT/config";
const CONTEXTS: &str = "ln -s /var/run/docker.sock $ROOT/own.sock
    for name in own dead; do docker context create $name --docker host=unix://$ROOT/$name.sock; done";

fn the_engine_is_the_one_that_docker_would_use() {
    let testbed = Testbed::new(&format!(
        "docker volume create $N-data; {CONFIG}; {CONTEXTS}; docker context use dead"
    ));
    let agrees = |variables: &str, code: i32| {
        testbed.run(&format!("{variables} docker volume inspect $N-data")).exits(code);
        testbed
            .run(&format!("{variables} retake run volume:$N-data --in-place --apply -- true"))
            .exits(code * 125)
    };
    testbed.sh("mkdir $ROOT/home; cp -r $ROOT/config $ROOT/home/.docker");
    agrees("", 0);
    agrees(&format!("{CONFIG};"), 1).says("dead.sock");
    agrees(&format!("{CONFIG}; DOCKER_CONTEXT=own"), 0);
    agrees(&format!("{CONFIG}; DOCKER_CONTEXT=dead DOCKER_HOST=unix://$ROOT/own.sock"), 0);
    agrees("DOCKER_CONTEXT=typo", 1).says("cannot find the Docker context `typo`");
    agrees("HOME=$ROOT/home", 1).says("dead.sock");
}

fn a_plan_stays_with_its_engine_when_the_context_changes() {
    let testbed = Testbed::new(&format!(
        "$RUN --name $N-it $IMAGE; {CONFIG}; {CONTEXTS}; docker context use own
         retake plan new container:$N-it . --name p; docker context use dead"
    ));
    let elsewhere = |script: &str| testbed.sh(&format!("{CONFIG}; {script}"));
    elsewhere("retake plan exec p -- touch /new");
    assert_eq!(
        elsewhere("retake plan exec p --in project -- docker inspect -f '{{.State.Status}}' $N-it"),
        "running"
    );
    elsewhere("retake plan apply p");
    assert_eq!(testbed.within("$N-it", "ls /new"), "/new");
}

/// Podman's service, with a network, a `/run` and storage of its own.
struct Podman(Child);

impl Podman {
    fn start(world: &World) -> Self {
        let tool = require_tool("podman");
        let script = format!(
            r#"mkdir $ROOT/podman; cd $ROOT/podman; tool={}
            cat > containers.conf <<END
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
runtime = "$tool/bin/runc"
conmon_path = ["$tool/bin/conmon"]
[network]
network_config_dir = "$PWD/networks"
END
            export CONTAINERS_CONF=$PWD/containers.conf PATH=$tool/bin:$PATH
            exec unshare --net --mount sh -ec 'mount -t tmpfs tmpfs /run; mkdir /run/lock
                exec podman --root $PWD/root --runroot $PWD/run --tmpdir $PWD/tmp --storage-driver vfs system service --time 0 unix://$ROOT/podman.sock' > log 2>&1"#,
            tool.display()
        );
        let mut podman = Self(world.command(&script).spawn().unwrap());
        wait_until("Podman listens", || {
            assert!(podman.0.try_wait().unwrap().is_none(), "{}", world.sh("cat $ROOT/podman/log"));
            world.root.join("podman.sock").exists()
        });
        podman
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn podman_is_refused_and_a_plan_that_it_broke_is_removed() {
    require_mounts();
    require_program("docker");
    let mut world = World::with("");
    world.variables.push(("DOCKER_HOST", format!("unix://{}/podman.sock", world.root.display())));
    let _podman = Podman::start(&world);
    world.sh("docker volume create data");

    let doctor = world.json("retake doctor --json");
    let mut checks = doctor["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["name"] == "container-instance").unwrap();
    assert_eq!(check["available"], false);
    assert!(text(&check["reason"]).contains("is Podman"), "{check}");
    world.run("retake plan new volume:data").exits(1).says("is Podman");

    let catalog = rusqlite::Connection::open(world.home.join("catalog.db")).unwrap();
    let count = || -> u32 {
        catalog.query_row("SELECT count(*) FROM plans", [], |row| row.get(0)).unwrap()
    };
    assert_eq!(count(), 0);

    // What `plan new` of retake 0.1 leaves when it fails on Podman.
    let (id, engine) = ("01b0fed63a9a", world.sh("docker info -f '{{.ID}}'"));
    let state_dir = world.home.join(format!("plans/{id}/0"));
    std::fs::create_dir_all(&state_dir).unwrap();
    let sandbox = json!({
        "plan_id": id, "strategy": "snapshot", "in_place": false, "only_in_commands": false,
        "resource": {"name": "data", "resource_type": "container-volume", "location": {"address": "data"}},
        "location": {"address": format!("retake-{id}-0")}, "state_dir": state_dir,
        "rules": {"exclude": [], "include": []}, "not_covered": [],
        "data": {"directory": null, "engine": engine, "original": "data", "redirects": [], "user": null, "variables": [], "volumes": ["data"]}
    });
    let record = json!({
        "id": id, "name": null, "status": null, "closed_at": null, "metadata": {}, "base": null, "head": null,
        "created_at": {"secs_since_epoch": 1, "nanos_since_epoch": 0}, "redo": [], "applies": [], "reused_saves": [],
        "sandboxes": [{"record": sandbox, "env": [], "passed_over": [], "left_behind": []}]
    });
    let insert = "INSERT INTO plans (id, stage, record) VALUES (?, 'creating', ?)";
    catalog.execute(insert, [id, &record.to_string()]).unwrap();
    assert_eq!(world.run("retake gc").exits(0).stderr, "");
    assert_eq!((count(), state_dir.exists()), (0, false));
    assert_eq!(world.sh("docker volume ls -q"), "data");
}

fn a_plan_keeps_to_its_engine_and_its_volume() {
    let testbed =
        Testbed::new("docker volume create $N-data; retake plan new volume:$N-data --name p");
    let catalog = rusqlite::Connection::open(testbed.home.join("catalog.db")).unwrap();
    let rename = |from: &str, to: &str| {
        catalog.execute("UPDATE plans SET record = replace(record, ?, ?)", [from, to]).unwrap()
    };
    rename(r#""engine":""#, r#""engine":"other"#);
    let refused = testbed.attempt("apply", "");
    rename(r#""engine":"other"#, r#""engine":""#);
    refused.exits(1).says("is not the one that plan");
    testbed
        .run("docker volume rm $N-data; retake plan apply p")
        .exits(1)
        .says("there is no volume");
}

/// Passes connections to port 2375 on to the engine's socket.
#[cfg(feature = "fs")]
const TCP_RELAY: &str = r#"
import socket, threading
def carry(source, target):
    while data := source.recv(65536):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)
listener = socket.create_server(("127.0.0.1", 2375))
while True:
    client, engine = listener.accept()[0], socket.socket(socket.AF_UNIX)
    engine.connect("/var/run/docker.sock")
    for ends in (client, engine), (engine, client):
        threading.Thread(target=carry, args=ends, daemon=True).start()
"#;

/// The relay has a network of its own, where no other user of the machine reaches it.
#[cfg(feature = "fs")]
fn an_engine_on_a_tcp_port_is_guarded_too() {
    use crate::support::{changes, word};

    require_mounts();
    require_program("/usr/bin/python3");
    let testbed = Testbed::new("$RUN --name $N-it $IMAGE");
    let script = format!(
        r#"busybox ip link set lo up; export DOCKER_HOST=tcp://127.0.0.1:2375
        /usr/bin/python3 -c {} 2>/dev/null & trap "kill $!" EXIT
        for _ in $(seq 300); do docker version >/dev/null 2>&1 && break; sleep 0.1; done
        retake plan new container:$N-it --name p >&2; retake plan exec p -- touch /first
        retake plan diff p --json; retake plan purge p --yes >&2
        retake run . container:$N-it --discard --json -- docker exec $N-it touch /second"#,
        word(TCP_RELAY)
    );
    let replies = testbed.sh(&format!("unshare --net sh -ec {}", word(&script)));
    let changes: Vec<_> =
        replies.lines().flat_map(|line| changes(&serde_json::from_str(line).unwrap())).collect();
    assert_eq!(changes, ["added first", "added second"]);
    assert_eq!(testbed.within("$N-it", "ls /first /second || true"), "");
}
