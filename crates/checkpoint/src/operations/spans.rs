//! Turning steps that lie apart, and parts of steps, into one pair of states.
//!
//! It starts from the state after the newest step, and takes the steps out of that one by one,
//! newest first, in the store alone. The two ends then differ in just the work of those steps. So
//! they can be compared like any states, and one ordinary merge takes all of that work back.

use std::{collections::BTreeSet, path::PathBuf, time::SystemTime};

use retake_sandbox_core::{
    Change, ChangeKind, CheckpointId, Conflict, Difference, Error, ErrorKind, Extent, MergedState,
    Portion, Prefer, Result, SavedMerge, SavedState, Side, text,
};

use super::contents::{ComparedMember, Version};
use crate::{
    catalog::resolve,
    model::{Checkpoint, ResourcePath, Reversal, Span, without_hunks},
    session::{Member, Session},
};

/// Two states of each member that differ in some work.
pub(super) struct Work {
    pub(super) before: Vec<SavedState>,
    pub(super) after: Vec<SavedState>,
    /// Where other work lies between the steps and cannot be told from theirs.
    pub(super) conflicts: Vec<Conflict>,
    pub(super) notes: Vec<String>,
}

/// One stretch of steps to take out.
struct Piece {
    ended_at: SystemTime,
    before: Vec<SavedState>,
    after: Vec<SavedState>,
    /// For each member: `None` if it takes no part, or else the portions that do. With none, all does.
    portions: Vec<Option<Vec<Portion>>>,
}

/// What to do where other work has changed the same thing between two steps.
#[derive(Clone, Copy)]
enum Overlap {
    Settle(Option<Prefer>),
    /// Count it as the steps' work, and say so.
    Show,
}

