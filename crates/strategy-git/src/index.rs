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
use retake_store::{
    Batch,
    tree::{FileNode, Node, nodes_match},
};
use retake_tree_store::ThreeWay;

use crate::{
    repository::{Repository, Role, role},
    scratch::LazyScratch,
};

// Bits of an entry's `flags`.
const STAGE_AND_ASSUME_VALID: u16 = 0xb000;
// Bits of an entry's `flags_extended`.
const INTENT_TO_ADD: u16 = 0x2000;
const INTENT_TO_ADD_AND_SKIP_WORKTREE: u16 = 0x6000;

/// The entries of each path: one, or one for each stage of a conflict.
type Entries = BTreeMap<Vec<u8>, Vec<IndexEntry>>;

/// What an entry stages: all of it but its path and its stat data.
#[derive(PartialEq)]
struct Staged {
    mode: u32,
    id: Oid,
    flags: u16,
    extended_flags: u16,
}

impl Staged {
    fn of(entry: &IndexEntry) -> Self {
        Self {
            mode: entry.mode,
            id: entry.id,
            flags: entry.flags & STAGE_AND_ASSUME_VALID,
            extended_flags: entry.flags_extended & INTENT_TO_ADD_AND_SKIP_WORKTREE,
        }
    }
}

/// The entry's stage in a conflict, or 0 if its path has none.
fn stage(entry: &IndexEntry) -> i32 {
    (entry.flags >> 12 & 3).into()
}

fn git2_error(cause: git2::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot use git's index")
        .with_hint("Check that `git status` works on both sides.")
        .with_source(cause.message().to_owned())
}

/// Writes the index of `repository` to `path`, and opens it there. The inner error says that
/// libgit2 cannot read it.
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
    let first = open(a, &scratch.path().join("a"))?;
    let second = open(b, &scratch.path().join("b"))?;
    let (Ok(a), Ok(b)) = (first, second) else { return Ok(false) };
    let key = |entry: IndexEntry| (Staged::of(&entry), entry.path);
    let counts = |entry: &IndexEntry| entry.flags_extended & ignored_flags == 0;
    Ok(a.iter().filter(counts).map(key).eq(b.iter().filter(counts).map(key)))
}

/// The paths that are known to be in the index.
pub(crate) fn paths(repository: &Repository) -> Result<HashSet<PathBuf>> {
    let scratch = repository.store.scratch()?;
    let Ok(index) = open(repository, &scratch.path().join("index"))? else {
        return Ok(HashSet::new());
    };
    Ok(index.iter().map(|entry| OsStr::from_bytes(&entry.path).into()).collect())
}

/// Opens any index. libgit2 reads neither a split nor a sparse one, so git first makes those
/// plain; it splits or thins the result again the next time that it writes.
fn open_plain(repository: &Repository, path: &Path, scratch: &LazyScratch) -> Result<Index> {
    if let Ok(index) = open(repository, path)? {
        return Ok(index);
    }
    let scratch = scratch.get()?;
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
    for entry in index.iter() {
        entries.entry(entry.path.clone()).or_default().push(entry);
    }
    entries
}

/// The outcome of a merge.
pub(crate) struct MergedIndex {
    /// The new index, unless the present one will do.
    pub(crate) node: Option<Node>,
    /// The paths that both sides staged, differently.
    pub(crate) clashes: Vec<PathBuf>,
}

/// Merges three indexes. Entries that the incoming side did not change keep their stat
/// data, so git need not read those files again.
pub(crate) fn merge(
    batch: &Batch,
    sides: ThreeWay<&Repository>,
    incoming_wins: bool,
    scratch: &LazyScratch,
) -> Result<MergedIndex> {
    if nodes_match(sides.base.get("index"), sides.incoming.get("index")) {
        return Ok(MergedIndex { node: None, clashes: Vec::new() });
    }
    let directory = batch.store().scratch()?;
    let file = |name| directory.path().join(name);
    let base = entries(&open_plain(sides.base, &file("base"), scratch)?);
    let incoming = entries(&open_plain(sides.incoming, &file("incoming"), scratch)?);
    let mut index = open_plain(sides.present, &file("present"), scratch)?;
    let present = entries(&index);

    let all_entries = ThreeWay { base: &base, present: &present, incoming: &incoming };
    let Choices { taken, clashes } = choose_entries(all_entries, incoming_wins);
    if taken.is_empty() {
        return Ok(MergedIndex { node: None, clashes });
    }
    // Removals come first, so that a file may become a directory.
    for entry in taken.iter().filter_map(|path| present.get(*path)).flatten() {
        index.remove(OsStr::from_bytes(&entry.path).as_ref(), stage(entry)).map_err(git2_error)?;
    }
    for entry in taken.iter().filter_map(|path| incoming.get(*path)).flatten() {
        index.add(entry).map_err(git2_error)?;
    }
    index.write().map_err(git2_error)?;

    let path = file("present");
    let bytes = fs::read(&path).context("read", &path)?;
    // The index file keeps its time: git trusts no entry that is as new as the index.
    let node = match sides.present.get("index") {
        Some(Node::File(file)) => {
            Node::File(FileNode { content: batch.put_bytes(&bytes)?, ..file.clone() })
        }
        _ => batch.put_small_file(&bytes, &sides.present.tree.attributes)?,
    };
    Ok(MergedIndex { node: Some(node), clashes })
}

#[derive(Default)]
struct Choices<'a> {
    /// The paths that get the incoming side's entries.
    taken: BTreeSet<&'a [u8]>,
    /// The paths that both sides staged, differently.
    clashes: Vec<PathBuf>,
}

fn choose_entries(sides: ThreeWay<&Entries>, incoming_wins: bool) -> Choices<'_> {
    let mut choices = Choices::default();
    let added = sides.incoming.keys().filter(|path| !sides.base.contains_key(*path));
    for path in sides.base.keys().chain(added) {
        let ThreeWay { base, present, incoming } = sides
            .map(|entries| Vec::from_iter(entries.get(path).into_iter().flatten().map(Staged::of)));
        if incoming == base || incoming == present {
            continue;
        }
        let is_clash = present != base;
        if is_clash {
            choices.clashes.push(OsStr::from_bytes(path).into());
        }
        if !is_clash || incoming_wins {
            choices.taken.insert(path);
        }
    }
    choices
}
