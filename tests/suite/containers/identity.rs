//! An original whose name another container or volume has taken.

use libtest_mimic::Trial;

use super::Testbed;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        another_container_of_the_same_name_is_not_written,
        one_that_was_made_again_for_the_same_job_is_the_same,
        another_volume_of_the_same_name_is_not_written,
    ]
}

const REFUSAL: &str = "another has taken its name";

fn another_container_of_the_same_name_is_not_written() {
    let testbed = Testbed::new(
        "$RUN --name $N-it --tmpfs /data $IMAGE; retake plan new container:$N-it --name q; retake plan exec q -- touch /new
         retake plan new container:$N-it --name p --in-place; docker rm -f $N-it
         $RUN --name $N-it --tmpfs /data $IMAGE sleep 999; docker exec $N-it touch /precious",
    );
    let stranger = testbed.inspect("$N-it", "{{.Id}}");
    testbed.checkpoint();
    testbed.attempt("rollback", "base").exits(1).says(REFUSAL);
    testbed.run("retake plan apply q --prefer sandbox").exits(1).says(REFUSAL);
    let hint = testbed.attempt("discard", "").exits(1).says(REFUSAL).stdout;
    assert_eq!(testbed.inspect("$N-it", "{{.Id}}"), stranger);

    testbed.sh(hint.split('`').nth(1).unwrap());
    testbed.plan("discard", "");
    assert_eq!(testbed.inspect("$N-it", "{{.Args}}"), "[3600]");
    assert_eq!(testbed.within("$N-it-other", "ls /precious"), "/precious");
    testbed.sh("retake plan apply q");
    assert_eq!(testbed.within("$N-it", "ls /new"), "/new");
}

fn one_that_was_made_again_for_the_same_job_is_the_same() {
    let make = |project: &str, command: &str| {
        format!(
            "$RUN --name $N-it -v $N-data:/data -l com.docker.compose.project={project} -l com.docker.compose.service=web $IMAGE {command}"
        )
    };
    let testbed = Testbed::new(&format!(
        "{}; retake plan new container:$N-it --name p --in-place",
        make("shop", "")
    ));
    testbed
        .sh(&format!("docker rm -f $N-it; {}; docker exec $N-it rm /data/seed", make("blog", "")));
    testbed.attempt("rollback", "base").exits(1).says(REFUSAL);
    testbed.sh(&format!("docker rm -f $N-it; {}", make("shop", "sleep 999")));
    testbed.plan("rollback", "base");
    assert_eq!(testbed.within("$N-it", "cat /data/seed"), "seed");
}

fn another_volume_of_the_same_name_is_not_written() {
    let inside =
        |script: &str| format!("docker run --rm --network none -v $N-it:/v -w /v $IMAGE {script}");
    let testbed = Testbed::new(&format!(
        "{}; retake plan new volume:$N-it --name p --in-place; retake plan new volume:$N-it --name q
         docker run --rm --network none -v $(retake plan path q):/v $IMAGE touch /v/new
         sleep 1; docker volume rm $N-it; {}",
        inside("touch own"),
        inside("touch precious")
    ));
    testbed.attempt("rollback", "base").exits(1).says(REFUSAL).says("docker volume rm");
    testbed.run("retake plan apply q").exits(1).says(REFUSAL);
    assert_eq!(testbed.sh(&inside("ls")), "precious");

    testbed.sh("docker volume rm $N-it");
    testbed.plan("rollback", "base");
    testbed.sh(&inside("mv own renamed"));
    testbed.plan("rollback", "base");
    assert_eq!(testbed.sh(&inside("ls")), "own");
}
