//! What a backend is asked to make, and the record that it answers with.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Location, PlanId, Resource, Rules, SandboxStrategy, text};

/// What a [`Backend`](crate::Backend) is asked to make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SandboxRequest {
    /// The plan that the sandbox will belong to.
    pub plan_id: PlanId,
    /// The original. A path in it is absolute, with symlinks resolved.
    pub resource: Resource,
    /// Build nothing and work on the original. Only ever asked of `snapshot`.
    pub in_place: bool,
    /// Which paths are covered.
    pub rules: Rules,
    /// The resources inside this one that other sandboxes of the plan look after.
    pub ceded: Vec<Location>,
    /// The plan's sandboxes that are reserved already, which include all its directories.
    pub neighbours: Vec<SandboxRecord>,
    /// A private directory for the sandbox. It exists from `create` on.
    pub state_dir: PathBuf,
    /// Whether the plan captures what its commands write outside its resources.
    #[doc(hidden)]
    pub captures_outside: bool,
    /// Whether the plan's commands have a network of their own.
    #[doc(hidden)]
    pub has_private_network: bool,
}

impl SandboxRequest {
    /// Where `path` is in the sandbox of the plan's directory that holds it, if there is one
    /// and it has a path outside commands.
    pub fn place_of(&self, path: &Path) -> Option<PathBuf> {
        let mut directories = self.neighbours.iter().filter(|record| {
            record.resource.resource_type.is_directory() && !record.only_in_commands
        });
        directories.find_map(|record| {
            let inside = path.strip_prefix(record.resource.location.as_path()?).ok()?;
            Some(record.location.as_path()?.iter().chain(inside).collect())
        })
    }

    /// A request for an isolated sandbox that covers everything.
    pub fn new(plan_id: PlanId, resource: Resource, state_dir: PathBuf) -> Self {
        Self {
            plan_id,
            resource,
            in_place: false,
            rules: Rules::default(),
            ceded: Vec::new(),
            neighbours: Vec::new(),
            state_dir,
            captures_outside: false,
            has_private_network: false,
        }
    }
}

/// All that a later process needs to reopen or destroy a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SandboxRecord {
    /// The plan that it belongs to.
    pub plan_id: PlanId,
    /// The original.
    pub resource: Resource,
    /// The strategy that made it.
    pub strategy: SandboxStrategy,
    /// Whether the sandbox is the original itself.
    pub in_place: bool,
    /// Where work happens.
    pub location: Location,
    /// Whether `location` exists only for commands, which get the sandbox's mounts.
    pub only_in_commands: bool,
    /// A private directory under `$RETAKE_HOME`, removed after the sandbox is destroyed.
    #[serde(with = "text::serde_path")]
    pub state_dir: PathBuf,
    /// Which paths are covered.
    pub rules: Rules,
    /// The resources inside this one that other sandboxes of the plan look after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ceded: Vec<Location>,
    /// The usual variables that lead a program to a sandbox of this type. Commands get them
    /// if the plan has only one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// What falls outside retake's promises for this sandbox, described for people.
    pub not_covered: Vec<String>,
    /// Anything else that the backend needs.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub data: serde_json::Value,
    /// The plan's protected files. The plan fills this in when it opens the sandbox.
    #[doc(hidden)]
    #[serde(skip)]
    pub protected_files: Vec<ProtectedFile>,
    /// The files that belong to the `ceded` resources. The plan fills this in too.
    #[doc(hidden)]
    #[serde(skip)]
    pub ceded_sidecars: Vec<PathBuf>,
    /// The `data` of the plan's sandboxes that are on the same container engine, its own too. The
    /// plan fills this in as well.
    #[doc(hidden)]
    #[serde(skip)]
    pub on_same_engine: Vec<serde_json::Value>,
    /// As in the request. It is not stored.
    #[doc(hidden)]
    #[serde(skip)]
    pub captures_outside: bool,
}

impl SandboxRecord {
    /// The record of a sandbox that `strategy` will make at `location`.
    pub fn new(request: &SandboxRequest, strategy: SandboxStrategy, location: Location) -> Self {
        Self {
            plan_id: request.plan_id.clone(),
            resource: request.resource.clone(),
            strategy,
            in_place: request.in_place,
            location,
            only_in_commands: false,
            state_dir: request.state_dir.clone(),
            rules: request.rules.clone(),
            ceded: request.ceded.clone(),
            variables: BTreeMap::new(),
            not_covered: Vec::new(),
            data: serde_json::Value::Null,
            protected_files: Vec::new(),
            ceded_sidecars: Vec::new(),
            on_same_engine: Vec::new(),
            captures_outside: request.captures_outside,
        }
    }
}

/// A settings file that may hold an installed hook. A rollback keeps the hook in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProtectedFile {
    /// Relative to a resource's root.
    pub path: PathBuf,
    /// The file has the hook if it has any of these texts.
    pub marks: Vec<String>,
}

impl ProtectedFile {
    /// The file at `path`, with these marks.
    pub fn new(path: &str, marks: &[&str]) -> Self {
        Self { path: path.into(), marks: marks.iter().map(|mark| (*mark).to_owned()).collect() }
    }
}
