//! Recognising a directory again: by its inode where that lasts, and otherwise by what it holds.

use std::{
    fs,
    io::{BufRead, BufReader, ErrorKind as IoKind},
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Error, IoContext, Result, SavedState, text};
use retake_store::{
    ContentReader, Snapshot, Store,
    content::{HashOnly, ingest},
    tree::{FileNode, Node},
};
use serde::{Deserialize, Serialize};

use crate::entries::{is_directory, is_git_directory};

/// How many files of each side [`resembles`] looks at.
const SAMPLED_FILES: usize = 500;
/// A larger file is compared by its size alone.
const MAX_HASHED_BYTES: u64 = 1 << 20;
const HEAD_LOG: &str = ".git/logs/HEAD";

/// What tells one directory or file from another that takes its path. Device numbers are left out,
/// since they change from one boot to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    inode: u64,
    /// When it was created, since inode numbers are soon reused. Not every filesystem keeps this.
    born: Option<SystemTime>,
    /// The root of the mount that it lay in.
    #[serde(with = "text::serde_path")]
    mount: PathBuf,
}

/// What is at the path where something was.
pub enum Whereabouts {
    /// The same thing.
    Same,
    /// Nothing.
    Gone,
    /// Another directory, with nothing in it.
    Emptied,
    /// Something else, which may be a copy.
    Other,
    /// Its filesystem is no longer mounted at this mount point.
    Unmounted(PathBuf),
}

/// What is at `path`, if anything. A symlink is not followed.
fn metadata_at(path: &Path) -> Result<Option<fs::Metadata>> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(None),
        found => found.map(Some).context("read", path),
    }
}

