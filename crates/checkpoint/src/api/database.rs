//! Running SQL in a plan.

use retake_sandbox_core::{Result, Rows, Value};

use crate::{handle::PlanHandle, session::Session};

/// The sandbox of one of a plan's databases. Making statements makes no checkpoint.
///
/// In a `transaction_rollback` sandbox this is the only way in. There a call that fails
/// changes nothing, and statements that would end the transaction or write outside it are
/// refused. Elsewhere each call has a connection of its own, and each statement commits.
/// Dropping a call's future stops the statement that is running. If that was writing, SQLite
/// ends the sandbox's transaction.
#[derive(Clone, Debug)]
pub struct Database {
    pub(crate) plan: PlanHandle,
    pub(crate) name: Option<String>,
}

impl Database {
    /// Runs one statement, whose parameters are `?1`, `?2` and so on for SQLite, and `$1`,
    /// `$2` for PostgreSQL.
    pub async fn query(&self, statement: &str, parameters: &[Value]) -> Result<Rows> {
        Ok(self.run(statement, parameters).await?.pop().unwrap_or_default())
    }

    /// Runs statements that are separated by semicolons, up to the first that fails.
    pub async fn script(&self, script: &str) -> Result<Vec<Rows>> {
        self.run(script, &[]).await
    }

    async fn run(&self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>> {
        let name = self.name.clone();
        let script = script.to_owned();
        let parameters = parameters.to_vec();
        // The operation outlives this future. It learns that this was dropped by the channel
        // closing.
        let (mut caller, _held_by_caller) = tokio::sync::oneshot::channel::<()>();
        let run = async move |session: Session| {
            tokio::select! {
                biased;
                () = caller.closed() => Ok(Vec::new()),
                results = session.sql(name, script, parameters) => results,
            }
        };
        self.plan.locked(run).await
    }
}
