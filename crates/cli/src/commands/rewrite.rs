//! The commands that replace something: rollback, undo, redo, revert, apply and discard.
//!
//! On a terminal each shows a dry run and asks. Each then says how to get back what it
//! replaced.

use retake::{ApplyOptions, CheckpointId, Outcome, Prefer, RollbackOptions, WriteOptions};
use retake_project::{SelectedPlan, replies};

use crate::{
    app::App,
    args::{self, WriteFlags},
    failure::Result,
    output::{
        format::{self, command_for},
        plan, style,
        summary::summary,
    },
};

/// An operation that replaces something.
pub(super) enum Action {
    Rollback(String, RollbackOptions),
    Undo,
    Redo,
    RevertStep(String),
    RevertApply,
    Apply(ApplyOptions),
    Discard,
}

pub(super) async fn rollback(
    app: &App<'_>,
    selected: &SelectedPlan,
    args: args::Rollback,
) -> Result {
    let mut options = RollbackOptions::default();
    options.paths = app.paths(selected, &args.paths)?;
    perform(app, selected, Action::Rollback(args.checkpoint, options), args.flags).await
}

pub(super) async fn apply(app: &App<'_>, selected: &SelectedPlan, args: args::Apply) -> Result {
    let mut options = ApplyOptions::default();
    options.paths = app.paths(selected, &args.paths)?;
    options.commit_message = args.commit;
    options.prefer = args.prefer.map(|side| match side {
        args::Prefer::Sandbox => Prefer::Sandbox,
        args::Prefer::Original => Prefer::Original,
    });
    perform(app, selected, Action::Apply(options), args.flags).await
}

pub(super) async fn perform(
    app: &App<'_>,
    selected: &SelectedPlan,
    action: Action,
    flags: WriteFlags,
) -> Result {
    let dry_run = flags.dry_run;
    let risk = action.risk(selected);
    let asks = !dry_run && !app.yes && (risk.is_some() || app.ui.can_ask());
    let outcome = if asks {
        let preview = action.run(selected, WriteFlags { dry_run: true, ..flags }).await?;
        if app.ui.can_ask() {
            app.ui.tell(&changes_and_notes(selected, &preview).join("\n"));
        }
        let question = action.wording(selected, &preview).question();
        match risk {
            Some(risk) => app.require_yes(risk, &question)?,
            None => app.ask_to_go_on(&question)?,
        }
        action.run(&selected.as_confirmed(&preview), flags).await?
    } else {
        action.run(selected, flags).await?
    };

    let reply = replies::outcome(&selected.plan.info().await?, &outcome, dry_run);
    app.ui.result(&reply, || {
        // A user who was asked has seen the changes already.
        let mut lines = if asks { notes(&outcome) } else { changes_and_notes(selected, &outcome) };
        if dry_run {
            lines.push("This was a dry run: nothing was changed.".to_owned());
        } else {
            lines.push(action.conclusion(selected, &outcome));
        }
        lines.join("\n")
    })
}

fn changes_and_notes(selected: &SelectedPlan, outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    // With no change to list, a note may say what differs, so "No changes" might not be true.
    if !outcome.changes.is_empty() || outcome.notes.is_empty() {
        lines.push(summary(&selected.info, &outcome.changes, true));
    }
    lines.extend(notes(outcome));
    lines
}

pub(super) fn notes(outcome: &Outcome) -> Vec<String> {
    outcome.notes.iter().map(|note| format::note(note)).collect()
}

/// The words for an action, before and after it is done.
struct Wording {
    imperative: &'static str,
    past_tense: &'static str,
    object: String,
}

impl Wording {
    fn question(&self) -> String {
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
            Self::RevertStep(checkpoint) => plan.checkpoints().revert(checkpoint, options).await,
            Self::RevertApply => plan.revert(options).await,
            Self::Apply(options) => {
                let mut options = options.clone();
                options.dry_run = dry_run;
                options.disconnect = disconnect;
                plan.apply(options).await
            }
            Self::Discard => plan.discard(options).await,
        }
    }

    /// What makes this action need a yes even where there is no terminal, if anything does.
    fn risk(&self, selected: &SelectedPlan) -> Option<&'static str> {
        match self {
            Self::Discard if selected.info.in_place => Some("discarding an in-place plan"),
            Self::Rollback(..) | Self::Undo | Self::Redo if !selected.transactions().is_empty() => {
                Some("rolling back a transaction")
            }
            _ => None,
        }
    }

    fn wording(&self, SelectedPlan { info, .. }: &SelectedPlan, outcome: &Outcome) -> Wording {
        let checkpoint = outcome.checkpoint_id.as_ref().map(style::id).unwrap_or_default();
        let plan = plan::title(info);
        let object = match self {
            Self::Rollback(_, options) if !options.paths.is_empty() => {
                format!("those paths back to {checkpoint}")
            }
            Self::Rollback(..) | Self::Undo => format!("back to {checkpoint}"),
            Self::Redo => format!("forward to {checkpoint}"),
            Self::RevertStep(_) => format!("the step {checkpoint}"),
            Self::RevertApply => format!("the apply of plan {plan}"),
            Self::Apply(options) if !options.paths.is_empty() => {
                format!("those paths of plan {plan}, which stays active")
            }
            Self::Discard if info.in_place => {
                format!("plan {plan}, taking the original back to its base")
            }
            Self::Apply(_) | Self::Discard => format!("plan {plan}"),
        };
        let (imperative, past_tense) = match self {
            Self::Rollback(..) | Self::Undo => ("Roll", "Rolled"),
            Self::Redo => ("Go", "Went"),
            Self::RevertStep(_) | Self::RevertApply => ("Revert", "Reverted"),
            Self::Apply(_) => ("Apply", "Applied"),
            Self::Discard => ("Discard", "Discarded"),
        };
        Wording { imperative, past_tense, object }
    }

    /// What was done, and how to get back what it replaced.
    pub(super) fn conclusion(&self, selected: &SelectedPlan, outcome: &Outcome) -> String {
        let done = self.wording(selected, outcome).statement();
        match (self, &outcome.saved_checkpoint_id) {
            (Self::RevertStep(_), None) => "Nothing was reverted.".to_owned(),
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
            Self::Rollback(..) | Self::Undo if selected.is_current => {
                get_it_back(format!("retake redo, or retake rollback {saved}"))
            }
            Self::Rollback(..) | Self::Undo | Self::Redo | Self::RevertStep(_) => {
                get_it_back(format!("{} {saved}", command_for(selected, "rollback")))
            }
            Self::RevertApply => get_it_back(format!("retake plan export {id} {saved} DIR")),
            Self::Discard => get_it_back(format!("retake plan fork {id} {saved}")),
        }
    }
}
