//! Locking a plan and its originals, and first recovering other plans' unfinished writes to them.

use std::sync::Arc;

use retake_sandbox_core::{ErrorKind, PlanId, Resource, Result, Side};

use crate::{context::Context, session::Session};

impl Session {
    /// Locks a plan, and recovers whatever was cut short on it or on the originals that it works
    /// on.
    pub(crate) async fn lock(context: &Arc<Context>, id: &PlanId) -> Result<Self> {
        let mut session = Self::open_locked(context, id).await?;
        if session.recover_merge_into_parent().await? {
            // That may have closed this plan.
            drop(session);
            session = Self::open_locked(context, id).await?;
        }
        session.original_locks.clear();
        session.follow_parent().await?;
        if session.in_place() {
            recover_unfinished_writers(context, &session.resources()).await?;
        }
        Ok(session)
    }

    /// Finishes an apply of this fork into its parent that was decided and then cut short. It says
    /// whether there was one.
    async fn recover_merge_into_parent(&self) -> Result<bool> {
        if self.plan.forked_from.is_none() {
            return Ok(false);
        }
        for (other, entry) in self.context.catalog.journalled_plans().await? {
            let results = entry.outcome.iter().flat_map(|outcome| &outcome.checkpoints);
            if results.filter_map(|it| it.applied_fork.as_ref()).any(|it| *it == self.plan.id) {
                Self::open_locked(&self.context, &other.id).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gets ready to write `side`. If that writes the originals, they are locked, with no operation
    /// left unfinished in them. If the user allows it, other programs' connections are ended.
    pub(crate) async fn lock_for(&mut self, side: Side) -> Result<()> {
        self.lock_originals(side).await?;
        // With these locks held, another plan's journal entry can only be an abandoned one.
        if !self.original_locks.is_empty()
            && !unfinished_writers(&self.context, &self.resources()).await?.is_empty()
        {
            self.original_locks.clear();
            recover_unfinished_writers(&self.context, &self.resources()).await?;
            self.lock_originals(side).await?;
        }
        if side == Side::Original {
            self.require_originals().await?;
        }
        if self.disconnect {
            for member in &self.members {
                member.sandbox.make_way(side).await?;
            }
        }
        Ok(())
    }
}

/// The plans whose journal says that they are writing one of `resources`, or were when they were
/// cut short.
async fn unfinished_writers(context: &Context, resources: &[&Resource]) -> Result<Vec<PlanId>> {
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

/// Waits for the [`unfinished_writers`] of `resources`, and recovers what they left unfinished.
/// The caller holds no original's lock, and has nothing in its own journal.
pub(crate) async fn recover_unfinished_writers(
    context: &Arc<Context>,
    resources: &[&Resource],
) -> Result<()> {
    for plan in unfinished_writers(context, resources).await? {
        match Session::open_locked(context, &plan).await {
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
