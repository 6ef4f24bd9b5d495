//! What retention and verification need of the catalog.

use std::time::SystemTime;

use retake_sandbox_core::{CheckpointId, PlanId, Result};
use retake_store::{blocking, database, lock};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{
    connection::{Catalog, json, json_error},
    records::PlanRecord,
};
use crate::model::Checkpoint;

/// How things stood when retention last ran.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Upkeep {
    /// The number of the newest checkpoint.
    pub(crate) sequence: u64,
    /// When content was last collected, and the size of the store then.
    pub(crate) time: SystemTime,
    pub(crate) size: u64,
    /// How many checkpoints were dropped since.
    pub(crate) backlog: u64,
    /// Why it failed, until the user is told.
    pub(crate) failure: Option<String>,
}

/// How things stand for one plan.
pub(crate) struct UpkeepStatus {
    pub(crate) last: Upkeep,
    /// The number of the newest checkpoint of any plan.
    pub(crate) sequence: u64,
    /// Whether the plan has more checkpoints than the limit that was asked about.
    pub(crate) is_over_limit: bool,
}

fn read(db: &Connection) -> rusqlite::Result<Upkeep> {
    db.query_row("SELECT record FROM upkeep", [], |row| {
        serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(json_error)
    })
}

impl Catalog {
    /// What it takes to tell whether retention is due, if `plan` may have `limit` checkpoints.
    pub(crate) async fn upkeep_status(&self, plan: &PlanId, limit: usize) -> Result<UpkeepStatus> {
        let plan = plan.clone();
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let sql = "SELECT (SELECT coalesce(max(sequence), 0) FROM checkpoints),
            EXISTS (SELECT 1 FROM checkpoints WHERE plan_id = ? LIMIT 1 OFFSET ?)";
        self.with(move |db| {
            let (sequence, is_over_limit): (i64, bool) =
                db.query_row(sql, params![plan.as_str(), limit], |row| row.try_into())?;
            Ok(UpkeepStatus { last: read(db)?, sequence: sequence as u64, is_over_limit })
        })
        .await
    }

    pub(crate) async fn update_upkeep<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Upkeep) -> T + Send + 'static,
    ) -> Result<T> {
        self.transact(|db| {
            let before = read(db)?;
            let mut upkeep = before.clone();
            let value = change(&mut upkeep);
            if upkeep != before {
                db.execute("UPDATE upkeep SET record = ?", [json(&upkeep)?])?;
            }
            Ok(value)
        })
        .await
    }

    /// Stores a plan, removes its `dropped` checkpoints, and replaces the `altered` ones.
    pub(crate) async fn rewrite_history(
        &self,
        plan: &PlanRecord,
        dropped: Vec<CheckpointId>,
        altered: Vec<Checkpoint>,
    ) -> Result<()> {
        let plan = plan.clone();
        self.transact(move |db| {
            for id in dropped {
                db.prepare_cached("DELETE FROM checkpoints WHERE id = ?")?
                    .execute([id.as_str()])?;
            }
            for checkpoint in altered {
                db.execute(
                    "UPDATE checkpoints SET record = ? WHERE id = ?",
                    [&json(&checkpoint)?, checkpoint.id.as_str()],
                )?;
            }
            db.execute(
                "UPDATE plans SET record = ? WHERE id = ?",
                [&json(&plan)?, plan.id.as_str()],
            )
            .map(drop)
        })
        .await
    }

    pub(crate) async fn check(&self) -> Result<()> {
        let Self { path, connection, .. } = self.clone();
        blocking(move || database::check(&path, &lock(&connection))).await
    }
}
