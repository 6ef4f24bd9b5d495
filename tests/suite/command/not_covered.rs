//! Paths that stop being covered are never passed over in silence.

use libtest_mimic::Trial;

use crate::support::{Disk, User, World, changes};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        work_in_a_directory_that_became_a_cache_is_a_conflict,
        what_goes_unsaved_with_the_sandbox_is_named,
        what_is_written_to_an_existing_cache_is_named_with_the_way_to_keep_it,
        a_hook_tells_of_a_loss_of_coverage_once,
        an_uncovered_thing_in_the_way_of_a_rollback_is_a_conflict,
        an_included_path_leaves_the_rest_of_its_cache_out,
        ignore_rules_from_above_the_resource_count_for_times,
    ]
}

const TAG: &str = "echo 'Signature: 8a477f597d28d172789f06886806bc55' >";

fn work_in_a_directory_that_became_a_cache_is_a_conflict() {
    let world = World::with(&format!(
        "mkdir out; echo v1 > out/a; retake plan new --name p; cd $(retake plan path p); echo v2 > out/a; {TAG} out/CACHEDIR.TAG"
    ));
    world.run("retake plan diff p").exits(0).says("out is no longer covered");
    world.run("retake plan apply p").exits(3).says("out: the sandbox made it a cache");
    assert_eq!(
        world.sh("retake plan checkpoint p --include out >&2; retake plan apply p >&2; cat out/a"),
        "v2"
    );
}

fn what_goes_unsaved_with_the_sandbox_is_named() {
    for ending in ["--apply", "--discard"] {
        let said = World::with("")
            .run(&format!("retake run {ending} --exclude '*.log' -- touch run.log"))
            .exits(0);
        said.says("not covered: run.log (excluded)").says("removed with the sandbox: run.log");
    }
}

fn an_uncovered_thing_in_the_way_of_a_rollback_is_a_conflict() {
    let world = World::with(
        "echo script > build; retake checkpoint --exclude build/; rm build; mkdir build",
    );
    world.run("retake undo").exits(3).says("build: something that is not covered is in the way");
    assert_eq!(world.sh("rmdir build; retake undo >&2; cat build"), "script");
}

fn an_included_path_leaves_the_rest_of_its_cache_out() {
    let world = World::with(&format!(
        "mkdir target; {TAG} target/CACHEDIR.TAG; touch target/keep target/other"
    ));
    let result = world.json("retake run --json --include target/keep -- sh -c 'echo x | tee target/keep target/new >&2'");
    assert_eq!(changes(&result), ["modified target/keep"]);
}

fn ignore_rules_from_above_the_resource_count_for_times() {
    let world = World::with(
        "mkdir .git part; echo '/part/*.o' > .gitignore; cd part; echo v1 > source; retake plan new --name p",
    );
    world.sh("cd part; echo v2 > source; retake plan exec p -- cp source out.o; retake plan apply p; [ source -nt out.o ]");
}

fn what_is_written_to_an_existing_cache_is_named_with_the_way_to_keep_it() {
    for strategy in ["copy_on_write", "filesystem_copy", "overlay", "snapshot"] {
        let world = World::new(User::Root, Some(Disk::Btrfs));
        world.sh(&format!("mkdir target; {TAG} target/CACHEDIR.TAG"));
        let build = format!("mkdir -p target; {TAG} target/CACHEDIR.TAG; touch target/app");
        let run = |options: &str, script: &str| {
            world
                .run(&format!(
                    "retake run --apply --strategy {strategy} {options} -- sh -c \"{script}\""
                ))
                .exits(0)
        };
        assert!(!run("", "true").stderr.contains("dropped"), "{strategy}");
        let said =
            run("", &build).says("target (a cache directory). What was written there is dropped");
        assert!(!said.stderr.contains("No changes"), "{said}");
        said.says("`--include=/target`");
        run("--include=/target", &build);
        assert!(world.project.join("target/app").exists());
    }
}

fn a_hook_tells_of_a_loss_of_coverage_once() {
    let world = World::with("mkdir data .pytest_cache; touch data/f; retake checkpoint");
    let hook = "retake hook post -m step";
    assert_eq!(world.sh(&format!("{TAG} .pytest_cache/CACHEDIR.TAG; {hook}")), "{}");
    let answer = world.json(&format!("{TAG} data/CACHEDIR.TAG; {hook}"));
    assert!(
        answer["systemMessage"]
            .as_str()
            .unwrap()
            .contains("cannot be undone: data (a cache directory)")
    );
    assert_eq!(world.sh(&format!("{hook}; touch other; {hook}")), "{}\n{}");
}
