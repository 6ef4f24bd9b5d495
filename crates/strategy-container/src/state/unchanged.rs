//! Sparing the engine a reading of a container's layer, or of a volume, that is proven unchanged.

use std::{
    collections::HashMap,
    ffi::OsString,
    io::ErrorKind as IoKind,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, ErrorKind, Result};
use retake_store::{Snapshot, tree::Node};
use serde_json::{Value, json};

use super::fingerprint::EngineDirectory;
use crate::{
    archive::cost::{REQUEST_COST, cost},
    context::ContainerContext,
    engine::{
        container::Container,
        json::{fields, string, to_stored},
    },
};

/// Running a helper container takes about as long as transferring this much.
const HELPER_COST: u64 = 4 * REQUEST_COST;
/// Where this machine may have the libraries that retake's program needs.
const LIBRARIES: [&str; 4] = ["/lib", "/lib64", "/usr", "/nix"];

/// What can be proven unchanged.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(crate) enum Subject {
    /// What the container with this id has written outside its mounts.
    Layer(String),
    /// The volume with this name.
    Volume(String),
}

/// The fingerprints of one moment. A subject that has none is read.
#[derive(Default)]
pub(crate) struct Fingerprints {
    known: HashMap<Subject, ContentId>,
    /// That of each subject that was asked for, if none lacks one.
    pub(crate) all: Option<Vec<ContentId>>,
    /// The containers are not paused, so what is read now may not be what was fingerprinted.
    pub(crate) may_be_outdated: bool,
}

