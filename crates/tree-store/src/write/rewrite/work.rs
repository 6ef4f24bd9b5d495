//! The steps of a rewrite: check, stage, swap and finish.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rayon::prelude::*;
use retake_os::{self as os, fs::Access};
use retake_sandbox_core::{IoContext, Result};
use retake_store::{Snapshot, Store, fault, lock, remove_entry, tree::Node};

use crate::write::{
    as_written::Deviation,
    attributes,
    build::{Builder, Target},
    check::{Checker, access_error, fingerprint},
    in_place::ProgressNotes,
    inherit,
    losses::Losses,
    method::{MethodChooser, takes_renames},
    names,
    plan::{DirectoryEdit, Replacement},
    root::Root,
    swap::{Swapped, confirm, swap, swap_back},
    sync::Syncer,
    times::BuildRoleOf,
};

/// The permissions that a read-only directory is given while its entries are replaced.
const OWNER_ACCESS: u32 = 0o700;
/// How long to wait for programs to close the files that were replaced under them.
const WRITER_PATIENCE: Duration = Duration::from_millis(200);

/// An entry that was swapped, and can be swapped back.
struct Swap<'a> {
    edit: &'a DirectoryEdit,
    replacement: &'a Replacement,
}

/// One rewrite of one root.
pub(super) struct Work<'a> {
    pub(super) path: &'a Path,
    pub(super) root: &'a File,
    pub(super) edits: Vec<DirectoryEdit>,
    pub(super) notes: ProgressNotes,
    pub(super) losses: Losses,
}

impl<'a> Work<'a> {
    pub(super) fn new(root: &'a Root, tag: u64, edits: Vec<DirectoryEdit>) -> Self {
        let notes = ProgressNotes::of(&root.marker, tag);
        Self { path: &root.path, root: &root.directory, edits, notes, losses: Losses::default() }
    }

    /// Directories are opened when needed, since there may be more of them than a process
    /// may keep open.
    pub(super) fn open(&self, edit: &DirectoryEdit) -> Result<File> {
        os::fs::open_beneath(self.root, &edit.path)
            .map_err(|cause| access_error("open", &self.path.join(&edit.path), cause))
    }

    pub(super) fn path_of(&self, edit: &DirectoryEdit, replacement: &Replacement) -> PathBuf {
        os::fs::join(&self.path.join(&edit.path), &replacement.name)
    }

    /// Verifies the old entries, and notes each one's fingerprint and how it is to be replaced.
    pub(super) fn check(&mut self, store: &Store, from: &Snapshot, to: &Snapshot) -> Result<()> {
        let mut edits = std::mem::take(&mut self.edits);
        let checker = Checker::new(store);
        let chooser = MethodChooser::new(self.root, self.path, from, to, &self.losses)?;
        edits.par_iter_mut().try_for_each(|edit| {
            let directory = self.open(edit)?;
            let allows_renames = takes_renames(&directory, &self.path.join(&edit.path))?;
            edit.replacements.par_iter_mut().try_for_each(|replacement| {
                let name = &replacement.name;
                let place = os::fs::join(&edit.path, name);
                let path = self.path.join(&place);
                checker.note_database(&directory, name, &path)?;
                if let Some(old) = &replacement.old {
                    let before = fingerprint(&directory, name);
                    checker.verify(&directory, name, old, &path)?;
                    replacement.expected =
                        Some(before.map_err(|cause| access_error("read", &path, cause))?);
                }
                replacement.method =
                    chooser.choose(&directory, allows_renames, replacement, &place)?;
                Ok(())
            })
        })?;
        self.edits = edits;
        checker.refuse_open_databases()
    }

    /// Makes every new entry durable under its temporary name. Returns the files whose attributes
    /// came out differently.
    pub(super) fn stage(
        &self,
        store: &Store,
        to: &Snapshot,
        role_of: BuildRoleOf,
    ) -> Result<Vec<Deviation>> {
        let mut builder = Builder::new(store, self.path, self.root, &to.links, &self.losses);
        builder.role_of = role_of;
        self.edits.par_iter().try_for_each(|edit| self.stage_directory(&builder, edit))?;
        builder.syncer.finish(self.root).context("sync", self.path)?;
        Ok(std::mem::take(&mut lock(&builder.deviations)))
    }

