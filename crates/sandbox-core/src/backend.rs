//! The two traits behind every strategy. Their comments are the specification, and the
//! conformance suite checks it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use async_trait::async_trait;

use crate::{
    Change, ChangedRow, Committed, Diff, Error, ErrorKind, MergedState, Mount, NetworkHold,
    NewOriginal, Patch, Prepared, Redirect, Resource, ResourceType, Result, Rows, SandboxRecord,
    SandboxRequest, SandboxStrategy, SavedMerge, SavedState, ServicePort, Side, Transition,
    TreePair, Value, Watch,
};

/// Makes and unmakes the sandboxes of one strategy.
///
/// A sandbox's life is `probe`, `reserve`, `create`, any number of `open`s in any
/// process, and `destroy`. Its record is stored between `reserve` and `create`, so a
/// creation that fails or is killed can always be destroyed.
///
/// No method may block the async runtime, print or prompt.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The strategy's true name.
    fn strategy(&self) -> SandboxStrategy;

    /// The resource types that it serves.
    fn resource_types(&self) -> Vec<ResourceType>;

    /// Checks that this machine can make the sandbox, and leaves nothing behind.
    ///
    /// If it cannot, the error has kind [`Unavailable`](crate::ErrorKind::Unavailable)
    /// and says what is lacking and how to get it. Only that kind lets the choice of a
    /// default move on to the next strategy.
    async fn probe(&self, request: &SandboxRequest) -> Result<()>;

    /// The part of `probe` that is the same for every resource, such as finding a program.
    async fn probe_machine(&self) -> Result<()> {
        Ok(())
    }

    /// The directories that belong with the resource. Each gets a sandbox in the same plan.
    async fn companions(&self, _resource: &Resource) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Decides where the sandbox will be, without making anything.
    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord>;

    /// Builds the sandbox and returns its saved state.
    ///
    /// It starts as the original stands or, for a fork, in the state `from`. The
    /// original's content must not change.
    async fn create(&self, record: &SandboxRecord, from: Option<&SavedState>)
    -> Result<SavedState>;

    /// A handle on the sandbox. This succeeds even if the sandbox is lost or destroyed,
    /// since saved states and the original can be used without it.
    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>>;

    /// Called before `destroy` when the plan has closed. It may set the sandbox aside, less all
    /// that was done in it, for a later `create` to start from.
    #[doc(hidden)]
    async fn set_aside(&self, _record: &SandboxRecord) -> Result<()> {
        Ok(())
    }

    /// Removes whatever `create` made, in whole or in part, and nothing else. Saved
    /// states stay usable. Destroying twice is not an error.
    async fn destroy(&self, record: &SandboxRecord) -> Result<()>;

    /// For a pull: whether an original is at the location of `resource`. `None` if states of this
    /// type are of use only with the very original that they were saved from.
    #[doc(hidden)]
    async fn has_original(&self, _resource: &Resource) -> Result<Option<bool>> {
        Ok(None)
    }

    /// Makes an original where `has_original` has found none, and returns sentences on what it
    /// lacks. If this is cut short, `has_original` must not take what is left for an original.
    #[doc(hidden)]
    async fn make_original(&self, _request: NewOriginal) -> Result<Vec<String>> {
        Err(Error::new(ErrorKind::Unsupported, "this type of resource cannot be made"))
    }

    /// Turns states that were saved from another original into states of the one in `record`.
    #[doc(hidden)]
    async fn adopt_states(
        &self,
        _record: &SandboxRecord,
        states: Vec<SavedState>,
    ) -> Result<Vec<SavedState>> {
        Ok(states)
    }
}

