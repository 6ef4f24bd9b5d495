//! Turning config and a user's options into the request for a new plan.

use std::{ffi::OsString, path::Path};

use retake::{
    Outside, PlanRequest, Resource, ResourceRequest, ResourceType, Result, SandboxStrategy,
    kind_of, parse_resource,
};
use retake_sandbox_core::{LocationForm, Url, text};
use serde_json::json;

use crate::{
    config::{Config, ConfiguredResource, Login, parse_built_in, password_from},
    context::ProjectContext,
    error::invalid_input,
    metadata::CONFIGURED_RETENTION_KEY,
    patterns::Patterns,
    root::find_config_directory,
    surroundings::SurroundingsOptions,
};

/// What a user asks of a new plan. It takes precedence over config.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    /// Each is a path, a URL or `TYPE:LOCATION`. With none, the plan has the resources in
    /// `retake.toml`, or else the current directory.
    pub resources: Vec<OsString>,
    /// A name to find the plan by.
    pub name: Option<String>,
    /// Each is `STRATEGY`, for the resources that it serves, or `RESOURCE_NAME=STRATEGY`.
    pub strategies: Vec<String>,
    /// Whether to work on the originals themselves.
    pub in_place: bool,
    /// Patterns to add to those in config.
    pub patterns: Patterns,
    /// What its commands meet beyond the resources.
    pub surroundings: SurroundingsOptions,
}

impl ProjectContext {
    /// The request for `options`, under the config of the project that their first resource is in,
    /// or else that of the current directory.
    pub async fn plan_request(&self, options: PlanOptions) -> Result<PlanRequest> {
        let first_path =
            options.resources.first().and_then(|first| self.cwd.join(first).canonicalize().ok());
        let directory = first_path
            .and_then(|path| find_config_directory(&path))
            .or_else(|| find_config_directory(&self.cwd));
        self.plan_request_under(options, &Config::load(directory)?, &self.cwd).await
    }

    /// The request for `options`. With no resource there or in `config`, it is for `default`.
    pub(crate) async fn plan_request_under(
        &self,
        options: PlanOptions,
        config: &Config,
        default: &Path,
    ) -> Result<PlanRequest> {
        let mut resources = self.resources(&options.resources, config, default).await?;
        apply_configured_strategy(&mut resources, config.strategy.as_ref(), options.in_place);
        apply_chosen_strategies(&mut resources, &options.strategies)?;

        let mut request = PlanRequest::new(resources);
        let project = config.directory.as_deref().unwrap_or(default);
        request.surroundings = options.surroundings.over(&self.cwd, &config.surroundings, project);
        if request.surroundings.outside == Outside::Capture {
            reserve_name(&mut request.resources, "outside");
        }
        request.name = options.name;
        request.in_place = options.in_place;
        request.rules = options.patterns.added_to(config.rules.clone());
        let retention = json!(config.retention).to_string();
        request.metadata.insert(CONFIGURED_RETENTION_KEY.to_owned(), retention);
        Ok(request)
    }

    /// The resources that `specs` name, else those of `config`, else the directory `default`.
    async fn resources(
        &self,
        specs: &[OsString],
        config: &Config,
        default: &Path,
    ) -> Result<Vec<ResourceRequest>> {
        let directory = config.directory.as_deref().unwrap_or(default);
        let configured = configured_resources(config, directory, specs.is_empty()).await?;
        if !specs.is_empty() {
            return named_resources(specs, &self.cwd, &configured).await;
        }
        if configured.is_empty() {
            return Ok(vec![retake::detect(default).await?.into()]);
        }
        if !configured.iter().any(|request| has_files(&request.resource.resource_type)) {
            self.notify(&format!(
                "The files in {} are not covered, since retake.toml lists no directory. \
                 To cover them, add a `[[resource]]` with `location = \".\"`.",
                text::path(directory)
            ));
        }
        Ok(configured)
    }
}

/// The built-in strategy with this name.
pub fn parse_strategy(name: &str) -> Result<SandboxStrategy> {
    parse_built_in(name)
}

