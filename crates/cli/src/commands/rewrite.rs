//! The commands that replace something: rollback, undo, redo, revert, apply, update and discard.
//!
//! On a terminal each shows a dry run and asks. Each then says how to get back what it
//! replaced.

use std::process::ExitCode;

use retake::{ApplyOptions, Outcome, RollbackOptions, UpdateOptions};
use retake_project::{SelectedPlan, replies};
use retake_wire as wire;

use super::{action::Action, whose_work};
use crate::{
    app::App,
    args::{self, WriteFlags},
    failure::Result,
    output::{format, summary::summary},
};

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
    options.prefer = args.prefer.map(Into::into);
    options.into = args.into;
    options.check = args.check;
    options.check_near = Some(app.context.cwd.clone());
    #[cfg(feature = "review")]
    if args.interactive {
        return super::review::apply(app, selected, options, args.flags).await;
    }
    perform(app, selected, Action::Apply(options), args.flags).await
}

pub(super) async fn update(app: &App<'_>, selected: &SelectedPlan, args: args::Update) -> Result {
    let mut options = UpdateOptions::default();
    options.prefer = args.prefer.map(Into::into);
    options.from = args.from;
    perform(app, selected, Action::Update(options), args.flags).await
}

/// Every name is looked up first, so that a typo discards nothing.
pub(super) async fn discard(app: &App<'_>, args: args::Discard) -> Result {
    let mut plans: Vec<SelectedPlan> = Vec::new();
    for name in &args.plans {
        let selected = app.context.named_plan(name).await?;
        if plans.iter().all(|known| known.info.id != selected.info.id) {
            plans.push(selected);
        }
    }
    if args.plans.len() == 1 {
        return perform(app, &plans[0], Action::Discard, args.flags).await;
    }
    let mut replies = Vec::new();
    for selected in &plans {
        let done = carry_out(app, selected, &Action::Discard, args.flags).await?;
        // If a later one fails, the reply is that failure alone.
        if app.ui.json {
            app.ui.tell(&done.text)
        } else {
            app.ui.print(&done.text)?
        }
        replies.push(done.reply);
    }
    if app.ui.json {
        app.ui.print_json(&wire::Outcomes { plans: replies })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// What an action did, for programs and for people.
pub(super) struct Done {
    pub(super) reply: wire::Outcome,
    pub(super) text: String,
}

pub(super) async fn perform(
    app: &App<'_>,
    selected: &SelectedPlan,
    action: Action,
    flags: WriteFlags,
) -> Result {
    let done = carry_out(app, selected, &action, flags).await?;
    app.ui.result(&done.reply, || done.text.clone())
}

async fn carry_out(
    app: &App<'_>,
    selected: &SelectedPlan,
    action: &Action,
    flags: WriteFlags,
) -> Result<Done> {
    let dry_run = flags.dry_run;
    let risk = action.risk(selected);
    let asks = !dry_run && !app.yes && (risk.is_some() || app.ui.can_ask());
    if action.goes_back() {
        app.context.save_open_steps(selected).await?;
    }
    let outcome = if asks {
        let preview =
            action.for_preview().run(selected, WriteFlags { dry_run: true, ..flags }).await?;
        if app.ui.can_ask() {
            app.ui.tell(&explain(selected, action, &preview).await?.join("\n"));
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

    if action.goes_back() && !dry_run {
        app.context.forget_open_steps(selected)?;
    }

    let reply = replies::outcome(&selected.plan.info().await?, &outcome, dry_run);
    // A user who was asked has seen the changes already.
    let mut lines = if asks {
        notes(&outcome)
    } else if dry_run && !app.ui.json {
        explain(selected, action, &outcome).await?
    } else {
        [changes_and_notes(selected, &outcome), remarks(action)].concat()
    };
    if dry_run {
        if let Action::Revert(revert) = action
            && revert.work.is_empty()
        {
            lines.push(format!("That takes back {}.", revert.object));
        }
        lines.push("This was a dry run: nothing was changed.".to_owned());
    } else {
        lines.push(action.conclusion(selected, &outcome));
    }
    Ok(Done { reply, text: lines.join("\n") })
}

/// What a dry run has found, and whose work that is.
async fn explain(
    selected: &SelectedPlan,
    action: &Action,
    preview: &Outcome,
) -> Result<Vec<String>> {
    let whose = whose_work::describe(selected, action, preview).await?;
    Ok([changes_and_notes(selected, preview), remarks(action), whose].concat())
}

fn remarks(action: &Action) -> Vec<String> {
    match action {
        Action::Revert(revert) => {
            revert.remarks.iter().map(|remark| format::note(remark)).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn changes_and_notes(selected: &SelectedPlan, outcome: &Outcome) -> Vec<String> {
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
