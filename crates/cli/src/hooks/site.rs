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

use super::{
    Agent, checkouts::Checkouts, command, event::resolve_symlinks, settings_file::SettingsFile,
};
use crate::{app::App, config, failure};

pub(super) struct Site {
    agent: Agent,
    /// The directory that has the agent's folder.
    pub(super) project: PathBuf,
    /// Present if the agent reads this project's settings across the checkouts of its repository.
    pub(super) sharing: Option<Sharing>,
}

pub(super) struct Sharing {
    checkouts: Checkouts,
    /// The settings file, from the top of a checkout.
    settings: PathBuf,
}

impl Site {
    pub(super) async fn find(app: &App<'_>, agent: Agent) -> failure::Result<Self> {
        let subject = app.find_current().await?;
        let nearest = config::project_root(&app.cwd);
        let mut project =
            subject.as_ref().and_then(|subject| subject.project()).unwrap_or(nearest.clone());
        // A plan saves the worktrees inside its project, but to an agent each is a project itself.
        if let Some(checkouts) = Checkouts::around(&app.cwd)
            && checkouts.is_in_linked()
            && !project.starts_with(&checkouts.current)
        {
            project = nearest;
        }
        // A sandbox may be a worktree, and its original must not be written.
        let is_in_sandbox = subject.is_some_and(|subject| !subject.info.in_place);
        let sharing = if is_in_sandbox { None } else { Sharing::find(agent, &project) };
        Ok(Self { agent, project, sharing })
    }

    pub(super) fn own_file(&self) -> Result<SettingsFile> {
        SettingsFile::read(self.project.join(self.agent.settings_file()))
    }

    /// Whether the agent finds the settings when it is started below the project's top.
    pub(super) fn serves_subfolders(&self) -> bool {
        match self.agent {
            Agent::Claude => self.sharing.is_some(),
            Agent::Codex => self.project.ancestors().any(|above| above.join(".git").exists()),
            Agent::Gemini | Agent::Cursor => false,
        }
    }
}

impl Sharing {
    fn find(agent: Agent, project: &Path) -> Option<Self> {
        let checkouts = Checkouts::around(project)?;
        let inside = project.strip_prefix(&checkouts.current).ok()?;
        let is_shared = match agent {
            Agent::Claude => project == checkouts.current,
            Agent::Codex => true,
            Agent::Gemini | Agent::Cursor => false,
        };
        let settings = inside.join(agent.settings_file());
        is_shared.then_some(Self { checkouts, settings })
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

    pub(super) fn set_only_for_worktrees(&self, is_so: bool) -> Result<()> {
        let marker = self.marker();
        if is_so == self.is_only_for_worktrees() {
            Ok(())
        } else if is_so {
            fs::write(&marker, "").context("write", &marker)
        } else {
            match fs::remove_file(&marker) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.context("remove", &marker),
            }
        }
    }

    /// It is not in the settings, since those may be shared, and Codex refuses unknown keys.
    fn marker(&self) -> PathBuf {
        let settings = self.settings.to_string_lossy().replace('/', "%");
        self.checkouts.common_directory.join(format!("retake-hook-for-worktrees-{settings}"))
    }
}
