//! What a client may reach: plans on the resources that the server was started for, and no others.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use retake::{
    Error, ErrorKind, Location, Plan, PlanInfo, PlanRequest, Result, SandboxFactory,
    SandboxStrategy,
};

use crate::{app::App, args::Mcp, commands::new, failure};

pub(super) struct Scope {
    factory: SandboxFactory,
    request: PlanRequest,
    /// Those of the request, and the fuller forms that plans give them.
    originals: Mutex<Vec<Location>>,
    pub(super) cwd: PathBuf,
    pub(super) options: Mcp,
    /// What the library has had to say, which no client reads on standard error.
    notices: Arc<Mutex<Vec<String>>>,
    /// Each call shares it.
    pub(super) calls: tokio::sync::RwLock<()>,
}

impl Scope {
    pub(super) async fn new(
        app: &App<'_>,
        mut options: Mcp,
        notices: Arc<Mutex<Vec<String>>>,
    ) -> failure::Result<Self> {
        let request = new::request(app, std::mem::take(&mut options.new)).await?;
        let originals = request.resources.iter().map(|request| request.resource.location.clone());
        let originals = Mutex::new(originals.collect());
        Ok(Self {
            factory: app.factory.clone(),
            request,
            originals,
            cwd: app.cwd.clone(),
            options,
            notices,
            calls: Default::default(),
        })
    }

    /// The notices since this was last called.
    pub(super) fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn instructions(&self) -> String {
        let resources =
            self.request.resources.iter().map(|request| {
                format!("`{}` ({})", request.resource.name, request.resource.location)
            });
        let ending = match self.options.allow_apply {
            true => "`apply` brings a plan's changes to the originals.",
            false => {
                "Only the user can apply a plan, with `retake plan apply ID`, so tell them its id."
            }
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
        let info = self.factory.create_plan(request).await?.info().await?;
        let mut originals = self.originals.lock().unwrap_or_else(PoisonError::into_inner);
        originals.extend(info.sandboxes.iter().map(|sandbox| sandbox.resource.location.clone()));
        Ok(info)
    }

    /// A plan out of reach is as if it did not exist.
    pub(super) async fn plan(&self, text: &str) -> Result<(Plan, PlanInfo)> {
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no plan `{text}` on this server's resources"),
            )
            .with_hint("Give the id that `new_plan` or `fork` returned.")
        };
        let plan = match self.factory.plan(text).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Ambiguous) => {
                return Err(missing());
            }
            plan => plan?,
        };
        let info = plan.info().await?;
        if self.reaches(&info) { Ok((plan, info)) } else { Err(missing()) }
    }

    /// Working in place, or unprotected, writes the originals, so that takes the user's word.
    fn reaches(&self, plan: &PlanInfo) -> bool {
        let originals = self.originals.lock().unwrap_or_else(PoisonError::into_inner);
        let unprotected = Some(SandboxStrategy::None);
        (self.request.in_place || !plan.in_place)
            && plan.sandboxes.iter().all(|sandbox| {
                let mut asked = self
                    .request
                    .resources
                    .iter()
                    .filter(|asked| asked.resource.name == sandbox.resource.name);
                originals.contains(&sandbox.resource.location)
                    && (sandbox.strategy != SandboxStrategy::None
                        || asked.any(|asked| asked.strategy == unprotected))
            })
    }
}
