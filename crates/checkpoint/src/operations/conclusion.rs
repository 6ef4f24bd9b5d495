//! Ending an operation, which may have steps that cannot be taken back.
//!
//! Once all other steps are committed, the outcome goes into the journal. If there is an open
//! transaction, its commit then decides; otherwise that entry does. From there the operation
//! only goes forward, in this process or in the one that finds the entry.

use retake_sandbox_core::{Error, ErrorKind, Result};

use crate::{
    catalog::{Journal, JournalEntry},
    session::{Member, Session},
};

/// An operation whose steps are all committed, but for those that cannot be undone.
pub(crate) struct Written {
    pub(super) entry: JournalEntry,
    /// Whether there are any such.
    pub(super) has_more: bool,
}

impl Session {
    pub(crate) async fn conclude(
        &mut self,
        Written { mut entry, has_more }: Written,
    ) -> Result<()> {
        let catalog = self.context.catalog.clone();
        let (stored, checkpoints) =
            (catalog.plan(&self.plan.id).await?, std::mem::take(&mut self.unstored));
        let recorded = if has_more {
            entry.outcome = Some(Box::new((self.plan.clone(), checkpoints)));
            catalog.write(&stored, Vec::new(), Journal::Begin(entry.clone())).await
        } else {
            catalog.write(&self.plan, checkpoints, Journal::End).await
        };
        if let Err(error) = recorded {
            // A write that is reported as failed may have happened. The journal then decides.
            if catalog.journal(&stored.id).await?.is_none_or(|entry| entry.outcome.is_some()) {
                return Err(error);
            }
            self.plan = stored;
            return Err(self.give_up(&entry.operation, &entry.steps, error).await);
        }
        if !has_more {
            return Ok(());
        }
        let committed = match self.transactions(&entry).first() {
            Some((member, staged)) => member.sandbox.commit(staged).await.map(drop),
            None => Ok(()),
        };
        let Err(error) = committed else { return self.go_forward(entry).await };
        let event = format!("the {} failed ({})", entry.operation, error.describe());
        if self.is_decided(&entry).await.map_err(|second| self.unfinished(second, &event))? {
            return self.go_forward(entry).await;
        }
        self.plan = stored;
        Err(self.give_up(&entry.operation, &entry.steps, error).await)
    }

    pub(super) async fn is_decided(&self, entry: &JournalEntry) -> Result<bool> {
        match self.transactions(entry).first() {
            _ if entry.outcome.is_none() => Ok(false),
            Some((member, staged)) => member.sandbox.was_committed(staged).await,
            None => Ok(true),
        }
    }

    /// Does what is left of a decided operation, and stores its outcome.
    pub(super) async fn go_forward(&mut self, entry: JournalEntry) -> Result<()> {
        let halted = |error: Error| {
            let remedy = error.hint().to_owned();
            error
                .with_context(format!("the {} stands, and is not finished", entry.operation))
                .with_hint(format!(
                    "{remedy} `retake plan show {}` then finishes it.",
                    self.plan.id
                ))
        };
        let mut lost = None;
        for (Member { sandbox, record }, staged) in self.transactions(&entry) {
            if sandbox.was_committed(staged).await.map_err(halted)? {
                continue;
            }
            if let Err(error) = sandbox.commit(staged).await {
                if sandbox.exists().await.map_err(halted)? {
                    return Err(halted(error));
                }
                let message = format!(
                    "the {} stands for all but `{}`, whose transaction was lost",
                    entry.operation, record.resource.name
                );
                lost = Some(
                    Error::new(ErrorKind::SandboxLost, message)
                        .with_source(error)
                        .with_hint("Run its statements again."),
                );
            }
        }
        for (member, staged) in self.in_write_order(&entry.steps) {
            let notes = member.sandbox.conclude(staged).await.map_err(halted)?;
            notes.iter().for_each(|note| self.context.notice(note));
        }
        if let Some(outcome) = entry.outcome {
            let (mut plan, checkpoints) = *outcome;
            crate::secrets::load(self.context.home(), &mut plan).await?;
            self.context.catalog.write(&plan, checkpoints, Journal::End).await.map_err(halted)?;
            self.plan = plan;
        }
        lost.map_or(Ok(()), Err)
    }

    fn transactions<'a>(
        &'a self,
        entry: &'a JournalEntry,
    ) -> Vec<(&'a Member, &'a serde_json::Value)> {
        let mut steps = self.in_write_order(&entry.steps);
        steps.retain(|(member, _)| member.is_transaction());
        steps
    }
}
