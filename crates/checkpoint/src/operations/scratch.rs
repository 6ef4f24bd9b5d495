//! A plan that exists only to try a command on another plan's checkpoints.

use std::sync::Arc;

use retake_sandbox_core::{PlanId, Result};

use super::create::{Inheritance, create};
use crate::{
    catalog::resolve,
    model::{Checkpoint, Span},
    session::{Session, require_ability},
};

impl Session {
    /// The checkpoints of `span`, or else from the base to the present, oldest first and without
    /// those that changed nothing. It also makes a scratch plan that starts at the last one.
    pub(crate) async fn stage_bisect(
        mut self,
        span: Option<Span>,
    ) -> Result<(PlanId, Vec<Checkpoint>)> {
        require_ability(&self.members, |can| can.lasting_states, "be copied for a bisect")?;
        let span = match span {
            Some(span) => span,
            None => Span { from: None, to: self.latest_state().await?.id },
        };
        let last = self.own_checkpoint(&span.to).await?;
        let mut line = resolve::line_to(&self.context.catalog, &last).await?;
        let start = line.iter().position(|it| Some(&it.id) == span.from.as_ref()).unwrap_or(0);
        let mut steps = line.split_off(start + 1);
        steps.retain(|step| step.counts != Some(Default::default()));
        let candidates = [line.split_off(start), steps].concat();

        let inheritance = Inheritance::for_check(self.plan.clone(), last.states());
        let (context, request) = (Arc::clone(&self.context), self.request_for_fork());
        drop(self);
        Ok((create(&context, request, inheritance).await?, candidates))
    }

    /// Ends what runs in a scratch plan, and gives its sandboxes the states of `checkpoint`.
    pub(crate) async fn reset_to(mut self, checkpoint: Checkpoint) -> Result<()> {
        self.disconnect = true;
        self.kill_processes().await?;
        let present = self.begin_rewrite().await?;
        let mut write_set = self.prepare_restore(present, &checkpoint, &[]).await?;
        write_set.require_clean(
            "Have the command leave those paths alone, or remove what it makes there.",
        )?;
        let pending = self.commit("rollback", &mut write_set).await?;
        self.finish(pending).await.map(drop)
    }
}
