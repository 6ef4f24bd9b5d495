//! What must hold before an operation starts, and the errors if it does not.

use retake_sandbox_core::{Capabilities, CheckpointId, Error, ErrorKind, Result};

use super::{Member, Session};
use crate::lock::{self, Lock};

impl Session {
    /// Fails inside a command for which a sandbox hides one of the originals.
    pub(crate) fn require_outside(&self) -> Result<()> {
        self.resources().into_iter().try_for_each(|resource| self.context.require_visible(resource))
    }

    /// Fails unless the sandboxes can be removed without cutting off a command's work.
    pub(crate) async fn require_idle(&self) -> Result<()> {
        self.require_outside()?;
        if !self.in_place() {
            for member in &self.members {
                member.sandbox.require_unused().await?;
            }
        }
        let id = &self.plan.id;
        if self.in_place()
            || Lock::try_take(lock::commands_file(self.context.home(), id)).await?.is_some()
        {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Busy, format!("a command is still running in plan {id}"))
            .with_hint("Wait for it, or end it."))
    }

    pub(crate) fn require_open(&self) -> Result<()> {
        let id = &self.plan.id;
        match self.plan.status {
            Some(status) if !status.is_open() => {
                let hint = match self.members.iter().any(Member::is_transaction) {
                    true => "`retake plan new` makes another.".to_owned(),
                    false => format!("`retake plan fork {id}` goes on from where it ended."),
                };
                Err(Error::new(ErrorKind::Closed, format!("plan {id} is closed: it was {status}"))
                    .with_hint(hint))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn require_active(&mut self) -> Result<()> {
        self.require_open()?;
        if self.in_place() {
            self.require_originals().await?;
        }
        let Some(member @ Member { record, .. }) = self.lost().await? else { return Ok(()) };
        let (id, name) = (&self.plan.id, &record.resource.name);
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

    /// Fails unless every one of `members` has an ability.
    pub(crate) fn require_ability<'a>(
        members: impl IntoIterator<Item = &'a Member>,
        has: fn(Capabilities) -> bool,
        action: &str,
    ) -> Result<()> {
        let lacking = members.into_iter().find(|member| !has(member.sandbox.capabilities()));
        lacking.map_or(Ok(()), |Member { record, .. }| {
            let name = &record.resource.name;
            let message = format!("`{name}` ({}) cannot {action}", record.strategy);
            Err(Error::new(ErrorKind::Unsupported, message).with_resource(name))
        })
    }
}
