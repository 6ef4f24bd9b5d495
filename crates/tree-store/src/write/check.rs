//! Making sure that what is about to be replaced is saved, and not in use.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rayon::prelude::*;
use retake_os::{self as os, Errno, fs::FileType, process::Holder};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{
    Store,
    content::{self, HashOnly},
    database::SIDECAR_SUFFIXES,
    lock,
    tree::{Attributes, FileNode, Node},
};

use super::method::{foreign_directory, refuse_protected, takes_renames};
use crate::{
    entries::{is_own, was_replaced},
    own_names::is_temporary_name,
    repositories::is_transient_entry,
    scan::{leaf::is_database, unreadable::open_to_read},
};

pub(super) fn changed_meanwhile(path: &Path) -> Error {
    let message = format!("{} changed after it was saved", text::path(path));
    Error::new(ErrorKind::Busy, message)
        .with_path(path)
        .with_hint("Stop the program that is writing there, then try again.")
}

/// The error for failing to `action` the entry at `path`, which was there when it was saved.
pub(super) fn access_error(action: &str, path: &Path, cause: io::Error) -> Error {
    if was_replaced(&cause) { changed_meanwhile(path) } else { Error::io(action, path, cause) }
}

/// A digest of an entry and all below it that any write changes, and a rename does not.
pub(super) fn fingerprint(parent: &File, name: &[u8]) -> io::Result<u64> {
    let stat = os::fs::stat(parent, name)?;
    let mut hasher = DefaultHasher::new();
    (stat.mode, stat.mount_root).hash(&mut hasher);
    if stat.file_type() == FileType::Directory {
        let directory = os::fs::open_directory(parent, name)?;
        for name in os::fs::list(&directory)? {
            (fingerprint(&directory, &name)?, name).hash(&mut hasher);
        }
    } else {
        (stat.size, stat.mtime.seconds, stat.mtime.nanos).hash(&mut hasher);
    }
    Ok(hasher.finish())
}

/// Whether a lookup found nothing, perhaps since the filesystem allows no such name.
fn is_absent(error: &io::Error) -> bool {
    matches!(os::errno_of(error), Some(Errno::ENOENT | Errno::EILSEQ | Errno::EINVAL))
}

/// Compares entries on disk with their saved versions.
pub(super) struct Checker<'a> {
    store: &'a Store,
    /// The SQLite databases that it came across: device and inode, and the path for messages.
    databases: Mutex<Vec<DatabaseFile>>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, databases: Mutex::default() }
    }

    /// Fails unless `name` is exactly `node`, and the store can give `node` back.
    pub(super) fn verify(
        &self,
        parent: &File,
        name: &[u8],
        node: &Node,
        path: &Path,
    ) -> Result<()> {
        let failed = |cause| access_error("read", path, cause);
        let stat = os::fs::stat(parent, name).map_err(failed)?;
        refuse_protected(&stat, path)?;
        let same = match (node, stat.file_type()) {
            _ if stat.mount_root => false,
            (Node::File(saved), FileType::RegularFile) => {
                let (file, attributes) =
                    open_to_read(self.store, parent, name, || path.to_owned()).map_err(failed)?;
                let attributes = match attributes {
                    Some(attributes) => attributes,
                    None => Attributes::new(&stat, os::xattr::all(&file).map_err(failed)?),
                };
                attributes.matches(&saved.attributes)
                    && self.verify_content(&file, stat.size, saved, path)?
            }
            (Node::Symlink { target, .. }, FileType::Symlink) => {
                os::fs::read_symlink(parent, name).context("read", path)? == *target
            }
            (Node::Directory(id), FileType::Directory) => {
                let tree = self.store.tree(*id)?;
                let directory = os::fs::open_directory(parent, name).map_err(failed)?;
                if !tree.entries.is_empty() && !is_own(&stat) && !takes_renames(&directory, path)? {
                    // Found out later, this would leave a directory that nobody can clear.
                    return Err(foreign_directory("empty", path));
                }
                tree.entries.par_iter().try_for_each(|entry| {
                    let path = os::fs::join(path, &entry.name);
                    self.note_database(&directory, &entry.name, &path)?;
                    self.verify(&directory, &entry.name, &entry.node, &path)
                })?;
                let names = os::fs::list(&directory).map_err(failed)?;
                names.iter().all(|name| {
                    tree.get(name).is_some()
                        || is_temporary_name(name)
                        || is_transient_entry(&directory, path, name)
                })
            }
            _ => false,
        };
        if same { Ok(()) } else { Err(changed_meanwhile(path)) }
    }

    fn verify_content(
        &self,
        file: &File,
        size: u64,
        saved: &FileNode,
        path: &Path,
    ) -> Result<bool> {
        if size != saved.content.size
            || content::ingest(file, size, &HashOnly, path)? != saved.content
        {
            return Ok(false);
        }
        self.store.stream(saved.content, &mut |_, _| Ok(())).map_err(|error| {
            error
                .with_context(format!("the saved copy of {} is damaged", text::path(path)))
                .with_hint("Try again: the file will be saved afresh.")
        })?;
        Ok(true)
    }

    /// Remembers the SQLite database that `name` is, or is a sidecar file of.
    pub(super) fn note_database(&self, parent: &File, name: &[u8], path: &Path) -> Result<()> {
        let main = SIDECAR_SUFFIXES
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix.as_bytes()))
            .unwrap_or(name);
        let stat = match os::fs::stat(parent, main) {
            Err(error) if is_absent(&error) => return Ok(()),
            stat => stat.context("read", path)?,
        };
        if stat.file_type() == FileType::RegularFile
            && open_to_read(self.store, parent, main, || path.to_owned())
                .and_then(|(file, _)| is_database(&file, stat.size))
                .context("read", path)?
        {
            lock(&self.databases)
                .push(DatabaseFile { identity: stat.identity, path: path.to_owned() });
        }
        Ok(())
    }

    /// Fails if a process has one of the noted databases open. It would go on using the
    /// replaced file, or pair the new one with an old journal.
    pub(super) fn refuse_open_databases(self) -> Result<()> {
        refuse_open_databases(&lock(&self.databases))
    }
}

/// A SQLite database that is about to be replaced.
pub struct DatabaseFile {
    /// Its device and inode numbers.
    pub identity: (u64, u64),
    /// What messages call it.
    pub path: PathBuf,
}

/// Fails if a process has one of these files open.
pub fn refuse_open_databases(databases: &[DatabaseFile]) -> Result<()> {
    let identities: Vec<_> = databases.iter().map(|database| database.identity).collect();
    if identities.is_empty() {
        return Ok(());
    }
    let Some(Holder { file, id, program }) =
        os::process::find_holder(&identities).context("read", os::process::TABLE)?
    else {
        return Ok(());
    };
    let path = &databases[file].path;
    let message = format!(
        "{} belongs to a SQLite database that {program} (process {id}) has open",
        text::path(path)
    );
    Err(Error::new(ErrorKind::Busy, message)
        .with_path(path)
        .with_hint("Stop that program, then try again."))
}
