//! What every handle of one factory shares.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use retake_confine::{Cover, probe_namespaces};
use retake_sandbox_core::{
    Error, ErrorKind, PlanId, PlanStatus, ProtectedFile, Resource, Result, text,
};
use retake_store::Store;

use crate::{
    blocking::blocking_short,
    catalog::{Catalog, Limits, PlanRecord},
    home::{Lock, Owner},
    info::PlanInfo,
    model::{CheckpointedSandbox, Policy},
    registry::Registry,
};

/// A command's descendants inherit this variable, by which they are found even after they have
/// detached. It has the plan's id, a dash, and a number that tells the command from others.
pub(crate) const MARKER_VARIABLE: &str = "RETAKE_COMMAND_ID";

pub(crate) type PolicyCallback = Arc<dyn Fn(&PlanInfo) -> Result<Policy> + Send + Sync>;

pub(crate) struct Context {
    pub(crate) store: Arc<Store>,
    pub(crate) catalog: Catalog,
    pub(crate) registry: Registry,
    pub(crate) policy: Option<PolicyCallback>,
    /// The name of the program that `policy` belongs to.
    pub(crate) program: String,
    /// What every plan that this factory works on is to protect.
    pub(crate) protected_files: Vec<ProtectedFile>,
    /// The user whose store it is, if this process is root and that is someone else.
    pub(crate) other_owner: Option<Owner>,
    /// The command that starts a keeper.
    pub(crate) keeper: Option<Vec<OsString>>,
    /// The originals that are hidden from this process, because a plan's command started it.
    pub(crate) covers: Vec<Cover>,
    /// Whether a plan's command started it, with originals hidden or not.
    pub(crate) is_nested: bool,
    /// The value of [`MARKER_VARIABLE`] that it was started with.
    pub(crate) marker: Option<String>,
    /// The plan whose strict command started it.
    pub(crate) strict_plan: Option<String>,
    /// Whether a probe has found that commands can have namespaces.
    pub(crate) has_namespaces: AtomicBool,
}

impl Context {
    pub(crate) fn home(&self) -> &Path {
        self.store.home()
    }

    /// Holds the state directories of a plan's sandboxes.
    pub(crate) fn plan_directory(&self, plan: &PlanId) -> PathBuf {
        self.home().join("plans").join(plan.as_str())
    }

    /// Has a note for each remote that the plan was pushed to. It stays when the plan is closed.
    pub(crate) fn pushes_directory(&self, plan: &PlanId) -> PathBuf {
        self.home().join("pushes").join(plan.as_str())
    }

    /// Whether one of this plan's commands started this process, with the plan's mounts.
    pub(crate) fn is_inside(&self, plan: &PlanId) -> bool {
        self.covers.iter().any(|cover| cover.plan == plan.as_str())
    }

    /// Whether one of this plan's commands started this process, even if the plan has no mounts.
    pub(crate) fn is_started_by(&self, plan: &PlanId) -> bool {
        let of_marker = self.marker.as_deref().and_then(|marker| marker.rsplit_once('-'));
        self.is_inside(plan) || of_marker.is_some_and(|(id, _)| id == plan.as_str())
    }

    /// Fails if a sandbox stands where `resource` seems to be.
    pub(crate) fn require_visible(&self, resource: &Resource) -> Result<()> {
        if let Some(cover) = self.covers.iter().find(|cover| cover.is_capture())
            && (resource.is_outside() || resource.location.as_path().is_some())
        {
            return Err(hidden_error(Path::new(resource.location.as_os_str()), &cover.plan));
        }
        let Some(path) = resource.location.as_path() else { return Ok(()) };
        let cover = self
            .covers
            .iter()
            .find(|cover| path.starts_with(&cover.path) || cover.path.starts_with(path));
        match cover {
            Some(cover) => Err(hidden_error(&cover.path, &cover.plan)),
            None => Ok(()),
        }
    }

    /// Whether no sandbox hides any of the plan's originals from this process.
    pub(crate) fn can_see_originals(&self, plan: &PlanRecord) -> bool {
        plan.sandboxes.iter().all(|entry| self.require_visible(&entry.record.resource).is_ok())
    }

