//! The entries of directories. Each call takes an open directory and a name in it, so that no
//! symlink on the way can lead it elsewhere.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
};

pub use nix::unistd::AccessFlags as Access;
use nix::{
    dir::Dir,
    errno::Errno,
    fcntl::{self, AtFlags, OFlag},
    sys::{
        stat::{self, FchmodatFlags, Mode, SFlag, UtimensatFlags},
        statvfs::fstatvfs,
        time::TimeSpec,
    },
    unistd::{self, Gid, Uid, UnlinkatFlags},
};

use crate::clock::Time;
#[cfg(target_os = "linux")]
pub use crate::linux::entries::{
    exchange, open_handle, path_through, rename_new, replace_without_flush, set_owner_by_handle,
    stat, unnamed_file,
};

/// Stands for the current directory, where a call takes an open one.
pub const CURRENT_DIRECTORY: BorrowedFd<'static> = fcntl::AT_FDCWD;

/// The attributes of a directory entry.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    /// The type and permission bits.
    pub mode: u32,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The length in bytes.
    pub size: u64,
    /// The bytes that it occupies on disk.
    pub allocated: u64,
    /// The device and inode numbers.
    pub identity: (u64, u64),
    /// The number of hard links.
    pub links: u32,
    /// When the content last changed, as programs may set it.
    pub mtime: Time,
    /// When anything about it last changed.
    pub ctime: Time,
    /// Whether something is mounted here.
    pub mount_root: bool,
    /// Those of its flags that make it immutable or append-only.
    pub protection: u32,
}

/// What kind of thing an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    /// A file with content.
    RegularFile,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A socket, a FIFO or a device.
    Special,
}

impl Stat {
    /// Whether it is a character device, as overlayfs's mark of a deletion is.
    pub fn is_character_device(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFCHR
    }

    /// The type bits of the mode.
    pub fn file_type(&self) -> FileType {
        match SFlag::from_bits_retain(self.mode) & SFlag::S_IFMT {
            SFlag::S_IFREG => FileType::RegularFile,
            SFlag::S_IFDIR => FileType::Directory,
            SFlag::S_IFLNK => FileType::Symlink,
            _ => FileType::Special,
        }
    }
}

/// `directory` followed by `name`.
pub fn join(directory: &Path, name: &[u8]) -> PathBuf {
    // A scan calls this for every entry, and `Path::join` would allocate twice.
    let mut path = PathBuf::with_capacity(directory.as_os_str().len() + 1 + name.len());
    path.push(directory);
    path.push(OsStr::from_bytes(name));
    path
}

/// The attributes of what is at `path`. A symlink at its end is not followed.
pub fn stat_path(path: &Path) -> io::Result<Stat> {
    stat(CURRENT_DIRECTORY, path.as_os_str().as_bytes())
}

/// Whether `parent` has an entry called `name`.
pub fn has_entry(parent: impl AsFd, name: &[u8]) -> Result<bool, Errno> {
    match stat::fstatat(parent, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Ok(_) => Ok(true),
        Err(Errno::ENOENT) => Ok(false),
        Err(error) => Err(error),
    }
}

fn open(parent: impl AsFd, name: &[u8], flags: OFlag) -> io::Result<File> {
    let owner_only = Mode::S_IRUSR | Mode::S_IWUSR;
    Ok(fcntl::openat(parent, name, flags | OFlag::O_CLOEXEC, owner_only)?.into())
}

/// Opens the directory `name` in `parent`, never through a symlink.
pub fn open_directory(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    open(parent, name, OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW)
}

/// Opens the directory at `path`. A symlink that has taken its place is refused.
pub fn open_directory_path(path: &Path) -> io::Result<File> {
    open_directory(CURRENT_DIRECTORY, path.as_os_str().as_bytes())
}

/// Opens a directory below `root` one name at a time, so that no symlink is followed.
pub fn open_beneath(root: &File, path: &Path) -> io::Result<File> {
    let mut directory = open_directory(root, b".")?;
    for name in path {
        directory = open_directory(&directory, name.as_bytes())?;
    }
    Ok(directory)
}

