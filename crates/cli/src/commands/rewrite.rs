//! The commands that replace something: rollback, undo, redo, revert, apply and discard.
//!
//! On a terminal each shows a dry run and asks. Each then says how to get back what it
//! replaced.

use retake::{ApplyOptions, Outcome, Prefer, RollbackOptions, WriteOptions};

use crate::{
    app::{App, Subject},
    args::{self, Writing},
    failure::{Failure, Result, invalid},
    output::{self, plan, style, summary::summary},
    wire,
};

pub(super) enum Action {
    Rollback(String, RollbackOptions),
    Undo,
    Redo,
    RevertStep(String),
    RevertApply,
    Apply(ApplyOptions),
    Discard,
}

pub(super) async fn rollback(app: &App<'_>, subject: &Subject, args: args::Rollback) -> Result {
    let mut options = RollbackOptions::default();
    options.paths = app.paths(subject, &args.paths)?;
    perform(app, subject, Action::Rollback(args.checkpoint, options), args.writing).await
}

pub(super) async fn apply(app: &App<'_>, subject: &Subject, args: args::Apply) -> Result {
    let mut options = ApplyOptions::default();
    options.paths = app.paths(subject, &args.paths)?;
    options.commit_message = args.commit;
    options.prefer = args.prefer.map(|side| match side {
        args::Prefer::Sandbox => Prefer::Sandbox,
        args::Prefer::Original => Prefer::Original,
    });
    perform(app, subject, Action::Apply(options), args.writing).await
}

pub(super) async fn perform(
    app: &App<'_>,
    subject: &Subject,
    action: Action,
    writing: Writing,
) -> Result {
    let dry_run = writing.dry_run;
    let grave_deed = match action {
        Action::Discard if subject.info.in_place => Some("discarding an in-place plan"),
        Action::Rollback(..) | Action::Undo | Action::Redo
            if !subject.transactions().is_empty() =>
        {
            Some("rolling back a transaction")
        }
        _ => None,
    };
    let asks = !dry_run && !app.yes && (grave_deed.is_some() || app.ui.can_ask());
    let mut confirmed = subject.clone();
    if asks {
        let preview = action.run(subject, Writing { dry_run: true, ..writing }).await?;
        if app.ui.can_ask() {
            app.ui.tell(&changes_and_notes(subject, &preview).join("\n"));
        }
        confirm(
            app,
            grave_deed.unwrap_or_default(),
            &format!("{}?", action.describe(subject, &preview).0),
        )?;
        confirmed = subject.as_confirmed(&preview);
    }
    let outcome = action.run(&confirmed, writing).await?;
    app.ui.result(&wire::Outcome::new(&subject.plan.info().await?, &outcome, dry_run), || {
        let mut lines =
            if asks { notes(&outcome).collect() } else { changes_and_notes(subject, &outcome) };
        lines.push(if dry_run {
            "This was a dry run: nothing was changed.".to_owned()
        } else {
            action.conclusion(subject, &outcome)
        });
        lines.join("\n")
    })
}

/// Gets a yes for `deed`, which cannot go ahead without one.
pub(super) fn confirm(app: &App<'_>, deed: &str, question: &str) -> Result<()> {
    if !app.ui.can_ask() {
        return Err(invalid(
            format!("{deed} needs a yes, and there is no terminal to ask on"),
            "Pass `--yes`.",
        )
        .into());
    }
    match app.ui.ask(&format!("{question} [y/N]")).as_deref() {
        Some("y" | "yes") => Ok(()),
        _ => Err(Failure::Declined),
    }
}

fn changes_and_notes(subject: &Subject, outcome: &Outcome) -> Vec<String> {
    // With no change to list, a note may say what differs.
    let listed = !outcome.changes.is_empty() || outcome.notes.is_empty();
    listed
        .then(|| summary(&subject.info, &outcome.changes, true))
        .into_iter()
        .chain(notes(outcome))
        .collect()
}

pub(super) fn notes(outcome: &Outcome) -> impl Iterator<Item = String> {
    outcome.notes.iter().map(|note| output::note(note))
}

