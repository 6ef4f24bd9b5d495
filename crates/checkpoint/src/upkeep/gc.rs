//! Collecting: retention, then sweeping what nothing holds, then freeing its room.
//!
//! Others wait only for the sweep. What is alive is worked out before it, and brought up to date
//! within it.

use std::{sync::Arc, time::Duration};

use retake_sandbox_core::{CheckpointId, Error, ErrorKind, PlanId, Result};
use retake_store::{Graph, Reach, Store};
use retake_tree_store::{Spares, is_useful_cache};

use super::{
    budget::meet_budgets,
    holdings::{Holding, mark, total_bytes, unknown_snapshots},
    retention::{Case, Verdict},
    verify::find_damage,
};
use crate::{
    context::Context,
    home::{Lock, lock},
    journal::recover_all,
    model::Policy,
    session::Session,
};

/// How long others may have to wait for a sweep to begin, at each try, in milliseconds.
const TRIES: [u64; 8] = [250, 500, 1000, 2000, 4000, 8000, 16000, 16000];
/// The same, for one that nobody asked for.
const QUIET_TRIES: [u64; 8] = [100; 8];

/// For [`SandboxFactory::gc`](crate::SandboxFactory::gc).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GcOptions {
    /// Report what would go, and remove nothing.
    pub dry_run: bool,
}

/// What a collection did, or in a dry run would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Collected {
    /// The checkpoints that retention dropped from plans which stay.
    pub checkpoints: Vec<CheckpointId>,
    /// The closed plans that it removed.
    pub plans: Vec<PlanId>,
    /// The bytes of content that went.
    pub freed_bytes: u64,
    /// The bytes of content that stay.
    pub stored_bytes: u64,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
}

