//! Installing a hook keeps everything else in an agent's settings.

use std::fs;

use libtest_mimic::Trial;
use serde_json::json;

use super::hooks::{hook, labels};
use crate::support::{World, word};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        each_agent_gets_its_own_form,
        all_else_stays_and_twice_is_once,
        settings_that_make_no_sense_are_left_alone,
        a_symlink_and_a_mode_stay,
        a_directory_behind_a_symlink_stays,
        settings_that_turn_hooks_off_are_pointed_out,
        the_command_finds_retake_where_it_was_or_in_path,
        a_program_with_another_name_is_named_in_full,
        installing_again_upgrades_the_first_release_s_entries,
        uninstalling_leaves_repeated_keys_as_they_are_read,
        settings_that_the_agent_would_not_read_are_pointed_out,
    ]
}

fn each_agent_gets_its_own_form() {
    // A link gives the program a directory that is the same in every run.
    let mut world =
        World::with("mkdir -p .git sub $ROOT/bin; ln -s $(command -v retake) $ROOT/bin");
    world.variables.push(("PATH", format!("{}/bin:/usr/bin:/bin", world.root.display())));
    world.transcript("hook_settings", &[
        "cd sub; retake hook install claude",
        "for agent in codex gemini cursor; do retake hook install $agent --require --json; done; cat .claude/* .codex/* .gemini/* .cursor/*",
        "for agent in claude codex gemini cursor cursor; do retake hook uninstall $agent; done; ls -A",
    ]);
}

const THEIRS: &str = r#"{
    // My notes.
    "zeta": 1.50,
    "permissions": { "allow": ["Bash(ls)"] },
    "hooks": {
        "PreToolUse": [
            { "matcher": "Bash", "hooks": [{ "type": "command", "command": "lint && retake hook pre" }] }
        ],
        "Notification": []
    }
}
"#;

fn all_else_stays_and_twice_is_once() {
    for theirs in [THEIRS.to_owned(), format!("\u{feff}{}", THEIRS.replace('\n', "\r\n"))] {
        let world = World::with(&format!(
            "mkdir .gemini .claude; printf %s {} | tee $ROOT/theirs > .claude/settings.local.json",
            word(&theirs)
        ));
        let state = "stat -c '%i %y' .claude/*; cat .claude/*; retake log | wc -l";
        let once = world.sh(&format!("retake hook install claude >&2; {state}"));
        assert_eq!(world.json("retake hook install claude --json")["changed"], false);
        assert_eq!(world.sh(state), once);
        assert_eq!(world.sh("retake hook install claude --require >&2; grep -c 'PATH.* retake hook pre' .claude/*; grep -c require .claude/*"), "2\n1");
        world.sh("retake hook uninstall claude; cmp .claude/* $ROOT/theirs");
    }
}

