//! The hooks, run as each agent runs them: from its settings, with its events.

use std::fs;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::{Output, World, text, word};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        the_log_reads_as_each_agent_s_history,
        reverting_a_step_keeps_the_user_s_edits,
        repeated_concurrent_and_strange_events_do_no_harm,
        a_failure_is_told_and_blocks_only_if_required,
        rolling_back_never_removes_the_hook,
        automatic_labels_do_not_stop_retention,
        it_works_inside_run,
        any_other_tool_can_use_it,
        a_hook_that_was_moved_or_edited_stays_and_all_else_goes_back,
        what_cannot_be_saved_beside_the_plan_is_told_and_does_not_block,
        a_step_outside_the_plan_is_saved_by_another_or_told_of,
        a_hook_stays_behind_symlinks_and_stays_required,
        another_program_s_hook_is_undone_like_any_edit,
        it_follows_the_project_when_the_shell_leaves,
        gemini_is_blocked_in_its_own_way_and_only_if_required,
        cursor_hears_before_the_next_step_what_it_cannot_after_one,
    ]
}

const CLAUDE: &str = ".claude/settings.local.json";

/// The command that `settings` have for an event.
pub(crate) fn hook(world: &World, settings: &str, event: &str) -> String {
    let settings: Value =
        serde_json::from_slice(&fs::read(world.project.join(settings)).unwrap()).unwrap();
    let entry = &settings["hooks"][event][0];
    text(if entry["hooks"].is_null() { &entry["command"] } else { &entry["hooks"][0]["command"] })
}

fn fire(world: &World, settings: &str, name: &str, mut event: Value) -> Output {
    event["hook_event_name"] = name.into();
    world.run(&format!(
        "printf %s {} | sh -c {}",
        word(&event.to_string()),
        word(&hook(world, settings, name))
    ))
}

fn bash(world: &World, command: &str) {
    let event = json!({"session_id": "s", "cwd": world.project, "tool_name": "Bash", "tool_input": {"command": command}});
    assert_eq!(fire(world, CLAUDE, "PreToolUse", event.clone()).exits(0).json(), json!({}));
    world.sh(command);
    fire(world, CLAUDE, "PostToolUse", event).exits(0);
}

/// The labels after the base, apart from those of prompts.
pub(super) fn labels(world: &World) -> Vec<String> {
    let log = world.json("retake log --json");
    log["checkpoints"].as_array().unwrap()[1..]
        .iter()
        .map(|checkpoint| checkpoint["label"].as_str().unwrap_or("-").to_owned())
        .filter(|label| !label.starts_with("prompt: "))
        .collect()
}

fn the_log_reads_as_each_agent_s_history() {
    let patch = "*** Begin Patch\n*** Update File: f\n@@\n-a\n+b\n*** Add File: g\n*** End Patch";
    for (agent, settings, [pre, post], event, label) in [
        (
            "claude",
            CLAUDE,
            ["PreToolUse", "PostToolUse"],
            json!({"tool_name": "Write", "tool_input": {"file_path": "$/f"}}),
            "Write: f",
        ),
        (
            "claude",
            CLAUDE,
            ["PreToolUse", "PostToolUseFailure"],
            json!({"tool_name": "Bash", "tool_input": {"command": "make\n  all"}}),
            "Bash: make all",
        ),
        (
            "codex",
            ".codex/hooks.json",
            ["PreToolUse", "PostToolUse"],
            json!({"tool_name": "apply_patch", "tool_input": {"command": patch}}),
            "apply_patch: f, g",
        ),
        (
            "gemini",
            ".gemini/settings.json",
            ["BeforeTool", "AfterTool"],
            json!({"tool_name": "run_shell_command", "tool_input": {"command": "make"}}),
            "run_shell_command: make",
        ),
        (
            "cursor",
            ".cursor/hooks.json",
            ["beforeShellExecution", "afterShellExecution"],
            json!({"workspace_roots": ["$"], "command": "make"}),
            "Shell: make",
        ),
        (
            "cursor",
            ".cursor/hooks.json",
            ["afterFileEdit", "afterFileEdit"],
            json!({"workspace_roots": ["/nowhere", "$"], "file_path": "$/f"}),
            "Edit: f",
        ),
    ] {
        let world = World::with(&format!("echo 0 > f; retake hook install {agent}"));
        let event: Value =
            serde_json::from_str(&event.to_string().replace('$', world.project.to_str().unwrap()))
                .unwrap();
        for round in 1..=2 {
            fire(&world, settings, pre, event.clone()).exits(0);
            world.sh("echo 1 > f");
            assert_eq!(fire(&world, settings, post, event.clone()).exits(0).json(), json!({}));
            assert_eq!(labels(&world), [label], "in round {round}");
        }
        assert_eq!(world.sh("retake undo >&2; cat f"), "0");
    }
}

