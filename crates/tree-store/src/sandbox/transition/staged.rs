//! What is stored about a transition: its journal entry, and a note of how far it got.

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, Side};
use retake_store::{read_note, write_note};
use serde::{Deserialize, Serialize};

use crate::{
    Rewrite,
    sandbox::context::{DirectoryContext, MAIN_ROOT},
};

/// The file in the sandbox's state directory that holds [`Reached`].
const REACHED_NOTE: &str = "reached";

/// A prepared transition, as the journal keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    pub(super) side: Side,
    /// The snapshot that the directory holds before.
    pub(super) from: ContentId,
    /// The snapshot that it holds afterwards.
    pub(super) to: ContentId,
    pub(super) rewrite: Rewrite,
    pub(super) git_commit: Option<GitCommit>,
    /// Set if it updates a sandbox through which the original shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) relaid: Option<Relaid>,
    /// Whether the directory itself does not exist before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) was_missing: bool,
    /// Whether the directory itself does not exist afterwards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) ends_missing: bool,
}

/// The snapshots of the original that a sandbox's states are laid over, before and after.
#[derive(Serialize, Deserialize)]
pub(super) struct Relaid {
    pub(super) before: ContentId,
    pub(super) after: ContentId,
}

/// A request to commit the applied changes to git. The journal keeps it as a pair.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "(String, ContentId)", into = "(String, ContentId)")]
pub(super) struct GitCommit {
    pub(super) message: String,
    /// The snapshot that the changes come from.
    pub(super) incoming: ContentId,
}

impl From<(String, ContentId)> for GitCommit {
    fn from((message, incoming): (String, ContentId)) -> Self {
        Self { message, incoming }
    }
}

impl From<GitCommit> for (String, ContentId) {
    fn from(commit: GitCommit) -> Self {
        (commit.message, commit.incoming)
    }
}

/// The snapshot that a rewrite really left on disk, which an undo takes as its base.
#[derive(Serialize, Deserialize)]
struct Reached {
    /// The rewrite's tag.
    rewrite: u64,
    snapshot: ContentId,
}

impl Staged {
    pub(crate) fn parse(staged: &serde_json::Value) -> Result<Self> {
        Self::deserialize(staged).map_err(journal_error)
    }

    pub(super) fn to_json(&self) -> Result<serde_json::Value> {
        serde_json::to_value(self).map_err(journal_error)
    }

    /// The snapshot `to`, with the attributes that its files really got.
    pub(super) fn as_written(&self, context: &DirectoryContext) -> Result<ContentId> {
        self.rewrite.as_written(context.store, &context.marker(MAIN_ROOT), self.to)
    }

    pub(super) fn note_reached(
        &self,
        context: &DirectoryContext,
        snapshot: ContentId,
    ) -> Result<()> {
        let note = Reached { rewrite: self.rewrite.tag(), snapshot };
        write_note(&context.record.state_dir.join(REACHED_NOTE), &note)
    }

    /// What [`Staged::note_reached`] noted for this transition, if anything.
    pub(super) fn read_reached(&self, context: &DirectoryContext) -> Result<Option<ContentId>> {
        Ok(match read_note(&context.record.state_dir.join(REACHED_NOTE))? {
            Some(Reached { rewrite, snapshot }) if rewrite == self.rewrite.tag() => Some(snapshot),
            _ => None,
        })
    }
}

fn journal_error(cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Damaged, "a journal entry is malformed").with_source(cause)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_git_commit_is_journalled_as_a_pair() {
        let incoming = ContentId([7; 32]);
        let stored = json!(["Fix it", incoming]);
        let commit = GitCommit::deserialize(&stored).unwrap();
        assert_eq!(commit.message, "Fix it");
        assert_eq!(commit.incoming, incoming);
        assert_eq!(serde_json::to_value(commit).unwrap(), stored);
    }
}
