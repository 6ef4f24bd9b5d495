//! Keeping a closed plan's copy, so that the next copy of the same original costs only what differs.
//!
//! A spare is a directory with a note, the first scan of the copy, and the copy less all that was
//! done in it. It is put together in a sandbox's state directory, and moves between there and
//! `cache/spares` in one rename. So a process that is killed leaves it whole, or leaves it to be
//! removed with its plan.

use std::{
    fs,
    io::ErrorKind as IoKind,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use retake_os as os;
use retake_sandbox_core::{
    ContentId, Error, ErrorKind, IoContext, PlanId, Result, SavedState, Side, text,
};
use retake_store::{
    Snapshot, Store, create_durable_directory, create_private_directory, entries_of, fault,
    object::hash, remove_tree, sync_directory,
};
use serde::{Deserialize, Serialize};

use super::context::DirectoryContext;
use crate::{
    Origin, Trust, open_root, populate,
    scan::cache::StatCache,
    write::{Pruned, prune, refill},
};

const NOTE: &str = "note";
const PRISTINE: &str = "pristine";
/// The directory that holds the copy under the original's own name.
const TREE: &str = "tree";

/// It is written without a sync. A spare without a readable one is removed.
#[derive(Serialize, Deserialize)]
struct Note {
    plan: PlanId,
    #[serde(with = "text::serde_path")]
    original: PathBuf,
    /// The tree that the copy was filled from.
    filled_from: ContentId,
    /// What it takes on disk, once it is set aside.
    bytes: u64,
    written: SystemTime,
}

impl Note {
    fn read(spare: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(spare.join(NOTE)).ok()?).ok()
    }

    fn write(&self, spare: &Path) -> Result<()> {
        let path = spare.join(NOTE);
        fs::write(&path, serde_json::to_vec(self).context("write", &path)?).context("write", &path)
    }
}

fn shelf(store: &Store) -> PathBuf {
    store.home().join("cache/spares")
}

/// Renames a directory, unless it is gone, its new name is taken, or it cannot get there. Says
/// whether it did.
fn try_move(from: &Path, to: &Path) -> Result<bool> {
    fault::point("move a spare copy")?;
    match fs::rename(from, to) {
        Ok(()) => Ok(true),
        Err(error)
            if matches!(
                error.kind(),
                IoKind::NotFound | IoKind::DirectoryNotEmpty | IoKind::CrossesDevices
            ) =>
        {
            Ok(false)
        }
        Err(error) => Err(Error::io("move", from, error)),
    }
}

