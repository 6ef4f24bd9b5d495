//! Saving a volume, or a container with its volumes, as one tree.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, SavedState, Side};
use retake_tree_store::{
    Batch, Edits, Held, Links, Snapshot, Store,
    tree::{Node, Reason, Tree},
};
use serde_json::json;

use crate::{
    container::{Container, Mount, no_container, volume_names},
    engine::optional,
    fetch::{Fetch, may_share_files},
    site::{Site, is_volume},
    tar_in::{self, Part},
};

/// The engine makes these anew in every container.
pub(crate) const ENGINE_MADE: [&str; 10] = [
    ".dockerenv",
    "dev",
    "proc",
    "sys",
    "etc/hostname",
    "etc/hosts",
    "etc/mtab",
    "etc/resolv.conf",
    "sbin/docker-init",
    "usr/sbin/docker-init",
];
const MAX_SYMLINKS: usize = 40;

/// Where `path` leads in a tree, as the engine resolves a mount's destination.
fn resolve(store: &Store, root: ContentId, path: &Path) -> Result<PathBuf> {
    let (mut resolved, mut left, mut followed) = (PathBuf::new(), path.to_owned(), 0);
    while let Some(part) = left.components().next() {
        let mut rest: PathBuf = left.components().skip(1).collect();
        match part {
            Component::RootDir => resolved.clear(),
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => match store.lookup(root, resolved.join(name))? {
                Some(Node::Symlink { target, .. }) if followed < MAX_SYMLINKS => {
                    (rest, followed) =
                        (Path::new(OsStr::from_bytes(&target)).join(rest), followed + 1)
                }
                _ => resolved.push(name),
            },
            _ => {}
        }
        left = rest;
    }
    Ok(resolved)
}

/// A container's mounts at their real places in a tree, the outer ones first.
pub(crate) fn mounts_in(
    store: &Store,
    container: &Container,
    tree: &Snapshot,
) -> Result<Vec<Mount>> {
    let resolved = container
        .mounts()
        .into_iter()
        .map(|mount| Ok(Mount { place: resolve(store, tree.root, &mount.place)?, ..mount }));
    let mut mounts: Vec<Mount> = resolved.collect::<Result<_>>()?;
    mounts.retain(|mount| {
        mount.volume.is_some() || !ENGINE_MADE.iter().any(|made| mount.place.starts_with(made))
    });
    mounts.sort_by(|a, b| a.place.cmp(&b.place));
    Ok(mounts)
}

pub(crate) fn places(mounts: &[Mount]) -> Vec<PathBuf> {
    mounts.iter().map(|mount| mount.place.clone()).collect()
}

/// `tree`, with other parts in some places. A part that is `None` removes.
pub(crate) fn graft(
    batch: &Batch,
    tree: &Snapshot,
    parts: Vec<(PathBuf, Option<Part>)>,
) -> Result<Snapshot> {
    let (mut root, mut links, mut edits) = (tree.root, tree.links.groups().to_vec(), Edits::new());
    for (place, part) in parts {
        links.iter_mut().for_each(|set| set.retain(|path| !path.starts_with(&place)));
        let node = part.map(|part| {
            links.extend(part.links);
            part.node
        });
        match node {
            Some(Node::Directory(id)) if place == Path::new("") => root = id,
            node => drop(edits.insert(place, node)),
        }
    }
    Ok(Snapshot {
        root: if edits.is_empty() { root } else { batch.edit(root, &edits)? },
        links: Links::new(links),
    })
}

/// A tree with nothing in it.
pub(crate) fn empty_tree(store: &Store) -> Result<Snapshot> {
    let batch = store.batch()?;
    let root =
        batch.put_tree(&Tree { attributes: tar_in::root_attributes(), entries: Vec::new() })?;
    batch.commit().map(|()| Snapshot::of_tree(root))
}

