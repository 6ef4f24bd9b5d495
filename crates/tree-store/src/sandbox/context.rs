//! One directory sandbox, as a strategy sees it.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Error, ErrorKind, Location, Mount, Result, SandboxRecord, SavedState, Side, Watch,
};
use retake_store::{Snapshot, Store, create_durable_directory};

use crate::{
    Coverage, Origin, Root, Scanned, Trust, Watching, open_root, populate, scan,
    watch::WatchedDirectory,
};

/// The role, in [`DirectoryContext::root`], of the directory that is the resource itself.
pub(super) const MAIN_ROOT: &str = "tree";

/// One directory sandbox.
pub struct DirectoryContext<'a> {
    /// Where its states are.
    pub store: &'a Store,
    /// Its record.
    pub record: &'a SandboxRecord,
    /// The directory that it stands in for.
    pub original: &'a Path,
    /// Where work happens.
    pub sandbox: &'a Path,
    /// How to start a watcher. Without it, nothing is watched.
    pub(crate) watching: Option<&'a Watching>,
}

impl<'a> DirectoryContext<'a> {
    pub(crate) fn new(
        store: &'a Store,
        record: &'a SandboxRecord,
        watching: Option<&'a Watching>,
    ) -> Result<Self> {
        let original = path_of(&record.resource.location)?;
        let sandbox = path_of(&record.location)?;
        Ok(Self { store, record, original, sandbox, watching })
    }

    /// The directory of one side.
    pub fn path(&self, side: Side) -> &'a Path {
        match side {
            Side::Sandbox => self.sandbox,
            Side::Original => self.original,
        }
    }

    /// The mount that shows the sandbox at the original's path.
    pub fn bind(&self) -> Mount {
        Mount::Bind { source: self.sandbox.to_owned(), target: self.original.to_owned() }
    }

    /// The sandbox's rules.
    pub fn coverage(&self) -> Result<Coverage> {
        Ok(Coverage::new(&self.record.rules)?.ceding(self.ceded()))
    }

    /// The resources that other sandboxes look after, and their sidecars, relative to the root.
    pub(crate) fn ceded(&self) -> impl Iterator<Item = &Path> {
        let resources = self.record.ceded.iter().filter_map(|location| location.as_path());
        let sidecars = self.record.ceded_sidecars.iter().map(|path| path.as_path());
        resources.chain(sidecars).filter_map(|path| path.strip_prefix(self.original).ok())
    }

    /// Saves the directory of one side.
    pub fn scan(&self, side: Side, trust: Trust) -> Result<Scanned> {
        scan(self.store, self.path(side), &self.coverage()?, trust)
    }

    /// Saves the sandbox, reading only what its watcher has seen change, if it has one.
    pub fn scan_watched(&self, watch: Watch) -> Result<Scanned> {
        match self.watching {
            Some(watching) if watch != Watch::Off && !self.store.rehashes() => {
                let directory = WatchedDirectory {
                    store: self.store,
                    root: self.sandbox,
                    rules: &self.record.rules,
                    ceded: self.ceded().collect(),
                };
                directory.scan(watching, watch, &self.watcher_socket())
            }
            _ => self.scan(Side::Sandbox, Trust::Cache),
        }
    }

    pub(super) fn watcher_socket(&self) -> PathBuf {
        self.record.state_dir.join("watcher")
    }

    /// Opens a directory for rewriting. One write may rewrite several, each with its own `role`.
    pub fn root(&self, role: &str, path: &Path) -> Result<Root> {
        Ok(self.root_at(role, path, open_root(path)?))
    }

    /// [`DirectoryContext::root`] for a directory that is open already.
    pub fn root_at(&self, role: &str, path: &Path, directory: std::fs::File) -> Root {
        let marker = self.marker(role);
        Root { directory, path: path.to_owned(), original: self.original.to_owned(), marker }
    }

    /// The [`Root::marker`] of the directory with this `role`.
    pub(super) fn marker(&self, role: &str) -> PathBuf {
        self.record.state_dir.join(format!("swapping-{role}"))
    }

    /// Makes the sandbox's directory hold what a scan of the original has found, and saves it. The
    /// files come from `origin`, or else from the store.
    pub fn fill(&self, scanned: &Scanned, origin: Option<Origin>) -> Result<SavedState> {
        let mut state = self.fill_with(&scanned.snapshot, origin)?;
        state.not_covered = scanned.omissions.describe();
        Ok(state)
    }

    /// Makes the sandbox's directory hold `snapshot`, and saves it.
    pub fn fill_with(&self, snapshot: &Snapshot, origin: Option<Origin>) -> Result<SavedState> {
        create_durable_directory(self.sandbox)?;
        populate(self.store, snapshot, self.sandbox, origin)?;
        // The state is what the copy really is, which may lack an owner that only root could
        // set. Scanning it also fills its stat cache.
        Ok(self.scan(Side::Sandbox, Trust::Written(snapshot.root))?.state())
    }
}

/// A name that no other sandbox has: its plan's id, and its place in the plan.
pub fn unique_name(record: &SandboxRecord) -> String {
    format!("{}-{}", record.plan_id, record.state_dir.file_name().unwrap_or_default().display())
}

pub(crate) fn path_of(location: &Location) -> Result<&Path> {
    location
        .as_path()
        .ok_or_else(|| Error::new(ErrorKind::InvalidInput, format!("`{location}` is not a path")))
}
