//! What a plan and its sandboxes are, for the caller to read.

use std::{collections::BTreeMap, time::SystemTime};

use retake_sandbox_core::{
    CheckpointId, Location, PlanId, PlanStatus, Resource, Rules, SandboxStrategy,
};

use crate::{
    catalog::{PlanRecord, SandboxEntry, UnknownPlan},
    home::secrets,
    model::{CheckpointedSandbox, Surroundings},
    registry::PassedOver,
};

/// A plan at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanInfo {
    /// Its id.
    pub id: PlanId,
    /// Its name.
    pub name: Option<String>,
    /// Its status.
    pub status: PlanStatus,
    /// When it was made.
    pub created_at: SystemTime,
    /// Whether work happens on the originals.
    pub in_place: bool,
    /// Which paths are covered.
    pub rules: Rules,
    /// What its commands meet beyond the resources.
    pub surroundings: Surroundings,
    /// The caller's own data.
    pub metadata: BTreeMap<String, String>,
    /// The checkpoint that the sandboxes were last known to be at.
    pub head: Option<CheckpointId>,
    /// The plan that it was forked from.
    pub parent: Option<PlanId>,
    /// One for each resource.
    pub sandboxes: Vec<SandboxInfo>,
    /// Why this build leaves the plan alone, if it does not know its type. It then lists no
    /// sandbox.
    pub unknown: Option<String>,
    /// Whether something unrelated stands where it was working in place.
    #[doc(hidden)]
    pub is_displaced: bool,
}

/// One sandbox of a [`PlanInfo`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SandboxInfo {
    /// The original.
    pub resource: Resource,
    /// The strategy that really made it.
    pub strategy: SandboxStrategy,
    /// Where work happens.
    pub location: Location,
    /// Whether this process can use `location`. An overlay's exists only for its commands.
    pub reachable: bool,
    /// What falls outside retake's promises, described for people.
    pub not_covered: Vec<String>,
    /// The strategies that come earlier in the support table and could not run.
    pub passed_over: Vec<PassedOver>,
}

impl SandboxInfo {
    fn of(entry: SandboxEntry, saved: &[CheckpointedSandbox], is_inside: bool) -> Self {
        let record = entry.record;
        let latest = saved.iter().filter(|sandbox| sandbox.name == record.resource.name);
        let not_saved = latest.flat_map(|sandbox| &sandbox.state.not_covered);
        let mut not_covered = record.not_covered;
        for line in entry.left_behind.iter().chain(not_saved) {
            if !not_covered.contains(line) {
                not_covered.push(line.clone());
            }
        }
        Self {
            resource: record.resource,
            strategy: record.strategy,
            location: record.location,
            reachable: !record.only_in_commands || is_inside,
            not_covered,
            passed_over: entry.passed_over,
        }
    }

    /// The location as a program needs it: a URL has its password.
    pub fn location_with_secret(&self) -> Location {
        secrets::with_password(&self.location, self.resource.secret.as_ref())
    }
}

impl PlanInfo {
    /// The sandboxes of the resources that were named, and so without that of `outside`.
    #[doc(hidden)]
    pub fn named_sandboxes(&self) -> &[SandboxInfo] {
        match self.sandboxes.split_last() {
            Some((last, others)) if last.resource.is_outside() => others,
            _ => &self.sandboxes,
        }
    }

    pub(crate) fn of_unknown(plan: UnknownPlan) -> Self {
        Self {
            status: plan.field("status").unwrap_or(PlanStatus::Errored),
            created_at: plan.created_at(),
            in_place: false,
            rules: Rules::default(),
            surroundings: Surroundings::default(),
            metadata: BTreeMap::new(),
            head: plan.field("head"),
            parent: None,
            sandboxes: Vec::new(),
            id: plan.id,
            name: plan.name,
            unknown: Some(plan.reason),
            is_displaced: false,
        }
    }

    /// Describes `plan`, whose latest checkpoint holds `saved`. `is_inside` says whether one of its
    /// commands started this process.
    pub(crate) fn of(
        plan: PlanRecord,
        status: PlanStatus,
        saved: &[CheckpointedSandbox],
        is_inside: bool,
    ) -> Self {
        let first = plan.sandboxes.first().map(|entry| &entry.record);
        let in_place = first.is_some_and(|record| record.in_place);
        let rules = first.map(|record| record.rules.clone()).unwrap_or_default();
        let sandboxes =
            plan.sandboxes.into_iter().map(|entry| SandboxInfo::of(entry, saved, is_inside));
        Self {
            id: plan.id,
            name: plan.name,
            status,
            created_at: plan.created_at,
            in_place,
            rules,
            surroundings: plan.surroundings,
            metadata: plan.metadata,
            head: plan.head,
            parent: plan.forked_from.map(|origin| origin.plan).or(plan.checks),
            sandboxes: sandboxes.collect(),
            unknown: None,
            is_displaced: false,
        }
    }
}
