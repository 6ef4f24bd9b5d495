//! Writing a prepared transition between two states in which the container or volume exists.

use std::{path::Path, thread, time::Duration};

use retake_sandbox_core::{
    Committed, Error, ErrorKind, Goal, Prefer, Result, SavedState, Side, Transition,
};
use retake_store::Snapshot;

use super::{
    checks::{Claim, Target},
    differences,
    merge::merge,
    staged::{Staged, WRITTEN},
};
use crate::{
    archive::write::FileTimes,
    context::{
        ContainerContext,
        progress::{Progress, ReplacedContainer, StoppedContainer, WrittenTrees},
    },
    engine::container::{Container, MountedVolume, RunState},
    state::description::{is_absent, with_files},
    write::spec::ContainerSpec,
};

/// How long a new original must keep running.
const TRIAL_RUN: Duration = Duration::from_millis(300);

impl ContainerContext<'_> {
    pub(crate) fn commit(&self, staged: &Staged) -> Result<Committed> {
        if staged.is_needed
            && (staged.is_remade || is_absent(&staged.from) || is_absent(&staged.to))
        {
            return self.commit_absence(staged);
        }
        let mut committed = Committed::from(staged.to.clone());
        committed.state.data[WRITTEN] = true.into();
        if staged.is_needed {
            self.rewrite(staged, &mut committed)?;
        }
        Ok(committed)
    }

    fn rewrite(&self, staged: &Staged, committed: &mut Committed) -> Result<()> {
        let is_original = self.is_original(staged.side);
        let from = Snapshot::of_state(self.store, &staged.from)?;
        let mut to = Snapshot::of_state(self.store, &staged.to)?;
        let Target { container: old, mounts } = self.target(staged.side, &from)?;
        if is_original {
            self.container_as_saved(&staged.from)?;
        }
        let Claim { volumes, other_users } =
            self.claim_volumes(&mounts, old.as_ref(), &from, &to, staged.disconnect)?;
        let mut progress = Progress {
            replaced: old.as_ref().map(ReplacedContainer::of),
            stopped: other_users.iter().chain(&old).map(StoppedContainer::of).collect(),
            mounts,
            volumes,
            ..Progress::default()
        };
        if let Some(old) = &old {
            progress.created.image = self.stand_in_name(old, is_original)?;
        }
        self.save_progress(&progress)?;

        let new = match &old {
            Some(old) => Some(self.create_replacement(old, &from, &to, &progress)?),
            None => None,
        };
        for user in &other_users {
            user.stop(&self.engine, true)?;
        }
        if let Some(old) = &old {
            old.stop(&self.engine, is_original)?;
        }

        // Files may have changed between the saving of `from` and the stop.
        let found = self.read_stopped(staged.side, old.as_ref(), &from)?;
        let batch = self.store.batch()?;
        if self.differs(&from, &found, Path::new(""))? {
            let present = with_files(&staged.from, self.put_durably(&found)?);
            to = self.merge_again(staged, &present)?;
            committed.state = with_files(&committed.state, self.put_durably(&to)?);
            committed.replaced = Some(present);
        }
        progress.trees = Some(WrittenTrees { found: found.put(&batch)?, written: to.put(&batch)? });
        batch.commit()?;

        if let Some(new) = &new {
            self.write_root(new, &progress.mounts, &to)?;
        }
        self.save_progress(&progress)?;
        for volume in &progress.volumes {
            self.write_volume(volume, &progress.mounts, &found, &to, FileTimes::Now)?;
        }
        if let Some((old, new)) = old.zip(new) {
            committed.notes.extend(self.swap(&old, new, is_original)?);
        }
        progress.is_written = true;
        self.save_progress(&progress)
    }

    /// Creates a container like `old`, under a temporary name and without its files yet.
    fn create_replacement(
        &self,
        old: &Container,
        from: &Snapshot,
        to: &Snapshot,
        progress: &Progress,
    ) -> Result<Container> {
        let stand_in = progress.created.image.as_deref();
        if let Some(image) = stand_in {
            self.import_stand_in(image, old, to)?;
        }
        let empty = self.empty_volumes(old, from, &progress.mounts)?;
        ContainerSpec::replacing(self, old, &empty, stand_in)?
            .create(self, &self.temporary_name("new"))
    }

    /// The files of one side, once all that uses them has stopped. `saved` has them as they were
    /// saved.
    fn read_stopped(
        &self,
        side: Side,
        container: Option<&Container>,
        saved: &Snapshot,
    ) -> Result<Snapshot> {
        let Some(container) = container else {
            let volume = MountedVolume::whole(&self.name(side));
            return self.with_volume(&volume, |helper, path| self.read_volume(helper, path));
        };
        // A stack has stopped its containers itself, a moment ago.
        if container.run_state == RunState::Stopped && !self.is_original(side) && !self.is_part() {
            return Ok(saved.clone());
        }
        self.read_container(container, &self.image_tree_if_any(container.image())?)
    }

    /// The tree to write if the side has become `present` since the transition was prepared.
    fn merge_again(&self, staged: &Staged, present: &SavedState) -> Result<Snapshot> {
        let goal = if staged.is_restore {
            Goal::Restore(staged.to.clone())
        } else {
            Goal::Merge {
                base: staged.from.clone(),
                incoming: staged.to.clone(),
                prefer: Some(Prefer::Sandbox),
            }
        };
        Ok(merge(self.states, &Transition::new(staged.side, present.clone(), goal))?.result)
    }

    /// Gives `new` the name and the run state of `old`. For an original, it returns a sentence on
    /// what has turned out to differ.
    fn swap(
        &self,
        old: &Container,
        mut new: Container,
        is_original: bool,
    ) -> Result<Option<String>> {
        self.engine.rename(&old.id, &self.temporary_name("old"))?;
        self.engine.rename(&new.id, &old.name)?;
        new.name.clone_from(&old.name);
        new.resume(&self.engine, old.run_state)?;
        if !is_original {
            return Ok(None);
        }
        if old.run_state == RunState::Running {
            self.require_keeps_running(&new)?;
        }
        Ok(differences::observed(old, &Container::require(&self.engine, &new.id)?))
    }

    fn require_keeps_running(&self, container: &Container) -> Result<()> {
        thread::sleep(TRIAL_RUN);
        let details = Container::require(&self.engine, &container.id)?.details;
        if details["State"]["Status"] == "running" && details["RestartCount"] == 0 {
            return Ok(());
        }
        let message = format!(
            "the new container {} ended at once, with code {}",
            container.name, details["State"]["ExitCode"]
        );
        Err(Error::new(ErrorKind::Io, message)
            .with_hint("Find out why with `retake plan exec`, and mend it there."))
    }
}
