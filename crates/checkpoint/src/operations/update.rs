//! Bringing the later changes of the originals, or of a fork's parent, into the sandboxes.

use std::time::SystemTime;

use retake_sandbox_core::{
    Difference, Error, ErrorKind, MergeKind, Prefer, Result, SavedState, Side,
};

use super::answers::Answers;
use crate::{
    catalog::Journal,
    journal::merges,
    model::{Checkpoint, OriginalsBase, Outcome, ParentBase, Trigger, UpdateOptions},
    session::{Session, require_ability},
};

/// What an update brings in.
struct Source {
    base: Vec<SavedState>,
    incoming: Vec<SavedState>,
    /// The parent's checkpoint of `incoming`. Absent if that is the originals.
    of_parent: Option<Checkpoint>,
}

impl Session {
    pub(crate) async fn update(mut self, options: UpdateOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_updatable().await?;
        let Source { base, incoming, of_parent } = match &options.from {
            Some(parent) => self.changes_of_parent(parent).await?,
            None => self.changes_of_originals().await?,
        };
        let mut selected = self.select(&[])?;
        if let Some(outside) = self.outside()
            && of_parent.is_none()
        {
            // Commands see the machine as it is, but for what they have written themselves.
            selected[outside] = None;
        }
        let present = self.begin_rewrite().await?;
        // Here the sandbox is the side that is written, which a merge calls the original.
        let goals = merges(base.clone(), incoming.clone(), options.prefer.map(Prefer::other));
        self.merge_kind = match of_parent {
            Some(_) => MergeKind::UpdateFromParent,
            None => MergeKind::UpdateFromOriginal,
        };
        let mut answers = Answers::load(&self, of_parent.is_some()).await?;
        answers.add(&options.answers)?;
        // Settling one conflict may show another, as when only the first rows are named.
        let mut write_set = loop {
            let (present, goals, selected) = (present.clone(), goals.clone(), selected.clone());
            let write_set = self.prepare(Side::Sandbox, present, goals, selected, None).await?;
            if options.prefer.is_some() || !answers.choose(write_set.conflicts(), &mut self.choices)
            {
                break write_set;
            }
        };
        // An edit is kept from here on, whatever becomes of the update.
        if !options.dry_run && !options.answers.is_empty() {
            answers.keep().await?;
        }
        write_set.require_clean(self.update_hint(of_parent.as_ref(), options.prefer))?;
        self.require_confirmed(None, &write_set.diff.changes)?;
        let states = write_set.next_base(&base, &incoming);
        let has_news = write_set.diff.difference == Difference::Real
            || self.compare(&base, &states, &[]).await?.difference == Difference::Real;
        if !has_news {
            write_set.diff.changes.clear();
        }
        if options.dry_run || !has_news {
            return Ok(write_set.outcome(None, None));
        }

        let saved = self.ensure_checkpoint(present, Trigger::BeforeMerge).await?;
        let pending = self.commit("update", &mut write_set).await?;
        let (mut result, difference) = self
            .draft(Some(&saved), Side::Sandbox, pending.produced.clone(), Trigger::AfterMerge)
            .await?;
        match of_parent {
            Some(parent) => {
                if self.plan.applies.is_empty() {
                    result.bases.adopt_later_update(&parent.bases);
                }
                result.bases.parent = Some(ParentBase { checkpoint: parent.id, states });
            }
            None => {
                let (time, applies) = (SystemTime::now(), self.standing_applies());
                result.bases.originals = Some(OriginalsBase { time, applies, states });
            }
        }
        self.add_work(&result, difference);
        let _interrupt_guard = self.finish(pending).await?;
        if let Err(error) = answers.forget().await {
            write_set
                .diff
                .notes
                .push(format!("The answers are still on disk: {}.", error.describe()));
        }
        Ok(write_set.outcome(Some(result.id), Some(saved.id)))
    }

    async fn require_updatable(&mut self) -> Result<()> {
        self.require_active().await?;
        self.require_checkpoints().await?;
        require_ability(&self.members, |can| can.lasting_states, "be updated")?;
        if self.in_place() {
            let message = format!("plan {} works in place, so it has every change", self.plan.id);
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("Only a plan with isolated sandboxes falls behind."));
        }
        Ok(())
    }

    async fn changes_of_originals(&mut self) -> Result<Source> {
        self.require_outside()?;
        // The originals are only read, so nobody's connection to them is ended.
        let disconnect = std::mem::take(&mut self.disconnect);
        self.lock_for(Side::Original).await?;
        self.disconnect = disconnect;
        let base = self.merge_base().await?;
        let incoming = self.save_originals([&base, &base]).await?;
        self.original_locks.clear();
        Ok(Source { base, incoming, of_parent: None })
    }

    async fn changes_of_parent(&self, name: &str) -> Result<Source> {
        let mut parent = self.lock_parent(name).await?;
        parent.require_active().await?;
        let latest =
            parent.ensure_checkpoint(parent.save_sandboxes().await?, Trigger::Manual).await?;
        parent.store(Journal::Keep).await?;
        let base = self.base_with(&parent).await?;
        Ok(Source { base, incoming: latest.states(), of_parent: Some(latest) })
    }

    fn update_hint(&self, of_parent: Option<&Checkpoint>, prefer: Option<Prefer>) -> String {
        if prefer.is_some() {
            return "Preferring a side does not settle this. Change it in the sandbox, then try again."
                .to_owned();
        }
        let from = of_parent.map(|it| format!(" --from {}", it.plan_id)).unwrap_or_default();
        format!(
            "`retake plan resolve {}{from}` settles them one by one, \
             and `--prefer sandbox` or `--prefer original` all at once.",
            self.plan.id
        )
    }
}
