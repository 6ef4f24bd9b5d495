//! `checkpoint` and `log`.

use std::process::ExitCode;

use retake::Checkpoint;
use retake_project::{FoundOrMade, SelectedPlan, history::History, replies};
use retake_sandbox_core::text;

use crate::{
    app::App,
    args,
    failure::Result,
    output::{log, plan, style, summary},
};

/// `retake checkpoint`, which makes the project's in-place plan the first time.
pub(super) async fn of_project(app: &App<'_>, args: args::Checkpoint) -> Result {
    let FoundOrMade { selected, is_new } = app
        .context
        .find_or_make_plan(args.patterns.clone().into(), args.marks.clone().into())
        .await?;
    if !is_new {
        return checkpoint(app, &selected, args).await;
    }
    let base = selected.plan.checkpoints().get("base").await?;
    app.ui.result(&replies::checkpoint(&base), || {
        format!("{}\n{}", plan::overview(&selected.info), announce(&base))
    })
}

pub(super) async fn checkpoint(
    app: &App<'_>,
    selected: &SelectedPlan,
    args: args::Checkpoint,
) -> Result {
    app.context.save_open_steps(selected).await?;
    app.context.follow_config(selected, args.patterns.into()).await?;
    let checkpoint = selected.plan.checkpoints().create_checkpoint(args.marks.into()).await?;
    app.ui.result(&replies::checkpoint(&checkpoint), || {
        let mut lines = vec![announce(&checkpoint)];
        lines.extend(plan::newly_uncovered(&selected.info, &checkpoint));
        lines.join("\n")
    })
}

fn announce(checkpoint: &Checkpoint) -> String {
    let mut line = format!("Saved checkpoint {}", style::id(&checkpoint.id));
    if let Some(label) = &checkpoint.label {
        line += &format!(" {}", style::strong(text::escape(label)));
    }
    if let Some(counts) = checkpoint.counts {
        line += &format!(" ({})", summary::counts(counts));
    }
    line
}

pub(super) async fn log(app: &App<'_>, selected: &SelectedPlan, args: args::Log) -> Result {
    let paths = app.paths(selected, &args.paths)?;
    let history = History::of(selected).await?;
    let touching =
        if paths.is_empty() { None } else { Some(selected.plan.checkpoints().list(&paths).await?) };
    let all = touching.as_ref().unwrap_or(&history.checkpoints);
    let shown = &all[all.len().saturating_sub(args.count.unwrap_or(usize::MAX))..];
    if app.ui.json {
        app.ui.print_json(&replies::log(&selected.info, &history, shown))?;
    } else if all.is_empty() {
        let text = if paths.is_empty() {
            "The plan has no checkpoints."
        } else {
            "No checkpoint changed those paths."
        };
        app.ui.print(text)?;
    } else if shown.len() == history.checkpoints.len() {
        app.ui.print_long(&log::tree(&history))?;
    } else if !shown.is_empty() {
        app.ui.print_long(&log::list(&history, shown))?;
    }
    Ok(ExitCode::SUCCESS)
}
