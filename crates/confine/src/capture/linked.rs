//! Paths whose writes reach the machine, and which a command cannot remove there.
//!
//! A directory is a symlink in the layer, to a mount of the real one. A file, or a directory that
//! the machine lacks, is written in the layer and copied out afterwards: a mount on a file could
//! not be renamed over, which is how careful programs write.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{IoContext, Result};

use super::{
    Capture, below, in_control,
    layout::{Layout, Treatment},
    scaffold,
};

/// Where the linked directory at this position is mounted.
pub(super) fn mount_point(position: usize) -> PathBuf {
    in_control(&format!("linked-{position}"))
}

impl Capture {
    /// Copies to the machine what commands have written to the `linked` paths in the layer.
    pub fn copy_linked_out(&self) -> Result<()> {
        if self.is_inside()? {
            return Ok(());
        }
        for path in &self.reach.linked {
            copy_if_newer(&below(&self.upper(), path), path).context("write", path)?;
        }
        Ok(())
    }

    /// Lets the machine's own version of each `linked` path show. No overlay may be mounted.
    pub(super) fn link_anew(&self, layout: &Layout) -> Result<()> {
        self.copy_linked_out()?;
        for (position, path) in self.reach.linked.iter().enumerate() {
            let link = below(&self.upper(), path);
            let needs_link = path.is_dir() && layout.treatment(path) == Treatment::Layered;
            // Making it again would give the next checkpoint a changed layer to store.
            if needs_link && is_link_in(&self.upper(), path, &mount_point(position)) {
                continue;
            }
            if link.symlink_metadata().is_ok() {
                scaffold::remove(&link)?;
            }
            if needs_link && scaffold::mirror(&self.upper(), path.parent().unwrap_or(path))? {
                symlink(mount_point(position), &link).context("create symlink", &link)?;
            }
        }
        Ok(())
    }
}

/// Whether `upper` has a symlink to `target` at `path`, with only directories above it.
fn is_link_in(upper: &Path, path: &Path, target: &Path) -> bool {
    let is_directory = |above| below(upper, above).symlink_metadata().is_ok_and(|it| it.is_dir());
    path.ancestors().skip(1).all(is_directory)
        && fs::read_link(below(upper, path)).is_ok_and(|found| found == target)
}

fn copy_if_newer(from: &Path, to: &Path) -> io::Result<()> {
    let found = match from.symlink_metadata() {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(());
        }
        found => found?,
    };
    if found.is_dir() {
        if !to.is_dir() {
            fs::create_dir_all(to)?;
            fs::set_permissions(to, found.permissions())?;
        }
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_if_newer(&from.join(&name), &to.join(&name))?;
        }
        return Ok(());
    }
    let written = found.modified()?;
    let is_outdated = to.metadata().and_then(|it| it.modified()).is_ok_and(|time| time >= written);
    if !found.is_file() || is_outdated {
        return Ok(());
    }
    let copy = to.with_file_name(format!(".retake-copying-{:016x}", retake_os::random()?));
    fs::copy(from, &copy)?;
    let file = File::open(&copy)?;
    file.set_modified(written)?;
    file.sync_all()?;
    fs::rename(&copy, to)
}
