//! `transaction_rollback`: an open transaction, whose checkpoints are savepoints.
//!
//! A keeper holds the connection, and serves whoever has the plan's lock over a socket.

mod keeper;
mod line;
mod protocol;

use std::{ffi::OsString, path::Path};

pub use keeper::keep;
use protocol::{Reply, Request, ask, gone};
use retake_sandbox_core::{
    Error, ErrorKind, ResourceType, Result, Rows, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Side, Value,
};
use retake_tree_store::{read_note, require_note, write_note};

use crate::{
    cancel::Caller,
    report::Report,
    strategy::{Merge, Planned, Purpose, Site, Staged, Strategy},
};

const LIMITS: &str = "fork, export, and undoing a rollback or a discard: a transaction's work is in it alone, \
                      and is lost if its keeper or the machine stops";

/// What `transaction_rollback` needs of a database, beyond its `snapshot` strategy.
pub(crate) trait Engine: Strategy {
    fn probe_transaction(&self, request: &SandboxRequest) -> Result<()>;

    fn reserve_transaction(&self, request: &SandboxRequest) -> Result<SandboxRecord>;

    /// Connects and begins. This runs in the keeper.
    fn begin(&self, record: &SandboxRecord) -> Result<Box<dyn Held>>;

    /// Saves the transaction's present state; `base` is its first. `describe` has the keeper
    /// call [`Held::describe`].
    fn capture(
        &self,
        site: &Site,
        base: Option<&SavedState>,
        describe: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<SavedState>;

    /// Compares two states that `capture` saved.
    fn compare_captured(&self, site: &Site, states: [&SavedState; 2]) -> Result<Report> {
        self.compare(site, states)
    }

    /// Whether captured states are as good as snapshots, so that a commit can be reverted.
    fn captures_snapshots(&self) -> bool;

    /// Whether a COMMIT that the keeper sent took effect. `identity` is from [`Held::identity`].
    fn has_committed(&self, site: &Site, identity: &str, staged: &Staged) -> Result<bool>;
}

/// An open transaction.
pub(crate) trait Held {
    /// Runs a statement of the keeper's own.
    fn control(&mut self, sql: &str) -> Result<()>;

    /// Runs a user's script. The keeper takes it back if it fails.
    fn run(&mut self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>>;

    /// Learns that the script which has just succeeded is taken back after all.
    fn forget_script(&mut self) {}

    fn is_open(&mut self) -> bool;

    /// Learns that the present state is that of a savepoint, which is new or was returned to.
    fn is_at(&mut self, _savepoint: usize) {}

    /// Writes what [`Engine::capture`] needs into the file at `path`.
    fn describe(&mut self, path: &Path) -> Result<()>;

    /// Fails if a deferred constraint would keep it from committing.
    fn check(&mut self) -> Result<()>;

    fn identity(&mut self) -> Result<String>;

    /// Stops the running statement when it is called from another thread.
    fn canceller(&self) -> Box<dyn Fn() + Send + Sync>;
}

pub(crate) struct Transactional {
    pub(crate) engine: &'static dyn Engine,
    pub(crate) keeper: Option<Vec<OsString>>,
}

fn savepoint_of(state: &SavedState) -> Option<usize> {
    state.data["savepoint"].as_u64().map(|number| number as usize)
}

fn note_of(site: &Site, savepoint: usize) -> std::path::PathBuf {
    site.record.state_dir.join(format!("savepoint-{savepoint}"))
}

impl Transactional {
    /// Whether the plan is open. Once it is closed, only a revert is left to do.
    fn is_open(site: &Site) -> bool {
        note_of(site, 0).exists()
    }

    fn snapshots(&self) -> Result<&dyn Strategy> {
        if self.engine.captures_snapshots() {
            return Ok(self.engine);
        }
        Err(Error::new(
            ErrorKind::Unsupported,
            "a transaction that has committed cannot be taken back",
        )
        .with_hint("`retake plan export` writes out the plan's other resources as they were."))
    }
}

impl Strategy for Transactional {
    fn names(&self) -> (ResourceType, SandboxStrategy) {
        (self.engine.names().0, SandboxStrategy::TransactionRollback)
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()> {
        self.engine.probe_transaction(request)
    }

    fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut record = self.engine.reserve_transaction(request)?;
        record.not_covered.push(LIMITS.to_owned());
        Ok(record)
    }

