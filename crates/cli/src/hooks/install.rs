//! `hook install` and `hook uninstall`.

use std::path::Path;

use retake::{Checkpoint, CheckpointOptions, PlanInfo};
use retake_sandbox_core::text;
use serde_json::{Value, json};

use super::{
    Agent,
    command::{self, Commands},
    settings,
    settings_file::SettingsFile,
    site::{Sharing, Site},
};
use crate::{
    app::App,
    args::Patterns,
    commands::checkpoint::current_or_first,
    failure::Result,
    output::{plan, style},
    wire,
};

pub(crate) async fn install(app: &App<'_>, agent: Agent, require: bool) -> Result {
    let site = Site::find(app, agent).await?;
    let mut files = Files { own: site.own_file()?, main: None };
    files.own.edit(agent, Some(&Commands::new(agent, require)?))?;
    let mut is_only_for_worktrees = false;
    if let Some(sharing) = site.sharing.as_ref().filter(|sharing| !sharing.is_main_file()) {
        let mut main = sharing.main_file()?;
        is_only_for_worktrees = sharing.is_only_for_worktrees() || !command::has_hook(main.text());
        // One checkout does not take `--require` from the others.
        let others_require = serves_others(sharing) && command::has_blocking_hook(main.text());
        main.edit(agent, Some(&Commands::new(agent, require || others_require)?))?;
        files.main = Some(main);
    }

    files.save()?;
    let (checkpoint, info) = match first_checkpoint(app, agent).await {
        Ok(saved) => saved,
        Err(failure) => {
            files.iter().try_for_each(SettingsFile::restore)?;
            return Err(failure);
        }
    };
    if let Some(sharing) = &site.sharing {
        sharing.set_only_for_worktrees(is_only_for_worktrees)?;
    }

    tell_where_it_will_not_run(app, agent, &site, &files);
    let object = files.report(json!({"plan_id": info.id, "checkpoint_id": checkpoint.id}));
    app.ui.result(&object, || {
        let name = agent.name();
        let state = if files.is_changed() { "is now" } else { "was already" };
        let path = text::path(&files.own.path);
        let mut lines = vec![
            plan::brief(&info),
            format!("The hook for {name} {state} in {path}. {}", agent.next_step()),
        ];
        if let Some(main) = &files.main {
            lines.push(format!(
                "In a linked worktree {name} reads the main checkout's settings, so the hook is in {} too, and also runs there.",
                text::path(&main.path)
            ));
        }
        if !site.serves_subfolders() {
            lines.push(format!(
                "Start {name} in {}, since it does not look for these settings from a subfolder.",
                text::path(&site.project)
            ));
        }
        lines.push(format!(
            "{} shows its steps, and {} takes one back.",
            style::hint("retake log"),
            style::hint("retake revert CHECKPOINT"),
        ));
        lines.join("\n")
    })
}

/// In a large project this also starts the watcher.
async fn first_checkpoint(app: &App<'_>, agent: Agent) -> Result<(Checkpoint, PlanInfo)> {
    let (subject, _) =
        current_or_first(app, Patterns::default(), CheckpointOptions::default()).await?;
    let mut options =
        CheckpointOptions::labelled(format!("the hook for {} is installed", agent.name()));
    options.automatic = true;
    Ok((subject.plan.checkpoints().create_checkpoint(options).await?, subject.info))
}

fn tell_where_it_will_not_run(app: &App<'_>, agent: Agent, site: &Site, files: &Files) {
    for file in files.iter() {
        if let Some(obstacle) = settings::obstacle(file.text(), agent) {
            let path = text::path(&file.path);
            app.ui.note(&format!("The hook will not run until you take {obstacle} out of {path}."));
        }
    }
    if let Some(sharing) = &site.sharing
        && agent == Agent::Codex
    {
        tell_of_worktrees_without_hook(app, &sharing.worktrees_without_folder());
    }
}

fn tell_of_worktrees_without_hook(app: &App<'_>, worktrees: &[&Path]) {
    if !worktrees.is_empty() {
        let worktrees: Vec<String> = worktrees.iter().map(text::path).collect();
        app.ui.note(&format!(
            "The hook will not run in {} until you run `retake hook install codex` there.",
            worktrees.join(" or ")
        ));
    }
}

pub(crate) async fn uninstall(app: &App<'_>, agent: Agent) -> Result {
    let site = Site::find(app, agent).await?;
    let mut files = Files { own: site.own_file()?, main: None };
    files.own.edit(agent, None)?;
    let mut kept = None;
    if let Some(sharing) = site.sharing.as_ref().filter(|sharing| !sharing.is_main_file()) {
        let mut main = sharing.main_file()?;
        if !serves_others(sharing) {
            main.edit(agent, None)?;
            files.main = Some(main);
        } else if command::has_hook(main.text()) {
            kept = Some(main.path);
        }
    }

    files.save()?;
    if let Some(sharing) = &site.sharing {
        if kept.is_none() {
            sharing.set_only_for_worktrees(false)?;
        }
        if agent == Agent::Codex && sharing.is_main_file() && files.is_changed() {
            tell_of_worktrees_without_hook(app, &sharing.worktrees_with_hook());
        }
    }

    let name = agent.name();
    let has_folder = files.own.path.parent().is_some_and(Path::is_dir);
    if let Some(path) = kept
        && (agent != Agent::Codex || has_folder)
    {
        app.ui.note(&format!(
            "{name} still runs the hook here from {}, where it stays for the other checkouts. \
             `retake hook uninstall` in the main checkout removes it.",
            text::path(path)
        ));
    }
    app.ui.result(&files.report(json!({})), || {
        let changed = files.iter().filter(|file| file.is_changed());
        let paths: Vec<String> = changed.map(|file| text::path(&file.path)).collect();
        if paths.is_empty() {
            format!("There is no hook for {name} in {}.", text::path(&files.own.path))
        } else {
            let paths = paths.join(" and ");
            format!("Removed the hook for {name} from {paths}. The checkpoints stay.")
        }
    })
}

/// Whether a hook in the main checkout's file is there for any checkout but the current one.
fn serves_others(sharing: &Sharing) -> bool {
    !sharing.is_only_for_worktrees() || !sharing.worktrees_with_hook().is_empty()
}

/// The settings that one command edits.
struct Files {
    own: SettingsFile,
    /// The main checkout's, from a linked worktree.
    main: Option<SettingsFile>,
}

impl Files {
    fn iter(&self) -> impl Iterator<Item = &SettingsFile> {
        std::iter::once(&self.own).chain(&self.main)
    }

    fn is_changed(&self) -> bool {
        self.iter().any(SettingsFile::is_changed)
    }

    /// Writes both or neither.
    fn save(&self) -> retake::Result<()> {
        self.own.save()?;
        if let Some(main) = &self.main
            && let Err(error) = main.save()
        {
            self.own.restore()?;
            return Err(error);
        }
        Ok(())
    }

    fn report(&self, mut object: Value) -> Value {
        object["changed"] = self.is_changed().into();
        if let Some(main) = &self.main {
            object = wire::with(object, "main_checkout_settings", &main.path);
        }
        wire::with(object, "settings", &self.own.path)
    }
}