impl Session {
    /// The steps that `text` names: one by the checkpoint that it led to, or `FROM..TO`.
    pub(crate) async fn span(&self, text: &str) -> Result<Span> {
        let catalog = &self.context.catalog;
        let find = async |name| resolve::checkpoint(catalog, &self.plan, name).await;
        let (from, to) = match (find(text).await, text.split_once("..")) {
            (Err(error), Some(range)) if error.kind() == ErrorKind::NotFound => range,
            (step, _) => return self.step_to(step?),
        };
        let to = find(if to.is_empty() { "@" } else { to }).await?;
        let from = find(if from.is_empty() { "base" } else { from }).await?;
        if from.parent_id.is_none() {
            return Ok(Span { from: None, to: to.id });
        }
        if !resolve::line_to(catalog, &to).await?.iter().any(|it| it.id == from.id) {
            let message = format!("checkpoint {} does not come before {}", from.id, to.id);
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("Write the earlier checkpoint first, as in `@~3..@`."));
        }
        Ok(Span { from: Some(from.id), to: to.id })
    }

    fn step_to(&self, step: Checkpoint) -> Result<Span> {
        let plan = &self.plan.id;
        let (Some(parent), Side::Sandbox) = (&step.parent_id, step.side) else {
            let message =
                format!("checkpoint {} is not a step of work, so it cannot be reverted", step.id);
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint(format!("`retake plan rollback {plan} {}` goes back to it.", step.id)));
        };
        if step.follows_gap {
            let message = format!(
                "retention has dropped the state before the step {}, so it cannot be reverted",
                step.id
            );
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                "`retake plan rollback {plan} {parent} -- PATH` takes a path further back."
            )));
        }
        Ok(Span { from: step.parent_id, to: step.id })
    }

    /// The checkpoint with this id, which must be one of this plan's.
    pub(super) async fn own_checkpoint(&self, id: &CheckpointId) -> Result<Checkpoint> {
        resolve::checkpoint(&self.context.catalog, &self.plan, id.as_str()).await
    }

    async fn pieces(
        &self,
        spans: &[Span],
        portions: &[Option<Vec<Portion>>],
    ) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for span in spans {
            let to = self.own_checkpoint(&span.to).await?;
            let before = match &span.from {
                Some(from) => self.own_checkpoint(from).await?.states(),
                None => self.start_of_work(&to).await?,
            };
            let portions = portions.to_vec();
            pieces.push(Piece { ended_at: to.created_at, before, after: to.states(), portions });
        }
        Ok(pieces)
    }

    /// What `spans` did, for a diff.
    pub(super) async fn work_of(&self, spans: &[Span]) -> Result<Work> {
        let pieces = self.pieces(spans, &vec![Some(Vec::new()); self.members.len()]).await?;
        self.take_out(pieces, Overlap::Show).await
    }

    /// What `reversals` are to take back.
    pub(super) async fn work_to_revert(
        &self,
        reversals: &[Reversal],
        prefer: Option<Prefer>,
    ) -> Result<Work> {
        let mut pieces = Vec::new();
        for reversal in reversals {
            if reversal.parts.is_empty() {
                let whole = |paths: Vec<PathBuf>| paths.into_iter().map(Portion::whole).collect();
                let selected = self.sort_by_member(&reversal.paths)?;
                let portions: Vec<_> = selected.into_iter().map(|paths| paths.map(whole)).collect();
                let own = self.pieces(&reversal.spans, &portions).await?;
                self.require_changed(&own, &reversal.paths).await?;
                pieces.extend(own);
            } else {
                pieces.push(self.piece_of_parts(reversal).await?);
            }
        }
        self.take_out(pieces, Overlap::Settle(prefer)).await
    }

    /// What differs in one member at or below `paths`, which are tables if it is a database.
    async fn changes_at(
        member: &Member,
        from: &SavedState,
        to: &SavedState,
        paths: &[PathBuf],
    ) -> Result<Vec<Change>> {
        if member.sandbox.capabilities().paths {
            return Ok(member.sandbox.diff(from, to, paths).await?.changes);
        }
        let mut changes = member.sandbox.diff(from, to, &[]).await?.changes;
        changes.retain(|change| paths.is_empty() || paths.contains(&change.path));
        Ok(changes)
    }

    /// Fails if the steps changed nothing at any of `paths`, which then were probably mistyped.
    async fn require_changed(&self, pieces: &[Piece], paths: &[ResourcePath]) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        for (index, inside) in self.sort_by_member(paths)?.into_iter().enumerate() {
            let Some(inside) = inside else { continue };
            for Piece { before, after, .. } in pieces {
                let member = &self.members[index];
                if !Self::changes_at(member, &before[index], &after[index], &inside)
                    .await?
                    .is_empty()
                {
                    return Ok(());
                }
            }
        }
        let message = format!("those steps changed nothing at {}", text::path(&first.path));
        Err(Error::new(ErrorKind::NotFound, message)
            .with_hint("`retake log -- PATH` lists the steps that changed a path."))
    }

    async fn piece_of_parts(&self, reversal: &Reversal) -> Result<Piece> {
        let mut ended_at = SystemTime::UNIX_EPOCH;
        for span in &reversal.spans {
            ended_at = ended_at.max(self.own_checkpoint(&span.to).await?.created_at);
        }
        let Work { before, after, .. } = self.work_of(&reversal.spans).await?;
        let mut wanted: BTreeSet<&str> = reversal.parts.iter().map(String::as_str).collect();
        let mut portions = Vec::new();
        for (index, paths) in self.sort_by_member(&reversal.paths)?.into_iter().enumerate() {
            let mut own = Vec::new();
            if let Some(paths) = paths {
                let member = &self.members[index];
                let (from, to) = (&before[index], &after[index]);
                let compared = ComparedMember::new(&self.context.store, member, from, to).await?;
                for change in Self::changes_at(member, from, to, &paths).await? {
                    if !wanted.is_empty() {
                        own.extend(take_wanted(&compared, &change, &mut wanted).await?);
                    }
                }
            }
            portions.push(if own.is_empty() { None } else { Some(own) });
        }
        if let Some(id) = wanted.first() {
            let message = format!("those steps have no hunk or row `{}`", text::escape(id));
            return Err(Error::new(ErrorKind::NotFound, message).with_hint(
                "`retake diff --json --patch` gives the ids. Name the same steps there.",
            ));
        }
        Ok(Piece { ended_at, before, after, portions })
    }

    async fn take_out(&self, mut pieces: Vec<Piece>, overlap: Overlap) -> Result<Work> {
        pieces.sort_by_key(|piece| std::cmp::Reverse(piece.ended_at));
        let Some(newest) = pieces.first() else {
            return Err(Error::new(ErrorKind::InvalidInput, "no step was named")
                .with_hint("Give at least one span."));
        };
        let mut work = Work {
            before: newest.after.clone(),
            after: newest.after.clone(),
            conflicts: Vec::new(),
            notes: Vec::new(),
        };
        for (index, member) in self.members.iter().enumerate() {
            let mut is_first = true;
            for piece in &pieces {
                let (before, after) = (&piece.before[index], &piece.after[index]);
                let Some(portions) = piece.portions[index].clone().filter(|_| before != after)
                else {
                    continue;
                };
                if std::mem::take(&mut is_first) {
                    work.after[index] = after.clone();
                    work.before[index] = after.clone();
                }
                let merge = SavedMerge {
                    base: after.clone(),
                    present: work.before[index].clone(),
                    incoming: before.clone(),
                    prefer: None,
                    portions,
                };
                let merged = take_out_of_member(member, merge, overlap).await?;
                work.before[index] = merged.state;
                work.conflicts.extend(merged.conflicts);
                work.notes.extend(merged.notes);
            }
        }
        work.notes.dedup();
        Ok(work)
    }
}

