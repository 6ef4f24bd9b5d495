//! Turning a directory that holds one snapshot into another.
//!
//! Nothing visible changes until every new entry is durable under a temporary name, and
//! every old one is known to be in the store. Then come only renames, which a full disk
//! does not hinder and which can be taken back. The few files that no rename will do for are
//! rewritten in place, after all others.

mod in_place_steps;

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rayon::prelude::*;
use retake_os::{self as os, fs::Access};
use retake_sandbox_core::{Error, IoContext, Result};
use retake_store::{
    Snapshot, Store, fault, lock, random, read_note, remove_entry,
    tree::{Node, Time},
    write_note,
};
use serde::{Deserialize, Serialize};

use super::{
    as_written::{self, Deviation},
    attributes,
    build::{Builder, Target},
    check::{Checker, changed_meanwhile, fingerprint},
    in_place::{InPlace, Notes},
    inherit,
    losses::Losses,
    method::{Chooser, Method, takes_renames},
    names,
    plan::{DirectoryEdit, Replacement, plan},
    rescue::rescue,
    swap::{Swapped, confirm, settle_exchange, swap, swap_back},
    sync::Syncer,
    times::{Judge, Times, built_before},
};
use crate::scan::leaf::was_replaced;

const OWNER_ACCESS: u32 = 0o700;
/// How long to wait for programs to close the files that were replaced under them.
const WRITER_PATIENCE: Duration = Duration::from_millis(200);

/// The top of a directory that is to be rewritten.
pub struct Root {
    /// The open directory.
    pub directory: File,
    /// What messages call it.
    pub path: PathBuf,
    /// The directory that it is or stands in for, whose surroundings say what git ignores.
    pub original: PathBuf,
    /// A file that names the last rewrite to have begun putting entries in place.
    pub marker: PathBuf,
}

/// The settings of one rewrite. They go in the journal with it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    /// Makes its temporary names its own.
    tag: u64,
    built_before: Option<Time>,
    keep_times: bool,
}

impl Rewrite {
    /// Settings for writing `merged`, whose new entries come from `incoming`.
    pub fn new(store: &Store, incoming: &Snapshot, merged: &Snapshot) -> Result<Self> {
        Ok(Self {
            tag: random()?,
            built_before: built_before(store, incoming, merged)?,
            keep_times: false,
        })
    }

    /// Settings for one attempt to take this rewrite back. With an earlier attempt's tag, it would
    /// seem to have begun.
    pub(crate) fn reversed(self) -> Result<Self> {
        Ok(Self { tag: random()?, built_before: None, ..self })
    }

    /// The same, but files keep their saved times, as in a new tree or a git directory.
    pub fn keeping_times(self) -> Self {
        Self { keep_times: true, ..self }
    }

    pub(crate) fn tag(self) -> u64 {
        self.tag
    }

    /// Turns `root`, which holds `from`, into `to`, touching only what differs.
    ///
    /// After a failure, [`Rewrite::clean_up`] is still to be called.
    pub fn write(
        self,
        store: &Store,
        root: &Root,
        [from, to]: [&Snapshot; 2],
        judge: Judge,
    ) -> Result<()> {
        let times = if self.keep_times {
            Times::Keep
        } else {
            Times::rewriting(&root.original, self.built_before)
        };
        let edits = plan(store, from, to, self.tag, &times)?;
        let mut work = Work::new(root, self.tag, edits);
        if work.edits.is_empty() {
            return Ok(());
        }
        work.check(store, [from, to])?;
        let deviations = work.stage(store, to, judge)?;
        as_written::record(&root.marker, self.tag, deviations)?;
        work.prepare_in_place(store)?;
        write_note(&root.marker, &self.tag)?;
        work.swap_all(store, || work.write_in_place(store, judge))?;
        work.finish()?;
        work.losses.announce(store);
        Ok(())
    }

