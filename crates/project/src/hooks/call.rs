//! Handling one call of the hook: finding its plans, and answering the agent.

use std::{
    env,
    path::{Path, PathBuf},
};

use retake::{CheckpointOptions, Error, ErrorKind, Result};
use retake_sandbox_core::text;
use retake_wire::HookAnswer;

use super::{deferred_notices::DeferredNotices, tracking::Call};
use crate::{
    agents::{Agent, Event, HookPoint, MAX_PATCHED_FILES, Moment, answer::answer},
    context::ProjectContext,
    notices::NoticeLog,
    patterns::Patterns,
    recording::keeps_prompts,
    root::{PROJECT_FILE, is_too_broad, project_root},
    selected::SelectedPlan,
};

/// The variables in which agents give the project. An agent's shell may have left that directory.
const PROJECT_VARIABLES: [&str; 3] =
    ["CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "CURSOR_PROJECT_DIR"];
/// Of a step's files that no plan saves, this many are named.
const MAX_NAMED_UNSAVED: usize = 5;

/// One call of the hook.
pub struct HookCall {
    /// Whether it comes before or after the step.
    pub point: HookPoint,
    /// What the agent says of the step.
    pub event: Event,
    /// What the step is, if that is not to be taken from the event.
    pub label: Option<String>,
    /// Whether the step must not run if no checkpoint can be made.
    pub require: bool,
}

/// What came of a [`HookCall`].
pub struct HandledCall {
    /// What the agent is to read on standard output.
    pub answer: HookAnswer,
    /// Why no checkpoint was made. The answer has that too, but some agents read standard error.
    pub error: Option<Error>,
    /// Whether the exit code must say that the step may not run.
    pub blocks: bool,
}

/// Saves the plans that the step works in, and makes the answer for the agent.
///
/// The agent needs an answer even if the context could not be opened, so this takes the result of
/// that. `notices` must receive the context's notices; they are passed on in the answer.
pub async fn handle(
    call: &HookCall,
    opened: Result<ProjectContext>,
    notices: &NoticeLog,
) -> HandledCall {
    let mut deferred = None;
    let saved = async {
        if call.event.moment(call.point) == Moment::Nothing {
            return Ok(());
        }
        let context = opened?;
        let workplace = find_workplace(&context, &call.event).await?;
        if call.event.is_from_cursor() {
            deferred = Some(DeferredNotices::of(context.factory.home(), &workplace.plan.info.id));
        }
        save(&context, call, &workplace).await
    }
    .await;

    let mut sentences = notices.take();
    if let Some(deferred) = deferred
        && let Err(error) = defer_or_deliver(&deferred, call.point, &mut sentences)
    {
        sentences.push(as_sentences(&error));
    }
    let error = saved.err().map(|error| error.with_context("retake made no checkpoint"));
    if let Some(error) = &error {
        sentences.push(as_sentences(error));
    }
    let blocks = error.is_some() && call.require;
    let answer = answer(&call.event, &sentences, blocks);
    // Copilot CLI reads the reason only from a hook that succeeds.
    HandledCall { answer, error, blocks: blocks && call.event.agent() != Some(Agent::Copilot) }
}

/// After a step, moves `notices` into `deferred`. Before a step, adds those that have waited there.
fn defer_or_deliver(
    deferred: &DeferredNotices,
    point: HookPoint,
    notices: &mut Vec<String>,
) -> Result<()> {
    match point {
        HookPoint::Pre => notices.extend(deferred.take()?),
        HookPoint::Post => {
            deferred.add(notices)?;
            notices.clear();
        }
    }
    Ok(())
}

fn as_sentences(error: &Error) -> String {
    format!("{}. {}", error.describe(), error.hint())
}

/// The plan that the agent works in, and the directory that it was found or made for.
struct Workplace {
    plan: SelectedPlan,
    directory: PathBuf,
}

async fn find_workplace(context: &ProjectContext, event: &Event) -> Result<Workplace> {
    let directories = candidate_directories(&context.cwd, event);
    for directory in &directories {
        if let Some(plan) = context.in_directory(directory).find_current_plan().await? {
            return Ok(Workplace { plan, directory: directory.clone() });
        }
    }
    let likeliest = context.in_directory(&directories[0]);
    refuse_too_broad(&project_root(&likeliest.cwd))?;
    let made =
        likeliest.find_or_make_plan(Patterns::default(), CheckpointOptions::default()).await?;
    Ok(Workplace { plan: made.selected, directory: likeliest.cwd })
}

/// The directories that may be the agent's project, the likeliest first. The hook's own directory
/// is the last resort, so there is at least one.
fn candidate_directories(hook_directory: &Path, event: &Event) -> Vec<PathBuf> {
    let mut named: Vec<PathBuf> = if event.is_from_codex() || event.agent() == Some(Agent::Opencode)
    {
        // These have no variable, but start their hooks in the project. The `cwd` of an event is
        // wherever the one command runs.
        vec![hook_directory.to_owned()]
    } else {
        PROJECT_VARIABLES.iter().filter_map(env::var_os).map(PathBuf::from).collect()
    };
    named.extend(event.directories());
    let mut existing: Vec<PathBuf> =
        named.iter().filter_map(|path| path.canonicalize().ok()).collect();
    existing.push(hook_directory.to_owned());
    existing.dedup();
    existing
}

/// A hook must not set out to save a whole machine, a home or other people's files because of
/// where it happened to run. `project` has no symlinks.
fn refuse_too_broad(project: &Path) -> Result<()> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_marked_as_project =
        [".git", PROJECT_FILE].iter().any(|name| project.join(name).exists());
    let what = if project.parent().is_none() {
        "the root directory"
    } else if home.as_deref() == Some(project) {
        "your home directory"
    } else if home.is_some_and(|home| home.starts_with(project)) && !is_marked_as_project {
        "a directory that holds your home"
    } else if is_too_broad(project) {
        "a shared directory"
    } else {
        return Ok(());
    };
    let message =
        format!("no plan covers {}, and a hook makes none of {what}", text::path(project));
    Err(Error::new(ErrorKind::NotFound, message).with_hint(
        "Start the agent in a project's own folder. To save all of this one, run `retake checkpoint` in it.",
    ))
}

