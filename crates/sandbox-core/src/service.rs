//! Services: the containers of a stack, and the database servers that run in them.
//!
//! The strategy that saves a stack knows no database engine, and an engine knows no containers.
//! They meet in [`ServiceEngine`]. Its methods block.

use std::{collections::BTreeMap, fmt::Debug, path::Path, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    ChangedRow, Committed, Diff, MergedState, Patch, Prepared, Result, SandboxRecord, SavedMerge,
    SavedState, Transition,
};

/// Keeps a container's network as a command needs it, until it is dropped.
pub type NetworkHold = Box<dyn Debug + Send + Sync>;

/// A TCP port that a service publishes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServicePort {
    /// The service's name.
    pub service: String,
    /// The port that the service listens on, in its container.
    pub container_port: u16,
    /// The port at which the original publishes it.
    pub port: u16,
    /// The port on this machine's loopback address that leads to the sandbox.
    pub host_port: u16,
}

/// Reads a file of a directory, if there is one of that name.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<Option<Vec<u8>>>;

/// What the files of a server say about it.
pub struct DataDirectory {
    /// Whether a server was running on them.
    pub is_in_use: bool,
    /// Changes when its files of settings do.
    pub settings: String,
    /// Why its rows cannot be read, if that is known already.
    pub obstacle: Option<String>,
}

/// How to reach the server in one container.
pub struct ServerAccess<'a> {
    /// That of the stack, with a `state_dir` for this server alone.
    pub record: SandboxRecord,
    /// The start of a command line that runs the rest of it in the container, and hands on its
    /// standard streams and the variables with these names.
    pub entrance: &'a dyn Fn(&[&str]) -> Vec<String>,
    /// The container's environment.
    pub variables: BTreeMap<String, String>,
    /// `USER` or `USER:PASSWORD`, if the user has given one.
    pub login: Option<String>,
    /// The path of the server's files in the container.
    pub directory: String,
    /// How long it may take to start.
    pub patience: Duration,
    /// Whether the container still runs.
    pub is_running: &'a dyn Fn() -> Result<bool>,
}

/// What a server holds, apart from what is in its databases.
pub struct Survey {
    /// The same for all copies of one server's files, and for no others.
    pub identity: String,
    /// Changes when its roles or settings do.
    pub settings: String,
    /// The names of the databases.
    pub databases: Vec<String>,
}

/// A database engine whose servers are saved and merged by row when they run in a stack.
pub trait ServiceEngine: Send + Sync {
    /// The same, for blocking work that stops with the calling task's operation.
    fn for_this_operation(&self) -> Arc<dyn ServiceEngine>;

    /// The variable in which a container may name its server's directory.
    fn directory_variable(&self) -> &'static str;

    /// What a directory holds, if that is one of this engine's servers.
    fn examine(&self, read: ReadFile) -> Result<Option<DataDirectory>>;

    /// Logs in, once the server is ready for that.
    fn connect(&self, access: ServerAccess) -> Result<Box<dyn ServiceServer>>;

    /// The state of a database that does not exist.
    fn absent(&self) -> Result<SavedState>;

    /// What differs between two states of a database of the stack with this `record`.
    fn diff(&self, record: &SandboxRecord, from: &SavedState, to: &SavedState) -> Result<Diff>;

    /// The content of the change to `table`.
    fn patch(
        &self,
        record: &SandboxRecord,
        from: &SavedState,
        to: &SavedState,
        table: &Path,
    ) -> Result<Patch>;

    /// The first of the rows that differ in `table`.
    fn changed_rows(
        &self,
        record: &SandboxRecord,
        from: &SavedState,
        to: &SavedState,
        table: &Path,
    ) -> Result<Vec<ChangedRow>>;

    /// Merges saved states of a database into a new one, without its server.
    fn merge_saved(&self, record: &SandboxRecord, merge: &SavedMerge) -> Result<MergedState>;

    /// Writes a state into `directory`, as a file that is named after `database`.
    fn export(&self, state: &SavedState, database: &str, directory: &Path) -> Result<()>;
}

/// A running server. The methods mean for one of its databases what their namesakes in
/// [`Sandbox`](crate::Sandbox) mean.
#[allow(missing_docs)]
pub trait ServiceServer {
    fn survey(&self) -> Result<Survey>;

    fn save(&self, database: &str) -> Result<SavedState>;

    /// [`Prepared::needs_conclusion`] says that the database is replaced as a whole, which nothing
    /// may be connected for.
    fn prepare(&self, database: &str, transition: &Transition) -> Result<Prepared>;

    fn commit(&self, database: &str, staged: &serde_json::Value) -> Result<Committed>;

    fn undo(&self, database: &str, staged: &serde_json::Value) -> Result<()>;

    fn conclude(&self, database: &str, staged: &serde_json::Value) -> Result<Vec<String>>;
}