    /// Describes `plan`, whose latest checkpoint holds `saved`.
    pub(crate) fn info(
        &self,
        plan: PlanRecord,
        status: PlanStatus,
        saved: &[CheckpointedSandbox],
    ) -> PlanInfo {
        let is_inside = self.is_inside(&plan.id);
        PlanInfo::of(plan, status, saved, is_inside)
    }

    /// A strict command may work only on its own plan. This fails inside one, unless `plan` is that
    /// plan. `None` stands for a new plan.
    pub(crate) fn require_allowed_plan(&self, plan: Option<&PlanId>) -> Result<()> {
        let Some(only) = &self.strict_plan else { return Ok(()) };
        if plan.is_some_and(|plan| plan.as_str() == only) {
            return Ok(());
        }
        let message = format!("a strict command of plan {only} can work on no other plan");
        Err(Error::new(ErrorKind::Unsupported, message)
            .with_hint("Leave that command, and do this from outside."))
    }

    /// Fails if commands cannot have namespaces. The probe forks, which is slow in a large program, so
    /// its success is remembered. If namespaces are forbidden later, a command fails to start.
    pub(crate) fn require_namespaces(&self) -> Result<()> {
        if !self.has_namespaces.load(Ordering::Relaxed) {
            probe_namespaces()?;
            self.has_namespaces.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Tells the user of something that they did not ask about.
    pub(crate) fn notice(&self, sentence: &str) {
        self.store.notice(sentence);
    }

    /// Keeps content from being collected. It is taken before any other lock, and never twice.
    pub(crate) async fn lease(&self) -> Result<Lock> {
        Lock::lease(self.home()).await
    }

    /// The policy for `plan`. The limits that one program gives a plan are recorded in it, and
    /// hold for every other program too.
    pub(crate) async fn policy(&self, plan: &mut PlanRecord) -> Result<Policy> {
        let asked = match self.policy.clone() {
            Some(callback) => {
                let status = plan.status.unwrap_or(PlanStatus::Errored);
                let info = self.info(plan.clone(), status, &[]);
                blocking_short(move || Ok(callback(&info))).await?
            }
            None => Ok(Policy::default()),
        };
        let policy = match asked {
            Ok(policy) => policy,
            // A wrong policy must not keep a plan from being saved or rolled back.
            Err(error) => {
                self.notice(&format!(
                    "Plan {} is not watched, and keeps all its checkpoints: {}.",
                    plan.id,
                    error.describe()
                ));
                plan.limits.get_or_insert_with(|| Limits::of(&Policy::CAUTIOUS, &self.program));
                return Ok(Policy::CAUTIOUS);
            }
        };
        // Root's config is not that of the user whose plan it is.
        let may_set = self.policy.is_some()
            && self.other_owner.is_none()
            && plan.limits.as_ref().is_none_or(|limits| limits.set_by == self.program);
        if !may_set {
            return Ok(match &plan.limits {
                Some(limits) => limits.raise(policy),
                None => policy,
            });
        }
        let limits = Limits::of(&policy, &self.program);
        if plan.limits.as_ref() != Some(&limits) {
            self.catalog
                .set_field(&plan.id, "protected_files", plan.protected_files.clone())
                .await?;
            self.catalog.set_field(&plan.id, "limits", limits.clone()).await?;
            plan.limits = Some(limits);
        }
        Ok(policy)
    }

    /// Gives what this process has made in another user's store to that user. The work before it
    /// stands, so a failure here is only a notice.
    pub(crate) async fn hand_back(&self) {
        let Some(owner) = self.other_owner else { return };
        let home = self.home().to_owned();
        if let Err(error) = blocking_short(move || owner.hand_back(&home)).await {
            self.notice(&format!("Root keeps part of another user's store: {}.", error.describe()));
        }
    }
}

/// The error for a `path` that a sandbox of `plan` hides from this process.
pub(crate) fn hidden_error(path: &Path, plan: &str) -> Error {
    let message =
        format!("{} is hidden here: this runs inside a command of plan {plan}", text::path(path));
    Error::new(ErrorKind::Unsupported, message)
        .with_path(path)
        .with_hint("Leave that command, and do this from outside.")
}
