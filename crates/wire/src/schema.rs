//! The schema of every reply.

use schemars::{JsonSchema, Schema, generate::SchemaSettings};

use crate::{
    change::{Diff, DiffWithPatches, Finished, Outcome, Outcomes},
    checkpoint::{Checkpoint, Exported, Log},
    failure::Failure,
    history::{Bisected, FileContent, Reviewed, Shown, Status},
    hook::{HookAnswer, HookInstalled, HookUninstalled},
    init::Initialised,
    machine::{Doctor, Strategies},
    manual::{Completions, Help, ManPages},
    mcp::{Bounded, Executed},
    plan::{Plan, PlanList, Purged, SandboxPath},
    process::{Ports, Processes},
    remote::{Pushed, RemoteCollected, RemotePlans, RemoteVerification},
    sql::Sql,
    upkeep::{Collected, Repaired, Verification},
};

/// One kind of reply. Several commands or tools may give it.
pub struct ReplySchema {
    /// Those of the MCP tools start with `mcp-`.
    pub name: &'static str,
    /// A JSON Schema that stands alone.
    pub schema: Schema,
}

/// The JSON Schema of what `Reply` writes. It has no references, which not every MCP client follows.
pub fn schema_of<Reply: JsonSchema>() -> Schema {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.for_serialize().into_generator().into_root_schema_for::<Reply>()
}

/// Every reply of the command, of its hooks and of the MCP tools.
pub fn schemas() -> Vec<ReplySchema> {
    fn reply<Reply: JsonSchema>(name: &'static str) -> ReplySchema {
        ReplySchema { name, schema: schema_of::<Reply>() }
    }
    vec![
        reply::<Plan>("plan"),
        reply::<PlanList>("plan-list"),
        reply::<SandboxPath>("sandbox-path"),
        reply::<Purged>("purged"),
        reply::<Processes>("processes"),
        reply::<Ports>("ports"),
        reply::<Checkpoint>("checkpoint"),
        reply::<Log>("log"),
        reply::<Exported>("exported"),
        reply::<Pushed>("pushed"),
        reply::<RemotePlans>("remote-plans"),
        reply::<RemoteVerification>("remote-verification"),
        reply::<RemoteCollected>("remote-collected"),
        reply::<Repaired>("repaired"),
        reply::<Status>("status"),
        reply::<Shown>("shown"),
        reply::<FileContent>("file-content"),
        reply::<Bisected>("bisected"),
        reply::<Reviewed>("reviewed"),
        reply::<Initialised>("initialised"),
        reply::<Diff>("diff"),
        reply::<DiffWithPatches>("diff-with-patches"),
        reply::<Outcome>("outcome"),
        reply::<Outcomes>("outcomes"),
        reply::<Finished>("finished"),
        reply::<Sql>("sql"),
        reply::<Verification>("verification"),
        reply::<Collected>("collected"),
        reply::<Strategies>("strategies"),
        reply::<Doctor>("doctor"),
        reply::<Help>("help"),
        reply::<Completions>("completions"),
        reply::<ManPages>("man-pages"),
        reply::<HookInstalled>("hook-installed"),
        reply::<HookUninstalled>("hook-uninstalled"),
        reply::<HookAnswer>("hook-answer"),
        reply::<Failure>("failure"),
        reply::<Bounded<Plan>>("mcp-plan"),
        reply::<Bounded<Executed>>("mcp-executed"),
        reply::<Bounded<Sql>>("mcp-sql"),
        reply::<Bounded<Checkpoint>>("mcp-checkpoint"),
        reply::<Bounded<Log>>("mcp-log"),
        reply::<Bounded<Diff>>("mcp-diff"),
        reply::<Bounded<Outcome>>("mcp-outcome"),
        reply::<Bounded<Processes>>("mcp-processes"),
        reply::<Bounded<Ports>>("mcp-ports"),
        reply::<Bounded<Failure>>("mcp-failure"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Programs rely on these. Accept a new snapshot only if it adds to the old one.
    #[test]
    fn every_reply_keeps_its_schema() {
        let mut listing = String::new();
        for ReplySchema { name, schema } in schemas() {
            listing += &format!("# {name}\n{}\n\n", serde_json::to_string_pretty(&schema).unwrap());
        }
        insta::assert_snapshot!("schemas", listing);
    }
}