/// Whatever has taken a file's place, opening it follows no symlink, waits on no FIFO, and gains no
/// controlling terminal.
const HARMLESS: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_NONBLOCK).union(OFlag::O_NOCTTY);

/// Opens `name` in `parent` for reading, without following a symlink or waiting on a FIFO.
pub fn open_file(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    open(parent, name, OFlag::O_RDONLY | HARMLESS)
}

/// [`open_file`], for writing too.
pub fn open_for_writing(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    open(parent, name, OFlag::O_RDWR | HARMLESS)
}

/// Creates `name` in `parent`, where nothing may be yet, for its owner alone.
pub fn create_file(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    open(parent, name, OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL)
}

/// Creates an empty file for its owner alone, unless it exists. The file is not opened, since
/// closing it would drop the locks that this process has on it.
pub fn create_without_opening(path: &Path) -> Result<(), Errno> {
    match stat::mknodat(CURRENT_DIRECTORY, path, SFlag::S_IFREG, Mode::S_IRUSR | Mode::S_IWUSR, 0) {
        Err(Errno::EEXIST) => Ok(()),
        outcome => outcome,
    }
}

/// Creates the directory `name` in `parent`, for its owner alone.
pub fn create_directory(parent: impl AsFd, name: &[u8]) -> Result<(), Errno> {
    stat::mkdirat(parent, name, Mode::S_IRWXU)
}

/// Creates `name` in `parent` as a symlink to `target`.
pub fn create_symlink(parent: impl AsFd, name: &[u8], target: &[u8]) -> Result<(), Errno> {
    unistd::symlinkat(target, parent, name)
}

/// Gives the file `name` in `parent` the further name `new_name` in `new_parent`.
pub fn create_hard_link(
    parent: impl AsFd,
    name: &[u8],
    new_parent: impl AsFd,
    new_name: &[u8],
) -> Result<(), Errno> {
    unistd::linkat(parent, name, new_parent, new_name, AtFlags::empty())
}

/// What the symlink `name` in `parent` points to.
pub fn read_symlink(parent: impl AsFd, name: &[u8]) -> Result<Vec<u8>, Errno> {
    fcntl::readlinkat(parent, name).map(OsStringExt::into_vec)
}

/// Renames within a directory, replacing what is called `to`.
pub fn rename(directory: &File, from: &[u8], to: &[u8]) -> Result<(), Errno> {
    fcntl::renameat(directory, from, directory, to)
}

pub(crate) fn unlink(parent: &File, name: &[u8]) -> Result<(), Errno> {
    unistd::unlinkat(parent, name, UnlinkatFlags::NoRemoveDir)
}

pub(crate) fn remove_empty_directory(parent: &File, name: &[u8]) -> Result<(), Errno> {
    unistd::unlinkat(parent, name, UnlinkatFlags::RemoveDir)
}

/// The names in a directory, sorted.
pub fn list(directory: &File) -> io::Result<Vec<Vec<u8>>> {
    loop {
        match list_once(directory) {
            // A signal can cut a listing short on FUSE and on network filesystems.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            listed => return listed,
        }
    }
}

