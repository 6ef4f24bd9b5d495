//! Collecting: retention, then sweeping what nothing holds, then freeing its room.
//!
//! Others wait only for the sweep. What is alive is worked out before it, and brought up to date
//! within it.

use std::{sync::Arc, time::Duration};

use retake_sandbox_core::{CheckpointId, Error, ErrorKind, PlanId, Result};
use retake_store::{Graph, Reach, Store};
use retake_tree_store::is_useful_cache;

use super::{
    Policy,
    holdings::{Holding, mark, unknown_snapshots},
    retention::{Verdict, meet_budgets},
    verify::find_damage,
};
use crate::{
    SandboxFactory,
    context::{Context, to_completion},
    lock::{self, Lock},
    session::Session,
};

/// How long others may have to wait for a sweep to begin, at each try.
const TRIES: [u64; 8] = [250, 500, 1000, 2000, 4000, 8000, 16000, 16000];
/// The same, for one that nobody asked for.
const QUIET_TRIES: [u64; 8] = [100; 8];

/// For [`SandboxFactory::gc`].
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
        match verdict.is_purged {
            true => self.plans.push(plan.clone()),
            false => self.checkpoints.extend(verdict.checkpoints.iter().cloned()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    DryRun,
    Asked,
    /// It reads no content that it does not move, and gives way to others.
    Background,
}

type Case = (Holding, Policy, Verdict);

impl SandboxFactory {
    /// Drops what each plan's [`Policy`] no longer keeps, removes what killed operations have
    /// left, and erases from disk the content that no plan holds.
    ///
    /// It reads the whole store first, and does nothing if that is [`ErrorKind::Damaged`].
    /// Retention also runs by itself, in the background.
    pub async fn gc(&self, options: GcOptions) -> Result<Collected> {
        let factory = self.clone();
        to_completion(async move {
            let _turn = Lock::take(lock::gc_file(factory.home()), "collecting").await?;
            factory.collect(if options.dry_run { Mode::DryRun } else { Mode::Asked }).await
        })
        .await
    }

    pub(super) async fn collect(&self, mode: Mode) -> Result<Collected> {
        let (context, mut collected) = (&self.context, Collected::default());
        context.catalog.require_current().await?;
        if mode != Mode::DryRun {
            self.recover_all().await?;
        }
        let lease = context.lease().await?;
        if mode != Mode::Background {
            context.catalog.check().await?;
        }
        let mut cases = judge(context).await?;
        let unknown = unknown_snapshots(context).await?;
        let survey = move |store: &Store| {
            let mut graph = sound_graph(store, &cases, mode)?;
            let excess = meet_budgets(store, &mut graph, &mut cases)?;
            let mut reach = Reach::default();
            let spared = cases.iter().flat_map(|(holding, _, verdict)| verdict.spared(holding));
            mark(store, &mut graph, &mut reach, spared.chain(unknown))?;
            Ok((graph, cases, reach.bytes, store.uncommitted_bytes()?, excess))
        };
        let (graph, cases, spared, litter, excess) = context.store.run(survey).await?;
        drop(lease);
        collected.notes.extend(excess.map(|bytes| {
            format!("What retention never drops takes {} MiB, which is over the budget. Purge a plan, or raise `retention.budget`.", bytes >> 20)
        }));
        let (total, stored) = if mode == Mode::DryRun {
            cases
                .iter()
                .for_each(|(holding, _, verdict)| collected.count(&holding.plan.id, verdict));
            (graph.total().1, spared)
        } else {
            retire(context, cases, &mut collected).await?;
            let sizes = sweep(context, graph, mode).await?;
            context.store.run(|store| store.compact(is_useful_cache)).await?;
            context.catalog.shrink().await.map(|()| sizes)?
        };
        (collected.freed_bytes, collected.stored_bytes) =
            (total.saturating_sub(stored) + litter, stored);
        Ok(collected)
    }
}

/// Every plan, with what it loses by number and age.
pub(super) async fn judge(context: &Arc<Context>) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for mut holding in Holding::all(context).await? {
        // From inside a command, a plan whose original is hidden cannot be opened.
        let is_visible = holding
            .plan
            .sandboxes
            .iter()
            .all(|entry| context.require_visible(&entry.record.resource).is_ok())
            && context.require_reach(Some(&holding.plan.id)).is_ok();
        let policy = match is_visible || context.is_inside(&holding.plan.id) {
            true => context.policy(&mut holding.plan).await?,
            false => Policy::CAUTIOUS,
        };
        let verdict = Verdict::of(&holding, &policy);
        cases.push((holding, policy, verdict));
    }
    Ok(cases)
}

fn sound_graph(store: &Store, cases: &[Case], mode: Mode) -> Result<Graph> {
    let mut graph = Graph::load(store)?;
    if mode != Mode::Background {
        store.check_index()?;
        graph.read_all(store)?;
    }
    require_whole(store, &mut graph, cases.iter().map(|case| &case.0)).map(|()| graph)
}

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

pub(super) async fn retire(
    context: &Arc<Context>,
    cases: Vec<Case>,
    collected: &mut Collected,
) -> Result<()> {
    for (Holding { plan, .. }, _, verdict) in cases.into_iter().filter(|case| !case.2.is_empty()) {
        let _lease = context.lease().await?;
        match async { Session::open_locked(context, &plan.id, None).await?.retire(verdict).await }
            .await
        {
            Ok(verdict) => collected.count(&plan.id, &verdict),
            // Its server may be down, or its backend another program's.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Unavailable | ErrorKind::Denied | ErrorKind::Busy
                ) =>
            {
                collected.notes.push(format!(
                    "Plan {} was passed over: {}.",
                    plan.id,
                    error.describe()
                ));
            }
            Err(_) if context.catalog.find_plan(&plan.id).await?.is_none() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Drops from the index what nothing holds. Returns the bytes that it had, and has.
async fn sweep(context: &Context, mut graph: Graph, mode: Mode) -> Result<(u64, u64)> {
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
        graph.sweep(store, &reach).map(|()| (graph.total().1, reach.bytes))
    };
    context.store.run(sweep).await
}
