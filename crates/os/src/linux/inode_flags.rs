//! What an inode has besides its mode, owner and extended attributes: the flags that `chattr`
//! sets, a project id for quotas, and an SELinux label.
#![allow(unsafe_code)]

use std::{fs::File, io, os::fd::AsRawFd};

use rustix::{
    fs::{self, IFlags},
    io::Errno,
};

use super::xattr;

/// `chattr +i`.
pub const IMMUTABLE: u32 = 0x10;
/// `chattr +a`.
pub const APPEND_ONLY: u32 = 0x20;
/// The flags under which an entry can be neither replaced nor removed.
pub const PROTECTING: u32 = IMMUTABLE | APPEND_ONLY;
/// `chattr +F`, which only an empty directory takes.
pub const FOLDS_CASE: u32 = 0x4000_0000;
/// The flags that people choose: `s u c S i a d A`, `m`, `j t D T`, `C`, `x` and `F`. The others
/// tell how a filesystem has laid an entry out, or go with a project id.
const CHOSEN: u32 = 0xff | 0x400 | 0x3_c000 | 0x80_0000 | 0x200_0000 | FOLDS_CASE;

/// Whether a filesystem, or a filter on system calls, has turned a request down as unknown.
fn is_unknown(error: Errno) -> bool {
    matches!(
        error,
        Errno::NOTTY | Errno::OPNOTSUPP | Errno::INVAL | Errno::NOSYS | Errno::PERM | Errno::ACCESS
    )
}

/// The chosen flags of a file or directory.
pub fn get(file: &File) -> io::Result<u32> {
    match fs::ioctl_getflags(file) {
        Ok(flags) => Ok(flags.bits() & CHOSEN),
        Err(error) if is_unknown(error) => Ok(0),
        Err(error) => Err(error.into()),
    }
}

/// Makes `wanted` the chosen flags, as far as that is allowed, and says whether it has them all.
pub fn set(file: &File, wanted: u32) -> io::Result<bool> {
    let present = get(file)?;
    if present == wanted {
        return Ok(true);
    }
    // One at a time, so that a flag which is refused does not take the others with it. Some
    // exclude each other, so clearing comes first.
    let each = |flags: u32| (0..u32::BITS).map(|bit| 1 << bit).filter(move |bit| flags & bit != 0);
    for flag in each(present & !wanted).chain(each(wanted & !present)) {
        let toggled = fs::ioctl_getflags(file)
            .and_then(|all| fs::ioctl_setflags(file, IFlags::from_bits_retain(all.bits() ^ flag)));
        match toggled {
            Err(error) if !is_unknown(error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(get(file)? & wanted == wanted)
}

/// The kernel's `struct fsxattr`.
#[repr(C)]
#[derive(Default)]
struct ExtendedFlags {
    flags: u32,
    extent_size: u32,
    extents: u32,
    project: u32,
    copy_extent_size: u32,
    padding: [u8; 8],
}

const GET_EXTENDED: libc::Ioctl = libc::_IOR::<ExtendedFlags>(b'X' as u32, 31);
const SET_EXTENDED: libc::Ioctl = libc::_IOW::<ExtendedFlags>(b'X' as u32, 32);

/// Makes one of those two requests, and says whether it was known.
fn request(file: &File, request: libc::Ioctl, flags: &mut ExtendedFlags) -> io::Result<bool> {
    // SAFETY: the file is open, and both requests read or write one `fsxattr`.
    if unsafe { libc::ioctl(file.as_raw_fd(), request, std::ptr::from_mut(flags)) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    if Errno::from_io_error(&error).is_some_and(is_unknown) { Ok(false) } else { Err(error) }
}

/// The project id, which is 0 for none.
pub fn project(file: &File) -> io::Result<u32> {
    let mut flags = ExtendedFlags::default();
    request(file, GET_EXTENDED, &mut flags)?;
    Ok(flags.project)
}

/// Sets the project id, and says whether that was allowed.
pub fn set_project(file: &File, project: u32) -> io::Result<bool> {
    let mut flags = ExtendedFlags::default();
    if !request(file, GET_EXTENDED, &mut flags)? {
        return Ok(false);
    }
    flags.project = project;
    request(file, SET_EXTENDED, &mut flags)
}

/// The SELinux label, if there is one.
pub fn label(file: &File) -> io::Result<Option<Vec<u8>>> {
    match xattr::with_buffer(|buffer| fs::fgetxattr(file, xattr::LABEL, buffer)) {
        Ok(label) => Ok(Some(label)),
        Err(error) if error == Errno::NODATA || is_unknown(error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
