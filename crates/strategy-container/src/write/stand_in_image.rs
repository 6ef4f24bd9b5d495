//! Standing in for an image that was removed while a container of it remained.

use std::path::Path;

use retake_sandbox_core::Result;
use retake_store::Snapshot;

use crate::{
    archive::write::{ArchiveWriter, FileTimes},
    context::ContainerContext,
    engine::container::{Container, destinations},
    labels,
};

impl ContainerContext<'_> {
    /// The name of the image to make for a container like this one, unless its own exists. An
    /// image that is made for an original is the user's, and outlives the plan.
    pub(crate) fn stand_in_name(
        &self,
        container: &Container,
        is_original: bool,
    ) -> Result<Option<String>> {
        if self.engine.has_image(container.image())? {
            return Ok(None);
        }
        if is_original {
            return Ok(Some(format!("retake-restored:{:.12}", container.id)));
        }
        Ok(Some(self.clone_image_name()))
    }

    /// Makes the image `name` from the container's own files in `tree`, unless an earlier try has.
    /// An empty image would not do, since nothing can be written to a read-only root.
    pub(crate) fn import_stand_in(
        &self,
        name: &str,
        container: &Container,
        tree: &Snapshot,
    ) -> Result<()> {
        if self.engine.has_image(name)? {
            return Ok(());
        }
        let mut changes = Vec::new();
        if name == self.clone_image_name() {
            changes.push(format!("LABEL {}={}", labels::PLAN, self.record.plan_id));
        }
        let mounts = destinations(&self.resolved_mounts(container, tree)?);
        let writer = ArchiveWriter {
            store: self.store,
            engine: &self.engine,
            container: &container.id,
            top: Path::new(""),
            top_in_container: Path::new(""),
            mounts: &mounts,
            times: FileTimes::Saved,
        };
        self.engine.import(name, changes, |out| writer.write_whole(tree, out))
    }
}
