//! Reports on long work.

/// What retake is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Reading a resource into the store.
    Saving,
    /// Writing a sandbox, an original or an export.
    Writing,
    /// Reading the store back, to check it.
    Checking,
    /// Writing to a remote.
    Sending,
    /// Reading from a remote.
    Receiving,
}

/// Work done since the last report. Reports come often, from several threads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The kind of work.
    pub phase: Phase,
    /// Files or other entries finished.
    pub entries: u64,
    /// Bytes read or written.
    pub bytes: u64,
}

impl Progress {
    /// A report.
    pub fn new(phase: Phase, entries: u64, bytes: u64) -> Self {
        Self { phase, entries, bytes }
    }
}
