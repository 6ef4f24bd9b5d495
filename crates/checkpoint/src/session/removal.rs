//! Removing a plan's sandboxes, or all of the plan.

use std::sync::Arc;

use retake_confine::{EngineGuard, PrivateNetwork};
use retake_sandbox_core::{Error, PlanId, Result};
use retake_store::{Store, blocking, remove_tree};
use retake_tree_store::Spares;

use super::{open::Session, started};
use crate::{
    catalog::{PlanRecord, Stage},
    context::Context,
    home::{Lock, lock, secrets},
};

impl Session {
    /// Removes the sandboxes of a plan that has just been closed, and returns notes on what is left.
    pub(crate) async fn wind_up(&self) -> Vec<String> {
        let mut notes = self.leftovers().await;
        notes.extend(self.remove_sandboxes().await);
        notes.extend(self.surviving_processes().await);
        notes
    }

    /// Removes the sandboxes of a closed plan. The plan is closed whatever happens here, so a
    /// failure is returned as a note for the user.
    pub(crate) async fn remove_sandboxes(&self) -> Option<String> {
        let removed = async {
            destroy_sandboxes(&self.context, &self.plan, Leave::Spares).await?;
            let budget = self.context.policy(&mut self.plan.clone()).await?.budget;
            let trim = move |store: &Store| {
                Spares::find(store)?
                    .surplus(budget.saturating_sub(store.size()?), |_| true)
                    .erase(store)
            };
            self.context.store.run(trim).await
        };
        let error = removed.await.err()?;
        Some(format!(
            "The plan is closed, but a sandbox could not be removed: {}. `retake plan purge {}` tries again.",
            error.describe(),
            self.plan.id
        ))
    }
}

/// What may stay of a plan's sandboxes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leave {
    Spares,
    Nothing,
}

async fn destroy_sandboxes(context: &Context, plan: &PlanRecord, leave: Leave) -> Result<()> {
    started::ask(context, &plan.id, EngineGuard::release).await?;
    for entry in plan.sandboxes.iter().rev().filter(|entry| entry.is_protected()) {
        let record = &entry.record;
        started::reclaim(context, plan, record).await?;
        let backend = context.registry.find(&record.resource.resource_type, &record.strategy)?;
        if leave == Leave::Spares {
            backend.set_aside(record).await?;
        }
        backend.destroy(record).await?;
    }
    let directory = context.plan_directory(&plan.id);
    let network = directory.clone();
    blocking(move || PrivateNetwork::close(&network)).await?;
    context.store.run(move |_| remove_tree(&directory)).await
}

/// Removes every trace of a plan whose lock the caller holds.
pub(crate) async fn erase(context: &Context, plan: &PlanRecord) -> Result<()> {
    destroy_sandboxes(context, plan, Leave::Nothing).await?;
    let id = plan.id.clone();
    let erase_spares = move |store: &Store| {
        Spares::find(store)?.surplus(u64::MAX, |plan| *plan != id).erase(store)
    };
    context.store.run(erase_spares).await?;
    started::ask(context, &plan.id, EngineGuard::purge).await?;
    let file = secrets::file(context.home(), &plan.id);
    let pushes = context.pushes_directory(&plan.id);
    let notes = [file.with_extension("new"), file, pushes];
    context.store.run(move |_| notes.iter().try_for_each(|path| remove_tree(path))).await?;
    context.catalog.remove_plan(&plan.id).await?;
    let locks = [lock::check_file, lock::commands_file, lock::push_file, lock::plan_file]
        .map(|file| file(context.home(), &plan.id));
    context.store.run(move |_| locks.iter().try_for_each(|lock| remove_tree(lock))).await
}

/// Removes the plans that were made to check an apply of `checked`, with all that runs in them.
/// `_checking` is that plan's lock for checks. A failure is a notice: the next creation tries again.
pub(crate) async fn erase_check_plans(context: &Arc<Context>, checked: &PlanId, _checking: &Lock) {
    let _interrupt_guard = context.store.interrupt().defer();
    let erased = async {
        for plan in context.catalog.plans(Stage::Open).await? {
            if plan.checks.as_ref() == Some(checked) && context.can_see_originals(&plan) {
                let _lock =
                    Lock::take(lock::plan_file(context.home(), &plan.id), "a check").await?;
                let session = Session::read(context, plan).await?;
                session.kill_processes().await?;
                erase(context, &session.plan).await?;
            }
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = erased.await {
        context.notice(&format!("The sandboxes of a check stay for now: {}.", error.describe()));
    }
}

/// Removes what creations and checks that were killed have left.
pub(crate) async fn erase_abandoned(context: &Arc<Context>) -> Result<()> {
    for checked in context.catalog.plans(Stage::Open).await?.into_iter().filter_map(|it| it.checks)
    {
        if context.strict_plan.is_none()
            && let Some(lock) = Lock::try_take(lock::check_file(context.home(), &checked)).await?
        {
            erase_check_plans(context, &checked, &lock).await;
        }
    }
    for mut plan in context.catalog.plans(Stage::Creating).await? {
        if context.can_see_originals(&plan)
            && let Some(_lock) = Lock::try_take(lock::plan_file(context.home(), &plan.id)).await?
            && context.catalog.find_plan(&plan.id).await?.is_some_and(|plan| plan.status.is_none())
        {
            secrets::load(context.home(), &mut plan).await?;
            erase_half_made(context, &plan).await;
        }
    }
    Ok(())
}

/// Erases a plan whose creation has failed. If that fails too, the plan stays in the catalog, and
/// the next creation tries again.
pub(crate) async fn erase_half_made(context: &Context, plan: &PlanRecord) {
    let _interrupt_guard = context.store.interrupt().defer();
    if let Err(error) = erase(context, plan).await {
        context.notice(&format!(
            "The half-made plan {} could not be removed: {}.",
            plan.id,
            error.describe()
        ));
    }
}
