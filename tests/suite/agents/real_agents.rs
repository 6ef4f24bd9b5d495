//! Hooks and the MCP server under the real Claude Code and Codex.

use libtest_mimic::Trial;
use serde_json::json;

use super::{hooks::labels, offline::Agent, scripted_model::Call};
use crate::support::{World, test, word};

pub(super) fn tests() -> Vec<Trial> {
    macro_rules! for_both {
        ($($function:ident),* $(,)?) => {
            [Agent::Claude, Agent::Codex].into_iter().flat_map(|agent| [$({
                let name = concat!(module_path!(), "::", stringify!($function));
                test(&format!("{name}::{}", agent.name()), move || $function(agent))
            }),*])
        };
    }
    let mut tests = tests![
        codex_saves_its_project_wherever_a_command_runs,
        claude_shows_notices,
        claude_edits_in_place_while_the_rest_is_captured,
        a_worktree_that_claude_removes_comes_back,
    ];
    #[cfg(feature = "mcp")]
    tests.extend(tests![claude_uses_the_mcp_server]);
    tests.extend(for_both![
        steps_are_labelled_reverted_and_undone,
        require_blocks_and_only_require,
        require_blocks_when_retake_is_missing_or_dies_in_silence,
        the_hook_fires_from_a_subfolder_with_no_retake_in_path,
        the_hook_fires_in_a_linked_worktree_until_it_is_uninstalled,
        hooks_of_the_first_release_fire_and_block,
        inside_run_the_hook_saves_the_sandbox,
        under_capture_the_home_is_spared_and_the_session_stays,
    ]);
    tests
}

/// A repository with the lines 1 to 9 in `sub/f`, after `setup`.
pub(super) fn repository(setup: &str) -> World {
    let world = World::with("");
    world.configure_git();
    world.sh("mkdir sub; seq 9 > sub/f; git init -q; git add .; git commit -qm start");
    world.sh(setup);
    world
}

/// The calls that put `five` in place of `5` in the project's `sub/f`, which is `relative` to
/// where the agent was started.
pub(super) fn edit(agent: Agent, world: &World, relative: &str) -> Vec<Call> {
    let file = world.project.join("sub/f");
    let patch =
        format!("*** Begin Patch\n*** Update File: {relative}\n@@\n-5\n+five\n*** End Patch");
    match agent {
        Agent::Claude => vec![
            Call { tool: "Read", input: json!({"file_path": file}) },
            Call {
                tool: "Edit",
                input: json!({"file_path": file, "old_string": "5", "new_string": "five"}),
            },
        ],
        Agent::Codex => vec![Call { tool: "apply_patch", input: patch.into() }],
        Agent::Copilot => {
            vec![Call {
                tool: "edit",
                input: json!({"path": file, "old_str": "5", "new_str": "five"}),
            }]
        }
    }
}

fn label_of_edit(agent: Agent) -> &'static str {
    match agent {
        Agent::Claude | Agent::Copilot => "Edit: sub/f",
        Agent::Codex => "apply_patch: sub/f",
    }
}

fn steps_are_labelled_reverted_and_undone(agent: Agent) {
    let world = repository(&format!("echo secret > .env; retake hook install {}", agent.name()));
    world.sh("sed -i s/1/mine/ sub/f");
    let mut calls = edit(agent, &world, "sub/f");
    calls.extend(["sed -i s/9/nine/ sub/f", "ls", "rm .env; false"].map(|line| agent.shell(line)));
    agent.run(&world, &calls);
    let edit = label_of_edit(agent);
    assert_eq!(
        labels(&world),
        ["before a prompt", edit, "Bash: sed -i s/9/nine/ sub/f", "Bash: rm .env; false"]
    );
    assert_eq!(
        world.sh("retake undo >&2; cat .env sub/f | xargs"),
        "secret mine 2 3 4 five 6 7 8 nine"
    );
    world.sh(&format!("retake revert {}", word(edit)));
    assert_eq!(world.sh("xargs < sub/f"), "mine 2 3 4 5 6 7 8 nine");
}

/// A state directory that cannot be opened.
const WITHOUT_STATE: &str = "touch $ROOT/file; RETAKE_HOME=$ROOT/file/state AGENT";