/// The resources that `config` lists. Unless they `must_exist`, one that is not found is left out.
async fn configured_resources(
    config: &Config,
    directory: &Path,
    must_exist: bool,
) -> Result<Vec<ResourceRequest>> {
    let mut requests: Vec<ResourceRequest> = Vec::new();
    for entry in &config.resources {
        let resource = match configured_resource(entry, directory).await {
            Ok(resource) => resource,
            Err(error) if must_exist => return Err(error),
            Err(_) => continue,
        };
        let name = entry.name.clone().unwrap_or_else(|| {
            let given = config.resources.iter().filter_map(|other| other.name.as_deref());
            let taken: Vec<&str> = given.chain(names(&requests)).collect();
            distinct_name(&resource.name, &taken)
        });
        let mut request = ResourceRequest::from(resource.named(name));
        request.strategy = entry.strategy.clone();
        request.env = entry.env.clone();
        requests.push(request);
    }
    Ok(requests)
}

/// The resource of one `[[resource]]` table, with its passwords.
pub(crate) async fn configured_resource(
    entry: &ConfiguredResource,
    directory: &Path,
) -> Result<Resource> {
    let read = async {
        let mut resource = parse_resource(&entry.spec, directory).await?;
        if let Some(variable) = &entry.password_env {
            let Some(url) = resource.location.as_address().and_then(Url::parse) else {
                let hint = "Put it in the `[[resource]]` of a database server.";
                return Err(invalid_input("only a URL takes `password_env`", hint));
            };
            resource.secret = Some(password_from(directory, variable, Some(&url))?);
        }
        if !entry.logins.is_empty() && resource.resource_type != ResourceType::ComposeProject {
            let hint = "Put them in the `[[resource]]` that has `location = \"compose:.\"`.";
            return Err(invalid_input("only a compose project takes `logins`", hint));
        }
        for (service, login) in &entry.logins {
            let login = match login {
                Login::Given(login) => login.expose().to_owned(),
                Login::FromVariable { user, password_env } => {
                    format!("{user}:{}", password_from(directory, password_env, None)?.expose())
                }
            };
            resource = resource.with_login(service, &login);
        }
        Ok(resource)
    };
    read.await.map_err(|error| error.with_context(&entry.origin))
}

/// The resources that `specs` name. One that is `configured` too gets its settings from there.
async fn named_resources(
    specs: &[OsString],
    cwd: &Path,
    configured: &[ResourceRequest],
) -> Result<Vec<ResourceRequest>> {
    let mut requests = Vec::new();
    for spec in specs {
        let resource = parse_resource(spec, cwd).await?;
        let known = configured.iter().find(|known| {
            known.resource.location == resource.location
                && known.resource.resource_type == resource.resource_type
        });
        let mut request = match known {
            Some(known) => {
                let mut request = known.clone();
                request.resource.secret = resource.secret.or(request.resource.secret);
                request
            }
            None => ResourceRequest::from(resource),
        };
        request.resource.name = distinct_name(&request.resource.name, &names(&requests));
        requests.push(request);
    }
    Ok(requests)
}

fn names(requests: &[ResourceRequest]) -> Vec<&str> {
    requests.iter().map(|request| request.resource.name.as_str()).collect()
}

/// `name`, with a number after it if it is among the `taken`. Names that would give commands the
/// same variable count as the same.
pub(crate) fn distinct_name(name: &str, taken: &[&str]) -> String {
    let as_variable =
        |name: &str| name.to_ascii_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
    let mut distinct = name.to_owned();
    let mut number = 1;
    while taken.iter().any(|other| as_variable(other) == as_variable(&distinct)) {
        number += 1;
        distinct = format!("{name}-{number}");
    }
    distinct
}

/// Renames a resource that is called `name`.
fn reserve_name(requests: &mut [ResourceRequest], name: &str) {
    let other = distinct_name(name, &names(requests));
    for request in requests.iter_mut().filter(|it| it.resource.name.eq_ignore_ascii_case(name)) {
        request.resource.name.clone_from(&other);
    }
}

fn serves(strategy: &SandboxStrategy, request: &ResourceRequest) -> bool {
    request.resource.resource_type.strategies().contains(strategy)
}

/// Applies `sandbox.strategy` to the resources that it serves and that have none of their own.
fn apply_configured_strategy(
    requests: &mut [ResourceRequest],
    strategy: Option<&SandboxStrategy>,
    in_place: bool,
) {
    for request in requests {
        if in_place {
            // Working in place implies `snapshot`, except for a resource that is to be left alone.
            if request.strategy != Some(SandboxStrategy::None) {
                request.strategy = None;
            }
        } else if request.strategy.is_none()
            && let Some(strategy) = strategy
            && serves(strategy, request)
        {
            request.strategy = Some(strategy.clone());
        }
    }
}

