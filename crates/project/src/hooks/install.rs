//! Putting the hook into an agent's settings, and taking it out.

use std::path::{Path, PathBuf};

use retake::{Checkpoint, CheckpointOptions, PlanInfo, Result};
use retake_sandbox_core::text;
use retake_wire as wire;

use super::{
    git_exclude::Exclusion,
    settings_location::{SettingsLocation, SharedSettings},
};
use crate::{
    agents::{
        Agent, SettingsFile,
        command::{self, HookCommands},
        find_obstacle,
    },
    context::ProjectContext,
    patterns::Patterns,
    replies::EncodedText,
};

/// What [`install`] has done.
pub struct Installed {
    /// The plan that the hook saves, as it was before `checkpoint`.
    pub plan: PlanInfo,
    /// The checkpoint that has the hook.
    pub checkpoint: Checkpoint,
    /// The files that have the hook.
    pub settings: EditedSettings,
    /// The directory that has the agent's folder.
    pub project: PathBuf,
    /// Whether the agent finds the settings when it is started below `project`.
    pub serves_subfolders: bool,
}

/// The settings files that [`install`] or [`uninstall`] has dealt with.
pub struct EditedSettings {
    /// The project's own file.
    pub path: PathBuf,
    /// From a linked worktree, the main checkout's file.
    pub main_checkout_path: Option<PathBuf>,
    /// Those of the two that had to be changed.
    pub changed: Vec<PathBuf>,
}

impl Installed {
    /// The JSON reply.
    pub fn reply(&self) -> wire::HookInstalled {
        let files = self.settings.reply();
        wire::HookInstalled {
            changed: files.changed,
            checkpoint_id: self.checkpoint.id.to_string(),
            main_checkout_settings: files.main_checkout_settings,
            main_checkout_settings_base64: files.main_checkout_settings_base64,
            plan_id: self.plan.id.to_string(),
            settings: files.settings,
            settings_base64: files.settings_base64,
        }
    }
}

impl EditedSettings {
    /// The JSON reply to [`uninstall`].
    pub fn reply(&self) -> wire::HookUninstalled {
        let own = EncodedText::new(&self.path);
        let main = self.main_checkout_path.as_ref().map(EncodedText::new);
        wire::HookUninstalled {
            changed: !self.changed.is_empty(),
            main_checkout_settings: main.as_ref().map(|main| main.text.clone()),
            main_checkout_settings_base64: main.and_then(|main| main.base64),
            settings: own.text,
            settings_base64: own.base64,
        }
    }
}

/// Adds the hook to the agent's settings in the current project, and takes a checkpoint. If that
/// fails, the settings are put back. With `require`, the hook blocks a step that it cannot save.
pub async fn install(context: &ProjectContext, agent: Agent, require: bool) -> Result<Installed> {
    let location = SettingsLocation::find(context, agent).await?;
    let mut files = SettingsFiles { own: location.own_file()?, main: None };
    files.own.set_hook(agent, &HookCommands::new(&context.binary, agent, require)?)?;
    let mut is_only_for_worktrees = false;
    if let Some(shared) = location.shared_from_linked_worktree() {
        let mut main = shared.main_file()?;
        is_only_for_worktrees = shared.is_only_for_worktrees() || !command::has_hook(main.text());
        // One checkout does not take `--require` away from the others.
        let others_require = serves_others(shared) && command::has_blocking_hook(main.text());
        main.set_hook(
            agent,
            &HookCommands::new(&context.binary, agent, require || others_require)?,
        )?;
        files.main = Some(main);
    }

    files.save()?;
    let exclusion = location.exclusion(&files.own.path);
    let saved = async {
        exclusion.iter().try_for_each(Exclusion::add)?;
        first_checkpoint(context, agent).await
    };
    let (plan, checkpoint) = match saved.await {
        Ok(saved) => saved,
        Err(error) => {
            files.iter().try_for_each(SettingsFile::restore)?;
            exclusion.iter().try_for_each(Exclusion::remove_if_unused)?;
            return Err(error);
        }
    };
    if let Some(shared) = &location.shared {
        shared.set_only_for_worktrees(is_only_for_worktrees)?;
    }

    warn_of_obstacles(context, agent, &files);
    if exclusion.is_some_and(|exclusion| exclusion.is_tracked()) {
        let path = text::path(&files.own.path);
        context.notify(&format!(
            "git tracks {path}, so `git add -A` takes the hook too. To keep it out, run \
             `git update-index --skip-worktree {}`.",
            text::shell_word(&files.own.path)
        ));
    }
    if let Some(shared) = &location.shared
        && agent == Agent::Codex
    {
        warn_of_worktrees_without_hook(context, &shared.worktrees_without_folder());
    }
    let serves_subfolders = location.serves_subfolders();
    let project = location.project;
    Ok(Installed { plan, checkpoint, settings: files.summary(), project, serves_subfolders })
}

