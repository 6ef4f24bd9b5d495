//! Temporary files with the content of saved databases, for SQLite to open.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Error, ErrorKind, Result, SavedState};
use retake_store::{Scratch, Store};
use retake_tree_store::ThreeWay;

use super::image::{DATABASE, write_out};
use crate::{files::StateFiles, versions::Pair};

/// A copy of one saved database, which is removed when this is dropped.
pub(super) struct ScratchCopy {
    pub(super) path: PathBuf,
    _directory: Scratch,
}

impl ScratchCopy {
    pub(super) fn of(store: &Store, state: &SavedState) -> Result<Self> {
        let directory = store.scratch()?;
        let [path] = write_copies(store, &directory, [state])?;
        Ok(Self { path, _directory: directory })
    }
}

/// Copies of several versions of a database, which are removed when this is dropped.
pub(super) struct ScratchCopies<Paths> {
    pub(super) paths: Paths,
    _directory: Scratch,
}

impl ScratchCopies<Pair<PathBuf>> {
    pub(super) fn of_pair(store: &Store, states: Pair<&SavedState>) -> Result<Self> {
        let directory = store.scratch()?;
        let [old, new] = write_copies(store, &directory, [states.old, states.new])?;
        Ok(Self { paths: Pair { old, new }, _directory: directory })
    }
}

impl ScratchCopies<ThreeWay<PathBuf>> {
    pub(super) fn of_three_way(store: &Store, states: ThreeWay<&SavedState>) -> Result<Self> {
        let directory = store.scratch()?;
        let [base, present, incoming] =
            write_copies(store, &directory, [states.base, states.present, states.incoming])?;
        Ok(Self { paths: ThreeWay { base, present, incoming }, _directory: directory })
    }
}

/// Writes each state's database into `directory`, all at the same time, and returns their paths.
fn write_copies<const N: usize>(
    store: &Store,
    directory: &Scratch,
    states: [&SavedState; N],
) -> Result<[PathBuf; N]> {
    let paths: [PathBuf; N] = std::array::from_fn(|index| directory.path().join(index.to_string()));
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (state, path) in states.into_iter().zip(&paths) {
            threads.push(scope.spawn(move || write_copy(store, state, path)));
        }
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    Ok(paths)
}

fn write_copy(store: &Store, state: &SavedState, path: &Path) -> Result<()> {
    let Some(content) = StateFiles::load(store, state)?.get(DATABASE) else {
        return Err(Error::new(ErrorKind::Damaged, "a saved state holds no database"));
    };
    write_out(store, content, path)?;
    Ok(())
}
