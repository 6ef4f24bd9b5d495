//! `plan apply FORK --into PARENT`.

use libtest_mimic::Trial;

use super::{for_each_strategy, with_databases};
use crate::support::{World, changes, text};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        a_conflict_writes_nothing_until_a_side_is_preferred,
        only_the_parent_can_be_applied_into,
        a_fork_s_fork_follows_its_parent_up,
        a_parent_that_rolled_back_gets_all_of_the_fork,
        some_paths_can_go_first,
        rows_merge_into_the_parent_s_databases,
        captured_files_merge_into_the_parent_s_layer,
        an_in_place_parent_can_undo_the_merge,
    ];
    tests.extend(for_each_strategy("two_forks_merge_into_their_parent", two_forks_merge));
    tests
}

const TWO_FORKS: &str = "retake plan fork p --name a; retake plan fork p --name b";

fn two_forks_merge(world: World) {
    world.sh(&format!(
        "retake plan exec p -- sed -i 5s/.*/parent/ lines; {TWO_FORKS}
         retake plan exec a -- sh -ec 'sed -i 1s/.*/a/ lines; touch new; git add new; git commit -qm by-a'
         retake plan exec b -- sed -i 9s/.*/b/ lines
         retake plan exec p -- sed -i 5s/.*/later/ lines"
    ));
    let before = world.sh("cat lines; ls; git log --format=%s main");
    let first = world.json("retake plan apply a --into p --json");
    assert_eq!(first["status"], "applied");
    assert!(changes(&first).contains(&"added new".to_owned()));
    world
        .run("retake plan apply b --into p")
        .exits(0)
        .says("To take it back: retake plan rollback p ");
    assert_eq!(world.sh("cat lines; ls; git log --format=%s main"), before);
    let look = "cat lines | xargs; git log --format=%s; git status --short";
    let merged = "a 2 3 4 later 6 7 8 b\nby-a\nstart\n M lines";
    assert_eq!(world.sh(&format!("retake plan exec p -- sh -c '{look}'")), merged);

    world.run("retake plan revert a").exits(1).says(&text(&first["checkpoint_id"]));
    world.plan("apply", "");
    assert_eq!(world.sh(look), merged);
    world.plan("revert", "");
    assert_eq!(world.sh("cat lines; ls; git log --format=%s main"), before);
    assert_eq!(world.sh("ls $RETAKE_HOME/plans"), "");
}

fn a_conflict_writes_nothing_until_a_side_is_preferred() {
    for (side, expected) in [("sandbox", "fork 2 three"), ("original", "parent 2 three")] {
        let world = World::with(&format!(
            "seq 3 > f; retake plan new --name p; {TWO_FORKS}
             retake plan exec a -- sed -i '1s/.*/fork/; 3s/.*/three/' f
             retake plan exec p -- sed -i 1s/.*/parent/ f"
        ));
        let parent = "xargs < $(retake plan path p)/f";
        world.run("retake plan apply a --into p").exits(3).says("(line 1)").says(" --from ");
        assert_eq!(world.sh(parent), "parent 2 3");
        world.sh(&format!("retake plan apply a --into p --prefer {side}"));
        assert_eq!(world.sh(parent), expected);
        assert_eq!(world.sh("xargs < f"), "1 2 3");
    }
}

fn only_the_parent_can_be_applied_into() {
    let world = World::with(&format!("retake plan new --name p; {TWO_FORKS}"));
    for other in ["a", "b"] {
        world
            .run(&format!("retake plan apply a --into {other}"))
            .exits(2)
            .says("Its parent is plan");
    }
    world.run("retake plan apply p --into a").exits(2).says("It is no fork");
    world.run("retake plan apply a --into nowhere").exits(1).says("there is no plan `nowhere`");
    world.sh("retake plan discard p");
    world.run("retake plan apply a --into p").exits(1).says("is closed");
    assert_eq!(world.json("retake plan show a --json")["status"], "active");
}

fn a_fork_s_fork_follows_its_parent_up() {
    let world = World::with(
        "retake plan new --name p; retake plan fork p --name a; retake plan exec a -- touch a
         retake plan fork a --name b; retake plan exec b -- touch b
         retake plan apply a --into p; retake plan apply b --into p",
    );
    assert_eq!(world.diff(), ["added a", "added b"]);
}

fn a_parent_that_rolled_back_gets_all_of_the_fork() {
    let world = World::with(
        "retake run --name p --keep -- touch early; retake plan fork p --name a
         retake plan exec a -- touch late; retake plan rollback p base; retake plan apply a --into p",
    );
    assert_eq!(world.diff(), ["added early", "added late"]);
}

fn some_paths_can_go_first() {
    let world = World::with(
        "retake plan new --name p; retake plan fork p --name a
         retake plan exec a -- sh -c 'echo 1 | tee first second'; retake plan apply a --into p -- first",
    );
    assert_eq!(world.diff(), ["added first"]);
    world.sh("retake plan exec a -- sh -c 'echo 2 > first'; retake plan apply a --into p");
    assert_eq!(world.sh("cat $(retake plan path p)/*"), "2\n1");
}

fn rows_merge_into_the_parent_s_databases() {
    let (world, functions) = with_databases();
    let sh = |script: &str| world.sh(&format!("{functions} {script}"));
    sh(&format!(
        "{TWO_FORKS}; both a \"UPDATE item SET name = 'A' WHERE id = 1\"
         both b 'DELETE FROM item WHERE id = 3'; both p \"INSERT INTO item VALUES (4, 'p')\"
         retake plan apply a --into p; retake plan apply b --into p"
    ));
    let names = "'SELECT name FROM item ORDER BY id' | xargs";
    assert_eq!(sh(&format!("both p {names}")), "A b p A b p");
    assert_eq!(sh(&format!("real {names}")), "a b c a b c");
    assert_eq!(sh(&format!("retake plan apply p >&2; real {names}")), "A b p A b p");
}

fn captured_files_merge_into_the_parent_s_layer() {
    let world = World::with("seq 3 > ~/rc");
    world.require("confinement");
    world.sh(&format!(
        "retake plan new --name p --outside capture; {TWO_FORKS}
         retake plan exec a -- sed -i 1s/.*/a/ ~/rc; retake plan exec b -- sh -c 'sed -i 3s/.*/b/ ~/rc; touch ~/new'
         retake plan apply a --into p; retake plan apply b --into p --check 'grep a ~/rc && grep b ~/rc'"
    ));
    assert_eq!(world.sh("xargs < ~/rc; retake plan exec p -- xargs -a ~/rc"), "1 2 3\na 2 b");
    assert_eq!(world.sh("retake plan apply p >&2; cat ~/rc ~/new | xargs"), "a 2 b");
}

fn an_in_place_parent_can_undo_the_merge() {
    let world = World::with(
        "retake plan new --name p --in-place; retake plan fork p --name a
         retake plan exec a -- touch forked; touch own",
    );
    assert_eq!(world.sh("retake plan apply a --into p >&2; ls | xargs"), "forked own");
    assert_eq!(world.sh("retake undo >&2; ls"), "own");
}
