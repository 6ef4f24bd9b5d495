//! Where work runs: on this thread, on one that may block, or in a task of its own.

use std::cell::Cell;

use retake_sandbox_core::Result;
use retake_store::{as_operation, blocking, joined};

thread_local!(static MAY_BLOCK: Cell<bool> = const { Cell::new(false) });

/// Says that this thread runs one operation at a time, so that nothing is held up if it blocks.
#[doc(hidden)]
pub fn dedicate_this_thread() {
    MAY_BLOCK.set(true);
}

/// Runs blocking `work` that is so short that handing it to another thread takes longer than doing
/// it. It runs here if this thread may block, and otherwise where it holds nothing up.
pub(crate) async fn blocking_short<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if MAY_BLOCK.get() { work() } else { blocking(work).await }
}

/// Runs `operation` to its end even if the caller stops waiting. Otherwise its locks would
/// be released while its blocking work went on.
pub(crate) fn to_completion<T: Send + 'static>(
    operation: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    // An operation's future is large, and every future around it would hold a copy.
    let operation = Box::pin(operation);
    async move { joined(tokio::spawn(as_operation(operation))).await }
}
