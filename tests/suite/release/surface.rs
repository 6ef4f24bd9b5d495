//! What programs can rely on: flags, exit codes, JSON fields, config keys and MCP tools.
//!
//! `released/surface` has a line for each, as the released binary gave it. Lines are added when a
//! version is released, and never changed or removed.

use std::collections::BTreeSet;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{World, require_program, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![flags_stay, exit_codes_and_json_fields_stay, config_keys_stay, mcp_tools_stay]
}

type Surface = BTreeSet<String>;

/// Fails unless `found` has every released line that starts with one of `kinds`.
fn require_released(kinds: &[&str], found: &Surface) {
    let is_of_kind = |line: &&str| kinds.contains(&line.split(' ').next().unwrap());
    let released: Vec<&str> =
        include_str!("../../released/surface").lines().filter(is_of_kind).collect();
    let lost: Vec<_> = released.iter().filter(|line| !found.contains(**line)).collect();
    assert!(!released.is_empty());
    assert!(lost.is_empty(), "these were released, and are gone: {lost:#?}");
}

fn flags_stay() {
    let mut found = Surface::new();
    add_flags(&World::with(""), "retake", &mut found);
    require_released(&["flag"], &found);
}

fn add_flags(world: &World, command: &str, found: &mut Surface) {
    let help = world.sh(&format!("{command} -h"));
    let mut section = "";
    for line in help.lines() {
        if !line.starts_with(' ') {
            section = line;
            continue;
        }
        // A description follows two spaces, and goes on in lines that are indented further.
        let entry = line.trim_start().split("  ").next().unwrap();
        let indent = line.len() - line.trim_start().len();
        if section == "Commands:" && indent == 2 && entry != "help" {
            add_flags(world, &format!("{command} {entry}"), found);
        } else if section != "Commands:" && section != "Examples:" && indent <= 6 {
            // What may be repeated may still be given once.
            found.insert(format!("flag {command} {}", entry.trim_end_matches("...")));
            found.extend(entry.split(", ").map(|spelling| format!("flag {command} {spelling}")));
        }
    }
}

/// Each is a name, and a script that ends with one call of `retake`. Later ones build on earlier.
const CALLS: &[(&str, &str)] = &[
    ("checkpoint", "retake checkpoint --message first --meta key=value"),
    ("log", "echo 2 > f; retake checkpoint >&2; retake log"),
    ("diff", "chmod +x f; printf '\\377' > $(printf '\\377'); retake diff --patch"),
    ("undo", "retake undo"),
    ("redo", "retake redo"),
    ("rollback", "retake rollback first --dry-run"),
    ("revert", "echo 3 > f; retake checkpoint -m third >&2; retake revert third"),
    ("hook-install", "retake hook install claude"),
    ("hook-uninstall", "retake hook uninstall claude"),
    ("hook-pre", "retake hook pre -m step"),
    ("hook-failure", "RETAKE_HOME=/dev/null/state retake hook post -m step"),
    ("hook-required", "RETAKE_HOME=/dev/null/state retake hook pre -m step --require"),
    ("plan-new", "retake plan new . app.db --name p --strategy project=snapshot"),
    ("plan-show", "retake plan show p"),
    ("plan-path", "retake plan path p project"),
    ("plan-exec", "retake plan exec p --json -- sh -c 'echo 4 > f; exit 7' #"),
    ("plan-exec-failure", "retake plan exec p --json -- /missing #"),
    ("plan-sql", "retake plan sql p \"INSERT INTO t VALUES (x'00'); SELECT a FROM t\""),
    ("plan-checkpoint", "retake plan checkpoint p -m rows"),
    ("plan-log", "retake plan log p"),
    ("plan-diff", "retake plan diff p"),
    ("plan-export", "retake plan export p rows $ROOT/out"),
    ("plan-fork", "retake plan fork p --name q"),
    ("plan-rollback", "retake plan rollback q base"),
    ("plan-discard", "retake plan discard q"),
    ("closed", "retake plan apply q"),
    ("conflict", "echo 5 > f; retake plan apply p"),
    ("plan-apply", "retake plan apply p --prefer sandbox"),
    ("plan-revert", "retake plan revert p"),
    ("plan-list", "retake plan list"),
    ("plan-purge", "retake plan purge q --yes"),
    ("run", "retake run --discard --json -- touch new #"),
    ("busy", "retake checkpoint >&2; sqlite3 app.db 'DROP TABLE t'; exec 7< app.db; retake undo"),
    ("not-found", "retake plan show missing"),
    ("usage", "retake plan new --unknown"),
    ("strategies", "retake strategies"),
    ("doctor", "retake doctor"),
    ("completions", "retake completions bash"),
    ("man", "retake man $ROOT/man"),
    ("gc", "retake gc"),
    ("verify", "retake verify"),
    ("damage", "rm $RETAKE_HOME/store/packs/*; retake verify"),
];

