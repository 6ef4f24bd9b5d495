//! Saving a directory by reading again only the paths that a watcher has seen change.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rayon::prelude::*;
use retake_os::{self as os, fs::FileType};
use retake_sandbox_core::{ContentId, Result};
use retake_store::{Links, Snapshot, Store, lock, tree::Node};
use serde::{Deserialize, Serialize};

use super::{
    cache::StatCache,
    omissions::Omission,
    scanned::{Scanned, Trust},
    scanner::{Directory, Scanner},
    unreadable::{open_readable_directory, unreadable},
};
use crate::{
    Coverage, entries::read_attributes, own_names::is_temporary_name, raw_path::RawPath,
    rules::Scope,
};

/// What is kept of a scan, for the next one to go on from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    /// The store's `Epoch::damage` at the time. Damage since then voids the baseline.
    damage: ContentId,
    pub(super) snapshot: ContentId,
    omissions: Vec<(Omission, RawPath)>,
    #[serde(rename = "restless")]
    volatile: Vec<RawPath>,
}

impl Scanned {
    pub(crate) fn baseline(&self) -> Baseline {
        Baseline {
            damage: self.epoch.damage,
            snapshot: self.id,
            omissions: self.omissions.iter().map(|(why, path)| (why, path.into())).collect(),
            volatile: self.volatile.iter().map(|path| path.as_path().into()).collect(),
        }
    }
}

/// Paths to read again, each with whether everything below it is to be read too.
pub(super) type Changes = BTreeMap<PathBuf, bool>;

/// One of [`Changes`], relative to the directory that is being read.
#[derive(Clone, Copy, PartialEq)]
struct Change<'a> {
    path: &'a Path,
    is_recursive: bool,
}

impl<'a> Change<'a> {
    /// The entry of the directory that the path is, or lies in.
    fn first_name(self) -> Option<&'a OsStr> {
        self.path.iter().next()
    }

    /// The same change, relative to the entry `name`.
    fn below(self, name: &OsStr) -> Option<Self> {
        Some(Self { path: self.path.strip_prefix(name).ok()?, ..self })
    }
}

/// Reads `changes` again, and takes the rest from `baseline`. `None` means that the store no longer
/// has the baseline.
pub(super) fn reread(
    store: &Store,
    root: &Path,
    coverage: &Coverage,
    baseline: Baseline,
    mut changes: Changes,
) -> Result<Option<Scanned>> {
    let batch = store.batch()?;
    let no_cache = StatCache::default();
    let scanner = Scanner::new(&batch, root, coverage, Trust::Cache, &no_cache, batch.epoch()?)?;
    if scanner.epoch.damage != baseline.damage || !batch.has(baseline.snapshot)? {
        return Ok(None);
    }
    let before = Snapshot::load(store, baseline.snapshot)?;
    changes.extend(baseline.volatile.into_iter().map(|path| (path.0, true)));
    let is_changed = |path: &PathBuf| path.ancestors().any(|path| changes.get(path) == Some(&true));
    // A write through one name of a file changes its other names too.
    let relinked = before.links.groups().iter().filter(|group| group.iter().any(is_changed));
    let relinked: Vec<_> = relinked.flatten().map(|path| (path.clone(), true)).collect();
    changes.extend(relinked);

    let changes: Vec<_> =
        changes.iter().map(|(path, &is_recursive)| Change { path, is_recursive }).collect();
    let rereader = Rereader { scanner: &scanner, reread: Mutex::default() };
    let tree = if changes.is_empty() {
        before.root
    } else {
        rereader.directory(&Directory::top(root, None)?, Scope::Normal, before.root, &changes)?
    };

    let reread = std::mem::take(&mut *lock(&rereader.reread));
    let is_unchanged = |path: &Path| !path.ancestors().any(|path| reread.contains(path));
    for (why, path) in baseline.omissions.iter().filter(|(_, path)| is_unchanged(&path.0)) {
        lock(&scanner.found).omissions.add(*why, &path.0);
    }
    let kept =
        |group: &Vec<PathBuf>| group.iter().filter(|path| is_unchanged(path)).cloned().collect();
    scanner.finish(tree, Links::new(before.links.groups().iter().map(kept))).map(Some)
}

struct Rereader<'a> {
    scanner: &'a Scanner<'a>,
    /// The paths that were scanned afresh, with all below them.
    reread: Mutex<HashSet<PathBuf>>,
}

impl Rereader<'_> {
    /// `changes` are relative to the directory, and in order.
    fn directory(
        &self,
        directory: &Directory,
        scope: Scope,
        before: ContentId,
        changes: &[Change],
    ) -> Result<ContentId> {
        let Scanner { batch, root, .. } = self.scanner;
        let failed = |cause| unreadable(root, &directory.path, cause);
        let stat = os::fs::stat(&directory.file, b"").map_err(failed)?;
        let tree = batch.store().view(before)?;
        let attributes = read_attributes(&directory.file, &stat).map_err(failed)?;
        let mut by_entry = Vec::new();
        for group in changes.chunk_by(|a, b| a.first_name() == b.first_name()) {
            if let Some(name) = group[0].first_name()
                && !is_temporary_name(name.as_bytes())
            {
                by_entry.push((name, group));
            }
        }
        let nodes = by_entry.par_iter().map(|(name, group)| {
            let below: Vec<_> = group.iter().filter_map(|change| change.below(name)).collect();
            let name = name.as_bytes();
            let node = self.entry(directory, name, scope, tree.get(name)?.as_ref(), &below)?;
            Ok((name, node))
        });
        batch.amend(&tree, attributes, nodes.collect::<Result<_>>()?)
    }

    fn entry(
        &self,
        parent: &Directory,
        name: &[u8],
        scope: Scope,
        before: Option<&Node>,
        changes: &[Change],
    ) -> Result<Option<Node>> {
        let path = os::fs::join(&parent.path, name);
        if let Some(Node::Directory(before)) = before
            && !changes.contains(&Change { path: Path::new(""), is_recursive: true })
            && let Some((directory, scope)) = self.enter(parent, name, scope, &path)
        {
            return Ok(Some(Node::Directory(self.directory(&directory, scope, *before, changes)?)));
        }
        lock(&self.reread).insert(path);
        let visited = self.scanner.entry(parent, name, scope, None, None)?;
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
            Directory { file, path: path.to_owned(), depth: parent.depth + 1, reference: None },
            scope,
        ))
    }
}
