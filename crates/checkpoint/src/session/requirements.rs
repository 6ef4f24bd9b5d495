//! What must hold before an operation starts, and the errors if it does not.

use retake_sandbox_core::{CheckpointId, Error, ErrorKind, PlanStatus, Result};

use super::{member::Member, open::Session};
use crate::home::{Lock, lock};

impl Session {
    /// The plan's status. Whether it is errored is found out by looking at its sandboxes.
    pub(crate) async fn status(&self) -> Result<PlanStatus> {
        Ok(match self.plan.status {
            Some(PlanStatus::Active)
                if self.in_place() && self.absent_original().await?.is_some() =>
            {
                PlanStatus::Errored
            }
            Some(PlanStatus::Active) if self.first_lost_member().await?.is_none() => {
                PlanStatus::Active
            }
            Some(PlanStatus::Active) | None => PlanStatus::Errored,
            Some(closed) => closed,
        })
    }

    /// Fails inside a command for which a sandbox hides one of the originals.
    pub(crate) fn require_outside(&self) -> Result<()> {
        self.resources().into_iter().try_for_each(|resource| self.context.require_visible(resource))
    }

    /// Fails unless the sandboxes can be removed without cutting off a command's work.
    pub(crate) async fn require_idle(&self) -> Result<()> {
        self.require_outside()?;
        if self.in_place() && self.outside().is_none() {
            return Ok(());
        }
        for member in self.members.iter().filter(|member| !member.record.in_place) {
            member.sandbox.require_unused().await?;
        }
        let id = &self.plan.id;
        if Lock::try_take(lock::commands_file(self.context.home(), id)).await?.is_some() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Busy, format!("a command is still running in plan {id}"))
            .with_hint(format!("Wait for it, or end it with `retake plan kill {id}`.")))
    }

    /// Fails if the plan was applied or discarded.
    pub(crate) fn require_open(&self) -> Result<()> {
        let id = &self.plan.id;
        match self.plan.status {
            Some(status) if !status.is_open() => {
                let hint = if self.members.iter().any(Member::is_transaction) {
                    "`retake plan new` makes another.".to_owned()
                } else {
                    format!("`retake plan fork {id}` goes on from where it ended.")
                };
                Err(Error::new(ErrorKind::Closed, format!("plan {id} is closed: it was {status}"))
                    .with_hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless the plan is open and all of its sandboxes are still there.
    pub(crate) async fn require_active(&mut self) -> Result<()> {
        self.require_open()?;
        if self.in_place() {
            self.require_originals().await?;
        }
        let Some(member @ Member { record, .. }) = self.first_lost_member().await? else {
            return Ok(());
        };
        let id = &self.plan.id;
        let name = &record.resource.name;
        if member.is_transaction() {
            let message = format!("the transaction on `{name}` has ended, and its work with it");
            return Err(Error::new(ErrorKind::SandboxLost, message).with_resource(name).with_hint(
                format!(
                    "The original is intact. `retake plan discard {id}` closes the plan, \
                 and `retake plan export` writes out its other resources."
                ),
            ));
        }
        let head = self.plan.head.as_ref().map_or("CHECKPOINT", CheckpointId::as_str);
        let message = format!("the sandbox of `{name}` is gone from {}", record.location);
        Err(Error::new(ErrorKind::SandboxLost, message).with_resource(name).with_hint(format!(
            "Its checkpoints are intact. `retake plan fork {id}` makes a new sandbox from the last one, \
             and `retake plan export {id} {head} DIR` writes it out."
        )))
    }
}
