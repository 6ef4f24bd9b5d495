//! Making one regular file, or one more name of it.

use std::{fs::File, io, os::unix::ffi::OsStrExt, path::Path};

use retake_os::{self as os, Errno, fs::FileType};
use retake_sandbox_core::{IoContext, Phase, Result};
use retake_store::{
    content::{self, HashOnly},
    lock,
    tree::FileNode,
};

use super::{Builder, OpenOrigin, Target};
use crate::{
    entries::{read_attributes, was_replaced},
    scan::{cache::Stamp, unreadable::open_to_read},
    write::{
        as_written::Deviation, attributes, contents::copy_from_store, inherit, losses::Loss,
        names::creation_error,
    },
};

impl Builder<'_> {
    /// Makes the file, or a hard link to it if another of its names has been made already.
    pub(super) fn file_or_link(
        &self,
        target: &Target,
        file: &FileNode,
        full_path: &Path,
    ) -> Result<()> {
        let create = || {
            os::fs::create_file(target.parent, target.name)
                .map_err(|cause| creation_error("create", full_path, cause))
        };
        let Some(group) = self.link_groups.get(target.path.as_path()) else {
            return self.write_file(&create()?, target, file, full_path);
        };
        // Only the name is made under the lock. Writing may wait for other jobs, and one of
        // those may need the lock.
        let mut first = lock(&self.first_links[*group]);
        if let Some(first_path) = first.clone() {
            drop(first);
            if self.link(&first_path, target, full_path)? {
                return Ok(());
            }
            self.losses.add([Loss::HardLinks], full_path);
            return self.write_file(&create()?, target, file, full_path);
        }
        let out = create()?;
        *first = Some(target.actual_path.clone());
        drop(first);
        self.write_file(&out, target, file, full_path)
    }

    /// Makes `target` another name of `first`, and says whether the filesystem can do that.
    fn link(&self, first: &Path, target: &Target, full_path: &Path) -> Result<bool> {
        let name = first.file_name().unwrap_or_default();
        let parent = os::fs::open_beneath(self.root, first.parent().unwrap_or(first))
            .context("create hard link", full_path)?;
        match os::fs::create_hard_link(parent, name.as_encoded_bytes(), target.parent, target.name)
        {
            Ok(()) => Ok(true),
            Err(Errno::EPERM | Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(false),
            Err(cause) => Err(creation_error("create hard link", full_path, cause)),
        }
    }

    /// Gives the empty file `out` its flags, and what it takes over from the file it replaces.
    fn inherit(
        &self,
        out: &File,
        target: &Target,
        file: &FileNode,
        full_path: &Path,
    ) -> io::Result<Vec<Loss>> {
        if target.replaced.is_some() {
            let name = target.path.file_name().unwrap_or_default();
            match open_to_read(self.store, target.parent, name.as_bytes(), || full_path.to_owned())
            {
                // That is reported when it is to be replaced.
                Err(error) if was_replaced(&error) => {}
                replaced => {
                    return inherit::from_replaced(out, &replaced?.0, file.attributes.flags);
                }
            }
        }
        inherit::add_flags(out, file.attributes.flags)
    }

    fn write_file(
        &self,
        out: &File,
        target: &Target,
        file: &FileNode,
        full_path: &Path,
    ) -> Result<()> {
        let losses = self
            .inherit(out, target, file, full_path)
            .context("set the attributes of", full_path)?;
        self.losses.add(losses, full_path);
        if !self.copy_from_origin(out, target, file, full_path)? {
            copy_from_store(self.store, out, file, full_path)?;
        }
        let mtime = target.times.of_file(&target.path, file, target.replaced, self.role_of)?;
        let losses = attributes::set_on_new(out, &file.attributes, mtime, target.plain_owner)
            .context("set the attributes of", full_path)?;
        if !losses.is_empty() {
            let attributes = os::fs::stat(out, b"")
                .and_then(|stat| read_attributes(out, &stat))
                .context("read", full_path)?;
            if !attributes.matches(&file.attributes) {
                let path = target.path.as_path().into();
                lock(&self.deviations).push(Deviation { path, attributes });
            }
        }
        self.losses.add(losses, full_path);
        self.syncer.add(out).context("sync", full_path)
    }

    /// Copies the file from the origin, if it is unchanged there, and returns whether it did. If
    /// not, `out` is left empty.
    fn copy_from_origin(
        &self,
        out: &File,
        target: &Target,
        file: &FileNode,
        full_path: &Path,
    ) -> Result<bool> {
        let Some(OpenOrigin { origin, .. }) = &self.origin else { return Ok(false) };
        // A plain copy would fill the holes.
        if file.sparse && !origin.reflink {
            return Ok(false);
        }
        // The origin is in use, so its file may be gone or be something else by now.
        let Some(directory) = target.source else { return Ok(false) };
        let Ok(source) = os::fs::open_file(directory, target.name) else { return Ok(false) };
        let size = file.content.size;
        let action = if origin.reflink { "reflink" } else { "copy to" };
        let copied = if origin.reflink {
            os::data::clone_file(&source, out)
        } else {
            os::data::copy_file(&source, out, size).map(drop)
        };
        let stat = os::fs::stat(&source, b"").context("read the original of", full_path)?;
        self.store.report(Phase::Writing, 0, size)?;
        let mut unchanged = false;
        // A failure to copy counts only if the source is still a file.
        if stat.file_type() == FileType::RegularFile {
            copied.context(action, full_path)?;
            unchanged = target.stamp == Some(Stamp::of(&stat))
                || (os::fs::stat(out, b"").context("read", full_path)?.size == size
                    && content::ingest(out, size, &HashOnly, full_path)? == file.content);
        }
        if !unchanged {
            out.set_len(0).context("truncate", full_path)?;
        }
        Ok(unchanged)
    }
}
