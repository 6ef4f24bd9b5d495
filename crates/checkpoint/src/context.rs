//! What every handle of one factory shares.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_confine::Cover;
use retake_sandbox_core::{Error, ErrorKind, PlanId, PlanStatus, ProtectedFile, Resource, Result};
use retake_store::{Store, as_operation, joined};

use crate::{
    PlanInfo, Policy,
    brief::briefly,
    catalog::{Catalog, Limits, PlanRecord},
    confinement::hidden_error,
    lock::Lock,
    ownership::Owner,
    registry::Registry,
};

pub(crate) type PolicyCallback = Arc<dyn Fn(&PlanInfo) -> Result<Policy> + Send + Sync>;

pub(crate) struct Context {
    pub(crate) store: Arc<Store>,
    pub(crate) catalog: Catalog,
    pub(crate) registry: Registry,
    pub(crate) policy: Option<PolicyCallback>,
    /// Whose policy that is.
    pub(crate) program: String,
    /// What every plan that this factory works on is to protect.
    pub(crate) protected_files: Vec<ProtectedFile>,
    /// The user whose store it is, if this process is root and that is someone else.
    pub(crate) host: Option<Owner>,
    /// The command that starts a keeper.
    pub(crate) keeper: Option<Vec<OsString>>,
    /// The originals that are hidden from this process, because a plan's command started it.
    pub(crate) covers: Vec<Cover>,
    /// Whether a plan's command started it, with originals hidden or not.
    pub(crate) is_nested: bool,
    /// The plan whose strict command started it.
    pub(crate) only_plan: Option<String>,
}

impl Context {
    pub(crate) fn home(&self) -> &Path {
        self.store.home()
    }

    /// Holds the state directories of a plan's sandboxes.
    pub(crate) fn plan_directory(&self, plan: &PlanId) -> PathBuf {
        self.home().join("plans").join(plan.as_str())
    }

    /// Whether one of this plan's commands started this process.
    pub(crate) fn is_inside(&self, plan: &PlanId) -> bool {
        self.covers.iter().any(|cover| cover.plan == plan.as_str())
    }

    /// Fails if a sandbox stands where `resource` seems to be.
    pub(crate) fn require_visible(&self, resource: &Resource) -> Result<()> {
        let Some(path) = resource.location.as_path() else { return Ok(()) };
        let cover = self
            .covers
            .iter()
            .find(|cover| path.starts_with(&cover.path) || cover.path.starts_with(path));
        cover.map_or(Ok(()), |cover| Err(hidden_error(&cover.path, &cover.plan)))
    }

    /// Fails inside a strict command of another plan than this, or of any if it is to be a new one.
    pub(crate) fn require_reach(&self, plan: Option<&PlanId>) -> Result<()> {
        let is_other = |only: &&String| plan.is_none_or(|plan| plan.as_str() != *only);
        self.only_plan.as_ref().filter(is_other).map_or(Ok(()), |only| {
            let message = format!("a strict command of plan {only} can work on no other plan");
            Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("Leave that command, and do this from outside."))
        })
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
                let info = PlanInfo::of(self, plan.clone(), status, &[]);
                briefly(move || Ok(callback(&info))).await?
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
            && self.host.is_none()
            && plan.limits.as_ref().is_none_or(|limits| limits.set_by == self.program);
        if !may_set {
            return Ok(plan.limits.as_ref().map_or(policy, |limits| limits.raise(policy)));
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
    /// stands, so a failure here is only told.
    pub(crate) async fn hand_back(&self) {
        let Some(owner) = self.host else { return };
        let home = self.home().to_owned();
        if let Err(error) = briefly(move || owner.hand_back(&home)).await {
            self.notice(&format!("Root keeps part of another user's store: {}.", error.describe()));
        }
    }
}

/// Runs `operation` to its end even if the caller stops waiting. Otherwise its locks would
/// be released while its blocking work went on.
pub(crate) async fn to_completion<T: Send + 'static>(
    operation: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    joined(tokio::spawn(as_operation(operation))).await
}
