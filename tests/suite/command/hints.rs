//! Less usual mistakes, each of which gets its cause and a next step.

use libtest_mimic::Trial;

use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        options_that_cannot_work_are_refused,
        a_project_that_was_moved_is_pointed_out,
        a_fork_cannot_go_into_a_parent_that_has_gained_a_resource,
        long_lists_of_what_is_not_covered_are_cut,
        files_of_others_are_not_overwritten,
        of_many_conflicts_in_a_file_only_the_first_are_named,
        a_conflict_of_an_update_describes_both_sides,
        a_bisect_takes_a_range,
        of_many_writes_to_the_original_only_the_first_are_named,
    ]
}

fn options_that_cannot_work_are_refused() {
    let world = World::with(
        "mkdir ../assets; ln -s target link; retake plan new . ../assets --name p; retake plan fork p --name q",
    );
    for (command, phrase) in [
        ("plan apply q --into p --commit Work", "cannot commit"),
        ("plan path p", "one must be named"),
        ("plan exec p --in asset -- true", "has no resource `asset`"),
    ] {
        let output = world.run(&format!("retake {command}")).says(phrase);
        assert_ne!(output.code, Some(0), "{output}");
    }
    assert_eq!(world.sh("retake plan cat p base link"), "target");
}

fn a_project_that_was_moved_is_pointed_out() {
    let world = World::with("touch f; retake checkpoint");
    world
        .run("cd ..; cp -r project copy; rm -r project; cd copy; retake undo")
        .exits(1)
        .says("move it back to go on with its history");
}

fn a_fork_cannot_go_into_a_parent_that_has_gained_a_resource() {
    let world = World::with("mkdir ../assets; touch f; retake checkpoint");
    let id = crate::support::text(&world.json("retake status --json")["plan"]["id"]);
    world.sh(&format!(
        r#"retake plan fork {id} --name q; retake plan exec q -- touch work
        printf '[[resource]]\nlocation = "%s"\n' . ../assets > retake.toml; retake checkpoint"#
    ));
    world.run(&format!("retake plan apply q --into {id}")).exits(1).says("has gained a resource");
    assert_eq!(world.sh("retake plan apply q >&2; ls work"), "work");
}

fn long_lists_of_what_is_not_covered_are_cut() {
    let world = World::with(
        "mkdir ../other; for n in $(seq 30); do touch ../other/$n; ln -s $ROOT/other/$n $n; done",
    );
    world.run("retake plan new").exits(0).says("more symlinks lead to");
}

fn files_of_others_are_not_overwritten() {
    let world = World::with("retake hook install opencode");
    let plugin = world.sh("find .opencode -type f");
    world
        .run(&format!("echo 'export const mine = 1' > {plugin}; retake hook install opencode"))
        .says("it is not retake's plugin");
    assert_eq!(world.sh(&format!("cat {plugin}")), "export const mine = 1");
}

fn of_many_conflicts_in_a_file_only_the_first_are_named() {
    let world = World::with(
        "seq 120 > f; retake plan new --name p; retake plan exec p -- sed -i 's/0$/ planned/' f
         sed -i 's/0$/ mine/' f",
    );
    world.attempt("apply", "").exits(3).says("line 100, and 2 more");
}

fn a_conflict_of_an_update_describes_both_sides() {
    let world = World::with(
        "echo old | tee a b c; retake plan new --name p
         retake plan exec p -- sh -c 'rm a b c; ln -s planned b; mkdir c'; echo mine | tee a b c",
    );
    let terminal = super::terminal::Terminal::open(&world);
    terminal.enter("retake plan resolve p");
    for side in ["deleted", "a symlink to planned", "made it a directory"] {
        terminal.expect(side);
        terminal.enter("s");
    }
    terminal.enter("echo ended $?");
    terminal.expect("ended 0");
    assert_eq!(world.diff(), ["deleted a", "modified b", "deleted c", "added c"]);
}

fn a_bisect_takes_a_range() {
    let world = World::with("retake checkpoint; touch f; retake checkpoint");
    world.run("retake bisect base -- true").exits(2).says("are not a range");
}

fn of_many_writes_to_the_original_only_the_first_are_named() {
    let world = World::with("");
    let script = "retake run --discard -- sh -c 'touch $ROOT/waits; until [ -e $ROOT/written ]; do sleep 0.05; done' &
        until [ -e $ROOT/waits ]; do kill -0 $!; sleep 0.05; done; touch a b c d e f g $ROOT/written; wait";
    world.run(script).says("changed while the command ran (a, b, c, d, e, and 2 more)");
}
