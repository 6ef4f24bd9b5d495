//! Plans on the real stack.

use libtest_mimic::Trial;

use super::{Compose, PAIR, assert_up_to_date, for_both_versions, in_real};
use crate::support::{User, require_program};

pub(super) fn tests() -> Vec<Trial> {
    for_both_versions![
        an_idle_stack_is_not_paused,
        down_with_volumes_is_rolled_back,
        a_service_that_was_added_or_rebuilt_is_rolled_back
    ]
}

fn an_idle_stack_is_not_paused(compose: Compose) {
    require_program("strace");
    let testbed = compose.testbed(User::Root, Vec::new(), &format!("{PAIR}\n$COMPOSE up -d"));
    let pauses = || {
        testbed.sh("strace -f -qq -s 200 -o $ROOT/trace -e trace=write,writev,sendto retake plan checkpoint p >/dev/null
                    grep -c '/pause ' $ROOT/trace || true")
    };
    testbed.sh("retake plan new compose:. --in-place --name p");
    testbed.sh("retake plan checkpoint p; retake plan checkpoint p");
    assert_eq!(pauses(), "0");
    in_real(&testbed, "store", "echo SEED > /data/seed");
    assert_eq!(pauses(), "2");
    assert_eq!(testbed.diff(), ["modified volumes/data/seed"]);
}

fn down_with_volumes_is_rolled_back(compose: Compose) {
    let testbed = compose.pair();
    in_real(&testbed, "store", "echo precious > /data/seed");
    in_real(&testbed, "app", "echo mine > /etc/motd");
    let plan = testbed.json("retake plan new . compose:. --in-place --name p --json");
    testbed.exec("$COMPOSE down -v");
    assert_eq!(
        testbed.diff(),
        ["deleted services/app", "deleted services/store", "deleted volumes/data"]
    );
    let down = testbed.checkpoint();

    let all = "wget -qO- http://store/seed; cat /etc/motd";
    testbed.plan("rollback", "base");
    assert_eq!(in_real(&testbed, "app", all), "precious\nmine");
    assert_eq!(testbed.sh("curl -sS --retry 9 --retry-all-errors 127.0.0.1:$PORT/f"), "real");
    assert_up_to_date(&testbed);

    // Starting afresh after that gives an empty stack with the same names.
    testbed.plan("rollback", &down);
    assert_eq!(testbed.sh("docker ps -aq -f label=com.docker.compose.project=$N"), "");
    testbed.sh("$COMPOSE up -d");
    assert_eq!(in_real(&testbed, "app", all), "seed\nhello");
    testbed.plan("discard", "");
    assert_eq!(in_real(&testbed, "app", all), "precious\nmine");
    assert_up_to_date(&testbed);
    testbed.plan("purge", "");
    assert_eq!(testbed.leftovers(&plan), "");
}

fn a_service_that_was_added_or_rebuilt_is_rolled_back(compose: Compose) {
    let testbed = compose.pair();
    testbed.sh(r#"build() { printf 'FROM %s\nRUN echo %s > /built; : %s\n' $IMAGE $1 $N | docker build -q -t $N-built -; }
        service() { printf '  %s: {image: %s, stop_signal: SIGKILL}\n' $1 $2 >> docker-compose.override.yml; }
        echo services: > docker-compose.override.yml; service built $N-built; build first; $COMPOSE up -d
        retake plan new . compose:. --in-place --name p
        service added $IMAGE; build second; $COMPOSE up -d"#);
    let expected =
        ["modified docker-compose.override.yml", "added services/added", "modified services/built"];
    assert_eq!(testbed.diff(), expected);
    let (later, second) = (testbed.checkpoint(), testbed.inspect("$N-built", "{{.Id}}"));

    let services = "docker ps -a -f label=com.docker.compose.project=$N --format '{{.Label \"com.docker.compose.service\"}}' | sort | xargs";
    testbed.plan("rollback", "base");
    assert_eq!(
        [in_real(&testbed, "built", "cat /built"), testbed.sh(services)],
        ["first", "app built store"]
    );
    assert_up_to_date(&testbed);
    let first = testbed.inspect("$N-built", "{{.Id}}");
    testbed.plan("rollback", &later);
    assert_eq!(
        [in_real(&testbed, "built", "cat /built"), testbed.sh(services)],
        ["second", "added app built store"]
    );
    assert_up_to_date(&testbed);
    assert_eq!(testbed.inspect("$N-built", "{{.Id}}"), second);
    testbed.sh(&format!("docker tag {first} $N-first"));
}
