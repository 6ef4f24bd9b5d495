//! `transaction_rollback`: an open transaction, whose checkpoints are savepoints.
//!
//! A keeper holds the connection, and serves whoever has the plan's lock over a socket.

mod connection;
mod keeper;
mod protocol;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use keeper::CommitProgress;
use protocol::{Reply, Request, ask, gone};
use retake_sandbox_core::{
    Error, ErrorKind, ResourceType, Result, Rows, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Side, Value,
};
use retake_store::{read_note, require_note, write_note};

use crate::{
    cancel::Caller,
    context::DatabaseContext,
    engine::Engine,
    report::Report,
    strategy::{Merge, Planned, Purpose, Staged, Strategy},
    versions::Pair,
};

pub(crate) use keeper::keep;

const LIMITS: &str = "fork, export, and undoing a rollback or a discard: a transaction's work is in it alone, \
                      and is lost if its keeper or the machine stops";

/// The savepoint that is made before any statement runs.
const FIRST_SAVEPOINT: usize = 0;

/// The `transaction_rollback` strategy of one engine.
pub(crate) struct TransactionStrategy {
    pub(crate) engine: Arc<dyn Engine>,
    /// The command that starts a keeper's process. Without one, a keeper is a thread.
    pub(crate) keeper: Option<Vec<OsString>>,
}

fn savepoint_of(state: &SavedState) -> Option<usize> {
    state.data["savepoint"].as_u64().map(|number| number as usize)
}

/// The note that holds the state which was captured at a savepoint.
fn state_note(context: &DatabaseContext, savepoint: usize) -> PathBuf {
    context.record.state_dir.join(format!("savepoint-{savepoint}"))
}

/// Whether the store still has all of `state`. One that no checkpoint names may have been
/// collected.
fn is_stored(context: &DatabaseContext, state: &SavedState) -> Result<bool> {
    let mut has_all = true;
    for id in &state.content {
        has_all &= context.store.has(*id)?;
    }
    Ok(has_all)
}

impl TransactionStrategy {
    /// Whether the plan is open. Once it is closed, only a revert is left to do.
    fn plan_is_open(context: &DatabaseContext) -> bool {
        state_note(context, FIRST_SAVEPOINT).exists()
    }

    /// The engine's `snapshot` strategy, which reverts a transaction that has committed.
    fn snapshots(&self) -> Result<&dyn Strategy> {
        if self.engine.captures_snapshots() {
            return Ok(&*self.engine);
        }
        Err(Error::new(
            ErrorKind::Unsupported,
            "a transaction that has committed cannot be taken back",
        )
        .with_hint("`retake plan export` writes out the plan's other resources as they were."))
    }
}

impl Strategy for TransactionStrategy {
    fn resource_type(&self) -> ResourceType {
        self.engine.resource_type()
    }

    fn sandbox_strategy(&self) -> SandboxStrategy {
        SandboxStrategy::TransactionRollback
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()> {
        self.engine.probe_transaction(request)
    }

    fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut record = self.engine.reserve_transaction(request)?;
        record.not_covered.push(LIMITS.to_owned());
        Ok(record)
    }

    fn create(&self, context: &DatabaseContext, _: Option<&SavedState>) -> Result<SavedState> {
        keeper::start(&context.record, &self.engine, self.keeper.as_deref())?;
        self.save(context, Side::Sandbox)
    }

    fn destroy(&self, context: &DatabaseContext) -> Result<()> {
        match ask(&context.record, &Request::End) {
            Err(error) if error.kind() != ErrorKind::SandboxLost => Err(error),
            _ => Ok(()),
        }
    }

    fn exists(&self, context: &DatabaseContext) -> Result<bool> {
        protocol::is_alive(&context.record)
    }