fn exit_codes_and_json_fields_stay() {
    require_program("sqlite3");
    let world = World::with("echo 1 > f; sqlite3 app.db 'CREATE TABLE t (a)'");
    let mut found = Surface::new();
    for (name, script) in CALLS {
        let output = world.run(&format!("{script} --json"));
        let object = output.json();
        found.insert(format!("exit {name} {}", output.code.unwrap()));
        if let Some(kind) = object["error"]["kind"].as_str() {
            found.insert(format!("exit {name} {kind}"));
        }
        add_fields(&format!("json {name} "), &object, &mut found);
    }
    require_released(&["exit", "json"], &found);
}

fn add_fields(path: &str, value: &Value, found: &mut Surface) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, found));
            "array"
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                found.insert(format!("{path}.{key}"));
                add_fields(&format!("{path}.{key}"), field, found);
            }
            "object"
        }
    };
    found.insert(format!("{path} {kind}"));
}

/// A key that is known refuses a wrong value by its type. So does a variable, by its name.
fn config_keys_stay() {
    let world = World::with("");
    let mut found = Surface::new();
    for line in include_str!("../../released/surface").lines() {
        let is_known = match line.split(' ').collect::<Vec<_>>()[..] {
            ["config", table, key] => {
                let script =
                    format!("printf '{table}\n{key} = true' > retake.toml; retake plan new");
                world.run(&script).exits(2).stderr.contains(&format!("`{key}` has the wrong type"))
            }
            ["variable", name] => {
                let script = format!("rm -f retake.toml; {name}='[z-a]' retake plan new");
                world.run(&script).exits(2).stderr.contains("[z-a]")
            }
            _ => false,
        };
        if is_known {
            found.insert(line.to_owned());
        }
    }
    require_released(&["config", "variable"], &found);
}

fn mcp_tools_stay() {
    let listing = World::with("").json(r#"{
        echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}'
        echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
        echo '{"jsonrpc":"2.0","id":2,"method":"tools/list"}'
        for n in $(seq 600); do grep -qs inputSchema $ROOT/answers || sleep 0.1; done
    } | retake mcp --allow-apply > $ROOT/answers; tail -n 1 $ROOT/answers"#);
    let mut found = Surface::new();
    for tool in listing["result"]["tools"].as_array().unwrap() {
        let (name, input) = (text(&tool["name"]), &tool["inputSchema"]);
        // A new argument may only be an optional one.
        found.insert(format!("mcp {name} requires {}", input["required"]));
        add_properties(&format!("mcp {name} input"), input, &mut found);
        add_properties(&format!("mcp {name} output"), &tool["outputSchema"], &mut found);
    }
    require_released(&["mcp"], &found);
}

fn add_properties(path: &str, schema: &Value, found: &mut Surface) {
    found.insert(format!("{path} {}", schema["type"]));
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        add_properties(&format!("{path}.{key}"), property, found);
    }
    if schema["items"].is_object() {
        add_properties(&format!("{path}[]"), &schema["items"], found);
    }
}
