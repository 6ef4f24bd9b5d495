//! `plan new`, and building the request that `run` and `checkpoint` share with it.

use std::path::Path;

use retake::{PlanRequest, ResourceRequest, ResourceType, Rules, SandboxStrategy, parse_resource};
use retake_sandbox_core::text;

use crate::{
    app::App,
    args::{New, Patterns},
    config::{self, Config, parse_built_in},
    failure::{Result, invalid},
};

pub(super) async fn new(app: &App<'_>, args: New) -> Result {
    let plan = app.factory.create_plan(request(app, args).await?).await?;
    super::plan::show(app, &plan.info().await?)
}

/// The request for the arguments, under the config of the project that they name.
pub(crate) async fn request(app: &App<'_>, args: New) -> Result<PlanRequest> {
    let named = args.resources.first().and_then(|first| app.cwd.join(first).canonicalize().ok());
    let project = named
        .and_then(|path| config::find_project(&path))
        .or_else(|| config::find_project(&app.cwd));
    request_under(app, args, &Config::load(project)?, &app.cwd).await
}

/// The request for the arguments. With no resource there or in `config`, it is for `default`.
pub(super) async fn request_under(
    app: &App<'_>,
    args: New,
    config: &Config,
    default: &Path,
) -> Result<PlanRequest> {
    let mut resources = resources(app, &args, config, default).await?;
    for resource in &mut resources {
        let supported = |strategy: &&SandboxStrategy| {
            resource.resource.resource_type.strategies().contains(strategy)
        };
        let general = config.strategy.as_ref().filter(supported).cloned();
        if args.in_place {
            // That implies `snapshot`, for all but a resource that asks to be left alone.
            resource.strategy.take_if(|strategy| *strategy != SandboxStrategy::None);
        } else if resource.strategy.is_none() {
            resource.strategy = general;
        }
    }
    assign_strategies(&mut resources, &args.strategy)?;
    let mut request = PlanRequest::new(resources);
    (request.name, request.in_place) = (args.name, args.in_place);
    request.metadata.extend([config.remembered.to_metadata()]);
    request.rules = with_patterns(config.rules.clone(), args.patterns);
    Ok(request)
}

pub(super) fn with_patterns(mut rules: Rules, patterns: Patterns) -> Rules {
    for (list, more) in
        [(&mut rules.exclude, patterns.exclude), (&mut rules.include, patterns.include)]
    {
        list.retain(|pattern| !more.contains(pattern));
        list.extend(more);
    }
    rules
}

async fn resources(
    app: &App<'_>,
    args: &New,
    config: &Config,
    default: &Path,
) -> Result<Vec<ResourceRequest>> {
    let mut configured = Vec::new();
    for entry in &config.resources {
        let resource =
            match parse_resource(&entry.spec, config.project.as_deref().unwrap_or(default)).await {
                Ok(resource) => resource,
                // It was not asked for, so it need not exist.
                Err(_) if !args.resources.is_empty() => continue,
                Err(error) => return Err(error.with_context(&entry.origin).into()),
            };
        let name = entry.name.clone().unwrap_or_else(|| {
            let given = config.resources.iter().filter_map(|other| other.name.as_deref());
            let earlier =
                configured.iter().map(|other: &ResourceRequest| other.resource.name.as_str());
            distinct_name(&resource.name, &given.chain(earlier).collect::<Vec<_>>())
        });
        let mut request = ResourceRequest::from(resource.named(name));
        (request.strategy, request.env) = (entry.strategy.clone(), entry.env.clone());
        configured.push(request);
    }
    if args.resources.is_empty() && configured.is_empty() {
        return Ok(vec![retake::detect(default).await?.into()]);
    }
    if args.resources.is_empty() {
        if !configured.iter().any(|request| has_files(&request.resource.resource_type)) {
            app.ui.note(&format!(
                "The files in {} are not covered, since retake.toml lists no directory. \
                 To cover them, add a `[[resource]]` with `location = \".\"`.",
                text::path(config.project.as_deref().unwrap_or(default))
            ));
        }
        return Ok(configured);
    }

    let mut resources: Vec<ResourceRequest> = Vec::new();
    for spec in &args.resources {
        let resource = parse_resource(spec, &app.cwd).await?;
        let known = configured.iter().find(|known| {
            (&known.resource.location, &known.resource.resource_type)
                == (&resource.location, &resource.resource_type)
        });
        let mut request = known.cloned().unwrap_or(resource.clone().into());
        request.resource.secret = resource.secret.or(request.resource.secret);
        let taken: Vec<&str> = resources.iter().map(|other| other.resource.name.as_str()).collect();
        request.resource.name = distinct_name(&request.resource.name, &taken);
        resources.push(request);
    }
    Ok(resources)
}

/// Whether a resource of this type brings a directory of this machine into its plan.
fn has_files(resource_type: &ResourceType) -> bool {
    resource_type.is_directory() || *resource_type == ResourceType::DevcontainerInstance
}

/// `name`, with a number after it if it is among the `taken`. Names that would give commands the
/// same variable count as the same.
fn distinct_name(name: &str, taken: &[&str]) -> String {
    let folded =
        |name: &str| name.to_ascii_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
    let mut distinct = name.to_owned();
    for number in 2.. {
        if taken.iter().all(|other| folded(other) != folded(&distinct)) {
            break;
        }
        distinct = format!("{name}-{number}");
    }
    distinct
}

/// Applies `--strategy`. One that names a resource wins over one that does not.
fn assign_strategies(resources: &mut [ResourceRequest], flags: &[String]) -> Result<()> {
    let (named, general): (Vec<_>, Vec<_>) = flags.iter().partition(|flag| flag.contains('='));
    for flag in general {
        let strategy: SandboxStrategy = parse_built_in(flag)?;
        // If it serves none of them, the library says so, with the valid choices.
        let serves = |request: &ResourceRequest| {
            request.resource.resource_type.strategies().contains(&strategy)
        };
        let serves_any = resources.iter().any(serves);
        for request in resources.iter_mut().filter(|request| serves(request) || !serves_any) {
            request.strategy = Some(strategy.clone());
        }
    }
    for (name, strategy) in named.into_iter().filter_map(|flag| flag.rsplit_once('=')) {
        let names: Vec<String> =
            resources.iter().map(|request| request.resource.name.clone()).collect();
        let index = names.iter().position(|known| known == name);
        let index = index.ok_or_else(|| {
            invalid(format!("there is no resource called `{name}`"), text::choices(name, &names))
        })?;
        resources[index].strategy = Some(parse_built_in(strategy)?);
    }
    Ok(())
}
