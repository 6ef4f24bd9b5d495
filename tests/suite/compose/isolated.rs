//! A clone of a stack.

use libtest_mimic::Trial;

use super::{Compose, assert_up_to_date, for_both_versions, in_plan, in_real};
use crate::support::{require_private_networks, text};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = for_both_versions![a_stack_is_cloned_rolled_back_applied_and_reverted];
    tests.extend(tests![
        a_private_network_has_the_ports_at_their_own_numbers,
        one_pause_takes_all_services,
        forks_merge_and_a_sandbox_is_updated,
        a_project_is_named_by_its_folder_file_or_name,
        a_service_that_fails_is_named,
    ]);
    tests
}

const SEED: &str = "wget -qO- http://store/seed";

fn a_stack_is_cloned_rolled_back_applied_and_reverted(compose: Compose) {
    let testbed = compose.pair();
    let plan = testbed.json("retake plan new . compose:. --name p --json");
    assert_eq!(testbed.diff(), [""; 0]);
    in_plan(&testbed, "p", "store", "echo clone > /data/seed");
    in_plan(&testbed, "p", "app", "echo sandbox > /app/f; echo new > /etc/motd");
    assert_eq!(
        [in_plan(&testbed, "p", "app", SEED), in_real(&testbed, "app", SEED)],
        ["clone", "seed"]
    );
    let port = testbed.plan("ports", "")["ports"][0].clone();
    assert_eq!(
        [text(&port["service"]), port["port"].to_string()],
        ["app".to_owned(), testbed.sh("echo $PORT")]
    );
    let pages = format!(
        "curl -sS --retry 9 --retry-all-errors 127.0.0.1:{}/f 127.0.0.1:$PORT/f",
        port["host_port"]
    );
    assert_eq!(testbed.sh(&pages), "sandbox\nreal");
    assert_eq!(
        testbed.diff(),
        ["modified f", "modified services/app/etc/motd", "modified volumes/data/seed"]
    );

    let worked = testbed.checkpoint();
    testbed.plan("rollback", "base");
    assert_eq!(in_plan(&testbed, "p", "app", &format!("{SEED}; cat /etc/motd")), "seed\nhello");
    assert_eq!(testbed.sh(&pages), "real\nreal");
    testbed.plan("rollback", &worked);

    in_real(&testbed, "store", "echo meanwhile > /data/other");
    testbed.plan("apply", "");
    let all = format!("{SEED} http://store/other; cat /etc/motd /app/f");
    assert_eq!(in_real(&testbed, "app", &all), "clone\nmeanwhile\nnew\nsandbox");
    assert_up_to_date(&testbed);
    testbed.plan("revert", "");
    assert_eq!(in_real(&testbed, "app", &all), "seed\nmeanwhile\nhello\nreal");
    assert_up_to_date(&testbed);
    testbed.plan("purge", "");
    assert_eq!(testbed.leftovers(&plan), "");
}

fn a_private_network_has_the_ports_at_their_own_numbers() {
    let testbed = Compose::Current.pair();
    require_private_networks(&testbed);
    testbed
        .sh("retake plan new . compose:. --network private --name p; retake plan fork p --name q");
    for plan in ["p", "q"] {
        let script = format!("echo {plan} > f; curl -sS localhost:$PORT/f");
        assert_eq!(testbed.sh(&format!("retake plan exec {plan} -- sh -ec '{script}'")), plan);
    }
    assert_eq!(testbed.sh("curl -sS 127.0.0.1:$PORT/f"), "real");
}

