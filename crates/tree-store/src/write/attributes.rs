//! Setting owner, extended attributes, time and mode.

use std::{fs::File, io, path::Path};

use retake_os::{
    self as os, Errno,
    fs::{FileType, Stat},
};
use retake_sandbox_core::IoContext;
use retake_store::tree::{Attributes, Time};

use super::losses::Loss;

const SETUID: u32 = 0o4000;
const SETGID: u32 = 0o2000;

/// Gives an open file or directory `attributes`, and `mtime` if there is one. Returns what this
/// user may not set, or the filesystem does not store.
///
/// The order matters: changing the owner clears setuid bits and file capabilities, and
/// the final mode may forbid the other steps.
pub(super) fn set(
    file: &File,
    attributes: &Attributes,
    mtime: Option<Time>,
) -> io::Result<Vec<Loss>> {
    let stat = os::fs::stat(file, b"")?;
    let mut losses = Vec::new();
    let mut mode = attributes.permissions();
    if (stat.uid, stat.gid) != attributes.owner {
        set_owner(attributes.owner, |uid, gid| os::fs::set_owner(file, uid, gid))?;
        let Stat { uid, gid, .. } = os::fs::stat(file, b"")?;
        let (wanted_uid, wanted_gid) = attributes.owner;
        if (uid, gid) != attributes.owner {
            losses.push(Loss::Owner);
        }
        // A program must not come to run with the rights of someone it never belonged to.
        if stat.file_type() == FileType::RegularFile {
            if uid != wanted_uid {
                mode &= !SETUID;
            }
            if gid != wanted_gid {
                mode &= !SETGID;
            }
        }
    }

    // A new entry may have inherited an ACL from its directory.
    let present = os::xattr::all(file)?;
    let wanted = &attributes.xattrs;
    for stale in present.iter().filter(|old| wanted.iter().all(|new| new.name != old.name)) {
        losses.extend(set_xattr(file, &stale.name, None)?);
    }
    // ACLs go last, since one may take away the permission that the others need.
    let (acls, others): (Vec<_>, Vec<_>) = wanted
        .iter()
        .filter(|new| !present.contains(new))
        .partition(|new| new.name.starts_with(b"system."));
    for xattr in others.iter().chain(&acls) {
        losses.extend(set_xattr(file, &xattr.name, Some(&xattr.value))?);
    }

    losses.extend(set_time_and_mode(file, mtime, mode)?);
    Ok(losses)
}

/// Gives the directory at `path` as much of `attributes` as this user may set.
pub(crate) fn set_root_attributes(
    path: &Path,
    attributes: &Attributes,
) -> retake_sandbox_core::Result<()> {
    let directory = File::open(path).context("open", path)?;
    set(&directory, attributes, Some(attributes.mtime))
        .map(drop)
        .context("set the attributes of", path)
}

fn set_time_and_mode(file: &File, mtime: Option<Time>, mode: u32) -> io::Result<Option<Loss>> {
    if let Some(mtime) = mtime {
        // A file of someone else's keeps the time at which it was written.
        if_allowed(os::fs::set_mtime(file, mtime))?;
    }
    if_allowed(os::fs::set_mode(file, mode))?;
    // Some filesystems agree to any mode, and store none.
    let stored = os::fs::stat(file, b"")?.mode & 0o7777;
    Ok(if stored == mode { None } else { Some(Loss::Mode) })
}

/// Lets the owner add and remove entries of `directory`. The caller sets its mode again afterwards.
pub(super) fn open_to_owner(directory: &File) -> io::Result<()> {
    let mode = os::fs::stat(directory, b"")?.mode & 0o7777;
    if mode & 0o700 != 0o700 {
        os::fs::set_mode(directory, mode | 0o700)?;
    }
    Ok(())
}

/// Passes over a refusal, which leaves the attribute as it was.
fn if_allowed(outcome: Result<(), Errno>) -> io::Result<()> {
    match outcome {
        Err(Errno::EPERM | Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// The owner that entries get in a directory which was just made, if they get no ACL there.
pub(super) fn plain_owner(directory: &File) -> io::Result<Option<(u32, u32)>> {
    let stat = os::fs::stat(directory, b"")?;
    let has_xattrs = !os::xattr::all(directory)?.is_empty();
    Ok(if has_xattrs { None } else { Some((stat.uid, stat.gid)) })
}

/// [`set`] for a new file, in a directory with this [`plain_owner`].
pub(super) fn set_on_new(
    file: &File,
    attributes: &Attributes,
    mtime: Time,
    owner: Option<(u32, u32)>,
) -> io::Result<Vec<Loss>> {
    if owner != Some(attributes.owner) || !attributes.xattrs.is_empty() {
        return set(file, attributes, Some(mtime));
    }
    Ok(Vec::from_iter(set_time_and_mode(file, Some(mtime), attributes.permissions())?))
}

/// Gives a symlink its owner and time.
pub(super) fn set_on_symlink(
    directory: &File,
    name: &[u8],
    owner: (u32, u32),
    mtime: Time,
) -> io::Result<Option<Loss>> {
    set_owner(owner, |uid, gid| os::fs::set_symlink_owner(directory, name, uid, gid))?;
    if_allowed(os::fs::set_symlink_mtime(directory, name, mtime))?;
    let stat = os::fs::stat(directory, name)?;
    Ok(if (stat.uid, stat.gid) == owner { None } else { Some(Loss::Owner) })
}

/// Sets as much of an owner as is permitted.
fn set_owner(
    (uid, gid): (u32, u32),
    chown: impl Fn(Option<u32>, Option<u32>) -> Result<(), Errno>,
) -> io::Result<()> {
    let attempt = |uid, gid| match chown(uid, gid) {
        // An id that this user namespace lacks.
        Err(Errno::EINVAL) => Ok(()),
        outcome => if_allowed(outcome),
    };
    attempt(Some(uid), None)?;
    attempt(None, Some(gid))
}

fn set_xattr(file: &File, name: &[u8], value: Option<&[u8]>) -> io::Result<Option<Loss>> {
    let needs_root = name.starts_with(b"security.") || name.starts_with(b"trusted.");
    let Err(error) = os::xattr::set(file, name, value) else { return Ok(None) };
    match os::errno_of(&error) {
        // Like owners, these are covered only where they may be set.
        Some(Errno::EPERM | Errno::EACCES) if needs_root && !os::user::is_root() => {
            Ok(Some(Loss::PrivilegedXattrs))
        }
        Some(Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(Some(Loss::Xattrs)),
        _ => {
            let name = retake_sandbox_core::text::escape(name);
            Err(io::Error::new(error.kind(), format!("extended attribute {name}: {error}")))
        }
    }
}
