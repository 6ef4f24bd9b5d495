//! Coping with what the original gains after an overlay is put on it.
//!
//! That shows through to commands, and is in no saved state. It must neither break those
//! states nor stand in the way of a rollback.

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::{ContentId, Result, Rules};
use retake_store::{
    Batch, Edits, Snapshot,
    tree::{Node, Tree, names_in},
};
use retake_tree_store::{Coverage, Trust, is_directory, scan};

const OBJECTS: &str = ".git/objects";

/// `lower`, with the git objects that `original` has now. A commit in the sandbox may build
/// on one that was made there meanwhile.
pub(super) fn with_new_objects(
    batch: &Batch,
    lower: Snapshot,
    original: &Path,
) -> Result<Snapshot> {
    let store = batch.store();
    let directory = original.join(OBJECTS);
    let known = store.lookup(lower.root, OBJECTS)?;
    if !matches!(known, Some(Node::Directory(_)))
        || !is_directory(&original.join(".git"))?
        || !is_directory(&directory)?
    {
        return Ok(lower);
    }
    // The scan starts at `.git` so that it recognises the objects as a repository's. It then misses
    // none that git packs meanwhile.
    let mut rules = Rules::default();
    rules.exclude = vec!["/*".to_owned(), "!/objects".to_owned()];
    let git = scan(store, &original.join(".git"), &Coverage::new(&rules)?, Trust::Cache)?;
    let live = store.lookup(git.snapshot.root, "objects")?;
    let all = batch.union(known.as_ref(), live.as_ref(), &|_| true)?;
    Ok(Snapshot { root: batch.edit(lower.root, &Edits::from([(OBJECTS.into(), all)]))?, ..lower })
}

/// The two snapshots that a write goes between.
pub(super) struct Aligned {
    pub(super) from: Snapshot,
    pub(super) to: Snapshot,
}

/// Adjusts the snapshots of a write so that it removes no git object, and so that it only fills
/// and empties a directory which `is_shared` with the original, and never makes or removes one.
pub(super) fn align(
    batch: &Batch,
    from: &Snapshot,
    to: &Snapshot,
    is_shared: &dyn Fn(&Path) -> bool,
) -> Result<Aligned> {
    let mut aligner =
        Aligner { batch, is_shared, from_edits: Edits::new(), to_edits: Edits::new() };
    aligner.visit(
        Path::new(""),
        Some(&Node::Directory(from.root)),
        Some(&Node::Directory(to.root)),
    )?;
    let edited = |snapshot: &Snapshot, edits: &Edits| -> Result<Snapshot> {
        Ok(Snapshot { root: batch.edit(snapshot.root, edits)?, links: snapshot.links.clone() })
    };
    Ok(Aligned { from: edited(from, &aligner.from_edits)?, to: edited(to, &aligner.to_edits)? })
}

struct Aligner<'a> {
    batch: &'a Batch<'a>,
    is_shared: &'a dyn Fn(&Path) -> bool,
    from_edits: Edits,
    to_edits: Edits,
}

impl Aligner<'_> {
    fn visit(&mut self, path: &Path, from: Option<&Node>, to: Option<&Node>) -> Result<()> {
        if from == to {
            return Ok(());
        }
        match (from, to) {
            (Some(Node::Directory(_)), Some(Node::Directory(_))) if path == OBJECTS => {
                self.to_edits.insert(path.to_owned(), self.batch.union(from, to, &|_| true)?);
                return Ok(());
            }
            (Some(Node::Directory(_)), Some(Node::Directory(_))) => {}
            (Some(Node::Directory(id)), None) if (self.is_shared)(path) => {
                self.to_edits.insert(path.to_owned(), Some(self.emptied(*id)?));
            }
            (None, Some(Node::Directory(id))) if (self.is_shared)(path) => {
                self.from_edits.insert(path.to_owned(), Some(self.emptied(*id)?));
            }
            _ => return Ok(()),
        }
        let from = self.batch.store().tree_or_empty(from)?;
        let to = self.batch.store().tree_or_empty(to)?;
        for name in names_in(&[&from, &to]) {
            self.visit(&os::fs::join(path, name), from.get(name), to.get(name))?;
        }
        Ok(())
    }

    /// A directory with the attributes of the tree `id`, and no entries.
    fn emptied(&self, id: ContentId) -> Result<Node> {
        let attributes = self.batch.store().tree(id)?.attributes.clone();
        Ok(Node::Directory(self.batch.put_tree(&Tree { attributes, entries: Vec::new() })?))
    }
}
