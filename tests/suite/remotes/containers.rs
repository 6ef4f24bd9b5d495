//! Volumes and containers go to another name, and their work comes back.

use libtest_mimic::Trial;

use super::ON_B;
use crate::{
    containers::Testbed,
    support::{User, text},
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_volume_is_made_and_its_work_comes_home,
        a_container_is_made_without_the_hosts_paths_and_its_work_comes_home,
        a_container_is_made_where_its_image_is_not,
        a_container_that_was_gone_is_pulled_from_an_earlier_checkpoint,
        a_volume_that_cannot_be_filled_is_removed,
        a_dev_container_stays_on_its_machine,
    ]
}

/// The second machine's plans are no business of the testbed's, which cleans up after the first.
struct Machines(Testbed);

impl Machines {
    fn new(setup: &str) -> Self {
        let variables = vec![("RETAKE_REMOTE_ENCRYPT", "false".into())];
        let machines = Self(Testbed::of(User::current(), variables, ""));
        machines.on_a(setup);
        machines
    }

    #[track_caller]
    fn on_a(&self, script: &str) -> String {
        self.0.sh(&format!("export RETAKE_REMOTE_URL=file://$ROOT/remote; {script}"))
    }

    #[track_caller]
    fn on_b(&self, script: &str) -> String {
        self.on_a(&format!("{ON_B}; {script}"))
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        self.0.run(&format!(
            "{ON_B}; for plan in $(ls $RETAKE_HOME/plans); do retake plan purge $plan --yes; done"
        ));
    }
}

const IN_VOLUME: &str = "within() { docker run --rm -v $1:/v $IMAGE sh -ec \"cd /v; $2\"; }";

fn a_volume_is_made_and_its_work_comes_home() {
    let machines = Machines::new(&format!(
        "{IN_VOLUME}; within $N-data 'seq 9 > f; chown 7:7 f'; retake plan new volume:$N-data --name p
         within $(retake plan path p) 'touch planned'; retake plan push p"
    ));
    let refusal = machines.on_b(
        "RETAKE_FAULT='kill:1:finish a pulled volume' retake plan pull p --at $N-copy || true
         retake plan pull p --at $N-copy 2>&1 || docker volume rm $N-copy",
    );
    assert!(refusal.contains("left half filled"), "{refusal}");
    let copy = machines.on_b(&format!(
        "{IN_VOLUME}; {{ retake plan pull p --at volume:$N-copy; retake plan checkpoint p -m pulled
         within $(retake plan path p) 'rm f'; retake plan rollback p pulled; retake plan fork p --name q
         within $(retake plan path q) 'sed -i 1s/.*/away/ f'; retake plan apply q; retake plan push q; }} >&2
         within $N-copy 'head -n 1 f; stat -c %u f; ls planned'"
    ));
    assert_eq!(copy, "away\n7\nplanned");
    let home = machines.on_a(&format!(
        "{IN_VOLUME}; within $N-data 'sed -i 9s/.*/home/ f'; retake plan pull q >&2; retake plan apply q >&2
         within $N-data 'xargs < f; ls planned'"
    ));
    assert_eq!(home, "away 2 3 4 5 6 7 8 home\nplanned");
}