fn is_mount_root(path: &Path) -> Result<bool> {
    match os::fs::stat_path(path) {
        Ok(stat) => Ok(stat.mount_root),
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(false),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

impl Identity {
    /// The identity of what is at `path`, if anything is there.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let Some(found) = metadata_at(path)? else { return Ok(None) };
        let mut mount = path;
        while let Some(parent) = mount.parent()
            && !is_mount_root(mount)?
        {
            mount = parent;
        }
        Ok(Some(Self { inode: found.ino(), born: found.created().ok(), mount: mount.to_owned() }))
    }

    fn describes(&self, found: &fs::Metadata) -> bool {
        found.ino() == self.inode && found.created().ok() == self.born
    }

    /// Whether this very directory is at `path`, beyond doubt.
    pub fn is_surely_at(&self, path: &Path) -> Result<bool> {
        let is_dated = self.born.is_some_and(|born| born > SystemTime::UNIX_EPOCH);
        Ok(is_dated
            && metadata_at(path)?.is_some_and(|found| found.is_dir() && self.describes(&found)))
    }

    /// Whether this very directory lies beside `path`, under another name.
    fn is_beside(&self, path: &Path) -> Result<bool> {
        // What cannot be listed is no evidence either way.
        let Some(Ok(entries)) = path.parent().map(fs::read_dir) else { return Ok(false) };
        for entry in entries {
            let entry = entry.context("read the directory above", path)?;
            if entry.ino() == self.inode && self.is_surely_at(&entry.path())? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What is now at `path`, where this was.
    pub fn look_at(&self, path: &Path) -> Result<Whereabouts> {
        let found = metadata_at(path)?;
        if found.as_ref().is_some_and(|found| self.describes(found)) {
            return Ok(Whereabouts::Same);
        }
        // `/` is exempt, since in a chroot it need not be a mount point.
        if path.starts_with(&self.mount)
            && self.mount.parent().is_some()
            && !is_mount_root(&self.mount)?
        {
            return Ok(Whereabouts::Unmounted(self.mount.clone()));
        }
        let Some(found) = found else { return Ok(Whereabouts::Gone) };
        // An empty filesystem that is mounted there is another one, not this one emptied.
        let is_emptied = found.is_dir()
            && !is_mount_root(path)?
            && fs::read_dir(path).context("read", path)?.next().is_none();
        Ok(if is_emptied { Whereabouts::Emptied } else { Whereabouts::Other })
    }
}

impl Whereabouts {
    /// What is at `path`, if all that is known of what was there is whether it was a mount.
    pub fn of_unrecorded(path: &Path, was_mount: bool) -> Result<Self> {
        if was_mount && !is_mount_root(path)? {
            return Ok(Self::Unmounted(path.to_owned()));
        }
        Ok(if metadata_at(path)?.is_some() { Self::Same } else { Self::Gone })
    }
}

/// Whether the directory `root` is what `state` was saved from, or a copy of that: most of its
/// files are the state's, down to their times, or it has most of the state's files. A fresh clone
/// or download has those too, so there must be no sign that it is one. `known` is the
/// identity of the original directory.
///
/// What git puts in every repository, and empty files, say nothing about that.
pub fn resembles(
    store: &Store,
    state: &SavedState,
    known: Option<&Identity>,
    root: &Path,
) -> Result<bool> {
    if !is_directory(root)? {
        return Ok(false);
    }
    let tree = Snapshot::root_of(store, state)?;
    let saved = saved_files(store, tree)?;
    let mut kept = 0;
    for (path, file) in &saved {
        if has_content(&root.join(path), file)? {
            kept += 1;
        }
    }
    let present = present_files(root)?;
    let mut untouched = 0;
    for (path, found) in &present {
        if let Some(Node::File(file)) = store.lookup(tree, path)? {
            let time = file.attributes.mtime;
            let is_same_time =
                (time.seconds, i64::from(time.nanos)) == (found.mtime(), found.mtime_nsec());
            if is_same_time && file.content.size == found.len() {
                untouched += 1;
            }
        }
    }
    let has_nothing_to_tell_by =
        saved.is_empty() && fs::read_dir(root).context("read", root)?.next().is_none();
    if has_nothing_to_tell_by || 2 * untouched > present.len() {
        return Ok(true);
    }
    // The original was moved aside, so this is another directory.
    if let Some(known) = known
        && known.is_beside(root)?
    {
        return Ok(false);
    }
    Ok(2 * kept > saved.len() && !is_another_clone(store, tree, root)?)
}

/// The first line of git's log of `HEAD` tells how and when a repository began.
fn is_another_clone(store: &Store, tree: ContentId, root: &Path) -> Result<bool> {
    let path = root.join(HEAD_LOG);
    let (Some(Node::File(saved)), Ok(present)) =
        (store.lookup(tree, HEAD_LOG)?, fs::File::open(&path))
    else {
        return Ok(false);
    };
    let first_line = |log: &mut dyn BufRead| {
        let mut line = Vec::new();
        log.read_until(b'\n', &mut line).context("read", &path).map(|_| line)
    };
    let saved = first_line(&mut ContentReader::new(store, saved.content))?;
    Ok(saved != first_line(&mut BufReader::new(present))?)
}

/// The files nearest the top, which are a project's own rather than its dependencies'.
fn saved_files(store: &Store, root: ContentId) -> Result<Vec<(PathBuf, FileNode)>> {
    let mut pending = std::collections::VecDeque::from([(PathBuf::new(), root)]);
    let mut files = Vec::new();
    while files.len() < SAMPLED_FILES
        && let Some((directory, id)) = pending.pop_front()
    {
        for entry in store.view(id)?.entries() {
            let (name, node) = entry?;
            let path = os::fs::join(&directory, name);
            match node {
                _ if files.len() == SAMPLED_FILES => break,
                Node::Directory(id) if !is_git_directory(&path) => pending.push_back((path, id)),
                Node::File(file) if file.content.size > 0 => files.push((path, file)),
                _ => {}
            }
        }
    }
    Ok(files)
}

/// A sample of the files on disk, nearest the top first. What cannot be read is no evidence either
/// way.
fn present_files(root: &Path) -> Result<Vec<(PathBuf, fs::Metadata)>> {
    let mut pending = std::collections::VecDeque::from([PathBuf::new()]);
    let mut files = Vec::new();
    while files.len() < SAMPLED_FILES
        && let Some(directory) = pending.pop_front()
    {
        let Ok(entries) = fs::read_dir(root.join(&directory)) else { continue };
        for entry in entries.take(SAMPLED_FILES) {
            let entry = entry.context("read", root.join(&directory))?;
            let path = directory.join(entry.file_name());
            match entry.metadata() {
                Ok(found) if found.is_dir() && !is_git_directory(&path) => pending.push_back(path),
                Ok(found) if found.is_file() && found.len() > 0 => files.push((path, found)),
                _ => {}
            }
        }
    }
    Ok(files)
}

fn has_content(path: &Path, saved: &FileNode) -> Result<bool> {
    let size = saved.content.size;
    if !path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == size) {
        return Ok(false);
    }
    if size > MAX_HASHED_BYTES {
        return Ok(true);
    }
    let Ok(file) = fs::File::open(path) else { return Ok(false) };
    Ok(ingest(&file, size, &HashOnly, path)? == saved.content)
}
