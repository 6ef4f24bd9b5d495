//! The operations that replace something, and the words for each.

use retake::{
    ApplyOptions, CheckpointId, Outcome, Prefer, Reversal, RevertOptions, RollbackOptions,
    UpdateOptions, WriteOptions,
};
use retake_project::SelectedPlan;
use retake_sandbox_core::text;

use crate::{
    args::WriteFlags,
    output::{format::command_for, plan, style},
};

/// An operation that replaces something.
#[derive(Clone)]
pub(super) enum Action {
    Rollback(String, RollbackOptions),
    Undo,
    Redo,
    Revert(Box<Revert>),
    RevertApply,
    Apply(ApplyOptions),
    Update(UpdateOptions),
    Discard,
}

/// Steps to take back, and what to tell the user of them.
#[derive(Clone)]
pub(super) struct Revert {
    pub(super) reversal: Reversal,
    pub(super) prefer: Option<Prefer>,
    /// What the question calls them.
    pub(super) object: String,
    /// Whose work they are, if `object` does not say.
    pub(super) work: Vec<String>,
    /// Sentences on what may be taken for their work, or may not.
    pub(super) remarks: Vec<String>,
}

/// The words for an action, before and after it is done.
pub(super) struct Wording {
    imperative: &'static str,
    past_tense: &'static str,
    object: String,
}

impl Wording {
    pub(super) fn question(&self) -> String {
        format!("{} {}?", self.imperative, self.object)
    }

    fn statement(&self) -> String {
        format!("{} {}.", self.past_tense, self.object)
    }
}

impl Action {
    pub(super) async fn run(
        &self,
        SelectedPlan { plan, .. }: &SelectedPlan,
        WriteFlags { dry_run, disconnect }: WriteFlags,
    ) -> retake::Result<Outcome> {
        let mut options = WriteOptions::default();
        options.dry_run = dry_run;
        options.disconnect = disconnect;
        match self {
            Self::Rollback(checkpoint, options) => {
                let mut options = options.clone();
                options.dry_run = dry_run;
                options.disconnect = disconnect;
                plan.checkpoints().rollback_to(checkpoint, options).await
            }
            Self::Undo => plan.checkpoints().undo(options).await,
            Self::Redo => plan.checkpoints().redo(options).await,
            Self::Revert(revert) => {
                let mut options = RevertOptions::from(options);
                options.prefer = revert.prefer;
                plan.checkpoints().revert_all(vec![revert.reversal.clone()], options).await
            }
            Self::RevertApply => plan.revert(options).await,
            Self::Apply(options) => {
                let mut options = options.clone();
                options.dry_run = dry_run;
                options.disconnect = disconnect;
                plan.apply(options).await
            }
            Self::Update(options) => {
                let mut options = options.clone();
                options.dry_run = dry_run;
                options.disconnect = disconnect;
                plan.update(options).await
            }
            Self::Discard => plan.discard(options).await,
        }
    }

    /// The same without its check, which is too slow to run for a question as well.
    pub(super) fn for_preview(&self) -> Self {
        let mut action = self.clone();
        if let Self::Apply(options) = &mut action {
            options.check = None;
        }
        action
    }

    /// Whether it takes the sandboxes back to how they were, in whole or in part.
    pub(super) fn goes_back(&self) -> bool {
        matches!(self, Self::Rollback(..) | Self::Undo | Self::Redo | Self::Revert(_))
    }