    /// The paths that a [`Rewrite::write`] which did not finish has not replaced. Ask before
    /// cleaning up.
    pub(crate) fn unreached(
        self,
        store: &Store,
        root: &Root,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Vec<PathBuf>> {
        let began = read_note(&root.marker)? == Some(self.tag);
        let progress = Notes::of(&root.marker, self.tag).read()?;
        let mut paths = progress.waiting;
        for edit in plan(store, from, to, self.tag, &Times::Keep)? {
            let directory = os::fs::open_beneath(&root.directory, &edit.path).ok();
            let names = directory.as_ref().map(os::fs::list).transpose();
            let names = names.context("read", root.path.join(&edit.path))?.unwrap_or_default();
            for replacement @ Replacement { name, temporary, new, .. } in &edit.replacements {
                let path = os::fs::join(&edit.path, name);
                // Cleaning up gives it its old version back.
                if progress.interrupted.as_ref() == Some(&path)
                    && let Some(directory) = &directory
                    && let Some(file) =
                        InPlace::of(store, directory, replacement, root.path.join(&path))
                    && file.is_untouched_since()?
                {
                    paths.push(path);
                    continue;
                }
                let is_waiting = |directory: &File| match new {
                    Some(new) => {
                        Checker::new(store).verify(directory, temporary, new, &root.path).is_ok()
                    }
                    None => {
                        os::fs::is_listed(&names, name) && !os::fs::is_listed(&names, temporary)
                    }
                };
                if !began || directory.as_ref().is_some_and(is_waiting) {
                    paths.push(path);
                }
            }
        }
        Ok(paths)
    }

    /// Removes the temporary entries of a [`Rewrite::write`] that did not finish, and puts
    /// back the modes of directories that it made writable.
    pub fn clean_up(
        self,
        store: &Store,
        root: &Root,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        let edits = plan(store, from, to, self.tag, &Times::Keep)?;
        let work = Work::new(root, self.tag, edits);
        work.take_back_interrupted(store)?;
        let began = read_note(&root.marker)? == Some(self.tag);
        for edit in &work.edits {
            let path = root.path.join(&edit.path);
            let directory = match os::fs::open_beneath(work.root, &edit.path) {
                Err(error) if was_replaced(&error) => continue,
                directory => directory.context("open", &path)?,
            };
            for replacement in edit.replacements.iter().filter(|_| began) {
                let path = work.path_of(edit, replacement);
                settle_exchange(&directory, replacement).context("put back", &path)?;
                rescue(store, &directory, replacement, &path)?;
            }
            work.remove_temporaries(&directory, edit)?;
            work.remove_temporary(&directory, edit, &edit.trial)?;
            let mode = os::fs::stat(&directory, b"").context("read", &path)?.mode & 0o7777;
            if mode != edit.old.mode && mode == edit.old.mode | OWNER_ACCESS {
                os::fs::set_mode(&directory, edit.old.mode).context("set the mode of", &path)?;
            }
        }
        Ok(())
    }
}

struct Work<'a> {
    path: &'a Path,
    root: &'a File,
    edits: Vec<DirectoryEdit>,
    notes: Notes,
    losses: Losses,
}

impl<'a> Work<'a> {
    fn new(root: &'a Root, tag: u64, edits: Vec<DirectoryEdit>) -> Self {
        let notes = Notes::of(&root.marker, tag);
        Self { path: &root.path, root: &root.directory, edits, notes, losses: Losses::default() }
    }

    /// Directories are opened when needed, since there may be more of them than a process
    /// may keep open.
    fn open(&self, edit: &DirectoryEdit) -> Result<File> {
        os::fs::open_beneath(self.root, &edit.path).map_err(|cause| {
            let path = self.path.join(&edit.path);
            if was_replaced(&cause) {
                changed_meanwhile(&path)
            } else {
                Error::io("open", path, cause)
            }
        })
    }

    fn path_of(&self, edit: &DirectoryEdit, replacement: &Replacement) -> PathBuf {
        os::fs::join(&self.path.join(&edit.path), &replacement.name)
    }

    /// Verifies the old entries, and notes each one's fingerprint and how it is to be replaced.
    fn check(&mut self, store: &Store, snapshots: [&Snapshot; 2]) -> Result<()> {
        let mut edits = std::mem::take(&mut self.edits);
        let checker = Checker::new(store);
        let chooser = Chooser::new(self.root, self.path, snapshots, &self.losses)?;
        edits.par_iter_mut().try_for_each(|edit| {
            let directory = self.open(edit)?;
            let is_open = takes_renames(&directory, &self.path.join(&edit.path))?;
            edit.replacements.par_iter_mut().try_for_each(|replacement| {
                let name = &replacement.name;
                let place = os::fs::join(&edit.path, name);
                let path = self.path.join(&place);
                checker.note_database(&directory, name, &path)?;
                if let Some(old) = &replacement.old {
                    let before = fingerprint(&directory, name);
                    checker.verify(&directory, name, old, &path)?;
                    replacement.expected = Some(before.map_err(|cause| {
                        if was_replaced(&cause) {
                            changed_meanwhile(&path)
                        } else {
                            Error::io("read", &path, cause)
                        }
                    })?);
                }
                replacement.method = chooser.choose(&directory, is_open, replacement, &place)?;
                Ok(())
            })
        })?;
        self.edits = edits;
        checker.refuse_open_databases()
    }

