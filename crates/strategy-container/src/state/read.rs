//! Reading a volume, an image, or a container with its volumes, into one tree.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result};
use retake_store::{
    Batch, GcRoots, Links, Snapshot,
    tree::{Node, Reason, Tree},
};
use serde_json::json;

use super::{
    description::Description,
    fetch::{Fetch, FetchKind, may_share_files},
    unchanged::{Fingerprints, Subject},
};
use crate::{
    archive,
    context::ContainerContext,
    engine::{
        container::{Container, Mount, MountedVolume, destinations},
        json::fields,
        optional,
    },
    trees::{ENGINE_MADE, Graft, Subtree, empty_tree, graft, links_within},
};

fn top_of_volume(node: &Node) -> Result<ContentId> {
    node.as_directory().ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, "a volume's mounted part is not a directory")
    })
}

impl ContainerContext<'_> {
    /// Reads a volume as the part of a tree that is at `destination`.
    pub(crate) fn read_mount(&self, volume: &MountedVolume, destination: &Path) -> Result<Subtree> {
        self.with_volume(volume, |helper, top| {
            let Subtree { node, links } = self.read(&self.store.batch()?, helper, top, &[])?;
            let moved = |set: &Vec<PathBuf>| {
                links_within(set, top).iter().map(|path| destination.join(path)).collect()
            };
            Ok(Subtree { node, links: links.iter().map(moved).collect() })
        })
    }

    /// Reads the volume at `path` in a helper container as a tree of its own.
    pub(crate) fn read_volume(&self, helper: &str, path: &Path) -> Result<Snapshot> {
        let Subtree { node, links } = self.read(&self.store.batch()?, helper, path, &[])?;
        let root = top_of_volume(&node)?;
        Ok(Snapshot { root, links: Links::new(links.iter().map(|set| links_within(set, path))) })
    }

    /// A tree with nothing but the described volumes, each where it is mounted.
    pub(crate) fn read_volumes(&self, description: &Description) -> Result<Snapshot> {
        let mut grafts: Vec<Graft> = Vec::new();
        for mount in &description.mounts {
            let subtree = match &mount.volume {
                Some(volume) if description.has(mount) => {
                    self.read_mount(volume, &mount.destination)?
                }
                None if grafts.iter().any(|outer| mount.destination.starts_with(&outer.path)) => {
                    Subtree::without_links(Node::LeftOut(Reason::Mount))
                }
                _ => continue,
            };
            grafts.push(Graft { path: mount.destination.clone(), subtree: Some(subtree) });
        }
        graft(&self.store.batch()?, &empty_tree(self.store)?, grafts)
    }

    fn read(
        &self,
        batch: &Batch,
        container: &str,
        path: &Path,
        skipped: &[PathBuf],
    ) -> Result<Subtree> {
        self.engine
            .download(container, path, |stream| archive::read::read(batch, stream, path, skipped))
    }

    /// What a container is read against. If its image is gone, all of its files count as its own.
    pub(crate) fn image_tree_if_any(&self, image: &str) -> Result<Snapshot> {
        if self.engine.has_image(image)? { self.image_tree(image) } else { empty_tree(self.store) }
    }

    /// The files of an image. They are read once, and serve every plan.
    pub(crate) fn image_tree(&self, image: &str) -> Result<Snapshot> {
        let batch = self.store.batch()?;
        let key = format!("image {image}");
        let id = match batch.recall(&key)? {
            Some(id) => id,
            None => self.read_image(&batch, image, &key)?,
        };
        GcRoots::of(self.record).set(&image.replace([':', '/'], "-"), id)?;
        Snapshot::load(self.store, id)
    }

    fn read_image(&self, batch: &Batch, image: &str, key: &str) -> Result<ContentId> {
        // A tmpfs in the place of each volume that the image declares keeps the engine from making
        // those.
        let details = self.engine.find_image(image)?.unwrap_or_default();
        let declared = fields(&details["Config"]["Volumes"])
            .map(|(destination, _)| json!({"Type": "tmpfs", "Target": destination}));
        let part = self.with_helper(image, declared.collect(), |helper| {
            self.read(batch, helper, Path::new(""), &ENGINE_MADE.map(PathBuf::from))
        })?;
        // The graft replaces the root, so the tree that it is made on is never read.
        let tree = graft(
            batch,
            &Snapshot::of_tree(ContentId([0; 32])),
            vec![Graft { path: PathBuf::new(), subtree: Some(part) }],
        )?;
        let id = tree.put(batch)?;
        batch.commit()?;
        batch.remember(key, id).map(|()| id)
    }

    /// Reads a container and its writable volumes. `image` is the tree of its image. The container
    /// must be paused or stopped.
    pub(crate) fn read_container(
        &self,
        container: &Container,
        image: &Snapshot,
    ) -> Result<Snapshot> {
        self.read_changed_parts(container, image, &Fingerprints::default())
    }

    /// [`read_container`](Self::read_container), less what `fingerprints` prove to be unchanged.
    pub(super) fn read_changed_parts(
        &self,
        container: &Container,
        image: &Snapshot,
        fingerprints: &Fingerprints,
    ) -> Result<Snapshot> {
        let layer = Subject::Layer(container.id.clone());
        let circumstances = json!([image.root, self.is_part()]);
        let tree = self.read_unless_unchanged(layer, fingerprints, circumstances, || {
            self.read_layer(container, image)
        })?;
        let mounts = self.resolved_mounts(container, &tree)?;
        let skipped = destinations(&mounts);
        let batch = self.store.batch()?;
        let mut grafts = Vec::new();
        for Mount { destination, volume } in mounts {
            let read = || self.read(&batch, &container.id, &destination, &skipped);
            let subtree = match volume {
                Some(volume) if volume.subpath == *"" => {
                    let circumstances =
                        json!([container.id, format!("{destination:?} {skipped:?}")]);
                    let Snapshot { root, links } = self.read_unless_unchanged(
                        Subject::Volume(volume.name),
                        fingerprints,
                        circumstances,
                        || {
                            let Subtree { node, links } = read()?;
                            batch.commit()?;
                            Ok(Snapshot { root: top_of_volume(&node)?, links: Links::new(links) })
                        },
                    )?;
                    Subtree { node: Node::Directory(root), links: links.groups().to_vec() }
                }
                Some(_) => read()?,
                None => Subtree::without_links(Node::LeftOut(Reason::Mount)),
            };
            grafts.push(Graft { path: destination, subtree: Some(subtree) });
        }
        graft(&batch, &tree, grafts)
    }

    /// Reads a container's files outside its mounts.
    fn read_layer(&self, container: &Container, image: &Snapshot) -> Result<Snapshot> {
        let batch = self.store.batch()?;
        let mut grafts = self.read_own_files(&batch, container, image)?;
        for path in self.runtime_directories(image)? {
            let subtree = self.store.lookup(image.root, &path)?.map(Subtree::without_links);
            grafts.push(Graft { path, subtree });
        }
        let tree = graft(&batch, image, grafts)?;
        batch.commit().map(|()| tree)
    }

    /// Where a service keeps what its start makes. A stack saves those as the image has them, so
    /// that a restart is no change.
    fn runtime_directories(&self, image: &Snapshot) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if self.is_part() {
            paths.push("run".into());
            if let Some(Node::Directory(_)) = self.store.lookup(image.root, "var/run")? {
                paths.push("var/run".into());
            }
        }
        Ok(paths)
    }

    /// What turns the tree of a container's image into the container's files, outside its mounts.
    fn read_own_files(
        &self,
        batch: &Batch,
        container: &Container,
        image: &Snapshot,
    ) -> Result<Vec<Graft>> {
        let id = &container.id;
        let mounts = destinations(&self.resolved_mounts(container, image)?);
        let mut skipped = ENGINE_MADE.map(PathBuf::from).to_vec();
        skipped.extend_from_slice(&mounts);
        skipped.extend(self.runtime_directories(image)?);
        let mut grafts = Vec::new();
        let mut fetched = Vec::new();
        for Fetch { path, kind } in self.plan_fetches(container, image, &skipped, &mounts)? {
            let subtree = match kind {
                // The engine lists a socket as changed, and then does not find it.
                FetchKind::Whole => optional(self.read(batch, id, &path, &skipped))?
                    .inspect(|subtree| fetched.push(subtree.node.clone())),
                FetchKind::Attributes => Some(self.read_attributes(batch, id, &path, image)?),
                FetchKind::Deleted => None,
            };
            grafts.push(Graft { path, subtree });
        }
        if fetched.len() > 1 && may_share_files(self.store, fetched)? {
            let everything = self.read(batch, id, Path::new(""), &skipped)?;
            return Ok(vec![Graft { path: PathBuf::new(), subtree: Some(everything) }]);
        }
        Ok(grafts)
    }

    /// The image's directory at `path`, with the attributes that it has in the container.
    fn read_attributes(
        &self,
        batch: &Batch,
        container: &str,
        path: &Path,
        image: &Snapshot,
    ) -> Result<Subtree> {
        let attributes = self
            .engine
            .download(container, path, |stream| archive::read::first_attributes(stream, path))?;
        let in_image = self.store.lookup(image.root, path)?;
        let entries = self.store.tree_or_empty(in_image.as_ref())?.entries.clone();
        let reaches_in = |set: &&Vec<PathBuf>| set.iter().any(|name| name.starts_with(path));
        let links = image.links.groups().iter().filter(reaches_in).cloned().collect();
        Ok(Subtree { node: Node::Directory(batch.put_tree(&Tree { attributes, entries })?), links })
    }
}
