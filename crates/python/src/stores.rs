//! The stores that this process has open, and the plans in them.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use pyo3::prelude::*;
use retake::{Plan, ResourcePath, Result, SandboxFactory};
use retake_project::{OpenOptions, ProjectContext, SelectedPlan, resolve_paths};
use retake_sandbox_core::IoContext;
use tokio::sync::Mutex;

use crate::events::{NOTICES, add_progress};

/// Each open store has threads and files, and a test suite may use a new one for each test.
const MAX_OPEN: usize = 4;

/// The one that was used last comes last.
static OPEN: Mutex<Vec<OpenStore>> = Mutex::const_new(Vec::new());

struct OpenStore {
    home: PathBuf,
    rehash: bool,
    /// Held open, so that no other directory can get its identity.
    directory: File,
    context: ProjectContext,
}

impl OpenStore {
    /// Whether its directory has not been removed or replaced.
    fn is_current(&self) -> bool {
        let identity = |found: Metadata| (found.dev(), found.ino());
        self.home.metadata().map(identity).ok() == self.directory.metadata().map(identity).ok()
    }
}

/// A store, as Python names it.
#[derive(Clone, FromPyObject)]
pub(crate) struct StoreName {
    /// An absolute path, or else the command's own store.
    home: Option<PathBuf>,
    binary: PathBuf,
}

impl StoreName {
    pub(crate) async fn open(&self) -> Result<ProjectContext> {
        self.open_with(false).await
    }

    pub(crate) async fn open_in(&self, directory: &Path) -> Result<ProjectContext> {
        let directory = directory.canonicalize().context("find", directory)?;
        Ok(self.open().await?.in_directory(&directory))
    }

    pub(crate) async fn open_with(&self, rehash: bool) -> Result<ProjectContext> {
        let home = self.home.clone().map_or_else(SandboxFactory::default_home, Ok)?;
        // A directory that does not exist yet is opened by the name that it was given.
        let home = home.canonicalize().unwrap_or(home);
        let mut open = OPEN.lock().await;
        open.retain(OpenStore::is_current);
        let store = match open.iter().position(|it| it.home == home && it.rehash == rehash) {
            Some(position) => open.remove(position),
            None => self.open_anew(home, rehash).await?,
        };
        if open.len() == MAX_OPEN {
            open.remove(0);
        }
        Ok(open.push_mut(store).context.clone())
    }

    async fn open_anew(&self, home: PathBuf, rehash: bool) -> Result<OpenStore> {
        let context = ProjectContext::open(OpenOptions {
            home,
            binary: self.binary.clone(),
            rehash,
            on_progress: Box::new(add_progress),
            on_notice: Arc::new(|notice| NOTICES.push(notice)),
        })
        .await?;
        let home = context.factory.home().to_owned();
        let directory = File::open(&home).context("open", &home)?;
        Ok(OpenStore { home, rehash, directory, context })
    }
}

/// A plan, as Python names it.
#[derive(Clone, FromPyObject)]
pub(crate) struct PlanName {
    pub(crate) store: StoreName,
    pub(crate) id: String,
    /// While a turn is open, what marks a checkpoint as one of its steps.
    turn: BTreeMap<String, String>,
}

impl PlanName {
    pub(crate) async fn open(&self) -> Result<Plan> {
        let plan = self.store.open().await?.factory.plan(&self.id).await?;
        Ok(plan.with_work_metadata(self.turn.clone()))
    }

    pub(crate) async fn select(&self) -> Result<(ProjectContext, SelectedPlan)> {
        Ok((self.store.open().await?, SelectedPlan::named(self.open().await?).await?))
    }
}

/// Finds `paths` in a plan. They start at its first directory, wherever this process is.
pub(crate) fn find_paths(selected: &SelectedPlan, paths: &[PathBuf]) -> Result<Vec<ResourcePath>> {
    resolve_paths(&selected.info, selected.first_directory().unwrap_or(Path::new("/")), paths)
}
