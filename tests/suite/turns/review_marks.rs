//! Moving about in the full-screen view, and what it says of odd files and of marks that overlap.

use libtest_mimic::Trial;

use super::{
    Session, after_two_turns, hooked,
    review::{open, quit, write},
    words,
};
use crate::{command::terminal::Terminal, support::World};

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            each_key_moves_the_cursor,
            one_file_of_a_dropped_turn_is_kept,
            a_mark_that_cannot_be_made_says_why,
            a_conflict_is_settled_for_the_earlier_state,
            files_without_lines_are_described_and_go_whole,
            search_finds_a_step_and_goes_on_from_any_pane,
            a_turn_that_changed_nothing_says_so,
        ],
        #[cfg(feature = "sqlite")]
        tests![many_rows_and_a_schema_go_whole],
    ];
    groups.into_iter().flatten().collect()
}

fn each_key_moves_the_cursor() {
    let world = after_two_turns();
    let terminal = open(&world, "retake review");
    for (keys, expected) in [
        ("G", "steps 7/7"),
        ("k", "steps 6/7"),
        ("g", "steps 1/7"),
        ("PageDown PageDown", "steps 7/7"),
        ("PageUp PageUp x j", "steps 2/7"),
        ("Enter j", "tables 2/2"),
        ("k Enter j G h h", "[ Turns"),
        ("BTab BTab", "[ Files"),
        ("/ t w x BSpace Left e n t y Enter n", "twenty"),
        ("/ n o t e s Enter", "tables 2/2"),
        ("u", "There is nothing to undo."),
        ("/ x Escape", "q quit"),
    ] {
        terminal.press(keys);
        terminal.expect(expected);
    }
    terminal.press("? j k");
    terminal.expect("Nothing changes until you press");
    terminal.press("C-x C-c");
    terminal.expect("ended 0");
}

fn one_file_of_a_dropped_turn_is_kept() {
    let world = after_two_turns();
    let terminal = open(&world, "retake review");
    terminal.press("Space Tab Space ] Space Space");
    write(&terminal, "D notes");
    assert_eq!([words(&world), world.sh("ls")], ["two ten twenty mine", "f"]);
    quit(&terminal);
}

fn a_mark_that_cannot_be_made_says_why() {
    let world = after_two_turns();
    world.sh("retake undo --turn");
    let terminal = open(&world, "retake review");
    terminal.enter("/the rest");
    terminal.press("Space");
    terminal.expect("That has been taken back already.");
    terminal.press("g Space G Space");
    terminal.expect("That is dropped with");

    let world = World::with("retake run --name p --apply -- touch new");
    let terminal = open(&world, "retake review p");
    terminal.press("Space");
    terminal.expect("can only be read");
}

fn a_conflict_is_settled_for_the_earlier_state() {
    let world = after_two_turns();
    world.sh("sed -i s/ten/TEN/ f");
    let terminal = open(&world, "retake review");
    terminal.press("Down Space w");
    terminal.expect("Other work builds on");
    terminal.press("s");
    terminal.expect("Take this back?");
    terminal.press("y");
    terminal.expect("Taken back.");
    assert_eq!(words(&world), "two mine");
    quit(&terminal);
}

fn files_without_lines_are_described_and_go_whole() {
    let world = hooked("");
    Session::claude(&world, "a").turn("Go", &[r"printf '\0\1' > a; touch b; printf end > c"]);
    let terminal = open(&world, "retake review");
    terminal.expect("Binary or very large: 0 -> 2 bytes");
    terminal.press("Tab Tab Space Left j");
    terminal.expect("No line has changed.");
    terminal.press("j");
    terminal.expect("(no line break at the end)");
    write(&terminal, "D a");
    assert_eq!(world.sh("ls | xargs"), "b c f");
    quit(&terminal);
}

#[cfg(feature = "sqlite")]
fn many_rows_and_a_schema_go_whole() {
    let database = super::resources::Database::sqlite();
    let claude = Session::claude(&database.world, "a");
    let many = "with recursive n(i) as (select 10 union select i + 1 from n where i < 259) \
                insert into t select i, 'many' from n";
    claude.turn("Fill it", &[&database.sql(many)]);
    claude.turn("Migrate", &[&database.sql("alter table t add w text")]);
    let terminal = open(&database.world, "retake review");
    terminal.expect("w text");
    terminal.press("Tab Space");
    terminal.expect("That goes only with the rest of");
    terminal.press("Left j j Space ] Space");
    terminal.expect("Not all of its rows are listed.");
    terminal.press("G");
    terminal.expect("and 50 more rows");
    write(&terminal, "Fill it");
    assert_eq!(database.rows(), "1|a 2|b 3|c");
    quit(&terminal);
}

fn search_finds_a_step_and_goes_on_from_any_pane() {
    let world = after_two_turns();
    let terminal = open(&world, "retake review");
    terminal.press("n");
    terminal.enter("/echo noted");
    terminal.expect("steps 4/7");
    terminal.press("g Tab");
    terminal.enter("/twenty");
    terminal.expect("+twenty");
    terminal.enter("/spell out two");
    terminal.expect("steps 6/7");
    quit(&terminal);
}

fn a_turn_that_changed_nothing_says_so() {
    let world = hooked("");
    Session::claude(&world, "a").turn("Try something", &["touch tried", "rm tried"]);
    let terminal = Terminal::of_size(&world, 80, 24);
    terminal.enter("retake review; echo ended $?");
    terminal.expect("No file or table has changed");
    quit(&terminal);
}
