//! Notices and progress, which wait here until a Python thread fetches them.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex, PoisonError},
};

use pyo3::prelude::*;
use retake::{Phase, Progress};
use retake_project::NoticeLog;

pub(crate) static NOTICES: LazyLock<NoticeLog> = LazyLock::new(NoticeLog::default);
/// The entries and the bytes of each phase.
static PROGRESS: Mutex<BTreeMap<&str, (u64, u64)>> = Mutex::new(BTreeMap::new());

pub(crate) fn add_progress(progress: Progress) {
    let phase = match progress.phase {
        Phase::Saving => "saving",
        Phase::Writing => "writing",
        Phase::Sending => "sending",
        Phase::Receiving => "receiving",
        _ => "checking",
    };
    let mut totals = PROGRESS.lock().unwrap_or_else(PoisonError::into_inner);
    let (entries, bytes) = totals.entry(phase).or_default();
    *entries += progress.entries;
    *bytes += progress.bytes;
}

#[pyfunction]
pub(crate) fn take_notices() -> Vec<String> {
    NOTICES.take()
}

#[pyfunction]
pub(crate) fn take_progress() -> BTreeMap<&'static str, (u64, u64)> {
    std::mem::take(&mut *PROGRESS.lock().unwrap_or_else(PoisonError::into_inner))
}
