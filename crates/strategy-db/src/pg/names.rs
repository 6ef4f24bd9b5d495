//! The names of a plan's databases on the server.

use retake_sandbox_core::{SandboxRecord, Side};

use super::server::Server;

/// The name of the sandbox's database. It names the plan, and is short enough to take a suffix.
pub(super) fn clone_name(record: &SandboxRecord) -> String {
    format!(
        "retake_{}_{}",
        record.plan_id,
        record.state_dir.file_name().unwrap_or_default().display()
    )
}

/// The name of the database that is the original or the sandbox.
pub(super) fn database_of(record: &SandboxRecord, server: &Server, side: Side) -> String {
    if side == Side::Original || record.in_place {
        server.original().to_owned()
    } else {
        clone_name(record)
    }
}
