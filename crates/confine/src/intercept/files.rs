//! Removing, renaming and creating a file whose path is covered by a symlink to its sandbox.
//!
//! The kernel refuses these, since the symlink is a mount. They are done to the sandbox's file. It
//! refuses to remove a cache that has a layer for the same reason, so that is done here too.

use std::{
    ffi::c_long,
    fs::{self, File},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use nix::errno::Errno;
use retake_os::{self as os, from_rustix, remove::Obstacle};
use retake_sandbox_core::text;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use serde::{Deserialize, Serialize};

use super::{
    Diversions,
    calls::{Answer, Call, errno},
};

pub(super) const RENAMING_AND_REMOVING_CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    libc::SYS_unlinkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    RENAME_AT,
    libc::SYS_renameat2,
];
/// Each with the position of its flags.
pub(super) const OPENING_CALLS: &[(c_long, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
    (libc::SYS_openat, 2),
];
/// libc does not name it on every architecture.
const RENAME_AT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const CURRENT_DIRECTORY: u64 = libc::AT_FDCWD as u64;

/// A file that has a sandbox of its own.
#[derive(Serialize, Deserialize)]
pub struct DivertedFile {
    /// Where the command expects it.
    #[serde(with = "text::serde_path")]
    pub original: PathBuf,
    /// Where it is.
    #[serde(with = "text::serde_path")]
    pub sandbox: PathBuf,
}

/// A cache directory with a layer mounted on it, by its path in the sandbox.
#[derive(Serialize, Deserialize)]
pub struct LayeredCache(#[serde(with = "text::serde_path")] pub PathBuf);

/// A path that a call names: the directory that it starts from, and its place in memory.
#[derive(Clone, Copy)]
struct Named(u64, u64);

pub(super) fn decide(call: &Call, diversions: &Diversions) -> Result<Answer, Errno> {
    let files = Files { call, diversions };
    let [first, second, third, fourth, fifth, _] = call.arguments;
    match call.number {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => files.remove(Named(CURRENT_DIRECTORY, first)),
        libc::SYS_unlinkat if third as i32 == 0 => files.remove(Named(first, second)),
        libc::SYS_unlinkat => files.remove_directory(Named(first, second)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rmdir => files.remove_directory(Named(CURRENT_DIRECTORY, first)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => {
            files.rename(Named(CURRENT_DIRECTORY, first), Named(CURRENT_DIRECTORY, second), 0)
        }
        RENAME_AT => files.rename(Named(first, second), Named(third, fourth), 0),
        libc::SYS_renameat2 => {
            files.rename(Named(first, second), Named(third, fourth), fifth as u32)
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => files.create(Named(CURRENT_DIRECTORY, first), second as i32, third),
        libc::SYS_openat => files.create(Named(first, second), third as i32, fourth),
        _ => Ok(Answer::GoOn),
    }
}

struct Files<'a> {
    call: &'a Call<'a>,
    diversions: &'a Diversions,
}

/// An entry as the command sees it.
struct Entry {
    directory: File,
    name: PathBuf,
}

impl Entry {
    fn path(&self) -> PathBuf {
        os::fs::path_through(&self.directory).join(&self.name)
    }

    fn identity(&self) -> Option<(u64, u64, &Path)> {
        let directory = self.directory.metadata().ok()?;
        Some((directory.dev(), directory.ino(), &self.name))
    }
}

impl Files<'_> {
    /// Looks `path` up with the command's mounts. A relative one starts at its descriptor `start`.
    fn entry(&self, start: u64, path: &Path) -> Result<Entry, Errno> {
        let caller = self.call.caller();
        let (start, resolve) = match start as i32 {
            _ if path.is_absolute() => (caller.root_directory(), ResolveFlags::IN_ROOT),
            libc::AT_FDCWD => (caller.working_directory(), ResolveFlags::empty()),
            number => (caller.directory().join(format!("fd/{number}")), ResolveFlags::empty()),
        };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let start = rustix::fs::open(start, flags, Mode::empty()).map_err(from_rustix)?;
        let parent = Path::new(".").join(path.parent().ok_or(Errno::EINVAL)?);
        let directory = openat2(start, parent, flags, Mode::empty(), resolve);
        let name = path.file_name().ok_or(Errno::EINVAL)?.into();
        Ok(Entry { directory: directory.map_err(from_rustix)?.into(), name })
    }

    /// The sandbox of the file that is named, if it has one.
    fn sandbox_of(&self, Named(start, address): Named) -> Result<Option<&Path>, Errno> {
        let path = self.call.read_path(address)?;
        for DivertedFile { original, sandbox } in &self.diversions.files {
            if original.file_name() == path.file_name()
                && let Ok(named) = self.entry(start, &path)
                && let Ok(covered) = self.entry(start, original)
                && named.identity() == covered.identity()
            {
                self.call.require_waiting()?;
                return Ok(Some(sandbox));
            }
        }
        Ok(None)
    }

    fn remove(&self, named: Named) -> Result<Answer, Errno> {
        let Some(sandbox) = self.sandbox_of(named)? else { return Ok(Answer::GoOn) };
        fs::remove_file(sandbox).map_err(errno)?;
        Ok(Answer::Done(0))
    }

    /// The cache that is named, if it has a layer: as the command sees it, and in the sandbox.
    fn cache_at(&self, Named(start, address): Named) -> Option<(Entry, Entry)> {
        let path = self.call.read_path(address).ok()?;
        self.diversions.caches.iter().find_map(|LayeredCache(cache)| {
            let name = cache.file_name().filter(|name| Some(*name) == path.file_name())?;
            let named = self.entry(start, &path).ok()?;
            let own = Entry { directory: File::open(cache.parent()?).ok()?, name: name.into() };
            let is_mounted = os::fs::stat_path(&named.path()).ok()?.mount_root;
            (is_mounted && named.identity() == own.identity()).then_some((named, own))
        })
    }

    /// Outside the command's namespace the directory is no mount point. Removing it there unmounts it.
    fn remove_directory(&self, named: Named) -> Result<Answer, Errno> {
        // What is no such cache, or cannot be told, is the kernel's to decide.
        let Some((seen, own)) = self.cache_at(named) else { return Ok(Answer::GoOn) };
        if fs::read_dir(seen.path()).map_err(errno)?.next().is_some() {
            return Err(Errno::ENOTEMPTY);
        }
        self.call.require_waiting()?;
        // It still holds the marks of what was deleted.
        match os::remove::tree(&own.directory, own.name.as_os_str().as_encoded_bytes(), &own.name) {
            Ok(()) => Ok(Answer::Done(0)),
            Err(Obstacle::Mount(_)) => Err(Errno::EBUSY),
            Err(Obstacle::Refusal(_, cause)) => Err(errno(cause)),
        }
    }

    /// Only a creation that must be the first is stopped. Any other follows the symlink.
    fn create(&self, named: Named, flags: i32, mode: u64) -> Result<Answer, Errno> {
        let Some(sandbox) = self.sandbox_of(named)? else { return Ok(Answer::GoOn) };
        let access = flags & libc::O_ACCMODE;
        let file = File::options()
            .read(access != libc::O_WRONLY)
            .write(access != libc::O_RDONLY)
            .custom_flags(flags)
            .mode(mode as u32 & !self.call.status("Umask", 0, 8)?)
            .open(sandbox);
        self.call.give_descriptor(file.map_err(errno)?, flags).map(Answer::Done)
    }

    fn rename(&self, from: Named, to: Named, flags: u32) -> Result<Answer, Errno> {
        let (from_sandbox, to_sandbox) = (self.sandbox_of(from)?, self.sandbox_of(to)?);
        if from_sandbox == to_sandbox {
            return Ok(Answer::GoOn);
        }
        // This process is not bound by the command's limits, and must not act beyond them.
        if !self.diversions.may_move_files || !os::user::is(self.call.user()?) {
            // `mv` answers the first by copying. It would copy the symlink itself in the second case.
            return Err(if from_sandbox.is_none() { Errno::EXDEV } else { Errno::EBUSY });
        }
        let place = |Named(start, address), sandbox: Option<&Path>| match sandbox {
            Some(sandbox) => Ok(Entry {
                directory: File::open(sandbox.parent().ok_or(Errno::EINVAL)?).map_err(errno)?,
                name: sandbox.file_name().ok_or(Errno::EINVAL)?.into(),
            }),
            None => self.entry(start, &self.call.read_path(address)?),
        };
        let (from, to) = (place(from, from_sandbox)?, place(to, to_sandbox)?);
        match flags {
            libc::RENAME_NOREPLACE if to.path().symlink_metadata().is_ok() => Err(Errno::EEXIST),
            0 | libc::RENAME_NOREPLACE => move_file(&from.path(), &to.path()),
            _ => Err(Errno::EINVAL),
        }
    }
}

/// The two lie in different mounts, so the file is copied. Its new name appears when it is whole.
fn move_file(from: &Path, to: &Path) -> Result<Answer, Errno> {
    if !from.symlink_metadata().map_err(errno)?.is_file() {
        return Err(Errno::EXDEV);
    }
    let copy = to.with_file_name(format!(".retake-moving-{:016x}", os::random().map_err(errno)?));
    if let Err(error) = fs::copy(from, &copy).and_then(|_| fs::rename(&copy, to)) {
        if copy.exists() {
            fs::remove_file(&copy).map_err(errno)?;
        }
        return Err(errno(error));
    }
    fs::remove_file(from).map_err(errno)?;
    Ok(Answer::Done(0))
}
