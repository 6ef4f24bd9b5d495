//! What a plan and its sandboxes are, for the caller to read.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use retake_sandbox_core::{
    CheckpointId, Location, PlanId, PlanStatus, Resource, Result, Rules, SandboxStrategy,
};
use serde::{Deserialize, Serialize};

use crate::{
    CheckpointedSandbox,
    catalog::{PlanRecord, UnknownPlan},
    context::Context,
    secrets,
    session::Session,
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
    /// The caller's own data.
    pub metadata: BTreeMap<String, String>,
    /// The checkpoint that the sandboxes were last known to be at.
    pub head: Option<CheckpointId>,
    /// One for each resource.
    pub sandboxes: Vec<SandboxInfo>,
    /// Why this build leaves the plan alone, if it does not know its type. It then lists no sandbox.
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
    /// The location as a program needs it: a URL has its password.
    pub fn location_with_secret(&self) -> Location {
        secrets::hand_over(&self.location, self.resource.secret.as_ref())
    }
}

/// A strategy that was not chosen as the default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PassedOver {
    /// The strategy.
    pub strategy: SandboxStrategy,
    /// What it lacked.
    pub reason: String,
}

/// Describes a plan. With `look`, it finds out whether its sandboxes are still there.
pub(crate) async fn describe(
    context: &Arc<Context>,
    mut plan: PlanRecord,
    look: bool,
) -> Result<PlanInfo> {
    secrets::load(context.home(), &mut plan).await?;
    let mut status = plan.status.unwrap_or(PlanStatus::Errored);
    let mut is_displaced = false;
    if look {
        let looked = async {
            let session = Session::read(context, plan.clone()).await?;
            is_displaced = session.is_displaced().await?;
            session.status().await
        };
        match looked.await {
            Ok(found) => status = found,
            // Its server may be down, or its backend another program's. That loses nothing.
            Err(error) => context.notice(&format!(
                "The sandboxes of plan {} cannot be checked: {}.",
                plan.id,
                error.describe()
            )),
        }
    }
    let saved = match &plan.head {
        Some(head) => context.catalog.checkpoint(head).await?.sandboxes,
        None => Vec::new(),
    };
    Ok(PlanInfo { is_displaced, ..PlanInfo::of(context, plan, status, &saved) })
}

impl PlanInfo {
    pub(crate) fn of_unknown(plan: UnknownPlan) -> Self {
        Self {
            status: plan.field("status").unwrap_or(PlanStatus::Errored),
            created_at: plan.created_at(),
            in_place: false,
            rules: Rules::default(),
            metadata: BTreeMap::new(),
            head: plan.field("head"),
            sandboxes: Vec::new(),
            id: plan.id,
            name: plan.name,
            unknown: Some(plan.reason),
            is_displaced: false,
        }
    }

    /// `saved` is of its latest checkpoint.
    pub(crate) fn of(
        context: &Context,
        plan: PlanRecord,
        status: PlanStatus,
        saved: &[CheckpointedSandbox],
    ) -> Self {
        let first = plan.sandboxes.first().map(|entry| &entry.record);
        let (in_place, rules) =
            first.map(|record| (record.in_place, record.rules.clone())).unwrap_or_default();
        let sandboxes = plan.sandboxes.into_iter().map(|entry| {
            let record = entry.record;
            let latest = saved.iter().filter(|sandbox| sandbox.name == record.resource.name);
            let mut not_covered = record.not_covered;
            for line in entry
                .left_behind
                .iter()
                .chain(latest.flat_map(|sandbox| &sandbox.state.not_covered))
            {
                if !not_covered.contains(line) {
                    not_covered.push(line.clone());
                }
            }
            let reachable = !record.only_in_commands || context.is_inside(&record.plan_id);
            let (resource, strategy, location) =
                (record.resource, record.strategy, record.location);
            SandboxInfo {
                resource,
                strategy,
                location,
                reachable,
                not_covered,
                passed_over: entry.passed_over,
            }
        });
        let PlanRecord { id, name, created_at, metadata, head, .. } = plan;
        Self {
            id,
            name,
            status,
            created_at,
            in_place,
            rules,
            metadata,
            head,
            sandboxes: sandboxes.collect(),
            unknown: None,
            is_displaced: false,
        }
    }
}