    fn save(&self, context: &DatabaseContext, side: Side) -> Result<SavedState> {
        if side == Side::Original {
            if !Self::plan_is_open(context) {
                return self.snapshots()?.save(context, side);
            }
            // None of the transaction's work is in the original, and its locks may block a reader.
            return require_note(&state_note(context, FIRST_SAVEPOINT));
        }
        let Reply::Savepoint(savepoint) = ask(&context.record, &Request::Mark)? else {
            return Err(gone());
        };
        if let Some(state) = read_note::<SavedState>(&state_note(context, savepoint))?
            && is_stored(context, &state)?
        {
            return Ok(state);
        }
        let base: Option<SavedState> = read_note(&state_note(context, FIRST_SAVEPOINT))?;
        let write_state =
            |path: &Path| ask(&context.record, &Request::Describe(path.to_owned())).map(drop);
        let mut state = self.engine.capture(context, base.as_ref(), &write_state)?;
        state.data["savepoint"] = savepoint.into();
        write_note(&state_note(context, savepoint), &state)?;
        Ok(state)
    }

    fn compare(&self, context: &DatabaseContext, states: Pair<&SavedState>) -> Result<Report> {
        self.engine.compare_captured(context, states)
    }

    fn plan(&self, context: &DatabaseContext, merge: &Merge) -> Result<Planned> {
        if !Self::plan_is_open(context) {
            return self.snapshots()?.plan(context, merge);
        }
        let is_commit =
            merge.side == Side::Original && savepoint_of(merge.base) == Some(FIRST_SAVEPOINT);
        let is_rollback = merge.side == Side::Sandbox && merge.purpose == Purpose::Restore;
        if is_commit {
            ask(&context.record, &Request::Check)?;
        } else if is_rollback {
            let savepoint = savepoint_of(merge.incoming).unwrap_or(FIRST_SAVEPOINT);
            ask(&context.record, &Request::Find(savepoint))?;
        } else if merge.base == merge.incoming {
            return Ok(Planned::unchanged(merge));
        } else {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "one step of a transaction cannot be taken back alone",
            )
            .with_hint("Roll back to the checkpoint before it, or use the strategy `snapshot`."));
        }
        Ok(Planned::changing_to(merge.incoming))
    }

    fn write(&self, context: &DatabaseContext, staged: &Staged) -> Result<Vec<String>> {
        if !Self::plan_is_open(context) {
            return self.snapshots()?.write(context, staged);
        }
        let request = match staged.side {
            Side::Original => Request::Commit,
            Side::Sandbox => Request::Rewind(savepoint_of(&staged.to).unwrap_or(FIRST_SAVEPOINT)),
        };
        ask(&context.record, &request)?;
        Ok(Vec::new())
    }

    fn was_written(&self, context: &DatabaseContext, staged: &Staged) -> Result<bool> {
        if !Self::plan_is_open(context) {
            return self.snapshots()?.was_written(context, staged);
        }
        // The answer waits for whatever the keeper is still doing.
        match ask(&context.record, &Request::Mark) {
            // The transaction is still open, so it has not committed.
            Ok(Reply::Savepoint(savepoint)) => {
                return Ok(
                    staged.side == Side::Sandbox && savepoint_of(&staged.to) == Some(savepoint)
                );
            }
            Err(error) if error.kind() != ErrorKind::SandboxLost => return Err(error),
            _ => {}
        }
        // The transaction has ended, which only a commit outlasts.
        if staged.side == Side::Sandbox {
            return Ok(false);
        }
        match read_note(&keeper::commit_note(&context.record))? {
            Some(CommitProgress::Done) => Ok(true),
            Some(CommitProgress::Sent(transaction_id)) => {
                self.engine.has_committed(context, &transaction_id, staged)
            }
            None => Ok(false),
        }
    }

    fn sql(
        &self,
        context: &DatabaseContext,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>> {
        let request = Request::Run(script.to_owned(), parameters.to_vec());
        match protocol::ask_for(caller, &context.record, &request)? {
            Reply::Rows(results) => Ok(results),
            _ => Err(gone()),
        }
    }

    fn export(&self, _: &DatabaseContext, _: &SavedState, _: &Path) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "a transaction cannot be exported"))
    }
}
