//! `review` and `apply -i`: opening the full-screen view, and telling what came of it.

use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use retake::ApplyOptions;
use retake_project::{SelectedPlan, invalid_input, replies};
use retake_review::{Options, Reviewed};
use retake_wire as wire;

use super::{
    action::Action,
    rewrite::{Done, changes_and_notes},
};
use crate::{
    app::App,
    args::{self, WriteFlags},
    failure::{Failure, Result},
    output::{format::command_for, style},
    report, signals,
};

/// Opens the view, and afterwards tells of what was taken back in it.
pub(super) async fn open(
    app: &App<'_>,
    selected: &SelectedPlan,
    offers_apply: bool,
    disconnect: bool,
) -> Result<Reviewed> {
    if !app.ui.can_ask() {
        let hint = "Without one, `retake diff --json --patch` lists hunks and rows, and `retake revert --select ID` takes them back.";
        return Err(invalid_input("the review needs a terminal", hint).into());
    }
    app.context.save_open_steps(selected).await?;
    let options = Options {
        has_colour: AutoStream::choice(&std::io::stderr()) != ColorChoice::Never,
        offers_apply,
        disconnect,
        should_stop: signals::is_stop_asked,
    };
    let view = signals::outlasting_a_signal(retake_review::review(selected, options));
    let reviewed = app.ui.giving_way_to(view).await?;
    for outcome in &reviewed.reverts {
        let heading = if selected.info.in_place {
            "What you dropped is taken back, by these changes:"
        } else {
            "What you dropped is out of the sandbox, by these changes to it:"
        };
        app.ui.tell(&format!("{heading}\n{}", changes_and_notes(selected, outcome).join("\n")));
    }
    if !reviewed.reverts.is_empty() {
        app.context.forget_open_steps(selected)?;
        if !reviewed.applies {
            app.ui
                .tell(&format!("To get that back: {}", style::hint(command_for(selected, "redo"))));
        }
    }
    Ok(reviewed)
}

pub(super) async fn review(app: &App<'_>, selected: &SelectedPlan, args: args::Review) -> Result {
    let reviewed = open(app, selected, !selected.info.in_place, args.disconnect).await?;
    let reverts = reviewed
        .reverts
        .iter()
        .map(|outcome| replies::outcome(&selected.info, outcome, false))
        .collect();
    let mut applied = None;
    if reviewed.applies {
        let flags = WriteFlags { dry_run: false, disconnect: args.disconnect };
        let done = apply_seen(selected, &reviewed, ApplyOptions::default(), flags).await?;
        if !app.ui.json {
            app.ui.print(&done.text)?;
        }
        applied = Some(done.reply);
    }
    if app.ui.json {
        app.ui.print_json(&wire::Reviewed { reverts, apply: applied })?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn apply(
    app: &App<'_>,
    selected: &SelectedPlan,
    options: ApplyOptions,
    flags: WriteFlags,
) -> Result {
    let reviewed = open(app, selected, true, flags.disconnect).await?;
    if reviewed.applies {
        let done = apply_seen(selected, &reviewed, options, flags).await?;
        return app.ui.result(&done.reply, || done.text.clone());
    }
    if reviewed.reverts.is_empty() || app.ui.json {
        return Err(Failure::Declined);
    }
    app.ui.tell("Nothing was applied.");
    Ok(report::FAILED.into())
}

/// Applies the state that the user has last seen, and no other.
async fn apply_seen(
    selected: &SelectedPlan,
    reviewed: &Reviewed,
    options: ApplyOptions,
    flags: WriteFlags,
) -> Result<Done> {
    let action = Action::Apply(options);
    let outcome =
        action.run(&selected.as_confirmed(&reviewed.last_seen), flags).await.map_err(|error| {
            if reviewed.reverts.is_empty() {
                return error;
            }
            let hint = format!(
                "{} What you dropped is out of the sandbox, and `{}` brings it back.",
                error.hint(),
                command_for(selected, "redo")
            );
            error.with_hint(hint)
        })?;
    let mut lines = vec!["What you kept:".to_owned()];
    lines.extend(changes_and_notes(selected, &outcome));
    lines.push(action.conclusion(selected, &outcome));
    Ok(Done {
        reply: replies::outcome(&selected.plan.info().await?, &outcome, false),
        text: lines.join("\n"),
    })
}
