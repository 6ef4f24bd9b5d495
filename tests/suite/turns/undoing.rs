//! `undo --turn`, `diff --turn`, and the log of turns.

use libtest_mimic::Trial;
use serde_json::json;

use super::{Session, after_two_turns, hooked, words};
use crate::{
    command::terminal::Terminal,
    support::{AFTER_WRITING, BEFORE_WRITING, changes, killed_at, text},
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        turns_go_back_one_by_one_and_return,
        the_log_and_the_status_tell_of_turns,
        an_edit_after_the_undo_outlives_the_redo,
        a_line_that_the_user_has_changed_since_is_a_conflict,
        a_turn_that_changed_nothing_is_passed_over,
        each_question_says_whose_work_goes,
        prompts_are_text_and_have_no_secrets,
        config_can_leave_prompts_out,
        a_killed_undo_is_whole_or_has_not_happened,
        a_commit_of_the_turn_goes_with_it,
        a_turn_that_retention_has_cut_is_refused,
        a_line_that_the_user_has_changed_between_two_steps_is_shown_too,
        a_turn_whose_steps_cancel_out_is_passed_over,
        a_step_without_a_prompt_is_in_no_turn,
        a_turn_that_was_taken_back_has_no_diff,
    ]
}

fn turns_go_back_one_by_one_and_return() {
    let world = after_two_turns();
    world.sh("echo later > mine");
    let before = world.tree(".");
    let turn = world.json("retake diff --turn --json --stat");
    assert_eq!(changes(&turn), ["modified f", "added notes"]);
    assert_eq!(turn["changes"][0]["lines"], json!({"added": 2, "deleted": 2}));

    world.sh("retake undo --turn --dry-run");
    assert_eq!(world.tree("."), before);
    world.sh("retake undo --turn");
    assert_eq!([words(&world), world.sh("ls | xargs")], ["two mine", "f mine"]);
    world.sh("retake undo --turn");
    assert_eq!(words(&world), "mine");
    world.run("retake undo --turn").exits(1).says("turn");

    world.sh("retake redo");
    assert_eq!(words(&world), "two mine");
    world.sh("retake redo");
    assert_eq!(
        [words(&world), world.sh("cat notes mine")],
        ["two ten twenty mine", "noted\nlater"]
    );
}

fn the_log_and_the_status_tell_of_turns() {
    let world = after_two_turns();
    Session::claude(&world, "b").turn("Say hello", &["echo hello > greeting"]);
    world.sh("echo again >> notes");
    world.transcript(
        "turns",
        &[
            "retake log",
            "retake log -n 2",
            "retake status",
            "retake show @",
            "retake diff --turn --stat",
            "retake undo --turn --dry-run",
            "retake undo --turn",
            "retake undo --turn",
            "retake undo --turn --prefer original",
            "retake log",
        ],
    );
}

fn an_edit_after_the_undo_outlives_the_redo() {
    let world = after_two_turns();
    world.sh("retake undo --turn; sed -i 15s/.*/after/ f; retake redo");
    assert_eq!([words(&world), world.sh("cat notes")], ["two ten after twenty mine", "noted"]);
}

fn a_line_that_the_user_has_changed_since_is_a_conflict() {
    for (side, left) in [("original", "two TEN mine"), ("sandbox", "two mine")] {
        let world = after_two_turns();
        world.sh("sed -i s/ten/TEN/ f");
        let before = world.tree(".");
        world.run("retake undo --turn").exits(3).says("--prefer");
        assert_eq!(world.tree("."), before);
        world.sh(&format!("retake undo --turn --prefer {side}"));
        assert_eq!([words(&world), world.sh("ls")], [left, "f"]);
    }
}

fn a_turn_that_changed_nothing_is_passed_over() {
    let world = after_two_turns();
    Session::claude(&world, "a").turn("What have you done?", &["cat f"]);
    world.run("retake undo --turn").exits(0).says("Spell out the rest");
    assert_eq!(words(&world), "two mine");
}

fn each_question_says_whose_work_goes() {
    let world = after_two_turns();
    let before = world.tree(".");
    let terminal = Terminal::open(&world);
    for (command, phrases) in [
        ("undo --turn", ["Claude Code", "Spell out the rest", "counts as your work"]),
        ("undo", ["Claude Code", "takes back", "D notes"]),
        ("rollback base", ["Claude Code", "Spell out two", "your edits"]),
        ("revert @~1", ["takes back", "your edits", "M f"]),
    ] {
        terminal.enter(&format!("clear; retake {command}"));
        terminal.expect("[y/N]");
        phrases.iter().for_each(|phrase| terminal.expect(phrase));
        terminal.enter("n");
        terminal.expect("Nothing was changed");
    }
    assert_eq!(world.tree("."), before);
}

