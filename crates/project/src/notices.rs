//! Collecting notices for a reader who does not see them as they come, such as an agent.

use std::sync::{Arc, Mutex, PoisonError};

/// The notices that have not been passed on yet. Clones share one list.
#[derive(Clone, Default)]
pub struct NoticeLog(Arc<Mutex<Vec<String>>>);

impl NoticeLog {
    /// Adds a notice.
    pub fn push(&self, notice: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(notice.to_owned());
    }

    /// Removes all notices and returns them, oldest first.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
