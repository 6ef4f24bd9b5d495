//! Finding and killing the processes that a command started.

use std::collections::HashSet;

use nix::{errno::Errno, sys::signal::Signal};
use retake_os::process::{self, Process};
use retake_sandbox_core::{Error, IoContext, Result};

/// Kills `leader`, the processes with `marker` (`NAME=value`) in their environment, and all
/// that descend from those or are in a process group that one of them leads.
///
/// `leader` must be a child that has not been waited for, so that its id is still its own.
pub fn kill_family(leader: Option<u32>, marker: &str) -> Result<()> {
    // Each is stopped as it is found. None can then start another, or orphan one by dying.
    let mut family = HashSet::new();
    let mut outcome = Ok(());
    loop {
        let mut found = process::all().context("read", process::TABLE)?;
        found.retain(|process| !family.contains(process));
        found.retain(|&process| {
            leader == Some(process.id())
                || is_related(process, &family)
                || has_marker(process, marker)
        });
        if found.is_empty() {
            break;
        }
        for process in found {
            outcome = outcome.and(signal(process, Signal::SIGSTOP));
            family.insert(process);
        }
    }
    // One that cannot be signalled must not spare the others.
    for process in family {
        outcome = outcome.and(signal(process, Signal::SIGKILL));
    }
    outcome
}

fn is_related(process: Process, family: &HashSet<Process>) -> bool {
    process
        .status()
        .is_some_and(|status| family.contains(&status.parent) || family.contains(&status.group))
}

fn has_marker(process: Process, marker: &str) -> bool {
    process.environment().iter().any(|variable| variable == marker.as_bytes())
}

fn signal(process: Process, signal: Signal) -> Result<()> {
    match process.signal(signal) {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(cause) => Err(Error::io("kill process", process.id().to_string(), cause)),
    }
}
