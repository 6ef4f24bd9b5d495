//! What coding agents use: hooks, and the MCP server.

mod events;
mod hooks;
#[cfg(all(feature = "mcp", feature = "sqlite"))]
mod mcp;
mod offline;
mod opencode;
mod real_agents;
mod real_turns;
mod scripted_model;
mod settings;
mod worktrees;

pub(crate) use hooks::hook;
use libtest_mimic::Trial;
#[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
pub(crate) use offline::Agent;

pub(crate) fn tests() -> Vec<Trial> {
    let tests = [
        events::tests(),
        hooks::tests(),
        #[cfg(all(feature = "mcp", feature = "sqlite"))]
        mcp::tests(),
        opencode::tests(),
        real_agents::tests(),
        real_turns::tests(),
        settings::tests(),
        worktrees::tests(),
    ];
    tests.into_iter().flatten().collect()
}
