//! Checkpoints around each step of a coding agent.

mod agents;
mod answer;
mod checkouts;
mod command;
mod event;
mod fields;
mod install;
mod json_stream;
mod settings;
mod settings_file;
mod site;

use std::{
    env,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, Mutex, PoisonError},
};

pub(crate) use agents::{Agent, settings_files};
use answer::HeldNotices;
pub(crate) use command::STICKY;
pub(crate) use event::Event;
pub(crate) use install::{install, uninstall};
use retake::{CheckpointOptions, Error, ErrorKind};
use retake_sandbox_core::text;

use crate::{
    app::{App, Subject},
    args::{Patterns, Step},
    commands::checkpoint::{current_or_first, follow_config},
    config,
    failure::{self, Failure, Result},
    output::Ui,
};

/// The code with which a hook keeps a tool from running.
const BLOCK: u8 = 2;
/// The agents' own names for the project. Their shells may have left it.
const PROJECT_VARIABLES: [&str; 3] =
    ["CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "CURSOR_PROJECT_DIR"];
/// How many of a step's files that no plan saves are named.
const NAMED_UNSAVED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    Pre,
    Post,
}

/// `hook pre` and `hook post`. Standard output is one JSON object, which the agent reads.
pub(crate) async fn step(ui: &Ui, moment: Moment, args: Step) -> Result {
    let event = if args.label.is_none() && !io::stdin().is_terminal() {
        Event::read(io::stdin().lock())
    } else {
        Event::default()
    };
    let notices = Arc::new(Mutex::new(Vec::new()));
    let mut held = None;
    let saved = save(&ui.noting(Arc::clone(&notices)), moment, &event, args.label, &mut held).await;
    let mut messages = std::mem::take(&mut *notices.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(held) = held {
        let passed_on = match moment {
            Moment::Pre => held.take().map(|earlier| messages.extend(earlier)),
            Moment::Post => held.add(&messages).map(|()| messages.clear()),
        };
        if let Err(error) = passed_on {
            messages.push(format!("{}. {}", error.describe(), error.hint()));
        }
    }
    let mut blocks = false;
    if let Err(Failure::Error(error, _)) = saved {
        let error = error.with_context("retake made no checkpoint");
        ui.tell(&failure::describe(&error));
        messages.push(format!("{}. {}", error.describe(), error.hint()));
        blocks = args.require;
    }
    match ui.print_json(&answer::answer(&event, &messages, blocks)) {
        // The exit code must get through, even to a caller that reads nothing.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if blocks => Ok(BLOCK.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Makes the checkpoints. For an agent that needs them, it sets `held` as soon as it knows the plan.
async fn save(
    ui: &Ui,
    moment: Moment,
    event: &Event,
    label: Option<String>,
    held: &mut Option<HeldNotices>,
) -> Result<()> {
    let mut app = App::open(ui, false, false).await?;
    let started_in = app.cwd.clone();
    let subject = find_or_make_plan(&mut app, event).await?;
    if event.is_from_cursor() {
        *held = Some(HeldNotices::of(app.factory.home(), &subject.info));
    }
    let project = subject.project().unwrap_or_else(|| config::project_root(&app.cwd));
    let step = label.unwrap_or_else(|| event.describe(&project));
    let mut options = CheckpointOptions::default();
    options.label = Some(if moment == Moment::Pre { format!("before {step}") } else { step });
    options.metadata = event.metadata();
    options.automatic = true;
    checkpoint(&app, &subject, options.clone()).await?;

    let outside = event.targets(&started_in).into_iter().filter(|target| !subject.covers(target));
    let unsaved = save_other_plans(&app, outside, &options).await?;
    if moment == Moment::Pre {
        for place in unsaved.iter().take(NAMED_UNSAVED) {
            ui.note(&format!(
                "No plan saves {place}, so retake cannot undo what this step does there."
            ));
        }
        if unsaved.len() > NAMED_UNSAVED {
            ui.note(&format!("The same goes for {} more.", unsaved.len() - NAMED_UNSAVED));
        }
        if event.has_more_targets() {
            ui.note(&format!(
                "retake has checked only for the first {} files of this step that a plan saves them.",
                fields::MAX_PATCHED_FILES
            ));
        }
    }
    Ok(())
}

/// Leaves `app` in the directory that the plan was found or made for.
async fn find_or_make_plan(app: &mut App<'_>, event: &Event) -> Result<Subject> {
    let mut named: Vec<PathBuf> = Vec::new();
    if event.is_from_codex() {
        // Codex has no variable, but starts its hooks in the project. The `cwd` of its event is
        // wherever the one command runs.
        named.push(app.cwd.clone());
    } else {
        named.extend(PROJECT_VARIABLES.iter().filter_map(env::var_os).map(PathBuf::from));
    }
    named.extend(event.directories());
    let existing = named.iter().flat_map(|path| path.canonicalize());
    let mut places: Vec<PathBuf> = existing.chain([app.cwd.clone()]).collect();
    places.dedup();
    for place in &places {
        app.cwd = place.clone();
        if let Some(subject) = app.find_current().await? {
            return Ok(subject);
        }
    }
    app.cwd = places[0].clone();
    refuse_vast(&config::project_root(&app.cwd))?;
    Ok(current_or_first(app, Patterns::default(), CheckpointOptions::default()).await?.0)
}

/// Saves the plans that cover `targets`. Returns the targets that none saves, as they are shown.
async fn save_other_plans(
    app: &App<'_>,
    targets: impl Iterator<Item = PathBuf>,
    options: &CheckpointOptions,
) -> Result<Vec<String>> {
    let mut saved_plans = Vec::new();
    let mut unsaved = Vec::new();
    for target in targets {
        let path = text::path(&target);
        let Some(other) = app.find_at(&target).await?.filter(|other| other.covers(&target)) else {
            unsaved.push(path);
            continue;
        };
        if saved_plans.contains(&other.info.id) {
            continue;
        }
        match checkpoint(app, &other, options.clone()).await {
            Ok(()) => saved_plans.push(other.info.id),
            // A plan that is hidden from here, or whose project is gone, is as good as none.
            Err(Failure::Error(error, _))
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::SandboxLost) =>
            {
                unsaved.push(format!("{path} ({})", error.describe()));
            }
            Err(failure) => return Err(failure),
        }
    }
    Ok(unsaved)
}

async fn checkpoint(app: &App<'_>, subject: &Subject, options: CheckpointOptions) -> Result<()> {
    follow_config(app, subject, Patterns::default()).await.or_else(|failure| match failure {
        // The step that broke the config is one that the user will want to undo.
        Failure::Error(error, _) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        failure => Err(failure),
    })?;
    Ok(subject.plan.checkpoints().create_checkpoint(options).await.map(drop)?)
}

/// A hook must not set out to save a whole machine, a home or other people's files because of
/// where it happened to run. `project` has no symlinks.
fn refuse_vast(project: &Path) -> Result<()> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_marked = [".git", "retake.toml"].iter().any(|name| project.join(name).exists());
    let what = if project.parent().is_none() {
        "the root directory"
    } else if home.as_deref() == Some(project) {
        "your home directory"
    } else if home.is_some_and(|home| home.starts_with(project)) && !is_marked {
        "a directory that holds your home"
    } else if config::is_vast(project) {
        "a shared directory"
    } else {
        return Ok(());
    };
    let message =
        format!("no plan covers {}, and a hook makes none of {what}", text::path(project));
    Err(Error::new(ErrorKind::NotFound, message)
        .with_hint(
            "Start the agent in a project's own folder. To save all of this one, run `retake checkpoint` in it.",
        )
        .into())
}
