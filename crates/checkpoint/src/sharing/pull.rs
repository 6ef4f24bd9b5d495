//! Pulling a plan.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use retake_remote::Access;
use retake_sandbox_core::{
    Error, ErrorKind, IoContext, PlanId, Resource, Result, SandboxStrategy, text,
};
use retake_store::blocking;
use retake_tree_store::{Coverage, Derived};

use super::{
    destinations::{self, Destination, Directions},
    history::History,
    originals::{self, Original},
    relocation::{metadata_here, notes_on_originals},
    remote::{OpenRemote, Remote},
};
use crate::{
    catalog::{Ancestor, Stage},
    context::Context,
    home::secrets,
    model::{PlanRequest, ResourceRequest, Surroundings, check_pair, check_resource},
    operations::{Arrival, Source, create, name_is_taken},
    session::erase_abandoned,
};

/// How often a pull looks again because the plan was pushed anew meanwhile.
const ATTEMPTS: usize = 5;

/// For [`SandboxFactory::pull`](crate::SandboxFactory::pull).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PullOptions {
    /// Where the resources are here. Each is `RESOURCE_NAME=LOCATION`, or a location alone if it
    /// suits only one. A resource that is not named stays where a plan of this store has it.
    pub at: Vec<OsString>,
    /// Where relative paths start. The default is the current directory.
    pub directory: Option<PathBuf>,
    /// The names of the resources to leave out.
    pub without: Vec<String>,
    /// Bring only the base and this checkpoint, by its id or its label, and start there.
    pub checkpoint: Option<String>,
    /// The default is the pushed plan's name, with a number if an open plan has that.
    pub name: Option<String>,
    /// Whether to work on the originals themselves. By default, a plan that did so does again if
    /// the pull makes all of its originals.
    pub in_place: Option<bool>,
    /// The strategy for the resources that it serves. The others get their default.
    pub strategy: Option<SandboxStrategy>,
    /// What its commands meet beyond the resources. That is never taken from the remote.
    pub surroundings: Surroundings,
    /// Where the directories and files go that have no other place, each under its name.
    #[doc(hidden)]
    pub below: Option<PathBuf>,
}

pub(crate) async fn pull(
    context: &Arc<Context>,
    remote: &Remote,
    plan: &str,
    options: PullOptions,
) -> Result<PlanId> {
    context.require_allowed_plan(None)?;
    require_lasting(options.strategy.as_ref())?;
    let _lease = context.lease().await?;
    // A pull that was killed has left a plan that holds the name.
    erase_abandoned(context).await?;
    let open = remote.open(context, Access::Existing).await?;
    let mut history = read_history(context, &open, remote, plan).await?;
    select(&mut history, &options)?;
    let destinations = place(context, &history, &options).await?;
    if let Some(name) = &options.name
        && open_names(context).await?.contains(name)
    {
        return Err(name_is_taken(name));
    }
    let snapshots = history.snapshots();
    open.run(move |remote| remote.fetch(&snapshots)).await?;
    drop(open);

    let locks = originals::lock_all(context, &destinations).await?;
    let mut found = originals::find(context, &history, destinations).await?;
    originals::make_missing(context, &history, &mut found).await?;
    drop(locks);

    let id = make_plan(context, history, &found, options).await?;
    if let Err(error) = originals::finish(context, &found).await {
        context.notice(&format!(
            "The plan is pulled, but a note on that stays: {}.",
            error.describe()
        ));
    }
    Ok(id)
}

fn require_lasting(strategy: Option<&SandboxStrategy>) -> Result<()> {
    match strategy {
        Some(strategy @ (SandboxStrategy::None | SandboxStrategy::TransactionRollback)) => {
            let message =
                format!("a plan with the strategy {strategy} cannot hold a pulled history");
            Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("Choose another with `--strategy`."))
        }
        _ => Ok(()),
    }
}

/// The history of `plan`, with that plan as the last of its ancestors.
async fn read_history(
    context: &Context,
    open: &OpenRemote,
    remote: &Remote,
    plan: &str,
) -> Result<History> {
    let mut problem = "its manifest cannot be read".to_owned();
    for _ in 0..ATTEMPTS {
        let found = open.find(context, remote, plan).await?;
        let version = found.manifest();
        let Some(bytes) = open.run(move |remote| remote.history(&version)).await? else { continue };
        match History::parse(&bytes) {
            Ok(mut history) => {
                let plan =
                    serde_json::from_value(found.id.into()).context("read", "a plan's id")?;
                history.ancestors.push(Ancestor { plan, version: found.version });
                return Ok(history);
            }
            Err(cause) => problem = cause,
        }
        break;
    }
    let message = format!("plan `{}` on {remote} is damaged: {problem}", text::escape(plan));
    Err(Error::new(ErrorKind::Damaged, message)
        .with_hint("Push it again from the machine that has it."))
}

