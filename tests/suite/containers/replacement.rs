//! What a container keeps when a new one takes its place, and what is said of the rest.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::Testbed;
use crate::support::{require_program, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        every_setting_is_kept_and_a_moved_port_is_named,
        one_that_has_left_its_network_stays_off_it,
        one_whose_image_is_gone_is_saved_cloned_and_rolled_back,
        one_whose_image_was_rebuilt_keeps_the_old_one,
    ]
}

/// All that `docker inspect` says of `$N-it`, but for what follows from its id and its start.
pub(super) fn visible(testbed: &Testbed) -> Value {
    let output = testbed.inspect("$N-it", "{{json .}}");
    let id = testbed.inspect("$N-it", "{{.Id}}");
    let mut found: Value =
        serde_json::from_str(&output.replace(&id, "ID").replace(&id[..12], "ID")).unwrap();
    let forget = |object: &mut Value, keys: &[&str]| {
        object.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()));
    };
    forget(&mut found, &["Created", "GraphDriver", "ExecIDs"]);
    found["State"] = found["State"]["Status"].take();
    // An anonymous volume is asked for by its name afterwards.
    forget(&mut found["HostConfig"], &["Mounts"]);
    // The engine fills this in for some clients only.
    found["HostConfig"]["OomKillDisable"] = (found["HostConfig"]["OomKillDisable"] == true).into();
    let mounts = found["Mounts"].as_array_mut().unwrap();
    mounts.sort_by_key(|mount| text(&mount["Destination"]));
    mounts.iter_mut().for_each(|mount| forget(mount, &["Mode", "Propagation"]));
    let mut networks = found["NetworkSettings"]["Networks"].take();
    for network in networks.as_object_mut().unwrap().values_mut() {
        forget(
            network,
            &["EndpointID", "NetworkID", "IPAddress", "MacAddress", "Gateway", "IPPrefixLen"],
        );
        if let Some(aliases) = network["Aliases"].as_array_mut() {
            aliases.sort_by_key(text);
        }
    }
    found["NetworkSettings"] = networks;
    found
}

#[track_caller]
pub(super) fn assert_looks_like(testbed: &Testbed, before: &Value) {
    let now = visible(testbed);
    for (section, value) in before.as_object().unwrap() {
        assert_eq!(now[section].to_string(), value.to_string(), "{section}");
    }
}

fn every_setting_is_kept_and_a_moved_port_is_named() {
    require_program("curl");
    let mac = format!(
        "06:00:00:00:{:02x}:{:02x}",
        std::process::id() >> 8 & 255,
        std::process::id() & 255
    );
    // The `docker` program cannot give an older engine a MAC address.
    let request = json!({
        "Image": "$IMAGE", "MacAddress": mac, "Hostname": "till", "Domainname": "shop.test", "User": "0:5",
        "Env": ["MODE=real"], "WorkingDir": "/etc", "Tty": true, "OpenStdin": true, "StopSignal": "SIGINT",
        "StopTimeout": 0, "Healthcheck": {"Test": ["CMD", "true"], "Interval": 3_600_000_000_000_u64},
        "ExposedPorts": {"80/tcp": {}, "81/udp": {}},
        "HostConfig": {
            "NetworkMode": "$N-front", "PortBindings": {"80/tcp": [{"HostIp": "127.0.0.1"}]},
            "Memory": 100 << 20, "ShmSize": 1 << 20, "CapDrop": ["MKNOD"], "GroupAdd": ["9"],
            "ExtraHosts": ["stock:127.0.0.2"], "Dns": ["127.0.0.9"], "Tmpfs": {"/tmp": "size=1m"},
            "Ulimits": [{"Name": "nofile", "Soft": 500, "Hard": 600}], "Binds": ["$N-named:/named"],
            "LogConfig": {"Type": "json-file", "Config": {"max-size": "1m"}}
        }
    });
    let testbed = Testbed::new(&format!(
        "docker network create $N-front; docker network create --internal $N-back
         curl -fsS --unix-socket /var/run/docker.sock -H Content-Type:application/json -d @- localhost/containers/create?name=$N-it <<END\n{request}\nEND
         docker network connect --alias stock --link-local-ip 169.254.7.7 $N-back $N-it; docker start $N-it
         retake plan new container:$N-it --name p"
    ));
    let has_address =
        |container| testbed.within(container, "cat /sys/class/net/*/address").contains(&mac);
    let port = || testbed.sh("docker port $N-it 80 | cut -d: -f2");
    let (before, old_port) = (visible(&testbed), port());
    assert_eq!((has_address("$N-it"), has_address("$(retake plan path p)")), (true, false));

    testbed.exec("touch /new");
    let notes = testbed.plan("apply", "")["notes"].take();
    assert_looks_like(&testbed, &before);
    assert!(has_address("$N-it"));
    assert!(text(&notes[0]).contains("addresses that the engine chose may change"), "{notes}");
    let mut expected = Vec::new();
    if port() != old_port {
        expected.push(json!(format!(
            "The new container {} differs from the old: port 80/tcp is published at {}, and was at {old_port}.",
            testbed.sh("echo $N-it"),
            port()
        )));
    }
    assert_eq!(notes.as_array().unwrap()[1..], expected);
}

