//! Writing a tree's parts where they belong: into a container itself, or into a volume.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Difference, Result};
use retake_tree_store::{Differ, Selection, Snapshot};

use crate::{
    capture::places,
    container::{Container, Mount},
    site::Site,
    tar_out::Rewriter,
};

impl Site<'_> {
    pub(crate) fn differs(&self, trees: [&Snapshot; 2], place: &Path) -> Result<bool> {
        let paths = [place.to_owned()].into_iter().filter(|place| *place != *"").collect();
        let differ = Differ { selection: Selection::new(&paths), ..Differ::plain(self.store) };
        Ok(differ.snapshots(trees[0], trees[1])?.difference != Difference::None)
    }

    /// Whether `tree` has nothing in a mount's place.
    pub(crate) fn is_empty(&self, tree: &Snapshot, mount: &Mount) -> Result<bool> {
        let node = self.store.lookup(tree.root, &mount.place)?;
        let is_file = node.as_ref().is_some_and(|node| node.as_file().is_some());
        Ok(!is_file && self.store.tree_or_empty(node.as_ref())?.entries.is_empty())
    }

    /// The volumes that are empty in `tree`, and that the engine would fill from the image of a new
    /// container like this one.
    pub(crate) fn empty_volumes<'a>(
        &self,
        container: &Container,
        tree: &Snapshot,
        mounts: &'a [Mount],
    ) -> Result<Vec<&'a str>> {
        let image = self.image_tree_if_any(container.image())?;
        let mut names = Vec::new();
        for mount in mounts {
            if self.is_empty(tree, mount)? && self.store.lookup(image.root, &mount.place)?.is_some()
            {
                names.extend(mount.volume_name());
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
        if *container.setting("ReadonlyRootfs") == true {
            return Ok(());
        }
        let (store, engine, root) = (self.store, &self.engine, &PathBuf::new());
        let rewriter = Rewriter {
            store,
            engine,
            container: &container.id,
            top: root,
            place: root,
            mounts: &places(mounts),
            touches: false,
        };
        rewriter.rewrite(&self.image_tree(container.image())?, tree)
    }

    /// Rewrites the part of the trees that is this mount, if it is a volume.
    pub(crate) fn write_volume(
        &self,
        mount: &Mount,
        mounts: &[Mount],
        [from, to]: [&Snapshot; 2],
        touches: bool,
    ) -> Result<()> {
        let Some(volume) = &mount.volume else { return Ok(()) };
        if !self.differs([from, to], &mount.place)? {
            return Ok(());
        }
        self.with_volume(volume, |container, place| {
            Rewriter {
                store: self.store,
                engine: &self.engine,
                container,
                top: &mount.place,
                place,
                mounts: &places(mounts),
                touches,
            }
            .rewrite(from, to)
        })
    }
}
