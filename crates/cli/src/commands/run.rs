//! `run`: a new plan, one command in it, and a decision.
//!
//! Standard output is the command's, so all that is said here goes to standard error.

use std::io::{self, BufWriter};

use retake::{ApplyOptions, DiffOptions, ErrorKind, Finished};
use serde_json::json;

use super::{
    diff::write_patches,
    exec, new,
    rewrite::{Action, confirm, notes},
};
use crate::{
    app::{App, Subject},
    args::{OnFailure, Run, Writing},
    failure::{self, Failure, Result},
    output::{patch::PatchWriter, plan, style, summary::summary},
    wire,
};

#[derive(Clone, Copy)]
enum Ending {
    Apply,
    Discard,
    Keep,
    Ask,
}

pub(super) async fn run(app: &App<'_>, args: Run) -> Result {
    if args.new.in_place
        && (args.discard || matches!(args.on_failure, Some(OnFailure::Discard)))
        && !app.yes
    {
        confirm(
            app,
            "discarding an in-place plan",
            "Discarding will take the original back to how it is now. Go on?",
        )?;
    }
    let plan = app.factory.create_plan(new::request(app, args.new).await?).await?;
    let subject = app.subject(plan, false).await?;
    app.ui.tell(&plan::brief(&subject.info));
    let command = match exec::start(app, &subject, args.exec).await {
        Ok(command) => command,
        Err(failure) => {
            // Nothing ran, so the plan holds nothing.
            if let Err(error) = subject.plan.purge().await {
                app.ui
                    .note(&format!("The unused plan could not be removed: {}.", error.describe()));
            }
            return Err(failure);
        }
    };
    let with_fields = |fields| {
        move |failure| {
            if let Failure::Error(error, _) = failure {
                Failure::Error(error, fields)
            } else {
                failure
            }
        }
    };
    let finished =
        command.wait(app).await.map_err(with_fields(json!({"plan_id": subject.info.id})))?;
    report(app, &subject, &finished);

    let failed = finished.exit_code != 0;
    let ending = match args.on_failure.filter(|_| failed) {
        Some(OnFailure::Discard) => Ending::Discard,
        Some(OnFailure::Keep) => Ending::Keep,
        None if args.discard => Ending::Discard,
        None if args.apply && !failed => Ending::Apply,
        None if args.apply || args.keep || app.yes || !app.ui.can_ask() => Ending::Keep,
        None => Ending::Ask,
    };
    let mut object = wire::Finished::new(&subject.info, &finished);
    let writing = Writing { dry_run: false, disconnect: args.disconnect };
    end(app, &subject, &finished, ending, writing)
        .await
        .map_err(|failure| with_fields(json!(object))(failure))?;
    object.status = Some(subject.plan.info().await?.status);
    exec::conclude(app, &object, &finished)
}

fn report(app: &App<'_>, subject: &Subject, finished: &Finished) {
    if finished.exit_code != 0 {
        app.ui.tell(&style::error(format!(
            "The command failed with exit code {}.",
            finished.exit_code
        )));
    }
    let Some(checkpoint) = &finished.checkpoint else {
        return app.ui.note("With the strategy `none`, what the command changed is not known.");
    };
    if finished.changes.is_empty() && !finished.notes.is_empty() {
        app.ui.tell("Nothing that is covered has changed.");
    } else {
        app.ui.tell(&summary(&subject.info, &finished.changes, true));
    }
    plan::newly_uncovered(&subject.info, checkpoint).iter().for_each(|line| app.ui.tell(line));
    finished.notes.iter().for_each(|note| app.ui.note(note));
}

async fn end(
    app: &App<'_>,
    subject: &Subject,
    finished: &Finished,
    ending: Ending,
    writing: Writing,
) -> Result<()> {
    // What goes on running in the sandbox may change it while the question is open.
    let reviewed = match (&finished.checkpoint, ending) {
        (Some(checkpoint), Ending::Ask) if !subject.info.in_place => {
            subject.as_confirmed(checkpoint)
        }
        _ => subject.clone(),
    };
    let close = async |action: &Action| {
        let mut outcome = action.run(&reviewed, writing).await.map_err(|error| {
            let hint =
                format!("{} The plan is kept: see `{}`.", error.hint(), subject.command("diff"));
            if error.kind() == ErrorKind::Busy { error.with_hint(hint) } else { error }
        })?;
        outcome.notes.retain(|note| !finished.notes.contains(note));
        notes(&outcome).for_each(|note| app.ui.tell(&note));
        app.ui.tell(&action.conclusion(subject, &outcome));
        Ok(())
    };
    let apply = Action::Apply(ApplyOptions::default());
    match ending {
        Ending::Apply => return close(&apply).await,
        Ending::Discard => return close(&Action::Discard).await,
        Ending::Ask if did_nothing(subject, finished) && !subject.info.in_place => {
            return close(&Action::Discard).await;
        }
        Ending::Ask => loop {
            match app.ui.ask("[a]pply, [d]iff, [k]eep or discard [x]?").as_deref() {
                Some("a" | "apply") => return close(&apply).await,
                Some("x" | "discard") => return close(&Action::Discard).await,
                Some("k" | "keep") | None => break,
                Some("d" | "diff") => {
                    if let Err(Failure::Error(error, _)) = show_diff(app, subject).await {
                        app.ui.tell(&failure::describe(&error));
                    }
                }
                Some(_) => {}
            }
        },
        Ending::Keep => {}
    }
    let next = ["diff", "apply", "discard"]
        .map(|verb| format!("  {}", style::hint(subject.command(verb))));
    app.ui.tell(&format!("Kept plan {}. Next:\n{}", plan::title(&subject.info), next.join("\n")));
    Ok(())
}

fn did_nothing(subject: &Subject, finished: &Finished) -> bool {
    let all_covered = finished
        .checkpoint
        .iter()
        .all(|checkpoint| plan::newly_uncovered(&subject.info, checkpoint).is_empty());
    finished.changes.iter().all(|change| change.derived) && finished.notes.is_empty() && all_covered
}

async fn show_diff(app: &App<'_>, subject: &Subject) -> Result<()> {
    let diff = subject.plan.diff(DiffOptions::default()).await?;
    app.ui.settle();
    write_patches(
        PatchWriter::new(BufWriter::new(io::stderr()), &io::stderr()),
        &subject.info,
        &diff,
        true,
    )
    .await
}
