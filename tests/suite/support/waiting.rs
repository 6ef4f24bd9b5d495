//! Waiting for other processes, and for futures.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Waits for something that another process is about to do.
pub(crate) fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed().as_secs() < 60, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Runs a future on a runtime of its own.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
