//! `run`: a new plan, one command in it, and a decision.
//!
//! Standard output is the command's, so all that is said here goes to standard error.

use std::io;

use retake::{ApplyOptions, Checkpoint, DiffOptions, ErrorKind, Finished};
use retake_project::{SelectedPlan, replies};
use retake_wire::PartialResult;

use super::{action::Action, diff::write_patches, exec, rewrite::notes};
use crate::{
    app::App,
    args::{Exec, New, OnFailure, Run, WriteFlags, require_limits_for},
    failure::{Failure, Result},
    output::{self, format::command_for, patch::PatchWriter, plan, style, summary::summary},
};

/// What becomes of the plan once the command has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Apply,
    Discard,
    Keep,
    Ask,
}

/// The ending for each way in which the command can end.
#[derive(Debug, PartialEq, Eq)]
struct Endings {
    success: Ending,
    failure: Ending,
}

impl Endings {
    fn new(args: &Run, may_ask: bool) -> Self {
        let success = if args.discard {
            Ending::Discard
        } else if args.apply {
            Ending::Apply
        } else if args.keep || !may_ask {
            Ending::Keep
        } else {
            Ending::Ask
        };
        let failure = match args.on_failure {
            Some(OnFailure::Discard) => Ending::Discard,
            Some(OnFailure::Keep) => Ending::Keep,
            None if success == Ending::Apply => Ending::Keep,
            None => success,
        };
        Self { success, failure }
    }
}

pub(super) async fn run(app: &App<'_>, args: Run) -> Result {
    let endings = Endings::new(&args, !app.yes);
    let may_discard = endings.success == Ending::Discard || endings.failure == Ending::Discard;
    if args.new.in_place && may_discard && !app.yes {
        app.require_yes(
            "discarding an in-place plan",
            "Discarding will take the original back to how it is now. Go on?",
        )?;
    }
    let selected = make_plan(app, args.new, &args.exec).await?;
    let command = match exec::start(app, &selected, args.exec, exec::PlanAge::New).await {
        Ok(command) => command,
        Err(failure) => {
            // Nothing ran, so the plan holds nothing.
            if let Err(error) = selected.plan.purge().await {
                app.ui
                    .note(&format!("The unused plan could not be removed: {}.", error.describe()));
            }
            return Err(failure);
        }
    };
    let finished = command.wait(app).await.map_err(|failure| {
        failure
            .with_partial_result(PartialResult::Started { plan_id: selected.info.id.to_string() })
    })?;
    report(app, &selected, &finished);
    let changed_originals = selected.plan.changed_originals().await.unwrap_or_else(|error| {
        vec![format!("Whether the originals have changed is not known: {}.", error.describe())]
    });
    for sentence in &changed_originals {
        app.ui.note(sentence);
    }

    let mut ending = if finished.exit_code == 0 { endings.success } else { endings.failure };
    // The terminal may have gone away while the command ran.
    if ending == Ending::Ask && !app.ui.can_ask() {
        ending = Ending::Keep;
    }
    let mut reply = replies::finished(&selected.info, &finished);
    reply.diff.notes.extend(changed_originals);
    let flags = WriteFlags { dry_run: false, disconnect: args.disconnect };
    match end(app, &selected, &finished, ending, flags).await {
        Ok(notes) => reply.diff.notes.extend(notes),
        Err(failure) => return Err(failure.with_partial_result(PartialResult::Finished(reply))),
    }
    reply.status = Some(replies::status(selected.plan.info().await?.status));
    exec::conclude(app, &reply)
}

async fn make_plan(app: &App<'_>, args: New, exec: &Exec) -> Result<SelectedPlan> {
    let request = app.context.plan_request(args.into()).await?;
    require_limits_for(&exec.allow_write, exec.strict, &request.surroundings)
        .map_err(Failure::Usage)?;
    let selected = SelectedPlan::named(app.context.factory.create_plan(request).await?).await?;
    app.ui.tell(&plan::overview(&selected.info));
    if !selected.info.surroundings.publish.is_empty() || plan::has_services(&selected.info) {
        plan::ports(&selected.plan.ports().await?).iter().for_each(|line| app.ui.tell(line));
    }
    Ok(selected)
}

fn report(app: &App<'_>, selected: &SelectedPlan, finished: &Finished) {
    if finished.exit_code != 0 && !finished.timed_out {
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
        app.ui.tell(&summary(&selected.info, &finished.changes, true));
    }
    for line in plan::newly_uncovered(&selected.info, checkpoint) {
        app.ui.tell(&line);
    }
    for note in &finished.notes {
        app.ui.note(note);
    }
}

