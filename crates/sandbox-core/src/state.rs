//! What the catalog keeps on a backend's behalf.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{ContentId, Location, PlanId, Resource, Rules, SandboxRequest, SandboxStrategy, text};

/// One state of one resource, immutable once saved.
///
/// It lists everything that it holds, so that storage can be collected without asking
/// the backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedState {
    /// The snapshots that it holds in retake's own store. A downstream backend has none.
    pub content: Vec<ContentId>,
    /// Anything else that the backend needs.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub data: serde_json::Value,
    /// What was there and is not in the state, described for people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_covered: Vec<String>,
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
    /// The plan's, which it hands down when it opens the sandbox.
    #[doc(hidden)]
    #[serde(skip)]
    pub protected_files: Vec<ProtectedFile>,
    /// The files that belong to the `ceded` resources. The plan hands these down too.
    #[doc(hidden)]
    #[serde(skip)]
    pub ceded_sidecars: Vec<PathBuf>,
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
        }
    }
}
