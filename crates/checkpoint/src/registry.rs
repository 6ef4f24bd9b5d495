//! The backends of this build, and choosing among them.

use std::{ffi::OsString, io, path::Path, sync::Arc};

use retake_confine::{Connection, EngineGuard};
use retake_sandbox_core::{
    Backend, Error, ErrorKind, Location, ResourceType, Result, SandboxRecord, SandboxRequest,
    SandboxStrategy, SavedState,
};
use retake_store::Store;
use retake_tree_store::{DirectoryBackend, DirectoryStrategy, GitState, Watching};
use serde::{Deserialize, Serialize};

use crate::kinds::kind_of;

/// A strategy that was not chosen as the default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PassedOver {
    /// The strategy.
    pub strategy: SandboxStrategy,
    /// What it lacked.
    pub reason: String,
}

/// The commands that backends run retake's own program by, if there is such a program.
pub(crate) struct Keepers {
    pub(crate) transaction: Option<Vec<OsString>>,
    pub(crate) fingerprints: Option<Vec<OsString>>,
}

pub(crate) struct Registry(Vec<Arc<dyn Backend>>);

impl Registry {
    /// The built-in backends, then `custom`. For a pair that two serve, the first is used.
    pub(crate) fn new(
        store: &Arc<Store>,
        watching: &Watching,
        keepers: Keepers,
        custom: Vec<Arc<dyn Backend>>,
    ) -> Self {
        Self(
            [
                directories(store, watching),
                databases(store, keepers.transaction),
                containers(store, keepers.fingerprints),
                custom,
            ]
            .concat(),
        )
    }

    pub(crate) fn find(
        &self,
        resource_type: &ResourceType,
        strategy: &SandboxStrategy,
    ) -> Result<&Arc<dyn Backend>> {
        let serves = |backend: &&Arc<dyn Backend>| {
            backend.strategy() == *strategy && backend.resource_types().contains(resource_type)
        };
        self.0.iter().find(serves).ok_or_else(|| not_built(resource_type, strategy))
    }

    /// The valid strategies for a type: the table's, then those of custom backends.
    fn strategies(&self, resource_type: &ResourceType) -> Vec<SandboxStrategy> {
        let mut strategies = resource_type.strategies().to_vec();
        strategies.retain(|strategy| *strategy != SandboxStrategy::None);
        for backend in
            self.0.iter().filter(|backend| backend.resource_types().contains(resource_type))
        {
            if !strategies.contains(&backend.strategy()) {
                strategies.push(backend.strategy());
            }
        }
        strategies
    }

