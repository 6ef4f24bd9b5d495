//! The files that git and jj have only while they work: locks, unfinished objects, sockets.
//!
//! They belong to a process, not to the repository. Scans pass over them, so they are neither
//! saved nor replaced. A name alone makes no file transient: it must also lie where git puts it.

use std::{
    fs::File,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Result, SavedState};
use retake_store::{Edits, Links, Snapshot, Store, tree::Node};

use super::layout::{is_jj_directory, is_repository};
use crate::{Selection, entries::is_git_directory};

/// The directories of a repository in which every `*.lock` is git's. No ref may have such a name.
const LOCKING_DIRECTORIES: [&[u8]; 7] =
    [b"objects", b"refs", b"reftable", b"logs", b"rebase-merge", b"rebase-apply", b"sequencer"];

/// How the names begin that git locks at the top of a repository, besides those in capitals.
const LOCKED_AT_THE_TOP: [&[u8]; 6] =
    [b"index", b"next-index-", b"config", b"packed-refs", b"shallow", b"gc."];

/// How the names of other transient entries begin, by the directory that they lie in or below.
const AT_THE_TOP: [&[u8]; 6] = [
    b"gc.pid",
    b"packed-refs.new",
    b"shallow_",
    b"sharedindex_",
    b"index.stash.",
    b"fsmonitor--daemon",
];
const IN_OBJECTS: [&[u8]; 5] = [b"tmp_", b".tmp", b"incoming-", b"packs_", b"bitmap-ref-tips_"];
const IN_REFTABLE: [&[u8]; 2] = [b"tmp_", b"0x"];
const IN_INFO: [&[u8]; 2] = [b"refs_", b"sparse-checkout.lock"];

fn starts_with_any(name: &[u8], prefixes: &[&[u8]]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Rules out nearly every name at no cost.
fn may_be_transient(name: &[u8]) -> bool {
    name.ends_with(b"lock")
        || name == b"tmp"
        || starts_with_any(name, &AT_THE_TOP)
        || starts_with_any(name, &IN_OBJECTS)
        || starts_with_any(name, &IN_REFTABLE)
        || starts_with_any(name, &IN_INFO)
}

/// Whether the entry `name` is transient if it lies at `parent` in a git directory.
fn is_transient_in_git(parent: &Path, name: &[u8]) -> bool {
    let locked = name.strip_suffix(b".lock");
    let Some(directory) = parent.iter().next().map(OsStrExt::as_bytes) else {
        let is_gits = |locked: &[u8]| {
            starts_with_any(locked, &LOCKED_AT_THE_TOP)
                || locked.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
        };
        return locked.is_some_and(is_gits) || starts_with_any(name, &AT_THE_TOP);
    };
    if locked.is_some() && LOCKING_DIRECTORIES.contains(&directory) {
        return true;
    }
    match directory {
        b"objects" => starts_with_any(name, &IN_OBJECTS),
        b"reftable" => {
            let is_table = name.ends_with(b".ref") || name.ends_with(b".log");
            starts_with_any(name, &IN_REFTABLE) && !is_table
        }
        b"info" => starts_with_any(name, &IN_INFO),
        b"lfs" => parent == "lfs" && name == b"tmp",
        _ => false,
    }
}

/// Whether the entry `name` is transient if it lies at `parent` in a `.jj`.
fn is_transient_in_jj(parent: &Path, name: &[u8]) -> bool {
    // That is a git directory, where `lock` may be a branch.
    !parent.starts_with("repo/store/git")
        && (name == b"lock" || name.ends_with(b".lock") || name.starts_with(b".tmp"))
}

/// Whether the entry `name` of the directory `parent` is transient. `is_repository` is asked
/// about directories whose name does not tell, each with how far above `parent` it is.
fn is_transient(parent: &Path, name: &[u8], is_repository: impl Fn(&Path, usize) -> bool) -> bool {
    if !may_be_transient(name) {
        return false;
    }
    parent.ancestors().enumerate().any(|(height, directory)| {
        let inside = parent.strip_prefix(directory).unwrap_or(parent);
        if is_jj_directory(directory) {
            is_transient_in_jj(inside, name)
        } else if is_git_directory(directory) {
            is_transient_in_git(inside, name) || (height == 0 && name.ends_with(b".lock"))
        } else {
            is_transient_in_git(inside, name) && is_repository(directory, height)
        }
    })
}

/// Whether the entry `name` of the open `directory`, whose path is `path`, is transient.
pub(crate) fn is_transient_entry(directory: &File, path: &Path, name: &[u8]) -> bool {
    is_transient(path, name, |_, height| {
        let way_up = b"../".repeat(height);
        is_repository(|name| os::fs::stat(directory, &[&way_up, name].concat()).is_ok())
    })
}

/// The snapshot of a saved state, for filling a new directory.
pub(crate) fn snapshot_to_write_out(store: &Store, state: &SavedState) -> Result<Snapshot> {
    without_transient_files(store, &Snapshot::of_state(store, state)?, None, Selection::default())
}

/// `snapshot` without transient files. A scan of a directory has none, but a state from an
/// older retake or from an archive may.
///
/// What it has in common with the tree `other`, and what is not selected, is not looked at.
pub fn without_transient_files(
    store: &Store,
    snapshot: &Snapshot,
    other: Option<ContentId>,
    selection: Selection,
) -> Result<Snapshot> {
    if other == Some(snapshot.root) {
        return Ok(snapshot.clone());
    }
    let mut search = Search { store, selection, repositories: Vec::new(), removals: Edits::new() };
    search.directory(Path::new(""), snapshot.root, other.map(Node::Directory).as_ref())?;
    let removals = search.removals;
    if removals.is_empty() {
        return Ok(snapshot.clone());
    }
    let remains = |path: &&PathBuf| !path.ancestors().any(|path| removals.contains_key(path));
    let groups = snapshot.links.groups().iter();
    Ok(Snapshot {
        root: store.batch()?.edit(snapshot.root, &removals)?,
        links: Links::new(groups.map(|group| group.iter().filter(remains).cloned().collect())),
    })
}

struct Search<'a> {
    store: &'a Store,
    selection: Selection<'a>,
    repositories: Vec<PathBuf>,
    removals: Edits,
}

