//! An original whose name another container or volume has taken.

use libtest_mimic::Trial;

use super::Bench;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        another_container_of_the_same_name_is_not_written,
        one_that_was_made_again_for_the_same_job_is_the_same,
        another_volume_of_the_same_name_is_not_written,
    ]
}

const REFUSAL: &str = "another has taken its name";

fn another_container_of_the_same_name_is_not_written() {
    let bench = Bench::new(
        "$RUN --name $N-it --tmpfs /data $IMAGE; retake plan new container:$N-it --name q; retake plan exec q -- touch /new
         retake plan new container:$N-it --name p --in-place; docker rm -f $N-it
         $RUN --name $N-it --tmpfs /data $IMAGE sleep 999; docker exec $N-it touch /precious",
    );
    let stranger = bench.inspect("$N-it", "{{.Id}}");
    bench.checkpoint();
    bench.attempt("rollback", "base").exits(1).says(REFUSAL);
    bench.run("retake plan apply q --prefer sandbox").exits(1).says(REFUSAL);
    let hint = bench.attempt("discard", "").exits(1).says(REFUSAL).stdout;
    assert_eq!(bench.inspect("$N-it", "{{.Id}}"), stranger);

    bench.sh(hint.split('`').nth(1).unwrap());
    bench.plan("discard", "");
    assert_eq!(bench.inspect("$N-it", "{{.Args}}"), "[3600]");
    assert_eq!(bench.within("$N-it-other", "ls /precious"), "/precious");
    bench.sh("retake plan apply q");
    assert_eq!(bench.within("$N-it", "ls /new"), "/new");
}

fn one_that_was_made_again_for_the_same_job_is_the_same() {
    let make = |project: &str, command: &str| {
        format!(
            "$RUN --name $N-it -v $N-data:/data -l com.docker.compose.project={project} -l com.docker.compose.service=web $IMAGE {command}"
        )
    };
    let bench = Bench::new(&format!(
        "{}; retake plan new container:$N-it --name p --in-place",
        make("shop", "")
    ));
    bench.sh(&format!("docker rm -f $N-it; {}; docker exec $N-it rm /data/seed", make("blog", "")));
    bench.attempt("rollback", "base").exits(1).says(REFUSAL);
    bench.sh(&format!("docker rm -f $N-it; {}", make("shop", "sleep 999")));
    bench.plan("rollback", "base");
    assert_eq!(bench.within("$N-it", "cat /data/seed"), "seed");
}

fn another_volume_of_the_same_name_is_not_written() {
    let inside =
        |script: &str| format!("docker run --rm --network none -v $N-it:/v -w /v $IMAGE {script}");
    let bench = Bench::new(&format!(
        "{}; retake plan new volume:$N-it --name p --in-place; retake plan new volume:$N-it --name q
         docker run --rm --network none -v $(retake plan path q):/v $IMAGE touch /v/new
         sleep 1; docker volume rm $N-it; {}",
        inside("touch own"),
        inside("touch precious")
    ));
    bench.attempt("rollback", "base").exits(1).says(REFUSAL).says("docker volume rm");
    bench.run("retake plan apply q").exits(1).says(REFUSAL);
    assert_eq!(bench.sh(&inside("ls")), "precious");

    bench.sh("docker volume rm $N-it");
    bench.plan("rollback", "base");
    bench.sh(&inside("mv own renamed"));
    bench.plan("rollback", "base");
    assert_eq!(bench.sh(&inside("ls")), "own");
}