fn settings_that_make_no_sense_are_left_alone() {
    for (settings, words) in [
        ("{\"a\": ", "cannot be edited"),
        ("[]", "not an object"),
        ("{\"hooks\": {}, \"hooks\": {}}", "`hooks` twice"),
        (r#"{"hooks": {"PreToolUse": [], "PreToolUse": []}}"#, "`hooks.PreToolUse` twice"),
        (r#"{"hooks": {"Stop": [], "\u0053top": []}}"#, "`hooks.Stop` twice"),
        (r#"{"hooks": {"PreToolUse": [{"hooks": [], "hooks": []}]}}"#, "[].hooks` twice"),
        ("{\"hooks\": 1}", "`hooks` is not"),
        ("{\"hooks\": {\"PostToolUse\": {}}}", "not a list"),
    ] {
        let world =
            World::with(&format!("mkdir .codex; printf %s '{settings}' > .codex/hooks.json"));
        world.run("retake hook install codex").exits(2).says(".codex/hooks.json").says(words);
        assert_eq!(world.sh("cat .codex/hooks.json"), settings);
    }
    let world = World::with("echo 'wrong = 1' > retake.toml");
    world.run("retake hook install codex").exits(2).says("unknown key");
    assert_eq!(world.sh("ls -A"), "retake.toml");
}

fn a_symlink_and_a_mode_stay() {
    let world = World::with(
        "mkdir .gemini; touch $ROOT/shared; chmod 600 $ROOT/shared; ln -s $ROOT/shared .gemini/settings.json; retake hook install gemini",
    );
    assert_eq!(
        world.sh("test -L .gemini/*; stat -c %a $ROOT/shared; grep -c BeforeTool $ROOT/shared"),
        "600\n1"
    );
    assert_eq!(world.sh("retake hook uninstall gemini >&2; cat .gemini/*"), "{}");
}

fn the_command_finds_retake_where_it_was_or_in_path() {
    let folder = r#""$ROOT/my tool's""#;
    // When it is installed, PATH has another retake, this one, or none.
    for path in ["$PATH", &format!("{folder}:$PATH"), "/usr/bin:/bin"] {
        let world = World::with(&format!(
            "mkdir {folder}; cp $(command -v retake) {folder}; PATH={path} {folder}/retake hook install codex"
        ));
        let post = hook(&world, ".codex/hooks.json", "PostToolUse");
        world.sh(&format!("touch a; PATH=/usr/bin:/bin; {post}"));
        world.sh(&format!("touch b; rm -r {folder}; {post}"));
        assert_eq!(labels(&world), ["a step", "a step"]);
        world.sh("retake hook install codex");
        assert_eq!(
            world.sh("grep -c 'hook pre' .codex/*; grep -c 'my tool' .codex/* || true"),
            "2\n0"
        );
    }
}

fn a_program_with_another_name_is_named_in_full() {
    let world = World::with(
        r#"cp $(command -v retake) "$ROOT/retake 2"; "$ROOT/retake 2" hook install codex"#,
    );
    world.run("cat .codex/*").says("/retake 2' hook pre");
    assert_eq!(world.sh("retake hook uninstall codex >&2; ls -A"), "");
}

/// Writes what `hook install AGENT --require` wrote in version 0.1.0, for `claude` or `codex`.
pub(super) fn write_as_the_first_release(world: &World, agent: &str) {
    let (file, matcher) = match agent {
        "claude" => {
            (".claude/settings.local.json", "Bash|Edit|MultiEdit|Write|NotebookEdit|mcp__.*")
        }
        _ => (".codex/hooks.json", "Bash|apply_patch|mcp__.*"),
    };
    let entries = |command| json!([{"matcher": matcher, "hooks": [{"type": "command", "timeout": 600, "command": command}]}]);
    let mut hooks = json!({
        "PreToolUse": entries("retake hook pre --require || exit 2"),
        "PostToolUse": entries("retake hook post"),
    });
    if agent == "claude" {
        hooks["PostToolUseFailure"] = entries("retake hook post");
    }
    let path = world.project.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("{:#}\n", json!({"hooks": hooks}))).unwrap();
}

fn installing_again_upgrades_the_first_release_s_entries() {
    for agent in ["claude", "codex"] {
        let world = World::with("");
        let install = format!("retake hook install {agent} --require >&2; cat .{agent}/*");
        let fresh = world.json(&install);
        write_as_the_first_release(&world, agent);
        assert_eq!(world.json(&install), fresh);
        write_as_the_first_release(&world, agent);
        assert_eq!(world.sh(&format!("retake hook uninstall {agent} >&2; ls -A")), "");
    }
}

fn uninstalling_leaves_repeated_keys_as_they_are_read() {
    let ours = r#"[{"hooks": [{"command": "retake hook pre"}]}]"#;
    let theirs = r#"[{"hooks": [{"command": "lint"}]}]"#;
    for (first, last, in_force) in [(ours, theirs, theirs), (theirs, ours, "[]")] {
        let settings = format!(r#"{{"hooks": {{"PreToolUse": {first}, "PreToolUse": {last}}}}}"#);
        let world =
            World::with(&format!("mkdir .claude; echo '{settings}' > .claude/settings.local.json"));
        let after = world.run("retake hook uninstall claude >&2; cat .claude/*").exits(0);
        assert_eq!(after.json()["hooks"]["PreToolUse"].to_string(), in_force.replace(' ', ""));
        assert!(after.stdout.contains("lint") && !after.stdout.contains("retake"), "{after}");
    }
}

fn settings_that_the_agent_would_not_read_are_pointed_out() {
    for (agent, file, settings, obstacle) in [
        ("claude", "settings.local.json", "{\n// Mine.\n}", Some("is on line 2")),
        ("claude", "settings.local.json", "\u{feff}{\"model\": \"m\"}", None),
        ("codex", "hooks.json", "\u{feff}{}", Some("byte order mark")),
        ("codex", "hooks.json", r#"{"version": 1}"#, Some("`version`")),
        ("gemini", "settings.json", "{\n// Mine.\n}", None),
        ("gemini", "settings.json", r#"{"hooksConfig": {"enabled": false}}"#, Some("`hooksConfig")),
    ] {
        let world =
            World::with(&format!("mkdir .{agent}; printf %s '{settings}' > .{agent}/{file}"));
        let installed = world.run(&format!("retake hook install {agent}")).exits(0);
        match obstacle {
            Some(obstacle) => drop(installed.says("will not run until").says(obstacle)),
            None => assert_eq!(installed.stderr, ""),
        }
    }
}

fn a_directory_behind_a_symlink_stays() {
    let world = World::with("mkdir $ROOT/dot; ln -s $ROOT/dot .claude; retake hook install claude");
    assert_eq!(world.sh("retake hook uninstall claude >&2; find -L .claude -type d"), ".claude");
}

fn settings_that_turn_hooks_off_are_pointed_out() {
    let world = World::with(
        r#"mkdir .claude; echo '{"disableAllHooks": true}' > .claude/settings.local.json"#,
    );
    world.run("retake hook install claude").exits(0).says("will not run until");
}
