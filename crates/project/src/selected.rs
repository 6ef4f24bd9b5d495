//! The plan that a front end acts on.

use std::{env, path::Path};

use retake::{Confirmation, Plan, PlanInfo, ResourceType, Result, SandboxStrategy, Span, kind_of};

use crate::{error::invalid_input, metadata};

/// Names the current plan. A command that runs in a plan has it set.
pub(crate) const PLAN_VARIABLE: &str = "RETAKE_PLAN";

/// A plan, with a description of it and how it was chosen.
#[derive(Clone)]
pub struct SelectedPlan {
    /// The plan.
    pub plan: Plan,
    /// The plan as it was when it was selected.
    pub info: PlanInfo,
    /// Whether it was found from a directory or from `$RETAKE_PLAN`, and not named by the user.
    pub is_current: bool,
}

impl SelectedPlan {
    /// A plan that the user has named, or has just asked for.
    pub async fn named(plan: Plan) -> Result<Self> {
        Ok(Self { info: plan.info().await?, plan, is_current: false })
    }

    pub(crate) async fn current(plan: Plan) -> Result<Self> {
        Ok(Self { info: plan.info().await?, plan, is_current: true })
    }

    /// The same plan, limited to writing what the user has `seen`.
    pub fn as_confirmed(&self, seen: impl Into<Confirmation>) -> Self {
        Self { plan: self.plan.as_confirmed(seen), ..self.clone() }
    }

    /// The types of the plan's resources that are held by an open transaction.
    pub fn transactions(&self) -> Vec<&ResourceType> {
        self.info
            .sandboxes
            .iter()
            .filter(|sandbox| sandbox.strategy == SandboxStrategy::TransactionRollback)
            .map(|sandbox| &sandbox.resource.resource_type)
            .collect()
    }

    /// If an apply of the plan cannot be reverted, what has happened by then that is final.
    pub fn why_apply_is_final(&self) -> Option<&'static str> {
        self.info.sandboxes.iter().find_map(|sandbox| {
            kind_of(&sandbox.resource.resource_type).why_apply_is_final(&sandbox.strategy)
        })
    }

    /// The project directory, if this is a project's in-place plan.
    pub fn project(&self) -> Option<&Path> {
        metadata::project_of(&self.info)
    }

    /// The steps that a bisect is to search, if it was given a `range`.
    pub async fn range_to_search(&self, range: Option<&str>) -> Result<Option<Span>> {
        match range {
            Some(range) if !range.contains("..") => Err(invalid_input(
                "the steps to search are not a range",
                "Write FROM..TO, or `FROM..` to search from there on.",
            )),
            Some(range) => self.plan.checkpoints().span(range).await.map(Some),
            None => Ok(None),
        }
    }

    /// The original of the first of its resources that is a directory.
    pub fn first_directory(&self) -> Option<&Path> {
        let resources = self.info.named_sandboxes().iter().map(|sandbox| &sandbox.resource);
        resources.filter(|it| it.resource_type.is_directory()).find_map(|it| it.location.as_path())
    }

    /// Whether this plan saves what a step writes at `path`.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        // A command that runs in a plan sees each sandbox at the path of its original.
        let runs_in_plan = env::var_os(PLAN_VARIABLE).is_some();
        let is_under = |root: Option<&Path>| root.is_some_and(|root| path.starts_with(root));
        let is_in_sandbox = self.info.sandboxes.iter().any(|sandbox| {
            is_under(sandbox.location.as_path())
                || (runs_in_plan && is_under(sandbox.resource.location.as_path()))
        });
        is_in_sandbox || (is_under(self.project()) && path.is_dir())
    }
}