/// Leaves in `history` what the user has asked for.
fn select(history: &mut History, options: &PullOptions) -> Result<()> {
    let names: Vec<&str> =
        history.resources.iter().map(|resource| resource.name.as_str()).collect();
    if let Some(unknown) = options.without.iter().find(|name| !names.contains(&name.as_str())) {
        let message = format!("the plan has no resource `{}`", text::escape(unknown));
        return Err(
            Error::new(ErrorKind::InvalidInput, message).with_hint(text::choices(unknown, &names))
        );
    }
    let is_kept: Vec<bool> =
        names.iter().map(|name| options.without.iter().all(|it| it != name)).collect();
    history.keep_resources(&is_kept);
    if history.resources.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "every resource is left out")
            .with_hint("Keep at least one."));
    }
    if let Some(checkpoint) = &options.checkpoint {
        history.narrow_to(checkpoint)?;
    }
    Coverage::new(&history.rules)?;
    Derived::new(&history.rules).map(drop)
}

/// Decides where each resource goes, and checks all that can be checked before anything is made.
async fn place(
    context: &Context,
    history: &History,
    options: &PullOptions,
) -> Result<Vec<Destination>> {
    let known = known_resources(context, &history.ancestors).await?;
    let directory = match &options.directory {
        Some(directory) => std::path::absolute(directory),
        None => std::env::current_dir(),
    };
    let directory = directory.context("find", "the current directory")?;
    let (resources, at, below) =
        (history.resources.clone(), options.at.clone(), options.below.clone());
    let destinations = blocking(move || {
        let directions =
            Directions { at: &at, directory: &directory, known: &known, below: below.as_deref() };
        destinations::choose(&resources, &directions)
    })
    .await?;
    for (index, Destination { resource, .. }) in destinations.iter().enumerate() {
        check_resource(resource, &history.resources[index].env, context.home())?;
        context.require_visible(resource)?;
        destinations[..index].iter().try_for_each(|other| check_pair(&other.resource, resource))?;
    }
    Ok(destinations)
}

/// The resources of those `ancestors` that are plans of this store, the nearest one's first.
async fn known_resources(
    context: &Context,
    ancestors: &[Ancestor],
) -> Result<Vec<(PlanId, Resource)>> {
    let mut resources = Vec::new();
    for Ancestor { plan, .. } in ancestors.iter().rev() {
        if let Some(mut plan) = context.catalog.find_plan(plan).await? {
            secrets::load(context.home(), &mut plan).await?;
            resources.extend(
                plan.sandboxes.into_iter().map(|entry| (plan.id.clone(), entry.record.resource)),
            );
        }
    }
    Ok(resources)
}

async fn open_names(context: &Context) -> Result<Vec<String>> {
    let mut plans = context.catalog.plans(Stage::Open).await?;
    plans.extend(context.catalog.plans(Stage::Creating).await?);
    Ok(plans.into_iter().filter_map(|plan| plan.name).collect())
}

/// `wanted`, or else that with the first number which no open plan has.
async fn free_name(context: &Context, wanted: &str) -> Result<Option<String>> {
    let taken = open_names(context).await?;
    let numbered = (2..).map(|number: u32| format!("{wanted}-{number}"));
    Ok([wanted.to_owned()].into_iter().chain(numbered).find(|name| !taken.contains(name)))
}

async fn make_plan(
    context: &Arc<Context>,
    history: History,
    found: &[Original],
    options: PullOptions,
) -> Result<PlanId> {
    let in_place =
        options.in_place.unwrap_or(history.in_place && found.iter().all(Original::is_made));
    let mut request =
        PlanRequest::new(history.resources.iter().zip(found).map(|(pushed, original)| {
            let serves = |strategy: &SandboxStrategy| {
                !in_place && original.resource.resource_type.strategies().contains(strategy)
            };
            let strategy = options.strategy.clone().filter(serves);
            ResourceRequest {
                resource: original.resource.clone(),
                strategy,
                env: pushed.env.clone(),
            }
        }));
    request.in_place = in_place;
    request.rules = history.rules.clone();
    request.metadata = metadata_here(&history, found, in_place);
    request.surroundings = options.surroundings;
    notes_on_originals(&history, found, in_place).iter().for_each(|note| context.notice(note));
    let home = context.home().to_owned();
    let mut request = blocking(move || request.validated(&home)).await?;

    let head = history.position_of_head();
    let resources =
        found.iter().zip(&history.resources).map(|(it, pushed)| it.arriving(pushed)).collect();
    let History { name, ancestors, checkpoints, .. } = history;
    let arrival = Arrival { ancestors, resources, checkpoints, head };
    let wanted = name.map(text::escape).filter(|name| !name.is_empty());
    loop {
        request.name = match (&options.name, &wanted) {
            (None, Some(wanted)) => free_name(context, wanted).await?,
            (given, _) => given.clone(),
        };
        let taken = request.name.as_deref().map(|name| name_is_taken(name).to_string());
        match create(context, request.clone(), Source::Pull(arrival.clone())).await {
            // Another pull has taken the name just now.
            Err(error) if options.name.is_none() && taken == Some(error.to_string()) => {}
            created => return created,
        }
    }
}