fn one_that_has_left_its_network_stays_off_it() {
    let testbed = Testbed::new("$RUN --name $N-it $IMAGE; docker network disconnect bridge $N-it");
    testbed.sh("retake run container:$N-it --apply -- touch /new");
    assert_eq!(
        testbed.within("$N-it", "ls /new /sys/class/net | grep -e new -e eth -e lo"),
        "/new\nlo"
    );
}

/// Makes an image that only this test has. Its command and variables are the image's.
const OWN_IMAGE: &str = r#"docker create --name $N-seed $IMAGE
    build() { docker export $N-seed | docker import -c "ENV BUILD=$1-$N" -c 'CMD ["sleep", "3600"]' - $N-image; }; build first"#;

fn one_whose_image_is_gone_is_saved_cloned_and_rolled_back() {
    for flags in ["", "--read-only"] {
        let testbed = Testbed::new(&format!(
            "{OWN_IMAGE}; docker create --name $N-it --stop-timeout 0 {flags} -v $N-data:/data $N-image
             docker rmi -f $N-image; docker start $N-it
             retake plan new container:$N-it --name q --in-place; retake plan new container:$N-it --name p"
        ));
        let listing = "echo ${BUILD%%-*}; cat /etc/motd; ls /data";
        assert_eq!((testbed.exec(listing), testbed.diff()), ("first\nhello\nseed".into(), vec![]));
        testbed.exec("touch /data/wrong; rm /etc/motd 2>/dev/null || true");
        testbed.plan("rollback", "base");
        testbed.exec("touch /data/new");

        testbed.within("$N-it", "rm /data/seed");
        let rolled = testbed.run("retake plan rollback q base --yes");
        // From here on the image has a name that the testbed cleans up.
        testbed.sh("made=$(docker inspect -f '{{.Config.Image}}' $N-it); docker tag $made $N-made; docker rmi $made");
        rolled.exits(0).says("its image is gone");
        assert_eq!(testbed.within("$N-it", listing), "first\nhello\nseed");

        let plan = testbed.plan("show", "");
        testbed.plan("apply", "");
        assert_eq!(testbed.within("$N-it", listing), "first\nhello\nnew\nseed");
        assert_eq!(testbed.leftovers(&plan), "");
    }
}

fn one_whose_image_was_rebuilt_keeps_the_old_one() {
    let testbed = Testbed::new(&format!(
        "{OWN_IMAGE}; $RUN --name $N-it $N-image; docker tag $N-image $N-first; build second
         retake plan new container:$N-it --name p --in-place; docker exec $N-it rm /etc/motd"
    ));
    testbed.attempt("rollback", "base").exits(0).says("names its image by id");
    assert_eq!(testbed.within("$N-it", "echo ${BUILD%%-*}; cat /etc/motd"), "first\nhello");
}
