//! The background processes of the `retake` command. A library user's own threads do their work.

use std::{
    ffi::{OsStr, OsString},
    path::Path,
    process::ExitCode,
};

use retake_os as os;
use retake_sandbox_core::Result;

/// What a keeper is started for. Its last argument is the path that this concerns.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Holds a database transaction open.
    Transaction,
    /// Follows the changes to a directory.
    Watcher,
    /// Runs the retention that is due, and ends.
    Retention,
}

impl Role {
    fn word(self) -> &'static str {
        match self {
            Self::Transaction => "transaction",
            Self::Watcher => "watcher",
            Self::Retention => "retention",
        }
    }

    pub fn parse(word: &OsStr) -> Option<Self> {
        [Self::Transaction, Self::Watcher, Self::Retention]
            .into_iter()
            .find(|role| word == role.word())
    }

    pub(crate) fn command(self, keeper: &[OsString]) -> Vec<OsString> {
        [keeper, &[self.word().into()]].concat()
    }

    /// The main function of a keeper. `retention` opens the factory at the path, and runs that.
    ///
    /// # Safety
    /// The process must have just started: one thread, and no descriptor of its own.
    #[allow(unsafe_code)]
    pub unsafe fn run(self, path: &Path, retention: impl FnOnce() -> Result<()>) -> ExitCode {
        // SAFETY: that is this function's own condition.
        if unsafe { os::background::detach() }.is_err() {
            return ExitCode::FAILURE;
        }
        let has_worked = match self {
            #[cfg(feature = "database-backends")]
            Self::Transaction => retake_strategy_db::keep().is_ok(),
            #[cfg(not(feature = "database-backends"))]
            Self::Transaction => false,
            Self::Watcher => retake_tree_store::serve_watcher(path).is_ok(),
            // Opening a state that has been removed would make it anew.
            Self::Retention => path.join("catalog.db").exists() && retention().is_ok(),
        };
        if has_worked { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