    /// Checks that `strategy` is valid for the request, and can run here.
    pub(crate) async fn probe(
        &self,
        request: &SandboxRequest,
        strategy: &SandboxStrategy,
    ) -> Result<()> {
        let resource_type = &request.resource.resource_type;
        if *strategy == SandboxStrategy::None {
            return Ok(());
        }
        if request.resource.is_outside() {
            return self.find(resource_type, strategy)?.probe(request).await;
        }
        let valid = self.strategies(resource_type);
        if !valid.contains(strategy) {
            let valid: String = valid.iter().map(|strategy| format!("{strategy}, ")).collect();
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("{strategy} does not serve resources of type {resource_type}"),
            )
            .with_hint(format!("Valid choices for {resource_type}: {valid}none.")));
        }
        if request.in_place && *strategy != SandboxStrategy::Snapshot {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{strategy} cannot work in place"),
            )
            .with_hint("`--in-place` implies `snapshot`. Drop one of the two options."));
        }
        self.find(resource_type, strategy)?.probe(request).await
    }

    /// The record of the sandbox to make: by `asked`, or else by the first strategy that can
    /// run, along with those that could not.
    pub(crate) async fn reserve(
        &self,
        request: &SandboxRequest,
        asked: Option<SandboxStrategy>,
    ) -> Result<(SandboxRecord, Vec<PassedOver>)> {
        let resource = &request.resource;
        let asked = match asked {
            None if request.in_place => Some(SandboxStrategy::Snapshot),
            asked => asked,
        };
        let (strategy, passed_over) = match asked {
            Some(strategy) => {
                self.probe(request, &strategy).await?;
                (strategy, Vec::new())
            }
            None => self.choose(request).await?,
        };
        if strategy != SandboxStrategy::None {
            return Ok((
                self.find(&resource.resource_type, &strategy)?.reserve(request).await?,
                passed_over,
            ));
        }
        let mut record = SandboxRecord::new(request, strategy, Location::clone(&resource.location));
        record.not_covered.push(
            "everything: with the strategy `none`, work happens on the original and is not saved"
                .into(),
        );
        Ok((record, passed_over))
    }

    async fn choose(&self, request: &SandboxRequest) -> Result<(SandboxStrategy, Vec<PassedOver>)> {
        let resource = &request.resource;
        let mut passed_over = Vec::new();
        let mut last = None;
        for strategy in self.strategies(&resource.resource_type) {
            match self.probe(request, &strategy).await {
                Ok(()) => return Ok((strategy, passed_over)),
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    passed_over.push(PassedOver { strategy, reason: error.describe() });
                    last = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        // One cause for all, such as a server that is down, speaks for itself.
        if let Some(error) = last
            && passed_over.iter().all(|passed| passed.reason == error.describe())
        {
            return Err(error);
        }
        let reasons: String = passed_over
            .iter()
            .map(|passed| format!("; {}: {}", passed.strategy, passed.reason))
            .collect();
        let message = format!(
            "no strategy can protect `{}` ({}) here{reasons}",
            resource.name, resource.resource_type
        );
        Err(Error::new(ErrorKind::Unavailable, message).with_hint(format!(
            "Leave it out, or go without protection with `--strategy={}=none`.",
            retake_sandbox_core::text::shell_word(&resource.name)
        )))
    }
}

#[cfg(feature = "git")]
const GIT: Option<&dyn GitState> = Some(&retake_strategy_git::Git);
#[cfg(not(feature = "git"))]
const GIT: Option<&dyn GitState> = None;

#[cfg(feature = "container")]
pub(crate) const ENGINE_GUARD: Option<&dyn EngineGuard> = Some(&retake_strategy_container::Guard);
#[cfg(not(feature = "container"))]
pub(crate) const ENGINE_GUARD: Option<&dyn EngineGuard> = None;

#[cfg_attr(not(any(feature = "fs", feature = "git")), allow(unused))]
fn directories(store: &Arc<Store>, watching: &Watching) -> Vec<Arc<dyn Backend>> {
    fn backend(
        store: &Arc<Store>,
        watching: &Watching,
        strategy: impl DirectoryStrategy,
    ) -> Arc<dyn Backend> {
        Arc::new(DirectoryBackend::new(Arc::clone(store), GIT, Some(watching.clone()), strategy))
    }
    vec![
        #[cfg(feature = "fs")]
        backend(store, watching, retake_strategy_fs::CopyOnWrite),
        #[cfg(feature = "fs")]
        backend(store, watching, retake_strategy_fs::FilesystemCopy),
        #[cfg(feature = "fs")]
        backend(store, watching, retake_strategy_fs::OverlayLayer),
        #[cfg(feature = "fs")]
        backend(store, watching, retake_strategy_fs::FromSnapshot),
        #[cfg(feature = "fs")]
        Arc::new(retake_strategy_fs::OutsideBackend { store: Arc::clone(store), git: GIT }),
        #[cfg(feature = "git")]
        backend(store, watching, retake_strategy_git::GitWorktree),
    ]
}

/// Has the layer of `record` cover what links lead to from these directories, in these states.
#[cfg_attr(not(feature = "fs"), allow(unused))]
pub(crate) fn follow_links(
    store: &Store,
    record: &mut SandboxRecord,
    directories: &[(&Path, &SavedState)],
) -> Result<()> {
    #[cfg(feature = "fs")]
    retake_strategy_fs::OutsideBackend::follow_links(store, record, directories)?;
    Ok(())
}

/// Carries a connection that a command has made to the server of one of its plan's databases.
#[cfg(feature = "postgres")]
pub(crate) fn relay(connection: Connection) -> io::Result<()> {
    let Connection { client, server, is_tcp, routes, only_own } = connection;
    retake_strategy_db::relay(client, server, is_tcp, &routes, only_own)
}

#[cfg(not(feature = "postgres"))]
pub(crate) fn relay(_: Connection) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(feature = "database-backends")]
use retake_strategy_db::backends as databases;

#[cfg(not(feature = "database-backends"))]
fn databases(_: &Arc<Store>, _: Option<Vec<OsString>>) -> Vec<Arc<dyn Backend>> {
    Vec::new()
}

#[cfg(feature = "container")]
fn containers(store: &Arc<Store>, keeper: Option<Vec<OsString>>) -> Vec<Arc<dyn Backend>> {
    #[cfg(feature = "postgres")]
    let databases = Some(retake_strategy_db::service_engine(store));
    #[cfg(not(feature = "postgres"))]
    let databases = None;
    retake_strategy_container::backends(store, GIT, databases, keeper)
}

#[cfg(not(feature = "container"))]
fn containers(_: &Arc<Store>, _: Option<Vec<OsString>>) -> Vec<Arc<dyn Backend>> {
    Vec::new()
}

fn not_built(resource_type: &ResourceType, strategy: &SandboxStrategy) -> Error {
    let feature = match strategy {
        SandboxStrategy::Custom(_) => None,
        _ => kind_of(resource_type).feature(strategy),
    };
    let Some(feature) = feature else {
        let message = format!("no backend for {strategy} on {resource_type} is registered");
        return Error::new(ErrorKind::Unavailable, message)
            .with_hint("Use the program that registers it.");
    };
    let message = format!(
        "this build lacks {strategy} for {resource_type}, which belongs to the `{feature}` feature"
    );
    Error::new(ErrorKind::Unavailable, message)
        .with_hint("`retake strategies` shows what this build has.")
}