impl Action {
    pub(super) async fn run(
        &self,
        Subject { plan, .. }: &Subject,
        Writing { dry_run, disconnect }: Writing,
    ) -> retake::Result<Outcome> {
        let mut options = WriteOptions::default();
        (options.dry_run, options.disconnect) = (dry_run, disconnect);
        match self {
            Self::Rollback(checkpoint, options) => {
                let mut options = options.clone();
                (options.dry_run, options.disconnect) = (dry_run, disconnect);
                plan.checkpoints().rollback_to(checkpoint, options).await
            }
            Self::Undo => plan.checkpoints().undo(options).await,
            Self::Redo => plan.checkpoints().redo(options).await,
            Self::RevertStep(checkpoint) => plan.checkpoints().revert(checkpoint, options).await,
            Self::RevertApply => plan.revert(options).await,
            Self::Apply(options) => {
                let mut options = options.clone();
                (options.dry_run, options.disconnect) = (dry_run, disconnect);
                plan.apply(options).await
            }
            Self::Discard => plan.discard(options).await,
        }
    }

    /// The deed as a command, and as something done.
    fn describe(&self, Subject { info, .. }: &Subject, outcome: &Outcome) -> (String, String) {
        let checkpoint = outcome.checkpoint_id.as_ref().map(style::id).unwrap_or_default();
        let plan = plan::title(info);
        let (command, done, object) = match self {
            Self::Rollback(_, options) if !options.paths.is_empty() => {
                ("Roll", "Rolled", format!("those paths back to {checkpoint}"))
            }
            Self::Rollback(..) | Self::Undo => ("Roll", "Rolled", format!("back to {checkpoint}")),
            Self::Redo => ("Go", "Went", format!("forward to {checkpoint}")),
            Self::RevertStep(_) => ("Revert", "Reverted", format!("the step {checkpoint}")),
            Self::RevertApply => ("Revert", "Reverted", format!("the apply of plan {plan}")),
            Self::Apply(options) if !options.paths.is_empty() => {
                ("Apply", "Applied", format!("those paths of plan {plan}, which stays active"))
            }
            Self::Apply(_) => ("Apply", "Applied", format!("plan {plan}")),
            Self::Discard if info.in_place => (
                "Discard",
                "Discarded",
                format!("plan {plan}, taking the original back to its base"),
            ),
            Self::Discard => ("Discard", "Discarded", format!("plan {plan}")),
        };
        (format!("{command} {object}"), format!("{done} {object}"))
    }

    /// What was done, and how to get back what it replaced.
    pub(super) fn conclusion(&self, subject: &Subject, outcome: &Outcome) -> String {
        let (done, id) = (self.describe(subject, outcome).1, &subject.info.id);
        let Some(saved) = &outcome.saved_checkpoint_id else {
            return match self {
                Self::RevertStep(_) => "Nothing was reverted.".to_owned(),
                _ => format!("{done}."),
            };
        };
        if matches!(self, Self::RevertApply) && outcome.changes.is_empty() {
            return "Nothing was reverted, and the apply no longer counts as standing.".to_owned();
        }
        let transactions = subject.transactions();
        let way_back = match self {
            Self::Apply(_) if transactions.contains(&&retake::ResourceType::Postgres) => {
                return format!(
                    "{done}.\nA PostgreSQL transaction has committed, so this cannot be taken back."
                );
            }
            Self::Rollback(..) | Self::Undo | Self::Redo | Self::Discard
                if !transactions.is_empty() =>
            {
                let done =
                    format!("{done}.\nWhat that took back in a transaction is gone for good.");
                if transactions.len() == subject.info.sandboxes.len() {
                    return done;
                }
                return format!(
                    "{done} To get the rest back: {}",
                    style::hint(format!("retake plan export {id} {saved} DIR"))
                );
            }
            Self::Rollback(..) | Self::Undo if subject.short => {
                format!("retake redo, or retake rollback {saved}")
            }
            Self::Rollback(..) | Self::Undo | Self::Redo | Self::RevertStep(_) => {
                format!("{} {saved}", subject.command("rollback"))
            }
            Self::Apply(_) => {
                return format!(
                    "{done}.\nTo take it back: {}",
                    style::hint(format!("retake plan revert {id}"))
                );
            }
            Self::RevertApply => format!("retake plan export {id} {saved} DIR"),
            Self::Discard => format!("retake plan fork {id} {saved}"),
        };
        format!(
            "{done}.\nThe state from before is saved. To get it back: {}",
            style::hint(way_back)
        )
    }
}
