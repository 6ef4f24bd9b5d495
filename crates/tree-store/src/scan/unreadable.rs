//! Entries that this user may not read: which are read all the same, which are left out, and what to
//! say of the others.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use retake_os::{
    self as os, Errno,
    fs::{Access, FileType, Stat},
};
use retake_sandbox_core::{Error, text};
use retake_store::{Store, tree::Attributes};

use super::ignored::is_ignored;
use crate::entries::{is_in_git_directory, is_own, read_attributes};

/// Opens a directory, unless its names or what they stand for cannot be read.
pub(crate) fn open_readable_directory(parent: &File, name: &[u8], stat: &Stat) -> io::Result<File> {
    let directory = os::fs::open_directory(parent, name)?;
    if stat.mode & 0o111 != 0o111 {
        os::fs::stat(&directory, b".")?;
    }
    Ok(directory)
}

/// Opens the file `name`, which is at `path`, with its attributes if they cannot be read later.
///
/// A command may take the right to read from a file in its sandbox. No checkpoint could then be made,
/// and so no command could run to give it back. A sandbox in retake's state is retake's own, so there
/// the right is lent for as long as it takes to open the file. An original's mode is never touched.
pub(crate) fn open_to_read(
    store: &Store,
    parent: &File,
    name: &[u8],
    path: impl FnOnce() -> PathBuf,
) -> io::Result<(File, Option<Attributes>)> {
    let denied = match os::fs::open_file(parent, name) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => error,
        opened => return Ok((opened?, None)),
    };
    let handle = os::fs::open_handle(parent, name)?;
    let stat = os::fs::stat(&handle, b"")?;
    let is_ours = is_own(&stat) && path().starts_with(store.home());
    if !is_ours || stat.file_type() != FileType::RegularFile || stat.mode & 0o400 != 0 {
        return Err(denied);
    }
    let through = os::fs::path_through(&handle);
    let set_mode = |mode| fs::set_permissions(&through, Permissions::from_mode(mode));
    set_mode(stat.mode | 0o400)?;
    // Extended attributes take that right too.
    let opened = File::open(&through)
        .and_then(|file| read_attributes(&file, &stat).map(|found| (file, Some(found))));
    set_mode(stat.mode)?;
    opened
}

/// Whether the entry at `path` below `root`, which could not be read, is left out.
///
/// What belongs to someone else or is ignored by git is most likely a program's by-product, and
/// must not stand in the way of saving the rest. The user's own work is better made readable, and a
/// repository is saved whole or not at all.
pub(super) fn may_be_left_out(root: &Path, path: &Path, parent: &File, stat: &Stat) -> bool {
    let is_directory = stat.file_type() == FileType::Directory;
    let needed = if is_directory { Access::R_OK | Access::X_OK } else { Access::R_OK };
    let name = path.file_name().unwrap_or_default();
    os::fs::check_access(parent, name, needed) == Err(Errno::EACCES)
        && !is_in_git_directory(&root.join(path))
        && (!is_own(stat) || is_ignored(root, path, is_directory))
}

/// The error for `path` below `root`.
pub(super) fn unreadable(root: &Path, path: &Path, cause: io::Error) -> Error {
    let errno = os::errno_of(&cause);
    let error = Error::io("read", root.join(path), cause);
    if path.as_os_str().is_empty() {
        return error;
    }
    let hint = match errno {
        Some(Errno::EACCES | Errno::EPERM) => {
            format!("Make it readable, or leave it out: {}.", how_to_exclude(path))
        }
        Some(Errno::EIO | Errno::ENOTCONN | Errno::ESTALE | Errno::ENODEV) => {
            format!("{} To leave it out, {}.", error.hint(), how_to_exclude(path))
        }
        _ => return error,
    };
    error.with_hint(hint)
}

/// Part of a hint: the option that leaves out `path`, which is relative to its resource.
pub(crate) fn how_to_exclude(path: &Path) -> String {
    let pattern = text::shell_word(pattern_for(path));
    format!("give `--exclude={pattern}` to `run`, `plan new` or `checkpoint`")
}

/// A gitignore pattern for `path`. It starts with a slash, so it matches in one place only, and
/// is read as no option, comment or negation.
pub(crate) fn pattern_for(path: &Path) -> String {
    let mut pattern = String::from("/");
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if "\\*?[]{} ".contains(c) {
                pattern.extend(['\\', c]);
            } else if c.is_control() || c.is_whitespace() {
                // A pattern is one line, and is trimmed. `?` stands for a byte.
                pattern.push_str(&"?".repeat(c.len_utf8()));
            } else {
                pattern.push(c);
            }
        }
        pattern.push_str(&"?".repeat(chunk.invalid().len()));
    }
    pattern
}
