//! The limit on open files. A walk keeps one open for each level of a tree, on each thread.
#![allow(unsafe_code)]

use std::{os::unix::process::CommandExt, process::Command, sync::OnceLock};

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

/// Enough for many threads at the greatest depth.
const WANTED: rlim_t = 65_536;

#[derive(Clone, Copy)]
struct Limit {
    soft: rlim_t,
    hard: rlim_t,
}

/// The limit that the process started with, if it has been raised since.
static FORMER: OnceLock<Limit> = OnceLock::new();

/// Raises this process's soft limit, as far as the hard one allows. If that is refused, work
/// goes on under the limit as it is.
pub fn raise_open_file_limit() {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    let wanted = hard.min(WANTED);
    if soft < wanted && setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() {
        FORMER.get_or_init(|| Limit { soft, hard });
    }
}

/// Has `command` start with the limit that the user set. Programs that use `select` rely on it.
pub fn restore_open_file_limit(command: &mut Command) {
    if let Some(&Limit { soft, hard }) = FORMER.get() {
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?)) };
    }
}
