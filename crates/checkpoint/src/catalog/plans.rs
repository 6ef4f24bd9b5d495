//! Reading and writing plans, their checkpoints and their journal entries.

use retake_sandbox_core::{CheckpointId, Error, ErrorKind, PlanId, PlanStatus, Result};
use retake_store::database;
use rusqlite::{params, params_from_iter};
use serde::{Deserialize, Serialize};

use super::{
    connection::{Catalog, json, json_error},
    first_release,
    records::{AppliedInto, JournalEntry, PlanRecord},
    unknown::UnknownPlan,
};
use crate::model::Checkpoint;

/// Which plans to read.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Creating,
    Open,
    /// Open or closed.
    Created,
}

/// What a write does to the plan's journal entry.
pub(crate) enum Journal {
    Keep,
    Begin(JournalEntry),
    End,
}

/// Marks `fork` as applied into the plan of `result`. This goes with that plan's own write, so that
/// no crash leaves its work both merged and still to be merged.
fn close_fork(
    db: &rusqlite::Connection,
    fork: &PlanId,
    result: &Checkpoint,
) -> rusqlite::Result<()> {
    let into = AppliedInto { plan: result.plan_id.clone(), checkpoint: result.id.clone() };
    let sql = "UPDATE plans SET stage = 'closed', record = json_set(record,
                   '$.status', json(?), '$.closed_at', json(?), '$.applied_into', json(?))
               WHERE id = ?";
    let (status, time) = (json(&PlanStatus::Applied)?, json(&result.created_at)?);
    db.execute(sql, [&status, &time, &json(&into)?, fork.as_str()]).map(drop)
}

impl Catalog {
    /// The plans at `stage`, oldest first, each as far as this build can read it.
    pub(crate) async fn rows(&self, stage: Stage) -> Result<Vec<Result<PlanRecord, UnknownPlan>>> {
        let condition = match stage {
            Stage::Creating => "stage = 'creating'",
            Stage::Open => "stage = 'open'",
            Stage::Created => "stage != 'creating'",
        };
        self.select_plans(condition, Vec::new()).await
    }

    async fn select_plans(
        &self,
        condition: &'static str,
        arguments: Vec<String>,
    ) -> Result<Vec<Result<PlanRecord, UnknownPlan>>> {
        self.with(move |db| {
            let sql =
                format!("SELECT id, name, record FROM plans WHERE {condition} ORDER BY sequence");
            let mut statement = db.prepare_cached(&sql)?;
            let rows = statement.query_map(params_from_iter(arguments), |row| {
                let record = row.get_ref(2)?.as_str()?;
                Ok(match serde_json::from_str(record) {
                    Ok(plan) => Ok(first_release::complete(plan)),
                    Err(cause) => Err(UnknownPlan::new(row.get(0)?, row.get(1)?, record, &cause)?),
                })
            })?;
            rows.collect()
        })
        .await
    }

    /// The plans that this build can read, oldest first.
    pub(crate) async fn plans(&self, stage: Stage) -> Result<Vec<PlanRecord>> {
        Ok(self.rows(stage).await?.into_iter().flatten().collect())
    }

    pub(crate) async fn find_plan(&self, id: &PlanId) -> Result<Option<PlanRecord>> {
        let row = self.select_plans("id = ?", vec![id.to_string()]).await?.pop();
        row.transpose().map_err(|unknown| unknown.refusal())
    }

