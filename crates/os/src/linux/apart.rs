//! Threads that work in another program's process, and share no open file with it.
//!
//! The kernel gives a POSIX lock to a table of descriptors, and takes it away when any descriptor of
//! the file is closed there. So just reading a SQLite file would release the locks of a host program
//! that has it open, and a second SQLite would not see them. Threads with a table of their own lock
//! as a separate process does. A child that the host forks gets none of their files, either.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::{fd::IntoRawFd, unix::process::CommandExt},
    process::Command,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
};

use nix::sys::signal::{SigSet, Signal};

use super::background::unshare_and_close;

const STANDARD_ERROR: i32 = 2;

/// The signals that report a fault of the thread itself.
const OWN_SIGNALS: [Signal; 5] =
    [Signal::SIGABRT, Signal::SIGBUS, Signal::SIGFPE, Signal::SIGILL, Signal::SIGSEGV];

static HAS_BLOCKED_SIGNALS: AtomicBool = AtomicBool::new(false);

/// Runs `work` on a thread that has only standard error in common with the others. The threads that
/// it starts share its descriptors. They block signals, since a handler of the host's may write to a
/// descriptor by its number.
///
/// # Safety
/// No descriptor may pass between these threads and the others, nor any value that owns or uses one.
pub unsafe fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().name(name.to_owned()).spawn(move || {
        // SAFETY: the thread is new, and the caller answers for `work`.
        let outcome = unsafe { separate() };
        let is_apart = outcome.is_ok();
        if sender.send(outcome).is_ok() && is_apart {
            work();
        }
    })?;
    receiver.recv().map_err(io::Error::other)?
}

/// # Safety
/// As for [`unshare_and_close`].
unsafe fn separate() -> io::Result<()> {
    let mut blocked = SigSet::all();
    for signal in OWN_SIGNALS {
        blocked.remove(signal);
    }
    HAS_BLOCKED_SIGNALS.store(true, Ordering::SeqCst);
    blocked.thread_block()?;
    // SAFETY: that is this function's own condition.
    unsafe {
        unshare_and_close(STANDARD_ERROR as u32 + 1, u32::MAX)?;
        unshare_and_close(0, STANDARD_ERROR as u32 - 1)?;
    }
    // A file that got one of the standard numbers would be taken for that stream.
    loop {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        if null.into_raw_fd() >= STANDARD_ERROR {
            return Ok(());
        }
    }
}

/// Has `command` start without the signals blocked that [`spawn`] blocks.
pub fn unblock_signals_in(command: &mut Command) {
    if HAS_BLOCKED_SIGNALS.load(Ordering::SeqCst) {
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use nix::fcntl::{FcntlArg, fcntl};

    use super::*;

    fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, receiver) = mpsc::channel();
        // SAFETY: no test hands a descriptor over.
        unsafe { spawn("test", move || sender.send(work()).unwrap()) }.unwrap();
        receiver.recv().unwrap()
    }

    fn try_lock(file: &File) -> bool {
        let whole =
            libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(file, FcntlArg::F_SETLK(&whole)).is_ok()
    }

    #[test]
    fn the_hosts_lock_is_seen_and_outlasts_a_close() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(try_lock(file.as_file()));
        for _ in 0..2 {
            let path = file.path().to_owned();
            assert!(!apart(move || try_lock(&File::options().write(true).open(path).unwrap())));
        }
    }

    #[test]
    fn no_file_gets_a_standard_number() {
        assert!(apart(|| File::open("/").unwrap().as_raw_fd()) > STANDARD_ERROR);
    }

    #[test]
    fn a_command_gets_its_signals_back() {
        let printed = apart(|| {
            let mut grep = Command::new("grep");
            unblock_signals_in(grep.args(["SigBlk", "/proc/self/status"]));
            assert!(SigSet::thread_get_mask().unwrap().contains(Signal::SIGINT));
            grep.output().unwrap().stdout
        });
        assert_eq!(printed, b"SigBlk:\t0000000000000000\n");
    }
}