fn list_once(directory: &File) -> io::Result<Vec<Vec<u8>>> {
    // It is opened anew, since reading moves a position that other threads would share.
    let reader = Dir::from_fd(open_directory(directory, b".")?.into())?;
    let mut names = Vec::new();
    for entry in reader {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(name.to_vec()),
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// Whether exactly `name` is among the sorted `names`. Looking it up on disk could find another
/// name that differs in case.
pub fn is_listed(names: &[Vec<u8>], name: &[u8]) -> bool {
    names.binary_search_by(|listed| listed.as_slice().cmp(name)).is_ok()
}

/// Fails unless this process, by its effective ids, has the `wanted` access to `path` in `parent`.
pub fn check_access(
    parent: impl AsFd,
    path: impl AsRef<Path>,
    wanted: Access,
) -> Result<(), Errno> {
    unistd::faccessat(parent, path.as_ref(), wanted, AtFlags::AT_EACCESS)
}

/// Sets the permission bits of an open file or directory.
pub fn set_mode(file: &File, mode: u32) -> Result<(), Errno> {
    stat::fchmod(file, Mode::from_bits_truncate(mode))
}

/// Lets the owner of the directory `name` read, write and enter it.
pub(crate) fn open_to_owner(parent: &File, name: &[u8]) -> Result<(), Errno> {
    stat::fchmodat(parent, name, Mode::S_IRWXU, FchmodatFlags::FollowSymlink)
}

/// Sets the user or the group of an open file or directory.
pub fn set_owner(file: &File, uid: Option<u32>, gid: Option<u32>) -> Result<(), Errno> {
    unistd::fchown(file, uid.map(Uid::from_raw), gid.map(Gid::from_raw))
}

/// [`set_owner`] for a symlink itself.
pub fn set_symlink_owner(
    parent: &File,
    name: &[u8],
    uid: Option<u32>,
    gid: Option<u32>,
) -> Result<(), Errno> {
    let flags = AtFlags::AT_SYMLINK_NOFOLLOW;
    unistd::fchownat(parent, name, uid.map(Uid::from_raw), gid.map(Gid::from_raw), flags)
}

/// Sets the modification time of an open file or directory, and leaves the access time.
pub fn set_mtime(file: &File, mtime: Time) -> Result<(), Errno> {
    stat::futimens(file, &TimeSpec::UTIME_OMIT, &mtime.into())
}

/// [`set_mtime`] for a symlink itself.
pub fn set_symlink_mtime(parent: &File, name: &[u8], mtime: Time) -> Result<(), Errno> {
    let flags = UtimensatFlags::NoFollowSymlink;
    stat::utimensat(parent, name, &TimeSpec::UTIME_OMIT, &mtime.into(), flags)
}

/// Sets both times of what is at `path` to now.
pub fn touch(path: &Path) -> Result<(), Errno> {
    let now = TimeSpec::UTIME_NOW;
    stat::utimensat(CURRENT_DIRECTORY, path, &now, &now, UtimensatFlags::FollowSymlink)
}

/// The bytes that this user may still write to the filesystem of `file`.
pub fn free_bytes(file: &File) -> io::Result<u64> {
    let found = fstatvfs(file)?;
    Ok(found.blocks_available().saturating_mul(found.fragment_size()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_sorted_and_can_be_repeated() {
        let place = tempfile::tempdir().unwrap();
        let directory = open_directory_path(place.path()).unwrap();
        create_file(&directory, b"b").unwrap();
        create_directory(&directory, b"\xff").unwrap();
        create_symlink(&directory, b"a", b"b").unwrap();
        for _ in 0..2 {
            assert_eq!(list(&directory).unwrap(), [b"a", b"b", b"\xff"]);
        }
        let types =
            [&b"a"[..], b"b", b"\xff"].map(|name| stat(&directory, name).unwrap().file_type());
        assert_eq!(types, [FileType::Symlink, FileType::RegularFile, FileType::Directory]);
    }

    #[test]
    fn no_symlink_is_followed_on_the_way_down() {
        let place = tempfile::tempdir().unwrap();
        let root = open_directory_path(place.path()).unwrap();
        std::fs::create_dir_all(place.path().join("real/inner")).unwrap();
        create_symlink(&root, b"link", b"real").unwrap();
        assert!(open_beneath(&root, Path::new("real/inner")).is_ok());
        let error = open_beneath(&root, Path::new("link/inner")).unwrap_err();
        assert_eq!(crate::errno_of(&error), Some(Errno::ENOTDIR));
    }

    #[test]
    fn a_mode_keeps_its_special_bits_and_a_time_may_be_before_1970() {
        let file = tempfile::tempfile().unwrap();
        let mtime = Time { seconds: -5, nanos: 7 };
        set_mode(&file, 0o105755).unwrap();
        set_mtime(&file, mtime).unwrap();
        let found = stat(&file, b"").unwrap();
        assert_eq!((found.mode & 0o7777, found.mtime), (0o5755, mtime));
    }
}
