//! A prepared transition, as the journal keeps it, and the note of how far it has got.

use std::path::PathBuf;

use retake_sandbox_core::{Result, Side};
use retake_store::{read_note, remove_tree, write_note};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::compose::{
    layout::{Layout, Part, Server},
    stack::Stack,
    start::Wanted,
};

#[derive(Serialize, Deserialize)]
pub(in crate::compose) struct Staged {
    pub(super) side: Side,
    pub(super) present: Layout,
    /// What it leads to, with the present files where a part's commit has still to give those.
    pub(super) result: Layout,
    /// Volumes come first.
    pub(super) parts: Vec<PartStep>,
    /// The services that stay as they are, and restart if what they have mounted is replaced.
    pub(super) bystanders: Vec<PartStep>,
    pub(super) rows: Vec<RowStep>,
    /// The servers that get other files, and then catch up with their rows.
    pub(super) reseeded: Vec<Server>,
    pub(super) empty_volumes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartStep {
    pub(super) part: Part,
    /// Whether its container or volume is made as `part` describes it.
    pub(super) is_made: bool,
    pub(super) staged: Value,
}

/// The write to one database.
#[derive(Serialize, Deserialize)]
pub(super) struct RowStep {
    pub(super) server: Server,
    pub(super) database: String,
    /// Whether the database is replaced as a whole, which nothing may be connected for.
    pub(super) is_replaced: bool,
    pub(super) staged: Value,
}

impl Staged {
    pub(super) fn writes(&self) -> bool {
        !self.parts.is_empty() || !self.rows.is_empty()
    }
}

/// It is stored before each step, and until the write is undone or concluded.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// How the services were that are stopped for the write.
    pub(super) stopped: Wanted,
    /// The names of images that are given back to former builds.
    pub(super) tags: Vec<MovedTag>,
    /// Whether the row steps have begun, and are not yet undone or concluded.
    pub(super) has_open_rows: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MovedTag {
    pub(super) name: String,
    /// The id of the image that had it before.
    pub(super) from: String,
}

impl Stack<'_> {
    fn progress_path(&self) -> PathBuf {
        self.record().state_dir.join("stack-rewrite")
    }

    pub(in crate::compose) fn is_being_rewritten(&self) -> bool {
        self.progress_path().exists()
    }

    pub(super) fn load_progress(&self) -> Result<Option<Progress>> {
        read_note(&self.progress_path())
    }

    pub(super) fn save_progress(&self, progress: &Progress) -> Result<()> {
        write_note(&self.progress_path(), progress)
    }

    pub(super) fn clear_progress(&self) -> Result<()> {
        remove_tree(&self.progress_path())
    }
}
