//! Writing a tree's parts where they belong: into a container itself, or into a volume.

use std::path::Path;

use retake_sandbox_core::Result;
use retake_store::Snapshot;

use crate::{
    archive::write::{ArchiveWriter, FileTimes},
    context::ContainerContext,
    engine::container::{Container, Mount, destinations},
};

impl ContainerContext<'_> {
    /// Whether `tree` has nothing where `mount` is mounted.
    pub(crate) fn is_empty(&self, tree: &Snapshot, mount: &Mount) -> Result<bool> {
        let node = self.store.lookup(tree.root, &mount.destination)?;
        let is_file = node.as_ref().is_some_and(|node| node.as_file().is_some());
        Ok(!is_file && self.store.tree_or_empty(node.as_ref())?.entries.is_empty())
    }

    /// The volumes that are empty in `tree`, and that the engine would fill from the image of a new
    /// container like this one.
    pub(crate) fn empty_volumes<'a>(
        &'a self,
        container: &Container,
        tree: &Snapshot,
        mounts: &'a [Mount],
    ) -> Result<Vec<&'a str>> {
        let image = self.image_tree_if_any(container.image())?;
        let mut names = Vec::new();
        for mount in mounts {
            if self.is_empty(tree, mount)?
                && self.store.lookup(image.root, &mount.destination)?.is_some()
            {
                names.extend(mount.volume_name());
            }
        }
        if let Some(part) = &self.setup.part {
            for mount in container.mounts() {
                if let Some(name) =
                    part.empty_volumes.iter().find(|it| mount.volume_name() == Some(it))
                    && self.store.lookup(image.root, &mount.destination)?.is_some()
                {
                    names.push(name);
                }
            }
        }
        Ok(names)
    }

    /// Gives a new container what `tree` has beyond its image.
    pub(crate) fn write_root(
        &self,
        container: &Container,
        mounts: &[Mount],
        tree: &Snapshot,
    ) -> Result<()> {
        let image = self.image_tree(container.image())?;
        self.rewrite_root(container, mounts, &image, tree, FileTimes::Saved)
    }

    /// Takes a container's own files, which are those outside its `mounts`, from one tree to another.
    pub(crate) fn rewrite_root(
        &self,
        container: &Container,
        mounts: &[Mount],
        from: &Snapshot,
        to: &Snapshot,
        times: FileTimes,
    ) -> Result<()> {
        if *container.setting("ReadonlyRootfs") == true {
            return Ok(());
        }
        let writer = ArchiveWriter {
            store: self.store,
            engine: &self.engine,
            container: &container.id,
            top: Path::new(""),
            top_in_container: Path::new(""),
            mounts: &destinations(mounts),
            times,
        };
        writer.rewrite(from, to)
    }

    /// Rewrites the part of the trees that is this mount, if it is a volume.
    pub(crate) fn write_volume(
        &self,
        mount: &Mount,
        mounts: &[Mount],
        from: &Snapshot,
        to: &Snapshot,
        times: FileTimes,
    ) -> Result<()> {
        let Some(volume) = &mount.volume else { return Ok(()) };
        if !self.differs(from, to, &mount.destination)? {
            return Ok(());
        }
        self.with_volume(volume, |container, top_in_container| {
            ArchiveWriter {
                store: self.store,
                engine: &self.engine,
                container,
                top: &mount.destination,
                top_in_container,
                mounts: &destinations(mounts),
                times,
            }
            .rewrite(from, to)
        })
    }
}
