//! Making a sandbox: a copy of a volume, or a clone of a container with its volumes.

use std::path::Path;

use retake_sandbox_core::{Error, ErrorKind, Result, SavedState, Side};
use retake_store::{Snapshot, tree::Tree};

use crate::{
    archive::write::FileTimes,
    context::{ContainerContext, is_volume, sandbox_name},
    engine::container::{Container, Mount, RunState},
    state::description::{description_id, is_absent, noun},
    trees::resolved_mounts,
    write::spec::ContainerSpec,
};

impl ContainerContext<'_> {
    /// Makes the sandbox from a saved state, or else from the original as it stands.
    pub(crate) fn create(&self, from: Option<&SavedState>) -> Result<SavedState> {
        let mut state = match from {
            Some(from) => from.clone(),
            None => self.save(Side::Original)?,
        };
        if is_absent(&state) {
            let message = format!(
                "the {} {} does not exist in the state to start from",
                noun(self.record),
                self.setup.original
            );
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_hint("Start from a checkpoint at which it exists."));
        }
        if self.record.in_place {
            if let Some(description) = description_id(&state) {
                self.set_last_known(description)?;
            }
            return Ok(state);
        }
        let tree = Snapshot::of_state(self.store, &state)?;
        let batch = self.store.batch()?;
        let empty = Snapshot::of_tree(batch.put_tree(&Tree::default())?);
        batch.commit()?;
        if is_volume(self.record) {
            let name = sandbox_name(self.record);
            self.create_volume(&name)?;
            self.fill_volumes(&[Mount::whole_volume(&name)], &empty, &tree)?;
        } else {
            state.not_covered.extend(self.create_clone(&empty, &tree)?);
        }
        Ok(state)
    }

    /// Makes a clone of the original container with the files of `tree`, and starts it unless the
    /// original is stopped. Returns what the clone does not cover.
    fn create_clone(&self, empty: &Snapshot, tree: &Snapshot) -> Result<Vec<String>> {
        let original = Container::require_named(&self.engine, &self.setup.original)?;
        self.set_last_known(self.describe_container(&original, tree)?.save(self.store)?)?;
        let stand_in = self.stand_in_name(&original, false)?;
        if let Some(image) = &stand_in {
            self.import_stand_in(image, &original, tree)?;
        }
        let spec = ContainerSpec::cloning(self, &original, stand_in.as_deref())?;
        let clone = spec.create(self, &sandbox_name(self.record))?;
        let mut not_covered = Vec::new();
        for redirect in &self.setup.redirects {
            if !Path::new(&redirect.in_sandbox).exists() {
                not_covered.push(format!(
                    "{}, which its directory's sandbox lacks, so it is mounted read-only",
                    redirect.source
                ));
            }
        }
        let mounts = resolved_mounts(self.store, &clone, tree)?;
        self.fill_volumes(&mounts, empty, tree)?;
        self.write_root(&clone, &mounts, tree)?;
        if original.run_state != RunState::Stopped {
            clone.resume(&self.engine, RunState::Running)?;
        }
        Ok(not_covered)
    }

    /// Writes `tree` into the new volumes among `mounts`.
    fn fill_volumes(&self, mounts: &[Mount], empty: &Snapshot, tree: &Snapshot) -> Result<()> {
        for mount in mounts {
            self.write_volume(mount, mounts, empty, tree, FileTimes::Saved)?;
        }
        Ok(())
    }
}
