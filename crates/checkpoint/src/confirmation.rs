//! Writing only what someone has seen.

use std::collections::HashSet;

use retake_sandbox_core::{
    Change, CheckpointId, Difference, Error, ErrorKind, Result, SavedState, text,
};

use crate::{Checkpoint, Outcome, session::Session};

/// What someone has seen, for [`Plan::as_confirmed`](crate::Plan::as_confirmed).
#[derive(Clone, Debug)]
pub struct Confirmation {
    /// The sandboxes' states, where it is their work that gets written.
    work: Option<Vec<SavedState>>,
    /// The checkpoint that is restored or reverted.
    target: Option<CheckpointId>,
    changes: Option<Vec<Change>>,
}

impl From<&Outcome> for Confirmation {
    fn from(dry_run: &Outcome) -> Self {
        Self {
            work: dry_run.work.clone(),
            target: dry_run.checkpoint_id.clone(),
            changes: Some(dry_run.changes.clone()),
        }
    }
}

impl From<&Checkpoint> for Confirmation {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self { work: Some(checkpoint.states()), target: None, changes: None }
    }
}

impl Session {
    /// Fails if the sandboxes have other `work` than was confirmed.
    pub(crate) async fn require_confirmed_work(&self, work: &[SavedState]) -> Result<()> {
        let Some(seen) = self.confirmed.as_ref().and_then(|seen| seen.work.as_ref()) else {
            return Ok(());
        };
        if seen.len() != work.len() {
            return Err(unconfirmed("the confirmation is of another plan".to_owned()));
        }
        let diff = match self.compare(seen, work, &[]).await {
            // No checkpoint held what was seen, and it has been collected since.
            Err(error) if error.kind() == ErrorKind::Damaged => {
                return Err(unconfirmed("the sandbox has changed".to_owned()));
            }
            diff => diff?,
        };
        match diff.changes.iter().find(|change| !change.derived) {
            Some(change) => Err(unconfirmed(format!("{} has changed", text::path(&change.path)))),
            None if diff.difference == Difference::Real => {
                Err(unconfirmed("the sandbox has changed".to_owned()))
            }
            None => Ok(()),
        }
    }

    /// Fails unless `changes` and their `target` are among what was confirmed. A path that was
    /// shown may have changed again: what replaces it is the same, and it is saved first.
    pub(crate) fn require_confirmed(
        &self,
        target: Option<&CheckpointId>,
        changes: &[Change],
    ) -> Result<()> {
        let Some(Confirmation { target: seen_target, changes: Some(seen), .. }) =
            self.confirmed.as_deref()
        else {
            return Ok(());
        };
        let seen: HashSet<_> = seen.iter().map(|change| (&change.resource, &change.path)).collect();
        let is_unseen =
            |change: &&Change| !change.derived && !seen.contains(&(&change.resource, &change.path));
        if let Some(change) = changes.iter().find(is_unseen) {
            return Err(unconfirmed(format!("{} has changed", text::path(&change.path))));
        }
        if seen_target.as_ref() != target {
            return Err(unconfirmed("the plan has moved on".to_owned()));
        }
        Ok(())
    }
}

fn unconfirmed(event: String) -> Error {
    Error::new(ErrorKind::Busy, format!("nothing was written: {event} since it was shown"))
        .with_hint("Run it again, to see what it would do now.")
}
