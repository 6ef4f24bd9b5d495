//! The list of what a plan's commands have made on engines: `engines/PLAN` in retake's state, with one
//! JSON object on each line. Keepers only ever append to it.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, IoContext, PlanId, Result};
use retake_store::{create_private_directory, remove_tree};
use serde::{Deserialize, Serialize};

use crate::engine::json::to_stored;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Container,
    Volume,
    Network,
    Image,
}

impl Kind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Container => "container",
            Self::Volume => "volume",
            Self::Network => "network",
            Self::Image => "image",
        }
    }
}

/// What becomes of a thing when its plan ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Bond {
    /// It has nothing of the plan's, and is left alone.
    Free,
    /// It is of no use without the plan.
    Tied,
    /// The same, for a container that the engine removes when it stops.
    TiedWhileRunning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// The engine's address.
    pub(super) host: String,
    pub(super) kind: Kind,
    /// The id of a container or a network, the name of a volume, or the tag of an image.
    pub(super) id: String,
    pub(super) bond: Bond,
}

pub(super) struct Ledger {
    directory: PathBuf,
    file: PathBuf,
}

impl Ledger {
    pub(super) fn of(home: &Path, plan: &PlanId) -> Self {
        let directory = home.join("engines");
        Self { file: directory.join(plan.as_str()), directory }
    }

    pub(super) fn add(&self, entry: &Entry) -> Result<()> {
        create_private_directory(&self.directory)?;
        // The first line break ends a line that a crash has cut short.
        let line = format!("\n{}\n", to_stored(entry)?);
        let append = || {
            let mut file = OpenOptions::new().create(true).append(true).open(&self.file)?;
            file.write_all(line.as_bytes())?;
            file.sync_data()
        };
        append().context("write", &self.file)
    }

    /// All entries. A line that was cut short is of something that its client never learnt of.
    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        match fs::read(&self.file) {
            Ok(bytes) => {
                Ok(bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect())
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(Error::io("read", &self.file, error)),
        }
    }

    pub(super) fn remove(&self) -> Result<()> {
        remove_tree(&self.file)
    }
}