/// One service counts in its own file, and the other copies the count. No state has the copy ahead.
fn one_pause_takes_all_services() {
    let testbed = Compose::Current.pair();
    testbed.sh(r#"retake plan new compose:. --name p
        box() { docker ps -q -f label=retake.original=$N-$1-1; }
        docker exec -d $(box store) sh -c 'n=0; while n=$((n+1)); do echo $n > /data/next; mv /data/next /data/count; done'
        docker exec -d $(box app) sh -c 'while :; do wget -qO /etc/next http://store/count && mv /etc/next /etc/count; done'
        until docker exec $(box app) test -e /etc/count; do sleep 0.1; done"#);
    let since = testbed.sh("date +%s.%N");
    let checkpoint = testbed.checkpoint();
    let id = text(&testbed.plan("show", "")["id"]);
    let events = testbed.sh(&format!(
        "docker events --since {since} --until $(date +%s.%N) -f label=retake.plan={id} -f event=pause -f event=unpause --format {{{{.Action}}}}"
    ));
    assert_eq!(events, "pause\npause\nunpause\nunpause");
    let counts = testbed.sh(&format!(
        "retake plan export p {checkpoint} $ROOT/out >/dev/null; cat $ROOT/out/services/app/etc/count $ROOT/out/volumes/data/count"
    ));
    let counts: Vec<u64> = counts.lines().map(|line| line.parse().unwrap()).collect();
    assert!(counts[0] <= counts[1], "{counts:?}");
}

fn forks_merge_and_a_sandbox_is_updated() {
    let testbed = Compose::Current.pair();
    testbed.sh("retake plan new . compose:. --name p; retake plan fork p --name a");
    in_plan(&testbed, "a", "store", "echo fork > /data/seed; echo a > /data/a");
    in_plan(&testbed, "p", "store", "echo parent > /data/seed");
    testbed.run("retake plan apply a --into p").exits(3).says("volumes/data/seed");
    testbed.sh("retake plan apply a --into p --prefer sandbox");
    assert_eq!(in_plan(&testbed, "p", "store", "cat /data/seed /data/a"), "fork\na");
    assert_eq!(in_real(&testbed, "store", "ls /data; echo later > /data/later"), "seed");

    testbed.plan("update", "");
    assert_eq!(in_plan(&testbed, "p", "store", "cat /data/later"), "later");
    assert_eq!(testbed.diff(), ["added volumes/data/a", "modified volumes/data/seed"]);
    let check = |word: &str| format!("--check '$COMPOSE exec -T store grep {word} /data/seed'");
    testbed.attempt("apply", &check("parent")).says("check");
    assert_eq!(in_real(&testbed, "store", "cat /data/seed"), "seed");
    testbed.plan("apply", &check("fork"));
    assert_eq!(in_real(&testbed, "store", "cat /data/seed"), "fork");
}

fn a_project_is_named_by_its_folder_file_or_name() {
    let testbed = Compose::Current.pair();
    let name = testbed.sh("echo $N");
    for location in [".", "docker-compose.yml", "$N"] {
        let plan = testbed.json(&format!("retake plan new compose:{location} --in-place --json"));
        assert_eq!(plan["sandboxes"][0]["original"], name);
        testbed.sh(&format!("retake plan purge {} --yes", text(&plan["id"])));
    }
    testbed
        .run("retake plan new compose:$ROOT")
        .says("no compose project was started from")
        .says(&name);
    testbed
        .run("retake plan new compose:$N-none")
        .says("no compose project is called")
        .says("docker compose up");
    testbed.run("retake plan new compose:. volume:${N}_data").exits(2).says("_data");

    testbed.sh(
        r#"printf '[[resource]]\nlocation = "compose:."\nlogins.stor = "none"\n' > retake.toml"#,
    );
    testbed.run("retake plan new").says("there is a login for `stor`").says("`store`");
    testbed.sh("sed -i s/stor/store/ retake.toml; retake plan new --name p");
    testbed.run("retake plan exec p --in stor -- true").says("`store`");
}

fn a_service_that_fails_is_named() {
    let testbed = Compose::Current.pair();
    let break_shell = r"rm /bin/sh; printf '#!/bin/ash\nexit 4' > /bin/sh; chmod +x /bin/sh";
    in_real(&testbed, "store", break_shell);
    let made = testbed.run("retake plan new compose:. --name p");
    made.exits(0).says("The service store has ended with code 4");

    testbed.sh("$COMPOSE exec -T store rm /bin/sh");
    testbed.run("retake plan new compose:. --name q").exits(1).says("in the service store");
    assert_eq!(testbed.sh("docker ps -q -f label=com.docker.compose.project=$N | wc -l"), "2");
}
