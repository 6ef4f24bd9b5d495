//! Asking work that is under way to stop.
//!
//! Whoever may want work stopped holds a [`StopRequest`]. Each piece of work has an [`Interrupt`] of
//! its own, which listens to any number of those.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

/// The asking side. Clones are the same request.
#[derive(Clone, Debug, Default)]
pub struct StopRequest {
    is_made: Arc<AtomicBool>,
    /// The guards of all work that listens to it.
    guards: Arc<AtomicUsize>,
}

impl StopRequest {
    /// Asks for a stop, for good. Says whether ending the process now would leave work to recover.
    pub fn make(&self) -> bool {
        self.is_made.store(true, SeqCst);
        self.guards.load(SeqCst) > 0
    }
}

/// The side of one piece of work. Clones belong to the same work.
#[derive(Clone, Debug, Default)]
pub struct Interrupt {
    requests: Vec<StopRequest>,
    /// The guards that keep this work from being stopped.
    deferrals: Arc<AtomicUsize>,
}

impl Interrupt {
    /// The same work, which stops at any of `requests` too.
    pub fn listening_to(mut self, requests: impl IntoIterator<Item = StopRequest>) -> Self {
        self.requests.extend(requests);
        self
    }

    /// Whether the work should stop here.
    pub fn is_due(&self) -> bool {
        self.requests.iter().any(|request| request.is_made.load(SeqCst))
            && self.deferrals.load(SeqCst) == 0
    }

    /// Marks a part of the work that may be stopped, and then has something to take back.
    pub fn needs_cleanup(&self) -> InterruptGuard {
        InterruptGuard::new(self.guard_counts().collect())
    }

    /// Marks a part that takes back or finishes the work, and so must not be stopped.
    pub fn defer(&self) -> InterruptGuard {
        InterruptGuard::new(self.guard_counts().chain([Arc::clone(&self.deferrals)]).collect())
    }

    fn guard_counts(&self) -> impl Iterator<Item = Arc<AtomicUsize>> {
        self.requests.iter().map(|request| Arc::clone(&request.guards))
    }
}

/// A mark on a part of some work. It lasts until it is dropped.
#[must_use]
pub struct InterruptGuard {
    counts: Vec<Arc<AtomicUsize>>,
}

impl InterruptGuard {
    fn new(counts: Vec<Arc<AtomicUsize>>) -> Self {
        for count in &counts {
            count.fetch_add(1, SeqCst);
        }
        Self { counts }
    }
}

impl Drop for InterruptGuard {
    fn drop(&mut self) {
        for count in &self.counts {
            count.fetch_sub(1, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(request: &StopRequest) -> Interrupt {
        Interrupt::default().listening_to([request.clone()])
    }

    #[test]
    fn a_request_stops_only_the_work_that_listens_to_it() {
        let request = StopRequest::default();
        let listening = work(&request);
        let other = work(&StopRequest::default());
        assert!(!listening.is_due());
        request.make();
        assert!(listening.is_due());
        assert!(!other.is_due());
    }

    #[test]
    fn deferring_shields_one_piece_of_work_until_its_guard_is_dropped() {
        let request = StopRequest::default();
        let finishing = work(&request);
        let other = work(&request);
        let guard = finishing.defer();
        request.make();
        assert!(!finishing.is_due());
        assert!(other.is_due());
        drop(guard);
        assert!(finishing.is_due());
    }

    #[test]
    fn the_asker_learns_whether_there_is_something_to_take_back() {
        let request = StopRequest::default();
        let writing = work(&request);
        let guard = writing.needs_cleanup();
        assert!(request.make());
        assert!(writing.is_due());
        drop(guard);
        assert!(!request.make());
    }
}
