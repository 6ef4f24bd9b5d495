//! The full-screen view, on a terminal of 80 by 24.

use std::fs;

use libtest_mimic::Trial;

use super::{after_two_turns, hooked, words};
use crate::{
    command::terminal::Terminal,
    support::{World, wait_until},
};

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            it_shows_turns_files_the_diff_and_its_keys,
            a_turn_a_step_a_file_or_a_hunk_is_taken_back_and_brought_back,
            one_hunk_of_a_dropped_turn_is_kept,
            marks_alone_change_nothing,
            a_conflict_is_asked_about,
            search_finds_a_line_and_a_prompt,
            no_color_leaves_no_colour,
            content_cannot_reach_the_terminal,
            it_picks_what_to_apply,
            what_changes_behind_the_view_is_not_applied,
            it_ends_when_the_terminal_hangs_up,
            it_needs_a_terminal_and_bears_a_tiny_one,
        ],
        #[cfg(feature = "sqlite")]
        tests![a_row_is_taken_back],
    ];
    groups.into_iter().flatten().collect()
}

pub(super) fn open<'a>(world: &'a World, command: &str) -> Terminal<'a> {
    let terminal = Terminal::of_size(world, 80, 24);
    terminal.enter(&format!("{command}; echo ended $?"));
    terminal.expect("Files and tables 1/");
    terminal
}

pub(super) fn quit(terminal: &Terminal) {
    terminal.press("C-c");
    terminal.expect("ended 0");
}

/// Presses `w` and answers yes, once the question has `phrase` in it.
pub(super) fn write(terminal: &Terminal, phrase: &str) {
    terminal.press("w");
    terminal.expect("Take this back?");
    terminal.expect(phrase);
    terminal.press("y");
    terminal.expect("Taken back.");
}

fn it_shows_turns_files_the_diff_and_its_keys() {
    let world = after_two_turns();
    let terminal = open(&world, "retake review");
    terminal.expect("+ten");
    world.snapshot("review", &terminal.screen());
    terminal.press("?");
    terminal.expect("Nothing changes until you press");
    terminal.press("Space q");
    terminal.expect("ended 0");
}

fn a_turn_a_step_a_file_or_a_hunk_is_taken_back_and_brought_back() {
    let world = after_two_turns();
    for (keys, phrase, left) in [
        ("Space", "Spell out the rest", ["two mine", "f"]),
        ("Down Down Space", "echo noted", ["two ten twenty mine", "f"]),
        ("Tab Space", "M f", ["two mine", "f notes"]),
        ("] ] Space", "1 part of f", ["two ten mine", "f notes"]),
    ] {
        let terminal = open(&world, "retake review");
        terminal.press(keys);
        write(&terminal, phrase);
        assert_eq!([words(&world), world.sh("ls | xargs")], left, "{keys}");
        terminal.press("u");
        terminal.expect("It is back.");
        assert_eq!([words(&world), world.sh("cat notes")], ["two ten twenty mine", "noted"]);
        terminal.press("q");
        terminal.expect("ended 0");
    }
}

fn one_hunk_of_a_dropped_turn_is_kept() {
    let world = after_two_turns();
    let terminal = open(&world, "retake review");
    terminal.press("Space ] Space");
    write(&terminal, "D notes");
    terminal.expect("gone A notes");
    terminal.expect("gone @@ line 17");
    assert_eq!([words(&world), world.sh("ls")], ["two ten mine", "f"]);
    quit(&terminal);
}

fn marks_alone_change_nothing() {
    let world = after_two_turns();
    let before = world.tree(".");
    let terminal = open(&world, "retake review");
    terminal.press("Space");
    terminal.expect("DROP");
    terminal.press("u w");
    terminal.expect("Nothing is marked");
    terminal.press("Space w");
    terminal.expect("Take this back?");
    terminal.press("n q y");
    terminal.expect("ended 0");
    assert_eq!(world.tree("."), before);
}

fn a_conflict_is_asked_about() {
    let world = after_two_turns();
    world.sh("sed -i s/ten/TEN/ f");
    let terminal = open(&world, "retake review");
    terminal.press("Down Space w");
    terminal.expect("Other work builds on");
    terminal.press("o");
    terminal.expect("Take this back?");
    terminal.press("y");
    terminal.expect("Taken back.");
    assert_eq!(words(&world), "two TEN mine");
    quit(&terminal);
}