    fn stage(&self, store: &Store, to: &Snapshot, judge: Judge) -> Result<Vec<Deviation>> {
        let mut builder = Builder::new(store, self.path, self.root, &to.links, &self.losses);
        builder.judge = judge;
        self.edits.par_iter().try_for_each(|edit| {
            let is_renamed = |replacement: &&Replacement| replacement.method == Method::Rename;
            let parent = &self.open(edit)?;
            if !edit.replacements.iter().any(|replacement| is_renamed(&replacement))
                && !takes_renames(parent, &self.path.join(&edit.path))?
            {
                return Ok(());
            }
            if edit.old.mode & OWNER_ACCESS != OWNER_ACCESS
                && os::fs::check_access(parent, ".", Access::W_OK).is_err()
            {
                os::fs::set_mode(parent, edit.old.mode | OWNER_ACCESS)
                    .context("write in", self.path.join(&edit.path))?;
            }
            names::try_out(parent, edit, &self.path.join(&edit.path))?;
            edit.replacements.par_iter().filter(is_renamed).try_for_each(
                |Replacement { name, temporary, old, new, .. }| {
                    let target = Target {
                        parent,
                        name: temporary,
                        path: os::fs::join(&edit.path, name),
                        actual_path: os::fs::join(&edit.path, temporary),
                        times: &edit.times,
                        replaced: old.as_ref().and_then(Node::as_file),
                        stamp: None,
                        source: None,
                        plain_owner: None,
                    };
                    new.as_ref().map_or(Ok(()), |new| builder.build(&target, new))
                },
            )
        })?;
        builder.syncer.finish(self.root).context("sync", self.path)?;
        Ok(std::mem::take(&mut lock(&builder.deviations)))
    }

    /// Makes the renames, and then calls `last_step`. If either fails, they are taken back.
    fn swap_all(&self, store: &Store, last_step: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut done = Vec::new();
        let swapped = self.edits.iter().try_for_each(|edit| {
            let directory = self.open(edit)?;
            let renamed = edit.replacements.iter().filter(|entry| entry.method == Method::Rename);
            // Removals come first. Where case is folded, one may free the name of an addition.
            let (removals, others): (Vec<_>, Vec<_>) =
                renamed.partition(|entry| entry.new.is_none());
            for replacement in removals.into_iter().chain(others) {
                let path = self.path_of(edit, replacement);
                fault::point("put an entry in place")?;
                if swap(&directory, replacement, &path)? == Swapped::Reversibly {
                    done.push((edit, replacement));
                }
            }
            Ok(())
        });
        let outcome = swapped.and_then(|()| {
            fault::point("look at the old entries a last time")?;
            let deadline = Instant::now() + WRITER_PATIENCE;
            done.par_chunk_by(|a, b| std::ptr::eq(a.0, b.0)).try_for_each(|done| {
                let directory = self.open(done[0].0)?;
                done.iter().try_for_each(|(edit, replacement)| {
                    let path = self.path_of(edit, replacement);
                    confirm(store, &directory, replacement, &path, deadline)
                })
            })?;
            last_step()
        });
        if outcome.is_err() {
            for (edit, replacement) in done.into_iter().rev() {
                swap_back(&self.open(edit)?, replacement)
                    .context("put back", self.path_of(edit, replacement))?;
            }
        }
        outcome
    }

    /// Drops the old entries, sets the directories' attributes, and syncs.
    fn finish(&self) -> Result<()> {
        let syncer = Syncer::default();
        for edit in &self.edits {
            let (directory, path) = (self.open(edit)?, self.path.join(&edit.path));
            self.remove_temporaries(&directory, edit)?;
            let mode = os::fs::stat(&directory, b"").context("read", &path)?.mode & 0o7777;
            let was_opened_up = mode != edit.old.mode && mode == edit.old.mode | OWNER_ACCESS;
            if was_opened_up || !edit.old.matches(&edit.new) {
                let losses = attributes::set(&directory, &edit.new, None)
                    .context("set the attributes of", &path)?;
                self.losses.add(losses, &path);
            }
            let losses = inherit::add_flags(&directory, edit.new.flags & !edit.old.flags)
                .context("set the attributes of", &path)?;
            self.losses.add(losses, &path);
            syncer.add(&directory).context("sync", &path)?;
        }
        syncer.finish(self.root).context("sync", self.path)
    }

    fn remove_temporaries(&self, directory: &File, edit: &DirectoryEdit) -> Result<()> {
        edit.replacements
            .par_iter()
            .try_for_each(|entry| self.remove_temporary(directory, edit, &entry.temporary))
    }

    fn remove_temporary(&self, directory: &File, edit: &DirectoryEdit, name: &[u8]) -> Result<()> {
        // Looking first spares a directory that we may not write, and never did.
        match os::fs::stat(directory, name) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            _ => {
                fault::point("remove an old entry")?;
                remove_entry(directory, name, &os::fs::join(&self.path.join(&edit.path), name))
            }
        }
    }
}
