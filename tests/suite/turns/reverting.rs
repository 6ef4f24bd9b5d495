//! `revert` of a range, of some paths, and of single hunks.

use libtest_mimic::Trial;
use serde_json::json;

use super::{after_two_turns, words};
use crate::support::{World, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_range_goes_and_what_came_later_stays,
        only_the_named_paths_go,
        a_hunk_is_selected_by_its_id,
        an_id_that_is_not_in_the_diff_changes_nothing,
        what_is_left_of_a_turn_can_still_be_undone,
        a_hunk_is_left_out_of_an_apply,
    ]
}

const STEPS: &str = "seq 30 > f; retake checkpoint
    for line in 2 10 18 26; do sed -i ${line}s/.*/w$line/ f; touch file$line; retake checkpoint -m s$line; done";

fn a_range_goes_and_what_came_later_stays() {
    let world = World::with(STEPS);
    world.run("retake revert s18..s2").exits(2);
    world.sh("retake revert s2..s18");
    assert_eq!([words(&world), world.sh("ls | xargs")], ["w2 w26", "f file2 file26"]);
    world.sh("retake undo");
    assert_eq!(words(&world), "w2 w10 w18 w26");
}

fn only_the_named_paths_go() {
    let world = World::with(STEPS);
    world.sh("retake revert base..s18 -- file2 file18");
    assert_eq!([words(&world), world.sh("ls | xargs")], ["w2 w10 w18 w26", "f file10 file26"]);
}

fn a_hunk_is_selected_by_its_id() {
    let world = World::with(STEPS);
    let diff = world.json("retake diff base..s26 --json --patch -- f");
    let hunks = diff["changes"][0]["hunks"].as_array().unwrap();
    assert_eq!(hunks.len(), 4);
    assert_eq!([&hunks[1]["old_start"], &hunks[1]["new_start"]], [7, 7]);
    assert_eq!(hunks[1]["lines"][3], json!({"change": "deleted", "text": "10\n"}));

    // The hunks are found again after lines have moved.
    world.sh("sed -i '14a mine' f");
    let [second, fourth] = [1, 3].map(|index| text(&hunks[index]["id"]));
    world.sh(&format!("retake revert base..s26 --select {second},{fourth}"));
    assert_eq!([words(&world), world.sh("ls | wc -l")], ["w2 mine w18", "5"]);
}

fn an_id_that_is_not_in_the_diff_changes_nothing() {
    let world = World::with(STEPS);
    let id = text(&world.json("retake show s2 --json --patch")["changes"][0]["hunks"][0]["id"]);
    let before = world.tree(".");
    world.run(&format!("retake revert s10 --select {id}")).exits(1).says(&id);
    world.run("retake revert s10 --select nonsense").exits(1).says("nonsense");
    assert_eq!(world.tree("."), before);
}

fn what_is_left_of_a_turn_can_still_be_undone() {
    let world = after_two_turns();
    world.sh("retake revert @ -- notes; retake undo --turn");
    assert_eq!([words(&world), world.sh("ls")], ["two mine", "f"]);
}

fn a_hunk_is_left_out_of_an_apply() {
    let world = World::with("seq 30 > f; retake plan new --name p");
    world.sh(
        "sed -i '2s/.*/two/; 20s/.*/twenty/' $(retake plan path p)/f; retake plan checkpoint p",
    );
    let id = text(&world.plan("diff", "--patch")["changes"][0]["hunks"][0]["id"]);
    world.plan("revert", &format!("base..@ --select {id}"));
    assert_eq!(words(&world), "");
    world.plan("apply", "");
    assert_eq!(words(&world), "twenty");
}
