//! What every command has at hand.

use std::{
    env,
    path::{Path, PathBuf},
};

use retake::{
    Error, ErrorKind, Plan, PlanInfo, ResourcePath, ResourceType, SandboxFactory, SandboxInfo,
    SandboxStrategy,
};
use retake_sandbox_core::{IoContext, text};

use crate::{args, config, failure::Result, hooks, output::Ui, paths, signals};

/// The plan metadata that holds the directory which the short forms made the plan for.
pub(crate) const PROJECT_KEY: &str = "project";

/// Makes this program a keeper. Its role and a path follow.
pub(crate) const KEEPER_ARGUMENT: &str = "--keeper";

/// The name under which plans record the limits that config gives them.
pub(crate) const PROGRAM: &str = "retake";

pub(crate) struct App<'a> {
    pub(crate) ui: &'a Ui,
    pub(crate) factory: SandboxFactory,
    pub(crate) cwd: PathBuf,
    pub(crate) yes: bool,
}

/// The plan that a command acts on.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) plan: Plan,
    /// As it was before the command.
    pub(crate) info: PlanInfo,
    /// Whether a short form found it, so that hints can be short forms too.
    pub(crate) short: bool,
}

impl Subject {
    /// The same plan, limited to writing what the user has `seen`.
    pub(crate) fn as_confirmed(&self, seen: impl Into<retake::Confirmation>) -> Self {
        Self { plan: self.plan.as_confirmed(seen), ..self.clone() }
    }

    /// The types of the plan's resources that are held by an open transaction.
    pub(crate) fn transactions(&self) -> Vec<&retake::ResourceType> {
        let sandboxes = self.info.sandboxes.iter();
        let held = sandboxes
            .filter(|sandbox| sandbox.strategy == retake::SandboxStrategy::TransactionRollback);
        held.map(|sandbox| &sandbox.resource.resource_type).collect()
    }

    /// The directory that the short forms made the plan for.
    pub(crate) fn project(&self) -> Option<PathBuf> {
        self.info.metadata.get(PROJECT_KEY).map(PathBuf::from)
    }

    /// Whether the current plan saves `place`. In its commands, sandboxes lie where the originals do.
    pub(crate) fn covers(&self, place: &Path) -> bool {
        let sandboxes = self.info.sandboxes.iter();
        let originals = sandboxes.clone().map(|sandbox| &sandbox.resource.location);
        let originals = originals.filter(|_| env::var_os("RETAKE_PLAN").is_some());
        let locations = sandboxes.map(|sandbox| &sandbox.location).chain(originals);
        let mut roots = locations.filter_map(|location| location.as_path());
        roots.any(|root| place.starts_with(root))
            || self.project().is_some_and(|project| place.starts_with(project) && place.is_dir())
    }

    /// The command line that does `verb` to this plan.
    pub(crate) fn command(&self, verb: &str) -> String {
        if self.short {
            format!("retake {verb}")
        } else {
            format!("retake plan {verb} {}", self.info.id)
        }
    }
}

impl<'a> App<'a> {
    pub(crate) async fn open(ui: &'a Ui, yes: bool, rehash: bool) -> Result<Self> {
        let (progress, notices) = (ui.clone(), ui.clone());
        let factory = SandboxFactory::builder(SandboxFactory::default_home()?)
            .on_progress(move |report| progress.advance(report))
            .on_notice(move |notice| notices.note(notice))
            .keeper(vec![
                env::current_exe().context("find", "this program")?.into(),
                KEEPER_ARGUMENT.into(),
            ])
            .program(PROGRAM)
            .policy(config::policy_of)
            .rehash(rehash);
        let factory = hooks::settings_files().fold(factory, |factory, file| {
            hooks::STICKY.iter().fold(factory, |factory, words| factory.sticky(file, words))
        });
        // The command that is to be undone may have removed the directory that we are in.
        let former = |error| {
            env::var_os("PWD").map(PathBuf::from).filter(|path| path.is_absolute()).ok_or(error)
        };
        let cwd = env::current_dir().or_else(former).context("find", "the current directory")?;
        let factory = factory.open().await?;
        let (stopped, teller) = (factory.clone(), ui.clone());
        signals::on_stop(move || {
            let is_writing = stopped.interrupt();
            teller.settle();
            if is_writing {
                teller.note("Stopping. A second Ctrl-C leaves the tidying up to the next command.");
            }
            is_writing
        })
        .context("handle signals for", "retake")?;
        Ok(Self { ui, factory, cwd, yes })
    }

    pub(crate) async fn subject(&self, plan: Plan, short: bool) -> Result<Subject> {
        Ok(Subject { info: plan.info().await?, plan, short })
    }

    pub(crate) async fn named(&self, plan: &str) -> Result<Subject> {
        self.subject(self.factory.plan(plan).await?, false).await
    }

