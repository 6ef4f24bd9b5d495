//! Comparing and merging git's index by its entries. The stat data in it never counts.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use git2::{Index, IndexEntry, ObjectFormat, Oid};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use retake_tree_store::{
    Batch,
    tree::{FileNode, Node, nodes_match},
};

use crate::{
    repository::{Repository, Role, role},
    scratch::Scratch,
};

const STAGE_AND_ASSUME_VALID: u16 = 0xb000;
const INTENT_TO_ADD: u16 = 0x2000;
const INTENT_TO_ADD_AND_SKIP_WORKTREE: u16 = 0x6000;

/// The entries of each path: one, or one for each stage of a conflict.
type Entries = BTreeMap<Vec<u8>, Vec<IndexEntry>>;

fn meaning(entry: &IndexEntry) -> (u32, Oid, u16, u16) {
    (
        entry.mode,
        entry.id,
        entry.flags & STAGE_AND_ASSUME_VALID,
        entry.flags_extended & INTENT_TO_ADD_AND_SKIP_WORKTREE,
    )
}

fn git2_error(cause: git2::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot use git's index")
        .with_hint("Check that `git status` works on both sides.")
        .with_source(cause.message().to_owned())
}

/// Writes the index of `repository` to `path`, and opens it there.
fn open(repository: &Repository, path: &Path) -> Result<Result<Index, git2::Error>> {
    if let Some(bytes) = repository.read("index")? {
        fs::write(path, bytes).context("write", path)?;
    }
    Ok(Index::open_ext(path, format(repository)?))
}

fn format(repository: &Repository) -> Result<ObjectFormat> {
    Ok(if repository.uses_sha256()? { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 })
}

/// Whether two indexes are known to have the same entries.
pub(crate) fn same(a: &Repository, b: &Repository) -> Result<bool> {
    // Whenever jj records the working copy, it marks the new files as about to be added.
    let ignored_flags = if a.differs_by_jj(b)? { INTENT_TO_ADD } else { 0 };
    if nodes_match(a.get("index"), b.get("index")) {
        return Ok(true);
    }
    let scratch = a.store.scratch()?;
    let (Ok(a), Ok(b)) = (open(a, &scratch.path().join("a"))?, open(b, &scratch.path().join("b"))?)
    else {
        return Ok(false);
    };
    let key = |entry: IndexEntry| (meaning(&entry), entry.path);
    let counts = |entry: &IndexEntry| entry.flags_extended & ignored_flags == 0;
    Ok(a.iter().filter(counts).map(key).eq(b.iter().filter(counts).map(key)))
}

/// The paths that are known to be in the index.
pub(crate) fn paths(repository: &Repository) -> Result<HashSet<PathBuf>> {
    let scratch = repository.store.scratch()?;
    let index = open(repository, &scratch.path().join("index"))?;
    Ok(index
        .iter()
        .flat_map(Index::iter)
        .map(|entry| OsStr::from_bytes(&entry.path).into())
        .collect())
}

/// Opens any index. libgit2 reads neither a split nor a sparse one, so git first makes those
/// plain; it splits or thins the result again the next time that it writes.
fn open_plain<'a>(
    repository: &Repository,
    path: &Path,
    scratch: &dyn Fn() -> Result<&'a Scratch>,
) -> Result<Index> {
    if let Ok(index) = open(repository, path)? {
        return Ok(index);
    }
    let scratch = scratch()?;
    for entry in repository.tree.entries.iter().filter(|entry| role(&entry.name) == Role::Index) {
        let name = OsStr::from_bytes(&entry.name);
        scratch.write(name, &repository.read(name)?.unwrap_or_default())?;
    }
    let words = "-c core.splitIndex=false -c index.sparse=false -c core.sparseCheckout=false \
                 --work-tree=refs update-index --no-split-index --force-write-index";
    scratch.git().with_index(path.to_owned()).run(words, &[], b"")?;
    Index::open_ext(path, format(repository)?).map_err(git2_error)
}

fn entries(index: &Index) -> Entries {
    let mut entries = Entries::new();
    index.iter().for_each(|entry| entries.entry(entry.path.clone()).or_default().push(entry));
    entries
}

/// The outcome of a merge.
pub(crate) struct Merged {
    /// The new index, unless the present one will do.
    pub(crate) node: Option<Node>,
    /// The paths that both sides staged, differently.
    pub(crate) clashes: Vec<PathBuf>,
}

/// Merges three indexes. Entries that the incoming side did not change keep their stat
/// data, so git need not read those files again.
pub(crate) fn merge<'a>(
    batch: &Batch,
    [base, present, incoming]: [&Repository; 3],
    incoming_wins: bool,
    scratch: &dyn Fn() -> Result<&'a Scratch>,
) -> Result<Merged> {
    let mut merged = Merged { node: None, clashes: Vec::new() };
    if nodes_match(base.get("index"), incoming.get("index")) {
        return Ok(merged);
    }
    let directory = batch.store().scratch()?;
    let file = |name| directory.path().join(name);
    let old = entries(&open_plain(base, &file("base"), scratch)?);
    let new = entries(&open_plain(incoming, &file("incoming"), scratch)?);
    let mut index = open_plain(present, &file("present"), scratch)?;
    let now = entries(&index);

    let staged = |entries: &Entries, path: &[u8]| -> Vec<_> {
        entries.get(path).into_iter().flatten().map(meaning).collect()
    };
    let mut taken = BTreeSet::new();
    for path in old.keys().chain(new.keys().filter(|path| !old.contains_key(*path))) {
        let (old, now, new) = (staged(&old, path), staged(&now, path), staged(&new, path));
        if new != old && new != now {
            merged.clashes.extend((now != old).then(|| OsStr::from_bytes(path).into()));
            taken.extend((now == old || incoming_wins).then_some(path));
        }
    }
    if taken.is_empty() {
        return Ok(merged);
    }
    // Removals come first, so that a file may become a directory.
    for entry in taken.iter().filter_map(|path| now.get(*path)).flatten() {
        index
            .remove(OsStr::from_bytes(&entry.path).as_ref(), (entry.flags >> 12 & 3).into())
            .map_err(git2_error)?;
    }
    taken
        .iter()
        .filter_map(|path| new.get(*path))
        .flatten()
        .try_for_each(|entry| index.add(entry))
        .map_err(git2_error)?;
    index.write().map_err(git2_error)?;

    let path = file("present");
    let bytes = fs::read(&path).context("read", &path)?;
    // It keeps its time: git trusts no entry that is as new as the index.
    merged.node = Some(match present.get("index") {
        Some(Node::File(file)) => {
            Node::File(FileNode { content: batch.put_bytes(&bytes)?, ..file.clone() })
        }
        _ => batch.put_small_file(&bytes, &present.tree.attributes)?,
    });
    Ok(merged)
}
