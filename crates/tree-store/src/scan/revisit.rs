//! Saving a directory by reading again only the paths that a watcher has seen change.

use std::{
    collections::{BTreeMap, HashSet},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rayon::prelude::*;
use retake_os::{self as os, fs::FileType};
use retake_sandbox_core::{ContentId, ErrorKind, Result};
use retake_store::{
    Links, Snapshot, Store, lock,
    tree::{Node, Tree},
};
use serde::{Deserialize, Serialize};

use super::{
    Directory, Scanned, Scanner, Trust,
    cache::{Seen, StatCache},
    omissions::Omission,
    unreadable::{open_readable_directory, unreadable},
};
use crate::{
    Coverage, entries::read_attributes, raw_path::RawPath, rules::Scope, write::is_temporary_name,
};

/// What is kept of a scan, for the next one to go on from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    damage: ContentId,
    snapshot: ContentId,
    omissions: Vec<(Omission, RawPath)>,
    restless: Vec<RawPath>,
}

impl Scanned {
    pub(crate) fn baseline(&self) -> Baseline {
        Baseline {
            damage: self.epoch.damage,
            snapshot: self.id,
            omissions: self.omissions.iter().map(|(why, path)| (why, path.into())).collect(),
            restless: self.restless.iter().map(|path| path.as_path().into()).collect(),
        }
    }
}

/// Paths to read again, each with whether all below it is too.
type Changes = BTreeMap<PathBuf, bool>;

/// Saves `root`, which differs from `baseline` at most at `changes`. `None` means that the store
/// no longer has the baseline.
pub(crate) fn revisit(
    store: &Store,
    root: &Path,
    coverage: &Coverage,
    baseline: Baseline,
    changes: Changes,
) -> Result<Option<Scanned>> {
    let earlier = retake_store::state_of(baseline.snapshot);
    let make_whole = |scanned| {
        let reading = super::whole::Reading { store, root, coverage, trust: Trust::Cache };
        reading.make_whole(scanned, Some(Snapshot::root_of(store, &earlier)?))
    };
    let scanned = reread(store, root, coverage, baseline, changes);
    match scanned.and_then(|scanned| scanned.map(make_whole).transpose()) {
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
        outcome => outcome,
    }
}

pub(super) fn reread(
    store: &Store,
    root: &Path,
    coverage: &Coverage,
    baseline: Baseline,
    mut changes: Changes,
) -> Result<Option<Scanned>> {
    let (batch, nothing) = (store.batch()?, StatCache::default());
    let scanner = Scanner::new(&batch, root, coverage, Trust::Cache, (&nothing, batch.epoch()?))?;
    if scanner.epoch.damage != baseline.damage || !batch.has(baseline.snapshot)? {
        return Ok(None);
    }
    let before = Snapshot::load(store, baseline.snapshot)?;
    changes.extend(baseline.restless.into_iter().map(|path| (path.0, true)));
    let is_changed = |path: &PathBuf| path.ancestors().any(|path| changes.get(path) == Some(&true));
    let relinked = before.links.groups().iter().filter(|group| group.iter().any(is_changed));
    let relinked: Vec<_> = relinked.flatten().map(|path| (path.clone(), true)).collect();
    changes.extend(relinked);

    let changes: Vec<_> =
        changes.iter().map(|(path, is_deep)| (path.as_path(), *is_deep)).collect();
    let revisitor = Revisitor { scanner: &scanner, reread: Mutex::default() };
    let tree = match changes.is_empty() {
        true => before.root,
        false => revisitor.directory(
            &Directory::top(root, None)?,
            Scope::Normal,
            before.root,
            &changes,
        )?,
    };

    let reread = std::mem::take(&mut *lock(&revisitor.reread));
    let stands = |path: &Path| !path.ancestors().any(|path| reread.contains(path));
    for (why, path) in baseline.omissions.iter().filter(|(_, path)| stands(&path.0)) {
        lock(&scanner.found).omissions.add(*why, &path.0);
    }
    let kept = |group: &Vec<PathBuf>| group.iter().filter(|path| stands(path)).cloned().collect();
    scanner.finish(tree, Links::new(before.links.groups().iter().map(kept))).map(Some)
}

struct Revisitor<'a> {
    scanner: &'a Scanner<'a>,
    /// The paths that were scanned afresh, with all below them.
    reread: Mutex<HashSet<PathBuf>>,
}

impl Revisitor<'_> {
    /// `changes` are relative to the directory, and in order.
    fn directory(
        &self,
        directory: &Directory,
        scope: Scope,
        before: ContentId,
        changes: &[(&Path, bool)],
    ) -> Result<ContentId> {
        let Scanner { batch, root, .. } = self.scanner;
        let failed = |cause| unreadable(root, &directory.path, cause);
        let stat = os::fs::stat(&directory.file, b"").map_err(failed)?;
        let mut tree = Tree::clone(&*batch.store().tree(before)?);
        tree.attributes = read_attributes(&directory.file, &stat).map_err(failed)?;
        let groups = changes.chunk_by(|a, b| a.0.iter().next() == b.0.iter().next());
        let named = groups.filter_map(|group| Some((group[0].0.iter().next()?, group)));
        let named: Vec<_> = named.filter(|(name, _)| !is_temporary_name(name.as_bytes())).collect();
        let nodes = named.par_iter().map(|(name, group)| {
            let below = group
                .iter()
                .filter_map(|(path, is_deep)| Some((path.strip_prefix(name).ok()?, *is_deep)));
            let name = name.as_bytes();
            Ok((
                name,
                self.entry(directory, name, scope, tree.get(name), &below.collect::<Vec<_>>())?,
            ))
        });
        for (name, node) in nodes.collect::<Result<Vec<_>>>()? {
            tree.set(name, node);
        }
        batch.put_tree(&tree).inspect(|id| batch.store().keep_decoded(*id, tree.into()))
    }

    fn entry(
        &self,
        parent: &Directory,
        name: &[u8],
        scope: Scope,
        before: Option<&Node>,
        changes: &[(&Path, bool)],
    ) -> Result<Option<Node>> {
        let path = os::fs::join(&parent.path, name);
        if let Some(Node::Directory(before)) = before
            && !changes.contains(&(Path::new(""), true))
            && let Some((directory, scope)) = self.enter(parent, name, scope, &path)
        {
            return Ok(Some(Node::Directory(self.directory(&directory, scope, *before, changes)?)));
        }
        lock(&self.reread).insert(path);
        let visited = self.scanner.entry(parent, name, scope, None::<Seen>, None)?;
        visited.map(|visited| visited.node(None)).transpose()
    }

    /// Opens a directory that is still covered. Anything else is left to a scan of the entry.
    fn enter(
        &self,
        parent: &Directory,
        name: &[u8],
        scope: Scope,
        path: &Path,
    ) -> Option<(Directory, Scope)> {
        let stat = os::fs::stat(&parent.file, name)
            .ok()
            .filter(|stat| stat.file_type() == FileType::Directory)?;
        let scope = self.scanner.judge(scope, path, &stat, None).ok()?;
        let file = open_readable_directory(&parent.file, name, &stat).ok()?;
        let has_entry = |name: &[u8]| os::fs::stat(&file, name).is_ok();
        let scope = self.scanner.coverage.judge_opened(scope, path, &file, has_entry).ok()?;
        Some((
            Directory { file, path: path.to_owned(), depth: parent.depth + 1, guide: None },
            scope,
        ))
    }
}
