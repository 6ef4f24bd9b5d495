//! `checkpoint` and `log`.

use retake::Checkpoint;
use retake_project::{FoundOrMade, SelectedPlan, replies};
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
    let checkpoints = selected.plan.checkpoints().list(&paths).await?;
    let head = selected.info.head.as_ref();
    app.ui.result(&replies::log(&selected.info, &checkpoints), || match &checkpoints[..] {
        [] if paths.is_empty() => "The plan has no checkpoints.".to_owned(),
        [] => "No checkpoint changed those paths.".to_owned(),
        all if paths.is_empty() => log::tree(all, head),
        some => some.iter().map(|one| log::line(one, head)).collect::<Vec<_>>().join("\n"),
    })
}
