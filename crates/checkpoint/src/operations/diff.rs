//! Comparing two states of a plan.

use std::{fmt, io::Write};

use retake_sandbox_core::{
    Change, Diff, Error, ErrorKind, Patch, PlanStatus, Result, SavedState, text,
};
use retake_store::Scratch;
use retake_tree_store::{Presence, presence};

use super::{
    contents::{ComparedMember, Version},
    spans::Work,
};
use crate::{
    model::{Checkpoint, DiffOptions, Parts, ResourcePath, snapshots_in},
    session::{Member, Session},
};

/// What differs between two states. The content of each change is read only on request, so
/// that a large diff need not fit in memory.
pub struct PlanDiff {
    changes: Vec<Change>,
    notes: Vec<String>,
    members: Vec<ComparedMember>,
    /// The present state is in no checkpoint, and would be collected.
    _pin: Scratch,
}

impl PlanDiff {
    /// The changes, by resource and then by path.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Sentences that the user should read along with the changes.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The content of one of the changes.
    pub async fn patch(&self, change: &Change) -> Result<Patch> {
        let ComparedMember { member, from, to, .. } = self.member_of(&change.resource)?;
        member.sandbox.patch(from, to, change).await
    }

    /// The same, with its hunks or rows as data.
    pub async fn parts(&self, change: &Change) -> Result<Parts> {
        self.member_of(&change.resource)?.parts(change).await
    }

    /// Writes one version of a file to `out`, and gives that back. For a symlink it writes the target.
    pub async fn read_file<W: Write + Send + 'static>(
        &self,
        file: &ResourcePath,
        version: Version,
        out: W,
    ) -> Result<W> {
        self.member_of(&file.resource)?.read(&file.path, version, out).await
    }

    pub(super) fn member_of(&self, resource: &str) -> Result<&ComparedMember> {
        let found = self.members.iter().find(|it| it.member.record.resource.name == resource);
        found.ok_or_else(|| {
            let message = format!("that is not from this diff, which has no resource `{resource}`");
            Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

impl fmt::Debug for PlanDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlanDiff").field("changes", &self.changes).finish_non_exhaustive()
    }
}

impl Session {
    pub(crate) async fn diff(mut self, options: DiffOptions) -> Result<PlanDiff> {
        if !options.spans.is_empty() {
            let Work { before, after, notes, .. } = self.work_of(&options.spans).await?;
            let mut diff = self.compare(&before, &after, &options.paths).await?;
            diff.notes.extend(notes);
            return self.with_contents(diff, &before, &after).await;
        }
        let head = self.head().await?;
        let from = match &options.from {
            Some(checkpoint) => self.states_in(checkpoint)?,
            None => self.start_of_work(&head).await?,
        };
        let to = match &options.to {
            Some(checkpoint) => self.states_in(checkpoint)?,
            None if self.plan.status.is_some_and(PlanStatus::is_open) => {
                self.require_active().await?;
                self.save_watched().await?
            }
            None => head.states(),
        };
        let mut diff = self.compare(&from, &to, &options.paths).await?;
        if options.from.is_none()
            && self.plan.status.is_some_and(PlanStatus::is_open)
            && !self.plan.applies.is_empty()
        {
            diff.notes.push("Some paths were applied already. `plan apply --dry-run` shows what is left to apply.".into());
        }
        let is_rebased =
            self.plan.forked_from.as_ref().is_some_and(|origin| origin.merge_base.is_some());
        if options.from.is_none() && self.plan.closed_at.is_none() && is_rebased {
            diff.notes.push("The plan that this was forked from has taken changes back, which an apply brings in again. `plan apply --dry-run` shows them.".into());
        }
        diff.notes.extend(self.unmatched_paths(&from, &to, &options.paths).await?);
        self.with_contents(diff, &from, &to).await
    }

    async fn with_contents(
        &self,
        diff: Diff,
        from: &[SavedState],
        to: &[SavedState],
    ) -> Result<PlanDiff> {
        let store = &self.context.store;
        let mut members = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            members.push(ComparedMember::new(store, member, &from[index], &to[index]).await?);
        }
        let trees = members.iter().flat_map(|it| &it.trees).flat_map(|it| [&it.from, &it.to]);
        let snapshots = snapshots_in(from.iter().chain(to).chain(trees));
        let _pin = store.run(move |store| store.pin(&snapshots)).await?;
        Ok(PlanDiff { changes: diff.changes, notes: diff.notes, members, _pin })
    }

    /// A sentence for each of `paths` about which the two states say nothing.
    async fn unmatched_paths(
        &self,
        from: &[SavedState],
        to: &[SavedState],
        paths: &[ResourcePath],
    ) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        for (index, paths) in self.select(paths)?.into_iter().enumerate() {
            // A custom backend's states are not trees, and those of `outside` have only changes.
            if from[index].content.is_empty() || Some(index) == self.outside() {
                continue;
            }
            for path in paths.unwrap_or_default() {
                let states = [from[index].clone(), to[index].clone()];
                let shown = text::path(&path);
                match self.context.store.run(move |store| presence(store, &states, &path)).await? {
                    Presence::Saved => {}
                    Presence::Nowhere => sentences.push(format!(
                        "No state has the path {shown}, of the two that are compared."
                    )),
                    Presence::LeftOut(reason) => {
                        sentences.push(format!(
                            "No state has the path {shown}: it is not covered ({reason})."
                        ));
                    }
                }
            }
        }
        Ok(sentences)
    }

    /// Each member's state in a checkpoint, which may be another plan's.
    fn states_in(&self, checkpoint: &Checkpoint) -> Result<Vec<SavedState>> {
        if self.members.len() == 1 && checkpoint.sandboxes.len() == 1 {
            return Ok(checkpoint.states());
        }
        let state_of = |Member { record, .. }: &Member| {
            let name = &record.resource.name;
            let found = checkpoint.sandboxes.iter().find(|sandbox| sandbox.name == *name);
            found.map(|sandbox| sandbox.state.clone()).ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("checkpoint {} has no resource `{name}`", checkpoint.id),
                )
                .with_hint("Plans can be compared only if their resources have the same names.")
            })
        };
        self.members.iter().map(state_of).collect()
    }
}
