//! One plan's layer over the machine: saving it, and working out how to change it or the machine.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use retake_confine::{CONTROL, Capture};
use retake_sandbox_core::{
    ContentId, Goal, IoContext, Location, Result, Rules, SandboxRecord, SavedState, Side,
    Transition,
};
use retake_store::{
    Batch, Edits, Snapshot, Store, lock,
    tree::{Attributes, Node},
};
use retake_tree_store::{Coverage, Trust, scan};

use super::{
    delta::{Delta, Facts},
    ledger::{Contested, Ledger},
    machine::Reader,
    reach::PACKAGE_CACHES,
    repositories::{completed, is_in_git_directory},
};

pub(super) struct Layer {
    pub(super) record: SandboxRecord,
    pub(super) capture: Capture,
    /// What is no part of `outside`, relative to the root.
    pub(super) ceded: Vec<PathBuf>,
}

/// A transition between whole snapshots, which stands for one between deltas.
pub(super) struct Translated {
    pub(super) transition: Transition,
    /// Trees that have every path which it may write.
    pub(super) guides: Vec<ContentId>,
}

pub(super) fn relative(path: &Path) -> PathBuf {
    path.strip_prefix("/").unwrap_or(path).to_owned()
}

/// A base that no version of a file can be merged with.
fn unknown_base() -> Node {
    Node::Symlink { attributes: Attributes::default(), target: b"(unknown)".to_vec() }
}

impl Layer {
    pub(super) fn new(store: &Store, record: &SandboxRecord) -> Result<Self> {
        let capture = Capture::of(record, store.home())?;
        let resources = record.ceded.iter().filter_map(Location::as_path);
        let others = record.ceded_sidecars.iter().chain(&capture.reach.linked).map(|path| &**path);
        let ceded = resources.chain(others).chain([store.home(), Path::new(CONTROL)]);
        Ok(Self { ceded: ceded.map(relative).collect(), record: record.clone(), capture })
    }

    pub(super) fn machine(&self) -> Result<File> {
        let root = self.capture.machine_root()?;
        File::open(&root).context("open", &root)
    }

    fn rules() -> Rules {
        let mut rules = Rules::default();
        // A directory that calls itself a cache is saved too: it could not be rolled back otherwise.
        rules.include = vec!["/*".to_owned()];
        rules.derived = PACKAGE_CACHES.map(String::from).into();
        rules
    }

    /// The record of a directory sandbox whose original is `/`.
    pub(super) fn as_directory(&self) -> SandboxRecord {
        let mut record = self.record.clone();
        record.resource.location = Location::Path("/".into());
        record.location = Location::Path(self.capture.upper());
        record.rules = Self::rules();
        record.protected_files.clear();
        record
    }

    /// Saves the layer, and the base of each path that is new in it.
    pub(super) fn save(&self, store: &Store) -> Result<SavedState> {
        let upper = self.capture.upper();
        let known = Ledger::load(store, &self.record)?;
        let batch = store.batch()?;
        let coverage = Coverage::new(&Self::rules())?.ceding(self.ceded.iter().map(|path| &**path));
        let nothing = Ledger::empty(&batch)?.base;
        let scanned = scan(store, &upper, &coverage, Trust::Layer(nothing))?.snapshot;

        let reader = Reader::new(&batch, &self.ceded);
        let ledger = known.advanced(&reader, &self.machine()?, &self.capture, scanned.root)?;
        let newly_contested = std::mem::take(&mut *lock(&reader.contested));
        let Contested(paths) = Contested::update(store, &self.record, ledger, newly_contested)?;
        if ledger != known {
            ledger.keep(&batch, &self.record)?;
        }

        let after = Snapshot { root: ledger.after, links: scanned.links };
        let mut delta = Delta::between(&batch, &after, ledger.base)?;
        // A copy that equals what the machine came to have is no change, whatever its true base.
        for path in paths {
            if store.lookup(delta.before, &path)?.is_some() {
                delta.facts.contested.push(path);
            }
        }
        delta.save(&batch)
    }

    /// Saves what the machine has at the paths of the `known` states.
    pub(super) fn save_machine(&self, store: &Store, known: &[SavedState]) -> Result<SavedState> {
        let mut guides = Vec::new();
        for state in known {
            let delta = Delta::load(store, state)?;
            guides.extend([delta.after.root, delta.before]);
        }
        let batch = store.batch()?;
        let root = Reader::new(&batch, &self.ceded).along(&self.machine()?, &guides)?;
        Delta::of_machine(Snapshot::of_tree(root)).save(&batch)
    }

