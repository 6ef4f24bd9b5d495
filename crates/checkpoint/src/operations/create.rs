//! Making a plan: from the originals, as a fork of another, or from one that was pulled.

use std::{path::PathBuf, sync::Arc};

use retake_confine::probe_namespaces;
use retake_os::clock::let_writes_age;
use retake_sandbox_core::{Error, ErrorKind, PlanId, PlanStatus, Result, SavedState, Side};
use retake_store::{Store, blocking, create_durable_directory};

#[cfg(feature = "remote")]
use super::arrival::Arrival;
use super::{escapes::describe_links, reserve::reserve};
use crate::{
    catalog::{ForkOrigin, Journal, PlanRecord, resolve},
    context::Context,
    home::{Lock, lock, secrets},
    journal::recover_unfinished_writers,
    kinds::kind_of,
    mask::mask_secrets,
    model::{
        Checkpoint, CheckpointOptions, ForkOptions, ParentBase, PlanRequest, ResourceRequest,
        Trigger,
    },
    registry::follow_links,
    session::{Session, erase_abandoned, erase_half_made, open_network, require_ability},
};

/// Where a new plan's states come from.
pub(crate) enum Source {
    Originals,
    Plan(Box<Inheritance>),
    #[cfg(feature = "remote")]
    Pull(Arrival),
}

/// What a fork starts with. It has one state for each protected sandbox.
pub(crate) struct Inheritance {
    /// What the originals are known to have.
    base: Vec<SavedState>,
    /// What the sandboxes start with.
    start: Vec<SavedState>,
    /// The plan that it is forked from, whose originals, limits and protected files are its own
    /// too.
    parent: PlanRecord,
    /// Absent if it is made only to check an apply of `parent`.
    lineage: Option<(ForkOrigin, ParentBase)>,
}

impl Inheritance {
    pub(super) fn for_check(parent: PlanRecord, start: Vec<SavedState>) -> Source {
        Source::Plan(Box::new(Self { base: start.clone(), start, parent, lineage: None }))
    }
}

pub(crate) async fn create(
    context: &Arc<Context>,
    request: PlanRequest,
    source: Source,
) -> Result<PlanId> {
    if request.name.as_deref() == Some("") {
        return Err(Error::new(ErrorKind::InvalidInput, "the plan's name is empty")
            .with_hint("Give it some text, or leave it out."));
    }
    let resources: Vec<_> = request.resources.iter().map(|request| &request.resource).collect();
    resources.iter().try_for_each(|resource| context.require_visible(resource))?;
    context.require_allowed_plan(None)?;
    if !request.surroundings.hide.is_empty() {
        let probed = blocking(probe_namespaces).await;
        probed.map_err(|error| error.with_context("no path can be hidden"))?;
    }
    recover_unfinished_writers(context, &resources).await?;
    erase_abandoned(context).await?;
    let mut plan = reserve(context, &request).await?;
    if let Some(entry) = plan.outside() {
        context.require_visible(&entry.record.resource)?;
        recover_unfinished_writers(context, &[&entry.record.resource]).await?;
    }
    if let Source::Plan(inheritance) = &source {
        let Inheritance { parent, lineage, .. } = &**inheritance;
        plan.ancestors.clone_from(&parent.ancestors);
        plan.limits.clone_from(&parent.limits);
        plan.protected_files.clone_from(&parent.protected_files);
        match lineage {
            Some((origin, _)) => plan.forked_from = Some(origin.clone()),
            None => plan.checks = Some(parent.id.clone()),
        }
        for (entry, known) in plan.sandboxes.iter_mut().zip(&parent.sandboxes) {
            entry.identity.clone_from(&known.identity);
            entry.earlier_originals.clone_from(&known.earlier_originals);
        }
    }
    context.policy(&mut plan).await?;
    let lock_file = lock::plan_file(context.home(), &plan.id);
    let _lock = Lock::take(lock_file, "a new plan").await?;
    let _writing = context.store.interrupt().needs_cleanup();
    let outcome = if context.catalog.add_plan(&plan).await? {
        match source {
            Source::Originals => build(context, &mut plan, request.base, None).await,
            Source::Plan(from) => build(context, &mut plan, request.base, Some(*from)).await,
            #[cfg(feature = "remote")]
            Source::Pull(arrival) => arrival.build(context, &mut plan).await,
        }
    } else {
        Err(name_is_taken(&request.name.unwrap_or_default()))
    };
    if let Err(error) = outcome {
        erase_half_made(context, &plan).await;
        return Err(error);
    }
    Ok(plan.id)
}

pub(crate) fn name_is_taken(name: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("an open plan is called `{name}` already"))
        .with_hint("Choose another name, or apply or discard that plan.")
}

/// Makes the sandboxes and the first checkpoints of a plan that is in the catalog, and activates
/// it.
async fn build(
    context: &Arc<Context>,
    plan: &mut PlanRecord,
    options: CheckpointOptions,
    inheritance: Option<Inheritance>,
) -> Result<()> {
    let start = inheritance.as_ref().map_or(&[][..], |inheritance| &inheritance.start);
    let states = create_sandboxes(context, plan, start).await?;

    let mut session = Session::read(context, plan.clone()).await?;
    if inheritance.is_none() {
        session.note_identities(true).await?;
    }
    if !states.is_empty() {
        let (base_states, lineage) = match inheritance {
            Some(inheritance) => (inheritance.base, inheritance.lineage),
            None => (states.clone(), None),
        };
        let (mut base, _) = session.draft(None, Side::Sandbox, base_states, Trigger::Base).await?;
        base.label = options.label.as_deref().map(mask_secrets);
        base.expires = options.expires;
        base.metadata = options.metadata;
        base.bases.parent = lineage.map(|(_, shared)| shared);
        if base.sandboxes.iter().any(|sandbox| !sandbox.state.not_covered.is_empty()) {
            // A write to a cache is later told by a time after the base's, and files' times lag.
            blocking(|| {
                let_writes_age();
                Ok(())
            })
            .await?;
        }
        session.add(&base);
        session.plan.base = Some(base.id);
        session.ensure_checkpoint(states, Trigger::Fork).await?;
    }
    session.plan.status = Some(PlanStatus::Active);
    session.store(Journal::Keep).await
}

