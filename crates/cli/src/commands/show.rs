//! `show` and `cat`.

use std::{
    io::{self, BufWriter, IsTerminal},
    process::ExitCode,
};

use retake::{Checkpoint, DiffOptions, Span, Version};
use retake_project::{
    SelectedPlan,
    history::{Author, History},
    replies::{self, EncodedText},
    resolve_paths,
};
use retake_sandbox_core::text;
use retake_wire as wire;

use super::diff;
use crate::{
    app::App,
    args,
    failure::{Failure, Result},
    output::{format::local_time, style},
};

pub(super) async fn show(
    app: &App<'_>,
    selected: &SelectedPlan,
    name: &str,
    args: args::Show,
) -> Result {
    let checkpoint = selected.plan.checkpoints().get(name).await?;
    let history = History::of(selected).await?;
    let mut options = DiffOptions::default();
    options.paths = app.paths(selected, &args.paths)?;
    options.spans = match history.turn_started_by(&checkpoint) {
        Some(turn) => History::spans(turn.steps.iter().filter_map(|step| history.get(step))),
        None => Vec::from_iter(
            checkpoint
                .parent_id
                .clone()
                .map(|from| Span { from: Some(from), to: checkpoint.id.clone() }),
        ),
    };
    // With no step to show, it is compared with itself.
    options.from = Some(checkpoint.clone());
    options.to = Some(checkpoint.clone());
    let fold = options.paths.is_empty();
    let diff = selected.plan.diff(options).await?;
    if !app.ui.json || args.format.tool.is_some() {
        let heading = heading(&history, &checkpoint);
        diff::print_text(app, &selected.info, &diff, &args.format, fold, Some(&heading)).await?;
    }
    if app.ui.json {
        app.ui.print_json(&wire::Shown {
            checkpoint: replies::checkpoint(&checkpoint),
            turn: history.turn_of(&checkpoint).map(|turn| replies::turn(&history, turn)),
            diff: diff::reply(&diff, &args.format).await?,
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn heading(history: &History, checkpoint: &Checkpoint) -> String {
    let field =
        |name: &str, value: &str| format!("  {} {value}", style::faint(format!("{name:7}")));
    let mut lines = vec![
        format!(
            "Checkpoint {}: {}",
            style::id(&checkpoint.id),
            style::strong(history.title(checkpoint))
        ),
        field("made", &local_time(checkpoint.created_at)),
    ];
    let turn = history.turn_of(checkpoint);
    match (turn, Author::of(checkpoint)) {
        (Some(turn), _) => lines.push(field("by", &history.worker(turn))),
        (None, Some(Author::Agent)) => lines.push(field("by", "the agent")),
        (None, Some(Author::User)) => lines.push(field("by", "you")),
        _ => {}
    }
    lines.extend(checkpoint.exit_code.map(|code| field("exit", &code.to_string())));
    for (number, line) in
        turn.iter().flat_map(|turn| &turn.prompt).flat_map(|it| it.lines()).enumerate()
    {
        lines.push(field(if number == 0 { "prompt" } else { "" }, &text::escape(line)));
    }
    if let Some(parent) = &checkpoint.parent_id {
        let gap = if checkpoint.follows_gap { ", with the steps between dropped" } else { "" };
        lines.push(field("after", &format!("{parent}{gap}")));
    }
    lines.join("\n") + "\n"
}

pub(super) async fn cat(app: &App<'_>, selected: &SelectedPlan, args: args::Cat) -> Result {
    let checkpoint = selected.plan.checkpoints().get(&args.checkpoint).await?;
    let file = resolve_paths(&selected.info, &app.context.cwd, &[args.path])?.swap_remove(0);
    let mut options = DiffOptions::default();
    options.from = Some(checkpoint.clone());
    options.to = Some(checkpoint.clone());
    let states = selected.plan.diff(options).await?;
    app.ui.clear_progress();
    if !app.ui.json && !io::stdout().is_terminal() {
        return match states.read_file(&file, Version::Later, BufWriter::new(io::stdout())).await {
            Ok(_) => Ok(ExitCode::SUCCESS),
            Err(error) if is_closed_pipe(&error) => Err(Failure::ClosedPipe),
            Err(error) => Err(error.into()),
        };
    }
    let bytes = states.read_file(&file, Version::Later, Vec::new()).await?;
    if app.ui.json {
        let EncodedText { text, base64 } = EncodedText::from_bytes(&bytes);
        let checkpoint_id = checkpoint.id.to_string();
        app.ui.print_json(&wire::FileContent {
            checkpoint_id,
            content: text,
            content_base64: base64,
        })?;
    } else {
        app.ui.print_long(&for_a_terminal(&bytes))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn is_closed_pipe(error: &retake::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// A terminal would obey control characters, so all but line breaks and tabs are escaped.
fn for_a_terminal(bytes: &[u8]) -> String {
    let lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|byte| *byte == b'\n');
    let escape = |line: &[u8]| {
        let columns = line.strip_suffix(b"\r").unwrap_or(line).split(|byte| *byte == b'\t');
        columns.map(text::escape).collect::<Vec<_>>().join("\t")
    };
    lines.map(escape).collect::<Vec<_>>().join("\n")
}
