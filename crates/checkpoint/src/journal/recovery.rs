//! Finishing or taking back operations that were cut short, before anything builds on what they
//! left.

use std::sync::Arc;

use retake_sandbox_core::{PlanId, Result, Side};
use retake_store::{blocking, clear_unfinished_notes};

use crate::{
    blocking::to_completion,
    catalog::{JournalEntry, PlanRecord, Stage},
    context::Context,
    home::{Lock, lock},
    session::{Session, erase_abandoned},
};

impl Session {
    /// Waits for a plan's lock, and opens the plan. It recovers that plan, and no other.
    pub(crate) async fn open_locked(context: &Arc<Context>, id: &PlanId) -> Result<Self> {
        context.require_allowed_plan(Some(id))?;
        let lock = Lock::take(lock::plan_file(context.home(), id), &format!("plan {id}")).await?;
        Self::open_with_lock(context, id, lock).await
    }

    async fn open_with_lock(context: &Arc<Context>, id: &PlanId, lock: Lock) -> Result<Self> {
        let mut session = Self::read(context, context.catalog.plan(id).await?).await?;
        session.plan_lock = Some(lock);
        if !context.is_inside(id) {
            session.require_outside()?;
        }
        session.recover().await?;
        Ok(session)
    }

    /// Recovers the operation in the plan's journal, and removes what a closed plan has left.
    async fn recover(&mut self) -> Result<()> {
        if let Some(entry) = self.context.catalog.journal(&self.plan.id).await? {
            let _interrupt_guard = self.context.store.interrupt().defer();
            self.recover_operation(entry).await?;
        }
        if has_remains(&self.context, &self.plan)
            && let Some(note) = self.remove_sandboxes().await
        {
            self.context.notice(&note);
        }
        Ok(())
    }

    /// Undoes or finishes an operation that was cut short.
    async fn recover_operation(&mut self, entry: JournalEntry) -> Result<()> {
        let JournalEntry { operation, side, steps, .. } = entry.clone();
        if side == Side::Original {
            self.require_outside()?;
        }
        self.lock_originals(side).await?;
        if side == Side::Original || self.in_place() {
            self.refuse_replaced_originals().await?;
        }
        let event = format!("The last {operation} of plan {} was interrupted", self.plan.id);
        let failed = |session: &Self, error| session.take_back_failed(error, &event.to_lowercase());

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
}

/// Whether a plan is closed, and its sandboxes may still be there.
fn has_remains(context: &Context, plan: &PlanRecord) -> bool {
    plan.closed_at.is_some() && context.plan_directory(&plan.id).exists()
}

async fn needs_recovery(context: &Context, id: &PlanId) -> Result<bool> {
    Ok(context.catalog.journal(id).await?.is_some()
        || context.catalog.find_plan(id).await?.is_some_and(|plan| has_remains(context, &plan)))
}

/// Recovers a plan, unless someone is working on it. A failure to recover is only a notice, so
/// that the saved states can still be looked up.
pub(crate) async fn recover_if_idle(context: &Arc<Context>, id: &PlanId) -> Result<()> {
    if !needs_recovery(context, id).await? {
        return Ok(());
    }
    if let Err(error) = to_completion(try_recovery(Arc::clone(context), id.clone())).await {
        context.notice(&format!("{}. {}", error.describe(), error.hint()));
    }
    Ok(())
}

async fn try_recovery(context: Arc<Context>, id: PlanId) -> Result<()> {
    let _lease = context.lease().await?;
    let Some(lock) = Lock::try_take(lock::plan_file(context.home(), &id)).await? else {
        return Ok(());
    };
    context.require_allowed_plan(Some(&id))?;
    Session::open_with_lock(&context, &id, lock).await.map(drop)
}

/// Recovers what killed processes have left of any plan.
pub(crate) async fn recover_all(context: &Arc<Context>) -> Result<()> {
    erase_abandoned(context).await?;
    for plan in context.catalog.plans(Stage::Created).await? {
        recover_if_idle(context, &plan.id).await?;
    }
    Ok(())
}
