//! Turns under the real Claude Code, Codex and Copilot CLI.

use std::fs;

use libtest_mimic::Trial;
use serde_json::json;

use super::{
    offline::Agent,
    real_agents::{edit, repository},
    scripted_model::Call,
};
use crate::{
    support::{World, test},
    turns::history,
};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        copilot_is_blocked_only_if_required,
        what_codex_types_into_a_running_command_is_its_work,
    ];
    #[cfg(feature = "git")]
    tests.extend(tests![copilot_reads_claude_s_settings_too_and_nothing_counts_twice]);
    for agent in [Agent::Claude, Agent::Codex, Agent::Copilot] {
        let name = |test: &str| format!("{}::{test}::{}", module_path!(), agent.name());
        tests.push(test(&name("turns_go_back"), move || turns_go_back(agent)));
        tests.push(test(&name("an_interrupted_turn"), move || an_interrupted_turn(agent)));
    }
    tests
}

fn hooked(agent: Agent) -> World {
    repository(&format!("retake hook install {}", agent.name()))
}

fn turns_go_back(agent: Agent) {
    let world = hooked(agent);
    agent.run(&world, &[agent.shell("touch first")]);
    let mut calls = edit(agent, &world, "sub/f");
    calls.extend([agent.shell("ls"), agent.shell("sed -i s/9/nine/ sub/f; touch second")]);
    let last = calls.len() - 1;
    let file = world.project.join("sub/f");
    agent.run_beside(&world, &calls, |call| {
        if call == last {
            fs::write(&file, fs::read_to_string(&file).unwrap().replace('1', "mine")).unwrap();
        }
    });
    world.sh("touch later");

    let turns = world.json("retake log --json")["turns"].clone();
    assert_eq!([&turns[1]["agent"], &turns[1]["prompt"]], [agent.name(), "Go."]);
    assert_ne!(turns[0]["session_id"], turns[1]["session_id"]);
    let state = || world.sh("(ls; cat sub/f) | xargs");
    world.sh("retake undo --turn");
    assert_eq!(state(), "first later sub mine 2 3 4 5 6 7 8 9");
    world.sh("retake undo --turn");
    assert_eq!(state(), "later sub mine 2 3 4 5 6 7 8 9");
    world.sh("retake redo; retake redo");
    assert_eq!(state(), "first later second sub mine 2 3 4 five 6 7 8 nine");
}

fn an_interrupted_turn(agent: Agent) {
    let world = hooked(agent);
    let press_ctrl_c = "env --default-signal=INT AGENT & agent=$!
        timeout 200 sh -c 'until test -e half; do sleep 0.1; done'; kill -INT $agent; wait $agent";
    let slow =
        agent.shell("touch half; for n in $(seq 600); do test -e mine && exit; sleep 0.1; done");
    agent.converse(&world, press_ctrl_c, &[agent.shell("touch whole"), slow], |_| {});
    world.sh("touch mine; retake undo --turn");
    assert_eq!(world.sh("ls | xargs"), "mine sub");
}

#[cfg(feature = "git")]
fn copilot_reads_claude_s_settings_too_and_nothing_counts_twice() {
    let world = repository("retake hook install claude; retake hook install copilot");
    Agent::Copilot.run(&world, &[Agent::Copilot.shell("touch made")]);
    assert_eq!(history(&world), ["user: .github/hooks/retake.json", "agent: made"]);
    let turns = world.json("retake log --json")["turns"].clone();
    assert_eq!((turns.as_array().unwrap().len(), &turns[0]["agent"]), (1, &json!("copilot")));
}

fn copilot_is_blocked_only_if_required() {
    let world = repository("retake hook install copilot --require; touch $ROOT/file");
    let (script, calls) =
        ("RETAKE_HOME=$ROOT/file/state AGENT", [Agent::Copilot.shell("touch made")]);
    let results = Agent::Copilot.run_as(&world, script, &calls).results;
    assert!(results[0].contains("retake made no checkpoint"), "{results:?}");
    assert_eq!(world.sh("ls"), "sub");
    world.sh("retake hook install copilot");
    Agent::Copilot.run_as(&world, script, &calls);
    assert_eq!(world.sh("ls"), "made\nsub");
}

fn what_codex_types_into_a_running_command_is_its_work() {
    let world = hooked(Agent::Codex);
    let start = json!({"cmd": "read name; touch $name", "tty": true, "yield_time_ms": 250});
    let typing = json!({"session_id": "SESSION", "chars": "typed\n", "yield_time_ms": 30_000});
    let calls =
        [Call { tool: "exec_command", input: start }, Call { tool: "write_stdin", input: typing }];
    Agent::Codex.run(&world, &calls);
    assert_eq!(history(&world), ["agent: typed"]);
}
