//! Whose work a change is taken to be.

use libtest_mimic::Trial;
use serde_json::json;

use super::{Session, history, hooked, words};
use crate::support::{World, text, word};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        an_edit_tool_has_only_its_own_file,
        overlapping_sessions_keep_their_own_files,
        overlapping_commands_are_said_to_be_in_doubt,
        an_interrupted_step_is_the_agent_s_and_what_follows_the_user_s,
        a_step_that_never_ends_can_still_be_undone,
        a_refused_step_has_done_nothing,
        a_prompt_cuts_a_step_short_unless_it_is_queued,
        a_subagent_and_a_notification_continue_the_turn,
        the_agent_s_own_ids_tell_turns_apart_without_a_hook_for_prompts,
        a_damaged_record_of_activity_loses_no_checkpoint,
        gemini_and_cursor_have_turns_too,
        a_subagent_of_copilot_works_in_its_parents_turn,
        a_patch_of_many_files_outside_names_only_the_first,
    ]
}

fn an_edit_tool_has_only_its_own_file() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.prompt("Write it");
    claude.edit("deep/new", "mkdir deep; touch deep/new; touch mine");
    claude.stop();
    world.sh("retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "f mine");
}

fn overlapping_sessions_keep_their_own_files() {
    let world = hooked("");
    let [first, second] = ["a", "b"].map(|id| Session::claude(&world, id));
    first.prompt("Build");
    second.prompt("Edit");
    let build = first.begin_bash("make");
    world.sh("touch early.o");
    let edit = second.begin_edit("f");
    world.sh("touch late.o; sed -i 2s/.*/two/ f");
    first.end(build);
    second.end(edit);

    let log = world.json("retake log --json");
    let turn = |prompt: &str| {
        let turns = log["turns"].as_array().unwrap();
        text(&turns.iter().find(|turn| turn["prompt"] == prompt).unwrap()["checkpoint_id"])
    };
    world.sh(&format!("retake revert {}", turn("Build")));
    assert_eq!([words(&world), world.sh("ls")], ["two", "f"]);
    world.sh(&format!("retake redo; retake revert {}", turn("Edit")));
    assert_eq!([words(&world), world.sh("ls | xargs")], ["", "early.o f late.o"]);
}

fn overlapping_commands_are_said_to_be_in_doubt() {
    let world = hooked("");
    let [first, second] = ["a", "b"].map(|id| Session::claude(&world, id));
    first.prompt("One");
    second.prompt("Two");
    let steps = [first.begin_bash("one"), second.begin_bash("two")];
    world.sh("touch either");
    let [one, two] = steps;
    first.end(one);
    second.end(two);
    world.run("retake undo --turn --dry-run").exits(0).says("another session");
}

fn an_interrupted_step_is_the_agent_s_and_what_follows_the_user_s() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.prompt("Go");
    claude.begin_bash("slow");
    world.sh("touch half");
    claude.send("Interrupt", json!({}));
    world.sh("touch mine");
    claude.prompt("Not like that");
    assert_eq!(history(&world), ["agent: half", "user: mine"]);
    world.sh("retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "f mine");
}

fn a_step_that_never_ends_can_still_be_undone() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.turn("First", &["touch first"]);
    claude.prompt("Go");
    claude.begin_bash("slow");
    world.sh("touch half; retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "f first");
}

fn a_refused_step_has_done_nothing() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.prompt("Go");
    claude.begin_bash("rm -r .");
    world.sh("touch mine");
    claude.bash("touch made");
    claude.begin_bash("rm -r .");
    world.sh("touch mine-too");
    claude.stop();
    assert_eq!(history(&world), ["user: mine", "agent: made", "user: mine-too"]);
}

fn a_subagent_and_a_notification_continue_the_turn() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.turn("First", &["touch first"]);
    claude.turn("Delegate", &["touch own"]);
    let step =
        json!({"agent_id": "sub", "tool_name": "Bash", "tool_input": {"command": "touch sub"}});
    claude.send("PreToolUse", step.clone());
    world.sh("touch sub");
    claude.send("PostToolUse", step);
    claude.turn("<task-notification>done</task-notification>", &["touch after"]);
    world.sh("retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "f first");
}

fn the_agent_s_own_ids_tell_turns_apart_without_a_hook_for_prompts() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    for (turn, file) in [("1", "one"), ("2", "two"), ("2", "three")] {
        let step = json!({"prompt_id": turn, "tool_name": "Bash", "tool_input": {"command": file}});
        claude.send("PreToolUse", step.clone());
        world.sh(&format!("touch {file}"));
        claude.send("PostToolUse", step);
    }
    world.sh("retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "f one");
}

