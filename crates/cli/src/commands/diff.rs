//! `diff`, and printing a diff for other commands too.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use retake::{DiffOptions, Entry, ErrorKind, Plan, PlanDiff, PlanInfo, Span};
use retake_project::{
    SelectedPlan,
    history::{History, last_turn},
    replies,
};
use retake_wire::{self as wire, DiffWriter};

use super::diff_tool;
use crate::{
    app::App,
    args::{self, DiffFormat},
    failure::Result,
    output::{patch::PatchWriter, summary},
};

pub(super) async fn diff(app: &App<'_>, selected: &SelectedPlan, args: args::Diff) -> Result {
    let options = options(app, selected, &args).await?;
    // Paths that the user has asked for are all shown.
    let fold = options.paths.is_empty();
    let diff = selected.plan.diff(options).await?;
    if !app.ui.json || args.format.tool.is_some() {
        print_text(app, &selected.info, &diff, &args.format, fold, None).await?;
    }
    if app.ui.json && args.format.patch {
        print_json_with_patches(app, &diff).await?;
    } else if app.ui.json {
        app.ui.print_json(&reply(&diff, &args.format).await?)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn reply(diff: &PlanDiff, format: &DiffFormat) -> Result<wire::Diff> {
    let detail = replies::Detail { lines: format.stat, parts: format.patch };
    Ok(replies::plan_diff(diff, detail).await?)
}

/// The steps of the turn that the checkpoint `name` belongs to, or else of the last one.
async fn spans_of_turn(
    app: &App<'_>,
    selected: &SelectedPlan,
    name: Option<&str>,
) -> Result<Vec<Span>> {
    app.context.save_open_steps(selected).await?;
    let history = History::of(selected).await?;
    let turn = match name {
        Some(name) => history.require_turn_of(&selected.plan.checkpoints().get(name).await?)?,
        None => last_turn(selected, &history).await?,
    };
    if !app.ui.json {
        app.ui.tell(&format!("Showing {}.", history.describe_turn(turn)));
    }
    Ok(history.spans_of(turn)?)
}

async fn options(app: &App<'_>, selected: &SelectedPlan, args: &args::Diff) -> Result<DiffOptions> {
    let mut options = DiffOptions::default();
    options.paths = app.paths(selected, &args.paths)?;
    if args.turn {
        options.spans = spans_of_turn(app, selected, args.from.as_deref()).await?;
    } else if let (Some(from), None) = (&args.from, &args.to)
        && let Some(other) = plan_named(app, selected, from).await?
    {
        options.from = Some(selected.plan.latest_state().await?);
        options.to = Some(other.latest_state().await?);
    } else if let Some(from) = &args.from {
        match app.context.find_checkpoint(selected, from).await {
            Err(_) if args.to.is_none() && from.contains("..") => {
                options.spans = vec![selected.plan.checkpoints().span(from).await?];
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
        options.to = Some(app.context.find_checkpoint(selected, to).await?);
    }
    Ok(options)
}

/// The other plan that `name` means, if it means no checkpoint. A plan's whole name, such as `b`, wins
/// over the mere start of a checkpoint's id.
async fn plan_named(app: &App<'_>, selected: &SelectedPlan, name: &str) -> Result<Option<Plan>> {
    let Ok(other) = app.context.factory.plan(name).await else { return Ok(None) };
    let is_whole_name = other.info().await?.name.as_deref() == Some(name);
    let means_plan = match selected.plan.checkpoints().get(name).await {
        Ok(found) => {
            is_whole_name
                && found.label.as_deref() != Some(name)
                && found.id.to_string().starts_with(name)
        }
        Err(error) => is_whole_name || error.kind() == ErrorKind::NotFound,
    };
    Ok(means_plan.then_some(other))
}

/// Shows `diff` to a person, below `heading` if there is one.
pub(super) async fn print_text(
    app: &App<'_>,
    plan: &PlanInfo,
    diff: &PlanDiff,
    format: &DiffFormat,
    fold: bool,
    heading: Option<&str>,
) -> Result<()> {
    for note in diff.notes() {
        app.ui.note(note);
    }
    if !diff.changes().is_empty() && format.tool.is_none() {
        let entries = diff.entries().await?;
        let lines = if format.stat { diff.line_counts(&entries).await? } else { Vec::new() };
        let mut writer = PatchWriter::new(app.ui.long_output(io::stdout())?, &io::stdout());
        heading.map_or(Ok(()), |heading| writer.text(heading))?;
        if format.stat {
            writer.text(&summary::stat(plan, &entries, &lines, fold))?;
            return Ok(writer.out.flush()?);
        }
        return write_patches(writer, plan, diff, &entries, fold).await;
    }
    if let Some(heading) = heading.filter(|_| !app.ui.json) {
        app.ui.print(heading)?;
    }
    if let Some(tool) = format.tool.as_ref().filter(|_| !diff.changes().is_empty()) {
        diff_tool::open(app, plan, diff, tool.as_deref(), fold).await?;
    } else if !diff.notes().is_empty() {
        // The notes say what there is to say, and "No changes" might not be true.
    } else if !fold {
        app.ui.tell("No changes in those paths.");
    } else if format.stat {
        app.ui.print(&summary::no_changes(plan))?;
    } else {
        app.ui.tell(&summary::no_changes(plan));
    }
    Ok(())
}

/// With `fold`, derived files get one line together, after the rest.
pub(super) async fn write_patches(
    mut writer: PatchWriter<impl Write>,
    plan: &PlanInfo,
    diff: &PlanDiff,
    entries: &[Entry],
    fold: bool,
) -> Result<()> {
    let (folded, mut shown): (Vec<_>, Vec<_>) =
        entries.iter().partition(|it| fold && it.change.derived);
    // `patch` would take the hunks of an ordinary file for those of a bare rename before it.
    shown.sort_by_key(|entry| entry.renamed_from.is_some());
    for entry @ Entry { change, renamed_from, .. } in shown {
        let former =
            renamed_from.as_ref().map(|it| summary::with_resource(plan, &change.resource, it));
        let patch = match former {
            Some(_) => diff.parts_of_entry(entry).await?.patch,
            None => diff.patch(change).await?,
        };
        writer.write(&summary::shown_path(plan, change), former.as_deref(), change, &patch)?;
    }
    if !folded.is_empty() {
        writer
            .text(&summary::derived(&Vec::from_iter(folded.iter().map(|entry| &entry.change))))?;
    }
    Ok(writer.out.flush()?)
}

/// The text can be larger than memory, so it is written as it is read. It is read once
/// beforehand, since an error halfway would leave the object unfinished.
async fn print_json_with_patches(app: &App<'_>, diff: &PlanDiff) -> Result<()> {
    for change in diff.changes() {
        diff.patch(change).await?;
    }
    let replies = replies::changes_of(diff, &diff.entries().await?, &[]);
    let mut writer = DiffWriter::start(app.ui.raw_stdout(), diff.notes())?;
    for (reply, change) in replies.into_iter().zip(diff.changes()) {
        writer.write(&replies::with_parts(reply, &diff.parts(change).await?))?;
    }
    let mut out = writer.finish()?;
    writeln!(out)?;
    Ok(out.flush()?)
}
