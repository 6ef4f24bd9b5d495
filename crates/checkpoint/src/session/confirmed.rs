//! Checking that an operation writes only what the user has seen and agreed to.

use std::collections::HashSet;

use retake_sandbox_core::{
    Change, CheckpointId, Difference, Error, ErrorKind, Result, SavedState, text,
};

use super::open::Session;
use crate::model::Confirmation;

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
        if let Some(change) = diff.changes.iter().find(|change| !change.derived) {
            return Err(unconfirmed(format!("{} has changed", text::path(&change.path))));
        }
        if diff.difference == Difference::Real {
            return Err(unconfirmed("the sandbox has changed".to_owned()));
        }
        Ok(())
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
