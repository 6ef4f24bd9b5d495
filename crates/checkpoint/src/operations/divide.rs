//! Saving what several authors have changed at once as a checkpoint for each.
//!
//! All but the last hold a state that was never on disk: the one before, with that author's changes.

use retake_sandbox_core::{
    Change, ErrorKind, Portion, Result, SavedMerge, SavedState, Side, paths::unit_of,
};

use crate::{
    mask::mask_secrets,
    model::{CheckpointOptions, Division, Trigger},
    session::Session,
};

impl Session {
    pub(crate) async fn create_divided(mut self, division: Division) -> Result<()> {
        let Division { shares, mut rest, mark } = division;
        self.require_active().await?;
        let start = self.head().await?.states();
        let states = self.save_watched().await?;

        let mut changes = Vec::new();
        if !shares.is_empty() {
            changes = match self.compare(&start, &states, &[]).await {
                // Damage to an old state must not keep a new one from being saved.
                Err(error) if error.kind() == ErrorKind::Damaged => Vec::new(),
                diff => diff?.changes,
            };
            changes.retain(|change| !change.derived);
        }
        let mut losses = Vec::new();
        for share in shares {
            let claimed: Vec<Change> =
                changes.extract_if(.., |change| (share.claims)(change)).collect();
            if claimed.is_empty() {
                continue;
            }
            if changes.is_empty() {
                rest = share.options;
                break;
            }
            let partial = self.with_changes(&start, &states, &claimed).await?;
            losses.extend(self.add_checkpoint(partial, share.options).await?.1);
        }
        losses.extend(self.add_checkpoint(states.clone(), rest).await?.1);
        if let Some(options) = mark {
            self.add_mark(states, options).await?;
        }
        self.store_new(&losses).await
    }

    /// The head's states, with these of the `changes` that lead from `start` to `states`.
    async fn with_changes(
        &self,
        start: &[SavedState],
        states: &[SavedState],
        changes: &[Change],
    ) -> Result<Vec<SavedState>> {
        let mut result = self.head().await?.states();
        for (index, member) in self.members.iter().enumerate() {
            let resource = &member.record.resource;
            let own = changes.iter().filter(|change| change.resource == resource.name);
            let portions: Vec<Portion> =
                own.map(|change| Portion::whole(unit_of(&change.path))).collect();
            if portions.is_empty() {
                continue;
            }
            if !resource.resource_type.is_directory() {
                result[index] = states[index].clone();
                continue;
            }
            let merge = SavedMerge {
                base: start[index].clone(),
                present: result[index].clone(),
                incoming: states[index].clone(),
                prefer: None,
                portions,
            };
            // Changes that cannot be had without another share's go with the last checkpoint.
            let merged = member.sandbox.merge_saved(merge).await?;
            if merged.conflicts.is_empty() {
                result[index] = merged.state;
            }
        }
        Ok(result)
    }

    async fn add_mark(
        &mut self,
        states: Vec<SavedState>,
        options: CheckpointOptions,
    ) -> Result<()> {
        let head = self.head().await?;
        let (mut mark, _) =
            self.draft(Some(&head), Side::Sandbox, states, Trigger::Automatic).await?;
        mark.label = options.label.as_deref().map(mask_secrets);
        mark.metadata = options.metadata;
        self.add(&mark);
        Ok(())
    }
}
