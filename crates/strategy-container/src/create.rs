//! Making a sandbox: a copy of a volume, or a clone of a container with its volumes.

use retake_sandbox_core::{Error, ErrorKind, Result, SavedState, Side};
use retake_store::Snapshot;
use serde_json::{Value, json};

use crate::{
    archive::write::FileTimes,
    context::{ContainerContext, is_volume, sandbox_name},
    engine::container::{Container, Mount, RunState},
    state::description::{description_id, is_absent, noun},
    trees::empty_tree,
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
        if is_volume(self.record) {
            self.copy_volume(&state)?;
            return Ok(state);
        }
        let original = Container::require_named(&self.engine, &self.setup.original)?;
        let description = self.describe_container(&original, &tree)?;
        self.set_last_known(description.save(self.store)?)?;
        let (clone, not_covered) =
            self.create_clone(&original, &description, &tree, &Value::Null)?;
        if original.run_state != RunState::Stopped {
            clone.resume(&self.engine, RunState::Running)?;
        }
        state.not_covered.extend(not_covered);
        Ok(state)
    }

    /// Makes the sandbox of a volume, with the files of `state`.
    pub(crate) fn copy_volume(&self, state: &SavedState) -> Result<()> {
        let name = sandbox_name(self.record);
        let described = self.description_of(state)?.volumes.remove(&self.setup.original);
        self.create_volume(&name, &described.unwrap_or(json!({"Name": self.setup.original})))?;
        let mount = Mount::whole_volume(&name);
        let (empty, tree) = (empty_tree(self.store)?, Snapshot::of_state(self.store, state)?);
        self.write_volume(&mount, std::slice::from_ref(&mount), &empty, &tree, FileTimes::Saved)
    }
}
