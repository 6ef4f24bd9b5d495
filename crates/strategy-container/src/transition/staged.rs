//! A prepared transition, as the journal keeps it.

use std::{fs, os::unix::fs::MetadataExt};

use retake_sandbox_core::{SavedState, Side};
use serde::{Deserialize, Serialize};

use crate::{context::ContainerContext, stored_as_array::stored_as_array};

/// The key in a state's `data` that marks it as the result of a write. A merge that has such a
/// state as its base takes that write back, and is no apply.
pub(super) const WRITTEN: &str = "written";

#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    pub(super) side: Side,
    pub(super) from: SavedState,
    pub(super) to: SavedState,
    /// Whether `to` is reached exactly, and does not keep what changes before the containers stop.
    pub(super) is_restore: bool,
    /// Whether there is anything to write.
    pub(super) is_needed: bool,
    /// Whether the container is made as `to` describes it, and not like the present one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_remade: bool,
    /// Whether other containers that use a volume may be stopped.
    pub(super) disconnect: bool,
    /// What [`ContainerContext::bind_sources`] gave before anything was written.
    #[serde(rename = "sources")]
    pub(super) bind_sources: Vec<Option<FileId>>,
}

#[derive(PartialEq)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
}

stored_as_array!(FileId { device, inode });

impl ContainerContext<'_> {
    /// The source of each bind mount that lies in a directory of the plan, if it exists.
    pub(super) fn bind_sources(&self, side: Side) -> Vec<Option<FileId>> {
        let mut sources = Vec::new();
        for redirect in &self.setup.redirects {
            let path = if self.is_original(side) { &redirect.source } else { &redirect.in_sandbox };
            let metadata = fs::metadata(path).ok();
            sources.push(metadata.map(|found| FileId { device: found.dev(), inode: found.ino() }));
        }
        sources
    }
}
