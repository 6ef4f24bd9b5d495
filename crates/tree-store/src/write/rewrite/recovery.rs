//! Finding out how far an unfinished rewrite got, and removing what it left.

use std::{fs::File, path::PathBuf};

use retake_os as os;
use retake_sandbox_core::{IoContext, Result};
use retake_store::{Snapshot, Store, read_note};

use super::{
    Rewrite,
    work::{Work, was_made_writable},
};
use crate::{
    entries::was_replaced,
    write::{
        check::Checker,
        in_place::{InPlace, ProgressNotes},
        plan::{Replacement, plan},
        rescue::rescue,
        root::Root,
        swap::settle_exchange,
        times::Times,
    },
};

impl Rewrite {
    /// Whether this rewrite had begun to put entries in place.
    fn began_swapping(self, root: &Root) -> Result<bool> {
        Ok(read_note(&root.marker)? == Some(self.tag))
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
        let began = self.began_swapping(root)?;
        let progress = ProgressNotes::of(&root.marker, self.tag).read()?;
        let mut paths = progress.waiting;
        for edit in plan(store, from, to, self.tag, &Times::Keep)? {
            let directory = os::fs::open_beneath(&root.directory, &edit.path).ok();
            let names = match &directory {
                Some(directory) => {
                    os::fs::list(directory).context("read", root.path.join(&edit.path))?
                }
                None => Vec::new(),
            };
            for replacement @ Replacement { name, temporary, new, .. } in &edit.replacements {
                let path = os::fs::join(&edit.path, name);
                // A half-written file counts as not replaced, since cleaning up restores it.
                if progress.interrupted.as_ref() == Some(&path)
                    && let Some(directory) = &directory
                    && let Some(file) =
                        InPlace::of(store, directory, replacement, root.path.join(&path))
                    && file.is_untouched_since()?
                {
                    paths.push(path);
                    continue;
                }
                // A new entry waits under its temporary name, and one to be removed under its own.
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
        let began = self.began_swapping(root)?;
        for edit in &work.edits {
            let path = root.path.join(&edit.path);
            let directory = match os::fs::open_beneath(work.root, &edit.path) {
                Err(error) if was_replaced(&error) => continue,
                directory => directory.context("open", &path)?,
            };
            if began {
                for replacement in &edit.replacements {
                    let path = work.path_of(edit, replacement);
                    settle_exchange(&directory, replacement).context("put back", &path)?;
                    rescue(store, &directory, replacement, &path)?;
                }
            }
            work.remove_temporaries(&directory, edit)?;
            work.remove_temporary(&directory, edit, &edit.trial)?;
            if was_made_writable(&directory, edit, &path)? {
                os::fs::set_mode(&directory, edit.old.mode).context("set the mode of", &path)?;
            }
        }
        Ok(())
    }
}
