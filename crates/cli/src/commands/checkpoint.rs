//! `checkpoint` and `log`.

use std::{collections::BTreeMap, fs::File, path::Path};

use retake::{Checkpoint, CheckpointOptions, PlanInfo, Resource, Rules, parse_resource};
use retake_sandbox_core::IoContext;
use serde_json::json;

use super::new::{request_under, with_patterns};
use crate::{
    app::{App, PROJECT_KEY, Subject},
    args::{self, New, Patterns},
    config::{self, Config, Remembered},
    failure::Result,
    output::{log, plan, style, summary},
    wire,
};

/// The plan metadata that holds the patterns which came from config, as JSON.
const CONFIGURED_RULES_KEY: &str = "configured_rules";

/// `retake checkpoint`, which makes the project's in-place plan the first time.
pub(super) async fn short(app: &App<'_>, args: args::Checkpoint) -> Result {
    let (subject, is_new) = current_or_first(app, args.patterns.clone(), options(&args)).await?;
    if !is_new {
        return checkpoint(app, &subject, args).await;
    }
    let base = subject.plan.checkpoints().get("base").await?;
    app.ui.result(&wire::Checkpoint::from(&base), || {
        format!("{}\n{}", plan::brief(&subject.info), announce(&base))
    })
}

/// The plan of the short forms, and whether it had to be made, with these patterns and this base.
pub(crate) async fn current_or_first(
    app: &App<'_>,
    patterns: Patterns,
    base: CheckpointOptions,
) -> Result<(Subject, bool)> {
    if let Some(subject) = app.find_current().await? {
        return Ok((subject, false));
    }
    // Two first checkpoints at once must not make two plans.
    let path = app.factory.home().join("first-checkpoint.lock");
    // One that root has made can still be locked.
    let turn = File::open(&path).or_else(|_| File::create(&path)).context("create", &path)?;
    turn.lock().context("lock", &path)?;
    if let Some(subject) = app.find_current().await? {
        return Ok((subject, false));
    }
    if let Some(former) = app.displaced().await? {
        app.ui.note(&format!(
            "An unrelated directory has replaced the one that plan {id} protects, and gets a plan of its own. \
             The former one's checkpoints are in `retake plan log {id}`.",
            id = former.id
        ));
    }
    let (config, project) =
        (Config::load(config::find_project(&app.cwd))?, config::project_root(&app.cwd));
    let new = New { in_place: true, patterns, ..New::default() };
    let mut request = request_under(app, new, &config, &project).await?;
    request.base = base;
    request.metadata.extend(remembered(&config.rules));
    request
        .metadata
        .extend(project.to_str().map(|project| (PROJECT_KEY.to_owned(), project.to_owned())));
    Ok((app.subject(app.factory.create_plan(request).await?, true).await?, true))
}

pub(super) async fn checkpoint(app: &App<'_>, subject: &Subject, args: args::Checkpoint) -> Result {
    let options = options(&args);
    follow_config(app, subject, args.patterns).await?;
    let checkpoint = subject.plan.checkpoints().create_checkpoint(options).await?;
    app.ui.result(&wire::Checkpoint::from(&checkpoint), || {
        [vec![announce(&checkpoint)], plan::newly_uncovered(&subject.info, &checkpoint)]
            .concat()
            .join("\n")
    })
}

/// Adds `more` to the plan's rules. A plan that the short forms made lives long, so it also
/// follows edits to the config's patterns.
pub(crate) async fn follow_config(
    app: &App<'_>,
    Subject { plan, info, .. }: &Subject,
    more: Patterns,
) -> Result<()> {
    let former = info
        .metadata
        .get(CONFIGURED_RULES_KEY)
        .and_then(|text| serde_json::from_str::<Rules>(text).ok());
    let (mut rules, mut metadata) = (info.rules.clone(), BTreeMap::new());
    if let (Some(former), Some(project)) = (former, info.metadata.get(PROJECT_KEY)) {
        let config = Config::load(config::find_project(Path::new(project)))?;
        tell_of_new_resources(app, info, &config, Path::new(project)).await;
        let present = config.rules;
        rules.exclude.retain(|pattern| !former.exclude.contains(pattern));
        rules.include.retain(|pattern| !former.include.contains(pattern));
        metadata = remembered(&present);
        rules = with_patterns(present, Patterns { exclude: rules.exclude, include: rules.include });
    }
    let rules = with_patterns(rules, more);
    let retention = Remembered::news(info);
    if rules != info.rules || retention.is_some() {
        metadata.extend(retention.as_ref().map(Remembered::to_metadata));
        plan.set_rules(rules, metadata).await?;
    }
    Ok(())
}

/// A plan's resources are fixed, so one that the config has gained since is not saved.
async fn tell_of_new_resources(app: &App<'_>, plan: &PlanInfo, config: &Config, project: &Path) {
    for entry in &config.resources {
        let directory = config.project.as_deref().unwrap_or(project);
        let Ok(listed) = parse_resource(&entry.spec, directory).await else { continue };
        let name = entry.name.as_ref().unwrap_or(&listed.name);
        let is_it = |known: &Resource| match (listed.location.as_path(), known.location.as_path()) {
            (Some(path), Some(known)) if listed.resource_type.is_directory() => {
                path.starts_with(known)
            }
            // The directory around a database saves it only as a plain file.
            (Some(path), Some(known)) => path == known,
            // The plan has the address in full, so only its last part can be compared.
            _ => {
                let unnamed = Resource::new(known.resource_type.clone(), known.location.clone());
                known.resource_type == listed.resource_type
                    && (known.name == *name || unnamed.name == listed.name)
            }
        };
        if !plan.sandboxes.iter().any(|sandbox| is_it(&sandbox.resource)) {
            app.ui.note(&format!(
                "`{name}` is not covered: it came into the config after plan {id} was made. \
                 After `retake plan apply {id}`, the next checkpoint starts a plan that has it.",
                id = plan.id
            ));
        }
    }
}

fn remembered(configured: &Rules) -> BTreeMap<String, String> {
    BTreeMap::from([(CONFIGURED_RULES_KEY.to_owned(), json!(configured).to_string())])
}

fn options(args: &args::Checkpoint) -> CheckpointOptions {
    let mut options = CheckpointOptions::default();
    (options.label, options.metadata) = (args.label.clone(), args.meta.iter().cloned().collect());
    options
}

fn announce(checkpoint: &Checkpoint) -> String {
    let label = checkpoint
        .label
        .as_ref()
        .map(|label| format!(" {}", style::strong(retake_sandbox_core::text::escape(label))));
    let counts = checkpoint.counts.map(|counts| format!(" ({})", summary::counts(counts)));
    format!(
        "Saved checkpoint {}{}{}",
        style::id(&checkpoint.id),
        label.unwrap_or_default(),
        counts.unwrap_or_default()
    )
}

pub(super) async fn log(app: &App<'_>, subject: &Subject, args: args::Log) -> Result {
    let paths = app.paths(subject, &args.paths)?;
    let checkpoints = subject.plan.checkpoints().list(&paths).await?;
    let head = subject.info.head.as_ref();
    app.ui.result(&wire::Log::new(&subject.info, &checkpoints), || {
        match (checkpoints.is_empty(), paths.is_empty()) {
            (true, true) => "The plan has no checkpoints.".to_owned(),
            (true, false) => "No checkpoint changed those paths.".to_owned(),
            (false, true) => log::tree(&checkpoints, head),
            (false, false) => checkpoints
                .iter()
                .map(|checkpoint| log::line(checkpoint, head))
                .collect::<Vec<_>>()
                .join("\n"),
        }
    })
}
