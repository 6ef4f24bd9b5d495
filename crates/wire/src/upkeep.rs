//! Checking and shrinking the store.

use schemars::JsonSchema;
use serde::Serialize;

/// The reply of `verify`.
#[derive(Serialize, JsonSchema)]
pub struct Verification {
    /// How many checkpoints were checked.
    pub checkpoints: u64,
    pub damage: Vec<Damage>,
    /// The size of what no plan holds, which `gc` frees.
    pub leftover_bytes: u64,
    /// How many stored objects were read.
    pub objects: u64,
    /// Whether there is no damage.
    pub ok: bool,
}

/// A saved state that cannot be restored whole.
#[derive(Serialize, JsonSchema)]
pub struct Damage {
    /// Null for a state that the plan keeps outside its checkpoints.
    pub checkpoint_id: Option<String>,
    pub plan_id: String,
    pub reason: String,
}

/// The reply of `gc`.
#[derive(Serialize, JsonSchema)]
pub struct Collected {
    /// Their ids.
    pub dropped_checkpoints: Vec<String>,
    pub dry_run: bool,
    pub freed_bytes: u64,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
    /// Their ids.
    pub removed_plans: Vec<String>,
    /// What is left in the store.
    pub stored_bytes: u64,
}

/// The reply of `repair`.
#[derive(Serialize, JsonSchema)]
pub struct Repaired {
    /// What could not be mended.
    pub damage: Vec<Damage>,
    /// How many objects came from remotes.
    pub fetched_objects: u64,
    /// How many objects were in the packs and not in the index.
    pub found_objects: u64,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
    /// Whether no damage is left.
    pub ok: bool,
    /// Whether the catalog was brought back from its copy.
    pub restored_catalog: bool,
}
