//! What sets one database strategy apart, as blocking calls.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Choices, Conflict, Error, ErrorKind, Mount, NewOriginal, Prefer, Redirect, Resource,
    ResourceType, Result, Rows, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, Side,
    Value,
};
use retake_store::Store;
use retake_tree_store::ThreeWay;
use serde::{Deserialize, Serialize};

use crate::{
    cancel::Caller, context::DatabaseContext, portions::Portions, report::Report, versions::Pair,
};

/// The methods mean what their namesakes in `Backend` and `Sandbox` mean.
pub(crate) trait Strategy: Send + Sync + 'static {
    fn resource_type(&self) -> ResourceType;

    fn sandbox_strategy(&self) -> SandboxStrategy;

    fn probe_machine(&self) -> Result<()> {
        Ok(())
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()>;

    fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord>;

    fn create(&self, context: &DatabaseContext, from: Option<&SavedState>) -> Result<SavedState>;

    fn destroy(&self, context: &DatabaseContext) -> Result<()>;

    fn has_original(&self, _resource: &Resource) -> Result<Option<bool>> {
        Ok(None)
    }

    fn make_original(&self, _store: &Store, _request: &NewOriginal) -> Result<Vec<String>> {
        Err(Error::new(ErrorKind::Unsupported, "this strategy makes no database"))
    }

    fn adopt_state(&self, _record: &SandboxRecord, _state: &mut SavedState) {}

    fn exists(&self, context: &DatabaseContext) -> Result<bool>;

    fn mounts(&self, _site: &DatabaseContext) -> Result<Vec<Mount>> {
        Ok(Vec::new())
    }

    fn redirect(&self, _context: &DatabaseContext) -> Result<Option<Redirect>> {
        Ok(None)
    }

    fn leftovers(&self, _context: &DatabaseContext) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The bytes that an isolated sandbox takes outside its state directory.
    fn disk_usage(&self, _context: &DatabaseContext) -> Result<u64> {
        Ok(0)
    }

    fn make_way(&self, _site: &DatabaseContext, _side: Side) -> Result<()> {
        Ok(())
    }

    fn save(&self, context: &DatabaseContext, side: Side) -> Result<SavedState>;

    /// Compares two states. Callers use [`report`](Self::report), which remembers the result.
    fn compare(&self, context: &DatabaseContext, states: Pair<&SavedState>) -> Result<Report>;

    fn report(&self, context: &DatabaseContext, states: Pair<&SavedState>) -> Result<Arc<Report>> {
        context.cached_report(states, || self.compare(context, states))
    }

    /// Works out the state that a merge leads to, and changes nothing.
    fn plan(&self, context: &DatabaseContext, merge: &Merge) -> Result<Planned>;

    /// [`plan`](Self::plan) for states alone: `present` need not be what any database holds.
    fn plan_saved(&self, context: &DatabaseContext, merge: &Merge) -> Result<Planned> {
        self.plan(context, merge)
    }

    /// Takes the sandbox or the original from one state to another, and records how far it got in
    /// the note at [`Staged::marker`]. Returns sentences about what did not come out exactly.
    fn write(&self, context: &DatabaseContext, staged: &Staged) -> Result<Vec<String>>;

    /// Clears away what a `write` left unfinished, and says whether any of that write may have
    /// taken effect.
    fn was_written(&self, context: &DatabaseContext, staged: &Staged) -> Result<bool>;

    fn conclude(&self, _site: &DatabaseContext, _staged: &Staged) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn sql(
        &self,
        context: &DatabaseContext,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>>;

    fn export(&self, context: &DatabaseContext, state: &SavedState, directory: &Path)
    -> Result<()>;
}

/// A request for the present state plus the changes from `base` to `incoming`. For a restore,
/// `base` is the present.
#[derive(Clone, Copy)]
pub(crate) struct Merge<'a> {
    pub(crate) side: Side,
    pub(crate) base: &'a SavedState,
    pub(crate) present: &'a SavedState,
    pub(crate) incoming: &'a SavedState,
    pub(crate) prefer: Option<Prefer>,
    pub(crate) choices: &'a Choices,
    pub(crate) portions: Portions<'a>,
    pub(crate) purpose: Purpose,
}

impl<'a> Merge<'a> {
    /// Who wins a conflict over a table or another object.
    pub(crate) fn winner(&self, name: &str) -> Option<Prefer> {
        self.prefer.or_else(|| self.choices.side(name))
    }

    pub(crate) fn states(&self) -> ThreeWay<&'a SavedState> {
        ThreeWay { base: self.base, present: self.present, incoming: self.incoming }
    }
}

/// Why a [`Merge`] is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Restore,
    Merge,
    /// Taking back a write, which may have been taken back already.
    Undo,
}

/// The outcome of a [`Merge`], before anything is written.
#[derive(Default)]
pub(crate) struct Planned {
    pub(crate) to: SavedState,
    /// Whether the database is replaced as a whole, rather than changed row by row.
    pub(crate) replaces_database: bool,
    /// Whether `to` has rows of two sides, which no database has held together yet.
    pub(crate) merges_rows: bool,
    pub(crate) conflicts: Vec<Conflict>,
    pub(crate) notes: Vec<String>,
}

impl Planned {
    /// The database stays as it is.
    pub(crate) fn unchanged(merge: &Merge) -> Self {
        Self::changing_to(merge.present)
    }

    /// The database is changed where it is, until it holds `to`.
    pub(crate) fn changing_to(to: &SavedState) -> Self {
        Self { to: to.clone(), ..Self::default() }
    }

    /// The database is replaced as a whole by `to`.
    pub(crate) fn replacing_with(to: &SavedState) -> Self {
        Self { replaces_database: true, ..Self::changing_to(to) }
    }

    pub(crate) fn refused(merge: &Merge, conflicts: Vec<Conflict>) -> Self {
        Self { conflicts, ..Self::unchanged(merge) }
    }
}

/// A prepared transition, as the journal keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    /// A random number that tells this write from all others.
    pub(crate) tag: u64,
    pub(crate) side: Side,
    pub(crate) from: SavedState,
    pub(crate) to: SavedState,
    #[serde(rename = "whole")]
    pub(crate) replaces_database: bool,
    #[serde(default)]
    pub(crate) merges_rows: bool,
    pub(crate) disconnect: bool,
    pub(crate) is_undo: bool,
}

impl Staged {
    /// The note that says how far the latest write got.
    pub(crate) fn marker(&self, context: &DatabaseContext) -> PathBuf {
        context.record.state_dir.join(if self.is_undo { "undoing" } else { "writing" })
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        self.from.content == self.to.content
    }
}
