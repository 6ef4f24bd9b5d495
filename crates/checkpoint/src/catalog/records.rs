//! What the catalog stores, as JSON. Fields may be added, with a default, but not changed.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use retake_sandbox_core::{
    CheckpointId, PlanId, PlanStatus, ProtectedFile, SandboxRecord, SandboxStrategy, SavedState,
    Side,
};
use retake_tree_store::Identity;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, PassedOver, Policy, kinds::kind_of};

/// A plan. Its lists of states have one for each protected sandbox, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlanRecord {
    pub(crate) id: PlanId,
    pub(crate) name: Option<String>,
    /// Absent until the plan is whole. Never `errored`, which is found out by looking.
    pub(crate) status: Option<PlanStatus>,
    pub(crate) created_at: SystemTime,
    pub(crate) closed_at: Option<SystemTime>,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) sandboxes: Vec<SandboxEntry>,
    /// Absent, like `head`, if no sandbox is protected.
    pub(crate) base: Option<CheckpointId>,
    /// The checkpoint that the sandboxes were last known to be at.
    pub(crate) head: Option<CheckpointId>,
    /// The states that rollbacks left, the latest last.
    pub(crate) redo: Vec<CheckpointId>,
    /// The applies that have not been reverted, the latest last.
    pub(crate) applies: Vec<Applied>,
    /// The checkpoints that lately served as a safety save without being made for it, and when.
    pub(crate) reused_saves: Vec<(CheckpointId, SystemTime)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<Limits>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) protected_files: Vec<ProtectedFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) forked_from: Option<ForkOrigin>,
}

impl PlanRecord {
    /// The record of one of its sandboxes, with all that the plan hands down to the backend.
    pub(crate) fn record_for_backend(&self, entry: &SandboxEntry) -> SandboxRecord {
        let mut record = entry.record.clone();
        record.protected_files.clone_from(&self.protected_files);
        for other in &self.sandboxes {
            let resource = &other.record.resource;
            if record.ceded.contains(&resource.location)
                && let Some(path) = resource.location.as_path()
            {
                record.ceded_sidecars.extend(kind_of(&resource.resource_type).sidecars(path));
            }
        }
        record
    }
}

/// How much of a plan retention keeps at least. Only the program that set them can lower them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) set_by: String,
    pub(crate) checkpoints: usize,
    pub(crate) closed_for: Duration,
    pub(crate) budget: u64,
}

impl Limits {
    pub(crate) fn of(policy: &Policy, program: &str) -> Self {
        let Policy { checkpoints, closed_for, budget, .. } = *policy;
        Self { set_by: program.to_owned(), checkpoints, closed_for, budget }
    }

    /// `policy`, raised to these limits.
    pub(crate) fn raise(&self, policy: Policy) -> Policy {
        Policy {
            checkpoints: policy.checkpoints.max(self.checkpoints),
            closed_for: policy.closed_for.max(self.closed_for),
            budget: policy.budget.max(self.budget),
            ..policy
        }
    }
}

/// What a fork's base rests on. The plan that it was forked from may take that back later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ForkOrigin {
    pub(crate) plan: PlanId,
    /// That plan's applies at the time, each by its `before`.
    pub(crate) applies: Vec<CheckpointId>,
    /// Its head at the time, if it was at work on the originals themselves.
    pub(crate) head_in_place: Option<CheckpointId>,
    /// What the originals are known to have, once that is no longer all of the fork's base.
    pub(crate) merge_base: Option<Vec<SavedState>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SandboxEntry {
    pub(crate) record: SandboxRecord,
    pub(crate) env: Vec<String>,
    pub(crate) passed_over: Vec<PassedOver>,
    /// What the sandbox was made without.
    pub(crate) left_behind: Vec<String>,
    /// What was at the original's path when the plan last recognised it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) identity: Option<Identity>,
}

impl SandboxEntry {
    pub(crate) fn is_protected(&self) -> bool {
        self.record.strategy != SandboxStrategy::None
    }
}

/// One apply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Applied {
    /// The originals before it.
    pub(crate) before: CheckpointId,
    /// The originals as it left them.
    pub(crate) after: Vec<SavedState>,
    /// The base with the applied changes, from which later merges start.
    pub(crate) next_base: Vec<SavedState>,
}

/// An operation that has begun to write. If nobody holds the plan's lock, it was cut short.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JournalEntry {
    /// Its name, for people.
    pub(crate) operation: String,
    pub(crate) side: Side,
    /// For each protected sandbox, its staged transition if it takes part.
    pub(crate) steps: Vec<Option<serde_json::Value>>,
    /// The plan and its new checkpoints, once only steps that cannot be undone are left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outcome: Option<Box<(PlanRecord, Vec<Checkpoint>)>>,
}
