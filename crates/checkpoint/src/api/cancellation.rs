//! Stopping an operation that is under way.

use retake_os::interrupt::StopRequest;

/// A way to stop some operations and no others. Clones are the same cancellation.
///
/// Dropping a future does not stop an operation that has begun to write. This does: the operation
/// takes back what it has written and fails with [`Interrupted`](crate::ErrorKind::Interrupted),
/// unless it is nearly done, and then it ends as usual.
///
/// ```no_run
/// # async fn example(plan: retake::Plan) -> retake::Result<()> {
/// let cancellation = retake::Cancellation::default();
/// let button = cancellation.clone(); // Any thread may call `button.cancel()`.
/// cancellation.run(plan.apply(Default::default())).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancellation(StopRequest);

impl Cancellation {
    /// Awaits `work`. The operations that it starts, in its own task, obey this cancellation.
    pub fn run<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        // The work's future can be large, and every future around it would hold a copy.
        retake_store::stopped_by(self.0.clone(), Box::pin(work))
    }

    /// Asks those operations to stop, now and later. Says whether one has something to take back or
    /// to finish first. If none has, the process can end at once and leave nothing to recover.
    pub fn cancel(&self) -> bool {
        self.0.make()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_future_is_not_carried_along() {
        let large = std::future::ready([0_u8; 100_000]);
        let cancellable = Cancellation::default().run(large);
        assert!(size_of_val(&cancellable) < 1000);
    }
}
