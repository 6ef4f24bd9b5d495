//! The networks of clones.

use libtest_mimic::Trial;

use super::Testbed;
use crate::support::require_private_networks;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        clones_find_each_other_by_their_originals_names,
        a_container_outside_the_plan_is_named_and_never_finds_a_clone,
        a_link_leads_to_the_clone,
        a_command_can_be_cut_off_from_the_network,
        a_link_to_a_container_outside_the_plan_stays,
        links_on_a_shared_network_lead_to_clones_and_to_others,
    ]
}

/// `serve NAME OPTIONS` starts a container that answers with its file `/data/seed`, which says `real`.
const SERVE: &str = r#"
    serve() { name=$1; shift; $RUN --name $N-$name "$@" $IMAGE httpd -f -h /data; docker exec $N-$name sh -c 'echo real > /data/seed'; }
    docker network create $N-net"#;

fn ask(testbed: &Testbed, plan: &str, host: &str) -> String {
    testbed.sh(&format!("retake plan exec {plan} --in $N-web -- wget -qO- http://{host}/seed"))
}

fn clones_find_each_other_by_their_originals_names() {
    let testbed = Testbed::new(&format!(
        "{SERVE}; serve db --network $N-net --network-alias db --hostname store; serve web --network $N-net
         retake plan new container:$N-web container:$N-db --name p
         retake plan exec p --in $N-db -- sh -c 'echo clone > /data/seed'
         retake plan fork p --name q; retake plan exec q --in $N-db -- sh -c 'echo fork > /data/seed'"
    ));
    for host in ["db", "$N-db", "store"] {
        assert_eq!(
            [ask(&testbed, "p", host), ask(&testbed, "q", host)],
            ["clone", "fork"],
            "{host}"
        );
    }
    assert_eq!(testbed.within("$N-web", "wget -qO- http://db/seed"), "real");

    // A rollback replaces the container, and the new one has the same names.
    testbed.plan("rollback", "base");
    assert_eq!(ask(&testbed, "p", "db"), "real");
    testbed.sh("retake plan exec p --in $N-db -- sh -c 'echo again > /data/seed'");
    assert_eq!(ask(&testbed, "p", "db"), "again");
    let plan = testbed.plan("show", "");
    testbed.plan("apply", "");
    assert_eq!(testbed.within("$N-web", "wget -qO- http://db/seed"), "again");
    assert_eq!(testbed.leftovers(&plan), "");
}

fn a_container_outside_the_plan_is_named_and_never_finds_a_clone() {
    let testbed = Testbed::new(&format!(
        "{SERVE}; for name in db web cache; do serve $name --network $N-net --network-alias $name; done"
    ));
    let cache = testbed.sh("echo $N-cache");
    testbed
        .run("retake plan new container:$N-web container:$N-db --name p")
        .exits(0)
        .says(&format!("the real container {cache}, which is not in the plan and stays reachable"));
    testbed.sh("retake plan exec p --in $N-db -- sh -c 'echo clone > /data/seed'");
    assert_eq!([ask(&testbed, "p", "db"), ask(&testbed, "p", "cache")], ["clone", "real"]);
    let asked = testbed
        .within("$N-cache", "for n in $(seq 9); do wget -qO- http://db/seed; done | sort -u");
    assert_eq!(asked, "real");

    // The name does not fall through to the original while the clone is down.
    testbed.sh("docker stop $(retake plan path p $N-db)");
    testbed
        .run("retake plan exec p --in $N-web -- timeout 2 wget -qO- http://db/seed | grep real")
        .exits(1);
}

fn a_link_leads_to_the_clone() {
    let testbed = Testbed::new(&format!(
        "{SERVE}; serve db; serve web --link $N-db:store; retake plan new container:$N-web container:$N-db --name p
         retake plan exec p --in $N-db -- sh -c 'echo clone > /data/seed'"
    ));
    assert_eq!(ask(&testbed, "p", "store"), "clone");
}

fn a_command_can_be_cut_off_from_the_network() {
    let testbed = Testbed::new(&format!(
        "{SERVE}; serve db --network $N-net --network-alias db; serve web --network $N-net
         serve outside --network $N-net"
    ));
    require_private_networks(&testbed);
    testbed.sh("retake plan new container:$N-web container:$N-db --name p --network private");
    let outside =
        testbed.inspect("$N-outside", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}");
    let script = format!(
        "wget -qO- http://db/seed; timeout 1 wget -qO- http://{outside}/seed || echo cut off"
    );
    let cut_off =
        testbed.sh(&format!("retake plan exec p --in $N-web --no-network -- sh -c '{script}'"));
    assert_eq!([cut_off, ask(&testbed, "p", &outside)], ["real\ncut off", "real"]);
}

fn a_link_to_a_container_outside_the_plan_stays() {
    let testbed = Testbed::new(&format!("{SERVE}; serve db; serve web --link $N-db:store"));
    testbed.run("retake plan new container:$N-web --name p").exits(0).says("stays reachable");
    assert_eq!(ask(&testbed, "p", "store"), "real");
}

fn links_on_a_shared_network_lead_to_clones_and_to_others() {
    let testbed = Testbed::new(&format!(
        "{SERVE}; serve db --network $N-net; serve cache --network $N-net; serve queue --network $N-net
         serve web --network $N-net --link $N-db:store --link $N-cache:memory"
    ));
    testbed
        .run("retake plan new container:$N-web container:$N-db --name p")
        .exits(0)
        .says("are not in the plan and stay reachable");
    testbed.sh("retake plan exec p --in $N-db -- sh -c 'echo clone > /data/seed'");
    assert_eq!([ask(&testbed, "p", "store"), ask(&testbed, "p", "memory")], ["clone", "real"]);
}
