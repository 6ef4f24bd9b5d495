//! The JSON that programs read from retake: the replies of `--json`, of the MCP tools and of hooks.
//!
//! This crate holds only the types and their schemas, which [`schemas`] lists. `retake-project`
//! makes replies from the library's values.
//!
//! - Fields may be added, and are never changed or removed.
//! - Keys are written in the order of the fields, so do not reorder them. [`SortedKeys`] marks the
//!   places where they are written in alphabetical order instead.
//! - A field `x_base64` is present only if the bytes of `x` are not UTF-8. It has them exactly,
//!   while `x` has replacement characters.
//! - Doc comments on replies are the descriptions in the schemas, which models read through MCP. A
//!   remark for maintainers goes in a plain comment.

#![expect(missing_docs, reason = "a doc comment on a reply is published in its schema")]

mod change;
mod checkpoint;
mod failure;
mod history;
mod hook;
mod init;
mod machine;
mod manual;
mod mcp;
mod parts;
mod plan;
mod process;
mod remote;
mod schema;
mod sorted_keys;
mod sql;
mod upkeep;

pub use change::{
    Change, Diff, DiffWithPatches, DiffWriter, Finished, Outcome, Outcomes, RowCounts,
};
pub use checkpoint::{Checkpoint, Counts, Exported, Log, Turn};
pub use failure::{Conflict, ErrorDetails, Failure, PartialResult};
pub use history::{Bisected, FileContent, HookStatus, Reviewed, Shown, Status};
pub use hook::{HookAnswer, HookInstalled, HookUninstalled};
pub use init::{Initialised, ProposedResource};
pub use machine::{Check, Doctor, Strategies, SupportRow};
pub use manual::{Completions, Help, ManPages};
pub use mcp::{Bounded, Executed};
pub use parts::{ChangedRow, Hunk, Line, LineCounts, RowValue};
pub use plan::{PassedOver, Plan, PlanList, Purged, Sandbox, SandboxCoverage, SandboxPath};
pub use process::{Port, Ports, Process, Processes, StartedContainer};
pub use remote::{
    PushStatus, Pushed, RemoteCollected, RemoteDamage, RemotePlan, RemotePlans, RemoteVerification,
};
pub use schema::{ReplySchema, schema_of, schemas};
pub use sorted_keys::SortedKeys;
pub use sql::{Cell, Rows, Sql};
pub use upkeep::{Collected, Damage, Repaired, Verification};
