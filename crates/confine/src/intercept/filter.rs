//! The seccomp program that picks the calls for the supervisor.
#![allow(unsafe_code)]

use std::{
    ffi::{c_long, c_ulong},
    mem::offset_of,
    os::fd::{FromRawFd, OwnedFd},
};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF, seccomp_data, sock_filter,
};
use nix::{errno::Errno, sys::prctl::set_no_new_privs};

use super::files::{OPENING_CALLS, RENAMING_AND_REMOVING_CALLS};

/// How the kernel's audit names this machine's own kind of system call.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};

#[derive(Debug)]
pub(super) struct Filter(Vec<sock_filter>);

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

/// Skips this many instructions unless `test` holds for the loaded value and `value`.
fn skip_unless(test: u32, value: u32, count: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: 0, jf: count, k: value }
}

fn end_with(verdict: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: verdict }
}

/// Which calls a filter stops.
#[derive(Clone, Copy, Default)]
pub(super) struct Stopped {
    pub(super) connections: bool,
    /// Those that remove, rename or create a file.
    pub(super) files: bool,
    /// Those that remove a directory.
    pub(super) directories: bool,
}

/// Stops `call` if its argument at `position` has `flag`, and otherwise allows it.
fn stop_if_flagged(call: c_long, position: usize, flag: i32) -> [sock_filter; 5] {
    [
        skip_unless(BPF_JEQ, call as u32, 4),
        load(offset_of!(seccomp_data, args) + position * size_of::<u64>()),
        skip_unless(BPF_JSET, flag as u32, 1),
        end_with(SECCOMP_RET_USER_NOTIF),
        end_with(SECCOMP_RET_ALLOW),
    ]
}

impl Filter {
    pub(super) fn new(stopped: Stopped) -> Self {
        let mut program = vec![
            load(offset_of!(seccomp_data, arch)),
            sock_filter { jt: 1, ..skip_unless(BPF_JEQ, ARCHITECTURE.unwrap_or_default(), 0) },
            end_with(SECCOMP_RET_ALLOW),
            load(offset_of!(seccomp_data, nr)),
        ];
        let mut decide = |call: c_long, verdict| {
            program.extend([skip_unless(BPF_JEQ, call as u32, 1), end_with(verdict)]);
        };
        // A ring would do the same things without a call. Programs cope with a kernel that has none.
        if stopped.connections || stopped.files {
            decide(libc::SYS_io_uring_setup, SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
        }
        #[cfg(target_arch = "x86_64")]
        if stopped.directories {
            decide(libc::SYS_rmdir, SECCOMP_RET_USER_NOTIF);
        }
        if stopped.connections {
            decide(libc::SYS_connect, SECCOMP_RET_USER_NOTIF);
        }
        if stopped.files {
            for call in RENAMING_AND_REMOVING_CALLS {
                decide(*call, SECCOMP_RET_USER_NOTIF);
            }
            for (call, flags_position) in OPENING_CALLS {
                program.extend(stop_if_flagged(*call, *flags_position, libc::O_EXCL));
            }
        }
        if stopped.directories {
            program.extend(stop_if_flagged(libc::SYS_unlinkat, 2, libc::AT_REMOVEDIR));
        }
        program.push(end_with(SECCOMP_RET_ALLOW));
        Self(program)
    }

    /// Runs in the child. Returns the descriptor on which the stopped calls arrive.
    pub(super) fn install(&self) -> Result<OwnedFd, Errno> {
        if ARCHITECTURE.is_none() {
            return Err(Errno::ENOSYS);
        }
        // Some kernels would slow every filtered process down against speculation.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // From Linux 5.19 on, a signal need not interrupt a call that is being decided.
        let install = || match self.load(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
            Err(Errno::EINVAL) => self.load(flags),
            outcome => outcome,
        };
        match install() {
            Err(Errno::EACCES) => set_no_new_privs().and_then(|()| install()),
            outcome => outcome,
        }
    }

    fn load(&self, flags: c_ulong) -> Result<OwnedFd, Errno> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: the call only reads the program, and returns a descriptor that nothing else owns.
        unsafe {
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            let listener = Errno::result(libc::syscall(libc::SYS_seccomp, mode, flags, &program))?;
            Ok(OwnedFd::from_raw_fd(listener as i32))
        }
    }
}
