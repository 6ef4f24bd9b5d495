//! Killing retake or holding it still at one of its fault points, and making its system calls fail.

use std::{fmt::Display, fs, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{Output, World, require_program, wait_until};

/// The step of a rollback or an apply at which it has saved everything and written nothing.
pub(crate) const BEFORE_WRITING: &str = "1:write the catalog";
/// The step at which it has written everything, and has not yet recorded that.
pub(crate) const AFTER_WRITING: &str = "2:write the catalog";

/// Runs `retake ARGUMENTS`, and kills it before its `step`.
#[track_caller]
pub(crate) fn killed_at(world: &World, step: &str, arguments: &str) {
    let output = world.run(&format!("RETAKE_FAULT='kill:{step}' exec retake {arguments}"));
    assert_eq!(output.code, None, "{output}");
}

/// Runs `retake ARGUMENTS`, and calls `meddle` before its `step`. `None` if it ends without
/// reaching that step.
pub(crate) fn paused_at(
    world: &World,
    step: impl Display,
    arguments: &str,
    meddle: impl FnOnce(Pid),
) -> Option<Output> {
    let script = format!("RETAKE_FAULT='stop:{step}' exec retake {arguments}");
    let mut process =
        world.command(&script).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = Pid::from_child(&process);
    let state = format!("/proc/{}/stat", process.id());
    wait_until("it pauses or ends", || {
        process.try_wait().unwrap().is_some()
            || fs::read_to_string(&state).unwrap().contains(") T ")
    });
    if process.try_wait().unwrap().is_some() {
        // This also waits for any process of its own that still has its output open.
        process.wait_with_output().unwrap();
        return None;
    }
    meddle(pid);
    kill_process(pid, Signal::CONT).unwrap();
    Some(Output::of(&script, process.wait_with_output().unwrap()))
}

/// The start of a command line whose program gets `error` from some system calls. The programs
/// that it starts do not. `error` may go on with more of strace's options.
pub(crate) fn failing(calls: &str, error: &str) -> String {
    require_program("strace");
    format!(
        "strace -f -b execve -qq -o $ROOT/trace -e trace={calls} -e inject={calls}:error={error}"
    )
}
