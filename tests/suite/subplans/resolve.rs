//! `plan resolve`.

use libtest_mimic::Trial;

use super::with_databases;
use crate::{command::terminal::Terminal, support::World};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        each_file_takes_its_own_side_and_the_last_answer_makes_the_update,
        an_answer_lapses_when_its_conflict_changes,
        a_path_may_be_copied_from_the_error_and_must_have_a_conflict,
        a_file_is_edited_with_markers_that_reach_no_sandbox,
        git_s_merge_tool_gets_the_three_versions,
        each_row_takes_its_own_side,
        rows_beyond_those_that_are_named_are_settled_too,
        without_a_terminal_the_options_are_named,
    ]
}

const SANDBOX: &str = "cd $(retake plan path p); cat one 'two words' | xargs";

fn with_two_conflicts() -> World {
    World::with(
        "seq 3 | tee one 'two words'; retake run --name p --keep -- sed -i 1s/.*/mine/ one 'two words'
         sed -i '1s/.*/theirs/; 3s/.*/three/' one 'two words'",
    )
}

fn each_file_takes_its_own_side_and_the_last_answer_makes_the_update() {
    let world = with_two_conflicts();
    let left = world.attempt("resolve", "--prefer sandbox -- one").exits(3).json();
    assert_eq!(left["conflicts"].as_array().unwrap().len(), 1);
    assert_eq!(left["conflicts"][0]["path"], "two words");
    assert_eq!(world.sh(SANDBOX), "mine 2 3 mine 2 3");
    world.plan("resolve", "--prefer original");
    assert_eq!(world.sh(SANDBOX), "mine 2 three theirs 2 three");
    assert_eq!(world.sh("retake plan apply p >&2; cat * | xargs"), "mine 2 three theirs 2 three");
}

fn an_answer_lapses_when_its_conflict_changes() {
    let world = with_two_conflicts();
    world.attempt("resolve", "--prefer sandbox -- one").exits(3);
    world.sh("sed -i 1s/.*/newer/ one");
    let left = world.attempt("resolve", "--prefer sandbox -- 'two words'").exits(3).json();
    assert_eq!(left["conflicts"][0]["path"], "one");
}

fn a_path_may_be_copied_from_the_error_and_must_have_a_conflict() {
    let world = with_two_conflicts();
    world
        .attempt("resolve", "--prefer sandbox -- one three")
        .exits(2)
        .says("three has no conflict");
    world.sh("mkdir sub; cd sub; retake plan resolve p --prefer sandbox -- one '../two words'");
    assert_eq!(
        world.sh("cd $(retake plan path p); cat one 'two words' | xargs"),
        "mine 2 three mine 2 three"
    );
}

fn a_file_is_edited_with_markers_that_reach_no_sandbox() {
    let world = with_two_conflicts();
    let resolve = |editor: &str| {
        world.run(&format!("TMPDIR=$ROOT EDITOR=\"{editor}\" retake plan resolve p --edit"))
    };
    let marked =
        "<<<<<<< sandbox\nmine\n||||||| base\n1\n=======\ntheirs\n>>>>>>> original\n2\nthree\n";
    assert_eq!(
        resolve("cat").exits(3).says("line 1 of one is still a conflict's marker").stdout,
        marked
    );
    resolve("false").exits(1).says("the editor failed on one");
    assert_eq!(world.sh("ls $ROOT | grep retake- || true"), "");
    resolve("sed -i 1,4d").exits(3).says("Your edit is in ");
    assert_eq!(world.sh("head -n 2 $ROOT/retake-*/one"), "=======\ntheirs");
    assert_eq!(world.sh(SANDBOX), "mine 2 3 mine 2 3");

    resolve("sed -i -e 1,6d -e 7cboth").exits(0);
    assert_eq!(world.sh("retake plan apply p >&2; cat * | xargs"), "both 2 three both 2 three");
}

fn git_s_merge_tool_gets_the_three_versions() {
    let world = with_two_conflicts();
    world
        .sh(r#"git init -q; git config merge.tool own; git config mergetool.own.trustExitCode true
           git config mergetool.own.cmd 'head -qn 1 "$BASE" "$LOCAL" "$REMOTE" > "$MERGED"'"#);
    world.plan("resolve", "--tool");
    assert_eq!(world.sh(SANDBOX), "1 mine theirs 1 mine theirs");
}

fn each_row_takes_its_own_side() {
    let (world, functions) = with_databases();
    let sh = |script: &str| world.sh(&format!("{functions} {script}"));
    sh(
        "both p \"UPDATE item SET name = 'mine' WHERE id < 3\"; real \"UPDATE item SET name = 'theirs'\"",
    );
    let terminal = Terminal::open(&world);
    terminal.enter("retake plan resolve p");
    for (database, key, answer) in
        [("lite", 1, "s"), ("lite", 2, "o"), ("server", 1, "o"), ("server", 2, "s")]
    {
        terminal.expect(&format!(
            "{database}/item: both sides changed the row id={key}\n  \
             sandbox   id={key}, name='mine'\n  original  id={key}, name='theirs'\nTake"
        ));
        terminal.enter(answer);
    }
    terminal.expect("Updated plan");
    let names = sh("retake plan apply p >&2; real 'SELECT name FROM item ORDER BY id' | xargs");
    assert_eq!(names, "mine theirs theirs theirs mine theirs");
}

fn rows_beyond_those_that_are_named_are_settled_too() {
    let (world, functions) = with_databases();
    let add = |name: &str| {
        let rows: Vec<String> = (10..60).map(|id| format!("({id}, '{name}')")).collect();
        format!("\"INSERT INTO item VALUES {}\"", rows.join(", "))
    };
    world.sh(&format!("{functions} both p {}; real {}", add("mine"), add("theirs")));
    world.plan("resolve", "--prefer original");
    let count = format!("{functions} both p \"SELECT count(*) FROM item WHERE name = 'theirs'\"");
    assert_eq!(world.sh(&count), "50\n50");
}

fn without_a_terminal_the_options_are_named() {
    let world = with_two_conflicts();
    world
        .run("retake plan resolve p")
        .exits(3)
        .says("one: both sides")
        .says("`--edit` or `--tool`");
    world.run("retake plan apply p").exits(3).says("Settle them with `retake plan resolve ");
}
