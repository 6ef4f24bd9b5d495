//! Preparing the upper tree for the overlays. No overlay may be mounted meanwhile.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, chown},
    },
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

use retake_os::{self as os, remove::Obstacle};
use retake_sandbox_core::{Error, IoContext, Result};

use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::{Capture, below};

/// Gives `upper` a copy of `directory` and of those above it. Says whether that was possible, which
/// it is not if a command has removed or replaced one of them, or if the machine has just lost it,
/// as it does the mount point of a container that is removed.
pub(super) fn mirror(upper: &Path, directory: &Path) -> Result<bool> {
    let mut lacking = Vec::new();
    for original in directory.ancestors() {
        match below(upper, original).symlink_metadata() {
            Ok(found) if found.is_dir() => break,
            Err(error) if error.kind() == io::ErrorKind::NotFound => lacking.push(original),
            Err(error) if error.kind() != io::ErrorKind::NotADirectory => {
                return Err(Error::io("read", below(upper, original), error));
            }
            _ => return Ok(false),
        }
    }
    for original in lacking.iter().rev() {
        let copy = below(upper, original);
        fs::create_dir(&copy).context("create directory", &copy)?;
    }
    let mut is_there = true;
    for original in lacking {
        let copy = below(upper, original);
        match copy_attributes(original, &copy) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                remove(&copy)?;
                is_there = false;
            }
            copied => copied.context("set the attributes of", &copy)?,
        }
    }
    Ok(is_there)
}

impl Capture {
    /// Has a new layer hide these absolute `paths`, so that what is then written to them lies in the
    /// layer, even if the machine has the same. Those in no directory of the machine's are left out.
    pub fn blank_out(&self, paths: &[PathBuf]) -> Result<()> {
        let upper = self.upper();
        let is_directory = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let mut directories = BTreeSet::new();
        for path in paths {
            let above = || path.ancestors().skip(1);
            if !above().all(|directory| directories.contains(directory) || is_directory(directory))
            {
                continue;
            }
            directories.extend(above());
            let mark = below(&upper, path);
            fs::create_dir_all(mark.parent().unwrap_or(&upper))
                .and_then(|()| {
                    Ok(mknodat(CWD, &mark, FileType::CharacterDevice, Mode::empty(), 0)?)
                })
                .context("create", &mark)?;
        }
        // A read-only directory takes no entries, so the modes come last.
        for original in directories.into_iter().rev() {
            let copy = below(&upper, original);
            copy_attributes(original, &copy).context("set the attributes of", &copy)?;
        }
        Ok(())
    }
}

/// An overlay's root has the attributes of its upper directory.
pub(super) fn copy_attributes(original: &Path, copy: &Path) -> io::Result<()> {
    let found = original.metadata()?;
    let present = copy.metadata()?;
    let mut mode = found.mode() & 0o7777;
    // Setting what it has already would outdate the stat cache of the layer.
    if crate::namespaces::is_privileged() {
        if (present.uid(), present.gid()) != (found.uid(), found.gid()) {
            chown(copy, Some(found.uid()), Some(found.gid()))?;
        }
    } else if !os::user::is(found.uid()) {
        mode |= 0o700;
    }
    if present.mode() & 0o7777 != mode {
        fs::set_permissions(copy, Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// A directory that has left its place, and is being removed. Dropping this waits for that.
pub(super) struct Removal(Option<JoinHandle<Result<()>>>);

impl Removal {
    /// Frees the name `path` at once, so that a command need not wait to start.
    pub(super) fn start(path: &Path) -> Result<Self> {
        let aside = path.with_extension("old");
        remove(&aside)?;
        match fs::rename(path, &aside) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self(None)),
            renamed => renamed.context("rename", path)?,
        }
        let thread = thread::Builder::new().spawn(move || remove(&aside));
        Ok(Self(Some(thread.context("start", "a thread")?)))
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        // What stays is removed by the next one, which reports why that fails.
        self.0.take().map(JoinHandle::join);
    }
}

/// Removes whatever is at `path`.
pub(super) fn remove(path: &Path) -> Result<()> {
    let parent = File::open(path.parent().unwrap_or(path)).context("remove", path)?;
    let name = path.file_name().unwrap_or_default().as_bytes();
    os::remove::tree(&parent, name, path).map_err(|obstacle| match obstacle {
        Obstacle::Refusal(path, cause) => Error::io("remove", path, cause),
        Obstacle::Mount(path) => Error::io("remove", path, io::ErrorKind::ResourceBusy),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_that_the_machine_has_lost_leaves_no_copy() {
        let (machine, upper) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        assert!(!mirror(upper.path(), &machine.path().join("gone/merged")).unwrap());
        assert_eq!(fs::read_dir(below(upper.path(), machine.path())).unwrap().count(), 0);
    }
}
