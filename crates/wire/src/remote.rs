//! Remotes.

use schemars::JsonSchema;
use serde::Serialize;

/// The reply of `plan push`.
#[derive(Serialize, JsonSchema)]
pub struct Pushed {
    pub plan_id: String,
    /// Its URL.
    pub remote: String,
    /// The checkpoint that a pull starts at.
    pub checkpoint_id: String,
    /// How many checkpoints the remote has of the plan.
    pub checkpoints: u64,
    pub sent_objects: u64,
    /// It is 0 if the remote was up to date.
    pub sent_bytes: u64,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
}

/// The reply of `remote list`.
#[derive(Serialize, JsonSchema)]
pub struct RemotePlans {
    /// Its URL.
    pub remote: String,
    /// In the order of their latest pushes.
    pub plans: Vec<RemotePlan>,
}

#[derive(Serialize, JsonSchema)]
pub struct RemotePlan {
    pub id: String,
    /// The id of this push. A plan has several only if copies of its store have pushed it.
    pub version: String,
    pub name: Option<String>,
    /// The id of the plan that it goes on from.
    pub pulled_from: Option<String>,
    /// The machine that pushed it.
    pub host: String,
    /// Null if its manifest cannot be read.
    pub pushed_at: Option<String>,
    pub checkpoints: u64,
    /// Their names.
    pub resources: Vec<String>,
}

/// The reply of `remote verify`.
#[derive(Serialize, JsonSchema)]
pub struct RemoteVerification {
    /// The plans that cannot be pulled whole.
    pub damage: Vec<RemoteDamage>,
    /// The files that are not as they were written, whether a plan needs them or not.
    pub damaged_files: Vec<String>,
    /// How many objects were read.
    pub objects: u64,
    /// Whether every plan can be pulled whole.
    pub ok: bool,
    /// How many plans were checked.
    pub plans: u64,
    pub stored_bytes: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct RemoteDamage {
    pub plan_id: String,
    pub reason: String,
}

/// The reply of `remote gc`.
#[derive(Serialize, JsonSchema)]
pub struct RemoteCollected {
    pub dry_run: bool,
    pub freed_bytes: u64,
    /// Their ids.
    pub removed_plans: Vec<String>,
    /// What stays for a day because a push is running, or was cut short.
    pub spared_bytes: u64,
    /// What is left on the remote.
    pub stored_bytes: u64,
}

/// How far a remote is behind a plan.
#[derive(Serialize, JsonSchema)]
pub struct PushStatus {
    /// Its URL.
    pub remote: String,
    /// Null if no push has succeeded.
    pub pushed_at: Option<String>,
    /// How many checkpoints it lacks.
    pub checkpoints_behind: u64,
    /// Whether it has every checkpoint, and knows which one the plan is at.
    pub is_current: bool,
    /// Why the latest push has failed.
    pub failure: Option<String>,
}
