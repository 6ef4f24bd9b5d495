//! Taking derived files out of a merge where they would conflict, or outlive their directory.

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::Result;
use retake_store::{
    Batch, Edits, Snapshot,
    tree::{Node, names_in, nodes_match},
};

use super::Derived;
use crate::{Differ, Selection, Versions, entries::is_git_directory};

/// Edits `base` and `incoming` so that merging them into `present` removes the derived files that
/// both sides changed. Neither side's version was made from the merged sources.
pub(crate) fn give_up_clashes(
    batch: &Batch,
    derived: &Derived,
    selection: Selection,
    base: &mut Snapshot,
    present: &Snapshot,
    incoming: &mut Snapshot,
) -> Result<()> {
    let mut search = Search { batch, derived, selection, clashes: Edits::new() };
    let versions = Versions {
        base: Some(&Node::Directory(base.root)),
        present: Some(&Node::Directory(present.root)),
        incoming: Some(&Node::Directory(incoming.root)),
    };
    search.visit(Path::new(""), versions, false)?;
    if !search.clashes.is_empty() {
        // It then seems that only the incoming side has touched them, and has deleted them.
        let removals = search.clashes.keys().map(|path| (path.clone(), None)).collect();
        base.root = batch.edit(base.root, &search.clashes)?;
        incoming.root = batch.edit(incoming.root, &removals)?;
    }
    Ok(())
}

struct Search<'a> {
    batch: &'a Batch<'a>,
    derived: &'a Derived,
    selection: Selection<'a>,
    /// Each with its present version.
    clashes: Edits,
}

impl Search<'_> {
    /// `is_orphaned` says that one side has deleted a directory above `path`.
    fn visit(&mut self, path: &Path, versions: Versions, is_orphaned: bool) -> Result<()> {
        let Versions { base, present, incoming } = versions;
        let sides = [base, present, incoming];
        if nodes_match(present, incoming)
            || (!is_orphaned && (nodes_match(base, incoming) || nodes_match(base, present)))
            || sides.iter().any(|node| matches!(node, Some(Node::LeftOut(_))))
            || !self.selection.reaches(path)
            || is_git_directory(path)
        {
            return Ok(());
        }
        let store = self.batch.store();
        let is_directory = |node: Option<&Node>| node.and_then(Node::as_directory).is_some();
        if !is_directory(present) && !is_directory(incoming) {
            if self.selection.includes(path) && self.derived.includes(path, false) {
                self.clashes.insert(path.to_owned(), present.cloned());
            }
            return Ok(());
        }
        // The files of one cache belong together, so half of each side's would be neither.
        if self.selection.includes(path)
            && self.derived.includes(path, true)
            && self.is_all_derived(path, versions)?
        {
            let differ = Differ::plain(store);
            let both_changed = !differ.same(base, incoming)? && !differ.same(base, present)?;
            if is_orphaned || (both_changed && !differ.same(present, incoming)?) {
                self.clashes.insert(path.to_owned(), present.cloned());
            }
            return Ok(());
        }
        let is_deleted = is_directory(base) && !(is_directory(present) && is_directory(incoming));
        let base = store.tree_or_empty(base)?;
        let present = store.tree_or_empty(present)?;
        let incoming = store.tree_or_empty(incoming)?;
        for name in names_in(&[&present, &incoming]) {
            let versions = Versions {
                base: base.get(name),
                present: present.get(name),
                incoming: incoming.get(name),
            };
            self.visit(&os::fs::join(path, name), versions, is_orphaned || is_deleted)?;
        }
        Ok(())
    }

    /// A pattern with `!` may have taken something in a derived directory off the list.
    fn is_all_derived(&self, directory: &Path, versions: Versions) -> Result<bool> {
        let is_work = |path: &Path, node: &Node| {
            !self.derived.includes(&directory.join(path), node.as_directory().is_some())
        };
        for tree in [versions.present, versions.incoming]
            .into_iter()
            .flatten()
            .filter_map(Node::as_directory)
        {
            if !self.batch.store().find_all(tree, &is_work)?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
