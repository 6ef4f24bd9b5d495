//! Choosing which parts of a container to ask the engine for. A request is slow, and so is a
//! large image.

use std::{
    collections::{BTreeMap, HashMap},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::Result;
use retake_store::{Snapshot, Store, tree::Node};

use crate::{
    archive::cost::{REQUEST_COST, cost},
    context::ContainerContext,
    engine::{
        container::{Container, relative},
        json::to_json,
    },
};

/// Whether two of the `parts` may hold names of one file, which only a single stream would show.
pub(super) fn may_share_files(store: &Store, parts: Vec<Node>) -> Result<bool> {
    // For each content and time of a file, the index of the first part that has such a file.
    let mut seen = HashMap::new();
    let mut pending = Vec::from_iter(parts.into_iter().enumerate());
    while let Some((part, node)) = pending.pop() {
        if let Some(file) = node.as_file().filter(|file| file.content.size > 0)
            && *seen.entry((file.content.id, file.attributes.mtime.seconds)).or_insert(part) != part
        {
            return Ok(true);
        }
        for entry in &store.tree_or_empty(Some(&node))?.entries {
            pending.push((part, entry.node.clone()));
        }
    }
    Ok(false)
}

/// A container whose image costs less than this is fetched whole, without asking what changed.
const SMALL_IMAGE_COST: u64 = 4 * REQUEST_COST;
/// The engine's number for the kind of change that is a deletion.
const DELETED: u64 = 2;

/// One thing to learn of a container.
pub(super) struct Fetch {
    pub(super) path: PathBuf,
    pub(super) kind: FetchKind,
}

pub(super) enum FetchKind {
    /// The path with all below it.
    Whole,
    /// Only the attributes of a directory.
    Attributes,
    /// Nothing needs fetching: the image has the path, and the container does not.
    Deleted,
}

impl Fetch {
    fn new(path: &Path, kind: FetchKind) -> Self {
        Self { path: path.to_owned(), kind }
    }
}

/// A path that differs from the image.
struct Changed {
    path: PathBuf,
    is_deleted: bool,
}

/// One way to learn all that changed at and below a path.
struct FetchPlan {
    cost: u64,
    fetches: Vec<Fetch>,
}

struct Planner<'a> {
    store: &'a Store,
    /// The changes, by the directory that they are in.
    changes: BTreeMap<PathBuf, Vec<Changed>>,
    mounts: &'a [PathBuf],
}

impl ContainerContext<'_> {
    /// The cheapest way to learn all that differs from the image, parents first. Changes at and
    /// below the `skipped` paths, which include the `mounts`, are ignored.
    pub(super) fn plan_fetches(
        &self,
        container: &Container,
        image: &Snapshot,
        skipped: &[PathBuf],
        mounts: &[PathBuf],
    ) -> Result<Vec<Fetch>> {
        let root = Node::Directory(image.root);
        let everything = vec![Fetch::new(Path::new(""), FetchKind::Whole)];
        if cost(self.store, Some(&root), SMALL_IMAGE_COST)? < SMALL_IMAGE_COST {
            return Ok(everything);
        }
        let mut planner = Planner { store: self.store, changes: BTreeMap::new(), mounts };
        let request = self.engine.docker.container_changes(&container.id);
        for change in self.engine.query("list a container's changes", request)?.unwrap_or_default()
        {
            // A name that is not UTF-8 arrives mangled, and cannot be asked for.
            if change.path.contains(char::REPLACEMENT_CHARACTER) {
                return Ok(everything);
            }
            let path = relative(&change.path);
            if !skipped.iter().any(|skipped| path.starts_with(skipped)) {
                let directory = path.parent().unwrap_or(&path).to_owned();
                let is_deleted = to_json(change.kind) == DELETED;
                planner.changes.entry(directory).or_default().push(Changed { path, is_deleted });
            }
        }
        Ok(planner.cheapest(Path::new(""), Some(&root))?.fetches)
    }
}

impl Planner<'_> {
    /// Chooses between fetching `path` whole, and fetching each change in it by itself.
    fn cheapest(&self, path: &Path, in_image: Option<&Node>) -> Result<FetchPlan> {
        let is_root = path == Path::new("");
        let tree = self.store.tree_or_empty(in_image)?;
        let whole = vec![Fetch::new(path, FetchKind::Whole)];
        let changes = self.changes.get(path).map(Vec::as_slice).unwrap_or_default();
        // What is mounted below would come along, however large.
        let holds_mount = !is_root && self.mounts.iter().any(|mount| mount.starts_with(path));
        if !is_root && !holds_mount && changes.is_empty() {
            return Ok(FetchPlan { cost: REQUEST_COST, fetches: whole });
        }

        let mut one_by_one = FetchPlan { cost: REQUEST_COST, fetches: Vec::new() };
        if !is_root {
            one_by_one.fetches.push(Fetch::new(path, FetchKind::Attributes));
        }
        for change in changes {
            if change.is_deleted {
                one_by_one.fetches.push(Fetch::new(&change.path, FetchKind::Deleted));
                continue;
            }
            let name = change.path.file_name().unwrap_or_default().as_bytes();
            let plan = self.cheapest(&change.path, tree.get(name))?;
            one_by_one.cost += plan.cost;
            one_by_one.fetches.extend(plan.fetches);
        }

        let cost_of_whole =
            REQUEST_COST.saturating_add(cost(self.store, in_image, one_by_one.cost)?);
        let is_new = in_image.and_then(Node::as_directory).is_none();
        if !holds_mount && (is_new || cost_of_whole <= one_by_one.cost) {
            return Ok(FetchPlan { cost: cost_of_whole.min(one_by_one.cost), fetches: whole });
        }
        Ok(one_by_one)
    }
}
