//! Saying whose work an action takes back, before the user is asked.

use std::collections::HashSet;

use retake::{Checkpoint, DiffOptions, Outcome, PlanStatus};
use retake_project::{SelectedPlan, history::History};

use super::action::Action;
use crate::failure::Result;

/// The lines that go above the question on `action`, whose dry run is `preview`.
pub(super) async fn describe(
    selected: &SelectedPlan,
    action: &Action,
    preview: &Outcome,
) -> Result<Vec<String>> {
    let (verb, phrases) = match action {
        Action::Revert(revert) => ("takes back", revert.work.clone()),
        Action::Rollback(..) | Action::Undo | Action::Redo | Action::Discard
            if selected.info.head.is_some() =>
        {
            let verb = if matches!(action, Action::Discard) && !selected.info.in_place {
                "drops"
            } else {
                "takes back"
            };
            (verb, left_behind(selected, action, preview).await?)
        }
        _ => return Ok(Vec::new()),
    };
    Ok(match phrases.as_slice() {
        [] => Vec::new(),
        [one] => vec![format!("That {verb} {one}.")],
        several => [format!("That {verb}:")]
            .into_iter()
            .chain(several.iter().map(|it| format!("  {it}")))
            .collect(),
    })
}

/// The work that the present state has, and the target of `preview` does not.
async fn left_behind(
    selected: &SelectedPlan,
    action: &Action,
    preview: &Outcome,
) -> Result<Vec<String>> {
    let history = History::of(selected).await?;
    let shared: HashSet<_> =
        history.line_to(preview.checkpoint_id.as_ref()).map(|it| &it.id).collect();
    let mut steps: Vec<&Checkpoint> =
        history.line().take_while(|it| !shared.contains(&it.id)).collect();
    let mut options = DiffOptions::default();
    if let Action::Rollback(_, rollback) = action
        && !rollback.paths.is_empty()
    {
        options.paths.clone_from(&rollback.paths);
        let touching = selected.plan.checkpoints().list(&rollback.paths).await?;
        steps.retain(|step| touching.iter().any(|it| it.id == step.id));
    }
    let mut phrases = history.describe_work(&steps);
    // A sandbox that is lost can still be discarded.
    if selected.info.status == PlanStatus::Active {
        options.from = history.line().next().cloned();
        if selected.plan.diff(options).await?.changes().iter().any(|change| !change.derived) {
            phrases.insert(0, "your edits since the last checkpoint".to_owned());
        }
    }
    Ok(phrases)
}
