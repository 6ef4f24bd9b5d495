//! What a client may reach: plans on the resources that the server was started for, and no others.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use retake::{
    Error, ErrorKind, Location, Network, Outside, PlanInfo, PlanRequest, ResourcePath, Result,
    SandboxInfo, SandboxStrategy, Surroundings,
};
use retake_project::{NoticeLog, ProjectContext, SelectedPlan, resolve_paths};

use crate::args::{Mcp, require_limits_for};

pub(super) struct Scope {
    context: ProjectContext,
    /// What each new plan is made from.
    request: PlanRequest,
    /// The locations in the request, and the fuller forms that plans give them.
    originals: Mutex<Vec<Location>>,
    pub(super) options: Mcp,
    /// What the library has had to say, which no client reads on standard error.
    pub(super) notices: NoticeLog,
    /// Each call holds it for reading, so taking it for writing waits until all have ended.
    pub(super) calls_under_way: tokio::sync::RwLock<()>,
}

impl Scope {
    pub(super) async fn new(
        context: ProjectContext,
        mut options: Mcp,
        notices: NoticeLog,
    ) -> Result<Self> {
        let request = context.plan_request(std::mem::take(&mut options.new).into()).await?;
        require_limits_for(&options.allow_write, !options.no_strict, &request.surroundings)?;
        let originals = request.resources.iter().map(|request| request.resource.location.clone());
        let originals = Mutex::new(originals.collect());
        Ok(Self {
            context,
            request,
            originals,
            options,
            notices,
            calls_under_way: Default::default(),
        })
    }

    /// Finds `paths` in the plan's resources, from the directory that the server was started in.
    pub(super) fn paths(&self, plan: &PlanInfo, paths: &[PathBuf]) -> Result<Vec<ResourcePath>> {
        resolve_paths(plan, &self.context.cwd, paths)
    }

    pub(super) fn instructions(&self) -> String {
        let resources =
            self.request.resources.iter().map(|request| {
                format!("`{}` ({})", request.resource.name, request.resource.location)
            });
        let ending = if self.options.allow_apply {
            "`apply` brings a plan's changes to the originals."
        } else {
            "Only the user can apply a plan, with `retake plan apply ID`, so tell them its id."
        };
        format!(
            "A plan is a sandbox of {}. Make one with `new_plan`, and work in it with `exec` and `sql`. \
             Each command is checkpointed, and can be rolled back. {ending}",
            resources.collect::<Vec<_>>().join(", ")
        )
    }

    pub(super) async fn new_plan(&self, name: Option<String>) -> Result<PlanInfo> {
        let mut request = self.request.clone();
        request.name = name.or(request.name);
        let info = self.context.factory.create_plan(request).await?.info().await?;
        let mut originals = self.originals.lock().unwrap_or_else(PoisonError::into_inner);
        originals.extend(info.sandboxes.iter().map(|sandbox| sandbox.resource.location.clone()));
        Ok(info)
    }

    /// A plan out of reach is as if it did not exist.
    pub(super) async fn plan(&self, text: &str) -> Result<SelectedPlan> {
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no plan `{text}` on this server's resources"),
            )
            .with_hint("Give the id that `new_plan` or `fork` returned.")
        };
        let plan = match self.context.factory.plan(text).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Ambiguous) => {
                return Err(missing());
            }
            plan => plan?,
        };
        let selected = SelectedPlan::named(plan).await?;
        if self.reaches(&selected.info) { Ok(selected) } else { Err(missing()) }
    }

    /// Working in place, or with the strategy `none`, writes the originals. So such a plan is in
    /// reach only if the user has started the server that way.
    fn reaches(&self, plan: &PlanInfo) -> bool {
        if plan.in_place && !self.request.in_place {
            return false;
        }
        if !self.confines_enough(&plan.surroundings) {
            return false;
        }
        let originals = self.originals.lock().unwrap_or_else(PoisonError::into_inner);
        plan.named_sandboxes().iter().all(|sandbox| {
            originals.contains(&sandbox.resource.location)
                && (sandbox.strategy != SandboxStrategy::None || self.allows_unprotected(sandbox))
        })
    }

    /// A plan that was made without the server's limits would be a way around them.
    fn confines_enough(&self, plan: &Surroundings) -> bool {
        let asked = &self.request.surroundings;
        let is_hidden = |path: PathBuf| plan.hide.iter().any(|hidden| path.starts_with(hidden));
        (asked.outside == Outside::Allow || asked.outside == plan.outside)
            && (asked.network == Network::Host || asked.network == plan.network)
            && asked.hide.iter().flat_map(|path| path.canonicalize()).all(is_hidden)
    }

    fn allows_unprotected(&self, sandbox: &SandboxInfo) -> bool {
        self.request.resources.iter().any(|asked| {
            asked.resource.name == sandbox.resource.name
                && asked.strategy == Some(SandboxStrategy::None)
        })
    }
}