impl DirectoryContext<'_> {
    fn place_on_shelf(&self) -> PathBuf {
        shelf(self.store).join(hash(self.original.as_os_str().as_bytes()).to_string())
    }

    fn own_spare(&self) -> PathBuf {
        self.record.state_dir.join("spare")
    }

    /// [`fill_with`](Self::fill_with), starting from the original's spare if there is one.
    /// `complete` adds what the snapshot leaves out.
    pub fn fill_reusing(
        &self,
        snapshot: &Snapshot,
        origin: Option<Origin>,
        complete: impl FnOnce() -> Result<()>,
    ) -> Result<SavedState> {
        let spare = self.own_spare();
        let is_reused = match self.reuse_spare(snapshot) {
            Err(error) if error.kind() != ErrorKind::Interrupted => {
                let original = text::path(self.original);
                self.store.notice(&format!(
                    "The spare copy of {original} is of no use, so a new one is made: {}.",
                    error.describe()
                ));
                remove_tree(self.sandbox)?;
                false
            }
            outcome => outcome?,
        };
        remove_tree(&spare)?;
        if !is_reused {
            create_durable_directory(self.sandbox)?;
            populate(self.store, snapshot, self.sandbox, origin)?;
        }
        complete()?;
        let scanned = self.scan(Side::Sandbox, Trust::Written(snapshot.root))?;
        create_private_directory(&spare)?;
        scanned.cache.save_at(self.store, &spare.join(PRISTINE), scanned.epoch)?;
        let plan = self.record.plan_id.clone();
        let original = self.original.to_owned();
        Note { plan, original, filled_from: snapshot.root, bytes: 0, written: SystemTime::now() }
            .write(&spare)?;
        Ok(scanned.state())
    }

    /// Makes the spare the sandbox, with `wanted` in it, and says whether it could.
    fn reuse_spare(&self, wanted: &Snapshot) -> Result<bool> {
        let (store, spare) = (self.store, self.own_spare());
        if store.rehashes()
            || !self.place_on_shelf().exists()
            || !try_move(&self.place_on_shelf(), &spare)?
        {
            return Ok(false);
        }
        let batch = store.batch()?;
        let flags = |tree| store.tree(tree).map(|tree| tree.attributes.flags);
        let Some(Note { filled_from, .. }) = Note::read(&spare) else { return Ok(false) };
        if !batch.has(filled_from)? || flags(filled_from)? != flags(wanted.root)? {
            return Ok(false);
        }
        let Some((pristine, pruned)) = self.prune_own_spare()? else { return Ok(false) };
        let tree = self.record.state_dir.join(TREE);
        fs::rename(spare.join(TREE), &tree).context("create", &tree)?;
        sync_directory(&self.record.state_dir)?;
        refill(store, self.sandbox, filled_from, pruned, wanted)?;
        pristine.save(store, self.sandbox, batch.epoch()?)?;
        Ok(true)
    }

    /// Makes the sandbox of a closed plan the original's spare, unless that has one.
    pub fn set_aside(&self) -> Result<()> {
        let spare = self.own_spare();
        let Some(note) = Note::read(&spare) else { return Ok(()) };
        // What is mounted in it must stay where the user can find it.
        let tree = self.record.state_dir.join(TREE);
        let has_no_mount = os::mounts::targets_below(&tree).is_ok_and(|mounts| mounts.is_empty());
        if self.place_on_shelf().exists() || !has_no_mount || !try_move(&tree, &spare.join(TREE))? {
            return Ok(());
        }
        if let Some((_, Pruned { bytes, .. })) = self.prune_own_spare()? {
            Note { bytes, written: SystemTime::now(), ..note }.write(&spare)?;
            create_private_directory(&shelf(self.store))?;
            try_move(&spare, &self.place_on_shelf())?;
        }
        Ok(())
    }

    /// Prunes the copy in the state directory's spare. Returns its first scan too, unless it cannot
    /// be used.
    fn prune_own_spare(&self) -> Result<Option<(StatCache, Pruned)>> {
        let tree = self.own_spare().join(TREE);
        let copy = tree.join(self.sandbox.file_name().unwrap_or_default());
        if entries_of(&tree)? != [copy.clone()] || self.is_in_use(&tree)? {
            return Ok(None);
        }
        let batch = self.store.batch()?;
        let pristine = StatCache::read(&batch, &self.own_spare().join(PRISTINE), batch.epoch()?)?;
        Ok(prune(self.store, &copy, &pristine)?.map(|pruned| (pristine, pruned)))
    }

    /// Whether a process has something below `directory` open or mounted. The sandbox's watcher only
    /// reads, and is about to end.
    fn is_in_use(&self, directory: &Path) -> Result<bool> {
        let mounted = os::mounts::sources_below(&open_root(directory)?);
        if !mounted.context("read the mounts of", directory)?.is_empty() {
            return Ok(true);
        }
        let socket = self.watcher_socket();
        let is_watcher =
            |words: Vec<Vec<u8>>| words.iter().any(|it| it == socket.as_os_str().as_bytes());
        let processes = os::process::all().context("read", os::process::TABLE)?;
        Ok(processes
            .into_iter()
            .any(|it| it.uses(directory) && !it.arguments().is_some_and(is_watcher)))
    }
}

/// The spare copies in a store, from the newest to the oldest.
pub struct Spares(Vec<(PathBuf, Option<Note>)>);

impl Spares {
    /// Those that there are now.
    pub fn find(store: &Store) -> Result<Self> {
        let with_note = |path: PathBuf| {
            let note = Note::read(&path);
            (path, note)
        };
        let mut spares: Vec<_> = entries_of(&shelf(store))?.into_iter().map(with_note).collect();
        spares.sort_by_key(|(_, note)| std::cmp::Reverse(note.as_ref().map(|note| note.written)));
        Ok(Self(spares))
    }

    /// What they take on disk.
    pub fn bytes(&self) -> u64 {
        self.0.iter().flat_map(|(_, note)| note).map(|note| note.bytes).sum()
    }

    /// Splits off those that should go: the ones that come from a plan which `may_stay` denies or
    /// whose original is gone, and the oldest of those that do not fit in `room`.
    pub fn surplus(mut self, mut room: u64, may_stay: impl Fn(&PlanId) -> bool) -> Self {
        self.0.retain(|(_, note)| match note {
            Some(note) if may_stay(&note.plan) && note.original.exists() && note.bytes <= room => {
                room -= note.bytes;
                false
            }
            _ => true,
        });
        self
    }

    /// Erases them. One that a new plan has taken meanwhile is that plan's.
    pub fn erase(self, store: &Store) -> Result<()> {
        for (path, _) in self.0 {
            let scratch = store.scratch()?;
            let doomed = scratch.path().join("spare");
            if try_move(&path, &doomed)? {
                remove_tree(&doomed)?;
            }
        }
        Ok(())
    }
}