fn require_blocks_and_only_require(agent: Agent) {
    let world = repository(&format!("retake hook install {} --require", agent.name()));
    let mut calls = edit(agent, &world, "sub/f");
    calls.push(agent.shell("touch made"));
    let results = agent.run_as(&world, WITHOUT_STATE, &calls).results;
    for result in results.iter().rev().take(2) {
        assert!(result.contains("retake made no checkpoint: cannot"), "{result}");
    }
    assert_eq!(world.sh("ls; xargs < sub/f"), "sub\n1 2 3 4 5 6 7 8 9");

    world.sh(&format!("retake hook install {}", agent.name()));
    agent.run_as(&world, WITHOUT_STATE, &calls);
    assert_eq!(world.sh("ls; xargs < sub/f"), "made\nsub\n1 2 3 4 five 6 7 8 9");
}

fn require_blocks_when_retake_is_missing_or_dies_in_silence(agent: Agent) {
    let world = repository(&format!(
        "mkdir $ROOT/bin; cp $(command -v retake) $ROOT/bin; $ROOT/bin/retake hook install {} --require",
        agent.name()
    ));
    for damage in [
        "rm $ROOT/bin/retake",
        "printf '#!/bin/sh\\nexit 70' > $ROOT/bin/retake; chmod +x $ROOT/bin/retake",
    ] {
        world.sh(damage);
        let results =
            agent.run_as(&world, "PATH=/usr/bin:/bin AGENT", &[agent.shell("touch made")]).results;
        assert!(results[0].contains("retake made no checkpoint"), "{results:?}");
        assert_eq!(world.sh("ls"), "sub");
    }
}

fn the_hook_fires_from_a_subfolder_with_no_retake_in_path(agent: Agent) {
    let world = repository(&format!("retake hook install {} --require", agent.name()));
    let mut calls = edit(agent, &world, "f");
    calls.push(agent.shell("touch made"));
    agent.run_as(&world, "cd sub; PATH=/usr/bin:/bin AGENT", &calls);
    assert_eq!(labels(&world), [label_of_edit(agent), "Bash: touch made"]);
    assert_eq!(world.sh("ls sub"), "f\nmade");
}

fn the_hook_fires_in_a_linked_worktree_until_it_is_uninstalled(agent: Agent) {
    let name = agent.name();
    let world = repository(&format!(
        "git worktree add -q ../linked; cd ../linked; retake hook install {name}"
    ));
    agent.run_as(&world, "cd ../linked; AGENT", &[agent.shell("touch top")]);
    agent.run_as(&world, "cd ../linked/sub; AGENT", &[agent.shell("touch below")]);
    let log = "cd ../linked; retake log";
    let steps = world.run(log).says("Bash: touch top").says("Bash: touch below").stdout;
    assert_eq!(steps.lines().count(), 5, "{steps}");

    world.sh(&format!("cd ../linked; retake hook uninstall {name}"));
    assert_eq!(world.sh("ls -A; git status --short"), ".git\nsub");
    agent.run_as(&world, "cd ../linked; AGENT", &[agent.shell("touch unsaved")]);
    assert_eq!(world.sh(log), steps.trim_end());
}

fn hooks_of_the_first_release_fire_and_block(agent: Agent) {
    let world = repository("retake checkpoint");
    super::settings::write_as_the_first_release(&world, agent.name());
    agent.run(&world, &[agent.shell("touch made")]);
    assert_eq!(labels(&world), ["before Bash: touch made", "Bash: touch made"]);
    agent.run_as(&world, WITHOUT_STATE, &[agent.shell("touch blocked")]);
    assert_eq!(world.sh("ls"), "made\nsub");
}

fn inside_run_the_hook_saves_the_sandbox(agent: Agent) {
    let world = repository(&format!("retake hook install {} --require", agent.name()));
    world.require("confinement");
    let strategies = [
        "filesystem_copy",
        #[cfg(feature = "git")]
        "git_worktree",
    ];
    for strategy in strategies {
        let script = format!("retake run --keep --name {strategy} --strategy {strategy} -- AGENT");
        agent.run_as(&world, &script, &[agent.shell("touch made")]);
        world.run(&format!("retake plan log {strategy}")).says("Bash: touch made");
    }
    assert_eq!(world.sh("ls"), "sub");
    assert_eq!(labels(&world).len(), 0);
}

