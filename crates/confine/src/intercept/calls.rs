//! Receiving the calls that a filter has stopped, reading their arguments, and answering them.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    ffi::{OsString, c_long},
    fs,
    io::{self, IoSliceMut},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    path::PathBuf,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};
use retake_os::{from_rustix, process::Process};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

/// No page is smaller, so a read that stays within this cannot fail halfway.
const PAGE: u64 = 4096;

/// The stopped calls of one filter.
pub(super) struct Calls(OwnedFd);

/// A call whose thread waits for the answer. Dropping it unanswered makes it fail.
pub(super) struct Call<'a> {
    calls: &'a Calls,
    id: u64,
    thread: u32,
    pub(super) number: c_long,
    pub(super) arguments: [u64; 6],
    is_answered: Cell<bool>,
}

/// What becomes of a call that does not fail.
pub(super) enum Answer {
    /// The kernel makes it, as if it had not been stopped.
    GoOn,
    /// It has been made, and returns this.
    Done(i64),
}

/// The number by which a call reports `error`.
pub(super) fn errno(error: io::Error) -> Errno {
    retake_os::errno_of(&error).unwrap_or(Errno::EIO)
}

/// Fails where a container's own filter forbids taking a descriptor from a process.
pub(super) fn try_taking_a_descriptor() -> Result<(), Errno> {
    let own = pidfd_open(getpid(), PidfdFlags::empty()).map_err(from_rustix)?;
    pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty()).map(drop).map_err(from_rustix)
}

impl Calls {
    pub(super) fn new(listener: OwnedFd) -> Self {
        Self(listener)
    }

    /// Waits for a call. `None` means that every filtered process has ended.
    pub(super) fn next(&self) -> io::Result<Option<Call<'_>>> {
        loop {
            let mut sources = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            match poll(&mut sources, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                outcome => outcome?,
            };
            if sources[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)) {
                return Ok(None);
            }
            // SAFETY: it holds only integers, and the kernel wants it zeroed.
            let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills in one `seccomp_notif`.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) } {
                // The caller has been interrupted or killed meanwhile.
                Err(Errno::ENOENT | Errno::EINTR) => continue,
                outcome => outcome?,
            };
            return Ok(Some(Call {
                calls: self,
                id: notice.id,
                thread: notice.pid,
                number: notice.data.nr.into(),
                arguments: notice.data.args,
                is_answered: Cell::new(false),
            }));
        }
    }

    /// # Safety
    /// `argument` must be of the type that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: the descriptor is open, and the caller answers for the argument.
        Errno::result(unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument) })
    }
}

impl Call<'_> {
    /// The thread that made it.
    pub(super) fn caller(&self) -> Process {
        Process::new(self.thread)
    }

    /// Bytes of the caller's memory.
    pub(super) fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        let thread = Pid::from_raw(self.thread as i32);
        let count = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &remote)?;
        if count == length { Ok(bytes) } else { Err(Errno::EFAULT) }
    }

    /// The path that an argument points to.
    pub(super) fn read_path(&self, mut address: u64) -> Result<PathBuf, Errno> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let part = self.read(address, (PAGE - address % PAGE) as usize)?;
            if let Some(end) = part.iter().position(|byte| *byte == 0) {
                path.extend(&part[..end]);
                return Ok(OsString::from_vec(path).into());
            }
            address += part.len() as u64;
            path.extend(part);
        }
        Err(Errno::ENAMETOOLONG)
    }

    /// The word at `position` in the line `key` of the caller's status, as a number in `radix`.
    pub(super) fn status(&self, key: &str, position: usize, radix: u32) -> Result<u32, Errno> {
        let status = fs::read(self.caller().directory().join("status")).map_err(errno)?;
        let status = String::from_utf8_lossy(&status);
        let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        let word = line.and_then(|line| line.split_whitespace().nth(position));
        word.and_then(|word| u32::from_str_radix(word, radix).ok()).ok_or(Errno::ESRCH)
    }

    /// The caller's effective user id.
    pub(super) fn user(&self) -> Result<u32, Errno> {
        self.status("Uid", 1, 10)
    }

    /// The open file that an argument names. The caller keeps it too.
    pub(super) fn take_descriptor(&self, number: u64) -> Result<OwnedFd, Errno> {
        let id = rustix::process::Pid::from_raw(self.status("Tgid", 0, 10)? as i32);
        let process = pidfd_open(id.ok_or(Errno::ESRCH)?, PidfdFlags::empty());
        let process = process.map_err(from_rustix)?;
        self.require_waiting()?;
        pidfd_getfd(process, number as i32, PidfdGetfdFlags::empty()).map_err(from_rustix)
    }

    /// Fails if the caller is gone. What was read by its id may then be another process's.
    pub(super) fn require_waiting(&self) -> Result<(), Errno> {
        // SAFETY: this request reads one id.
        unsafe { self.calls.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id }) }?;
        Ok(())
    }

    /// Opens `file` in the caller too, and returns its number there.
    pub(super) fn give_descriptor(&self, file: impl AsFd, flags: i32) -> Result<i64, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: 0,
            srcfd: file.as_fd().as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        Ok(unsafe { self.calls.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }?.into())
    }

    /// Lets the caller go on.
    pub(super) fn answer(&self, answer: Result<Answer, Errno>) {
        self.is_answered.set(true);
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags: 0 };
        match answer {
            Ok(Answer::GoOn) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Answer::Done(value)) => response.val = value,
            Err(errno) => response.error = -(errno as i32),
        }
        // SAFETY: this request reads one `seccomp_notif_resp`.
        let mut send =
            || unsafe { self.calls.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
        // Any other error means that the caller is gone.
        while send() == Err(Errno::EINTR) {}
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if !self.is_answered.get() {
            self.answer(Err(Errno::EAGAIN));
        }
    }
}
