//! Blocking work so short that handing it to another thread takes longer than doing it.

use std::cell::Cell;

use retake_sandbox_core::Result;
use retake_store::blocking;

thread_local!(static MAY_BLOCK: Cell<bool> = const { Cell::new(false) });

/// Says that this thread runs one operation at a time, so that nothing is held up if it blocks.
#[doc(hidden)]
pub fn dedicate_this_thread() {
    MAY_BLOCK.set(true);
}

/// Runs `work` here if this thread may block, and otherwise where it holds nothing up.
pub(crate) async fn briefly<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if MAY_BLOCK.get() { work() } else { blocking(work).await }
}
