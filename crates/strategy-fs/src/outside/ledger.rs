//! Remembering the base of every path that the upper layer has.
//!
//! A base is read from the machine once, by the first save that finds the path in the layer. That
//! includes paths which do not differ: a file that was only opened for writing has been copied up,
//! and a later edit on the machine must not make that copy look like the sandbox's work.
//!
//! A path leaves the layer when a command removes it and the machine has nothing there to hide. Its
//! base is kept for as long as the machine has nothing, so that it still counts as removed.

use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use rayon::prelude::*;
use retake_confine::Capture;
use retake_os as os;
use retake_sandbox_core::{ContentId, IoContext, Result, SandboxRecord, text};
use retake_store::{
    Batch, GcRoots, Snapshot, Store, read_note,
    tree::{Attributes, Entry, FileNode, Node, Reason, Time, Tree, names_in},
    write_note,
};
use serde::{Deserialize, Serialize};

use super::{
    delta::{Delta, top},
    machine::{Directory, Reader, entries_of},
};
use crate::upper_layer::{is_opaque, is_whiteout, is_whiteout_file, without_overlay_xattrs};

/// The name under which the sandbox holds its ledger.
const HELD: &str = "ledger";
/// The note that has [`Contested`].
const CONTESTED_NOTE: &str = "contested";

/// Three trees, which are stored as the entries of one.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// What the layer shows, without overlayfs's marks.
    pub(super) after: ContentId,
    pub(super) base: ContentId,
    /// The layer as it was scanned.
    seen: ContentId,
}

/// The paths whose base was read too late, as in [`super::delta::Facts::contested`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contested(#[serde(with = "text::serde_paths")] pub(super) Vec<PathBuf>);

impl Contested {
    pub(super) fn read(record: &SandboxRecord) -> Result<Self> {
        Ok(read_note(&record.state_dir.join(CONTESTED_NOTE))?.unwrap_or_default())
    }

    /// Remembers `more` too, and forgets those that have left the ledger.
    pub(super) fn update(
        store: &Store,
        record: &SandboxRecord,
        ledger: Ledger,
        more: Vec<PathBuf>,
    ) -> Result<Self> {
        let Self(known) = Self::read(record)?;
        let mut paths = more;
        for path in &known {
            if store.lookup(ledger.base, path)?.is_some() {
                paths.push(path.clone());
            }
        }
        paths.sort();
        paths.dedup();
        let updated = Self(paths);
        if updated.0 != known {
            write_note(&record.state_dir.join(CONTESTED_NOTE), &updated)?;
        }
        Ok(updated)
    }
}

impl Ledger {
    pub(super) fn empty(batch: &Batch) -> Result<Self> {
        let empty = batch.put_tree(&top(Vec::new()))?;
        batch.commit().map(|()| Self { after: empty, base: empty, seen: empty })
    }

    pub(super) fn load(store: &Store, record: &SandboxRecord) -> Result<Self> {
        let all = store.tree(Snapshot::load(store, GcRoots::of(record).get(HELD)?)?.root)?;
        let part = |name: &[u8]| {
            let id = all.get(name).and_then(Node::as_directory);
            id.ok_or(std::io::ErrorKind::InvalidData)
                .context("read the ledger in", &record.state_dir)
        };
        Ok(Self { after: part(b"after")?, base: part(b"base")?, seen: part(b"seen")? })
    }

    pub(super) fn keep(self, batch: &Batch, record: &SandboxRecord) -> Result<()> {
        let parts = [("after", self.after), ("base", self.base), ("seen", self.seen)];
        let entries =
            parts.map(|(name, id)| Entry { name: name.into(), node: Node::Directory(id) });
        let id = Snapshot::of_tree(batch.put_tree(&top(entries.into()))?).put(batch)?;
        batch.commit()?;
        GcRoots::of(record).set(HELD, id)
    }

