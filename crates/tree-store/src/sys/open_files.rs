//! The limit on open files. A walk keeps one open for each level of a tree, on each thread.
#![allow(unsafe_code)]

use std::{os::unix::process::CommandExt, process::Command, sync::OnceLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Enough for many threads at the greatest depth.
const WANTED: u64 = 65_536;

/// The limit that the process started with, if it has been raised since.
static FORMER: OnceLock<Rlimit> = OnceLock::new();

/// Raises this process's soft limit, as far as the hard one allows. If that is refused, work
/// goes on under the limit as it is.
pub fn raise_open_file_limit() {
    let former = getrlimit(Resource::Nofile);
    let wanted = former.maximum.map_or(WANTED, |hard| hard.min(WANTED));
    if former.current.is_some_and(|soft| soft < wanted)
        && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..former }).is_ok()
    {
        FORMER.get_or_init(|| former);
    }
}

/// Has `command` start with the limit that the user set. Programs that use `select` rely on it.
pub fn restore_open_file_limit(command: &mut Command) {
    if let Some(&former) = FORMER.get() {
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, former)?)) };
    }
}