    pub(crate) async fn plan(&self, id: &PlanId) -> Result<PlanRecord> {
        let plan = self.find_plan(id).await?;
        plan.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("plan {id} was purged")))
    }

    /// The plans that have `text` as their name or as the start of their id. It is an error if
    /// `text` means a plan that this build cannot read.
    pub(crate) async fn plans_matching(&self, text: &str) -> Result<Vec<PlanRecord>> {
        let condition = "stage != 'creating' AND (name = ?1 OR substr(id, 1, length(?1)) = ?1)";
        let rows = self.select_plans(condition, vec![text.to_owned()]).await?;
        // A name means the newest plan that has it, and never an older one in its place.
        match rows.last() {
            Some(Err(unknown)) if rows.len() == 1 || unknown.name.as_deref() == Some(text) => {
                Err(unknown.refusal())
            }
            _ => Ok(rows.into_iter().flatten().collect()),
        }
    }

    pub(crate) async fn checkpoint(&self, id: &CheckpointId) -> Result<Checkpoint> {
        let found =
            self.select("SELECT record FROM checkpoints WHERE id = ?", &[id.as_str()]).await?.pop();
        found.ok_or_else(|| {
            Error::new(ErrorKind::Damaged, format!("checkpoint {id} is missing from the catalog"))
        })
    }

    /// A plan's checkpoints, oldest first.
    pub(crate) async fn checkpoints(&self, plan: &PlanId) -> Result<Vec<Checkpoint>> {
        self.select(
            "SELECT record FROM checkpoints WHERE plan_id = ? ORDER BY sequence",
            &[plan.as_str()],
        )
        .await
    }

    /// The checkpoints of `plan` that are labelled `text`, and those of any plan whose id
    /// starts with it.
    pub(crate) async fn checkpoints_matching(
        &self,
        plan: &PlanId,
        text: &str,
    ) -> Result<Vec<Checkpoint>> {
        let sql = "SELECT record FROM checkpoints
                   WHERE (plan_id = ?1 AND label = ?2) OR (id >= ?2 AND id < ?2 || 'g' AND substr(id, 1, length(?2)) = ?2)
                   ORDER BY sequence";
        let records: Vec<serde_json::Value> = self.select(sql, &[plan.as_str(), text]).await?;
        let mut checkpoints = Vec::new();
        for record in records {
            match Checkpoint::deserialize(&record) {
                Ok(checkpoint) => checkpoints.push(checkpoint),
                // It belongs to a plan that this build does not know.
                Err(_) if record["plan_id"] != plan.as_str() => {}
                Err(cause) => return Err(database::error(&self.path, json_error(cause))),
            }
        }
        Ok(checkpoints)
    }

    /// Whether any plan has a checkpoint with this id.
    #[cfg(feature = "remote")]
    pub(crate) async fn has_checkpoint(&self, id: &CheckpointId) -> Result<bool> {
        let sql = "SELECT 'true' FROM checkpoints WHERE id = ?";
        Ok(!self.select::<bool>(sql, &[id.as_str()]).await?.is_empty())
    }

    pub(crate) async fn journal(&self, plan: &PlanId) -> Result<Option<JournalEntry>> {
        Ok(self
            .select("SELECT record FROM journal WHERE plan_id = ?", &[plan.as_str()])
            .await?
            .pop())
    }

    /// The plans that have a journal entry and that this build can read, each with its entry.
    pub(crate) async fn journalled_plans(&self) -> Result<Vec<(PlanRecord, JournalEntry)>> {
        let rows = self.select_plans("id IN (SELECT plan_id FROM journal)", Vec::new()).await?;
        let mut plans = Vec::new();
        for plan in rows.into_iter().flatten() {
            if let Some(entry) = self.journal(&plan.id).await? {
                plans.push((plan, entry));
            }
        }
        Ok(plans)
    }

    /// The plans that have a journal entry, whether this build can read them or not.
    pub(crate) async fn unfinished_plans(&self) -> Result<Vec<PlanId>> {
        self.select("SELECT json_quote(plan_id) FROM journal", &[]).await
    }

    /// Replaces one field of a plan's record, without the plan's lock. A session that has the plan
    /// open writes the former value back, so this is only for values that can be worked out again.
    pub(crate) async fn set_field(
        &self,
        plan: &PlanId,
        field: &'static str,
        value: impl Serialize + Send + 'static,
    ) -> Result<()> {
        let plan = plan.clone();
        let sql = "UPDATE plans SET record = json_set(record, '$.' || ?, json(?)) WHERE id = ?";
        self.with(move |db| db.execute(sql, [field, &json(&value)?, plan.as_str()]).map(drop)).await
    }

    /// Adds a plan that is about to be created, unless its name is taken.
    pub(crate) async fn add_plan(&self, plan: &PlanRecord) -> Result<bool> {
        let plan = plan.clone();
        self.transact(move |db| {
            let sql = "INSERT INTO plans (id, name, stage, record) VALUES (?, ?, 'creating', ?)
                       ON CONFLICT (name) WHERE stage != 'closed' DO NOTHING";
            Ok(db.execute(sql, params![plan.id.as_str(), plan.name, json(&plan)?])? == 1)
        })
        .await
    }

    /// Stores a plan, its new checkpoints and its journal entry, all or nothing.
    pub(crate) async fn write(
        &self,
        plan: &PlanRecord,
        checkpoints: Vec<Checkpoint>,
        journal: Journal,
    ) -> Result<()> {
        let plan = plan.clone();
        self.transact(move |transaction| {
            let id = plan.id.as_str();
            let stage = match plan.status {
                None => "creating",
                Some(status) if status.is_open() => "open",
                Some(_) => "closed",
            };
            transaction.execute(
                "UPDATE plans SET stage = ?, record = ? WHERE id = ?",
                [stage, &json(&plan)?, id],
            )?;
            for checkpoint in &checkpoints {
                transaction.execute(
                    "INSERT INTO checkpoints (id, plan_id, label, record) VALUES (?, ?, ?, ?)",
                    params![checkpoint.id.as_str(), id, checkpoint.label, json(checkpoint)?],
                )?;
                if let Some(fork) = &checkpoint.applied_fork {
                    close_fork(transaction, fork, checkpoint)?;
                }
            }
            match journal {
                Journal::Keep => 0,
                Journal::Begin(entry) => transaction.execute(
                    "INSERT OR REPLACE INTO journal VALUES (?, ?)",
                    [id, &json(&entry)?],
                )?,
                Journal::End => {
                    transaction.execute("DELETE FROM journal WHERE plan_id = ?", [id])?
                }
            };
            Ok(())
        })
        .await
    }

    /// Removes a plan with its checkpoints.
    pub(crate) async fn remove_plan(&self, plan: &PlanId) -> Result<()> {
        let plan = plan.clone();
        self.transact(move |db| {
            db.execute("DELETE FROM plans WHERE id = ?", [plan.as_str()]).map(drop)
        })
        .await
    }
}