/// Saves the plan that the agent works in, and any other that has a file of the step.
async fn save(context: &ProjectContext, call: &HookCall, workplace: &Workplace) -> Result<()> {
    let project =
        workplace.plan.project().map_or_else(|| project_root(&workplace.directory), Path::to_owned);
    let event = &call.event;
    let mut targets = event.targets(&context.cwd);
    let moment = event.moment(call.point);
    let tracked = Call {
        event,
        moment,
        label: call.label.clone().unwrap_or_else(|| event.describe(&project)),
        files: if event.is_edit() { targets.iter().cloned().collect() } else { Vec::new() },
        keeps_prompts: moment == Moment::Prompt && keeps_prompts(&project),
    };
    context.save_for(&workplace.plan, &tracked).await?;
    #[cfg(feature = "remote")]
    if matches!(moment, Moment::TurnEnded | Moment::TurnCutShort) {
        context.push_after_turn(&workplace.plan).await;
    }
    if !matches!(moment, Moment::BeforeStep | Moment::AfterStep) {
        return Ok(());
    }

    targets.retain(|target| !workplace.plan.covers(target));
    let unsaved = save_other_plans(context, targets, &tracked).await?;
    if call.point == HookPoint::Pre {
        warn_of_unsaved(context, &unsaved, event);
    }
    Ok(())
}

/// Saves the plans that cover `targets`. Returns the targets that none saves, as they are shown.
async fn save_other_plans(
    context: &ProjectContext,
    targets: impl IntoIterator<Item = PathBuf>,
    call: &Call<'_>,
) -> Result<Vec<String>> {
    let mut saved_plans = Vec::new();
    let mut unsaved = Vec::new();
    for target in targets {
        let shown = text::path(&target);
        let Some(other) =
            context.find_plan_at(&target).await?.filter(|other| other.covers(&target))
        else {
            unsaved.push(shown);
            continue;
        };
        if saved_plans.contains(&other.info.id) {
            continue;
        }
        match context.save_for(&other, call).await {
            Ok(()) => saved_plans.push(other.info.id),
            // A plan that is hidden from here, or whose project is gone, is as good as none.
            Err(error)
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::SandboxLost) =>
            {
                unsaved.push(format!("{shown} ({})", error.describe()));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(unsaved)
}

fn warn_of_unsaved(context: &ProjectContext, unsaved: &[String], event: &Event) {
    for target in unsaved.iter().take(MAX_NAMED_UNSAVED) {
        context.notify(&format!(
            "No plan saves {target}, so retake cannot undo what this step does there."
        ));
    }
    if unsaved.len() > MAX_NAMED_UNSAVED {
        context.notify(&format!("The same goes for {} more.", unsaved.len() - MAX_NAMED_UNSAVED));
    }
    if event.has_more_targets() {
        context.notify(&format!(
            "retake has checked only for the first {MAX_PATCHED_FILES} files of this step that a plan saves them."
        ));
    }
}
