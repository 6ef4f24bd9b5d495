//! Pushing a hooked project after each turn.

use std::path::Path;

use retake::{PlanInfo, PushStatus, Remote, Result};

use super::choice::{RemoteOptions, configured, unlock};
use crate::{
    config::{Config, RemoteSettings},
    context::{ProjectContext, builder_with_policy},
    error::invalid_input,
    metadata,
    policy::config_directory_of,
    selected::SelectedPlan,
};

/// Where a project is pushed after each turn.
struct Target<'a> {
    remote: Remote,
    settings: RemoteSettings,
    project: &'a Path,
}

/// `None` unless `plan` is a project's own, and its config asks for it.
fn target_of(plan: &PlanInfo) -> Result<Option<Target<'_>>> {
    let Some(project) = metadata::project_of(plan) else { return Ok(None) };
    let settings = Config::load(config_directory_of(plan))?.remote;
    if !settings.pushes_turns {
        return Ok(None);
    }
    let remote = configured(&settings, project)?.ok_or_else(|| {
        invalid_input(
            "`remote.auto_push` is on, and no remote is named",
            "Set `remote.url` in config.",
        )
    })?;
    Ok(Some(Target { remote, settings, project }))
}

impl ProjectContext {
    /// How far each remote of the plan is behind it.
    pub async fn push_statuses(&self, selected: &SelectedPlan) -> Result<Vec<PushStatus>> {
        let target = target_of(&selected.info)?;
        selected.plan.push_statuses(target.as_ref().map(|target| &target.remote)).await
    }

    /// Starts a push if config asks for one. The turn is saved, so a failure here is only a notice.
    pub(crate) async fn push_after_turn(&self, selected: &SelectedPlan) {
        let started = async {
            let Some(target) = target_of(&selected.info)? else { return Ok(()) };
            let url = target.remote.to_string();
            for status in selected.plan.push_statuses(None).await? {
                if let Some(failure) = status.failure.filter(|_| status.remote == url) {
                    self.notify(&format!("retake's last push has failed: {failure}"));
                }
            }
            selected.plan.start_push_keeper()
        };
        if let Err(error) = started.await {
            self.notify(&format!(
                "retake cannot push this turn: {}. {}",
                error.describe(),
                error.hint()
            ));
        }
    }
}

/// Pushes the plan whose directory in the store is `directory`. This is the work of a keeper.
pub async fn run_push(directory: &Path) -> Result<()> {
    let (Some(home), Some(id)) = (directory.ancestors().nth(2), directory.file_name()) else {
        return Err(invalid_input("that is no plan's directory", "Use `retake plan push`."));
    };
    let factory = builder_with_policy(home.to_owned()).open().await?;
    let plan = factory.plan(id.to_string_lossy()).await?;
    let info = plan.info().await?;
    let Some(Target { remote, settings, project }) = target_of(&info)? else { return Ok(()) };
    plan.catch_up(&remote, |remote| unlock(remote, &RemoteOptions::default(), &settings, project))
        .await
}
