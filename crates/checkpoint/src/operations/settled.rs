//! What preferring a side does to a revert: which work it keeps or overwrites, and what it may not split.

use retake_sandbox_core::{
    Change, ChangeKind, Conflict, Error, Prefer, Result, SavedState, Side, text,
};

use super::spans::Work;
use crate::{
    journal::{WriteSet, merges},
    model::Reversal,
    session::Session,
};

/// How many of the settled conflicts get a note of their own.
const NAMED: usize = 20;

const SCHEMA_HINT: &str = "Run the migration backwards with your own tool, and try again. Or use \
    `--prefer sandbox`, which also drops the later changes to those tables.";

fn changes_a_schema(change: &Change) -> bool {
    (change.rows.is_some() && change.kind != ChangeKind::Modified)
        || change.detail.as_ref().is_some_and(|detail| detail.starts_with("schema changed"))
}

fn has_schema_change(changes: &[Change], table: &Change) -> bool {
    changes
        .iter()
        .any(|it| it.resource == table.resource && it.path == table.path && changes_a_schema(it))
}

/// A sentence for each conflict that `prefer` has settled.
pub(super) fn notes_on(settled: &[Conflict], prefer: Prefer) -> Vec<String> {
    let note = |conflict: &Conflict| {
        let place = format!("{} in `{}`", text::path(&conflict.path), conflict.resource);
        let reason = &conflict.reason;
        match prefer {
            Prefer::Original => {
                format!("{place} is not taken back where later work changed it ({reason}).")
            }
            _ => format!("Later work on {place} is overwritten, and may be yours ({reason})."),
        }
    };
    let mut notes: Vec<String> = settled.iter().take(NAMED).map(note).collect();
    if settled.len() > NAMED {
        notes.push(format!("The same goes for {} more conflicts.", settled.len() - NAMED));
    }
    notes
}

impl Session {
    /// The conflicts that a revert has if no side is preferred.
    pub(super) async fn conflicts_of_revert(
        &self,
        present: Vec<SavedState>,
        reversals: &[Reversal],
    ) -> Result<Vec<Conflict>> {
        let Work { before, after, mut conflicts, .. } =
            self.work_to_revert(reversals, None).await?;
        let goals = merges(after, before, None);
        let write_set =
            self.prepare(Side::Sandbox, present, goals, self.select(&[])?, None).await?;
        conflicts.extend(write_set.conflicts().cloned());
        Ok(conflicts)
    }

    /// Fails if keeping later work would keep a schema that the steps from `before` to `after` made.
    /// The migration's file and its record would go without it, and no tool could work with the rest.
    pub(super) async fn require_whole_migrations(
        &self,
        before: &[SavedState],
        after: &[SavedState],
        settled: &[Conflict],
        write_set: &WriteSet,
    ) -> Result<()> {
        let mut staying = self.compare(before, after, &[]).await?.changes;
        staying.retain(|change| {
            changes_a_schema(change)
                && settled.iter().any(|conflict| conflict.resource == change.resource)
                && !has_schema_change(&write_set.diff.changes, change)
        });
        if !staying.is_empty() {
            let since = self.compare(before, &write_set.present(), &[]).await?.changes;
            staying.retain(|change| has_schema_change(&since, change));
        }
        if staying.is_empty() {
            return Ok(());
        }
        let reason = "its change of schema cannot go while the later changes to the database stay";
        let conflicts = staying.iter().map(|it| Conflict::new(&it.resource, &it.path, reason));
        Err(Error::conflict(conflicts.collect()).with_hint(SCHEMA_HINT))
    }
}