fn search_finds_a_line_and_a_prompt() {
    let world = after_two_turns();
    let terminal = open(&world, "retake review");
    terminal.press("Tab");
    terminal.enter("/NOTED");
    terminal.expect("+noted");
    terminal.enter("/out two");
    terminal.expect("+two");
    terminal.enter("/nowhere");
    terminal.expect("No match");
    quit(&terminal);
}

fn no_color_leaves_no_colour() {
    let world = hooked("");
    world.sh("echo 'def f(): return 1' > code.py");
    let colours = |command: &str| {
        let terminal = open(&world, command);
        terminal.expect("return 1");
        let screen = terminal.screen_with_styles();
        let line = screen.lines().find(|line| line.contains("def")).unwrap();
        // The code 39 is for the terminal's own colour.
        let count = |text: &str| text.replace("\u{1b}[39m", "").matches("\u{1b}[3").count();
        (count(line), count(&screen))
    };
    // The sign, the keywords, the name and the number differ.
    assert!(colours("env -u NO_COLOR retake review").0 >= 4);
    assert_eq!(colours("NO_COLOR=1 retake review"), (0, 0));
}

fn content_cannot_reach_the_terminal() {
    let world = hooked("");
    world.sh(r#"printf 'a\033[2Jb\377\t界\n' > "$(printf 'odd\033[H')""#);
    let terminal = open(&world, "retake review");
    terminal.expect(r"+a\u{1b}[2Jb");
    terminal.expect(r"odd\u{1b}[H");
    quit(&terminal);
}

const WORK: &str = "sh -c \"sed -i '2s/.*/two/; 20s/.*/twenty/' f; touch new\"";

fn it_picks_what_to_apply() {
    for is_from_run in [true, false] {
        let world = World::with("seq 30 > f");
        let terminal = Terminal::of_size(&world, 80, 24);
        if is_from_run {
            terminal.enter(&format!("retake run -- {WORK}; echo ended $?"));
            terminal.expect("[r]eview");
            terminal.enter("r");
        } else {
            world.sh(&format!("retake run --keep --name p -- {WORK}"));
            terminal.enter("retake plan apply p -i; echo ended $?");
        }
        terminal.expect("Files and tables 1/2");
        terminal.press("] Space a");
        terminal.expect("Apply the plan without this?");
        terminal.press("y");
        terminal.expect("ended 0");
        assert_eq!([words(&world), world.sh("ls | xargs")], ["twenty", "f new"]);
    }
}

fn what_changes_behind_the_view_is_not_applied() {
    for keys in ["a", "] Space a"] {
        let world = World::with(&format!("seq 30 > f; retake run --keep --name p -- {WORK}"));
        let terminal = open(&world, "retake plan apply p -i");
        world.sh("touch $(retake plan path p)/unseen");
        terminal.press(keys);
        terminal.expect("Apply ");
        terminal.press("y");
        terminal.expect("since it was shown");
        assert_eq!([words(&world), world.sh("ls")], ["", "f"]);
    }
}

fn it_ends_when_the_terminal_hangs_up() {
    let world = after_two_turns();
    for set_up in [":", "trap '' HUP"] {
        let terminal = open(
            &world,
            &format!("sh -c \"{set_up}; echo \\$\\$ > $ROOT/pid; exec retake review\""),
        );
        let status = format!("/proc/{}/status", world.sh("cat $ROOT/pid"));
        drop(terminal);
        wait_until("the view has ended", || {
            fs::read_to_string(&status).ok().is_none_or(|status| status.contains("zombie"))
        });
    }
}

fn it_needs_a_terminal_and_bears_a_tiny_one() {
    let world = after_two_turns();
    world.run("retake review").exits(2).says("terminal");
    let terminal = open(&world, "retake review");
    for (columns, lines) in [(1, 1), (9, 4), (30, 7)] {
        terminal.resize(columns, lines);
        terminal.press("] Space ? Space u");
    }
    terminal.resize(80, 24);
    terminal.press("q");
    terminal.expect("ended 0");
}

#[cfg(feature = "sqlite")]
fn a_row_is_taken_back() {
    let database = super::resources::Database::sqlite();
    let update = database.sql("update t set v = 'agent' where id < 3");
    super::Session::claude(&database.world, "a").turn("Change the rows", &[&update]);
    let terminal = open(&database.world, "retake review");
    terminal.expect("'agent'");
    terminal.press("] Space");
    write(&terminal, "1 part of");
    assert_eq!(database.rows(), "1|a 2|agent 3|c");
    quit(&terminal);
}
