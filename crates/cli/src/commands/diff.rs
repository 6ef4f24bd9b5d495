//! `diff`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use retake::{Checkpoint, DiffOptions, ErrorKind, PlanDiff, PlanInfo};
use retake_project::{SelectedPlan, replies};
use retake_wire::DiffWriter;

use crate::{
    app::App,
    args,
    failure::{Failure, Result},
    output::{patch::PatchWriter, summary},
};

pub(super) async fn diff(app: &App<'_>, selected: &SelectedPlan, args: args::Diff) -> Result {
    let options = options(app, selected, &args).await?;
    // Paths that the user has asked for are all shown.
    let fold = options.paths.is_empty();
    let diff = selected.plan.diff(options).await?;
    if !app.ui.json {
        print_text(app, &selected.info, &diff, args.stat, fold).await?;
    } else if args.patch {
        print_json_with_patches(app, &diff).await?;
    } else {
        app.ui.print_json(&replies::diff(diff.changes(), diff.notes()))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn options(app: &App<'_>, selected: &SelectedPlan, args: &args::Diff) -> Result<DiffOptions> {
    let mut options = DiffOptions::default();
    options.paths = app.paths(selected, &args.paths)?;
    if let Some(from) = &args.from {
        match find_checkpoint(app, selected, from).await {
            Err(Failure::Error { error, .. })
                if error.kind() == ErrorKind::NotFound
                    && args.to.is_none()
                    && let Ok(other) = app.context.factory.plan(from).await =>
            {
                options.from = Some(selected.plan.latest_state().await?);
                options.to = Some(other.latest_state().await?);
            }
            found => options.from = Some(found?),
        }
    } else if selected.is_current {
        // The short form shows what `undo` would undo.
        options.from = selected.plan.checkpoints().undo_target().await?;
        if options.from.is_none() {
            // There is nothing to undo. Comparing the base with itself gives an empty diff.
            let base = selected.plan.checkpoints().get("base").await?;
            options.from = Some(base.clone());
            options.to = Some(base);
        }
    }
    if let Some(to) = &args.to {
        options.to = Some(find_checkpoint(app, selected, to).await?);
    }
    Ok(options)
}

/// A checkpoint of this plan or, failing that, `PLAN:CHECKPOINT`.
async fn find_checkpoint(app: &App<'_>, selected: &SelectedPlan, name: &str) -> Result<Checkpoint> {
    let found = selected.plan.checkpoints().get(name).await;
    if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        && let Some((plan, checkpoint)) = name.split_once(':')
    {
        return Ok(app.context.factory.plan(plan).await?.checkpoints().get(checkpoint).await?);
    }
    Ok(found?)
}

async fn print_text(
    app: &App<'_>,
    plan: &PlanInfo,
    diff: &PlanDiff,
    stat: bool,
    fold: bool,
) -> Result<()> {
    for note in diff.notes() {
        app.ui.note(note);
    }
    if diff.changes().is_empty() && !diff.notes().is_empty() {
        // The notes say what there is to say, and "No changes" might not be true.
    } else if diff.changes().is_empty() && !fold {
        app.ui.tell("No changes in those paths.");
    } else if stat {
        app.ui.print(&summary::summary(plan, diff.changes(), fold))?;
    } else if diff.changes().is_empty() {
        app.ui.tell(&summary::no_changes(plan));
    } else {
        let writer = PatchWriter::new(app.ui.raw_stdout(), &io::stdout());
        write_patches(writer, plan, diff, fold).await?;
    }
    Ok(())
}

/// With `fold`, derived files get one line together, after the rest.
pub(super) async fn write_patches(
    mut writer: PatchWriter<impl Write>,
    plan: &PlanInfo,
    diff: &PlanDiff,
    fold: bool,
) -> Result<()> {
    let (folded, shown): (Vec<_>, Vec<_>) =
        diff.changes().iter().partition(|change| fold && change.derived);
    for change in shown {
        writer.write(&summary::shown_path(plan, change), change, &diff.patch(change).await?)?;
    }
    if !folded.is_empty() {
        writeln!(writer.out, "{}", summary::derived(&folded))?;
    }
    Ok(writer.out.flush()?)
}

/// The text can be larger than memory, so it is written as it is read. It is read once
/// beforehand, since an error halfway would leave the object unfinished.
async fn print_json_with_patches(app: &App<'_>, diff: &PlanDiff) -> Result<()> {
    for change in diff.changes() {
        diff.patch(change).await?;
    }
    let mut writer = DiffWriter::start(app.ui.raw_stdout(), diff.notes())?;
    for change in diff.changes() {
        writer.write(&replies::change_with_patch(change, &diff.patch(change).await?))?;
    }
    let mut out = writer.finish()?;
    writeln!(out)?;
    Ok(out.flush()?)
}