impl Search<'_> {
    fn directory(&mut self, path: &Path, id: ContentId, other: Option<&Node>) -> Result<()> {
        let tree = self.store.view(id)?;
        let other = self.store.view_or_empty(other)?;
        if is_repository(|name| tree.has(name)) {
            self.repositories.push(path.to_owned());
        }
        for (name, node, other) in tree.differences(&other)? {
            if matches!(node, None | Some(Node::LeftOut(_))) {
                continue;
            }
            let is_known = |path: &Path, _| self.repositories.iter().any(|known| known == path);
            if is_transient(path, name, is_known) {
                self.removals.insert(os::fs::join(path, name), None);
            } else if let Some(Node::Directory(id)) = node {
                let path = os::fs::join(path, name);
                if self.selection.reaches(&path) {
                    self.directory(&path, id, other.as_ref())?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_transient_path(path: &str) -> bool {
        let path = Path::new(path);
        let is_repository = |directory: &Path, _| directory == "bare";
        is_transient(path.parent().unwrap(), path.file_name().unwrap().as_bytes(), is_repository)
    }

    #[test]
    fn locks_and_unfinished_objects_are_transient_where_git_and_jj_put_them() {
        for path in [
            ".git/index.lock",
            ".git/refs/heads/main.lock",
            "sub/.git/objects/pack/tmp_pack_1",
            "bare/HEAD.lock",
            ".jj/working_copy/working_copy.lock",
        ] {
            assert!(is_transient_path(path), "{path}");
        }
    }

    #[test]
    fn a_users_file_with_such_a_name_is_not() {
        for path in [
            "Cargo.lock",
            "objects/tmp_1",
            "bare/yarn.lock",
            ".git/hooks/deploy.lock",
            ".git/reftable/0x01-0x01-ab.ref",
            ".jj/repo/store/git/refs/heads/lock",
        ] {
            assert!(!is_transient_path(path), "{path}");
        }
    }
}
