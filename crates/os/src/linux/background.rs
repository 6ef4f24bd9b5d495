//! Processes and threads that go on by themselves.
#![allow(unsafe_code)]

use std::{
    ffi::{OsStr, OsString},
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

/// The command that runs `program` in the background, with `arguments` and then `path`. It keeps no
/// directory in use, and has none of this process's streams unless the caller gives it some.
pub fn command(program: &OsStr, arguments: &[OsString], path: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).arg(path).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Lets `child` run on, and keeps it from staying a zombie if it ends before this process.
pub fn release(mut child: Child) -> io::Result<()> {
    thread::Builder::new().spawn(move || child.wait())?;
    Ok(())
}

/// Makes a process that has just started independent of its terminal, of the signals that its parent
/// blocks, and of the pipes that its parent's parent may be waiting on.
///
/// # Safety
/// It must have one thread, and own no descriptor but the standard three.
pub unsafe fn detach() -> io::Result<()> {
    nix::unistd::setsid()?;
    nix::sys::signal::SigSet::empty().thread_set_mask()?;
    // SAFETY: see above. A kernel without the call leaves them open, which loses nothing.
    unsafe { unshare_and_close(3, u32::MAX) }.or(Ok(()))
}

/// Runs `work` on a thread that shares no descriptor with the others, and starts with only `kept`.
/// `work` must use no descriptor but that one and those that it opens itself.
pub fn spawn_with_own_descriptors(
    name: &str,
    kept: OwnedFd,
    work: impl FnOnce(OwnedFd) + Send + 'static,
) -> io::Result<()> {
    let number = kept.as_raw_fd();
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().name(name.to_owned()).spawn(move || {
        // SAFETY: the thread is new, and `work` promises to use no other descriptor.
        match unsafe { close_all_but(number) } {
            Ok(own) => {
                if sender.send(Ok(())).is_ok() {
                    work(own);
                }
            }
            // If this fails, nobody is left to be told.
            Err(error) => drop(sender.send(Err(error))),
        }
    })?;
    // `kept` stays open here until the thread has its copy.
    receiver.recv().map_err(io::Error::other)?
}

/// Leaves this thread with a table of its own that has only a copy of the descriptor `kept`.
///
/// # Safety
/// As for [`unshare_and_close`]. `kept` must be open.
unsafe fn close_all_but(kept: i32) -> io::Result<OwnedFd> {
    // SAFETY: the caller answers for the others, and nothing else owns the copy.
    unsafe {
        unshare_and_close(kept as u32 + 1, u32::MAX)?;
        if kept > 0 {
            unshare_and_close(0, kept as u32 - 1)?;
        }
        Ok(OwnedFd::from_raw_fd(kept))
    }
}

/// Closes this thread's descriptors from `first` to `last`, after giving it a table of its own.
///
/// # Safety
/// The thread must not use any of them afterwards, nor any that another thread opens.
pub(super) unsafe fn unshare_and_close(first: u32, last: u32) -> io::Result<()> {
    // SAFETY: the call takes integers, and the caller answers for the descriptors.
    match unsafe { libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