fn a_container_is_made_without_the_hosts_paths_and_its_work_comes_home() {
    let machines = Machines::new(
        "mkdir $ROOT/private; touch f
         $RUN --name $N-it -e COLOUR=blue --cap-add NET_ADMIN -v $N-data:/data -v $PWD:/work -v $ROOT/private:/private $IMAGE
         retake plan new . container:$N-it --name p
         retake plan exec p --in $N-it -- sh -c 'echo planned > /etc/motd'; retake plan push p",
    );
    let said = machines.on_b(
        "RETAKE_FAULT='kill:1:name a pulled container' retake plan pull p --at there --at $N-it=$N-copy || true
         retake plan pull p --at there --at $N-it=$N-copy 2>&1",
    );
    assert!(said.contains("nor what was mounted at /private"), "{said}");
    let settings = "docker inspect -f '{{.State.Status}} {{.HostConfig.CapAdd}}{{range .HostConfig.Mounts}} {{.Source}}{{end}}' $N-copy | xargs";
    assert_eq!(machines.on_b(settings), format!("created [] {}/there", machines.0.root.display()));

    machines.on_b(
        "retake plan checkpoint p -m pulled; retake plan exec p --in $N-it -- rm /etc/motd; retake plan rollback p pulled
         retake plan fork p --name q; retake plan exec q --in $N-it -- sh -c 'echo $COLOUR | tee /data/new /work/f'
         retake plan apply q; retake plan push q; docker start $N-copy",
    );
    let look = "cat /etc/motd /data/new /work/f | xargs";
    assert_eq!(machines.0.within("$N-copy", look), "planned blue blue");
    machines.0.within("$N-it", "echo home > /data/seed");
    machines.on_a("retake plan pull q; retake plan apply q");
    assert_eq!(
        machines.0.within("$N-it", &format!("{look}; cat /data/seed")),
        "planned blue blue\nhome"
    );
}

fn a_container_is_made_where_its_image_is_not() {
    let machines = Machines::new(
        "docker create --name $N-seed $IMAGE; docker commit -c \"ENV OWN=$N\" $N-seed $N-image; docker rm -v $N-seed
         $RUN --name $N-it $N-image; retake plan new container:$N-it --in-place --name p
         docker exec $N-it sh -c 'echo later | tee /etc/motd /data/seed'; retake plan push p
         docker rm -fv $N-it; docker rmi $N-image",
    );
    let found = machines.on_b(
        "retake plan pull p --at $N-it >&2; image=$(docker inspect -f '{{.Config.Image}}' $N-it)
         docker tag $image $N-restored; docker rmi $image >&2; docker start $N-it >&2
         docker exec $N-it cat /etc/motd /data/seed; retake plan undo p >&2; docker exec $N-it cat /etc/motd /data/seed",
    );
    assert_eq!(found, "later\nlater\nhello\nseed");
}

fn a_container_that_was_gone_is_pulled_from_an_earlier_checkpoint() {
    let machines = Machines::new(
        "$RUN --name $N-it --network none --tmpfs /tmp --mount type=tmpfs,dst=/var $IMAGE
         retake plan new container:$N-it --in-place --name p
         docker rm -fv $N-it; retake plan push p",
    );
    let refusal = machines.on_b("retake plan pull p --at $N-copy 2>&1 || true");
    assert!(refusal.contains("Pull an earlier state with `--checkpoint`"), "{refusal}");
    let made = machines.on_b(
        "retake plan pull p --at $N-copy --checkpoint base >&2; docker start $N-copy >&2
         docker exec $N-copy sh -c 'ls /sys/class/net; stat -fc %T /tmp /var' | xargs",
    );
    assert_eq!(made, "lo tmpfs tmpfs");
}

fn a_volume_that_cannot_be_filled_is_removed() {
    let machines = Machines::new(&format!(
        "{IN_VOLUME}; within $N-data 'touch f'; retake plan new volume:$N-data --name p; retake plan push p"
    ));
    let left = machines.on_b(
        "! RETAKE_FAULT='fail:1:finish a pulled volume' retake plan pull p --at $N-copy
         docker volume ls -q | grep $N-copy || true",
    );
    assert_eq!(left, "");
}

fn a_dev_container_stays_on_its_machine() {
    let machines = Machines::new(
        "echo {} > .devcontainer.json; $RUN --name $N-it -l devcontainer.local_folder=$PWD $IMAGE
         retake plan new . devcontainer:. --name p; retake plan push p; mkdir $ROOT/there",
    );
    let name = text(&machines.0.plan("show", "")["sandboxes"][1]["name"]);
    let refusal = machines
        .on_b(&format!("retake plan pull p --at project=there --at {name}=there 2>&1 || true"));
    assert!(refusal.contains(&format!("--without {name}")), "{refusal}");
}
