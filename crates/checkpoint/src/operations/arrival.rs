//! Making a plan whose history was pulled.

use std::{collections::HashMap, sync::Arc};

use retake_sandbox_core::{CheckpointId, PlanStatus, Result, SavedState, Side};
use retake_store::random;

use super::create::create_sandboxes;
use crate::{
    catalog::{Ancestor, Journal, KnownOriginal, PlanRecord},
    context::Context,
    home::{Lock, lock},
    model::{Checkpoint, CheckpointedSandbox, Trigger},
    session::Session,
};

/// A history whose content is in the store.
#[derive(Clone)]
pub(crate) struct Arrival {
    pub(crate) ancestors: Vec<Ancestor>,
    /// In the order of the plan's resources, and of every list of states.
    pub(crate) resources: Vec<ArrivingResource>,
    /// The base comes first, and each parent before its children.
    pub(crate) checkpoints: Vec<Checkpoint>,
    /// The position of the checkpoint that the sandboxes start at.
    pub(crate) head: usize,
}

#[derive(Clone)]
pub(crate) struct ArrivingResource {
    /// The one that the original here is, or was made as a copy of.
    pub(crate) same_as: Option<KnownOriginal>,
    pub(crate) earlier_originals: Vec<KnownOriginal>,
    pub(crate) is_made: bool,
}

impl Arrival {
    /// Makes the sandboxes of a plan that is in the catalog, gives it the history, and activates it.
    pub(super) async fn build(
        mut self,
        context: &Arc<Context>,
        plan: &mut PlanRecord,
    ) -> Result<()> {
        let in_place = plan.sandboxes.iter().any(|entry| entry.record.in_place);
        plan.ancestors.clone_from(&self.ancestors);
        for (index, resource) in std::mem::take(&mut self.resources).into_iter().enumerate() {
            // A plan in place is discarded to its base, whatever its original has had.
            let same_as = resource.same_as.filter(|_| !in_place);
            let mut base = self.set_merge_bases(index, same_as.as_ref());
            self.adopt_states(context, plan, index, &mut base).await?;
            let entry = &mut plan.sandboxes[index];
            entry.pulled_base = same_as.is_some().then_some(base);
            entry.earlier_originals = resource.earlier_originals;
            entry.is_made = resource.is_made;
        }
        let start = if in_place { Vec::new() } else { self.checkpoints[self.head].states() };
        let states = create_sandboxes(context, plan, &start).await?;

        let mut session = Session::read(context, plan.clone()).await?;
        session.note_identities(true).await?;
        for checkpoint in &mut self.checkpoints {
            settle_in(checkpoint, &session, &states);
        }
        // Nobody else may take an id between the look at it and the write.
        let _turn = Lock::take(lock::pulled_ids_file(context.home()), "another pull").await?;
        self.replace_taken_ids(context).await?;
        session.plan.base = Some(self.checkpoints[0].id.clone());
        session.plan.head = Some(self.checkpoints[self.head].id.clone());
        session.unstored = self.checkpoints;
        let trigger = if in_place { Trigger::Manual } else { Trigger::Fork };
        session.ensure_checkpoint(states, trigger).await?;
        session.plan.status = Some(PlanStatus::Active);
        session.store(Journal::Keep).await
    }

    /// Gives each update the merge base that holds for the original here, and returns the one that
    /// holds before any. All that can be taken for granted of a stranger is where the plan began.
    fn set_merge_bases(&mut self, index: usize, same_as: Option<&KnownOriginal>) -> SavedState {
        let first = self.checkpoints[0].sandboxes[index].state.clone();
        let base_after = |time| same_as.map_or(&first, |known| known.base_after(time)).clone();
        for update in self.checkpoints.iter_mut().flat_map(|it| &mut it.bases.originals) {
            update.states[index] = base_after(Some(update.time));
            update.applies.clear();
        }
        base_after(None)
    }

    /// Has a resource's backend take its states, and its merge `base`, for those of the original here.
    async fn adopt_states(
        &mut self,
        context: &Context,
        plan: &PlanRecord,
        index: usize,
        base: &mut SavedState,
    ) -> Result<()> {
        let mut places = vec![base];
        for Checkpoint { sandboxes, bases, .. } in &mut self.checkpoints {
            places.push(&mut sandboxes[index].state);
            places.extend(bases.originals.iter_mut().map(|update| &mut update.states[index]));
        }
        let record = plan.record_for_backend(&plan.sandboxes[index]);
        let backend = context.registry.find(&record.resource.resource_type, &record.strategy)?;
        let foreign = places.iter().map(|state| (**state).clone()).collect();
        for (place, state) in places.into_iter().zip(backend.adopt_states(&record, foreign).await?)
        {
            *place = state;
        }
        Ok(())
    }

    /// A checkpoint keeps its id, unless this store has the plan that it came from.
    async fn replace_taken_ids(&mut self, context: &Context) -> Result<()> {
        let mut new_ids = HashMap::new();
        for checkpoint in &self.checkpoints {
            if context.catalog.has_checkpoint(&checkpoint.id).await? {
                new_ids.insert(checkpoint.id.clone(), CheckpointId::from_bits(random()?));
            }
        }
        for Checkpoint { id, parent_id, reverts, .. } in &mut self.checkpoints {
            let in_reverts =
                reverts.iter_mut().flat_map(|span| span.from.iter_mut().chain([&mut span.to]));
            for id in [id].into_iter().chain(parent_id).chain(in_reverts) {
                if let Some(new) = new_ids.get(id) {
                    id.clone_from(new);
                }
            }
        }
        Ok(())
    }
}

/// Makes `checkpoint` one of the session's plan, whose new sandboxes have these `states`.
fn settle_in(checkpoint: &mut Checkpoint, session: &Session, states: &[SavedState]) {
    checkpoint.plan_id = session.plan.id.clone();
    // What is captured outside the resources is not pushed, so that starts anew.
    if let Some(outside) = session.outside() {
        let resource = &session.members[outside].record.resource;
        checkpoint.sandboxes.push(CheckpointedSandbox {
            name: resource.name.clone(),
            location: resource.location.clone(),
            state: states[outside].clone(),
            joined_later: false,
        });
        if let Some(base) = &mut checkpoint.bases.originals {
            base.states.push(states[outside].clone());
        }
    }
    for (saved, member) in checkpoint.sandboxes.iter_mut().zip(&session.members) {
        let record = &member.record;
        saved.name.clone_from(&record.resource.name);
        let is_original = checkpoint.side == Side::Original;
        saved.location.clone_from(if is_original {
            &record.resource.location
        } else {
            &record.location
        });
    }
}