impl ContainerContext<'_> {
    /// Those of these containers and volumes, as far as they can be had.
    pub(crate) fn fingerprints(
        &self,
        containers: &[&Container],
        volumes: &[&str],
    ) -> Result<Fingerprints> {
        let mut subjects = Vec::new();
        let mut directories = Vec::new();
        for container in containers {
            // It is described anew, since it may have started or stopped before it was paused.
            if let Some(layer) =
                Container::find(&self.engine, &container.id)?.as_ref().and_then(layer_of)
            {
                subjects.push(Subject::Layer(container.id.clone()));
                directories.push(layer);
            }
        }
        // Only a layer's name is unique. With that, the paths are known to be this machine's.
        let can_read = directories.first().is_some_and(|layer| layer.path.read_dir().is_ok());
        for name in volumes {
            let volume = self.engine.find_volume(name)?.unwrap_or_default();
            if volume["Driver"] == "local" && fields(&volume["Options"]).next().is_none() {
                subjects.push(Subject::Volume((*name).to_owned()));
                directories.push(EngineDirectory {
                    path: string(&volume["Mountpoint"]).into(),
                    view: None,
                });
            }
        }
        let found = if can_read {
            directories.iter().map(EngineDirectory::fingerprint).collect()
        } else if let Some(program) = self.keeper
            && self.is_worth_a_helper(&subjects)?
            && self.is_engine_local()?
        {
            match self.ask_helper(program, &directories) {
                // An engine may refuse such a container. Everything is read then.
                Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::NotFound) => {
                    Vec::new()
                }
                found => found?,
            }
        } else {
            Vec::new()
        };
        let all: Vec<ContentId> = found.iter().flatten().copied().collect();
        let known =
            subjects.into_iter().zip(found).filter_map(|(subject, found)| Some((subject, found?)));
        Ok(Fingerprints {
            known: known.collect(),
            all: (all.len() == containers.len() + volumes.len()).then_some(all),
            may_be_outdated: false,
        })
    }

    /// What `read` gives for `subject`, or what it gave the last time if that is proven to be the
    /// same. `circumstances` has all else that the result depends on.
    pub(super) fn read_unless_unchanged(
        &self,
        subject: Subject,
        fingerprints: &Fingerprints,
        circumstances: Value,
        read: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<Snapshot> {
        let batch = self.store.batch()?;
        let key = self.memo_key(&subject);
        let evidence = fingerprints.known.get(&subject).map(|found| json!([found, circumstances]));
        if let Some((id, known)) = batch.recall_with::<Option<Value>>(&key)?
            && evidence.is_some()
            && known == evidence
        {
            match Snapshot::load(self.store, id) {
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                snapshot => return snapshot,
            }
        }
        let snapshot = read()?;
        if !fingerprints.may_be_outdated {
            batch.remember_with(&key, self.put_durably(&snapshot)?, &evidence)?;
        }
        Ok(snapshot)
    }

    fn memo_key(&self, subject: &Subject) -> String {
        format!("{subject:?} on {}", self.setup.engine)
    }

    /// Whether they were large when they were last read.
    fn is_worth_a_helper(&self, subjects: &[Subject]) -> Result<bool> {
        let batch = self.store.batch()?;
        let mut total: u64 = 0;
        for subject in subjects {
            if let Some((id, _)) = batch.recall_with::<Value>(&self.memo_key(subject))? {
                let root = Node::Directory(Snapshot::load(self.store, id)?.root);
                total = total.saturating_add(cost(self.store, Some(&root), HELPER_COST)?);
            }
        }
        Ok(total >= HELPER_COST)
    }

    /// Whether a container can be given retake's own program.
    fn is_engine_local(&self) -> Result<bool> {
        let root = self.engine.query("describe itself", self.engine.docker.info())?.docker_root_dir;
        let is_here = |root: String| {
            !Path::new(&root).metadata().is_err_and(|it| it.kind() == IoKind::NotFound)
        };
        Ok(self.engine.host.starts_with("unix://") && root.is_some_and(is_here))
    }

    /// Runs `program` in a helper container that can read `directories`, write nothing, and reach no
    /// network.
    fn ask_helper(
        &self,
        program: &[OsString],
        directories: &[EngineDirectory],
    ) -> Result<Vec<Option<ContentId>>> {
        let mut words: Vec<String> =
            program.iter().map(|it| it.to_string_lossy().into_owned()).collect();
        words.push(to_stored(directories)?.to_string());
        let mut paths: Vec<PathBuf> =
            LIBRARIES.iter().map(PathBuf::from).filter(|it| it.exists()).collect();
        if !paths.iter().any(|shown| Path::new(&words[0]).starts_with(shown)) {
            paths.push(words[0].clone().into());
        }
        for EngineDirectory { path, view } in directories {
            paths.extend([path].into_iter().chain(view).cloned());
        }
        let bind = |path: &PathBuf| {
            let path = path.to_string_lossy();
            json!({"Type": "bind", "Source": path, "Target": path, "ReadOnly": true})
        };
        let settings = json!({
            "Mounts": paths.iter().map(bind).collect::<Vec<_>>(),
            "ReadonlyRootfs": true,
            "CapDrop": ["ALL"],
            "CapAdd": ["DAC_READ_SEARCH", "LEASE"],
            "SecurityOpt": ["label=disable"],
            "UsernsMode": "host",
            "LogConfig": {"Type": "json-file"},
        });
        let printed =
            self.with_helper_that_runs(&self.helper_image()?, &words, settings, |helper| {
                self.engine.run_to_end(helper)
            })?;
        // A program that could not start has printed nothing.
        Ok(serde_json::from_slice(&printed).unwrap_or_default())
    }
}

/// The directory with what a container has written, under the drivers that keep that as files.
fn layer_of(container: &Container) -> Option<EngineDirectory> {
    let driver = &container.details["GraphDriver"];
    let is_mounted = matches!(string(&container.details["State"]["Status"]), "running" | "paused");
    let view = match string(&driver["Name"]) {
        "fuse-overlayfs" if is_mounted => Some(driver["Data"]["MergedDir"].as_str()?.into()),
        "fuse-overlayfs" | "overlay2" => None,
        _ => return None,
    };
    Some(EngineDirectory { path: driver["Data"]["UpperDir"].as_str()?.into(), view })
}
