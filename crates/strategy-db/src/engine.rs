//! What a database engine implements.
//!
//! An engine is a folder of this crate with a type that implements [`Strategy`], for `snapshot`,
//! and [`Engine`], for `transaction_rollback`. The list in `engines.rs` registers it.

use std::path::Path;

use retake_sandbox_core::{Result, Rows, SandboxRecord, SandboxRequest, SavedState, Value};

use crate::{
    context::DatabaseContext,
    report::Report,
    strategy::{Staged, Strategy},
    versions::Pair,
};

/// What `transaction_rollback` needs of a database, beyond its `snapshot` strategy.
pub(crate) trait Engine: Strategy {
    fn probe_transaction(&self, request: &SandboxRequest) -> Result<()>;

    fn reserve_transaction(&self, request: &SandboxRequest) -> Result<SandboxRecord>;

    /// Connects, and begins a transaction. This runs in the keeper.
    fn begin(&self, record: &SandboxRecord) -> Result<Box<dyn OpenTransaction>>;

    /// Saves the transaction's present state. `base` is its first state, if that is saved already.
    /// `write_state` has the keeper call [`OpenTransaction::write_state`].
    fn capture(
        &self,
        context: &DatabaseContext,
        base: Option<&SavedState>,
        write_state: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<SavedState>;

    /// Compares two states that `capture` saved.
    fn compare_captured(
        &self,
        context: &DatabaseContext,
        states: Pair<&SavedState>,
    ) -> Result<Report> {
        self.compare(context, states)
    }

    /// Whether captured states are as good as snapshots, so that a commit can be reverted.
    fn captures_snapshots(&self) -> bool;

    /// Whether a COMMIT that the keeper sent took effect. `transaction_id` is from
    /// [`OpenTransaction::id`].
    fn has_committed(
        &self,
        context: &DatabaseContext,
        transaction_id: &str,
        staged: &Staged,
    ) -> Result<bool>;
}

/// A connection with an open transaction, which a keeper holds.
pub(crate) trait OpenTransaction {
    /// Runs one of the keeper's own statements, such as `SAVEPOINT` or `COMMIT`.
    fn control(&mut self, sql: &str) -> Result<()>;

    /// Runs a user's script. The keeper rolls it back if it fails.
    fn run(&mut self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>>;

    /// Called when the script that has just succeeded is rolled back after all.
    fn on_script_rolled_back(&mut self) {}

    /// Called when a savepoint has been made, or rolled back to.
    fn on_savepoint(&mut self, _savepoint: usize) {}

    fn is_open(&mut self) -> bool;

    /// Writes what [`Engine::capture`] needs into the file at `path`.
    fn write_state(&mut self, path: &Path) -> Result<()>;

    /// Fails if a deferred constraint would keep the transaction from committing.
    fn check_constraints(&mut self) -> Result<()>;

    /// What [`Engine::has_committed`] needs to find this transaction once its keeper is gone.
    fn id(&mut self) -> Result<String>;

    /// A function that stops the running statement when it is called from another thread.
    fn canceller(&self) -> Box<dyn Fn() + Send + Sync>;
}