/// Applies, discards or keeps the plan. Returns the notes that this gave rise to.
async fn end(
    app: &App<'_>,
    selected: &SelectedPlan,
    finished: &Finished,
    ending: Ending,
    flags: WriteFlags,
) -> Result<Vec<String>> {
    let is_isolated = !selected.info.in_place;
    let mut seen = finished.checkpoint.clone();
    let action = match ending {
        Ending::Apply => Some(Action::Apply(ApplyOptions::default())),
        Ending::Discard => Some(Action::Discard),
        Ending::Keep => None,
        Ending::Ask if is_isolated && did_nothing(selected, finished) => Some(Action::Discard),
        Ending::Ask => ask(app, selected, &mut seen, flags).await,
    };
    let Some(action) = action else {
        tell_of_kept_plan(app, selected);
        return Ok(Vec::new());
    };

    // What goes on running in the sandbox may have changed it while the question was open, so the
    // answer holds only for the state that the user saw.
    let reviewed = match &seen {
        Some(checkpoint) if ending == Ending::Ask && is_isolated => {
            selected.as_confirmed(checkpoint)
        }
        _ => selected.clone(),
    };
    let mut outcome = action.run(&reviewed, flags).await.map_err(|error| {
        if error.kind() != ErrorKind::Busy {
            return error;
        }
        let hint =
            format!("{} The plan is kept: see `{}`.", error.hint(), command_for(selected, "diff"));
        error.with_hint(hint)
    })?;
    outcome.notes.retain(|note| !finished.notes.contains(note));
    for note in notes(&outcome) {
        app.ui.tell(&note);
    }
    app.ui.tell(&action.conclusion(selected, &outcome));
    Ok(outcome.notes)
}

/// Asks until the user has decided. `None` keeps the plan. A review moves on the state that is `seen`.
#[cfg_attr(not(feature = "review"), expect(unused_variables))]
async fn ask(
    app: &App<'_>,
    selected: &SelectedPlan,
    seen: &mut Option<Checkpoint>,
    flags: WriteFlags,
) -> Option<Action> {
    let review = if cfg!(feature = "review") { " [r]eview," } else { "" };
    loop {
        match app.ui.ask(&format!("[a]pply, [d]iff,{review} [k]eep or discard [x]?"))?.as_str() {
            #[cfg(feature = "review")]
            "r" | "review" => {
                match super::review::open(app, selected, true, flags.disconnect).await {
                    Ok(reviewed) => {
                        *seen = Some(reviewed.last_seen);
                        if reviewed.applies {
                            return Some(Action::Apply(ApplyOptions::default()));
                        }
                    }
                    Err(Failure::Error { error, .. }) => {
                        app.ui.tell(&output::error::describe(&error))
                    }
                    Err(_) => {}
                }
            }
            "a" | "apply" => return Some(Action::Apply(ApplyOptions::default())),
            "x" | "discard" => return Some(Action::Discard),
            "k" | "keep" => return None,
            "d" | "diff" => {
                if let Err(Failure::Error { error, .. }) = show_diff(app, selected).await {
                    app.ui.tell(&output::error::describe(&error));
                }
            }
            _ => {}
        }
    }
}

fn tell_of_kept_plan(app: &App<'_>, selected: &SelectedPlan) {
    let next = ["diff", "apply", "discard"]
        .map(|verb| format!("  {}", style::hint(command_for(selected, verb))));
    app.ui.tell(&format!("Kept plan {}. Next:\n{}", plan::title(&selected.info), next.join("\n")));
}

fn did_nothing(selected: &SelectedPlan, finished: &Finished) -> bool {
    let all_covered = finished
        .checkpoint
        .as_ref()
        .is_none_or(|checkpoint| plan::newly_uncovered(&selected.info, checkpoint).is_empty());
    finished.changes.iter().all(|change| change.derived) && finished.notes.is_empty() && all_covered
}

async fn show_diff(app: &App<'_>, selected: &SelectedPlan) -> Result<()> {
    let diff = selected.plan.diff(DiffOptions::default()).await?;
    let entries = diff.entries().await?;
    let writer = PatchWriter::new(app.ui.long_output(io::stderr())?, &io::stderr());
    write_patches(writer, &selected.info, &diff, &entries, true).await
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::{
        Ending::{Apply, Ask, Discard, Keep},
        *,
    };
    use crate::args::{Cli, Command};

    fn endings(flags: &str, may_ask: bool) -> Endings {
        let cli = Cli::parse_from(format!("retake run {flags} -- true").split_whitespace());
        let Command::Run(args) = cli.command else { panic!("not `run`") };
        Endings::new(&args, may_ask)
    }

    #[test]
    fn a_failed_command_is_never_applied() {
        assert_eq!(endings("--apply", true), Endings { success: Apply, failure: Keep });
        assert_eq!(
            endings("--apply --on-failure discard", true),
            Endings { success: Apply, failure: Discard }
        );
    }

    #[test]
    fn with_no_flag_the_user_is_asked_or_else_the_plan_is_kept() {
        assert_eq!(endings("", true), Endings { success: Ask, failure: Ask });
        assert_eq!(endings("", false), Endings { success: Keep, failure: Keep });
    }

    #[test]
    fn discard_holds_for_a_failure_too_unless_that_has_its_own_flag() {
        assert_eq!(endings("--discard", true), Endings { success: Discard, failure: Discard });
        assert_eq!(
            endings("--discard --on-failure keep", true),
            Endings { success: Discard, failure: Keep }
        );
    }
}