/// Makes each protected sandbox, and returns their states. One that has no state in `start` starts
/// as its original stands.
pub(super) async fn create_sandboxes(
    context: &Arc<Context>,
    plan: &mut PlanRecord,
    start: &[SavedState],
) -> Result<Vec<SavedState>> {
    secrets::store(context.home(), plan).await?;
    let reserved = Arc::new(plan.clone());
    let (shared, record) = (Arc::clone(context), Arc::clone(&reserved));
    blocking(move || open_network(&shared, &record, &[])).await?;
    let mut entries: Vec<_> =
        plan.sandboxes.iter_mut().filter(|entry| entry.is_protected()).enumerate().collect();
    let mut states = vec![SavedState::default(); entries.len()];
    // A database may have its place in a directory's sandbox.
    entries.sort_by_key(|(_, entry)| !entry.record.resource.resource_type.is_directory());
    let mut directories: Vec<(PathBuf, SavedState)> = Vec::new();
    for (index, entry) in entries {
        if entry.record.resource.is_outside() {
            let (mut record, directories) = (entry.record.clone(), directories.clone());
            let follow = move |store: &Store| {
                let directories: Vec<_> =
                    directories.iter().map(|(root, state)| (&**root, state)).collect();
                follow_links(store, &mut record, &directories).map(|()| record)
            };
            entry.record = context.store.run(follow).await?;
        }
        let record = &reserved.record_for_backend(entry);
        let state_dir = record.state_dir.clone();
        blocking(move || create_durable_directory(&state_dir)).await?;
        let from = start.get(index);
        let mut state = context
            .registry
            .find(&record.resource.resource_type, &record.strategy)?
            .create(record, from)
            .await?;
        if !record.in_place {
            entry.left_behind = from.unwrap_or(&state).not_covered.clone();
            if kind_of(&record.resource.resource_type).container_engine(record).is_some() {
                // What a clone can reach is found anew for each, and is in no later state.
                entry.left_behind = std::mem::take(&mut state.not_covered);
            }
        }
        if let Some(root) = record.resource.location.as_path()
            && record.resource.resource_type.is_directory()
            && !state.content.is_empty()
        {
            directories.push((root.to_owned(), state.clone()));
            if reserved.outside().is_none() {
                let (plan, root, state) = (Arc::clone(&reserved), root.to_owned(), state.clone());
                let describe = move |store: &Store| describe_links(store, &plan, &root, &state);
                entry.record.not_covered.extend(context.store.run(describe).await?);
            }
        }
        states[index] = state;
    }
    Ok(states)
}

impl Session {
    pub(crate) async fn fork(mut self, options: ForkOptions) -> Result<PlanId> {
        require_ability(&self.members, |can| can.lasting_states, "be forked")?;
        self.require_checkpoints().await?;
        let named = match &options.checkpoint {
            Some(text) => Some(resolve::checkpoint(&self.context.catalog, &self.plan, text).await?),
            None => None,
        };
        let start = match named {
            Some(checkpoint) => checkpoint,
            None => self.latest_state().await?,
        };
        // The fork's apply should bring the originals to the fork's state, so its base is
        // the last state that they are known to have been in.
        let head = self.head().await?;
        let mut base = self.merge_base_at(&start).await?;
        for ((member, base), head) in self.members.iter().zip(&mut base).zip(head.states()) {
            if member.record.in_place && self.plan.status == Some(PlanStatus::Active) {
                *base = head;
            }
        }
        let mut request = self.request_for_fork();
        request.name = options.name;
        self.settle_earlier_originals(&start).await?;
        let shared = ParentBase { checkpoint: start.id.clone(), states: start.states() };
        let inheritance = Inheritance {
            base,
            start: start.states(),
            parent: self.plan.clone(),
            lineage: Some((self.fork_origin(), shared)),
        };
        let context = Arc::clone(&self.context);
        drop(self);
        create(&context, request, Source::Plan(Box::new(inheritance))).await
    }

    /// A fork has none of this plan's updates, so it gets the merge bases that hold at its `start`.
    async fn settle_earlier_originals(&mut self, start: &Checkpoint) -> Result<()> {
        if self.plan.ancestors.is_empty() {
            return Ok(());
        }
        let checkpoints = self.context.catalog.checkpoints(&self.plan.id).await?;
        for original in self.plan.sandboxes.iter_mut().flat_map(|it| &mut it.earlier_originals) {
            original.follow(&checkpoints);
            original.reset(original.base_after(start.bases.update_time()).clone());
        }
        Ok(())
    }

    /// The request for isolated sandboxes of this plan's resources.
    pub(super) fn request_for_fork(&self) -> PlanRequest {
        let named = self.plan.sandboxes.iter().filter(|entry| !entry.record.resource.is_outside());
        let mut request = PlanRequest::new(named.map(|entry| ResourceRequest {
            resource: entry.record.resource.clone(),
            strategy: Some(entry.record.strategy.clone()),
            env: entry.env.clone(),
        }));
        request.surroundings = self.plan.surroundings.clone();
        request.rules = self.members[0].record.rules.clone();
        request
    }
}
