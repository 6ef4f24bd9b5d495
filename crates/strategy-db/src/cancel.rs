//! Stopping a user's statement when nobody waits for it any more.

use std::{
    sync::{
        Arc, Weak,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

/// How often running work checks whether its caller still waits.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Held by whoever waits for a result. Dropping it cancels the work.
#[derive(Default)]
pub(crate) struct CancelOnDrop(Arc<()>);

impl CancelOnDrop {
    pub(crate) fn caller(&self) -> Caller {
        Caller(Arc::downgrade(&self.0))
    }
}

/// Tells running work whether its result is still awaited.
pub(crate) struct Caller(Weak<()>);

impl Caller {
    /// Runs `work`. Once the caller has gone, `cancel` is called repeatedly until `work` returns.
    pub(crate) fn run_cancellable<T>(
        &self,
        cancel: impl Fn() + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        thread::scope(|scope| {
            let (_working, end) = mpsc::channel::<()>();
            scope.spawn(move || {
                while end.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    if self.0.strong_count() == 0 {
                        cancel();
                    }
                }
            });
            work()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_cancelled_once_its_caller_has_gone() {
        let waiting = CancelOnDrop::default();
        let caller = waiting.caller();
        let (cancel, cancelled) = mpsc::channel();
        let outcome = caller.run_cancellable(
            || cancel.send(()).unwrap(),
            || {
                assert!(cancelled.recv_timeout(2 * POLL_INTERVAL).is_err());
                drop(waiting);
                cancelled.recv_timeout(Duration::from_secs(30))
            },
        );
        assert_eq!(outcome, Ok(()));
    }
}