    /// What makes this action need a yes even where there is no terminal, if anything does.
    pub(super) fn risk(&self, selected: &SelectedPlan) -> Option<&'static str> {
        match self {
            Self::Discard if selected.info.in_place => Some("discarding an in-place plan"),
            Self::Rollback(..) | Self::Undo | Self::Redo if !selected.transactions().is_empty() => {
                Some("rolling back a transaction")
            }
            _ => None,
        }
    }

    pub(super) fn wording(
        &self,
        SelectedPlan { info, .. }: &SelectedPlan,
        outcome: &Outcome,
    ) -> Wording {
        let checkpoint = outcome.checkpoint_id.as_ref().map(style::id).unwrap_or_default();
        let plan = plan::title(info);
        let object = match self {
            Self::Rollback(_, options) if !options.paths.is_empty() => {
                format!("those paths back to {checkpoint}")
            }
            Self::Rollback(..) | Self::Undo => format!("back to {checkpoint}"),
            Self::Redo => format!("forward to {checkpoint}"),
            Self::Revert(revert) => revert.object.clone(),
            Self::RevertApply => format!("the apply of plan {plan}"),
            Self::Apply(options) => {
                let into =
                    options.into.as_ref().map(|it| format!(" into plan {}", text::escape(it)));
                let into = into.unwrap_or_default();
                match options.paths.as_slice() {
                    [] => format!("plan {plan}{into}"),
                    _ => format!(
                        "those paths of plan {plan}, which stays active{}{into}",
                        if into.is_empty() { "" } else { "," }
                    ),
                }
            }
            Self::Discard if info.in_place => {
                format!("plan {plan}, taking the original back to its base")
            }
            Self::Update(_) | Self::Discard => format!("plan {plan}"),
        };
        let (imperative, past_tense) = match self {
            Self::Rollback(..) | Self::Undo => ("Roll", "Rolled"),
            Self::Redo => ("Go", "Went"),
            Self::Revert(_) | Self::RevertApply => ("Revert", "Reverted"),
            Self::Apply(_) => ("Apply", "Applied"),
            Self::Update(_) => ("Update", "Updated"),
            Self::Discard => ("Discard", "Discarded"),
        };
        Wording { imperative, past_tense, object }
    }

    /// What was done, and how to get back what it replaced.
    pub(super) fn conclusion(&self, selected: &SelectedPlan, outcome: &Outcome) -> String {
        let done = self.wording(selected, outcome).statement();
        match (self, &outcome.saved_checkpoint_id) {
            (Self::Revert(_), None) => "Nothing was reverted.".to_owned(),
            (Self::Revert(_), Some(_)) if outcome.changes.is_empty() => {
                "Nothing was reverted, since later work has won everywhere. Those steps no longer count as standing.".to_owned()
            }
            (Self::Update(_), None) => {
                format!("Plan {} is up to date.", plan::title(&selected.info))
            }
            (Self::Apply(ApplyOptions { into: Some(parent), .. }), Some(saved)) => {
                let command = format!("retake plan rollback {} {saved}", text::shell_word(parent));
                format!("{done}\nTo take it back: {}", style::hint(command))
            }
            (_, None) => done,
            (Self::RevertApply, Some(_)) if outcome.changes.is_empty() => {
                "Nothing was reverted, and the apply no longer counts as standing.".to_owned()
            }
            (_, Some(saved)) => format!("{done}\n{}", self.way_back(selected, saved)),
        }
    }

    /// Sentences on whether and how the state that was `saved` before this action can be had again.
    fn way_back(&self, selected: &SelectedPlan, saved: &CheckpointId) -> String {
        let id = &selected.info.id;
        let get_it_back = |command: String| {
            format!("The state from before is saved. To get it back: {}", style::hint(command))
        };
        let transactions = selected.transactions();
        match self {
            Self::Apply(_) => match selected.why_apply_is_final() {
                Some(reason) => format!("{reason}, so this cannot be taken back."),
                None => {
                    format!("To take it back: {}", style::hint(format!("retake plan revert {id}")))
                }
            },
            Self::Rollback(..) | Self::Undo | Self::Redo | Self::Discard
                if !transactions.is_empty() =>
            {
                let loss = "What that took back in a transaction is gone for good.";
                if transactions.len() == selected.info.sandboxes.len() {
                    return loss.to_owned();
                }
                let export = style::hint(format!("retake plan export {id} {saved} DIR"));
                format!("{loss} To get the rest back: {export}")
            }
            Self::Rollback(..) | Self::Undo | Self::Revert(_) if selected.is_current => {
                get_it_back(format!("retake redo, or retake rollback {saved}"))
            }
            Self::Rollback(..) | Self::Undo | Self::Redo | Self::Revert(_) | Self::Update(_) => {
                get_it_back(format!("{} {saved}", command_for(selected, "rollback")))
            }
            Self::RevertApply => get_it_back(format!("retake plan export {id} {saved} DIR")),
            Self::Discard => get_it_back(format!("retake plan fork {id} {saved}")),
        }
    }
}