fn under_capture_the_home_is_spared_and_the_session_stays(agent: Agent) {
    let world = repository(&format!("retake hook install {} --require", agent.name()));
    world.require("confinement");
    let script = "retake run --outside capture --keep --name p -- AGENT";
    agent.run_as(&world, script, &[agent.shell("touch made; touch ~/tool")]);
    world.run("retake plan log p").says("Bash: touch made");
    let mut changes = world.diff();
    changes.retain(|change| !change.contains("/.cache/"));
    let tool = format!("added {}/tool", world.root.display());
    // Codex's own sandbox works there, and keeps it out of the home.
    let expected =
        if agent == Agent::Claude { vec!["added made", &tool] } else { vec!["added made"] };
    assert_eq!(changes, expected);

    world.plan("discard", "");
    let sessions = format!("grep -rl --include '*.jsonl' 'touch made' ~/.{} | wc -l", agent.name());
    assert_eq!(world.sh(&format!("test ! -e ~/tool; ls; {sessions}")), "sub\n1");
}

fn claude_edits_in_place_while_the_rest_is_captured() {
    let world = repository("echo mine > ~/notes");
    world.require("confinement");
    let mut calls = edit(Agent::Claude, &world, "sub/f");
    calls.push(Agent::Claude.shell("rm ~/notes"));
    let script = "retake run --in-place --outside capture --keep --name p -- AGENT";
    Agent::Claude.run_as(&world, script, &calls);
    assert_eq!(world.sh("cat ~/notes sub/f | xargs"), "mine 1 2 3 4 five 6 7 8 9");
    assert!(world.diff().contains(&format!("deleted {}/notes", world.root.display())));
    assert!(world.json("cat ~/.claude.json").is_object());
}

fn codex_saves_its_project_wherever_a_command_runs() {
    let world = repository(
        "retake hook install codex; mkdir $ROOT/other; cd $ROOT/other; retake checkpoint; touch mine",
    );
    let input = json!({"cmd": "touch ../project/made", "workdir": world.root.join("other")});
    Agent::Codex.run(&world, &[Call { tool: "exec_command", input }]);
    assert_eq!(labels(&world), ["Bash: touch ../project/made"]);
    world.run("cd $ROOT/other; retake log").says("before Bash: touch");
}

fn claude_shows_notices() {
    let world = repository("mkdir $ROOT/assets; retake hook install claude");
    let add = r#"printf '[[resource]]\nlocation = "%s"\n' . ../assets > retake.toml"#;
    let write = json!({"file_path": world.root.join("outside"), "content": "x"});
    let calls = [Call { tool: "Write", input: write }, Agent::Claude.shell(add)];
    Agent::Claude
        .run(&world, &calls)
        .output
        .says("PreToolUse:Write says: No plan saves")
        .says("PostToolUse:Bash says: `assets` has joined");
}

fn a_worktree_that_claude_removes_comes_back() {
    let world = repository("retake hook install claude");
    let remove = json!({"action": "remove", "discard_changes": true});
    let calls = [
        Call { tool: "EnterWorktree", input: json!({"name": "side"}) },
        Agent::Claude.shell("echo work > draft"),
        Call { tool: "ExitWorktree", input: remove },
    ];
    Agent::Claude.run(&world, &calls);
    assert_eq!(labels(&world), ["EnterWorktree", "Bash: echo work > draft", "ExitWorktree"]);
    assert_eq!(world.sh("retake undo >&2; cat .claude/worktrees/side/draft"), "work");
}

#[cfg(feature = "mcp")]
fn claude_uses_the_mcp_server() {
    let world = repository("");
    world.require("--strict");
    let calls = [
        Call { tool: "mcp__retake__new_plan", input: json!({"name": "p"}) },
        Call { tool: "mcp__retake__exec", input: json!({"plan": "p", "command": "rm sub/f"}) },
        Call { tool: "mcp__retake__rollback", input: json!({"plan": "p", "checkpoint": "typo"}) },
        Call { tool: "mcp__retake__rollback", input: json!({"plan": "p", "checkpoint": "base"}) },
    ];
    let servers = json!({"mcpServers": {"retake": {"command": "retake", "args": ["mcp"]}}});
    let script = format!("AGENT --mcp-config {}", word(&servers.to_string()));
    let results = Agent::Claude.run_as(&world, &script, &calls).results;
    let parsed = |index: usize| -> serde_json::Value {
        let mut values = serde_json::Deserializer::from_str(&results[index]).into_iter();
        values.next().unwrap().unwrap_or_else(|error| panic!("{error} in {results:?}"))
    };
    assert_eq!(crate::support::changes(&parsed(1)), ["deleted sub/f"]);
    assert_eq!(parsed(2)["error"]["kind"], "not_found");
    assert!(results[2].contains("typo"), "{results:?}");
    assert_eq!(crate::support::changes(&parsed(3)), ["added sub/f"]);
    assert_eq!(world.sh("cat sub/f $(retake plan path p)/sub/f | wc -l"), "18");
}