    /// The ledger for `scanned`, which is the tree of the layer of `capture`. It is committed.
    pub(super) fn advanced(
        self,
        reader: &Reader,
        machine: &File,
        capture: &Capture,
        scanned: ContentId,
    ) -> Result<Self> {
        let batch = reader.batch;
        let nodes = [self.seen, self.after, self.base].map(Node::Directory);
        let [seen, after, base] = nodes.each_ref().map(Some);
        let walk = Walk { reader, store: batch.store(), mounted: made_at(&capture.work())? };
        let (after, base) = walk.entries(
            Some(&Directory::root(machine)?),
            &capture.upper(),
            &*batch.store().tree(scanned)?,
            Known { seen, after, base },
        )?;
        let (after, base) = (batch.put_tree(&top(after))?, batch.put_tree(&top(base))?);
        batch.commit().map(|()| Self { after, base, seen: scanned })
    }

    /// What the view shows, given the tree of the `machine`. It is committed.
    pub(super) fn laid_over(self, batch: &Batch, machine: ContentId) -> Result<ContentId> {
        let root = lay_over(batch, self.after, self.seen, machine)?;
        batch.commit().map(|()| root)
    }

    /// What an apply takes each path of `applied` to be, if the sandbox's state does not mention it.
    /// One that the layer has is back at its base. Any other shows the machine, so it stays as it
    /// was applied. The tree is committed.
    pub(super) fn unchanged_since(self, batch: &Batch, applied: &Delta) -> Result<ContentId> {
        let root = applied_unless_seen(batch, applied.after.root, applied.before, self.seen)?;
        batch.commit().map(|()| root)
    }

    /// The ledger for a layer into which `delta` has been written. Its paths keep the bases that
    /// they had when it was saved, whatever the machine has there now.
    pub(super) fn with_bases_of(self, batch: &Batch, delta: &Delta) -> Result<Self> {
        let base = delta.base_filled_from(batch, self.base)?;
        let seen =
            mark_as_seen(batch, &*batch.store().tree(self.seen)?, delta.after.root, delta.before)?;
        Ok(Self { base, seen, ..Self::empty(batch)? })
    }
}

fn lay_over(
    batch: &Batch,
    after: ContentId,
    seen: ContentId,
    machine: ContentId,
) -> Result<ContentId> {
    let store = batch.store();
    let (seen, mut shown) = (store.tree(seen)?, Tree::clone(&*store.tree(after)?));
    for Entry { name, node } in &store.tree(machine)?.entries {
        let node = match (seen.get(name), shown.get(name), node) {
            (None, ..) => node.clone(),
            (Some(Node::LeftOut(reason)), ..) if *reason != Reason::Special => node.clone(),
            (
                mark @ Some(Node::Directory(seen)),
                Some(Node::Directory(after)),
                Node::Directory(below),
            ) if !hides_all(store, mark)? => {
                Node::Directory(lay_over(batch, *after, *seen, *below)?)
            }
            _ => continue,
        };
        shown.set(name, Some(node));
    }
    batch.put_tree(&shown)
}

fn applied_unless_seen(
    batch: &Batch,
    after: ContentId,
    before: ContentId,
    seen: ContentId,
) -> Result<ContentId> {
    let store = batch.store();
    let (after, before, seen) = (store.tree(after)?, store.tree(before)?, store.tree(seen)?);
    let mut chosen = Tree::clone(&before);
    for (name, new, old) in after.pair_with(&before) {
        let node = match (seen.get(name), new, old) {
            (None, ..) => new.cloned(),
            (
                mark @ Some(Node::Directory(seen)),
                Some(Node::Directory(new)),
                Some(Node::Directory(old)),
            ) if !hides_all(store, mark)? => {
                Some(Node::Directory(applied_unless_seen(batch, *new, *old, *seen)?))
            }
            _ => continue,
        };
        chosen.set(name, node);
    }
    batch.put_tree(&chosen)
}

fn mark_as_seen(
    batch: &Batch,
    seen: &Tree,
    after: ContentId,
    before: ContentId,
) -> Result<ContentId> {
    let store = batch.store();
    let (after, before) = (store.tree(after)?, store.tree(before)?);
    let mut marked = seen.clone();
    for (name, new, old) in after.pair_with(&before) {
        let known = seen.get(name);
        let mark = match (new, old) {
            (Some(Node::Directory(new)), Some(Node::Directory(old)))
                if !hides_all(store, known)? =>
            {
                Node::Directory(mark_as_seen(batch, &*store.tree_or_empty(known)?, *new, *old)?)
            }
            _ => Node::LeftOut(Reason::Special),
        };
        marked.set(name, Some(mark));
    }
    batch.put_tree(&marked)
}

