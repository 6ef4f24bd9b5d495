//! Running code in a child process, before it runs a program.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, OsStr},
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::Command,
};

use retake_sandbox_core::{Error, IoContext, Result};

use crate::step::{Step, explain};

/// A path in the form that the child can use without allocating.
pub(crate) fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    CString::new(text.as_ref().as_bytes()).context("use the path", text.as_ref())
}

/// Has `command` run `setup` between fork and exec.
pub(crate) fn before_exec(
    command: &mut Command,
    setup: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    #[cfg(coverage)]
    let setup = crate::coverage::counted(setup);
    // SAFETY: every setup in this crate only makes system calls, on values that were made
    // before the fork. None allocates or takes a lock.
    unsafe { command.pre_exec(setup) };
}

/// Runs `work` in a child process that runs no program. A process with threads cannot enter
/// a user namespace itself.
pub(crate) fn in_child(
    mut work: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let mut command = Command::new("/");
    before_exec(&mut command, move || work().and(Err(Step::Done.error(0))));
    match command.status() {
        Err(error) if Step::Done.is_in(&error) => Ok(()),
        Err(error) => {
            Err(explain(&error).unwrap_or_else(|| Error::io("start", "a process", error)))
        }
        Ok(status) => Err(Error::io("run", "a process", io::Error::other(status.to_string()))),
    }
}
