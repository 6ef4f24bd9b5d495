//! Letting a plan that works in place follow its directory to a new path.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Location, PlanId, Result, text};
use retake_tree_store::Identity;

use crate::{
    blocking::blocking_short,
    catalog::{Journal, PlanRecord, Stage},
    context::Context,
    session::Session,
};

/// A directory that has been moved.
pub(crate) struct Move {
    from: PathBuf,
    to: PathBuf,
}

/// The newest open in-place plan whose directory has moved to `place` or above it, and that move.
pub(crate) async fn find_moved_plan(
    context: &Context,
    place: PathBuf,
) -> Result<Option<(PlanId, Move)>> {
    let plans = context.catalog.plans(Stage::Open).await?;
    blocking_short(move || {
        for plan in plans.into_iter().rev() {
            if let Some(moved) = find_move(&plan, &place)? {
                return Ok(Some((plan.id, moved)));
            }
        }
        Ok(None)
    })
    .await
}

fn find_move(plan: &PlanRecord, place: &Path) -> Result<Option<Move>> {
    for entry in plan.sandboxes.iter().filter(|entry| entry.record.in_place) {
        let (Some(identity), Some(from)) = (&entry.identity, entry.record.location.as_path())
        else {
            continue;
        };
        for to in place.ancestors() {
            // A bind mount shows one directory at two paths, and is no move.
            if identity.is_surely_at(to)? && !identity.is_surely_at(from)? {
                return Ok(Some(Move { from: from.to_owned(), to: to.to_owned() }));
            }
        }
    }
    Ok(None)
}

impl Move {
    fn new_path(&self, path: &Path) -> Option<PathBuf> {
        Some(self.to.iter().chain(path.strip_prefix(&self.from).ok()?).collect())
    }

    /// The same move of the directory above, if the name has stayed.
    fn of_parent(&self) -> Option<Self> {
        if self.from.file_name() != self.to.file_name() {
            return None;
        }
        Some(Self { from: self.from.parent()?.to_owned(), to: self.to.parent()?.to_owned() })
    }
}

impl Session {
    /// Points the plan at the new paths.
    pub(crate) async fn follow(mut self, moved: Move) -> Result<()> {
        let sentence = format!(
            "{} was moved here from {}. Plan {} has followed it, with its checkpoints.",
            text::path(&moved.to),
            text::path(&moved.from),
            self.plan.id
        );
        // The plan's other paths have moved along if they lie inside, or if a directory above has.
        let moves: Vec<Move> = std::iter::successors(Some(moved), Move::of_parent).collect();
        let new_path = |path: &Path| {
            let beside = moves[1..].iter().filter_map(|above| above.new_path(path));
            let mut beside = beside.filter(|new| new.exists() && !path.exists());
            moves[0].new_path(path).or_else(|| beside.next())
        };
        for entry in &mut self.plan.sandboxes {
            let record = &mut entry.record;
            let own = [&mut record.resource.location, &mut record.location];
            for location in own.into_iter().chain(&mut record.ceded) {
                if let Some(path) = location.as_path().and_then(new_path) {
                    *location = Location::Path(path);
                }
            }
            if let Some(path) = record.location.as_path()
                && let Some(known) = &entry.identity
                && known.is_surely_at(path)?
            {
                entry.identity = Identity::of(path)?;
            }
        }
        // The `retake` command notes in the metadata which directory it made the plan for.
        for value in self.plan.metadata.values_mut() {
            if let Some(path) = new_path(Path::new(value)).as_deref().and_then(Path::to_str) {
                *value = path.to_owned();
            }
        }
        self.store(Journal::Keep).await?;
        self.context.notice(&sentence);
        Ok(())
    }
}
