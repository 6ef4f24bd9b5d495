//! `diff`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use retake::{Checkpoint, DiffOptions, ErrorKind, PlanDiff, PlanInfo};
use serde_json::json;

use crate::{
    app::{App, Subject},
    args,
    failure::Result,
    output::{patch::PatchWriter, summary},
    wire,
};

pub(super) async fn diff(app: &App<'_>, subject: &Subject, args: args::Diff) -> Result {
    let mut options = DiffOptions::default();
    options.paths = app.paths(subject, &args.paths)?;
    options.from = match &args.from {
        Some(from) => Some(find(app, subject, from).await?),
        None if subject.short => match subject.plan.checkpoints().undo_target().await? {
            Some(target) => Some(target),
            None => {
                let base = subject.plan.checkpoints().get("base").await?;
                Some(options.to.insert(base).clone())
            }
        },
        None => None,
    };
    if let Some(to) = &args.to {
        options.to = Some(find(app, subject, to).await?);
    }
    let fold = options.paths.is_empty();
    let diff = subject.plan.diff(options).await?;
    diff.notes().iter().filter(|_| !app.ui.json).for_each(|note| app.ui.note(note));

    if app.ui.json && args.patch {
        print_json_with_patches(app, &diff).await?;
    } else if !app.ui.json && diff.changes().is_empty() && !diff.notes().is_empty() {
        // The notes say what there is to say, and "No changes" might not be true.
    } else if app.ui.json || args.stat {
        let object = wire::Diff::new(diff.changes(), diff.notes());
        return app.ui.result(&object, || summary::summary(&subject.info, diff.changes(), fold));
    } else if diff.changes().is_empty() {
        app.ui.tell("No changes.");
    } else {
        write_patches(
            PatchWriter::new(app.ui.raw_stdout(), &io::stdout()),
            &subject.info,
            &diff,
            fold,
        )
        .await?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A checkpoint of this plan or, failing that, `PLAN:CHECKPOINT`.
async fn find(app: &App<'_>, subject: &Subject, text: &str) -> Result<Checkpoint> {
    match (subject.plan.checkpoints().get(text).await, text.split_once(':')) {
        (Err(error), Some((plan, checkpoint))) if error.kind() == ErrorKind::NotFound => {
            Ok(app.factory.plan(plan).await?.checkpoints().get(checkpoint).await?)
        }
        (found, _) => Ok(found?),
    }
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
    let mut out = app.ui.raw_stdout();
    write!(out, "{{\"notes\":{},\"changes\":[", json!(diff.notes()))?;
    for (index, change) in diff.changes().iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(
            out,
            "{separator}{}",
            json!(wire::Change::with_patch(change, &diff.patch(change).await?))
        )?;
    }
    writeln!(out, "]}}")?;
    Ok(out.flush()?)
}