    fn create(&self, site: &Site, _: Option<&SavedState>) -> Result<SavedState> {
        keeper::start(&site.record, self.keeper.as_deref())?;
        self.save(site, Side::Sandbox)
    }

    fn destroy(&self, site: &Site) -> Result<()> {
        match ask(&site.record, &Request::End) {
            Err(error) if error.kind() != ErrorKind::SandboxLost => Err(error),
            _ => Ok(()),
        }
    }

    fn exists(&self, site: &Site) -> Result<bool> {
        protocol::is_alive(&site.record)
    }

    fn save(&self, site: &Site, side: Side) -> Result<SavedState> {
        if side == Side::Original {
            // Nothing of the transaction's is in the original, and its locks may bar a reader.
            return match Self::is_open(site) {
                true => require_note(&note_of(site, 0)),
                false => self.snapshots()?.save(site, side),
            };
        }
        let Reply::Savepoint(savepoint) = ask(&site.record, &Request::Mark)? else {
            return Err(gone());
        };
        // A state that no checkpoint has may have been collected.
        if let Some(state) = read_note::<SavedState>(&note_of(site, savepoint))?
            && state
                .content
                .iter()
                .try_fold(true, |all, id| site.store.has(*id).map(|has| all && has))?
        {
            return Ok(state);
        }
        let base: Option<SavedState> = read_note(&note_of(site, 0))?;
        let describe =
            |path: &Path| ask(&site.record, &Request::Describe(path.to_owned())).map(drop);
        let mut state = self.engine.capture(site, base.as_ref(), &describe)?;
        state.data["savepoint"] = savepoint.into();
        write_note(&note_of(site, savepoint), &state).map(|()| state)
    }

    fn compare(&self, site: &Site, states: [&SavedState; 2]) -> Result<Report> {
        self.engine.compare_captured(site, states)
    }

    fn plan(&self, site: &Site, merge: &Merge) -> Result<Planned> {
        if !Self::is_open(site) {
            return self.snapshots()?.plan(site, merge);
        }
        match (merge.side, merge.purpose) {
            (Side::Original, _) if savepoint_of(merge.base) == Some(0) => {
                ask(&site.record, &Request::Check)
            }
            (Side::Sandbox, Purpose::Restore) => {
                ask(&site.record, &Request::Find(savepoint_of(merge.incoming).unwrap_or(0)))
            }
            _ if merge.base == merge.incoming => return Ok(Planned::new(merge.present, false)),
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                "one step of a transaction cannot be taken back alone",
            )
            .with_hint("Roll back to the checkpoint before it, or use the strategy `snapshot`.")),
        }?;
        Ok(Planned::new(merge.incoming, false))
    }

    fn write(&self, site: &Site, staged: &Staged) -> Result<Vec<String>> {
        let request = match staged.side {
            _ if !Self::is_open(site) => return self.snapshots()?.write(site, staged),
            Side::Original => Request::Commit,
            Side::Sandbox => Request::Rewind(savepoint_of(&staged.to).unwrap_or(0)),
        };
        ask(&site.record, &request).map(|_| Vec::new())
    }

    fn was_written(&self, site: &Site, staged: &Staged) -> Result<bool> {
        if !Self::is_open(site) {
            return self.snapshots()?.was_written(site, staged);
        }
        // The answer waits for whatever the keeper is still doing.
        let position = match ask(&site.record, &Request::Mark) {
            Ok(Reply::Savepoint(savepoint)) => Some(savepoint),
            Err(error) if error.kind() != ErrorKind::SandboxLost => return Err(error),
            _ => None,
        };
        if staged.side == Side::Sandbox || position.is_some() {
            return Ok(staged.side == Side::Sandbox
                && position.is_some()
                && position == savepoint_of(&staged.to));
        }
        match read_note(&keeper::commit_note(&site.record))? {
            Some(keeper::Commit::Done) => Ok(true),
            Some(keeper::Commit::Sent(identity)) => {
                self.engine.has_committed(site, &identity, staged)
            }
            None => Ok(false),
        }
    }

    fn sql(
        &self,
        site: &Site,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>> {
        match protocol::ask_for(
            caller,
            &site.record,
            &Request::Run(script.to_owned(), parameters.to_vec()),
        )? {
            Reply::Rows(results) => Ok(results),
            _ => Err(gone()),
        }
    }

    fn export(&self, _: &Site, _: &SavedState, _: &Path) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "a transaction cannot be exported"))
    }
}