/// Saves, compares and writes the states of one resource and its sandbox.
///
/// The caller holds the plan's lock around every write, and the original's lock too
/// when that is the side written. Dropping a handle discards nothing.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// The optional abilities. The caller enforces them, so the other methods need not.
    fn capabilities(&self) -> Capabilities;

    /// Whether the sandbox is still where its record says.
    async fn exists(&self) -> Result<bool>;

    /// Fails as busy if removing this isolated sandbox would break a program that is at work in it.
    async fn require_unused(&self) -> Result<()> {
        Ok(())
    }

    /// The mounts that put the sandbox in its original's place for a command.
    async fn mounts(&self) -> Result<Vec<Mount>> {
        Ok(Vec::new())
    }

    /// Sentences on why a command that has just ended may have seen more than the sandbox.
    #[doc(hidden)]
    async fn doubts_after_command(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// For a sandbox on a server: how commands reach it at the original's address.
    #[doc(hidden)]
    async fn redirect(&self) -> Result<Option<Redirect>> {
        Ok(None)
    }

    /// Sentences about what commands have made beside the sandbox, and closing the plan leaves.
    #[doc(hidden)]
    async fn leftovers(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// For a sandbox that [`hosts`](Capabilities::hosts) commands: the start of a command line
    /// that runs the rest of it in there. It hands on the named `variables`, and gives the
    /// command a `terminal` if asked.
    async fn entrance(&self, _variables: &[OsString], _terminal: bool) -> Result<Vec<OsString>> {
        Err(Error::new(ErrorKind::Unsupported, "no command can run inside this sandbox"))
    }

    /// For a sandbox that hosts commands: gives it the network that the next one is to have, for as
    /// long as the result is kept. With `is_cut_off`, that leads only to the plan's own containers.
    #[doc(hidden)]
    async fn hold_network(&self, is_cut_off: bool) -> Result<Option<NetworkHold>> {
        if is_cut_off {
            let message = "`--no-network` does not reach into this sandbox";
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(
                "Leave it out, or run on this machine by naming a directory with `--in`.",
            ));
        }
        Ok(None)
    }

    /// For a sandbox that hosts commands: whether any can be running in there.
    #[doc(hidden)]
    async fn is_running(&self) -> Result<bool> {
        self.exists().await
    }

    /// The parts of it that host commands, each with its name.
    #[doc(hidden)]
    async fn services(&self) -> Result<Vec<(String, Box<dyn Sandbox>)>> {
        Ok(Vec::new())
    }

    /// The ports that its services publish.
    #[doc(hidden)]
    async fn ports(&self) -> Result<Vec<ServicePort>> {
        Ok(Vec::new())
    }

    /// The bytes that an isolated sandbox takes on disk, beyond its saved states. `latest` is the
    /// latest of those.
    #[doc(hidden)]
    async fn disk_usage(&self, _latest: &SavedState) -> Result<u64> {
        Ok(0)
    }

    /// Ends the connections that would keep a side from being saved and then written. It is
    /// called only if the user allows that, as for [`Transition::disconnect`].
    async fn make_way(&self, _side: Side) -> Result<()> {
        Ok(())
    }

    /// Saves the present state of one side. It is complete and durable when this returns.
    async fn save(&self, side: Side) -> Result<SavedState>;

    /// `save` of the sandbox, for a state that no write will build on. It may rely on a watcher
    /// that `watch` allows, and must give the same state.
    async fn save_watched(&self, _watch: Watch) -> Result<SavedState> {
        self.save(Side::Sandbox).await
    }

    /// `save` of the original. One that is too large to read saves the paths that are in `known`.
    #[doc(hidden)]
    async fn save_original(&self, _known: &[SavedState]) -> Result<SavedState> {
        self.save(Side::Original).await
    }

    /// What differs between two saved states, at or below `paths` if any are given.
    async fn diff(&self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff>;

    /// The content of one of the changes that `diff` lists for the same states.
    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch>;

    /// The first of the rows that make up one of those changes, if it is a table's.
    #[doc(hidden)]
    async fn changed_rows(
        &self,
        _from: &SavedState,
        _to: &SavedState,
        _change: &Change,
    ) -> Result<Vec<ChangedRow>> {
        Ok(Vec::new())
    }

    /// The file trees that two saved states hold in retake's own store.
    #[doc(hidden)]
    async fn trees(&self, _from: &SavedState, _to: &SavedState) -> Result<Vec<TreePair>> {
        Ok(Vec::new())
    }

    /// Merges saved states into a new one. It neither reads nor writes either side.
    #[doc(hidden)]
    async fn merge_saved(&self, _merge: SavedMerge) -> Result<MergedState> {
        let message = "this sandbox can take back only whole steps that follow each other";
        Err(Error::new(ErrorKind::Unsupported, message)
            .with_hint("Revert the steps one by one, and name no paths in it."))
    }

    /// Works out a transition and finds its conflicts. It changes neither side, so it
    /// also serves as a dry run.
    async fn prepare(&self, transition: Transition) -> Result<Prepared>;

    /// Makes a prepared transition, durably.
    ///
    /// Whatever it replaces must still be as `Transition::present` has it; if not, it
    /// fails with [`Busy`](crate::ErrorKind::Busy) rather than overwrite unsaved work, or saves
    /// that as [`Committed::replaced`].
    ///
    /// After a failure or a crash, here or in another sandbox of the plan, the caller
    /// calls `undo`. It never commits the same transition twice.
    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed>;

    /// Takes back as much of a `commit` as happened: none, part or all of it. It keeps
    /// edits made since, may run in a later process, and may run more than once.
    async fn undo(&self, staged: &serde_json::Value) -> Result<()>;

    /// Ends a commit that will stand, since every other sandbox's has succeeded too. It lets
    /// go of what was kept for `undo`, may run in a later process, and may run more than once.
    async fn conclude(&self, _staged: &serde_json::Value) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// For a [`transaction`](Capabilities::transaction): whether a `commit` that failed or was
    /// cut short took effect.
    async fn was_committed(&self, _staged: &serde_json::Value) -> Result<bool> {
        Ok(false)
    }

    /// Runs the statements of `script` in the sandbox, and returns a result for each.
    async fn sql(&self, _script: &str, _parameters: &[Value]) -> Result<Vec<Rows>> {
        Err(Error::new(ErrorKind::Unsupported, "this sandbox takes no SQL"))
    }

    /// Writes a saved state out as files into `directory`, which exists and is empty.
    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()>;
}

/// What a sandbox can do beyond checkpoint, rollback, diff and apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// Its saved states outlive it, so they can be forked and exported.
    pub lasting_states: bool,
    /// A transition can be limited to some paths.
    pub paths: bool,
    /// An apply can be recorded in the original's own history, as a git commit is.
    pub history: bool,
    /// Commands can run inside it, as in a container.
    pub hosts: bool,
    /// It takes SQL.
    pub sql: bool,
    /// It is an open transaction. No command can work in it, and its commit cannot be undone,
    /// so that comes last and must produce exactly the goal's state. A rollback in it may end
    /// the states that were saved after its goal, so that there is no redo.
    pub transaction: bool,
}
