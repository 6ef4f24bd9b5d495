//! Telling from the engine's own directories that a container's layer or a volume is unchanged.
//!
//! This runs where those can be read: in retake itself if it may, and otherwise in a helper container.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use retake_os::{self as os, clock::Time, fs::FileType};
use retake_sandbox_core::ContentId;
use retake_store::{
    MAX_DEPTH,
    object::{encode, hash},
};
use retake_tree_store::{Stamp, read_attributes};
use serde::{Deserialize, Serialize};

/// A directory on the engine's machine.
#[derive(Serialize, Deserialize)]
pub(super) struct EngineDirectory {
    pub(super) path: PathBuf,
    /// The FUSE mount that a container writes to it through. The kernel holds such writes back.
    pub(super) view: Option<PathBuf>,
}

impl EngineDirectory {
    /// A value that any later change to the directory alters, other than to a directory's time. `None`
    /// if it cannot be read, or has changed too lately for that.
    pub(super) fn fingerprint(&self) -> Option<ContentId> {
        let walk = Walk { directory: self, started: os::clock::file_clock() };
        let top = os::fs::open_directory_path(&self.path).ok()?;
        if !os::filesystems::is_local(&top).ok()? {
            return None;
        }
        walk.directory(&top, Path::new("")).ok()
    }
}

struct Walk<'a> {
    directory: &'a EngineDirectory,
    started: Time,
}

impl Walk<'_> {
    /// The engine moves a directory's times whenever it reads it. Its birth tells it from another.
    fn directory(&self, directory: &File, path: &Path) -> io::Result<ContentId> {
        if path.iter().count() > MAX_DEPTH {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut attributes = read_attributes(directory, &os::fs::stat(directory, b"")?)?;
        attributes.mtime = Time::default();
        let found = directory.metadata()?;
        let mut description =
            encode(&(attributes, found.ino(), found.created()?)).map_err(io::Error::other)?;
        for name in os::fs::list(directory)? {
            let path = os::fs::join(path, &name);
            let entry = match os::fs::stat(directory, &name)?.file_type() {
                FileType::Directory => {
                    self.directory(&os::fs::open_directory(directory, &name)?, &path)?
                }
                kind => {
                    if kind == FileType::RegularFile {
                        self.write_back(os::fs::open_file(directory, &name)?, &path)?;
                    }
                    let stamp = Stamp::trusted(&os::fs::stat(directory, &name)?, self.started);
                    hash(
                        &encode(&stamp.ok_or(io::ErrorKind::ResourceBusy)?)
                            .map_err(io::Error::other)?,
                    )
                }
            };
            description.extend(name.into_iter().chain([0]).chain(entry.0));
        }
        // If its users run on, a file may have moved from here to a directory that is already walked.
        Stamp::trusted(&os::fs::stat(directory, b"")?, self.started)
            .ok_or(io::ErrorKind::ResourceBusy)?;
        Ok(hash(&description))
    }

    /// Has the kernel write out a file that is open for writing. The next write to it then moves its
    /// time, even through a mapping.
    fn write_back(&self, file: File, path: &Path) -> io::Result<()> {
        if os::data::has_writer(&file) == Some(false) {
            return Ok(());
        }
        match &self.directory.view {
            Some(view) => {
                let above =
                    os::fs::open_beneath(&File::open(view)?, path.parent().unwrap_or(path))?;
                os::fs::open_file(above, path.file_name().unwrap_or_default().as_encoded_bytes())?
                    .sync_data()
            }
            None => os::data::write_back(&file),
        }
    }
}

/// The main function in a helper container. `request` lists directories, and it prints their
/// fingerprints.
pub fn print_fingerprints(request: &Path) -> io::Result<()> {
    let directories: Vec<EngineDirectory> =
        serde_json::from_slice(request.as_os_str().as_encoded_bytes())?;
    let fingerprints: Vec<_> = directories.iter().map(EngineDirectory::fingerprint).collect();
    writeln!(io::stdout(), "{}", serde_json::to_string(&fingerprints)?)
}
