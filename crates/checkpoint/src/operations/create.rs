//! Making a plan, from the originals or as a fork of another.

use std::sync::Arc;

use retake_sandbox_core::{Error, ErrorKind, PlanId, PlanStatus, Result, SavedState, Side};
use retake_store::{blocking, create_durable_directory};

use super::{close::erase, recovery::settle_rivals, reserve::reserve};
use crate::{
    CheckpointOptions, ForkOptions, PlanRequest, ResourceRequest, Trigger,
    catalog::{ForkOrigin, Journal, PlanRecord, Stage},
    context::Context,
    lock::{self, Lock},
    mask_secrets, resolve, secrets,
    session::Session,
};

/// What a fork starts with. It has one state for each protected sandbox.
pub(crate) struct Inheritance {
    base: Vec<SavedState>,
    start: Vec<SavedState>,
    /// The plan that it is forked from, whose originals, limits and protected files are its own too.
    parent: PlanRecord,
    origin: ForkOrigin,
}

pub(crate) async fn create(
    context: &Arc<Context>,
    request: PlanRequest,
    inheritance: Option<Inheritance>,
) -> Result<PlanId> {
    if request.name.as_deref() == Some("") {
        return Err(Error::new(ErrorKind::InvalidInput, "the plan's name is empty")
            .with_hint("Give it some text, or leave it out."));
    }
    let resources: Vec<_> = request.resources.iter().map(|request| &request.resource).collect();
    resources.iter().try_for_each(|resource| context.require_visible(resource))?;
    context.require_reach(None)?;
    settle_rivals(context, &resources).await?;
    erase_abandoned(context).await?;
    let mut plan = reserve(context, &request).await?;
    if let Some(Inheritance { parent, origin, .. }) = &inheritance {
        plan.limits.clone_from(&parent.limits);
        plan.protected_files.clone_from(&parent.protected_files);
        plan.forked_from = Some(origin.clone());
        for (entry, known) in plan.sandboxes.iter_mut().zip(&parent.sandboxes) {
            entry.identity.clone_from(&known.identity);
        }
    }
    context.policy(&mut plan).await?;
    let lock_file = lock::plan_file(context.home(), &plan.id);
    let _lock = Lock::take(lock_file, "a new plan").await?;
    let _writing = context.store.interrupt().needs_cleanup();
    let outcome = if context.catalog.add_plan(&plan).await? {
        build(context, &mut plan, request.base, inheritance).await
    } else {
        let name = request.name.unwrap_or_default();
        Err(Error::new(ErrorKind::InvalidInput, format!("an open plan is called `{name}` already"))
            .with_hint("Choose another name, or apply or discard that plan."))
    };
    if let Err(error) = outcome {
        erase_or_tell(context, &plan).await;
        return Err(error);
    }
    Ok(plan.id)
}

async fn build(
    context: &Arc<Context>,
    plan: &mut PlanRecord,
    options: CheckpointOptions,
    inheritance: Option<Inheritance>,
) -> Result<()> {
    secrets::store(context.home(), plan).await?;
    let reserved = plan.clone();
    let mut entries: Vec<_> =
        plan.sandboxes.iter_mut().filter(|entry| entry.is_protected()).enumerate().collect();
    let mut states = vec![SavedState::default(); entries.len()];
    // A database may have its place in a directory's sandbox.
    entries.sort_by_key(|(_, entry)| !entry.record.resource.resource_type.is_directory());
    for (index, entry) in entries {
        let record = &reserved.record_for_backend(entry);
        let state_dir = record.state_dir.clone();
        blocking(move || create_durable_directory(&state_dir)).await?;
        let from = inheritance.as_ref().map(|inheritance| &inheritance.start[index]);
        let state = context
            .registry
            .find(&record.resource.resource_type, &record.strategy)?
            .create(record, from)
            .await?;
        if !record.in_place {
            entry.left_behind = from.unwrap_or(&state).not_covered.clone();
        }
        states[index] = state;
    }

    let mut session = Session::read(context, plan.clone()).await?;
    if inheritance.is_none() {
        session.note_identities(true).await?;
    }
    if !states.is_empty() {
        let base_states =
            inheritance.as_ref().map_or(&states, |inheritance| &inheritance.base).clone();
        let (mut base, _) = session.draft(None, Side::Sandbox, base_states, Trigger::Base).await?;
        base.label = options.label.as_deref().map(mask_secrets);
        base.metadata = options.metadata;
        session.add(&base);
        session.plan.base = Some(base.id);
        session.keep(states, Trigger::Fork).await?;
    }
    session.plan.status = Some(PlanStatus::Active);
    session.store(Journal::Keep).await
}

/// Removes what creations that were killed have left.
pub(crate) async fn erase_abandoned(context: &Context) -> Result<()> {
    for mut plan in context.catalog.plans(Stage::Creating).await? {
        if plan
            .sandboxes
            .iter()
            .all(|entry| context.require_visible(&entry.record.resource).is_ok())
            && let Some(_lock) = Lock::try_take(lock::plan_file(context.home(), &plan.id)).await?
            && context.catalog.find_plan(&plan.id).await?.is_some_and(|plan| plan.status.is_none())
        {
            secrets::load(context.home(), &mut plan).await?;
            erase_or_tell(context, &plan).await;
        }
    }
    Ok(())
}

/// A plan that cannot be erased stays in the catalog, and the next creation tries again.
async fn erase_or_tell(context: &Context, plan: &PlanRecord) {
    let _settling = context.store.interrupt().defer();
    if let Err(error) = erase(context, plan).await {
        context.notice(&format!(
            "The half-made plan {} could not be removed: {}.",
            plan.id,
            error.describe()
        ));
    }
}

impl Session {
    pub(crate) async fn fork(mut self, options: ForkOptions) -> Result<PlanId> {
        Self::require_ability(&self.members, |can| can.lasting_states, "be forked")?;
        self.head().await?;
        let named = match &options.checkpoint {
            Some(text) => Some(resolve::checkpoint(&self.context.catalog, &self.plan, text).await?),
            None => None,
        };
        let active = self.status().await? == PlanStatus::Active;
        if active && named.is_none() {
            self.keep(self.save_watched().await?, Trigger::Manual).await?;
            self.store(Journal::Keep).await?;
        }
        // The fork's apply should bring the originals to the fork's state, so its base is
        // the last state that they are known to have been in.
        let head = self.head().await?;
        let base = if self.in_place() && self.plan.status == Some(PlanStatus::Active) {
            head.states()
        } else {
            self.merge_base().await?
        };
        let start = named.unwrap_or(head).states();

        let mut request =
            PlanRequest::new(self.plan.sandboxes.iter().map(|entry| ResourceRequest {
                resource: entry.record.resource.clone(),
                strategy: Some(entry.record.strategy.clone()),
                env: entry.env.clone(),
            }));
        request.name = options.name;
        request.rules = self.members[0].record.rules.clone();
        let context = Arc::clone(&self.context);
        let (parent, origin) = (self.plan.clone(), self.fork_origin());
        drop(self);
        create(&context, request, Some(Inheritance { base, start, parent, origin })).await
    }
}
