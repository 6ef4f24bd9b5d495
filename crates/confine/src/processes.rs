//! Finding and killing the processes that commands have started.

use std::{
    collections::{HashMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
};

use nix::{errno::Errno, sys::signal::Signal};
use retake_os::{
    mounts,
    process::{self, Process},
};
use retake_sandbox_core::{Error, IoContext, Result};

use crate::covers::Cover;

/// The processes that have one of these signs, with all that descend from them or are in a process
/// group that one of them leads.
///
/// No one sign is enough: a daemon leaves its parent and its group, and some overwrite their
/// environment too.
pub struct Family<'a> {
    /// A child that has not been waited for, so that its id is still its own.
    pub leader: Option<u32>,
    /// The start of a `NAME=value` in their environment.
    pub marker: &'a str,
    /// The plan whose covers they have, if not empty. With a `leader`, they share its mount namespace too.
    pub plan: &'a str,
}

fn namespace_number(process: Process) -> Option<u64> {
    Some(fs::metadata(process.directory().join("ns/mnt")).ok()?.ino())
}

impl Family<'_> {
    /// Those that are running, by rising id. This process is never among them.
    pub fn list(&self) -> Result<Vec<Process>> {
        let mut family = Vec::from_iter(self.gather(|_| {})?);
        family.sort_by_key(|process| process.id());
        Ok(family)
    }

    /// Kills them all.
    pub fn kill(&self) -> Result<()> {
        // Each is stopped as it is found. None can then start another, or orphan one by dying.
        let mut outcomes = Vec::new();
        let family = self.gather(|process| outcomes.push(signal(process, Signal::SIGSTOP)))?;
        // One that cannot be signalled must not spare the others.
        outcomes.extend(family.into_iter().map(|process| signal(process, Signal::SIGKILL)));
        outcomes.into_iter().collect()
    }

    fn gather(&self, mut on_finding: impl FnMut(Process)) -> Result<HashSet<Process>> {
        let mut family = HashSet::new();
        let mut verdicts = HashMap::new();
        loop {
            let mut found = process::all().context("read", process::TABLE)?;
            found.retain(|&process| {
                if family.contains(&process) || process == Process::current() {
                    return false;
                }
                let Some(status) = process.status().filter(|status| !status.is_zombie) else {
                    return false;
                };
                self.leader == Some(process.id())
                    || family.contains(&status.parent)
                    || family.contains(&status.group)
                    || self.has_marker(process)
                    || (!self.plan.is_empty() && self.has_mounts(process, &mut verdicts))
            });
            if found.is_empty() {
                return Ok(family);
            }
            for process in found {
                on_finding(process);
                family.insert(process);
            }
        }
    }

    fn has_marker(&self, process: Process) -> bool {
        process.environment().iter().any(|variable| variable.starts_with(self.marker.as_bytes()))
    }

    /// `verdicts` has the answer for each mount namespace that was looked at.
    fn has_mounts(&self, process: Process, verdicts: &mut HashMap<u64, bool>) -> bool {
        let Some(number) = namespace_number(process) else { return false };
        *verdicts.entry(number).or_insert_with(|| {
            let is_near = self.leader.is_none_or(|leader| {
                namespace_number(Process::new(leader)) == Some(number)
                    && namespace_number(Process::current()) != Some(number)
            });
            let table = if is_near { mounts::of(process).unwrap_or_default() } else { Vec::new() };
            table.into_iter().filter_map(Cover::of).any(|cover| cover.plan == self.plan)
        })
    }
}

fn signal(process: Process, signal: Signal) -> Result<()> {
    match process.signal(signal) {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(cause) => Err(Error::io("kill process", process.id().to_string(), cause)),
    }
}
