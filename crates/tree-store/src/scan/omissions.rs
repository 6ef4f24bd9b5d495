//! Telling people what a scan did not cover.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use retake_sandbox_core::text;
use retake_store::tree::Reason;

/// How many paths of one kind are named. The rest are counted.
const NAMED_PATHS: usize = 5;

const UNSETTLED: &str = "kept changing while it was saved";
const DATABASE: &str = "a SQLite database, saved as a plain file: \
                        name it as a resource too, to save it while in use and merge its rows";

/// Why a path is mentioned.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) enum Omission {
    LeftOut(Reason),
    /// It kept changing while it was read.
    Unsettled,
    /// It is a SQLite database, saved as a plain file.
    Database,
}

/// The paths of each kind.
#[derive(Clone, Debug, Default)]
pub struct Omissions(BTreeMap<Omission, BTreeSet<PathBuf>>);

impl Omissions {
    pub(crate) fn add(&mut self, omission: Omission, path: &Path) {
        self.0.entry(omission).or_default().insert(path.to_owned());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Omission, &Path)> {
        self.0
            .iter()
            .flat_map(|(omission, paths)| paths.iter().map(|path| (*omission, path.as_path())))
    }

    /// The cache directories.
    pub fn caches(&self) -> impl Iterator<Item = &Path> {
        self.0.get(&Omission::LeftOut(Reason::Cache)).into_iter().flatten().map(PathBuf::as_path)
    }

    /// Whether a line of [`describe`](Self::describe) is about something that was saved after all.
    pub fn is_caveat(line: &str) -> bool {
        [UNSETTLED, DATABASE].iter().any(|why| line.ends_with(&format!("({why})")))
    }

    /// One line for each path named, and one for the rest of its kind.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (omission, paths) in &self.0 {
            let why = match omission {
                Omission::LeftOut(reason) => reason.to_string(),
                Omission::Unsettled => UNSETTLED.to_owned(),
                Omission::Database => DATABASE.to_owned(),
            };
            lines.extend(
                paths.iter().take(NAMED_PATHS).map(|path| format!("{} ({why})", text::path(path))),
            );
            if paths.len() > NAMED_PATHS {
                lines.push(format!("{} more ({why})", paths.len() - NAMED_PATHS));
            }
        }
        lines
    }
}