/// In a large project this also starts the watcher.
async fn first_checkpoint(
    context: &ProjectContext,
    agent: Agent,
) -> Result<(PlanInfo, Checkpoint)> {
    let found =
        context.find_or_make_plan(Patterns::default(), CheckpointOptions::default()).await?;
    let mut options =
        CheckpointOptions::labelled(format!("the hook for {} is installed", agent.name()));
    options.automatic = true;
    let checkpoint = found.selected.plan.checkpoints().create_checkpoint(options).await?;
    Ok((found.selected.info, checkpoint))
}

fn warn_of_obstacles(context: &ProjectContext, agent: Agent, files: &SettingsFiles) {
    for file in files.iter() {
        if let Some(obstacle) = find_obstacle(file.text(), agent) {
            let path = text::path(&file.path);
            context
                .notify(&format!("The hook will not run until you take {obstacle} out of {path}."));
        }
    }
}

fn warn_of_worktrees_without_hook(context: &ProjectContext, worktrees: &[&Path]) {
    if !worktrees.is_empty() {
        let worktrees: Vec<String> = worktrees.iter().map(text::path).collect();
        context.notify(&format!(
            "The hook will not run in {} until you run `retake hook install codex` there.",
            worktrees.join(" or ")
        ));
    }
}

/// Takes the hook out of the agent's settings in the current project. The checkpoints stay.
pub async fn uninstall(context: &ProjectContext, agent: Agent) -> Result<EditedSettings> {
    let location = SettingsLocation::find(context, agent).await?;
    let mut files = SettingsFiles { own: location.own_file()?, main: None };
    files.own.remove_hook(agent)?;
    let mut kept_for_others = None;
    if let Some(shared) = location.shared_from_linked_worktree() {
        let mut main = shared.main_file()?;
        if !serves_others(shared) {
            main.remove_hook(agent)?;
            files.main = Some(main);
        } else if command::has_hook(main.text()) {
            kept_for_others = Some(main.path);
        }
    }

    files.save()?;
    location.exclusion(&files.own.path).iter().try_for_each(Exclusion::remove_if_unused)?;
    if let Some(shared) = &location.shared {
        if kept_for_others.is_none() {
            shared.set_only_for_worktrees(false)?;
        }
        if agent == Agent::Codex && shared.is_main_file() && files.own.is_changed() {
            warn_of_worktrees_without_hook(context, &shared.worktrees_with_hook());
        }
    }

    // Codex reads the main checkout's file only from a worktree that has a `.codex` folder.
    let reads_main_file =
        agent != Agent::Codex || files.own.path.parent().is_some_and(Path::is_dir);
    if let Some(path) = kept_for_others
        && reads_main_file
    {
        context.notify(&format!(
            "{} still runs the hook here from {}, where it stays for the other checkouts. \
             `retake hook uninstall` in the main checkout removes it.",
            agent.name(),
            text::path(path)
        ));
    }
    Ok(files.summary())
}

/// Whether a hook in the main checkout's file is there for any checkout but the current one.
fn serves_others(shared: &SharedSettings) -> bool {
    !shared.is_only_for_worktrees() || !shared.worktrees_with_hook().is_empty()
}

/// The settings that one command edits.
struct SettingsFiles {
    own: SettingsFile,
    /// The main checkout's, from a linked worktree.
    main: Option<SettingsFile>,
}

impl SettingsFiles {
    fn iter(&self) -> impl Iterator<Item = &SettingsFile> {
        std::iter::once(&self.own).chain(&self.main)
    }

    /// Writes both or neither.
    fn save(&self) -> Result<()> {
        self.own.save()?;
        if let Some(main) = &self.main
            && let Err(error) = main.save()
        {
            self.own.restore()?;
            return Err(error);
        }
        Ok(())
    }

    fn summary(&self) -> EditedSettings {
        let changed = self.iter().filter(|file| file.is_changed());
        EditedSettings {
            path: self.own.path.clone(),
            main_checkout_path: self.main.as_ref().map(|main| main.path.clone()),
            changed: changed.map(|file| file.path.clone()).collect(),
        }
    }
}
