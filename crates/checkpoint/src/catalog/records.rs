//! What the catalog stores, as JSON. Fields may be added, with a default, but not changed.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use retake_sandbox_core::{
    CheckpointId, PlanId, PlanStatus, ProtectedFile, Result, SandboxRecord, SandboxStrategy,
    SavedState, Side,
};
use retake_tree_store::Identity;
use serde::{Deserialize, Serialize};

use super::known_original::KnownOriginal;
use crate::{
    kinds::kind_of,
    model::{Checkpoint, Policy, Surroundings},
    registry::PassedOver,
};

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
    /// The checkpoints that lately served as a safety save without being made for it.
    pub(crate) reused_saves: Vec<ReusedSave>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<Limits>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) protected_files: Vec<ProtectedFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) forked_from: Option<ForkOrigin>,
    #[serde(default, skip_serializing_if = "Surroundings::is_default")]
    pub(crate) surroundings: Surroundings,
    /// Set if it was closed by an apply into another plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) applied_into: Option<AppliedInto>,
    /// Set if it exists only to run the check of an apply of that plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checks: Option<PlanId>,
    /// If it was pulled, or is a fork of such a plan: the plans that it goes on from, the first
    /// one first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ancestors: Vec<Ancestor>,
}

/// A plan that was pushed, and that another was pulled from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ancestor {
    pub(crate) plan: PlanId,
    /// The id of the manifest that was pulled.
    pub(crate) version: String,
}

/// Where a fork's work has gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AppliedInto {
    pub(crate) plan: PlanId,
    /// The step of that plan which has it.
    pub(crate) checkpoint: CheckpointId,
}

impl PlanRecord {
    /// The sandbox that captures writes outside the others. It comes last.
    pub(crate) fn outside(&self) -> Option<&SandboxEntry> {
        self.sandboxes.last().filter(|entry| entry.record.resource.is_outside())
    }

    /// What its originals had at first, given its `base`. For a pulled plan, that may be a later state.
    pub(crate) fn first_merge_base(&self, base: &Checkpoint) -> Vec<SavedState> {
        let entries = self.sandboxes.iter().filter(|entry| entry.is_protected());
        let mut states = base.states();
        for (state, entry) in states.iter_mut().zip(entries) {
            if let Some(pulled) = &entry.pulled_base {
                state.clone_from(pulled);
            }
        }
        states
    }

    pub(crate) fn mark_closed(&mut self, status: PlanStatus) {
        self.status = Some(status);
        self.closed_at = Some(SystemTime::now());
    }

    /// The record of one of its sandboxes, with all that the plan hands down to the backend.
    pub(crate) fn record_for_backend(&self, entry: &SandboxEntry) -> SandboxRecord {
        let mut record = entry.record.clone();
        record.protected_files.clone_from(&self.protected_files);
        let engine = |it: &SandboxRecord| kind_of(&it.resource.resource_type).container_engine(it);
        for other in &self.sandboxes {
            if other.is_protected()
                && engine(&record).is_some()
                && engine(&other.record) == engine(&record)
            {
                record.on_same_engine.push(other.record.data.clone());
            }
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

/// The state of a fork's parent when the fork was made. The parent may take some of that back.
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
    /// What this original was known to have when the plan was pulled, if not the plan's base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pulled_base: Option<SavedState>,
    /// If the plan was pulled: the resource's originals in the plans that it goes on from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier_originals: Vec<KnownOriginal>,
    /// Whether the pull has made this original, as a copy of the last of those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_made: bool,
}

impl SandboxEntry {
    pub(crate) fn new(record: SandboxRecord) -> Self {
        Self {
            record,
            env: Vec::new(),
            passed_over: Vec::new(),
            left_behind: Vec::new(),
            identity: None,
            pulled_base: None,
            earlier_originals: Vec::new(),
            is_made: false,
        }
    }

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
    /// The time of the update that this base goes back to, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) update_time: Option<SystemTime>,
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
    pub(crate) outcome: Option<Box<JournalOutcome>>,
}

/// What to store once an operation is finished. It is stored as a pair.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "(PlanRecord, Vec<Checkpoint>)")]
pub(crate) struct JournalOutcome {
    pub(crate) plan: PlanRecord,
    pub(crate) checkpoints: Vec<Checkpoint>,
}

impl From<(PlanRecord, Vec<Checkpoint>)> for JournalOutcome {
    fn from((plan, checkpoints): (PlanRecord, Vec<Checkpoint>)) -> Self {
        Self { plan, checkpoints }
    }
}

impl Serialize for JournalOutcome {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.plan, &self.checkpoints).serialize(serializer)
    }
}

/// A checkpoint that served as a safety save, and when. It is stored as a pair.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "(CheckpointId, SystemTime)")]
pub(crate) struct ReusedSave {
    pub(crate) checkpoint: CheckpointId,
    pub(crate) time: SystemTime,
}

impl From<(CheckpointId, SystemTime)> for ReusedSave {
    fn from((checkpoint, time): (CheckpointId, SystemTime)) -> Self {
        Self { checkpoint, time }
    }
}

impl Serialize for ReusedSave {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.checkpoint, &self.time).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{checkpoint, id, plan};

    #[test]
    fn reused_saves_and_outcomes_are_stored_as_pairs() {
        let stored = r#"["000000000001",{"secs_since_epoch":0,"nanos_since_epoch":0}]"#;
        let save: ReusedSave = serde_json::from_str(stored).unwrap();
        assert_eq!(save.checkpoint, id(1));
        assert_eq!(serde_json::to_string(&save).unwrap(), stored);

        let stored = serde_json::json!([plan(), [checkpoint(1)]]);
        let outcome = JournalOutcome::deserialize(&stored).unwrap();
        assert_eq!(serde_json::to_value(outcome).unwrap(), stored);
    }
}
