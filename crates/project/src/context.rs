//! Opening the factory, so that every front end sees the same plans and keeps them alike.

use std::{
    env, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use retake::{FactoryBuilder, Progress, Repaired, Result, SandboxFactory};
use retake_sandbox_core::IoContext;

use crate::{
    agents::{Agent, EXCLUDE_FILE, command::PROTECTED_MARKERS, exclusion_comment},
    policy::policy_of,
};

/// The name under which plans record the limits that config gives them.
const PROGRAM: &str = "retake";
/// Makes the `retake` binary a keeper. Its role and a path follow.
pub const KEEPER_ARGUMENT: &str = "--keeper";

/// What a front end brings to [`ProjectContext::open`].
pub struct OpenOptions {
    /// Where retake keeps its state.
    pub home: PathBuf,
    /// The `retake` binary, which keepers and installed hooks run.
    pub binary: PathBuf,
    /// Whether to read every file, even those that look unchanged.
    pub rehash: bool,
    /// Gets reports of work under way.
    pub on_progress: Box<dyn Fn(Progress) + Send + Sync>,
    /// Gets each sentence that the user should read, from the library and from this crate.
    pub on_notice: Arc<dyn Fn(&str) + Send + Sync>,
}

/// The factory, and the directory from which projects and plans are found.
#[derive(Clone)]
pub struct ProjectContext {
    /// The factory.
    pub factory: SandboxFactory,
    /// The current directory.
    pub cwd: PathBuf,
    pub(crate) binary: PathBuf,
    on_notice: Arc<dyn Fn(&str) + Send + Sync>,
}

impl ProjectContext {
    /// Opens the factory with the policy from config, and with agents' hooks safe from rollbacks.
    pub async fn open(options: OpenOptions) -> Result<Self> {
        let opened = Self::open_by(options, async |builder| Ok((builder.open().await?, ())));
        opened.await.map(|(context, ())| context)
    }

    /// [`Self::open`] for a store that may be damaged, which this mends as far as it can by itself.
    pub async fn repair(options: OpenOptions) -> Result<(Self, Repaired)> {
        Self::open_by(options, FactoryBuilder::repair).await
    }

    async fn open_by<T, F>(
        options: OpenOptions,
        open: impl FnOnce(FactoryBuilder) -> F,
    ) -> Result<(Self, T)>
    where
        F: Future<Output = Result<(SandboxFactory, T)>>,
    {
        let OpenOptions { home, binary, rehash, on_progress, on_notice } = options;
        let on_library_notice = Arc::clone(&on_notice);
        let mut builder = builder_with_policy(home)
            .on_progress(on_progress)
            .on_notice(move |notice| on_library_notice(notice))
            .keeper(vec![binary.clone().into(), KEEPER_ARGUMENT.into()])
            .rehash(rehash);
        for agent in Agent::ALL {
            for markers in PROTECTED_MARKERS {
                builder = builder.protect_file(agent.settings_file(), markers);
            }
            builder = builder.protect_file(EXCLUDE_FILE, &[&exclusion_comment(agent)]);
        }
        let cwd = current_directory().context("find", "the current directory")?;
        let (factory, value) = open(builder).await?;
        Ok((Self { factory, cwd, binary, on_notice }, value))
    }

    /// The same context, in another directory.
    pub fn in_directory(&self, directory: &Path) -> Self {
        Self { cwd: directory.to_owned(), ..self.clone() }
    }

    /// Hands the front end a sentence that the user should read.
    pub(crate) fn notify(&self, notice: &str) {
        (self.on_notice)(notice);
    }
}

/// Runs one round of retention over the plans in `home`. This is the work of a keeper.
pub async fn run_retention(home: &Path) -> Result<()> {
    builder_with_policy(home.to_owned()).open().await?.run_retention().await
}

pub(crate) fn builder_with_policy(home: PathBuf) -> FactoryBuilder {
    SandboxFactory::builder(home).program(PROGRAM).policy(policy_of)
}

fn current_directory() -> io::Result<PathBuf> {
    // The command that is to be undone may have removed the directory. The shell still has its path.
    env::current_dir().or_else(|error| match env::var_os("PWD").map(PathBuf::from) {
        Some(directory) if directory.is_absolute() => Ok(directory),
        _ => Err(error),
    })
}