    fn stage_directory(&self, builder: &Builder, edit: &DirectoryEdit) -> Result<()> {
        let parent = &self.open(edit)?;
        let path = self.path.join(&edit.path);
        if !edit.replacements.iter().any(Replacement::is_renamed) && !takes_renames(parent, &path)?
        {
            return Ok(());
        }
        if edit.old.mode & OWNER_ACCESS != OWNER_ACCESS
            && os::fs::check_access(parent, ".", Access::W_OK).is_err()
        {
            os::fs::set_mode(parent, edit.old.mode | OWNER_ACCESS).context("write in", &path)?;
        }
        names::try_out(parent, edit, &path)?;
        let renamed = edit.replacements.par_iter().filter(|replacement| replacement.is_renamed());
        renamed.try_for_each(|Replacement { name, temporary, old, new, .. }| {
            let Some(new) = new else { return Ok(()) };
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
            builder.build(&target, new)
        })
    }

    /// Makes the renames, and then calls `last_step`. If either fails, the renames are taken back.
    pub(super) fn swap_all(
        &self,
        store: &Store,
        last_step: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut done = Vec::new();
        let outcome = self
            .swap_each(&mut done)
            .and_then(|()| self.confirm_each(store, &done))
            .and_then(|()| last_step());
        if outcome.is_err() {
            for Swap { edit, replacement } in done.into_iter().rev() {
                swap_back(&self.open(edit)?, replacement)
                    .context("put back", self.path_of(edit, replacement))?;
            }
        }
        outcome
    }

    /// Puts the staged entries in place, and adds to `done` those that can be swapped back.
    fn swap_each<'s>(&'s self, done: &mut Vec<Swap<'s>>) -> Result<()> {
        for edit in &self.edits {
            let directory = self.open(edit)?;
            let renamed = edit.replacements.iter().filter(|replacement| replacement.is_renamed());
            // Removals come first. Where case is folded, one may free the name of an addition.
            let (removals, others): (Vec<_>, Vec<_>) =
                renamed.partition(|replacement| replacement.new.is_none());
            for replacement in removals.into_iter().chain(others) {
                let path = self.path_of(edit, replacement);
                fault::point("put an entry in place")?;
                if swap(&directory, replacement, &path)? == Swapped::Reversibly {
                    done.push(Swap { edit, replacement });
                }
            }
        }
        Ok(())
    }

    /// Fails if one of the old entries was written to after it was checked.
    fn confirm_each(&self, store: &Store, done: &[Swap]) -> Result<()> {
        fault::point("look at the old entries a last time")?;
        let deadline = Instant::now() + WRITER_PATIENCE;
        let by_directory = done.par_chunk_by(|a, b| std::ptr::eq(a.edit, b.edit));
        by_directory.try_for_each(|swaps| {
            let directory = self.open(swaps[0].edit)?;
            for Swap { edit, replacement } in swaps {
                confirm(
                    store,
                    &directory,
                    replacement,
                    &self.path_of(edit, replacement),
                    deadline,
                )?;
            }
            Ok(())
        })
    }

    /// Drops the old entries, sets the directories' attributes, and syncs.
    pub(super) fn finish(&self) -> Result<()> {
        let syncer = Syncer::default();
        for edit in &self.edits {
            let directory = self.open(edit)?;
            let path = self.path.join(&edit.path);
            self.remove_temporaries(&directory, edit)?;
            if was_made_writable(&directory, edit, &path)? || !edit.old.matches(&edit.new) {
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

    pub(super) fn remove_temporaries(&self, directory: &File, edit: &DirectoryEdit) -> Result<()> {
        edit.replacements
            .par_iter()
            .try_for_each(|entry| self.remove_temporary(directory, edit, &entry.temporary))
    }

    pub(super) fn remove_temporary(
        &self,
        directory: &File,
        edit: &DirectoryEdit,
        name: &[u8],
    ) -> Result<()> {
        // Look first: in a directory that this user may not write, removing would fail even though
        // nothing was staged there.
        match os::fs::stat(directory, name) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            _ => {
                fault::point("remove an old entry")?;
                remove_entry(directory, name, &os::fs::join(&self.path.join(&edit.path), name))
            }
        }
    }
}

/// Whether `directory` still has the mode that staging gave it in order to write there.
pub(super) fn was_made_writable(
    directory: &File,
    edit: &DirectoryEdit,
    path: &Path,
) -> Result<bool> {
    let mode = os::fs::stat(directory, b"").context("read", path)?.mode & 0o7777;
    Ok(mode != edit.old.mode && mode == edit.old.mode | OWNER_ACCESS)
}
