//! Finding a plan by its name or from a directory, and a checkpoint in any plan.

use std::{cmp::Reverse, env, path::Path};

use retake::{
    Checkpoint, Error, ErrorKind, PlanId, PlanInfo, ResourceType, Result, SandboxStrategy,
};
use retake_sandbox_core::text;

use crate::{
    context::ProjectContext,
    metadata,
    root::is_too_broad,
    selected::{PLAN_VARIABLE, SelectedPlan},
};

/// An open plan that works at or above some path.
struct Candidate {
    id: PlanId,
    /// How many parts the plan's directory has. The deepest is the nearest to the path.
    depth: usize,
}

impl ProjectContext {
    /// The plan that has this id, prefix of an id, or name.
    pub async fn named_plan(&self, name: &str) -> Result<SelectedPlan> {
        SelectedPlan::named(self.factory.plan(name).await?).await
    }

    /// A checkpoint of `selected` or, failing that, `PLAN:CHECKPOINT`.
    pub async fn find_checkpoint(&self, selected: &SelectedPlan, name: &str) -> Result<Checkpoint> {
        let found = selected.plan.checkpoints().get(name).await;
        if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        && let Some((plan, checkpoint)) = name.split_once(':')
        // A colon is also in a time, and in the labels that the hook gives.
        && !plan.contains(' ')
        && !checkpoint.starts_with(' ')
        {
            return self.factory.plan(plan).await?.checkpoints().get(checkpoint).await;
        }
        found
    }

    /// The plan that `$RETAKE_PLAN` names, or else the newest of the open plans that work nearest
    /// above the current directory.
    pub async fn find_current_plan(&self) -> Result<Option<SelectedPlan>> {
        let Some(name) = env::var_os(PLAN_VARIABLE).filter(|name| !name.is_empty()) else {
            return self.find_plan_at(&self.cwd).await;
        };
        let plan = self.factory.plan(name.to_string_lossy()).await;
        let plan = plan.map_err(|error| error.with_context(PLAN_VARIABLE))?;
        Ok(Some(SelectedPlan::current(plan).await?))
    }

    /// Like [`Self::find_current_plan`], but it is an error if there is none.
    pub async fn current_plan(&self) -> Result<SelectedPlan> {
        if let Some(selected) = self.find_current_plan().await? {
            return Ok(selected);
        }
        // A displaced plan refuses to save or write here, and its error says why.
        if let Some(id) = self.displaced_plan().await? {
            return self.select(&id).await;
        }
        let message = format!("no checkpoint covers {}", text::path(&self.cwd));
        let hint = hint_for_no_plan(&self.factory.open_plans().await?);
        Err(Error::new(ErrorKind::NotFound, message).with_hint(hint))
    }

    /// The nearest and newest plan at or above `path` whose directory is still its own, or else a
    /// plan whose directory has been moved here.
    pub(crate) async fn find_plan_at(&self, path: &Path) -> Result<Option<SelectedPlan>> {
        let mut candidates = self.candidates(path).await?.into_iter();
        while let Some(candidate) = candidates.next() {
            let selected = self.select(&candidate.id).await?;
            if !selected.info.is_displaced {
                let equally_near = candidates.take_while(|other| other.depth == candidate.depth);
                self.mention_older_plan(&selected.info.id, equally_near.collect()).await?;
                return Ok(Some(selected));
            }
        }
        match self.factory.follow_move(path).await? {
            Some(plan) => Ok(Some(SelectedPlan::current(plan).await?)),
            None => Ok(None),
        }
    }

    /// The plan that worked here until an unrelated directory took the place of its own. Call this
    /// only after [`Self::find_current_plan`] has found none, so that every candidate is displaced.
    pub(crate) async fn displaced_plan(&self) -> Result<Option<PlanId>> {
        let nearest = self.candidates(&self.cwd).await?.into_iter().next();
        Ok(nearest.map(|candidate| candidate.id))
    }

    /// Tells the user of the first of `older` that could have been chosen too.
    async fn mention_older_plan(&self, chosen: &PlanId, older: Vec<Candidate>) -> Result<()> {
        for Candidate { id, .. } in older {
            if !self.select(&id).await?.info.is_displaced {
                self.notify(&format!(
                    "Using plan {chosen}, the newest that is open here. Earlier checkpoints are in `retake plan log {id}`."
                ));
                break;
            }
        }
        Ok(())
    }

    /// The open plans that work at or above `path`: the nearest first, and of those the newest.
    async fn candidates(&self, path: &Path) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for plan in self.factory.open_plans().await?.into_iter().rev() {
            if !has_custom_backend(&plan)
                && !plan.metadata.contains_key(metadata::ONLY_BY_NAME_KEY)
                && let Some(depth) = depth_above(&plan, path)
            {
                candidates.push(Candidate { id: plan.id, depth });
            }
        }
        candidates.sort_by_key(|candidate| Reverse(candidate.depth));
        Ok(candidates)
    }

    async fn select(&self, id: &PlanId) -> Result<SelectedPlan> {
        SelectedPlan::current(self.factory.plan(id).await?).await
    }
}

/// Only the program that has the backend can work on such a plan.
fn has_custom_backend(plan: &PlanInfo) -> bool {
    plan.sandboxes.iter().any(|sandbox| {
        matches!(sandbox.resource.resource_type, ResourceType::Custom(_))
            || matches!(sandbox.strategy, SandboxStrategy::Custom(_))
    })
}

/// The depth of the deepest of the plan's directories that is at or above `path`.
fn depth_above(plan: &PlanInfo, path: &Path) -> Option<usize> {
    let project = metadata::project_of(plan);
    let protected =
        plan.sandboxes.iter().filter(|sandbox| sandbox.strategy != SandboxStrategy::None);
    let roots = protected.filter_map(|sandbox| sandbox.location.as_path()).chain(project);
    // A checkpoint of the home does not make the home the project of all that lies in it.
    let is_ruled_out = |root: &Path| project.is_some() && root != path && is_too_broad(root);
    roots
        .filter(|root| path.starts_with(root) && !is_ruled_out(root))
        .map(|root| root.components().count())
        .max()
}

fn hint_for_no_plan(open_plans: &[PlanInfo]) -> String {
    let mut hint =
        "`retake checkpoint` makes the first. For a sandbox's plan, use `retake plan ...`."
            .to_owned();
    // A project that was moved to another filesystem cannot be recognised there, so name the newest
    // plan whose project is missing.
    for plan in open_plans.iter().rev() {
        if let Some(project) = metadata::project_of(plan)
            && !project.exists()
        {
            hint.push_str(&format!(
                " If this was moved from {}, move it back to go on with its history, \
                 which `retake plan log {}` shows.",
                text::path(project),
                plan.id
            ));
            break;
        }
    }
    hint
}
