//! The snapshots that sandboxes keep from being collected.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{ContentId, Result, SandboxRecord};

use crate::{entries_of, notes::is_unfinished, read_note, require_note, write_note};

/// In a sandbox's state directory. It has a note for each root.
const DIRECTORY: &str = "held";

/// The snapshots that a sandbox needs beyond those of its checkpoints, by name. They live as long
/// as it does.
pub struct GcRoots(PathBuf);

impl GcRoots {
    /// In a sandbox's state directory. If the sandbox is made of others, it has their own.
    pub const PARTS: &str = "parts";

    /// Those of one sandbox.
    pub fn of(record: &SandboxRecord) -> Self {
        Self(record.state_dir.join(DIRECTORY))
    }

    /// All that the sandboxes of one plan hold, given the directory that has their own.
    pub fn of_plan(plan_directory: &Path) -> Result<Vec<ContentId>> {
        let mut snapshots = Vec::new();
        for sandbox in entries_of(plan_directory)?.iter().filter(|path| path.is_dir()) {
            snapshots.extend(Self(sandbox.join(DIRECTORY)).all()?);
        }
        Ok(snapshots)
    }

    /// Keeps `snapshot` under `name`.
    pub fn set(&self, name: &str, snapshot: ContentId) -> Result<()> {
        let path = self.0.join(name);
        if read_note(&path)? == Some(snapshot) { Ok(()) } else { write_note(&path, &snapshot) }
    }

    /// The one called `name`.
    pub fn get(&self, name: &str) -> Result<ContentId> {
        require_note(&self.0.join(name))
    }

    /// All of them, with those of the sandbox's parts.
    pub fn all(&self) -> Result<Vec<ContentId>> {
        let notes = entries_of(&self.0)?.into_iter().filter(|path| !is_unfinished(path));
        let mut snapshots =
            notes.filter_map(|path| read_note(&path).transpose()).collect::<Result<Vec<_>>>()?;
        snapshots.extend(Self::of_plan(&self.0.with_file_name(Self::PARTS))?);
        Ok(snapshots)
    }
}
