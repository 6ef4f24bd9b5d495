//! Turning a pruned copy of one snapshot into a whole copy of another, as if it were made anew.

use std::{
    collections::HashSet,
    fs::File,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use retake_os as os;
use retake_sandbox_core::{ContentId, IoContext, Result};
use retake_store::{Snapshot, Store, remove_entry, tree::Node};

use super::{Builder, Target};
use crate::{
    entries::open_root,
    write::{Pruned, attributes, losses::Losses, times::Times},
};

/// Makes `root`, which was filled from the tree `had` and then `pruned`, hold `wanted`, durably and
/// with its saved times.
pub(crate) fn refill(
    store: &Store,
    root: &Path,
    had: ContentId,
    pruned: Pruned,
    wanted: &Snapshot,
) -> Result<()> {
    let directory = open_root(root)?;
    let losses = Losses::default();
    let builder = Builder::new(store, root, &directory, &wanted.links, &losses);
    let mut touched = pruned.touched;
    let linked = wanted.links.groups().iter().flatten();
    touched.extend(linked.flat_map(|path| path.ancestors()).map(Path::to_owned));
    Refiller { builder: &builder, touched }.directory(
        &directory,
        Path::new(""),
        had,
        wanted.root,
    )?;
    builder.syncer.finish(&directory).context("sync", root)?;
    losses.forget_those_usual_in_a_copy();
    losses.announce(store);
    Ok(())
}

struct Refiller<'a> {
    builder: &'a Builder<'a>,
    /// What must be looked at even if both trees have it alike.
    touched: HashSet<PathBuf>,
}

impl Refiller<'_> {
    fn directory(
        &self,
        directory: &File,
        path: &Path,
        had: ContentId,
        wanted: ContentId,
    ) -> Result<()> {
        let Builder { store, root_path, losses, syncer, .. } = self.builder;
        let full_path = root_path.join(path);
        let had = store.tree(had)?;
        let wanted = store.tree(wanted)?;
        let before = os::fs::stat(directory, b"").context("read", &full_path)?;
        attributes::open_to_owner(directory).context("set the mode of", &full_path)?;
        let pairs: Vec<_> = had.pair_with(&wanted).collect();
        pairs
            .into_par_iter()
            .try_for_each(|(name, had, wanted)| self.entry(directory, path, name, had, wanted))?;

        let after = os::fs::stat(directory, b"").context("read", &full_path)?;
        let saved = &wanted.attributes;
        if had.attributes == *saved && (after.mtime, after.mode) == (saved.mtime, before.mode) {
            return Ok(());
        }
        let finish = || {
            losses.add(attributes::set(directory, saved, Some(saved.mtime))?, &full_path);
            syncer.add(directory)
        };
        finish().context("set the attributes of", &full_path)
    }

    fn entry(
        &self,
        parent: &File,
        above: &Path,
        name: &[u8],
        had: Option<&Node>,
        wanted: Option<&Node>,
    ) -> Result<()> {
        let Builder { store, root_path, .. } = self.builder;
        let path = os::fs::join(above, name);
        let full_path = root_path.join(&path);
        if os::fs::has_entry(parent, name).context("read", &full_path)? {
            if had == wanted && !self.touched.contains(&path) {
                return Ok(());
            }
            // Flags are set on a new directory in a certain order with its entries.
            if let (Some(Node::Directory(had)), Some(Node::Directory(wanted))) = (had, wanted)
                && (store.tree(*had)?.attributes.flags | store.tree(*wanted)?.attributes.flags) == 0
            {
                let directory = os::fs::open_directory(parent, name).context("open", &full_path)?;
                return self.directory(&directory, &path, *had, *wanted);
            }
            remove_entry(parent, name, &full_path)?;
        }
        let Some(wanted) = wanted else { return Ok(()) };
        let target = Target {
            parent,
            name,
            actual_path: path.clone(),
            path,
            times: &Times::Keep,
            replaced: None,
            stamp: None,
            source: None,
            plain_owner: None,
        };
        self.builder.build(&target, wanted)
    }
}