fn reverting_a_step_keeps_the_user_s_edits() {
    let world = World::with("seq 9 > f; echo secret > .env; retake hook install claude");
    world.configure_git();
    bash(&world, "git init -q; git add f; git commit -qm start");
    world.sh("sed -i s/1/mine/ f");
    bash(&world, "rm .env; sed -i s/5/five/ f");
    bash(&world, "touch f; git status");
    world.sh("sed -i s/9/later/ f");
    assert_eq!(
        labels(&world)[1..],
        ["before Bash: rm .env; sed -i s/5/five/ f", "Bash: rm .env; sed -i s/5/five/ f"]
    );
    assert_eq!(
        world.sh("retake revert 'Bash: rm .env; sed -i s/5/five/ f' >&2; cat .env f | xargs"),
        "secret mine 2 3 4 5 6 7 8 later"
    );
}

fn repeated_concurrent_and_strange_events_do_no_harm() {
    let world = World::with("echo 0 > f");
    let at_once = |moment: &str| {
        world.sh(&format!(r#"for n in 1 2 3 4 5 6; do echo '{{"tool_name": "Bash", "new": [1]}}' | retake hook {moment} --require & all="$all $!"; done
            for process in $all; do wait $process; done"#))
    };
    at_once("pre");
    world.sh("echo 1 > f");
    at_once("post");
    assert_eq!(
        (labels(&world), world.sh("retake plan list | wc -l")),
        (vec!["Bash".to_owned()], "2".to_owned())
    );
    let long = format!(
        r#"{{"tool_name": "Bash", "tool_input": {{"command": "\u001b[2J{}"}}}}"#,
        "é".repeat(9000)
    );
    for (number, event) in [
        "",
        "not json",
        "[]",
        r#"{"tool_name": 7, "cwd": {}, "tool_input": "x"}"#,
        r#"{"tool_name": "base"}"#,
        &long,
    ]
    .iter()
    .enumerate()
    {
        world.sh(&format!(
            "echo {number} >> f; printf %s {} | retake hook post --require",
            word(event)
        ));
    }
    assert_eq!(labels(&world)[1..6], ["a step", "a step", "a step", "a step", "the tool `base`"]);
    assert!(labels(&world)[6].ends_with("é…") && !world.sh("retake log").contains('\u{1b}'));
    world.run("retake hook pre --from-a-later-version").exits(1);
}

fn a_failure_is_told_and_blocks_only_if_required() {
    let world = World::new(crate::support::User::Ordinary, None);
    world.sh("retake hook install claude; retake hook install cursor --require; echo x > locked; chmod 0 locked");
    let told = fire(&world, CLAUDE, "PreToolUse", json!({})).exits(0).json();
    assert!(
        text(&told["systemMessage"]).starts_with("retake made no checkpoint: cannot read"),
        "{told}"
    );
    let event = json!({"workspace_roots": [world.project]});
    assert_eq!(
        fire(&world, ".cursor/hooks.json", "beforeShellExecution", event.clone())
            .exits(2)
            .says("locked")
            .json()["permission"],
        "deny"
    );
    assert_eq!(
        fire(&world, ".cursor/hooks.json", "beforeSubmitPrompt", event.clone()).exits(2).json()["continue"],
        false
    );
    fire(&world, ".cursor/hooks.json", "afterFileEdit", event).exits(0).says("user_message");
    world.run("RETAKE_HOME=/proc/none retake hook pre").exits(0).says("systemMessage");
    world
        .run("rm locked; echo '[broken' > retake.toml; retake hook post --require")
        .exits(0)
        .says("retake.toml, line 1");
    assert_eq!(labels(&world).last().unwrap(), "a step");
}

fn rolling_back_never_removes_the_hook() {
    let world = World::with("echo 0 > f; retake checkpoint; mkdir .claude; echo '{\"model\": \"m\"}' > .claude/settings.local.json
        echo 1 > f; retake checkpoint -m without; retake hook install claude");
    let installed = world.sh(&format!("cat {CLAUDE}"));
    world.sh("echo 2 > f; retake hook post; rm -r .claude f; retake undo");
    for command in [
        "undo",
        "undo",
        "rollback without",
        "rollback base",
        "plan discard $(retake plan list | awk 'NR == 2 { print $1 }') --yes",
    ] {
        assert_eq!(
            world.sh(&format!("retake {command} >&2; cat {CLAUDE}")),
            installed,
            "after {command}"
        );
    }
    assert_eq!(world.sh("cat f"), "0");
}

fn automatic_labels_do_not_stop_retention() {
    let world = World::with("retake hook install claude; retake checkpoint -m mine");
    (1..=3).for_each(|number| bash(&world, &format!("touch {number}")));
    world.sh("RETAKE_RETENTION_CHECKPOINTS=1 retake gc");
    assert_eq!(labels(&world), ["mine", "Bash: touch 3"]);
}

fn it_works_inside_run() {
    let world = World::with("echo 0 > f; retake hook install claude");
    world.require("--strict");
    let agent = r#"for n in 1 2; do event="{\"cwd\": \"$PWD\", \"tool_name\": \"Edit$n\"}"
        echo $event | retake hook pre --require; echo $n > f; echo $event | retake hook post --require; done; retake undo"#;
    world.sh(&format!("retake run --name p --strict -- sh -ec {}", word(agent)));
    assert_eq!(
        (labels(&world).len(), world.sh("cat f $(retake plan path p)/f")),
        (0, "0\n1".to_owned())
    );
    world.run("retake plan log p").says("Edit1").says("Edit2");
}

fn any_other_tool_can_use_it() {
    let world = World::with("retake hook pre -m format; echo 1 > f; retake hook post -m format");
    assert_eq!(labels(&world), ["format"]);
    world.run("cd $HOME; retake hook pre --require").exits(2).says("no plan covers");
}

fn it_follows_the_project_when_the_shell_leaves() {
    let world = World::with(
        "retake hook install claude; mkdir $ROOT/elsewhere; touch f; cd $ROOT/elsewhere
        echo \"{\\\"cwd\\\": \\\"$PWD\\\"}\" | CLAUDE_PROJECT_DIR=$PROJECT retake hook post",
    );
    assert_eq!((labels(&world).len(), world.sh("retake plan list | wc -l")), (1, "2".to_owned()));
}

fn a_step_outside_the_plan_is_saved_by_another_or_told_of() {
    let world = World::with("mkdir $ROOT/other; retake hook install claude");
    let pre = r#"echo '{"tool_name": "Write", "tool_input": {"file_path": "'$ROOT'/other/p"}}' | retake hook pre"#;
    let answer = world.json(pre);
    assert!(text(&answer["systemMessage"]).contains("/other/p, so retake cannot undo"), "{answer}");
    world.sh("cd $ROOT/other; retake checkpoint; echo precious > p");
    assert_eq!(world.json(pre), json!({}));
    assert_eq!(world.sh("cd $ROOT/other; rm p; retake undo >&2; cat p"), "precious");

    world.sh("retake run $ROOT/other --keep -- sh -c 'cd $PROJECT; echo mine > f; retake hook pre -m rm; rm f'");
    assert_eq!(world.sh("retake undo >&2; cat f"), "mine");
}

fn a_hook_stays_behind_symlinks_and_stays_required() {
    for link in [
        "mkdir real; ln -s real .claude",
        "mkdir .claude; echo {} > shared; ln -s ../shared .claude/settings.local.json",
        "mkdir real; ln -s $PROJECT/./real .claude",
    ] {
        let world = World::with(&format!("retake checkpoint; {link}; retake checkpoint -m linked"));
        world.sh("retake hook install claude; retake checkpoint -m plain; retake hook install claude --require");
        for checkpoint in ["plain", "linked", "base"] {
            world.run(&format!("retake rollback {checkpoint}")).exits(0).says("retake's hook");
            assert_eq!(world.sh(&format!("grep -c 'pre --require' {CLAUDE}")), "1");
        }
    }
}

fn another_program_s_hook_is_undone_like_any_edit() {
    let world = World::with(&format!("mkdir .claude; echo {{}} > {CLAUDE}; retake checkpoint"));
    world.sh(&format!(r#"echo '{{"command": "./run hook pre-commit"}}' > {CLAUDE}; retake undo"#));
    assert_eq!(world.sh(&format!("cat {CLAUDE}")), "{}");
}

fn a_hook_that_was_moved_or_edited_stays_and_all_else_goes_back() {
    for (before, change) in [
        ("mkdir .claude; touch .claude/notes", "mv .claude real; ln -s real .claude"),
        ("mkdir .claude; touch .claude/notes", "mv .claude $ROOT/dot; ln -s $ROOT/dot .claude"),
        ("touch notes", "mkdir ../dot; ln -s ../dot .claude"),
    ] {
        let world = World::with(&format!(
            "{before}; retake checkpoint; {change}; retake hook install claude"
        ));
        world.sh(&format!(r#"sed -i 's|hook pre"|hook pre 2>/dev/null"|' {CLAUDE}"#));
        world.run("retake rollback base").exits(0).says("retake's hook");
        assert_eq!(
            world.sh(&format!("grep -c 'hook pre' {CLAUDE}; find . -name notes | wc -l")),
            "2\n1"
        );
    }
}

fn what_cannot_be_saved_beside_the_plan_is_told_and_does_not_block() {
    let world = World::with(
        r#"mkdir src $ROOT/gone $ROOT/replaced; printf '[[resource]]\nlocation = "src"' > retake.toml; retake hook install codex --require
        cd $ROOT/gone; retake checkpoint; cd $ROOT/replaced; echo 1 > old; retake checkpoint; cd
        rmdir $ROOT/gone; mv $ROOT/replaced $ROOT/moved; mkdir $ROOT/replaced; echo 2 > $ROOT/replaced/f"#,
    );
    let patch = "*** Add File: src/a\n*** Add File: beside\n*** Add File: ../gone/f\n*** Update File: ../replaced/f";
    let event =
        json!({"cwd": world.project, "tool_name": "apply_patch", "tool_input": {"command": patch}});
    let told = fire(&world, ".codex/hooks.json", "PreToolUse", event).exits(0);
    let told = told.says("/beside, so retake cannot undo").says("/replaced/f");
    // That a project is missing is a state like any other.
    assert!(!told.stdout.contains("src/a") && !told.stdout.contains("gone/f"), "{told}");
}

/// Why Gemini CLI would not run the tool. It takes JSON at its word, whatever the exit code. Other
/// text blocks under any code above 1, and silence never does.
fn gemini_s_refusal(output: &Output) -> Option<String> {
    let said = [&output.stdout, &output.stderr].into_iter().find(|said| !said.trim().is_empty())?;
    match serde_json::from_str::<Value>(said) {
        Ok(answer) => (answer["decision"] == "deny").then(|| text(&answer["reason"])),
        Err(_) => (output.code > Some(1)).then(|| said.clone()),
    }
}

fn gemini_is_blocked_in_its_own_way_and_only_if_required() {
    const SETTINGS: &str = ".gemini/settings.json";
    for flag in ["", "--require"] {
        let mut world = World::with(&format!(
            "mkdir $ROOT/bin; cp $(command -v retake) $ROOT/bin; $ROOT/bin/retake hook install gemini {flag}"
        ));
        world.variables.push(("PATH", "/usr/bin:/bin".to_owned()));
        assert_eq!(fire(&world, SETTINGS, "BeforeTool", json!({})).exits(0).json(), json!({}));
        for damage in [
            "rm -r $RETAKE_HOME; touch $RETAKE_HOME",
            "rm $ROOT/bin/retake",
            "printf '#!/bin/sh\\nexit 70' > $ROOT/bin/retake; chmod +x $ROOT/bin/retake",
        ] {
            world.sh(damage);
            let before = fire(&world, SETTINGS, "BeforeTool", json!({}));
            match gemini_s_refusal(&before) {
                Some(reason) => assert!(
                    flag == "--require" && reason.contains("made no checkpoint"),
                    "{before}"
                ),
                None => assert_eq!(flag, "", "{before}"),
            }
            assert_eq!(gemini_s_refusal(&fire(&world, SETTINGS, "AfterTool", json!({}))), None);
        }
    }
}

fn cursor_hears_before_the_next_step_what_it_cannot_after_one() {
    let world = World::with("mkdir $ROOT/assets; retake hook install cursor");
    let fire = |name| {
        fire(&world, ".cursor/hooks.json", name, json!({"workspace_roots": [world.project]}))
            .exits(0)
            .json()
    };
    world.sh(r#"printf '[[resource]]\nlocation = "%s"\n' . ../assets > retake.toml"#);
    assert_eq!(fire("afterShellExecution"), json!({}));
    world.sh("rm retake.toml");
    assert!(text(&fire("beforeShellExecution")["user_message"]).contains("`assets` has joined"));
    assert_eq!(fire("beforeShellExecution"), json!({}));
}
