//! Calls that only Linux has.
#![allow(unsafe_code)]

pub(crate) mod filesystems;
pub(crate) mod flags;
pub(crate) mod mounts;

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    time::Duration,
};

use rustix::{
    fs::{self as rfs, AtFlags, RenameFlags, StatxAttributes, StatxFlags},
    io::Errno,
    time::{ClockId, clock_gettime},
};

use super::Stat;
use crate::tree::{Time, Xattr};

/// The attributes of `name` in `parent`, or of `parent` itself if `name` is empty.
pub fn stat(parent: impl AsFd, name: &[u8]) -> io::Result<Stat> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
    let raw = rfs::statx(parent, name, flags, StatxFlags::BASIC_STATS)?;
    if !raw.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
        return Err(io::Error::other("telling mounts from directories needs Linux 5.8 or later"));
    }
    let time = |time: rfs::StatxTimestamp| Time { seconds: time.tv_sec, nanos: time.tv_nsec };
    let flag = |attribute, flag| if raw.stx_attributes.contains(attribute) { flag } else { 0 };
    Ok(Stat {
        mode: raw.stx_mode.into(),
        uid: raw.stx_uid,
        gid: raw.stx_gid,
        size: raw.stx_size,
        allocated: raw.stx_blocks.saturating_mul(512),
        identity: (rfs::makedev(raw.stx_dev_major, raw.stx_dev_minor), raw.stx_ino),
        links: raw.stx_nlink,
        mtime: time(raw.stx_mtime),
        ctime: time(raw.stx_ctime),
        mount_root: raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
        protection: flag(StatxAttributes::IMMUTABLE, flags::IMMUTABLE)
            | flag(StatxAttributes::APPEND, flags::APPEND_ONLY),
    })
}

fn clock(id: ClockId) -> Time {
    let now = clock_gettime(id);
    Time { seconds: now.tv_sec, nanos: now.tv_nsec as u32 }
}

/// The time now. No file has yet been given a later one by the kernel.
pub fn now() -> Time {
    clock(ClockId::Realtime)
}

/// The clock that stamps files. No later write gets an earlier time than this.
pub fn file_clock() -> Time {
    clock(ClockId::RealtimeCoarse)
}

