//! The steps of a rewrite that concern the files which it writes in place.

use retake_os as os;
use retake_sandbox_core::{IoContext, Result};
use retake_store::{Store, tree::Node};

use super::work::Work;
use crate::{
    entries::was_replaced,
    write::{
        in_place::InPlace,
        plan::{DirectoryEdit, Method, Replacement},
        times::BuildRoleOf,
    },
};

impl Work<'_> {
    fn replacements(&self) -> impl Iterator<Item = (&DirectoryEdit, &Replacement)> {
        self.edits.iter().flat_map(|edit| edit.replacements.iter().map(move |entry| (edit, entry)))
    }

    fn in_place(&self) -> impl Iterator<Item = (&DirectoryEdit, &Replacement)> {
        self.replacements().filter(|(_, replacement)| replacement.method == Method::InPlace)
    }

    /// Lists the files to be written in place, and makes sure that the store has their content.
    pub(super) fn prepare_in_place(&self, store: &Store) -> Result<()> {
        let mut paths = Vec::new();
        for (edit, Replacement { name, new, .. }) in self.in_place() {
            if let Some(Node::File(file)) = new {
                store.stream(file.content, &mut |_, _| Ok(()))?;
            }
            paths.push(os::fs::join(&edit.path, name));
        }
        if paths.is_empty() { Ok(()) } else { self.notes.list(paths.into_iter()) }
    }

    pub(super) fn write_in_place(&self, store: &Store, role_of: BuildRoleOf) -> Result<()> {
        for (position, (edit, replacement)) in self.in_place().enumerate() {
            let directory = self.open(edit)?;
            let path = self.path_of(edit, replacement);
            if let Some(file) = InPlace::of(store, &directory, replacement, path.clone()) {
                let place = os::fs::join(&edit.path, &replacement.name);
                let mtime = edit.times.of_file(&place, file.new, Some(file.old), role_of)?;
                let begin = || self.notes.begin(position);
                self.losses.add(file.write(replacement.expected, mtime, begin)?, &path);
            }
        }
        self.notes.remove()
    }

    /// Mends the file that was being written in place when an earlier attempt ended, if any.
    pub(super) fn take_back_interrupted(&self, store: &Store) -> Result<()> {
        let Some(interrupted) = self.notes.read()?.interrupted else { return self.notes.remove() };
        for (edit, replacement) in self.replacements() {
            if interrupted != os::fs::join(&edit.path, &replacement.name) {
                continue;
            }
            let path = self.path_of(edit, replacement);
            let directory = match os::fs::open_beneath(self.root, &edit.path) {
                Err(error) if was_replaced(&error) => break,
                directory => directory.context("open", &path)?,
            };
            if let Some(file) = InPlace::of(store, &directory, replacement, path) {
                file.take_back()?;
            }
        }
        self.notes.remove()
    }
}