/// Applies [`PlanOptions::strategies`]. One that names a resource wins over one that does not.
pub fn apply_chosen_strategies(requests: &mut [ResourceRequest], choices: &[String]) -> Result<()> {
    for choice in choices.iter().filter(|choice| !choice.contains('=')) {
        let strategy: SandboxStrategy = parse_built_in(choice)?;
        // If it serves none, all get it, so that the library refuses it and lists the valid ones.
        let serves_none = !requests.iter().any(|request| serves(&strategy, request));
        for request in requests.iter_mut() {
            if serves_none || serves(&strategy, request) {
                request.strategy = Some(strategy.clone());
            }
        }
    }
    for (name, strategy) in choices.iter().filter_map(|choice| choice.rsplit_once('=')) {
        let Some(request) = requests.iter_mut().find(|request| request.resource.name == name)
        else {
            let message = format!("there is no resource called `{name}`");
            return Err(invalid_input(message, text::choices(name, &names(requests))));
        };
        request.strategy = Some(parse_built_in(strategy)?);
    }
    Ok(())
}

/// Whether a resource of this type brings a directory of this machine into its plan.
fn has_files(resource_type: &ResourceType) -> bool {
    matches!(
        kind_of(resource_type).location_form(),
        LocationForm::Directory | LocationForm::Workspace
    )
}

#[cfg(test)]
mod tests {
    use retake::{
        Location, Resource, ResourceType,
        SandboxStrategy::{Overlay, Snapshot},
    };

    use super::*;

    /// A directory called `app`, and a database called `db`.
    fn requests() -> Vec<ResourceRequest> {
        vec![
            Resource::new(ResourceType::FsDirectory, Location::Path("/app".into())).into(),
            Resource::new(ResourceType::Sqlite, Location::Path("/db".into())).into(),
        ]
    }

    fn strategies(requests: Vec<ResourceRequest>) -> Vec<Option<SandboxStrategy>> {
        requests.into_iter().map(|request| request.strategy).collect()
    }

    fn chosen(choices: &[&str]) -> Result<Vec<Option<SandboxStrategy>>> {
        let mut requests = requests();
        let choices: Vec<String> = choices.iter().map(ToString::to_string).collect();
        apply_chosen_strategies(&mut requests, &choices)?;
        Ok(strategies(requests))
    }

    #[test]
    fn names_that_give_the_same_variable_are_numbered() {
        assert_eq!(distinct_name("app", &["db"]), "app");
        assert_eq!(distinct_name("my-app", &["My_App"]), "my-app-2");
        assert_eq!(distinct_name("app", &["app", "app.2"]), "app-3");
    }

    #[test]
    fn the_configured_strategy_goes_to_the_resources_that_it_serves_and_that_have_none() {
        let mut plain = requests();
        apply_configured_strategy(&mut plain, Some(&Overlay), false);
        assert_eq!(strategies(plain), [Some(Overlay), None]);

        let mut with_own = requests();
        with_own[0].strategy = Some(Overlay);
        apply_configured_strategy(&mut with_own, Some(&Snapshot), false);
        assert_eq!(strategies(with_own), [Some(Overlay), Some(Snapshot)]);
    }

    #[test]
    fn in_place_only_the_strategy_none_is_taken_from_config() {
        let mut requests = requests();
        requests[0].strategy = Some(Overlay);
        requests[1].strategy = Some(SandboxStrategy::None);
        apply_configured_strategy(&mut requests, Some(&Overlay), true);
        assert_eq!(strategies(requests), [None, Some(SandboxStrategy::None)]);
    }

    #[test]
    fn a_strategy_for_one_resource_wins_whatever_the_order() {
        assert_eq!(chosen(&["overlay"]).unwrap(), [Some(Overlay), None]);
        assert_eq!(chosen(&["app=overlay", "snapshot"]).unwrap(), [Some(Overlay), Some(Snapshot)]);
    }

    #[test]
    fn a_strategy_that_serves_no_resource_is_left_for_the_library_to_refuse() {
        let worktree = Some(SandboxStrategy::GitWorktree);
        assert_eq!(chosen(&["git-worktree"]).unwrap(), [worktree.clone(), worktree]);
    }

    #[test]
    fn a_strategy_for_an_unknown_resource_is_refused() {
        let error = chosen(&["ap=overlay"]).unwrap_err();
        assert_eq!(error.to_string(), "there is no resource called `ap`");
        assert_eq!(error.hint(), "Did you mean `app`? Valid choices: app, db.");
    }
}
