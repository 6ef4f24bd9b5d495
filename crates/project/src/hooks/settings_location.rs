//! Which files an agent reads its hooks from, for the project of the current directory.
//!
//! In a linked worktree, Codex reads only the main checkout's file, and only if the worktree has a
//! `.codex` too. Claude Code reads the worktree's file only if it was started at its top, and the
//! main checkout's always. So the hook goes into both.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use retake::Result;
use retake_sandbox_core::IoContext;

use super::{checkouts::Checkouts, git_exclude::Exclusion};
use crate::{
    agents::{Agent, SettingsFile, command},
    context::ProjectContext,
    root::{project_root, resolve_symlinks},
    selected::SelectedPlan,
};

/// Where one agent's settings for one project are.
pub(super) struct SettingsLocation {
    agent: Agent,
    /// The directory that has the agent's folder.
    pub(super) project: PathBuf,
    /// Present if the agent reads this project's settings across the checkouts of its repository.
    pub(super) shared: Option<SharedSettings>,
    is_in_sandbox: bool,
}

/// Settings in a repository's main checkout, which an agent reads from linked worktrees too.
pub(super) struct SharedSettings {
    checkouts: Checkouts,
    /// The settings file, from the top of a checkout.
    settings: PathBuf,
}

impl SettingsLocation {
    pub(super) async fn find(context: &ProjectContext, agent: Agent) -> Result<Self> {
        let current = context.find_current_plan().await?;
        let nearest = project_root(&context.cwd);
        let mut project =
            current.as_ref().and_then(SelectedPlan::project).unwrap_or(&nearest).to_owned();
        // A plan saves the worktrees inside its project, but to an agent each is a project itself.
        if let Some(checkouts) = Checkouts::around(&context.cwd)
            && checkouts.is_in_linked()
            && !project.starts_with(&checkouts.current)
        {
            project = nearest;
        }
        // A sandbox may be a worktree, and its original must not be written.
        let is_in_sandbox = current.is_some_and(|current| !current.info.in_place);
        let shared = if is_in_sandbox { None } else { SharedSettings::find(agent, &project) };
        Ok(Self { agent, project, shared, is_in_sandbox })
    }

    /// The shared settings, if they are in another file than the project's own.
    pub(super) fn shared_from_linked_worktree(&self) -> Option<&SharedSettings> {
        self.shared.as_ref().filter(|shared| !shared.is_main_file())
    }

    /// What keeps the `settings` out of git. A sandbox that is a worktree has its original's patterns,
    /// which must not be written.
    pub(super) fn exclusion(&self, settings: &Path) -> Option<Exclusion> {
        if self.is_in_sandbox && self.project.join(".git").is_file() {
            return None;
        }
        Exclusion::of(self.agent, settings)
    }

    pub(super) fn own_file(&self) -> Result<SettingsFile> {
        SettingsFile::read(self.project.join(self.agent.settings_file()))
    }

    /// Whether the agent finds the settings when it is started below the project's top.
    pub(super) fn serves_subfolders(&self) -> bool {
        match self.agent {
            Agent::Claude => self.shared.is_some(),
            Agent::Copilot => self.project.join(".git").exists(),
            Agent::Codex | Agent::Opencode => {
                self.project.ancestors().any(|above| above.join(".git").exists())
            }
            Agent::Gemini | Agent::Cursor => false,
        }
    }
}

impl SharedSettings {
    fn find(agent: Agent, project: &Path) -> Option<Self> {
        let checkouts = Checkouts::around(project)?;
        let inside = project.strip_prefix(&checkouts.current).ok()?;
        let is_shared = match agent {
            Agent::Claude => project == checkouts.current,
            Agent::Codex => true,
            _ => false,
        };
        let settings = inside.join(agent.settings_file());
        if is_shared { Some(Self { checkouts, settings }) } else { None }
    }

    /// Whether the current checkout's settings are the main checkout's, if only through a symlink.
    pub(super) fn is_main_file(&self) -> bool {
        let file_of = |checkout: &Path| resolve_symlinks(&checkout.join(&self.settings));
        file_of(&self.checkouts.current) == file_of(&self.checkouts.main)
    }

    pub(super) fn main_file(&self) -> Result<SettingsFile> {
        SettingsFile::read(self.checkouts.main.join(&self.settings))
    }

    /// The linked worktrees, but for the current one, in which the hook was installed.
    pub(super) fn worktrees_with_hook(&self) -> Vec<&Path> {
        // Settings that cannot be read run no hook.
        let has_hook = |worktree: &&Path| {
            SettingsFile::read(worktree.join(&self.settings))
                .is_ok_and(|file| command::has_hook(file.text()))
        };
        self.other_worktrees().filter(has_hook).collect()
    }

    /// The linked worktrees, but for the current one, that lack the agent's folder.
    pub(super) fn worktrees_without_folder(&self) -> Vec<&Path> {
        let folder = self.settings.parent().unwrap_or(&self.settings);
        self.other_worktrees().filter(|worktree| !worktree.join(folder).is_dir()).collect()
    }

    fn other_worktrees(&self) -> impl Iterator<Item = &Path> {
        let linked = self.checkouts.linked.iter().map(PathBuf::as_path);
        linked.filter(|worktree| *worktree != self.checkouts.current)
    }

    /// Whether the main checkout has the hook only on behalf of linked worktrees.
    pub(super) fn is_only_for_worktrees(&self) -> bool {
        self.marker().exists()
    }

    pub(super) fn set_only_for_worktrees(&self, is_only_for_worktrees: bool) -> Result<()> {
        let marker = self.marker();
        if is_only_for_worktrees == self.is_only_for_worktrees() {
            Ok(())
        } else if is_only_for_worktrees {
            fs::write(&marker, "").context("write", &marker)
        } else {
            match fs::remove_file(&marker) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.context("remove", &marker),
            }
        }
    }

    /// The empty file whose presence records [`Self::is_only_for_worktrees`]. That is not kept in the
    /// settings, since those may be shared with a team, and Codex refuses unknown keys.
    fn marker(&self) -> PathBuf {
        let settings = self.settings.to_string_lossy().replace('/', "%");
        self.checkouts.common_directory.join(format!("retake-hook-for-worktrees-{settings}"))
    }
}