fn a_damaged_record_of_activity_loses_no_checkpoint() {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.turn("One", &["touch one"]);
    world.sh("truncate -s 9 $RETAKE_HOME/plans/*/hook-activity");
    claude.turn("Two", &["touch two"]);
    assert_eq!(history(&world), ["agent: one", "agent: two"]);
    world.sh("retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "f one");
}

fn gemini_and_cursor_have_turns_too() {
    for (agent, settings, names) in [
        (
            "gemini",
            ".gemini/settings.json",
            ["BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"],
        ),
        (
            "cursor",
            ".cursor/hooks.json",
            ["beforeSubmitPrompt", "beforeShellExecution", "afterShellExecution", "stop"],
        ),
    ] {
        let world = World::with(&format!("retake hook install {agent}"));
        for file in ["one", "two"] {
            let mut event = match agent {
                "gemini" => json!({
                    "session_id": "s", "cwd": world.project,
                    "tool_name": "run_shell_command", "tool_input": {"command": file},
                }),
                _ => json!({
                    "conversation_id": "s", "generation_id": file,
                    "workspace_roots": [world.project], "command": file,
                }),
            };
            event["prompt"] = format!("Make {file}").into();
            for (name, work) in names.iter().zip([":", &format!("touch {file}"), "touch mine", ":"])
            {
                event["hook_event_name"] = json!(name);
                let hook = word(&crate::agents::hook(&world, settings, name));
                world.sh(&format!("printf %s {} | sh -c {hook}; {work}", word(&event.to_string())));
            }
        }
        let turn = &world.json("retake log --json")["turns"][1];
        assert_eq!([&turn["agent"], &turn["prompt"]], [agent, "Make two"]);
        world.sh("retake undo --turn");
        assert_eq!(world.sh("ls | xargs"), "mine one");
    }
}

fn a_prompt_cuts_a_step_short_unless_it_is_queued() {
    for (second_id, left) in [("one", "f"), ("two", "f later")] {
        let world = hooked("");
        let claude = Session::claude(&world, "a");
        claude.send("UserPromptSubmit", json!({"prompt": "Build it", "prompt_id": "one"}));
        let step =
            json!({"tool_name": "Bash", "tool_input": {"command": "make"}, "prompt_id": "one"});
        claude.send("PreToolUse", step.clone());
        world.sh("touch early");
        claude.send("UserPromptSubmit", json!({"prompt": "And test it", "prompt_id": second_id}));
        world.sh("touch later");
        if second_id == "one" {
            claude.send("PostToolUse", step);
        }
        world.sh("retake undo --turn");
        assert_eq!(world.sh("ls | xargs"), left, "{second_id}");
    }
}

fn a_subagent_of_copilot_works_in_its_parents_turn() {
    let world = hooked("");
    let send = |session: &str, point: &str, name: &str, mut event: serde_json::Value| {
        event["agent"] = "copilot".into();
        event["session_id"] = session.into();
        event["hook_event_name"] = name.into();
        world.sh(&format!(
            "printf %s {} | retake hook {point}",
            crate::support::word(&event.to_string())
        ));
    };
    let parent = "0b6c1a52-7d1e-4c0a-9d55-3f1f6f1d2a10";
    let step = json!({"tool_name": "bash", "tool_input": {"command": "touch made"}});
    send(parent, "pre", "UserPromptSubmit", json!({"prompt": "Delegate it"}));
    send("call_1", "pre", "UserPromptSubmit", json!({"prompt": "Make a file", "turn_id": "own"}));
    send("call_1", "pre", "PreToolUse", step.clone());
    world.sh("touch made");
    send("call_1", "post", "PostToolUse", step);
    send(parent, "post", "Stop", json!({}));
    world.run("retake undo --turn").exits(0).says("Delegate it").says("D made");
}

fn a_patch_of_many_files_outside_names_only_the_first() {
    let world = hooked("");
    let files: String = (0..2001).map(|n| format!("*** Add File: /no/such/{n}\n+x\n")).collect();
    let event = json!({
        "hook_event_name": "PreToolUse", "tool_name": "apply_patch",
        "tool_input": {"command": format!("*** Begin Patch\n{files}*** End Patch")},
    });
    std::fs::write(world.root.join("event"), event.to_string()).unwrap();
    world
        .run("retake hook pre < $ROOT/event")
        .exits(0)
        .says("No plan saves /no/such/0")
        .says("The same goes for 1995 more")
        .says("only for the first 2000 files");
}
