//! How far a write has got. It is stored before each step, and until the write is undone or
//! concluded.

use std::path::PathBuf;

use retake_sandbox_core::{ContentId, Result};
use retake_store::{read_note, remove_tree, write_note};
use serde::{Deserialize, Serialize};

use super::ContainerContext;
use crate::{
    engine::{
        container::{Container, Mount, RunState},
        optional,
    },
    stored_as_array::stored_as_array,
};

/// Fields may be added, with a default, but their stored names may not change.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) replaced: Option<ReplacedContainer>,
    /// The containers that are stopped for the write, the replaced one too.
    pub(crate) stopped: Vec<StoppedContainer>,
    pub(crate) mounts: Vec<Mount>,
    /// The volumes to write.
    pub(crate) volumes: Vec<Mount>,
    /// Set from just before the first volume is written.
    pub(crate) trees: Option<WrittenTrees>,
    /// Whether the write has reached its end.
    pub(crate) is_written: bool,
    #[serde(default, rename = "made")]
    pub(crate) created: Created,
    /// The volumes to remove when the write is concluded.
    #[serde(default)]
    pub(crate) surplus: Vec<Mount>,
    /// The tree that has the surplus volumes as they were saved.
    #[serde(default)]
    pub(crate) last_seen: Option<ContentId>,
}

/// The container that a write replaces or removes, with the name that it had before.
pub(crate) struct ReplacedContainer {
    pub(crate) name: String,
    pub(crate) id: String,
}

stored_as_array!(ReplacedContainer { name, id });

impl ReplacedContainer {
    pub(crate) fn of(container: &Container) -> Self {
        Self { name: container.name.clone(), id: container.id.clone() }
    }
}

pub(crate) struct StoppedContainer {
    pub(crate) id: String,
    /// How it was before the write.
    pub(crate) run_state: RunState,
}

stored_as_array!(StoppedContainer { id, run_state });

impl StoppedContainer {
    pub(crate) fn of(container: &Container) -> Self {
        Self { id: container.id.clone(), run_state: container.run_state }
    }
}

pub(crate) struct WrittenTrees {
    /// What was there once all containers had stopped.
    pub(crate) found: ContentId,
    /// What the write turns that into.
    pub(crate) written: ContentId,
}

stored_as_array!(WrittenTrees { found, written });

/// What was gone, and is made by a write. Each is noted first, so it may not exist yet.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Created {
    pub(crate) volumes: Vec<String>,
    pub(crate) networks: Vec<String>,
    pub(crate) image: Option<String>,
    /// Whether a container is among them.
    pub(crate) has_container: bool,
    /// That container's id, which is noted before it gets the original's name.
    pub(crate) container: Option<String>,
}

impl ContainerContext<'_> {
    fn progress_path(&self) -> PathBuf {
        self.record.state_dir.join("rewrite")
    }

    pub(crate) fn is_being_rewritten(&self) -> bool {
        self.progress_path().exists()
    }

    pub(crate) fn load_progress(&self) -> Result<Option<Progress>> {
        read_note(&self.progress_path())
    }

    pub(crate) fn save_progress(&self, progress: &Progress) -> Result<()> {
        write_note(&self.progress_path(), progress)
    }

    pub(crate) fn clear_progress(&self) -> Result<()> {
        remove_tree(&self.progress_path())
    }

    /// Gives a replaced container its name back, if a write was cut short between its two renames.
    pub(crate) fn restore_name(&self) -> Result<()> {
        let Some(replaced) = self.load_progress()?.and_then(|progress| progress.replaced) else {
            return Ok(());
        };
        if Container::find_named(&self.engine, &replaced.name)?.is_none() {
            // Someone may have removed the replaced container too.
            optional(self.engine.rename(&replaced.id, &replaced.name))?;
        }
        Ok(())
    }

    /// Starts the containers again that were stopped for a write, and reports the first failure.
    pub(crate) fn resume(&self, stopped: &[StoppedContainer]) -> Result<()> {
        let mut outcome = Ok(());
        for container in stopped {
            // One that fails must not keep the others stopped.
            outcome = outcome.and(self.resume_one(container));
        }
        outcome
    }

    pub(crate) fn resume_one(&self, stopped: &StoppedContainer) -> Result<()> {
        match Container::find(&self.engine, &stopped.id)? {
            Some(container) => container.resume(&self.engine, stopped.run_state),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn progress_keeps_its_stored_form() {
        let stored = json!({
            "replaced": ["db", "1a"],
            "stopped": [["1a", "Paused"]],
            "mounts": [],
            "volumes": [{"place": "data", "volume": ["v", ""]}],
            "trees": [ContentId([1; 32]), ContentId([2; 32])],
            "is_written": true,
            "made": {
                "volumes": ["v"], "networks": [], "image": null,
                "has_container": false, "container": null,
            },
            "surplus": [],
            "last_seen": null,
        });
        let progress: Progress = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(progress), stored);
        assert_eq!(progress.replaced.unwrap().name, "db");
        assert_eq!(progress.stopped[0].run_state, RunState::Paused);
        assert_eq!(progress.trees.unwrap().found, ContentId([1; 32]));
    }
}