/// Whether an entry of the layer lets nothing of the machine's show at or below its path.
fn hides_all(store: &Store, node: Option<&Node>) -> Result<bool> {
    Ok(match node {
        Some(Node::Directory(id)) => is_opaque(&store.tree(*id)?.attributes),
        other => other.is_some(),
    })
}

/// What the ledger has for one path.
#[derive(Clone, Copy)]
struct Known<'a> {
    seen: Option<&'a Node>,
    after: Option<&'a Node>,
    base: Option<&'a Node>,
}

/// What a path is in the sandbox, and its base.
type Versions = (Option<Node>, Option<Node>);

struct Walk<'a> {
    reader: &'a Reader<'a>,
    store: &'a Store,
    /// When the view was last mounted.
    mounted: Option<Time>,
}

impl Walk<'_> {
    /// From when on the layer's entry at `upper` may have missed a change of the machine's. An
    /// overlay remembers what a name led to, so a command may write to a file that was replaced
    /// since it first looked there.
    fn blind_since(&self, upper: &Path) -> Result<Option<Time>> {
        Ok(made_at(upper)?.into_iter().chain(self.mounted).min())
    }

    /// The entries that a directory of the layer shows, and their bases. The directory is `tree`,
    /// lies at `upper`, and lets the `machine`'s show through.
    fn entries(
        &self,
        machine: Option<&Directory>,
        upper: &Path,
        tree: &Tree,
        known: Known,
    ) -> Result<(Vec<Entry>, Vec<Entry>)> {
        let seen = self.store.tree_or_empty(known.seen)?;
        let after = self.store.tree_or_empty(known.after)?;
        let base = self.store.tree_or_empty(known.base)?;
        let visit = |Entry { name, node }: &Entry| {
            let known =
                Known { seen: seen.get(name), after: after.get(name), base: base.get(name) };
            let (after, base) =
                self.entry(machine, &os::fs::join(upper, name), name, node, known)?;
            let entry = |node| Entry { name: name.clone(), node };
            Ok((after.map(entry), base.map(entry)))
        };
        let visited: Vec<_> = tree.entries.par_iter().map(visit).collect::<Result<_>>()?;
        let (after, bases): (Vec<_>, Vec<_>) = visited.into_iter().unzip();
        let mut bases: Vec<Entry> = bases.into_iter().flatten().collect();
        for gone in base.entries.iter().filter(|entry| tree.get(&entry.name).is_none()) {
            if !machine.map_or(Ok(false), |machine| machine.has(&gone.name))? {
                bases.push(gone.clone());
            }
        }
        bases.sort_by(|a, b| a.name.cmp(&b.name));
        Ok((after.into_iter().flatten().collect(), bases))
    }

    fn entry(
        &self,
        parent: Option<&Directory>,
        upper: &Path,
        name: &[u8],
        node: &Node,
        known: Known,
    ) -> Result<Versions> {
        if matches!(node, Node::LeftOut(reason) if *reason != Reason::Special) {
            return Ok((None, None));
        }
        if node.as_directory().is_some() && known.seen == Some(node) && known.after.is_some() {
            return Ok((known.after.cloned(), known.base.cloned()));
        }
        if hides_all(self.store, known.seen)? {
            return Ok((self.shown(upper, node)?, known.base.cloned()));
        }
        if hides_all(self.store, Some(node))? {
            let base = match parent {
                Some(parent) => self.complete(parent, name, known, self.blind_since(upper)?)?,
                None => known.base.cloned(),
            };
            return Ok((self.shown(upper, node)?, base));
        }

        let tree = self.store.tree_or_empty(Some(node))?;
        let machine = parent.map(|parent| parent.child(name)).transpose()?.flatten();
        let (after, bases) = self.entries(machine.as_ref(), upper, &tree, known)?;
        let base_attributes = match (known.base, machine) {
            (Some(Node::Directory(id)), _) => Some(self.store.tree(*id)?.attributes.clone()),
            // One that the machine has gained meanwhile stays the sandbox's own while it has work.
            (_, Some(machine)) if known.seen.is_none() || !bases.is_empty() || after.is_empty() => {
                Some(machine.attributes)
            }
            _ => None,
        };
        let attributes = shown_attributes(&tree.attributes, base_attributes.as_ref());
        let base = match (base_attributes, parent) {
            (Some(attributes), _) => Some(self.reader.directory(attributes, bases)?),
            (None, Some(parent)) if known.seen.is_none() => {
                self.complete(parent, name, known, self.blind_since(upper)?)?
            }
            (None, _) => known.base.cloned(),
        };
        Ok((Some(self.reader.directory(attributes, after)?), base))
    }

    /// The base of all at and below `name`, which the layer has come to hide at the time `since`.
    fn complete(
        &self,
        parent: &Directory,
        name: &[u8],
        known: Known,
        since: Option<Time>,
    ) -> Result<Option<Node>> {
        if known.seen.is_none() {
            return Ok(self.reader.whole(parent, name, since)?.or_else(|| known.base.cloned()));
        }
        let directory =
            if hides_all(self.store, known.seen)? { None } else { parent.child(name)? };
        let (Some(directory), Some(Node::Directory(base))) = (directory, known.base) else {
            return Ok(known.base.cloned());
        };
        let (seen, base) = (self.store.tree_or_empty(known.seen)?, self.store.tree(*base)?);
        let mut names = directory.names()?;
        names.extend(names_in(&[&base]).into_iter().map(<[u8]>::to_vec));
        names.sort();
        names.dedup();
        let entries = entries_of(&names, |name| {
            let known = Known { seen: seen.get(name), after: None, base: base.get(name) };
            self.complete(&directory, name, known, since)
        })?;
        self.reader.directory(base.attributes.clone(), entries).map(Some)
    }

    /// `node`, which lies at `upper`, without overlayfs's marks.
    fn shown(&self, upper: &Path, node: &Node) -> Result<Option<Node>> {
        Ok(match node {
            Node::LeftOut(Reason::Special) if is_whiteout(upper)? => None,
            Node::File(file) if is_whiteout_file(file) => None,
            Node::File(file) => {
                let attributes = without_overlay_xattrs(&file.attributes);
                Some(Node::File(FileNode { attributes, ..file.clone() }))
            }
            Node::Directory(id) => {
                let tree = self.store.tree(*id)?;
                let mut entries = Vec::new();
                for Entry { name, node } in &tree.entries {
                    let node = self.shown(&os::fs::join(upper, name), node)?;
                    entries.extend(node.map(|node| Entry { name: name.clone(), node }));
                }
                Some(self.reader.directory(without_overlay_xattrs(&tree.attributes), entries)?)
            }
            other => Some(other.clone()),
        })
    }
}

/// What a directory of the layer stands for. One that an overlay is mounted on, or lies above that,
/// was made by retake, which cannot always give it the attributes of its `base`.
fn shown_attributes(upper: &Attributes, base: Option<&Attributes>) -> Attributes {
    let mut shown = without_overlay_xattrs(upper);
    let Some(base) = base else { return shown };
    if !os::user::is_root() {
        if !os::user::is(base.owner.0) {
            return base.clone();
        }
        shown.owner = base.owner;
    }
    if shown.xattrs.is_empty() {
        shown.xattrs.clone_from(&base.xattrs);
    }
    shown
}

/// When the entry at `upper` was made, as nearly as its filesystem tells.
fn made_at(upper: &Path) -> Result<Option<Time>> {
    let found = match upper.symlink_metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        found => found.context("read", upper)?,
    };
    let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(Some(match born {
        Some(age) => Time { seconds: age.as_secs() as i64, nanos: age.subsec_nanos() },
        None => Time { seconds: found.ctime(), nanos: found.ctime_nsec() as u32 },
    }))
}
