//! Marking the start of a turn: for the hook, and for a program that runs an agent itself.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    time::SystemTime,
};

use retake::{CheckpointOptions, Division, Result, mask_secrets};

use crate::{
    agents::to_label, config::Config, context::ProjectContext, metadata::step as key,
    root::find_config_directory, selected::SelectedPlan,
};

/// How much of a prompt is kept, in characters.
const PROMPT_LENGTH: usize = 2000;

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(crate) fn new_turn_id(session: &str, now: SystemTime) -> String {
    format!("{}{:012x}", key::PROMPTED, hash((session, now)) >> 16)
}

/// A config that cannot be read may be one that asks to leave them out.
pub(crate) fn keeps_prompts(project: &Path) -> bool {
    Config::load(find_config_directory(project)).is_ok_and(|config| !config.omits_prompts)
}

/// For the checkpoint that marks the start of the turn which `metadata` names.
pub(crate) fn prompt_mark(prompt: &str, metadata: BTreeMap<String, String>) -> CheckpointOptions {
    let mut options = CheckpointOptions::labelled("a prompt");
    options.metadata = metadata;
    options.metadata.insert(key::ROLE.to_owned(), key::PROMPT_ROLE.to_owned());
    let prompt = mask_secrets(prompt.trim());
    if !prompt.is_empty() {
        options.label = Some(to_label(&format!("prompt: {prompt}")));
        options
            .metadata
            .insert(key::PROMPT.to_owned(), prompt.chars().take(PROMPT_LENGTH).collect());
    }
    options
}

/// Any text as the label of a step: on one line, cut short, and with its secrets masked.
pub fn step_label(text: &str) -> String {
    to_label(text)
}

impl ProjectContext {
    /// Saves what has changed as the user's work, and marks the start of a turn. A later checkpoint is
    /// a step of that turn if it has the metadata that this returns.
    pub async fn begin_turn(
        &self,
        selected: &SelectedPlan,
        session: &str,
        prompt: &str,
    ) -> Result<BTreeMap<String, String>> {
        self.save_open_steps(selected).await?;
        let mut metadata = BTreeMap::from([
            (key::TURN.to_owned(), new_turn_id(session, SystemTime::now())),
            (key::SESSION.to_owned(), session.to_owned()),
        ]);
        let project = selected.first_directory().unwrap_or(&self.cwd);
        let prompt = if keeps_prompts(project) { prompt } else { "" };

        let mut rest = CheckpointOptions::labelled("before a prompt");
        rest.automatic = true;
        let mark = Some(prompt_mark(prompt, metadata.clone()));
        let division = Division { shares: Vec::new(), rest, mark };
        selected.plan.checkpoints().create_divided(division).await?;
        metadata.insert(key::ROLE.to_owned(), key::AGENT_ROLE.to_owned());
        Ok(metadata)
    }
}