impl Collected {
    fn count(&mut self, plan: &PlanId, verdict: &Verdict) {
        if verdict.is_purged {
            self.plans.push(plan.clone());
        } else {
            self.checkpoints.extend(verdict.checkpoints.iter().cloned());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    DryRun,
    /// The user asked for it.
    Asked,
    /// It reads no content that it does not move, and gives way to others.
    Background,
}

/// Bytes in the store, before and after a collection.
struct Sizes {
    before: u64,
    after: u64,
}

/// What a collection finds out before it changes anything.
struct Survey {
    graph: Graph,
    cases: Vec<Case>,
    /// The bytes that stay if every verdict is carried out.
    spared_bytes: u64,
    /// The bytes that killed operations have left.
    uncommitted_bytes: u64,
    /// The bytes that retention never drops, if those alone are over a budget.
    over_budget: Option<u64>,
}

/// A collection that the user has asked for. It waits for any other.
pub(crate) async fn collect_on_request(
    context: Arc<Context>,
    options: GcOptions,
) -> Result<Collected> {
    let _turn = Lock::take(lock::gc_file(context.home()), "collecting").await?;
    collect(&context, if options.dry_run { Mode::DryRun } else { Mode::Asked }).await
}

/// A whole collection. The caller holds the lock for collecting.
pub(super) async fn collect(context: &Arc<Context>, mode: Mode) -> Result<Collected> {
    context.catalog.require_current().await?;
    if mode != Mode::DryRun {
        recover_all(context).await?;
    }
    let survey = survey(context, mode).await?;
    let mut collected = Collected::default();
    if let Some(bytes) = survey.over_budget {
        collected.notes.push(format!(
            "What retention never drops takes {} MiB, which is over the budget. \
             Purge a plan, or raise `retention.budget`.",
            bytes >> 20
        ));
    }
    // Spare copies get only the room that saved work leaves.
    let budget = survey.cases.iter().map(|case| case.policy.budget).min().unwrap_or(0);
    let room = budget.saturating_sub(survey.spared_bytes);
    let trim = move |store: &Store| {
        let spares = Spares::find(store)?;
        let before = spares.bytes();
        let surplus = spares.surplus(room, |_| true);
        let after = before - surplus.bytes();
        if mode != Mode::DryRun {
            surplus.erase(store)?;
        }
        Ok(Sizes { before, after })
    };
    let spares = context.store.run(trim).await?;
    if spares.after < spares.before {
        collected.notes.push(format!(
            "{} MiB of spare copies go too, since the budget has no room for them or their directories are gone.",
            (spares.before - spares.after).div_ceil(1 << 20)
        ));
    }
    // Less is not worth a line.
    if spares.after >= 1 << 20 {
        collected.notes.push(format!("Spare copies take another {} MiB.", spares.after >> 20));
    }
    let sizes = if mode == Mode::DryRun {
        for case in &survey.cases {
            collected.count(&case.holding.plan.id, &case.verdict);
        }
        Sizes { before: total_bytes(&survey.graph), after: survey.spared_bytes }
    } else {
        carry_out(context, survey.cases, &mut collected).await?;
        let sizes = sweep(context, survey.graph, mode).await?;
        context.store.run(|store| store.compact(is_useful_cache)).await?;
        context.catalog.shrink().await?;
        sizes
    };
    collected.freed_bytes = sizes.before.saturating_sub(sizes.after) + survey.uncommitted_bytes;
    collected.stored_bytes = sizes.after;
    Ok(collected)
}

/// Retention by number and age alone, which leaves the content for a later collection.
pub(super) async fn drop_checkpoints(context: &Arc<Context>) -> Result<Collected> {
    let mut collected = Collected::default();
    carry_out(context, judge(context).await?, &mut collected).await?;
    Ok(collected)
}

async fn survey(context: &Context, mode: Mode) -> Result<Survey> {
    let _lease = context.lease().await?;
    if mode != Mode::Background {
        context.catalog.check().await?;
    }
    let mut cases = judge(context).await?;
    let unknown = unknown_snapshots(context).await?;
    let work = move |store: &Store| {
        let mut graph = Graph::load(store)?;
        if mode != Mode::Background {
            store.check_index()?;
            graph.read_all(store)?;
        }
        require_whole(store, &mut graph, cases.iter().map(|case| &case.holding))?;
        let over_budget = meet_budgets(store, &mut graph, &mut cases)?;
        let mut reach = Reach::default();
        let spared = cases.iter().flat_map(|case| case.verdict.spared(&case.holding));
        mark(store, &mut graph, &mut reach, spared.chain(unknown))?;
        let uncommitted_bytes = store.uncommitted_bytes()?;
        Ok(Survey { graph, cases, spared_bytes: reach.bytes, uncommitted_bytes, over_budget })
    };
    context.store.run(work).await
}

/// Every plan, with what it loses by number and age.
async fn judge(context: &Context) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for mut holding in Holding::all(context).await? {
        let plan = &mut holding.plan;
        // From inside a command, a plan whose original is hidden cannot be opened.
        let is_visible =
            context.can_see_originals(plan) && context.require_allowed_plan(Some(&plan.id)).is_ok();
        let policy = if is_visible || context.is_inside(&plan.id) {
            context.policy(plan).await?
        } else {
            Policy::CAUTIOUS
        };
        let verdict = Verdict::of(&holding, &policy);
        cases.push(Case { holding, policy, verdict });
    }
    Ok(cases)
}

/// Takes what the verdicts drop out of the catalog, and counts it in `collected`.
async fn carry_out(
    context: &Arc<Context>,
    cases: Vec<Case>,
    collected: &mut Collected,
) -> Result<()> {
    for Case { holding, verdict, .. } in cases {
        if verdict.is_empty() {
            continue;
        }
        let id = &holding.plan.id;
        let _lease = context.lease().await?;
        let retired = match Session::open_locked(context, id).await {
            Ok(session) => session.retire(verdict).await,
            Err(error) => Err(error),
        };
        match retired {
            Ok(verdict) => collected.count(id, &verdict),
            // Its server may be down, or its backend another program's.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Unavailable | ErrorKind::Denied | ErrorKind::Busy
                ) =>
            {
                collected.notes.push(format!("Plan {id} was passed over: {}.", error.describe()));
            }
            // It was purged a moment ago.
            Err(_) if context.catalog.find_plan(id).await?.is_none() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Fails if any plan has damaged content.
///
/// What a damaged object holds cannot be known, and may be all that is left of someone's work.
fn require_whole<'a>(
    store: &Store,
    graph: &mut Graph,
    holdings: impl Iterator<Item = &'a Holding>,
) -> Result<()> {
    let Some(damage) = find_damage(store, graph, holdings)?.into_iter().next() else {
        return Ok(());
    };
    let message = format!(
        "the store is damaged, so nothing was collected: in plan {}, {}",
        damage.plan_id, damage.reason
    );
    Err(Error::new(ErrorKind::Damaged, message)
        .with_hint("`retake verify` names the checkpoints that are affected, and the cure."))
}

/// Drops from the index what nothing holds.
async fn sweep(context: &Context, mut graph: Graph, mode: Mode) -> Result<Sizes> {
    let tries = if mode == Mode::Background { QUIET_TRIES } else { TRIES };
    let _alone = Lock::monopolise(context.home(), &tries.map(Duration::from_millis)).await?;
    // What an operation has staged is known only to its backend.
    if let Some(plan) = context.catalog.unfinished_plans().await?.first() {
        let message = format!("the last operation of plan {plan} is unfinished");
        return Err(Error::new(ErrorKind::Busy, message)
            .with_hint(format!("`retake plan show {plan}` settles it.")));
    }
    context.catalog.require_current().await?;
    let holdings = Holding::all(context).await?;
    let unknown = unknown_snapshots(context).await?;
    let sweep = move |store: &Store| {
        graph.refresh(store)?;
        require_whole(store, &mut graph, holdings.iter())?;
        for snapshot in &unknown {
            if let Some(damage) = graph.damage(store, *snapshot)? {
                let context =
                    "nothing was collected, since a plan of an unknown type cannot be followed";
                return Err(damage
                    .with_context(context)
                    .with_hint("Use the version of retake that made it."));
            }
        }
        let mut reach = Reach::default();
        mark(
            store,
            &mut graph,
            &mut reach,
            holdings.iter().flat_map(Holding::snapshots).chain(unknown).chain(store.pinned()?),
        )?;
        graph.sweep(store, &reach)?;
        Ok(Sizes { before: total_bytes(&graph), after: reach.bytes })
    };
    context.store.run(sweep).await
}
