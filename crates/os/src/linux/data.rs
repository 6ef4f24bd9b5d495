//! The data of files: holes, clones, copies, room on disk, and who is writing.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsRawFd,
};

use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, copy_file_range, fallocate},
    unistd::{Whence, lseek, syncfs},
};
use rustix::fs::{IFlags, ioctl_ficlone, ioctl_getflags, ioctl_setflags};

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
            return if Errno::last() == Errno::EAGAIN { Some(true) } else { None };
        }
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
    }
    Some(false)
}

/// The offset of the first byte at or after `offset` that is not in a hole, if any.
pub fn next_data(file: &File, offset: u64) -> io::Result<Option<u64>> {
    match lseek(file, offset as i64, Whence::SeekData) {
        Ok(offset) => Ok(Some(offset as u64)),
        Err(Errno::ENXIO) => Ok(None),
        Err(Errno::EINVAL | Errno::EOPNOTSUPP) => Ok(Some(offset)),
        Err(error) => Err(error.into()),
    }
}

/// Makes everything written to the filesystem that holds `file` durable.
pub fn sync_filesystem(file: &File) -> io::Result<()> {
    Ok(syncfs(file)?)
}

/// Makes the empty file `to` share all of the data of `from`.
pub fn clone_file(from: &File, to: &File) -> io::Result<()> {
    match ioctl_ficlone(to, from) {
        // btrfs clones a file that has opted out of copy-on-write only to another such.
        Err(rustix::io::Errno::INVAL) if ioctl_getflags(from)?.contains(IFlags::NOCOW) => {
            ioctl_setflags(to, ioctl_getflags(to)? | IFlags::NOCOW)?;
            Ok(ioctl_ficlone(to, from)?)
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
    let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    Ok(fallocate(file, flags, offset as i64, length as i64)?)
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

/// Waits until the disk has been given all of a file's changed pages. That does not make them durable.
pub fn write_back(file: &File) -> io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE
        | libc::SYNC_FILE_RANGE_WRITE
        | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the call takes integers, and the file is open.
    Errno::result(unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) })?;
    Ok(())
}

/// Copies up to `size` bytes from the start of one file to that of another, and says how many.
pub fn copy_file(from: &File, mut to: &File, size: u64) -> io::Result<u64> {
    let mut copied = 0;
    while copied < size {
        match copy_file_range(from, None, to, None, (size - copied).min(1 << 30) as usize) {
            Ok(count @ 1..) => copied += count as u64,
            // The two may be on different filesystems. Any real error comes again.
            _ => return Ok(copied + io::copy(&mut from.take(size - copied), &mut to)?),
        }
    }
    Ok(copied)
}

/// Gives an empty file `length` bytes of disk.
pub fn allocate(mut file: &File, length: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), 0, length as i64) {
        Err(Errno::EOPNOTSUPP) => file.write_all(&vec![0; length as usize]),
        outcome => Ok(outcome?),
    }
}
