//! Doing the same for several things at once.

use std::thread;

use retake_sandbox_core::{IoContext, Result};

/// Trees are walked by recursion.
const STACK_BYTES: usize = 64 << 20;
/// How many parts are read or written at once.
const AT_ONCE: usize = 4;

/// Runs `work` on several of `items` at once, since most of it is waiting for the engine.
pub(crate) fn for_each<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for group in items.chunks(AT_ONCE) {
        thread::scope(|scope| {
            let start = |item| {
                let work = &work;
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, move || work(item))
            };
            for started in group.iter().map(start).collect::<Vec<_>>() {
                let joined = started.context("start", "a thread")?.join();
                values.push(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok::<_, retake_sandbox_core::Error>(())
        })?;
    }
    Ok(values)
}