/// Waits a few milliseconds, until [`file_clock`] has passed every write made so far.
pub fn let_writes_age() {
    let start = now();
    // The bound matters only if the clock is set back meanwhile.
    for _ in 0..50 {
        if file_clock() > start {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Runs an xattr call with a buffer that usually suffices, then with the kernel's largest.
fn sized(call: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let attempt = |buffer: &mut [u8]| call(buffer).map(|length| buffer[..length].to_vec());
    match attempt(&mut [0; 256]) {
        Err(Errno::RANGE) => attempt(&mut vec![0; 64 << 10]),
        outcome => outcome,
    }
}

/// A file's extended attributes, ACLs among them, sorted by name.
///
/// The SELinux label is left out: the system's policy assigns it by location.
pub fn xattrs(file: &File) -> io::Result<Vec<Xattr>> {
    let names = match sized(|buffer| rfs::flistxattr(file, buffer)) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => return Ok(Vec::new()),
        names => names?,
    };
    let mut found = Vec::new();
    for name in names.split(|byte| *byte == 0) {
        if name.is_empty() || name == flags::LABEL {
            continue;
        }
        match sized(|buffer| rfs::fgetxattr(file, name, buffer)) {
            Ok(value) => found.push(Xattr { name: name.to_vec(), value }),
            Err(Errno::NODATA) => {}
            Err(error) => return Err(error.into()),
        }
    }
    found.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

/// Sets an extended attribute, or removes it if `value` is `None`.
pub fn set_xattr(file: &File, name: &[u8], value: Option<&[u8]>) -> io::Result<()> {
    Ok(match value {
        Some(value) => rfs::fsetxattr(file, name, value, rfs::XattrFlags::empty()),
        None => rfs::fremovexattr(file, name),
    }?)
}

/// Whether some process has this file open, or mapped, for writing, if that can be known.
///
/// A read lease is refused in just that case. Only the file's owner and root can ask.
pub fn has_writer(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_raw_fd();
    // SAFETY: these `fcntl` commands take an integer and touch no memory, and `fd` is open.
    unsafe {
        // Breaking a lease signals its holder. SIGIO would kill us; SIGURG is ignored.
        if libc::fcntl(fd, F_SETSIG, libc::SIGURG) != 0 {
            return None;
        }
        if libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) != 0 {
            return (io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN))
                .then_some(true);
        }
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
    }
    Some(false)
}

/// The offset of the first byte at or after `offset` that is not in a hole, if any.
pub fn next_data(file: &File, offset: u64) -> io::Result<Option<u64>> {
    match rfs::seek(file, rfs::SeekFrom::Data(offset)) {
        Ok(offset) => Ok(Some(offset)),
        Err(Errno::NXIO) => Ok(None),
        Err(Errno::INVAL | Errno::OPNOTSUPP) => Ok(Some(offset)),
        Err(error) => Err(error.into()),
    }
}

/// Swaps two names in a directory atomically.
pub fn exchange(directory: &File, a: &[u8], b: &[u8]) -> Result<(), Errno> {
    rfs::renameat_with(directory, a, directory, b, RenameFlags::EXCHANGE)
}

/// Renames within a directory, failing if `to` exists.
pub fn rename_new(directory: &File, from: &[u8], to: &[u8]) -> Result<(), Errno> {
    rfs::renameat_with(directory, from, directory, to, RenameFlags::NOREPLACE)
}

/// Makes everything written to the filesystem that holds `file` durable.
pub fn sync_filesystem(file: &File) -> io::Result<()> {
    Ok(rfs::syncfs(file)?)
}

/// A process that has one of these files open: the file's index, and the process's id
/// and name. Only processes that this user may inspect are seen.
pub fn find_holder(identities: &[(u64, u64)]) -> io::Result<Option<(usize, u32, String)>> {
    for process in fs::read_dir("/proc")? {
        let process = process?;
        let Some(pid) = process.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        // Processes end, and close files, while we look.
        let Ok(descriptors) = fs::read_dir(process.path().join("fd")) else { continue };
        let held = descriptors.flatten().find_map(|descriptor| {
            let file = fs::metadata(descriptor.path()).ok()?;
            identities.iter().position(|identity| *identity == (file.dev(), file.ino()))
        });
        if let Some(index) = held {
            let name = fs::read_to_string(process.path().join("comm")).unwrap_or_default();
            return Ok(Some((index, pid, name.trim_end().to_owned())));
        }
    }
    Ok(None)
}

/// Makes the empty file `to` share all of the data of `from`.
pub fn clone_file(from: &File, to: &File) -> io::Result<()> {
    match rfs::ioctl_ficlone(to, from) {
        // btrfs clones a file that has opted out of copy-on-write only to another such.
        Err(Errno::INVAL) if rfs::ioctl_getflags(from)?.contains(rfs::IFlags::NOCOW) => {
            rfs::ioctl_setflags(to, rfs::ioctl_getflags(to)? | rfs::IFlags::NOCOW)?;
            Ok(rfs::ioctl_ficlone(to, from)?)
        }
        outcome => Ok(outcome?),
    }
}

/// Makes `to` share all of the data of `from`, from `offset` on.
pub fn clone_at(from: &File, to: &File, offset: u64) -> io::Result<()> {
    let range = libc::file_clone_range {
        src_fd: from.as_raw_fd().into(),
        src_offset: 0,
        src_length: 0,
        dest_offset: offset,
    };
    // SAFETY: both files are open, and this request reads one `file_clone_range`.
    match unsafe { libc::ioctl(to.as_raw_fd(), libc::FICLONERANGE, &range) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Frees part of a file, which then reads as zeros.
pub fn punch_hole(file: &File, offset: u64, length: u64) -> io::Result<()> {
    let flags = rfs::FallocateFlags::PUNCH_HOLE | rfs::FallocateFlags::KEEP_SIZE;
    Ok(rfs::fallocate(file, flags, offset, length)?)
}

/// Has the kernel begin to write part of a file out, so that syncing it later is quick.
pub fn start_writeback(file: &File, offset: u64, length: u64) {
    // SAFETY: the call takes integers, and the file is open. The sync reports any failure.
    unsafe {
        libc::sync_file_range(
            file.as_raw_fd(),
            offset as _,
            length as _,
            libc::SYNC_FILE_RANGE_WRITE,
        )
    };
}

/// Copies up to `size` bytes from the start of one file to that of another, and says how many.
pub fn copy_file(from: &File, mut to: &File, size: u64) -> io::Result<u64> {
    let mut copied = 0;
    while copied < size {
        match rfs::copy_file_range(from, None, to, None, (size - copied).min(1 << 30) as usize) {
            Ok(count @ 1..) => copied += count as u64,
            // The two may be on different filesystems. Any real error comes again.
            _ => return Ok(copied + io::copy(&mut io::Read::take(from, size - copied), &mut to)?),
        }
    }
    Ok(copied)
}

/// Gives an empty file `length` bytes of disk.
pub fn allocate(mut file: &File, length: u64) -> io::Result<()> {
    match rfs::fallocate(file, rfs::FallocateFlags::empty(), 0, length) {
        Err(Errno::OPNOTSUPP) => io::Write::write_all(&mut file, &vec![0; length as usize]),
        outcome => Ok(outcome?),
    }
}

/// A file in `directory` that has no name, and so leaves no trace there.
pub fn unnamed_file(directory: &std::path::Path) -> io::Result<File> {
    let flags = rfs::OFlags::TMPFILE | rfs::OFlags::RDWR | rfs::OFlags::CLOEXEC;
    Ok(rfs::open(directory, flags, rfs::Mode::RUSR | rfs::Mode::WUSR)?.into())
}

/// Closes this thread's descriptors from `first` to `last`, after giving it a table of its own.
///
/// # Safety
/// The thread must not use any of them afterwards, nor any that another thread opens.
unsafe fn close_apart(first: u32, last: u32) -> io::Result<()> {
    // SAFETY: the call takes integers, and the caller answers for the descriptors.
    match unsafe { libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Runs `work` on a thread that shares no descriptor with the others, and gets only `gift`.
pub(crate) fn spawn_apart(
    gift: OwnedFd,
    work: impl FnOnce(OwnedFd) + Send + 'static,
) -> io::Result<()> {
    let (number, (sender, receiver)) = (gift.as_raw_fd(), std::sync::mpsc::channel());
    std::thread::Builder::new().name("retake-watcher".into()).spawn(move || {
        let below = (number as u32).checked_sub(1);
        // SAFETY: the new table has a copy of `gift`, which nothing else owns. `work` is this
        // crate's, and uses only that and what it opens itself.
        let own = unsafe {
            close_apart(number as u32 + 1, u32::MAX)
                .and_then(|()| below.map_or(Ok(()), |last| close_apart(0, last)))
                .map(|()| OwnedFd::from_raw_fd(number))
        };
        match own {
            Ok(own) => sender.send(Ok(())).map_or((), |()| work(own)),
            Err(error) => sender.send(Err(error)).unwrap_or(()),
        }
    })?;
    receiver.recv().map_err(io::Error::other)?
}

/// Makes a process that has just started independent of its terminal, and of the pipes that
/// its parent's parent may be waiting on.
///
/// # Safety
/// It must have one thread, and own no descriptor but the standard three.
pub unsafe fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    // SAFETY: see above. A kernel without the call leaves them open, which loses nothing.
    unsafe { close_apart(3, u32::MAX) }.or(Ok(()))
}
