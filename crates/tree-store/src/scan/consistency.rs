//! Making sure that the repositories in a scan are whole.
//!
//! A scan reads files in any order. If git moves a ref or an object from a place that is yet to
//! be read to one that has been, the scan has it in neither. So each repository is compared with
//! the disk afterwards, and what differs is read again, until one of two things holds:
//!
//! - Nothing differs. The tree is then the repository as it stood at one moment, and git keeps
//!   every such moment whole.
//! - The repository has only grown. The saved refs and index are then a little behind, and all
//!   that they name is among the objects that were listed after them. Those are added.
//!
//! What is in the repository plays no part, so one that is broken is saved as it is.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, text};
use retake_store::{
    Store,
    tree::{Node, Reason},
};

use super::{Omissions, Scanned, Trust, omissions::Omission, reread::reread};
use crate::{
    Coverage,
    repositories::{Drift, Drifted, changed_repositories, drift_of},
};

/// A scan gives up once it has compared this often, and for this long.
const MIN_ROUNDS: u32 = 10;
const PATIENCE: Duration = Duration::from_secs(10);

/// Compares the repositories in a scan of `root` with the disk.
pub(super) struct RepositoryCheck<'a> {
    pub(super) store: &'a Store,
    pub(super) root: &'a Path,
    pub(super) coverage: &'a Coverage,
    pub(super) trust: Trust,
}

impl RepositoryCheck<'_> {
    /// `scanned`, with its repositories whole. `earlier` is the tree of an earlier scan. A
    /// repository that is the same in both has not changed in between, and is not compared.
    pub(super) fn make_whole(
        &self,
        mut scanned: Scanned,
        earlier: Option<ContentId>,
    ) -> Result<Scanned> {
        let lower = match self.trust {
            Trust::Written(_) => return Ok(scanned),
            Trust::Layer(lower) => Some(lower),
            Trust::Cache => None,
        };
        let repositories = changed_repositories(self.store, scanned.snapshot.root, earlier, lower)?;
        let start = Instant::now();
        let mut rounds = 0;
        let mut last_round_only_added = false;
        loop {
            let found = self.compare_with_disk(&scanned, &repositories)?;
            let Some(first) = found.first() else { return Ok(scanned) };
            let has = |drift| found.iter().any(|found| found.drift == drift);
            let only_added = !has(Drift::Rearranged);
            // Had a new entry been half of a rename, the round before would have found a removal.
            let has_only_grown = only_added && (last_round_only_added || !has(Drift::NewEntry));
            let wanted: Vec<&Drifted> = found
                .iter()
                .filter(|found| !has_only_grown || found.drift == Drift::NewObject)
                .collect();
            if wanted.is_empty() {
                return Ok(scanned);
            }

            let before = scanned.snapshot.root;
            scanned = self.read_again(scanned, &wanted)?;
            let has_all = self.has_additions(&scanned, &wanted)?;
            // Two readings that agree show a repository that is still, whatever else seems odd.
            let is_still = !has_only_grown && scanned.snapshot.root == before;
            if (has_only_grown && has_all) || is_still {
                return Ok(scanned);
            }
            last_round_only_added = only_added && has_all;
            rounds += 1;
            if rounds >= MIN_ROUNDS && start.elapsed() > PATIENCE {
                let rearranged = found.iter().find(|found| found.drift == Drift::Rearranged);
                return Err(keeps_changing(&self.root.join(&rearranged.unwrap_or(first).path)));
            }
        }
    }

    fn compare_with_disk(
        &self,
        scanned: &Scanned,
        repositories: &[PathBuf],
    ) -> Result<Vec<Drifted>> {
        let mut found = Vec::new();
        for path in repositories {
            let saved = self.store.lookup(scanned.snapshot.root, path)?;
            if let Some(Node::Directory(_)) = saved {
                found.extend(drift_of(self.store, self.root, path, saved.as_ref())?);
            }
        }
        Ok(found)
    }

    /// Whether `scanned` has each new object and entry in `wanted`. One may have gone before it was
    /// read.
    fn has_additions(&self, scanned: &Scanned, wanted: &[&Drifted]) -> Result<bool> {
        for Drifted { path, drift } in wanted {
            if matches!(drift, Drift::NewObject | Drift::NewEntry) {
                let saved = self.store.lookup(scanned.snapshot.root, path)?;
                if matches!(saved, None | Some(Node::LeftOut(Reason::Special))) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn read_again(&self, mut scanned: Scanned, wanted: &[&Drifted]) -> Result<Scanned> {
        // `reread` would read the volatile files again too, and a reflog must not get ahead of the
        // objects.
        let mut volatile = std::mem::take(&mut scanned.volatile);
        let changes = wanted.iter().map(|found| (found.path.clone(), true)).collect();
        let again = reread(self.store, self.root, self.coverage, scanned.baseline(), changes)?
            .ok_or_else(|| {
                Error::new(ErrorKind::Damaged, "the store lost what had just been saved")
            })?;
        volatile.extend(again.volatile);

        let mut omissions = Omissions::default();
        for (omission, path) in again.omissions.iter() {
            let marks_a_deletion = matches!(self.trust, Trust::Layer(_))
                && omission == Omission::LeftOut(Reason::Special);
            if !marks_a_deletion {
                omissions.add(omission, path);
            }
        }
        // The first scan's stamps still hold for every file that has not changed since.
        Ok(Scanned { snapshot: again.snapshot, id: again.id, omissions, volatile, ..scanned })
    }
}

fn keeps_changing(path: &Path) -> Error {
    let message = format!(
        "a repository cannot be saved whole while it is being rewritten: {} keeps changing",
        text::path(path)
    );
    Error::new(ErrorKind::Busy, message)
        .with_path(path)
        .with_hint("Let the git command that is running there finish, then try again.")
}
