//! Whether each agent's hook is installed, and whether it runs.

use std::time::SystemTime;

use retake::Result;
use retake_wire as wire;

use super::activity::{Activity, ActivityFile};
use crate::{
    agents::{Agent, SettingsFile, command, find_obstacle},
    context::ProjectContext,
    replies::timestamp,
    root::project_root,
    selected::SelectedPlan,
};

/// One agent's hook in one plan.
pub struct HookState {
    /// The agent.
    pub agent: Agent,
    /// Whether the project's settings for it have the hook.
    pub is_installed: bool,
    /// Whether the hook lacks events that installing it again would add.
    pub is_outdated: bool,
    /// What keeps the agent from running it, as a phrase.
    pub obstacle: Option<String>,
    /// When it last ran for this plan.
    pub last_ran_at: Option<SystemTime>,
}

impl HookState {
    /// Its part of a JSON reply.
    pub fn reply(&self) -> wire::HookStatus {
        wire::HookStatus {
            agent: self.agent.word().to_owned(),
            is_installed: self.is_installed,
            is_outdated: self.is_outdated,
            obstacle: self.obstacle.clone(),
            last_ran_at: self.last_ran_at.and_then(timestamp),
        }
    }
}

/// The state of each hook that is installed, or that has run.
pub fn states(context: &ProjectContext, selected: &SelectedPlan) -> Result<Vec<HookState>> {
    let path = ActivityFile::path(context.factory.home(), &selected.info.id);
    let activity =
        if path.exists() { ActivityFile::open(path)?.activity } else { Activity::default() };
    let project =
        selected.project().map(Into::into).or(selected.first_directory().map(project_root));

    let mut states = Vec::new();
    for agent in Agent::ALL {
        // Settings that cannot be read run no hook.
        let file =
            project.as_ref().and_then(|it| SettingsFile::read(it.join(agent.settings_file())).ok());
        let text = file.as_ref().map(SettingsFile::text).filter(|text| command::has_hook(text));
        let last_ran_at = activity.last_calls.get(agent.word()).copied();
        if text.is_some() || last_ran_at.is_some() {
            states.push(HookState {
                agent,
                is_installed: text.is_some(),
                is_outdated: text.is_some_and(|text| agent.lacks_events(text)),
                obstacle: text.and_then(|text| find_obstacle(text, agent)),
                last_ran_at,
            });
        }
    }
    Ok(states)
}
