//! What coding agents use: hooks, and the MCP server.

mod events;
mod hooks;
#[cfg(all(feature = "mcp", feature = "sqlite"))]
mod mcp;
mod offline;
mod real_agents;
mod scripted_model;
mod settings;
mod worktrees;

use libtest_mimic::Trial;

pub(crate) fn tests() -> Vec<Trial> {
    let tests = [
        events::tests(),
        hooks::tests(),
        #[cfg(all(feature = "mcp", feature = "sqlite"))]
        mcp::tests(),
        real_agents::tests(),
        settings::tests(),
        worktrees::tests(),
    ];
    tests.into_iter().flatten().collect()
}
