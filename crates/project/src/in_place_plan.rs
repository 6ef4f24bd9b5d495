//! The in-place plan that a project gets with its first checkpoint.

use std::fs::File;

use retake::{CheckpointOptions, Result, Surroundings};
use retake_sandbox_core::IoContext;
use serde_json::json;

use crate::{
    config::Config,
    context::ProjectContext,
    metadata::{CONFIGURED_RULES_KEY, PROJECT_KEY},
    patterns::Patterns,
    request::PlanOptions,
    root::{find_config_directory, project_root},
    selected::SelectedPlan,
};

/// The result of [`ProjectContext::find_or_make_plan`].
pub struct FoundOrMade {
    /// The current plan.
    pub selected: SelectedPlan,
    /// Whether it had to be made.
    pub is_new: bool,
}

impl ProjectContext {
    /// The current plan. If there is none, this makes an in-place plan of the project, with
    /// `patterns`, and with `base` as its first checkpoint.
    pub async fn find_or_make_plan(
        &self,
        patterns: Patterns,
        base: CheckpointOptions,
    ) -> Result<FoundOrMade> {
        if let Some(selected) = self.find_current_plan().await? {
            return Ok(FoundOrMade { selected, is_new: false });
        }
        // Two first checkpoints at once must not make two plans.
        let _lock = self.lock_first_checkpoint()?;
        if let Some(selected) = self.find_current_plan().await? {
            return Ok(FoundOrMade { selected, is_new: false });
        }
        if let Some(id) = self.displaced_plan().await? {
            self.notify(&format!(
                "An unrelated directory has replaced the one that plan {id} protects, and gets a plan of its own. \
                 The former one's checkpoints are in `retake plan log {id}`."
            ));
        }
        Ok(FoundOrMade { selected: self.make_in_place_plan(patterns, base).await?, is_new: true })
    }

    fn lock_first_checkpoint(&self) -> Result<File> {
        let path = self.factory.home().join("first-checkpoint.lock");
        // Opening it for reading comes first, so that a file which root has made can be locked too.
        let file = File::open(&path).or_else(|_| File::create(&path)).context("create", &path)?;
        file.lock().context("lock", &path)?;
        Ok(file)
    }

    async fn make_in_place_plan(
        &self,
        patterns: Patterns,
        base: CheckpointOptions,
    ) -> Result<SelectedPlan> {
        let config = Config::load(find_config_directory(&self.cwd))?;
        let project = project_root(&self.cwd);
        let options = PlanOptions { in_place: true, patterns, ..PlanOptions::default() };
        let mut request = self.plan_request_under(options, &config, &project).await?;
        request.base = base;
        // retake starts none of the programs that work in it.
        request.surroundings = Surroundings::default();
        request.metadata.insert(CONFIGURED_RULES_KEY.to_owned(), json!(config.rules).to_string());
        if let Some(project) = project.to_str() {
            request.metadata.insert(PROJECT_KEY.to_owned(), project.to_owned());
        }
        SelectedPlan::current(self.factory.create_plan(request).await?).await
    }
}
