//! What a worktree sandbox stores about itself in its state directory.

use std::path::PathBuf;

use retake_sandbox_core::{ContentId, Result, text};
use retake_store::{require_note, tree::Node, write_note};
use retake_tree_store::DirectoryContext;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "worktree";

/// It is written when the sandbox is made, and again when that gains a submodule.
#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    /// The shared part of the git directory as it was at the start. Saved states build on this, and
    /// not on the live one, so that what others do to the repository is not the plan's work.
    pub(super) template: ContentId,
    /// The sandbox's `.git` file.
    pub(super) link: Node,
    pub(super) submodules: Vec<Submodule>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Submodule {
    /// Its `.git` file, relative to the checkout.
    #[serde(with = "text::serde_path")]
    pub(super) link: PathBuf,
    /// Its git directory, relative to the checkout's.
    #[serde(with = "text::serde_path")]
    pub(super) git_directory: PathBuf,
}

impl Setup {
    pub(super) fn load(context: &DirectoryContext) -> Result<Self> {
        require_note(&context.record.state_dir.join(FILE_NAME))
    }

    pub(super) fn save(&self, context: &DirectoryContext) -> Result<()> {
        write_note(&context.record.state_dir.join(FILE_NAME), self)
    }
}
