//! Comparing the states of all of a plan's sandboxes, and making checkpoints of them.

use std::{
    path::{Component, PathBuf},
    time::SystemTime,
};

use retake_sandbox_core::{
    CheckpointId, Diff, Difference, Error, ErrorKind, Result, SavedState, Side, text,
};
use retake_store::random;

use super::{
    member::{Member, require_ability},
    open::Session,
};
use crate::{
    catalog::ReusedSave,
    model::{Checkpoint, CheckpointedSandbox, ResourcePath, Trigger, is_recent},
};

/// For each member: `None` if it takes no part, or else the paths that do. An empty list means
/// the whole member.
pub(crate) type Selected = Vec<Option<Vec<PathBuf>>>;

impl Session {
    async fn load(&self, id: Option<&CheckpointId>) -> Result<Checkpoint> {
        let Some(id) = id else {
            let message =
                format!("plan {} has no checkpoints: its only strategy is `none`", self.plan.id);
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("Make a plan with another strategy; `retake strategies` lists them."));
        };
        match self.unstored.iter().find(|checkpoint| checkpoint.id == *id) {
            Some(checkpoint) => Ok(checkpoint.clone()),
            None => self.context.catalog.checkpoint(id).await,
        }
    }

    /// Fails if the plan has no checkpoints, since it protects nothing.
    pub(crate) async fn require_checkpoints(&self) -> Result<()> {
        self.head().await.map(drop)
    }

    pub(crate) async fn base(&self) -> Result<Checkpoint> {
        self.load(self.plan.base.as_ref()).await
    }

    pub(crate) async fn head(&self) -> Result<Checkpoint> {
        self.load(self.plan.head.as_ref()).await
    }

    /// Sorts paths by member, and fails if one cannot be limited to its paths.
    pub(crate) fn select(&self, paths: &[ResourcePath]) -> Result<Selected> {
        let selected = self.sort_by_member(paths)?;
        for (member, paths) in self.members.iter().zip(&selected) {
            if paths.as_ref().is_some_and(|paths| !paths.is_empty()) {
                require_ability([member], |can| can.paths, "be limited to some paths")?;
            }
        }
        Ok(selected)
    }

    pub(crate) fn sort_by_member(&self, paths: &[ResourcePath]) -> Result<Selected> {
        if paths.is_empty() {
            return Ok(vec![Some(Vec::new()); self.members.len()]);
        }
        let mut selected: Selected = vec![None; self.members.len()];
        for ResourcePath { resource, path } in paths {
            let names: Vec<&str> =
                self.members.iter().map(|member| member.record.resource.name.as_str()).collect();
            let index = names.iter().position(|name| name == resource).ok_or_else(|| {
                Error::new(
                    ErrorKind::NotFound,
                    format!("plan {} protects no resource `{resource}`", self.plan.id),
                )
                .with_hint(text::choices(resource, &names))
            })?;
            let root = if Some(index) == self.outside() { "/" } else { "" };
            let inside = path.strip_prefix(root).unwrap_or(path);
            let parts = inside.components().filter(|part| *part != Component::CurDir);
            if parts.clone().any(|part| !matches!(part, Component::Normal(_))) {
                let message = format!("{} is not a path inside `{resource}`", text::path(path));
                return Err(Error::new(ErrorKind::InvalidInput, message)
                    .with_hint("Give it relative to the resource's root."));
            }
            selected[index].get_or_insert_default().push(parts.collect());
        }
        for paths in &mut selected {
            if paths.iter().flatten().any(|path| path == "") {
                *paths = Some(Vec::new());
            }
        }
        Ok(selected)
    }

    /// What differs between two sets of states, at `paths` or everywhere.
    pub(crate) async fn compare(
        &self,
        from: &[SavedState],
        to: &[SavedState],
        paths: &[ResourcePath],
    ) -> Result<Diff> {
        let mut total = Diff::default();
        for (index, paths) in self.select(paths)?.iter().enumerate() {
            if let Some(paths) = paths
                && from[index] != to[index]
            {
                total.absorb(
                    self.members[index].sandbox.diff(&from[index], &to[index], paths).await?,
                );
            }
        }
        Ok(total)
    }

    /// A checkpoint of `states`, and how far they are from its parent's. It is not part of
    /// the plan until it is added.
    pub(crate) async fn draft(
        &self,
        parent: Option<&Checkpoint>,
        side: Side,
        states: Vec<SavedState>,
        trigger: Trigger,
    ) -> Result<(Checkpoint, Difference)> {
        let diff = match parent {
            Some(parent) => match self.compare(&parent.states(), &states, &[]).await {
                // Damage to an old state must not keep a new one from being saved.
                Err(error) if error.kind() == ErrorKind::Damaged => None,
                diff => Some(diff?),
            },
            None => None,
        };
        let sandboxes = self.members.iter().zip(states).map(|(Member { record, .. }, state)| {
            let location =
                if side == Side::Original { &record.resource.location } else { &record.location };
            CheckpointedSandbox {
                name: record.resource.name.clone(),
                location: location.clone(),
                state,
                joined_later: false,
            }
        });
        let checkpoint = Checkpoint {
            id: CheckpointId::from_bits(random()?),
            plan_id: self.plan.id.clone(),
            parent_id: parent.map(|parent| parent.id.clone()),
            follows_gap: false,
            label: None,
            expires: false,
            created_at: SystemTime::now(),
            trigger,
            side,
            command: None,
            exit_code: None,
            metadata: Default::default(),
            counts: diff.as_ref().map(|diff| diff.changes.iter().collect()),
            sandboxes: sandboxes.collect(),
            reverts: Vec::new(),
            bases: parent.map(|parent| parent.bases.clone()).unwrap_or_default(),
            applied_fork: None,
        };
        Ok((checkpoint, diff.map_or(Difference::Real, |diff| diff.difference)))
    }

    /// Adds a checkpoint. If it is of the sandboxes, it becomes the head.
    pub(crate) fn add(&mut self, checkpoint: &Checkpoint) {
        if checkpoint.side == Side::Sandbox {
            self.plan.head = Some(checkpoint.id.clone());
        }
        self.unstored.push(checkpoint.clone());
    }

    /// Adds a checkpoint that is only for the record: the head stays where it is.
    pub(crate) fn add_aside(&mut self, checkpoint: &Checkpoint) {
        self.unstored.push(checkpoint.clone());
    }

    /// Adds a checkpoint of new work, after which there is nothing left to redo.
    pub(crate) fn add_work(&mut self, checkpoint: &Checkpoint, difference: Difference) {
        if difference == Difference::Real {
            self.plan.redo.clear();
        }
        self.add(checkpoint);
    }

    /// A checkpoint that holds the sandboxes' `states`: the head if that does, or a new one.
    pub(crate) async fn ensure_checkpoint(
        &mut self,
        states: Vec<SavedState>,
        trigger: Trigger,
    ) -> Result<Checkpoint> {
        let head = self.head().await?;
        let (mut checkpoint, difference) =
            self.draft(Some(&head), Side::Sandbox, states, trigger).await?;
        if difference == Difference::None {
            if trigger.is_safety_save() {
                self.reuse_as_save(&head.id);
            }
            return Ok(head);
        }
        checkpoint.metadata.clone_from(&self.work_metadata);
        self.add_work(&checkpoint, difference);
        Ok(checkpoint)
    }

    /// Keeps a checkpoint from retention for a day, as if it had just been made as a safety save.
    pub(crate) fn reuse_as_save(&mut self, checkpoint: &CheckpointId) {
        self.plan
            .reused_saves
            .retain(|save| save.checkpoint != *checkpoint && is_recent(save.time));
        self.plan
            .reused_saves
            .push(ReusedSave { checkpoint: checkpoint.clone(), time: SystemTime::now() });
    }
}
