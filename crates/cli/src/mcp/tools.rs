//! The tools, but for `exec`. The comments on their arguments are what a model reads.

use std::path::PathBuf;

use retake::{
    ApplyOptions, CheckpointOptions, DiffOptions, Error, ErrorKind, ForkOptions, Prefer, Result,
    RollbackOptions, WriteOptions,
};
use retake_project::{SelectedPlan, history::History, replies};
use retake_wire::{self as wire, Bounded};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    limits::{MAX_ITEMS, shorten, timeout},
    scope::Scope,
};

const DEFAULT_LOG_LENGTH: usize = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewPlan {
    /// A name to find the plan by.
    name: Option<String>,
}

impl NewPlan {
    pub(super) async fn run(self, scope: &Scope) -> Result<wire::Plan> {
        Ok(replies::plan(&scope.new_plan(self.name).await?))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Sql {
    /// The plan's id or name.
    plan: String,
    /// Statements separated by semicolons.
    sql: String,
    /// The database, if the plan has several.
    resource: Option<String>,
    /// When to stop them. The default is 120.
    timeout_seconds: Option<u32>,
}

impl Sql {
    pub(super) async fn run(
        self,
        scope: &Scope,
        cancelled: impl Future<Output = ()>,
    ) -> Result<wire::Sql> {
        let database = scope.plan(&self.plan).await?.plan.database(self.resource.as_deref());
        let stopped = |why| {
            Err(Error::new(ErrorKind::Interrupted, format!("the SQL was stopped: {why}")).with_hint(
                "Statements before the one that was running may stand, and a SQLite transaction ends if that one was writing. `timeout_seconds` gives more time.",
            ))
        };
        let mut results = tokio::select! {
            results = database.script(&self.sql) => results,
            () = tokio::time::sleep(timeout(self.timeout_seconds)) => stopped("its time ran out"),
            () = cancelled => stopped("the call was cancelled"),
        }?;
        for result in &mut results {
            result.rows.truncate(MAX_ITEMS + 1);
        }
        Ok(replies::sql(&results))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Checkpoint {
    /// The plan's id or name.
    plan: String,
    /// A name to find the checkpoint by.
    label: Option<String>,
}

impl Checkpoint {
    pub(super) async fn run(self, scope: &Scope) -> Result<wire::Checkpoint> {
        let options = self.label.map(CheckpointOptions::labelled).unwrap_or_default();
        let plan = scope.plan(&self.plan).await?.plan;
        Ok(replies::checkpoint(&plan.checkpoints().create_checkpoint(options).await?))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Log {
    /// The plan's id or name.
    plan: String,
    /// How many of the newest to list. The default is 30.
    limit: Option<usize>,
}

impl Log {
    pub(super) async fn run(self, scope: &Scope) -> Result<Bounded<wire::Log>> {
        let SelectedPlan { plan, info, .. } = scope.plan(&self.plan).await?;
        let history = History::new(plan.checkpoints().list(&[]).await?, info.head.clone());
        let all = &history.checkpoints;
        let first = all.len().saturating_sub(self.limit.unwrap_or(DEFAULT_LOG_LENGTH));
        Ok(Bounded { result: replies::log(&info, &history, &all[first..]), truncated: first > 0 })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diff {
    /// The plan's id or name.
    plan: String,
    /// The earlier checkpoint: an id, a label or `base`.
    from: Option<String>,
    /// The later checkpoint. The default is the present.
    to: Option<String>,
    /// Only these paths.
    #[serde(default)]
    paths: Vec<PathBuf>,
    /// Whether to add the text of each change. The default is true.
    patch: Option<bool>,
}

impl Diff {
    pub(super) async fn run(self, scope: &Scope) -> Result<wire::Diff> {
        let SelectedPlan { plan, info, .. } = scope.plan(&self.plan).await?;
        let mut options = DiffOptions::default();
        options.paths = scope.paths(&info, &self.paths)?;
        if let Some(from) = self.from {
            options.from = Some(plan.checkpoints().get(from).await?);
        }
        if let Some(to) = self.to {
            options.to = Some(plan.checkpoints().get(to).await?);
        }
        let diff = plan.diff(options).await?;
        let changes = &diff.changes()[..diff.changes().len().min(MAX_ITEMS + 1)];
        if self.patch == Some(false) {
            return Ok(replies::diff(changes, diff.notes()));
        }
        let mut result = wire::Diff { changes: Vec::new(), notes: diff.notes().to_vec() };
        for change in changes {
            let patch = shorten(diff.patch(change).await?);
            result.changes.push(replies::change_with_patch(change, &patch));
        }
        Ok(result)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rollback {
    /// The plan's id or name.
    plan: String,
    /// An id, a label or `base`.
    checkpoint: String,
    /// Only these paths.
    #[serde(default)]
    paths: Vec<PathBuf>,
}

impl Rollback {
    pub(super) async fn run(self, scope: &Scope) -> Result<wire::Outcome> {
        let SelectedPlan { plan, info, .. } = scope.plan(&self.plan).await?;
        let mut options = RollbackOptions::default();
        options.paths = scope.paths(&info, &self.paths)?;
        let outcome = plan.checkpoints().rollback_to(self.checkpoint, options).await?;
        Ok(replies::outcome(&info, &outcome, false))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Fork {
    /// The plan's id or name.
    plan: String,
    /// The checkpoint to start from. The default is the latest state.
    checkpoint: Option<String>,
    /// A name for the new plan.
    name: Option<String>,
}

impl Fork {
    pub(super) async fn run(self, scope: &Scope) -> Result<wire::Plan> {
        let mut options = ForkOptions::default();
        options.checkpoint = self.checkpoint;
        options.name = self.name;
        let fork = scope.plan(&self.plan).await?.plan.fork(options).await?;
        Ok(replies::plan(&fork.info().await?))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfPlan {
    /// The plan's id or name.
    plan: String,
}

impl OfPlan {
    pub(super) async fn ps(self, scope: &Scope) -> Result<wire::Processes> {
        let plan = scope.plan(&self.plan).await?.plan;
        Ok(replies::processes(plan.id(), &plan.processes().await?, &plan.containers().await?))
    }

    pub(super) async fn kill(self, scope: &Scope) -> Result<wire::Processes> {
        let plan = scope.plan(&self.plan).await?.plan;
        let containers = plan.containers().await?;
        Ok(replies::processes(plan.id(), &plan.kill().await?, &containers))
    }

    pub(super) async fn ports(self, scope: &Scope) -> Result<wire::Ports> {
        let plan = scope.plan(&self.plan).await?.plan;
        Ok(replies::ports(plan.id(), &plan.ports().await?))
    }

    pub(super) async fn discard(self, scope: &Scope) -> Result<wire::Outcome> {
        let plan = scope.plan(&self.plan).await?.plan;
        let outcome = plan.discard(WriteOptions::default()).await?;
        Ok(replies::outcome(&plan.info().await?, &outcome, false))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Apply {
    /// The plan's id or name.
    plan: String,
    /// Who wins where both sides changed the same thing. By default that is an error.
    prefer: Option<Side>,
    /// Report what would change, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Side {
    Sandbox,
    Original,
}

impl Apply {
    pub(super) async fn run(self, scope: &Scope) -> Result<wire::Outcome> {
        let plan = scope.plan(&self.plan).await?.plan;
        let mut options = ApplyOptions::default();
        options.dry_run = self.dry_run;
        options.prefer = self.prefer.map(|side| match side {
            Side::Sandbox => Prefer::Sandbox,
            Side::Original => Prefer::Original,
        });
        let outcome = plan.apply(options).await?;
        Ok(replies::outcome(&plan.info().await?, &outcome, self.dry_run))
    }
}
