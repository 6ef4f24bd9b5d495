//! What retention and verification need of the catalog.

use std::time::SystemTime;

use retake_sandbox_core::{CheckpointId, PlanId, Result};
use retake_store::{blocking, database, lock};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{Catalog, PlanRecord, json, json_error};
use crate::Checkpoint;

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

fn read(db: &Connection) -> rusqlite::Result<Upkeep> {
    db.query_row("SELECT record FROM upkeep", [], |row| {
        serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(json_error)
    })
}

impl Catalog {
    /// The last upkeep, the number of the newest checkpoint, and whether `plan` has over `many`.
    pub(crate) async fn upkeep(&self, plan: &PlanId, many: usize) -> Result<(Upkeep, u64, bool)> {
        let (plan, many) = (plan.clone(), i64::try_from(many).unwrap_or(i64::MAX));
        let sql = "SELECT (SELECT coalesce(max(sequence), 0) FROM checkpoints),
            EXISTS (SELECT 1 FROM checkpoints WHERE plan_id = ? LIMIT 1 OFFSET ?)";
        self.with(move |db| {
            let (sequence, is_crowded): (i64, bool) =
                db.query_row(sql, params![plan.as_str(), many], |row| row.try_into())?;
            Ok((read(db)?, sequence as u64, is_crowded))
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

    /// Removes checkpoints of a plan, and stores those that have a new parent for it.
    pub(crate) async fn thin_out(
        &self,
        plan: &PlanRecord,
        dropped: Vec<CheckpointId>,
        adopted: Vec<Checkpoint>,
    ) -> Result<()> {
        let plan = plan.clone();
        self.transact(move |db| {
            for id in dropped {
                db.prepare_cached("DELETE FROM checkpoints WHERE id = ?")?
                    .execute([id.as_str()])?;
            }
            for checkpoint in adopted {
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

    pub(crate) async fn shrink(&self) -> Result<()> {
        self.with(|db| database::shrink(db)).await
    }
}