impl Site<'_> {
    pub(crate) fn save(&self, side: Side) -> Result<SavedState> {
        if is_volume(self.record) { self.save_volume(side) } else { self.save_container(side) }
    }

    fn save_volume(&self, side: Side) -> Result<SavedState> {
        let name = self.name(side);
        let description = self.is_original(side).then(|| self.describe_volume()).transpose()?;
        if let Some(description) = &description
            && description.volumes.is_empty()
            && self.record.in_place
        {
            return self.save_absent(description);
        }
        let tree = self.with_volume(&(name.clone(), PathBuf::new()), |stand, place| {
            self.paused(None, &[&name], || self.read_volume(stand, place))
        })?;
        let mut state = tree.save(&self.store.batch()?, Vec::new())?;
        if let Some(description) = description {
            state.content.push(description.save(self.store)?);
            if let Some(volume) = description.volumes.get(&name) {
                self.mark_sighting(&mut state, volume);
            }
        }
        Ok(state)
    }

    fn save_container(&self, side: Side) -> Result<SavedState> {
        self.give_name_back()?;
        let name = self.name(side);
        let Some(container) = Container::find_named(&self.engine, &name)? else {
            if self.record.in_place {
                return self.save_absent(&self.describe_remains()?);
            }
            let mut error = no_container(&name);
            if side == Side::Original {
                error = error.with_hint(
                    "Make it again as it was, or take the plan's files with `retake plan export`.",
                );
            }
            return Err(error);
        };
        let image = self.image_tree_if_any(container.image())?;
        let tree = self.paused(Some(&container.id), &volume_names(&container.mounts()), || {
            self.read_container(&container, &image)
        })?;
        let mut state = tree.save(&self.store.batch()?, Vec::new())?;
        if self.is_original(side) {
            state.content.push(self.describe_container(&container, &tree)?.save(self.store)?);
            self.follow(&container, &state)?;
        }
        Ok(state)
    }

    /// Reads a volume as the part of a tree that is at `place`.
    pub(crate) fn read_mount(&self, volume: &(String, PathBuf), place: &Path) -> Result<Part> {
        self.with_volume(volume, |stand, top| {
            let Part { node, links } = self.read(&self.store.batch()?, stand, top, &[])?;
            let moved = |set: Vec<PathBuf>| {
                set.iter()
                    .filter_map(|path| Some(place.join(path.strip_prefix(top).ok()?)))
                    .collect()
            };
            Ok(Part { node, links: links.into_iter().map(moved).collect() })
        })
    }

    pub(crate) fn read_volume(&self, stand: &str, place: &Path) -> Result<Snapshot> {
        let Part { node, links } = self.read(&self.store.batch()?, stand, place, &[])?;
        let inside = |set: Vec<PathBuf>| {
            set.iter().filter_map(|path| Some(path.strip_prefix(place).ok()?.to_owned())).collect()
        };
        let root = node.as_directory().ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "a volume's mounted part is not a directory")
        })?;
        Ok(Snapshot { root, links: Links::new(links.into_iter().map(inside)) })
    }

    /// Stores a tree, durably.
    pub(crate) fn put(&self, tree: &Snapshot) -> Result<ContentId> {
        let batch = self.store.batch()?;
        let id = tree.put(&batch)?;
        batch.commit().map(|()| id)
    }

    fn read(
        &self,
        batch: &Batch,
        container: &str,
        path: &Path,
        skipped: &[PathBuf],
    ) -> Result<Part> {
        self.engine.download(container, path, |stream| tar_in::read(batch, stream, path, skipped))
    }

    /// What a container is read against. If its image is gone, all of its files count as its own.
    pub(crate) fn image_tree_if_any(&self, image: &str) -> Result<Snapshot> {
        if self.engine.has_image(image)? { self.image_tree(image) } else { empty_tree(self.store) }
    }

    /// The files of an image. They are read once, and serve every plan.
    pub(crate) fn image_tree(&self, image: &str) -> Result<Snapshot> {
        let (batch, key) = (self.store.batch()?, format!("image {image}"));
        let id = batch.recall(&key)?.map_or_else(|| self.read_image(&batch, image, &key), Ok)?;
        Held::by(self.record).set(&image.replace([':', '/'], "-"), id)?;
        Snapshot::load(self.store, id)
    }

    fn read_image(&self, batch: &Batch, image: &str, key: &str) -> Result<ContentId> {
        // Covering the image's own volumes keeps the engine from making any.
        let details = self.engine.find_image(image)?.unwrap_or_default();
        let declared = details["Config"]["Volumes"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(place, _)| json!({"Type": "tmpfs", "Target": place}));
        let part = self.with_stand(image, declared.collect(), |stand| {
            self.read(batch, stand, Path::new(""), &ENGINE_MADE.map(PathBuf::from))
        })?;
        let tree = graft(
            batch,
            &Snapshot::of_tree(ContentId([0; 32])),
            vec![(PathBuf::new(), Some(part))],
        )?;
        let id = tree.put(batch)?;
        batch.commit()?;
        batch.remember(key, id).map(|()| id)
    }

    /// The container must be paused or stopped.
    pub(crate) fn read_container(
        &self,
        container: &Container,
        image: &Snapshot,
    ) -> Result<Snapshot> {
        let (batch, id) = (self.store.batch()?, &container.id);
        let mut skipped: Vec<PathBuf> = ENGINE_MADE
            .map(PathBuf::from)
            .into_iter()
            .chain(places(&mounts_in(self.store, container, image)?))
            .collect();
        let (mut parts, mut fetched) = (Vec::new(), Vec::new());
        for (path, fetch) in self.fetches(container, image, &skipped)? {
            let part = match fetch {
                // The engine lists sockets, and archives none.
                Fetch::Whole => optional(self.read(&batch, id, &path, &skipped))?
                    .inspect(|part| fetched.push(part.node.clone())),
                Fetch::Attributes => {
                    let attributes = self
                        .engine
                        .download(id, &path, |stream| tar_in::first_attributes(stream, &path))?;
                    let entries = self
                        .store
                        .tree_or_empty(self.store.lookup(image.root, &path)?.as_ref())?
                        .entries
                        .clone();
                    let links = image
                        .links
                        .groups()
                        .iter()
                        .filter(|set| set.iter().any(|name| name.starts_with(&path)))
                        .cloned()
                        .collect();
                    Some(Part {
                        node: Node::Directory(batch.put_tree(&Tree { attributes, entries })?),
                        links,
                    })
                }
                Fetch::Deleted => None,
            };
            parts.push((path, part));
        }
        if fetched.len() > 1 && may_share_files(self.store, fetched)? {
            parts = vec![(PathBuf::new(), Some(self.read(&batch, id, Path::new(""), &skipped)?))];
        }
        let tree = graft(&batch, image, parts)?;
        let mounts = mounts_in(self.store, container, &tree)?;
        skipped = places(&mounts);
        let part = |mount: &Mount| match mount.volume {
            Some(_) => self.read(&batch, id, &mount.place, &skipped),
            None => Ok(Part { node: Node::LeftOut(Reason::Mount), links: Vec::new() }),
        };
        graft(
            &batch,
            &tree,
            mounts
                .iter()
                .map(|mount| Ok((mount.place.clone(), Some(part(mount)?))))
                .collect::<Result<_>>()?,
        )
    }
}
