//! Making, finding and describing plans.

use std::{ffi::OsString, path::PathBuf};

use pyo3::prelude::*;
use retake::{
    CheckpointOptions, ErrorKind, ForkOptions, Network, Outside, PlanInfo, ResourceRequest,
    WriteOptions,
};
use retake_project::{
    Patterns, PlanOptions, SurroundingsOptions,
    replies::{self, EncodedText},
};
use retake_wire as wire;
use serde::Serialize;

use crate::{
    arguments::{Metadata, choose},
    call::Call,
    stores::{PlanName, StoreName},
};

/// All that it takes to find a plan again, from any process.
#[derive(Serialize)]
pub(crate) struct Found {
    id: String,
    home: String,
    home_base64: Option<String>,
}

impl Found {
    pub(crate) fn new(factory: &retake::SandboxFactory, plan: &retake::Plan) -> Self {
        let home = EncodedText::new(factory.home());
        Self { id: plan.id().to_string(), home: home.text, home_base64: home.base64 }
    }
}

#[derive(Serialize)]
struct Described {
    #[serde(flatten)]
    plan: wire::Plan,
    metadata: Metadata,
}

impl Described {
    fn new(info: &PlanInfo) -> Self {
        Self { plan: replies::plan(info), metadata: info.metadata.clone() }
    }
}

#[derive(FromPyObject)]
pub(crate) struct NamedResource {
    location: OsString,
    name: Option<String>,
    env: Vec<String>,
    logins: Metadata,
}

impl NamedResource {
    fn add_to(self, request: &mut ResourceRequest) {
        if let Some(name) = self.name {
            request.resource.name = name;
        }
        request.env.extend(self.env);
        for (service, login) in &self.logins {
            request.resource = request.resource.clone().with_login(service, login);
        }
    }
}

pub(crate) fn choose_outside(word: &str) -> retake::Result<Outside> {
    choose("outside", word, &[("capture", Outside::Capture), ("allow", Outside::Allow)])
}

#[pyfunction]
pub(crate) fn create(
    store: StoreName,
    directory: PathBuf,
    resources: Vec<NamedResource>,
    name: Option<String>,
    strategies: Vec<String>,
    in_place: bool,
    outside: String,
    network: Option<String>,
    publish: Vec<u16>,
    hide: Vec<PathBuf>,
    exclude: Vec<String>,
    include: Vec<String>,
    metadata: Metadata,
) -> Call {
    Call::start(async move || {
        let networks = [("host", Network::Host), ("private", Network::Private)];
        let surroundings = SurroundingsOptions {
            outside: Some(choose_outside(&outside)?),
            network: network.map(|word| choose("network", &word, &networks)).transpose()?,
            publish,
            hide,
        };
        let options = PlanOptions {
            resources: resources.iter().map(|resource| resource.location.clone()).collect(),
            name,
            strategies: Vec::new(),
            in_place,
            patterns: Patterns { exclude, include },
            surroundings,
        };
        let context = store.open_in(&directory).await?;
        let mut request = context.plan_request(options).await?;
        for (resource, requested) in resources.into_iter().zip(&mut request.resources) {
            resource.add_to(requested);
        }
        // A strategy may go by a name that was given just now.
        retake_project::apply_chosen_strategies(&mut request.resources, &strategies)?;
        request.metadata.extend(metadata);
        let plan = context.factory.create_plan(request).await?;
        Ok(Found::new(&context.factory, &plan))
    })
}

#[pyfunction]
pub(crate) fn open_plan(store: StoreName, name: String) -> Call {
    Call::start(async move || {
        let factory = store.open().await?.factory;
        Ok(Found::new(&factory, &factory.plan(name).await?))
    })
}

#[pyfunction]
pub(crate) fn project(store: StoreName, directory: PathBuf) -> Call {
    Call::start(async move || {
        let context = store.open_in(&directory).await?;
        let found =
            context.find_or_make_plan(Patterns::default(), CheckpointOptions::default()).await?;
        Ok(Found::new(&context.factory, &found.selected.plan))
    })
}

#[pyfunction]
pub(crate) fn fork(plan: PlanName, checkpoint: Option<String>, name: Option<String>) -> Call {
    Call::start(async move || {
        let mut options = ForkOptions::default();
        options.checkpoint = checkpoint;
        options.name = name;
        let factory = plan.store.open().await?.factory;
        Ok(Found::new(&factory, &plan.open().await?.fork(options).await?))
    })
}

#[pyfunction]
pub(crate) fn plans(store: StoreName, with_sizes: bool) -> Call {
    Call::start(async move || {
        let factory = store.open().await?.factory;
        let infos = factory.plans().await?;
        let mut sizes = replies::PlanSizes::default();
        if with_sizes {
            sizes.saved = factory.sizes().await?;
            sizes.sandboxes = factory.sandbox_sizes().await?;
        }
        let listed = replies::plan_list(&infos, &sizes).plans.into_iter().zip(infos);
        Ok(Vec::from_iter(
            listed.map(|(plan, info)| Described { plan: plan.0, metadata: info.metadata }),
        ))
    })
}

#[pyfunction]
pub(crate) fn info(plan: PlanName) -> Call {
    Call::start(async move || Ok(Described::new(&plan.open().await?.info().await?)))
}

#[pyfunction]
pub(crate) fn location(plan: PlanName, resource: Option<String>) -> Call {
    Call::start(async move || {
        let (_, selected) = plan.select().await?;
        Ok(replies::sandbox_path(&selected.info, selected.sandbox_to_work_in(resource.as_deref())?))
    })
}

#[pyfunction]
pub(crate) fn changed_originals(plan: PlanName) -> Call {
    Call::start(async move || plan.open().await?.changed_originals().await)
}

/// Ends a plan's processes, and discards it if it is open. Returns the notes on a discard.
#[pyfunction]
pub(crate) fn leave(plan: PlanName) -> Call {
    Call::start(async move || {
        let plan = match plan.open().await {
            // It was purged.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            plan => plan?,
        };
        plan.kill().await?;
        match plan.discard(WriteOptions::default()).await {
            Err(error) if error.kind() == ErrorKind::Closed => Ok(None),
            outcome => Ok(Some(outcome?.notes)),
        }
    })
}

#[pyfunction]
pub(crate) fn purge(plan: PlanName) -> Call {
    Call::start(async move || plan.open().await?.purge().await)
}
