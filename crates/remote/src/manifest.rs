//! Manifests. Each is one version of one plan, and is written after all that it needs.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
};

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, IoContext, Result};
use serde::{Deserialize, Serialize};

use crate::{Connection, connection::Document};

pub(crate) const FOLDER: &str = "plans";

/// Whether `text` has the form of every id of retake's: twelve hexadecimal digits.
pub fn is_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The name of a manifest. It is shown as its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    /// The id of its plan.
    pub plan: String,
    /// Its own id.
    pub id: String,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FOLDER}/{}/{}", self.plan, self.id)
    }
}

/// The first line of a manifest's file. The rest is the plan's history.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    /// The ids of the plan's earlier versions that this one takes the place of.
    pub(crate) replaces: Vec<String>,
    /// The bundles that had its content when it was written. A collection may have moved that.
    pub(crate) bundles: BTreeSet<String>,
    /// All the snapshots that the history holds.
    pub(crate) snapshots: Vec<ContentId>,
    /// What a listing shows of the plan.
    pub summary: serde_json::Value,
}

/// A manifest that is on the remote.
pub struct Listed {
    /// Its name.
    pub version: Version,
    /// Absent if it is damaged.
    pub manifest: Option<Manifest>,
    /// Whether a later one has taken its place.
    pub is_replaced: bool,
}

impl Connection {
    /// The names of the manifests of one plan, or of all.
    pub fn versions(&self, plan: Option<&str>) -> Result<Vec<Version>> {
        let folder = plan.map_or(FOLDER.to_owned(), |plan| format!("{FOLDER}/{plan}"));
        let mut versions = Vec::new();
        for file in self.bucket.list(&folder)? {
            let parts = plan.map(|plan| (plan, file.name.as_str()));
            if let Some((plan, id)) = parts.or(file.name.split_once('/'))
                && is_id(plan)
                && is_id(id)
            {
                versions.push(Version { plan: plan.to_owned(), id: id.to_owned() });
            }
        }
        Ok(versions)
    }

    /// The manifests of the plan with this id, or of all plans.
    pub fn manifests(&self, plan: Option<&str>) -> Result<Vec<Listed>> {
        let mut listed: Vec<Listed> = Vec::new();
        // A manifest that vanishes has a successor, which the listing may lack.
        let mut is_complete = false;
        while !is_complete {
            let mut versions = self.versions(plan)?;
            listed.retain(|known| versions.contains(&known.version));
            versions.retain(|version| listed.iter().all(|known| known.version != *version));
            let read: Vec<Option<Listed>> =
                versions.into_par_iter().map(|it| self.list_one(it)).collect::<Result<_>>()?;
            is_complete = read.iter().all(Option::is_some);
            listed.extend(read.into_iter().flatten());
        }
        let mut replaced = HashSet::new();
        for Listed { version, manifest, .. } in &listed {
            for id in manifest.iter().flat_map(|manifest| &manifest.replaces) {
                replaced.insert(Version { plan: version.plan.clone(), id: id.clone() });
            }
        }
        for one in &mut listed {
            one.is_replaced = replaced.contains(&one.version);
        }
        Ok(listed)
    }

    fn list_one(&self, version: Version) -> Result<Option<Listed>> {
        let manifest = match self.read_document(&version.to_string())? {
            Document::Missing => return Ok(None),
            Document::Damaged => None,
            Document::Sound(bytes) => split(&bytes).map(|(manifest, _)| manifest),
        };
        Ok(Some(Listed { version, manifest, is_replaced: false }))
    }

    /// The history in a manifest, unless that is gone or damaged.
    pub fn history(&self, version: &Version) -> Result<Option<Vec<u8>>> {
        let Document::Sound(bytes) = self.read_document(&version.to_string())? else {
            return Ok(None);
        };
        Ok(split(&bytes).map(|(_, history)| history.to_vec()))
    }

    /// Returns the size of its file.
    pub(crate) fn write_manifest(
        &self,
        version: &Version,
        manifest: &Manifest,
        history: &[u8],
    ) -> Result<u64> {
        let path = version.to_string();
        let first_line = serde_json::to_vec(manifest).context("write", &path)?;
        self.write_document(&path, &[&first_line[..], b"\n", history].concat())
    }
}

fn split(document: &[u8]) -> Option<(Manifest, &[u8])> {
    let end = document.iter().position(|byte| *byte == b'\n')?;
    Some((serde_json::from_slice(&document[..end]).ok()?, &document[end + 1..]))
}
