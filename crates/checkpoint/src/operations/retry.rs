//! Trying a write again when only derived files got in its way.
//!
//! A development server loads what has just changed, and writes bytecode while the next `undo` is
//! under way. That is nobody's work, so it is no reason to stop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use retake_sandbox_core::{Difference, Result, SavedState, Side};

use crate::{Outcome, Plan, session::Session};

const ATTEMPTS: u32 = 8;
/// The wait grows by this much each time, which lets a program finish starting.
const PAUSE: Duration = Duration::from_millis(100);

impl Plan {
    /// [`Plan::locked`], for an operation that writes the sandboxes or the originals.
    pub(crate) async fn rewriting<F>(
        &self,
        operation: impl FnOnce(Session) -> F + Clone + Send + 'static,
    ) -> Result<Outcome>
    where
        F: Future<Output = Result<Outcome>> + Send,
    {
        let mut attempt = 1;
        loop {
            let may_retry = Arc::new(AtomicBool::new(false));
            let (flag, operation) = (Arc::clone(&may_retry), operation.clone());
            let outcome = self.locked(move |mut session| {
                session.may_retry = flag;
                operation(session)
            });
            let outcome = outcome.await;
            if attempt == ATTEMPTS || !may_retry.load(Ordering::SeqCst) {
                return outcome;
            }
            tokio::time::sleep(PAUSE * attempt).await;
            attempt += 1;
        }
    }
}

impl Session {
    /// After a write that was `busy` and has been taken back: allows another attempt if the
    /// directories differ from how they were `saved` in derived files and bookkeeping alone.
    pub(super) async fn consider_retry(&self, side: Side, saved: &[SavedState]) -> Result<()> {
        let mut difference = Difference::None;
        for (member, saved) in self.members.iter().zip(saved) {
            if member.record.resource.resource_type.is_directory() {
                let present = member.sandbox.save(side).await?;
                difference =
                    difference.max(member.sandbox.diff(saved, &present, &[]).await?.difference);
            }
        }
        self.may_retry.store(difference == Difference::Incidental, Ordering::SeqCst);
        Ok(())
    }
}