    /// What the view shows at the paths of `guides`, given the layer's `present` state.
    fn viewed(&self, batch: &Batch, present: &Delta, guides: &[Snapshot]) -> Result<Snapshot> {
        let ledger = Ledger::load(batch.store(), &self.record)?;
        let guides: Vec<ContentId> = guides.iter().map(|guide| guide.root).collect();
        let machine = Reader::new(batch, &self.ceded).along(&self.machine()?, &guides)?;
        let root = ledger.laid_over(batch, machine)?;
        Ok(Snapshot { root, links: present.after.links.clone() })
    }

    pub(super) fn translate(&self, store: &Store, asked: &Transition) -> Result<Translated> {
        let batch = store.batch()?;
        let present = Delta::load(store, &asked.present)?;
        // A restore brings in the changes from the present state to its target.
        let (base, incoming, prefer) = match &asked.goal {
            Goal::Restore(target) => (&asked.present, target, None),
            Goal::Merge { base, incoming, prefer } => (base, incoming, *prefer),
        };
        let (base, incoming) = (Delta::load(store, base)?, Delta::load(store, incoming)?);
        let mut aligned = base.aligned_with(&batch, &incoming)?;
        if asked.side == Side::Original && !incoming.facts.is_of_machine {
            let unchanged = Ledger::load(store, &self.record)?.unchanged_since(&batch, &base)?;
            aligned[1] = incoming.filled_from(&batch, unchanged)?;
        }
        let on_disk = match asked.side {
            Side::Original => present.after,
            Side::Sandbox => self.viewed(&batch, &present, &aligned)?,
        };
        let [base, target] = &mut aligned;
        let state = |snapshot: &Snapshot| snapshot.save(&batch, Vec::new());
        let goal = if let Goal::Restore(_) = asked.goal {
            // What neither state mentions stays as the view shows it.
            let both = Delta { after: target.clone(), before: base.root, facts: Facts::default() };
            Goal::Restore(state(&both.filled_from(&batch, on_disk.root)?)?)
        } else {
            [base.root, target.root] = [
                completed(&batch, base.root, target.root, on_disk.root)?,
                completed(&batch, target.root, base.root, on_disk.root)?,
            ];
            if asked.side == Side::Original {
                // To git, a ref or an index without a base is one that both sides have made.
                let base_of = |path: &PathBuf| (!is_in_git_directory(path)).then(unknown_base);
                let contested = incoming.facts.contested.iter();
                let edits: Edits = contested.map(|path| (path.clone(), base_of(path))).collect();
                base.root = batch.edit(base.root, &edits)?;
            }
            Goal::Merge { base: state(base)?, incoming: state(target)?, prefer }
        };
        let mut transition = Transition::new(asked.side, state(&on_disk)?, goal);
        transition.paths = asked.paths.iter().map(|path| relative(path)).collect();
        transition.kind = asked.kind;
        Ok(Translated { transition, guides: vec![base.root, target.root] })
    }

    /// The delta for `merged`, which is the base of the merge `asked` with some of its changes.
    pub(super) fn next_base(
        &self,
        store: &Store,
        asked: &Transition,
        merged: &SavedState,
    ) -> Result<Option<SavedState>> {
        let Goal::Merge { base, incoming, .. } = &asked.goal else { return Ok(None) };
        let (base, incoming) = (Delta::load(store, base)?, Delta::load(store, incoming)?);
        let batch = store.batch()?;
        let mut after = Snapshot::of_state(store, merged)?;
        // What only made a git directory whole is no change.
        let mut before = base.base_filled_from(&batch, incoming.before)?;
        let [old, new] = base.aligned_with(&batch, &incoming)?.map(|it| Node::Directory(it.root));
        if let Some(Node::Directory(mentioned)) = batch.union(Some(&old), Some(&new), &|_| true)? {
            batch.commit()?;
            before = completed(&batch, before, mentioned, after.root)?;
        }
        let mut edits = Edits::new();
        for path in incoming.facts.contested {
            if store.lookup(after.root, &path)? == Some(unknown_base()) {
                edits.insert(path.clone(), store.lookup(before, &path)?);
            }
        }
        after.root = batch.edit(after.root, &edits)?;
        Delta::between(&batch, &after, before)?.save(&batch).map(Some)
    }

    /// Has the paths of `written` keep their bases, now that it has been written into the layer.
    pub(super) fn adopt_bases(&self, store: &Store, written: &SavedState) -> Result<()> {
        let written = Delta::load(store, written)?;
        let batch = store.batch()?;
        let ledger = Ledger::load(store, &self.record)?.with_bases_of(&batch, &written)?;
        Contested::update(store, &self.record, ledger, written.facts.contested)?;
        ledger.keep(&batch, &self.record)
    }
}
