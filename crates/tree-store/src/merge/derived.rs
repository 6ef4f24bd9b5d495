//! Taking derived files out of a merge where they would conflict, or outlive their directory.

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::Result;
use retake_store::{
    Batch, Edits, Snapshot,
    tree::{Node, nodes_match},
};

use super::three_way::{ThreeWay, Versions};
use crate::{Derived, Differ, Selection, entries::is_git_directory};

/// Edits `base` and `incoming` so that merging them into `present` removes the derived files that
/// both sides changed. Neither side's version was made from the merged sources.
pub(crate) fn drop_conflicting_derived_files(
    batch: &Batch,
    derived: &Derived,
    selection: Selection,
    base: &mut Snapshot,
    present: &Snapshot,
    incoming: &mut Snapshot,
) -> Result<()> {
    let mut search = Search { batch, derived, selection, to_drop: Edits::new() };
    let versions = Versions {
        base: Some(&Node::Directory(base.root)),
        present: Some(&Node::Directory(present.root)),
        incoming: Some(&Node::Directory(incoming.root)),
    };
    search.visit(Path::new(""), versions, false)?;
    if !search.to_drop.is_empty() {
        // It then seems that only the incoming side has touched them, and has deleted them.
        let removals = search.to_drop.keys().map(|path| (path.clone(), None)).collect();
        base.root = batch.edit(base.root, &search.to_drop)?;
        incoming.root = batch.edit(incoming.root, &removals)?;
    }
    Ok(())
}

struct Search<'a> {
    batch: &'a Batch<'a>,
    derived: &'a Derived,
    selection: Selection<'a>,
    /// The paths to drop, each with its present version.
    to_drop: Edits,
}

impl Search<'_> {
    /// `is_orphaned` says that one side has deleted a directory above `path`.
    fn visit(&mut self, path: &Path, versions: Versions, is_orphaned: bool) -> Result<()> {
        let Versions { base, present, incoming } = versions;
        let is_left_out = |node| matches!(node, Some(&Node::LeftOut(_)));
        if nodes_match(present, incoming)
            || (!is_orphaned && (nodes_match(base, incoming) || nodes_match(base, present)))
            || [base, present, incoming].into_iter().any(is_left_out)
            || !self.selection.reaches(path)
            || is_git_directory(path)
        {
            return Ok(());
        }
        let store = self.batch.store();
        let is_directory = versions.are_directories();
        if !is_directory.present && !is_directory.incoming {
            if self.selection.includes(path) && self.derived.includes(path, false) {
                self.to_drop.insert(path.to_owned(), present.cloned());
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
                self.to_drop.insert(path.to_owned(), present.cloned());
            }
            return Ok(());
        }
        let is_deleted = is_directory.base && !(is_directory.present && is_directory.incoming);
        let trees = versions.try_map(|node| store.view_or_empty(node))?;
        for (name, present, incoming) in trees.present.differences(&trees.incoming)? {
            let versions = ThreeWay { base: trees.base.get(name)?, present, incoming };
            let versions = versions.as_ref().map(Option::as_ref);
            self.visit(&os::fs::join(path, name), versions, is_orphaned || is_deleted)?;
        }
        Ok(())
    }

    /// Whether everything in a derived directory is derived too. A pattern with `!` can exempt a
    /// path.
    fn is_all_derived(&self, directory: &Path, versions: Versions) -> Result<bool> {
        let is_work = |path: &Path, node: &Node| {
            !self.derived.includes(&directory.join(path), node.as_directory().is_some())
        };
        for version in [versions.present, versions.incoming] {
            if let Some(Node::Directory(tree)) = version
                && !self.batch.store().find_all(*tree, &is_work)?.is_empty()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