async fn take_out_of_member(
    member: &Member,
    mut merge: SavedMerge,
    overlap: Overlap,
) -> Result<MergedState> {
    let sandbox = &member.sandbox;
    // If nobody else has worked here since, there is nothing to merge.
    if merge.portions.is_empty()
        && (merge.base == merge.present
            || sandbox.diff(&merge.base, &merge.present, &[]).await?.difference != Difference::Real)
    {
        return Ok(MergedState { state: merge.incoming, ..MergedState::default() });
    }
    if let Overlap::Settle(prefer) = overlap {
        return sandbox.merge_saved(SavedMerge { prefer, ..merge }).await;
    }
    let MergedState { state, conflicts, .. } = sandbox.merge_saved(merge.clone()).await?;
    if conflicts.is_empty() {
        return Ok(MergedState { state, ..MergedState::default() });
    }
    let paths: BTreeSet<String> = conflicts.iter().map(|it| text::path(&it.path)).collect();
    let note = format!(
        "Other work between the steps changed the same parts of {}, so it is shown there too.",
        Vec::from_iter(paths).join(", ")
    );
    merge.prefer = Some(Prefer::Sandbox);
    let merged = sandbox.merge_saved(merge.clone()).await?;
    let state = if merged.conflicts.is_empty() { merged.state } else { merge.incoming };
    Ok(MergedState { state, conflicts: Vec::new(), notes: vec![note] })
}

/// The portion of `change` that has its `wanted` hunks and rows, which are then no longer wanted.
async fn take_wanted(
    compared: &ComparedMember,
    change: &Change,
    wanted: &mut BTreeSet<&str>,
) -> Result<Option<Portion>> {
    let mut parts = compared.parts(change).await?;
    parts.hunks.retain(|hunk| wanted.remove(hunk.id.as_str()));
    parts.rows.retain(|row| row.id.as_deref().is_some_and(|id| wanted.remove(id)));
    let extent = if !parts.rows.is_empty() {
        Extent::Rows(parts.rows.into_iter().filter_map(|row| row.key).collect())
    } else if parts.hunks.is_empty() {
        return Ok(None);
    } else if change.kind == ChangeKind::Modified {
        let text = compared.read(&change.path, Version::Later, Vec::new()).await?;
        Extent::Text(without_hunks(&text, &parts.hunks))
    } else {
        Extent::Whole
    };
    Ok(Some(Portion { path: change.path.clone(), extent }))
}