fn prompts_are_text_and_have_no_secrets() {
    let world = hooked("");
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let prompt = format!(
        "$(touch ran) \u{1b}[2J'\"; use postgres://me:hunter2@db/x, API_KEY=hunter3 and {token}\nBye"
    );
    Session::claude(&world, "a").turn(&prompt, &["touch made"]);
    let kept = text(&world.json("retake log --json")["turns"][0]["prompt"]);
    assert!(
        kept.starts_with("$(touch ran) \u{1b}[2J'\"; use") && kept.ends_with("\nBye"),
        "{kept}"
    );
    let shown = world.sh("retake log; retake status; retake show @~1; retake undo --turn 2>&1");
    assert!(shown.contains("$(touch ran)") && !shown.contains('\u{1b}'), "{shown}");
    world.run(&format!("grep -rlE 'hunter|{token}' $RETAKE_HOME")).exits(1);
    assert_eq!(world.sh("ls"), "f");
}

fn config_can_leave_prompts_out() {
    let world = hooked(r"printf '[hooks]\nprompts = false\n' > retake.toml");
    let claude = Session::claude(&world, "a");
    claude.turn("something private", &["touch one"]);
    claude.turn("something private", &["touch two"]);
    world.run("grep -rl 'something private' $RETAKE_HOME").exits(1);
    world.sh("retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "f one retake.toml");
}

fn a_killed_undo_is_whole_or_has_not_happened() {
    for step in [BEFORE_WRITING, AFTER_WRITING] {
        let world = after_two_turns();
        killed_at(&world, step, "undo --turn");
        let is_undone = world.json("retake log --json")["turns"][1]["is_undone"] == true;
        let expected =
            if is_undone { ["two mine", "f"] } else { ["two ten twenty mine", "f notes"] };
        assert_eq!([words(&world), world.sh("ls | xargs")], expected);
        world.sh("retake undo --turn");
        assert_eq!(words(&world), if is_undone { "mine" } else { "two mine" });
    }
}

fn a_commit_of_the_turn_goes_with_it() {
    let world = hooked(
        "git init -q; git add f; git -c user.name=n -c user.email=n@localhost commit -qm one",
    );
    world.configure_git();
    let claude = Session::claude(&world, "a");
    claude.turn("Commit it", &["sed -i 2s/.*/two/ f; touch new", "git add -A; git commit -qm two"]);
    assert_eq!(world.sh("git ls-files | xargs"), "f new");
    world.sh("sed -i 28s/.*/mine/ f; git status; retake undo --turn");
    assert_eq!(
        world.sh("git log --format=%s; git status --short; git fsck --no-dangling"),
        "one\n M f"
    );
    assert_eq!(words(&world), "mine");
}

fn a_turn_that_retention_has_cut_is_refused() {
    let world = hooked("echo 'retention.checkpoints = 2' > retake.toml");
    Session::claude(&world, "a").turn("Go", &["touch a", "touch b", "touch c", "touch d"]);
    world
        .run("retake gc; retake undo --turn")
        .exits(1)
        .says("retention has dropped the first steps");
    assert_eq!(world.sh("ls | xargs"), "a b c d f retake.toml");
}

fn a_line_that_the_user_has_changed_between_two_steps_is_shown_too() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.prompt("Go");
    claude.bash("sed -i 2s/.*/first/ f");
    world.sh("sed -i 2s/.*/mine/ f");
    claude.bash("sed -i 2s/.*/second/ f");
    claude.stop();
    world.run("retake diff --turn").exits(0).says("+second").says("so it is shown there too");
    world.run("retake revert @ -- other").exits(1).says("changed nothing at other");
}

fn a_turn_whose_steps_cancel_out_is_passed_over() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.turn("Spell out two", &["sed -i 2s/.*/two/ f"]);
    claude.turn("Try something", &["touch tried", "rm tried"]);
    world.run("retake undo --turn").exits(0).says("Spell out two");
    assert_eq!(words(&world), "");
}

fn a_step_without_a_prompt_is_in_no_turn() {
    let world = hooked("");
    Session::claude(&world, "a").bash("touch made");
    world.run("retake undo --turn").exits(1).says("the hook saw no prompt");
    world.run("retake diff --turn @").exits(2).says("belongs to no turn");
    assert_eq!(world.sh("ls made"), "made");
}

fn a_turn_that_was_taken_back_has_no_diff() {
    let world = hooked("");
    Session::claude(&world, "a").turn("Make a file", &["touch made"]);
    let step = world.sh("retake log | grep 'touch made' | grep -oE '[0-9a-f]{12}'");
    world.run(&format!("retake diff --turn {step}")).exits(0).says("made");
    world.sh("retake undo --turn");
    world.run(&format!("retake diff --turn {step}")).exits(1).says("has no step that still stands");
}
