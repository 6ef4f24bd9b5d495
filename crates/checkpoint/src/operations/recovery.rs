//! Finishing or taking back operations that were cut short, before anything builds on what they left.

use std::sync::Arc;

use retake_sandbox_core::{CheckpointId, Difference, ErrorKind, PlanId, Resource, Result, Side};
use retake_store::{blocking, clear_unfinished_notes};

use crate::{
    Trigger,
    catalog::{Journal, JournalEntry, PlanRecord},
    context::Context,
    session::Session,
};

impl Session {
    /// Settles the operation in the plan's journal, and removes what a closed plan has left.
    pub(crate) async fn recover(&mut self) -> Result<()> {
        if let Some(entry) = self.context.catalog.journal(&self.plan.id).await? {
            let _settling = self.context.store.interrupt().defer();
            self.settle(entry).await?;
        }
        if has_remains(&self.context, &self.plan) {
            self.remove_sandboxes().await.iter().for_each(|note| self.context.notice(note));
        }
        Ok(())
    }

    /// Undoes or finishes an operation that was cut short.
    async fn settle(&mut self, entry: JournalEntry) -> Result<()> {
        let JournalEntry { operation, side, steps, .. } = entry.clone();
        if side == Side::Original {
            self.require_outside()?;
        }
        self.lock_originals(side).await?;
        if side == Side::Original || self.in_place() {
            self.refuse_strangers().await?;
        }
        let event = format!("The last {operation} of plan {} was interrupted", self.plan.id);
        let failed = |session: &Self, error| session.unfinished(error, &event.to_lowercase());

        if self.is_decided(&entry).await.map_err(|error| failed(self, error))? {
            self.go_forward(entry).await?;
            self.context.notice(&format!("{event}, and has been finished."));
            return Ok(());
        }
        let saved = self.save_as_found(side).await.map_err(|error| failed(self, error))?;
        self.take_back(&steps).await.map_err(|error| failed(self, error))?;
        for member in self.members.iter().filter(|member| !member.is_transaction()) {
            let directory = member.record.state_dir.clone();
            blocking(move || clear_unfinished_notes(&directory)).await?;
        }
        self.context.notice(&format!(
            "{event}, and has been taken back. Edits made since then were kept, and checkpoint {saved} has all as it was found."
        ));
        Ok(())
    }

    /// Saves what an unfinished operation has left. Others may have worked on it since, and
    /// taking the operation back must not be the end of any of that.
    pub(super) async fn save_as_found(&mut self, side: Side) -> Result<CheckpointId> {
        let head = self.head().await?;
        let (found, difference) = self
            .draft(Some(&head), side, self.save_what_exists(side).await?, Trigger::BeforeRecovery)
            .await?;
        if difference == Difference::None {
            self.reuse_as_save(&head.id);
            return Ok(head.id);
        }
        self.add(&found);
        self.plan.head = Some(head.id);
        self.store(Journal::Keep).await.map(|()| found.id)
    }
}

/// Whether a plan is closed, and its sandboxes may still be there.
fn has_remains(context: &Context, plan: &PlanRecord) -> bool {
    plan.closed_at.is_some() && context.plan_directory(&plan.id).exists()
}

pub(crate) async fn needs_recovery(context: &Context, id: &PlanId) -> Result<bool> {
    Ok(context.catalog.journal(id).await?.is_some()
        || context.catalog.find_plan(id).await?.is_some_and(|plan| has_remains(context, &plan)))
}

/// The other plans whose journal says that they are writing one of `resources`, or were.
pub(crate) async fn rivals(context: &Context, resources: &[&Resource]) -> Result<Vec<PlanId>> {
    let mut plans = context.catalog.journalled_plans().await?;
    plans.retain(|(plan, entry)| {
        plan.sandboxes.iter().map(|entry| &entry.record).any(|record| {
            (record.in_place || entry.side == Side::Original)
                && resources.iter().any(|other| may_overlap(other, &record.resource))
        })
    });
    Ok(plans.into_iter().map(|(plan, _)| plan.id).collect())
}

/// Two addresses that are spelt differently may still lead to one thing.
fn may_overlap(a: &Resource, b: &Resource) -> bool {
    let usual_name = |resource: &Resource| {
        Resource::new(resource.resource_type.clone(), resource.location.clone()).name
    };
    a.overlaps(b)
        || (a.location.as_address().is_some()
            && a.resource_type == b.resource_type
            && usual_name(a) == usual_name(b))
}

/// Waits for those plans, and takes back what they left unfinished. The caller holds no
/// original's lock, and has nothing in its own journal.
pub(crate) async fn settle_rivals(context: &Arc<Context>, resources: &[&Resource]) -> Result<()> {
    for plan in rivals(context, resources).await? {
        match Session::open_locked(context, &plan, None).await {
            Err(error) if error.kind() == ErrorKind::Busy => {
                return Err(error);
            }
            // One plan that is stuck must not keep all others from saving the original.
            Err(error) => context.notice(&format!("{}. {}", error.describe(), error.hint())),
            Ok(_) => {}
        }
    }
    Ok(())
}
