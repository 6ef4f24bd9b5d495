//! What sets one database strategy apart, as blocking calls.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use retake_sandbox_core::{
    Conflict, ContentId, Mount, Prefer, ResourceType, Result, Rows, SandboxRecord, SandboxRequest,
    SandboxStrategy, SavedState, Side, Value,
};
use retake_tree_store::{Store, lock};
use serde::{Deserialize, Serialize};

use crate::{cancel::Caller, report::Report};

/// The methods mean what their namesakes in `Backend` and `Sandbox` mean.
pub(crate) trait Strategy: Send + Sync + 'static {
    fn names(&self) -> (ResourceType, SandboxStrategy);

    fn probe_machine(&self) -> Result<()> {
        Ok(())
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()>;

    fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord>;

    fn create(&self, site: &Site, from: Option<&SavedState>) -> Result<SavedState>;

    fn destroy(&self, site: &Site) -> Result<()>;

    fn exists(&self, site: &Site) -> Result<bool>;

    fn mounts(&self, _site: &Site) -> Result<Vec<Mount>> {
        Ok(Vec::new())
    }

    fn make_way(&self, _site: &Site, _side: Side) -> Result<()> {
        Ok(())
    }

    fn save(&self, site: &Site, side: Side) -> Result<SavedState>;

    /// Compares two states. Callers use [`Site::report`].
    fn compare(&self, site: &Site, states: [&SavedState; 2]) -> Result<Report>;

    /// Works out the state that a merge leads to, and changes nothing.
    fn plan(&self, site: &Site, merge: &Merge) -> Result<Planned>;

    /// Takes a side from one state to another, and notes that in [`Staged::marker`]. Returns
    /// sentences about what did not come out exactly.
    fn write(&self, site: &Site, staged: &Staged) -> Result<Vec<String>>;

    /// Clears away what a `write` left unfinished, and says whether any of it may stand.
    fn was_written(&self, site: &Site, staged: &Staged) -> Result<bool>;

    fn conclude(&self, _site: &Site, _staged: &Staged) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn sql(
        &self,
        site: &Site,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>>;

    fn export(&self, site: &Site, state: &SavedState, directory: &Path) -> Result<()>;
}

/// One operation compares the same states several times, and each time would read them whole.
pub(crate) type Reports = Mutex<HashMap<[Vec<ContentId>; 2], Arc<Report>>>;
const MAX_REPORTS: usize = 32;

/// One database sandbox.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) store: Arc<Store>,
    pub(crate) record: SandboxRecord,
    pub(crate) reports: Arc<Reports>,
}

impl Site {
    pub(crate) fn report(
        &self,
        strategy: &dyn Strategy,
        states: [&SavedState; 2],
    ) -> Result<Arc<Report>> {
        let key = states.map(|state| state.content.clone());
        if key[0] == key[1] {
            return Ok(Arc::default());
        }
        if let Some(report) = lock(&self.reports).get(&key) {
            return Ok(Arc::clone(report));
        }
        let report = Arc::new(strategy.compare(self, states)?);
        let mut reports = lock(&self.reports);
        if reports.len() == MAX_REPORTS {
            reports.clear();
        }
        reports.insert(key, Arc::clone(&report));
        Ok(report)
    }

    pub(crate) fn conflict(&self, table: &str, reason: impl Into<String>) -> Conflict {
        Conflict::new(&self.record.resource.name, table, reason)
    }
}

/// The present state plus the changes from `base` to `incoming`. For a restore, `base` is the
/// present.
#[derive(Clone, Copy)]
pub(crate) struct Merge<'a> {
    pub(crate) side: Side,
    pub(crate) base: &'a SavedState,
    pub(crate) present: &'a SavedState,
    pub(crate) incoming: &'a SavedState,
    pub(crate) prefer: Option<Prefer>,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Restore,
    Merge,
    /// Taking back a write, which may have been taken back already.
    Undo,
}

#[derive(Default)]
pub(crate) struct Planned {
    pub(crate) to: SavedState,
    /// Whether the database is replaced as a whole, rather than changed row by row.
    pub(crate) whole: bool,
    /// Whether `to` has rows of two sides, which no database has held together yet.
    pub(crate) merges_rows: bool,
    pub(crate) conflicts: Vec<Conflict>,
    pub(crate) notes: Vec<String>,
}

impl Planned {
    pub(crate) fn new(to: &SavedState, whole: bool) -> Self {
        Self { to: to.clone(), whole, ..Self::default() }
    }

    pub(crate) fn refused(merge: &Merge, conflicts: Vec<Conflict>) -> Self {
        Self { conflicts, ..Self::new(merge.present, false) }
    }
}

/// A prepared transition, as the journal keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    /// Tells it from all other writes.
    pub(crate) tag: u64,
    pub(crate) side: Side,
    pub(crate) from: SavedState,
    pub(crate) to: SavedState,
    pub(crate) whole: bool,
    #[serde(default)]
    pub(crate) merges_rows: bool,
    pub(crate) disconnect: bool,
    pub(crate) is_undo: bool,
}

impl Staged {
    /// The note that says how far the latest write got.
    pub(crate) fn marker(&self, site: &Site) -> PathBuf {
        site.record.state_dir.join(if self.is_undo { "undoing" } else { "writing" })
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        self.from.content == self.to.content
    }
}
