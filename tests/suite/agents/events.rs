//! Events that are huge or malformed, and the places that they name.

use std::{io::Write, process::Stdio};

use libtest_mimic::Trial;
use serde_json::json;

use super::hooks::labels;
use crate::support::{World, require_program, text, word};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_huge_event_takes_no_more_memory_than_a_small_one,
        a_long_patch_names_all_its_files,
        broken_text_costs_only_itself,
        a_hook_makes_no_plan_of_a_vast_directory,
        gemini_s_command_may_run_outside_the_plan,
    ]
}

/// Runs `hook post` on a new state of the project. Returns its peak memory in KiB.
fn peak_memory(world: &World, event: &[u8]) -> u64 {
    // A child's peak starts at its parent's size, so the parent must be smaller than this suite.
    let measure = "import os, sys; usage = os.wait4(os.spawnvp(os.P_NOWAIT, 'retake', sys.argv[1:]), 0); \
        print(usage[2].ru_maxrss, file=sys.stderr); sys.exit(usage[1] != 0)";
    let mut shell = world.command(&format!(
        "echo >> f; /usr/bin/python3 -c {} retake hook post --require >/dev/null 2>$ROOT/peak",
        word(measure)
    ));
    let mut hook = shell.stdin(Stdio::piped()).spawn().unwrap();
    hook.stdin.take().unwrap().write_all(event).unwrap();
    assert!(hook.wait().unwrap().success());
    world.sh("cat $ROOT/peak").parse().unwrap()
}

fn a_huge_event_takes_no_more_memory_than_a_small_one() {
    require_program("/usr/bin/python3");
    let world = World::with("retake checkpoint");
    let small = peak_memory(&world, br#"{"tool_name": "Small"}"#);
    // Each of the parts, held whole, would pass the limit.
    let text = "x".repeat(12 << 20);
    let objects = r#"{"a":[1]},"#.repeat(300_000);
    let event = format!(
        r#"{{"tool_response": [{objects} "{text}"], "{text}": 1, "session_id": "{text}",
            "tool_input": {{"command": "make {text}"}}, "tool_name": "Bash"}}"#
    );
    assert!(event.len() > 50_000_000);
    let huge = peak_memory(&world, event.as_bytes());
    assert!(huge < small + 8192, "{huge} KiB for a huge event, and {small} KiB for a small one");
    assert!(labels(&world)[1].starts_with("Bash: make xxx"));

    // What is no event is read to its end too, or writing it would fail.
    assert!(peak_memory(&world, text.as_bytes()) < small + 8192);
    let deep = format!(r#"{{"tool_name": "Deep", "a": {}"#, "[".repeat(1 << 20));
    assert!(peak_memory(&world, deep.as_bytes()) < small + 8192);
    assert_eq!(labels(&world)[2..], ["a step", "Deep"]);
}

fn a_long_patch_names_all_its_files() {
    let world = World::with("retake checkpoint; touch f");
    let lines = "+a line\n".repeat(5000);
    let patch =
        format!("*** Add File: f\n{lines}*** Update File: g\n*** Move to: ../moved\n{lines}");
    let event =
        json!({"cwd": world.project, "tool_name": "apply_patch", "tool_input": {"command": patch}});
    let answer = world.json(&format!("printf %s {} | retake hook pre", word(&event.to_string())));
    assert!(text(&answer["systemMessage"]).contains("/world/moved, so retake cannot"), "{answer}");
    assert_eq!(labels(&world), ["before apply_patch: f, g, ../moved"]);
}

fn broken_text_costs_only_itself() {
    let world = World::with("retake checkpoint; touch f");
    let start = r#"{"output": "\ud83d", "tool_name": "Bash", "command": "\ud83d\ude00 \ud83d\/ "#;
    world.sh(&format!(r#"printf '%s\351"}}' {} | retake hook post"#, word(start)));
    assert_eq!(labels(&world), ["Bash: 😀 \u{fffd}/ \u{fffd}"]);
}

fn a_hook_makes_no_plan_of_a_vast_directory() {
    let world = World::with(
        "cd $ROOT; mkdir -p scratch homes/me; mkdir -m 1777 common; touch common/retake.toml; ln -s homes/me link",
    );
    for (place, what) in [
        ("cd $HOME", "your home"),
        ("cd $ROOT/homes/me; HOME=$ROOT/link", "your home"),
        ("cd $ROOT/homes; HOME=$ROOT/link", "a directory that holds your home"),
        ("cd $ROOT/scratch; export TMPDIR=$PWD/", "a shared directory"),
        ("cd $ROOT/common", "a shared directory"),
        ("export CLAUDE_PROJECT_DIR=$ROOT/common", "a shared directory"),
    ] {
        world.run(&format!("{place}; retake hook pre")).exits(0).says("systemMessage").says(what);
        world.run(&format!("{place}; retake hook pre --require")).exits(2);
    }
    assert_eq!(world.json("retake plan list --json")["plans"], json!([]));
    assert_eq!(world.json("cd $ROOT/common; retake checkpoint >&2; retake hook pre"), json!({}));
}

fn gemini_s_command_may_run_outside_the_plan() {
    let world = World::with("retake checkpoint; mkdir $ROOT/other");
    let event =
        json!({"cwd": world.project, "tool_input": {"command": "make", "dir_path": "../other"}});
    let answer = world.json(&format!("printf %s {} | retake hook pre", word(&event.to_string())));
    assert!(text(&answer["systemMessage"]).contains("/world/other, so retake cannot"), "{answer}");
}
