//! `revert` and `undo`: working out which steps are meant.

use retake::{Checkpoint, PlanStatus, Prefer, Reversal, WriteOptions};
use retake_project::{
    SelectedPlan,
    history::{Author, History, Turn, last_turn},
    resolve_paths,
};

use super::{
    action::{Action, Revert},
    rewrite::perform,
};
use crate::{app::App, args, failure::Result, output::style};

pub(super) async fn undo(app: &App<'_>, selected: &SelectedPlan, args: args::Undo) -> Result {
    if !args.turn {
        return perform(app, selected, Action::Undo, args.flags).await;
    }
    app.context.save_open_steps(selected).await?;
    let history = History::of(selected).await?;
    let revert =
        of_turn(&history, last_turn(selected, &history).await?, args.prefer.map(Into::into))?;
    perform(app, selected, Action::Revert(Box::new(revert)), args.flags).await
}

pub(super) async fn revert(
    app: &App<'_>,
    selected: &SelectedPlan,
    name: &str,
    args: args::RevertOptions,
) -> Result {
    if selected.info.status != PlanStatus::Active {
        // That the plan cannot be written matters more than anything about the name.
        let mut rehearsal = WriteOptions::default();
        rehearsal.dry_run = true;
        selected.plan.checkpoints().revert(name, rehearsal).await?;
    }
    app.context.save_open_steps(selected).await?;
    let prefer = args.prefer.map(Into::into);
    let history = History::of(selected).await?;
    let named = selected.plan.checkpoints().get(name).await.ok();
    let mut revert = match named.as_ref().and_then(|checkpoint| history.turn_started_by(checkpoint))
    {
        Some(turn) => of_turn(&history, turn, prefer)?,
        None => {
            let span = selected.plan.checkpoints().span(name).await?;
            let steps: Vec<&Checkpoint> = history.steps_of(&span).collect();
            let object = match named {
                Some(step) => format!("the step {}", style::id(&step.id)),
                None => {
                    let from = span.from.as_ref().map_or("base".to_owned(), style::id);
                    format!("the steps {from}..{}", style::id(&span.to))
                }
            };
            let (work, remarks) = (history.describe_work(&steps), History::doubts(&steps));
            Revert { reversal: Reversal::of([span.clone()]), prefer, object, work, remarks }
        }
    };
    revert.reversal.paths = resolve_paths(&selected.info, &app.context.cwd, &args.paths)?;
    revert.reversal.parts = args.select;
    if !revert.reversal.paths.is_empty() || !revert.reversal.parts.is_empty() {
        revert.object = format!("that part of {}", revert.object);
    }
    perform(app, selected, Action::Revert(Box::new(revert)), args.flags).await
}

fn of_turn(history: &History, turn: &Turn, prefer: Option<Prefer>) -> Result<Revert> {
    let spans = history.spans_of(turn)?;
    let steps: Vec<&Checkpoint> = history.standing_steps(turn).collect();
    let mut remarks = History::doubts(&steps);
    // A program that the agent has left running looks just like the user, so say what stays.
    let is_before_turn =
        |it: &Checkpoint| Some(&it.id) == turn.start.as_ref().or(turn.steps.first());
    let during = history.line_to(turn.steps.last()).take_while(|it| !is_before_turn(it));
    let kept: Vec<String> = during
        .filter(|it| Author::of(it) == Some(Author::User))
        .map(|it| it.id.to_string())
        .collect();
    if !kept.is_empty() {
        remarks.push(format!(
            "What changed between its steps counts as your work, and stays{}. That is in {}.",
            if prefer == Some(Prefer::Sandbox) { " unless it conflicts" } else { "" },
            kept.join(", ")
        ));
    }
    Ok(Revert {
        reversal: Reversal::of(spans),
        prefer,
        object: history.describe_turn(turn),
        work: Vec::new(),
        remarks,
    })
}