    /// The plan of the short forms: `$RETAKE_PLAN`, or else the newest of the open plans
    /// whose work happens nearest above the current directory.
    pub(crate) async fn find_current(&self) -> Result<Option<Subject>> {
        if let Some(plan) = env::var_os("RETAKE_PLAN").filter(|plan| !plan.is_empty()) {
            let plan = self
                .factory
                .plan(plan.to_string_lossy())
                .await
                .map_err(|error| error.with_context("RETAKE_PLAN"))?;
            return Ok(Some(self.subject(plan, true).await?));
        }
        self.find_at(&self.cwd).await
    }

    /// The open plans whose work happens at or above `place`: the nearest first, and of those the
    /// newest. Each comes with the depth of that directory.
    async fn plans_at(&self, place: &Path) -> Result<Vec<(usize, PlanInfo)>> {
        let mut found = Vec::new();
        for plan in self.factory.open_plans().await?.into_iter().rev() {
            // Only the program that has its backend can work on it.
            let is_custom = |sandbox: &SandboxInfo| {
                matches!(sandbox.resource.resource_type, ResourceType::Custom(_))
                    || matches!(sandbox.strategy, SandboxStrategy::Custom(_))
            };
            if plan.sandboxes.iter().any(is_custom) {
                continue;
            }
            let project = plan.metadata.get(PROJECT_KEY).map(Path::new);
            let protected =
                plan.sandboxes.iter().filter(|sandbox| sandbox.strategy != SandboxStrategy::None);
            let roots = protected.filter_map(|sandbox| sandbox.location.as_path()).chain(project);
            // A checkpoint of the home does not make it the project of all that lies in it.
            let is_too_vast =
                |root: &Path| project.is_some() && root != place && config::is_vast(root);
            let roots = roots.filter(|root| place.starts_with(root) && !is_too_vast(root));
            if let Some(depth) = roots.map(|root| root.components().count()).max() {
                found.push((depth, plan));
            }
        }
        found.sort_by_key(|(depth, _)| std::cmp::Reverse(*depth));
        Ok(found)
    }

    /// The first of those whose directory is still its own, or else one whose directory has moved here.
    pub(crate) async fn find_at(&self, place: &Path) -> Result<Option<Subject>> {
        let mut chosen: Option<(usize, Subject)> = None;
        for (depth, plan) in self.plans_at(place).await? {
            if chosen.as_ref().is_some_and(|(nearest, _)| depth < *nearest) {
                break;
            }
            let subject = self.subject(self.factory.plan(&plan.id).await?, true).await?;
            if subject.info.is_displaced {
                continue;
            }
            let Some((_, newest)) = &chosen else {
                chosen = Some((depth, subject));
                continue;
            };
            self.ui.note(&format!(
                "Using plan {}, the newest that is open here. Earlier checkpoints are in `retake plan log {}`.",
                newest.info.id, plan.id
            ));
            break;
        }
        if let Some((_, subject)) = chosen {
            return Ok(Some(subject));
        }
        match self.factory.follow_move(place).await? {
            Some(plan) => Ok(Some(self.subject(plan, true).await?)),
            None => Ok(None),
        }
    }

    /// The plan that worked here until something unrelated took its place, if `find_at` finds none.
    pub(crate) async fn displaced(&self) -> Result<Option<PlanInfo>> {
        Ok(self.plans_at(&self.cwd).await?.into_iter().next().map(|(_, plan)| plan))
    }

    pub(crate) async fn current(&self) -> Result<Subject> {
        if let Some(subject) = self.find_current().await? {
            return Ok(subject);
        }
        // It refuses to save or write here, and says why.
        if let Some(plan) = self.displaced().await? {
            return self.subject(self.factory.plan(&plan.id).await?, true).await;
        }
        let message = format!("no checkpoint covers {}", text::path(&self.cwd));
        let mut hint =
            "`retake checkpoint` makes the first. For a sandbox's plan, use `retake plan ...`."
                .to_owned();
        // A move to another filesystem leaves nothing to follow it by.
        let plans = self.factory.open_plans().await?;
        let homeless = plans.iter().rev().find_map(|plan| {
            let project =
                plan.metadata.get(PROJECT_KEY).filter(|path| !Path::new(path).exists())?;
            Some((&plan.id, text::path(project)))
        });
        if let Some((id, former)) = homeless {
            hint.push_str(&format!(
                " If this was moved from {former}, move it back to go on with its history, \
                 which `retake plan log {id}` shows."
            ));
        }
        Err(Error::new(ErrorKind::NotFound, message).with_hint(hint).into())
    }

    pub(crate) fn paths(
        &self,
        subject: &Subject,
        paths: &args::Paths,
    ) -> Result<Vec<ResourcePath>> {
        Ok(paths::resolve(&subject.info, &self.cwd, &paths.paths)?)
    }
}
