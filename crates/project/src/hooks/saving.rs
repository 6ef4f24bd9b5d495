//! Making the checkpoints for one call of the hook, in one plan.

use std::collections::BTreeMap;

use retake::{ErrorKind, Result};

use super::{
    activity::ActivityFile,
    attribution::{by_the_user, divide},
    tracking::Call,
};
use crate::{
    agents::Moment, context::ProjectContext, metadata::step as key, patterns::Patterns,
    selected::SelectedPlan,
};

impl ProjectContext {
    fn open_activity(&self, selected: &SelectedPlan) -> Result<Option<ActivityFile>> {
        let path = ActivityFile::path(self.factory.home(), &selected.info.id);
        // A plan that is closed, or that protects nothing, has no directory.
        if !path.parent().is_some_and(|directory| directory.is_dir()) {
            return Ok(None);
        }
        ActivityFile::open(path).map(Some)
    }

    pub(super) async fn save_for(&self, selected: &SelectedPlan, call: &Call<'_>) -> Result<()> {
        let label = match call.moment {
            Moment::Prompt => "before a prompt".to_owned(),
            Moment::BeforeStep => format!("before {}", call.label),
            Moment::AfterStep => format!("beside {}", call.label),
            _ => "before the end of a turn".to_owned(),
        };
        let user = by_the_user(label, call.event.metadata());
        let Some(mut file) = self.open_activity(selected)? else {
            // The library says what is wrong with such a plan.
            return selected.plan.checkpoints().create_checkpoint(user).await.map(drop);
        };
        let meaning = file.activity.follow(call);
        // An agent gives the hook only seconds after an interrupt. If that is too short, the next call
        // must still know when the step ended.
        file.save()?;
        if call.event.is_end_of_session() && file.activity.steps.is_empty() {
            return Ok(());
        }
        match self.follow_config(selected, Patterns::default()).await {
            // The step that broke the config is one that the user will want to undo.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {}
            followed => followed?,
        }
        let mut division = divide(&selected.info, meaning.ended, &file.activity.steps, user);
        division.mark = meaning.prompt;
        selected.plan.checkpoints().create_divided(division).await?;
        file.activity.saved(meaning.beginning);
        file.save()
    }

    /// Saves what the steps that have not ended have changed, as their work. Call this before anything
    /// else saves the plan, since that would count those changes as the user's.
    pub async fn save_open_steps(&self, selected: &SelectedPlan) -> Result<()> {
        let path = ActivityFile::path(self.factory.home(), &selected.info.id);
        if !path.exists() {
            return Ok(());
        }
        let mut file = ActivityFile::open(path)?;
        if file.activity.steps.is_empty() {
            return Ok(());
        }
        let mut steps = file.activity.steps.clone();
        for step in steps.iter_mut().filter(|step| step.ended_at.is_none()) {
            step.metadata.insert(key::UNFINISHED.to_owned(), "true".to_owned());
        }
        let user = by_the_user("beside a step that has not ended".to_owned(), BTreeMap::new());
        selected
            .plan
            .checkpoints()
            .create_divided(divide(&selected.info, None, &steps, user))
            .await?;
        file.activity.saved(None);
        file.save()
    }

    /// Forgets the steps that have not ended. After their work has been taken back, what changes next
    /// is the user's. If one does still run, its end gives it what it has changed by then.
    pub fn forget_open_steps(&self, selected: &SelectedPlan) -> Result<()> {
        let path = ActivityFile::path(self.factory.home(), &selected.info.id);
        if !path.exists() {
            return Ok(());
        }
        let mut file = ActivityFile::open(path)?;
        file.activity.steps.clear();
        file.save()
    }
}
