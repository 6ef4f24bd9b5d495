//! The MCP server, driven by the protocol's official Python client. `mcp/client.py` has the cases.

use std::path::Path;

use libtest_mimic::Trial;

use crate::support::{World, require, require_program, test};

const CASES: [&str; 11] = [
    "life_cycle",
    "schemas_and_hints",
    "reach",
    "surroundings",
    "bounds",
    "what_is_cut",
    "endless_sql",
    "timeouts_and_errors",
    "older_protocol",
    "without_confinement",
    "notices",
];

pub(super) fn tests() -> Vec<Trial> {
    let mut tests: Vec<_> =
        CASES.iter().map(|case| test(&format!("agents::mcp::{case}"), || run(case))).collect();
    tests.extend(tests![
        it_ends_with_its_input_and_takes_its_commands_along,
        a_signal_ends_its_commands_and_is_answered_first
    ]);
    tests
}

fn run(case: &str) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("mcp");
    let python = directory.join(".venv/bin/python");
    require(python.exists(), "tests/mcp/.venv, with tests/mcp/requirements.txt installed");
    require_program("sqlite3");
    if case == "without_confinement" {
        require_program("strace");
    }
    let world = World::with("echo old > f; sqlite3 app.db 'CREATE TABLE t (a)'");
    world.require("--strict");
    assert_eq!(
        world.sh(&format!("'{}' '{}/client.py' {case}", python.display(), directory.display())),
        "passed"
    );
}

fn it_ends_with_its_input_and_takes_its_commands_along() {
    let world = World::with("retake mcp; retake plan new --name p");
    world.run("retake mcp missing").exits(1).says("does not exist");
    world.sh(r#"{
        echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}'
        echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
        echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"exec","arguments":{"plan":"p","command":"touch began; sleep 100"}}}'
        for n in $(seq 600); do [ -e $(retake plan path p)/began ] || sleep 0.1; done
    } | retake mcp --no-strict"#);
    assert_eq!(world.plan("log", "")["checkpoints"][1]["exit_code"], 137);
}

fn a_signal_ends_its_commands_and_is_answered_first() {
    let world = World::with("retake plan new --name p; mkfifo $ROOT/requests");
    let status = world.sh(r#"
        retake mcp --no-strict < $ROOT/requests > $ROOT/answers & server=$!
        exec 7> $ROOT/requests
        echo >&7 '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}'
        echo >&7 '{"jsonrpc":"2.0","method":"notifications/initialized"}'
        echo >&7 '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"exec","arguments":{"plan":"p","command":"touch began; sleep 100"}}}'
        sandbox=$(retake plan path p)
        for n in $(seq 600); do [ -e $sandbox/began ] || sleep 0.1; done
        kill -TERM $server; wait $server || echo $?"#);
    assert_eq!(status, "143");
    let reply = &world.json("tail -n 1 $ROOT/answers")["result"]["structuredContent"];
    assert_eq!(reply["exit_code"], 137);
    assert_eq!(reply["changes"][0]["path"], "began");
    assert_eq!(world.plan("log", "")["checkpoints"][1]["exit_code"], 137);
}
