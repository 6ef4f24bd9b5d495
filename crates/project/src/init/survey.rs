//! Finding what a project has, and checking that retake can save it here.

use std::{env, path::Path};

use retake::{Location, Resource, ResourceType, Result, SandboxStrategy, parse_resource};
use retake_sandbox_core::{Url, text};

use super::{
    compose_file::ComposeFile,
    databases::{Host, is_sqlite, sqlite_files, sqlite_path},
    proposal::{Proposal, ProposedResource},
};
use crate::{
    agents::{Agent, SettingsFile, command},
    config::{Config, ConfiguredResource, project_variable, read_text},
    context::ProjectContext,
    error::invalid_input,
    request::configured_resource,
    root::{PROJECT_FILE, find_config_directory, is_too_broad, project_root},
};

const URL_VARIABLE: &str = "DATABASE_URL";

/// Proposes a config for the current project, and writes nothing.
///
/// It connects to a database on another host only if `may_connect` says yes to that URL.
pub async fn propose(
    context: &ProjectContext,
    may_connect: impl FnMut(&str) -> bool,
) -> Result<Proposal> {
    let project = project_root(&context.cwd);
    if is_too_broad(&project) {
        let message = format!("{} holds more than one project", text::path(&project));
        return Err(invalid_input(message, "Run this in a project's own folder."));
    }
    let config = Config::load(find_config_directory(&context.cwd))?;
    let path = project.join(PROJECT_FILE);
    let exists = config.directory.is_some();
    let mut survey = Survey {
        context,
        project: &project,
        config: &config,
        written: if exists { read_text(&path)? } else { String::new() },
        resources: Vec::new(),
        notes: Vec::new(),
    };
    for file in sqlite_files(&project) {
        if !project.join(&file).starts_with(context.factory.home()) {
            survey.sqlite(&file).await;
        }
    }
    let stack = survey.compose().await;
    survey.dev_container().await;
    survey.database_urls(stack, may_connect).await?;

    let Survey { mut resources, notes, .. } = survey;
    // A config that lists no resource covers the project's files, and one that lists any does not.
    if !exists || (config.resources.is_empty() && !resources.is_empty()) {
        let comment = "The project's files, with `.git` and those that git ignores.".to_owned();
        resources.insert(
            0,
            ProposedResource { comment, location: ".".to_owned(), ..Default::default() },
        );
    }
    let outside = Resource::new(ResourceType::Outside, Location::Address("/".to_owned()));
    let capture = context.factory.probe(&outside, &SandboxStrategy::Overlay).await;
    Ok(Proposal {
        path,
        exists,
        resources,
        capture_problem: capture.err().map(|error| error.describe()),
        agents: Agent::ALL.into_iter().filter(|agent| needs_hook(*agent, &project)).collect(),
        notes,
    })
}

/// Whether the project has an agent's files, or its program is installed, and today's hook is not.
fn needs_hook(agent: Agent, project: &Path) -> bool {
    let settings = SettingsFile::read(project.join(agent.settings_file()));
    if settings.is_ok_and(|file| command::has_hook(file.text()) && !agent.lacks_events(file.text()))
    {
        return false;
    }
    let path = env::var_os("PATH").unwrap_or_default();
    agent.traces().iter().any(|trace| project.join(trace).exists())
        || env::split_paths(&path).any(|directory| directory.join(agent.word()).is_file())
}

struct Survey<'a> {
    context: &'a ProjectContext,
    project: &'a Path,
    config: &'a Config,
    /// The text of the config that is there.
    written: String,
    resources: Vec<ProposedResource>,
    notes: Vec<String>,
}

impl Survey<'_> {
    /// Whether the config has the resource at `location`, perhaps as a comment, or is to get it.
    async fn knows(&self, location: &str) -> bool {
        if self.written.contains(&format!("\"{location}\""))
            || self.resources.iter().any(|it| it.location == location)
        {
            return true;
        }
        let Ok(resource) = parse_resource(location, self.project).await else { return false };
        for entry in &self.config.resources {
            let known = parse_resource(&entry.spec, self.project).await;
            if known.is_ok_and(|it| {
                it.location == resource.location && it.resource_type == resource.resource_type
            }) {
                return true;
            }
        }
        false
    }

    /// Proposes a resource that is not known yet. Returns whether it can be used.
    async fn offer(&mut self, mut proposed: ProposedResource) -> bool {
        let entry = ConfiguredResource {
            spec: proposed.location.clone(),
            password_env: proposed.password_env.clone(),
            origin: "it cannot be read".to_owned(),
            ..Default::default()
        };
        let probe = async {
            let resource = configured_resource(&entry, self.project).await?;
            self.context.factory.probe(&resource, &SandboxStrategy::Snapshot).await
        };
        if proposed.problem.is_none() {
            proposed.problem = probe.await.err().map(|error| error.describe());
        }
        let is_usable = proposed.problem.is_none();
        if !self.knows(&proposed.location).await {
            self.resources.push(proposed);
        }
        is_usable
    }

    async fn offer_new(&mut self, comment: &str, location: &str) -> bool {
        self.offer(ProposedResource {
            comment: comment.to_owned(),
            location: location.to_owned(),
            ..Default::default()
        })
        .await
    }

    async fn sqlite(&mut self, file: &Path) {
        match file.to_str() {
            Some(path) => {
                self.offer_new("A SQLite database, compared and merged by row.", path).await;
            }
            None => self.notes.push(format!(
                "{} is saved as a plain file, since TOML cannot spell its name.",
                text::path(file)
            )),
        }
    }

    /// Returns the compose file, and whether its stack can be covered.
    async fn compose(&mut self) -> Option<(ComposeFile, bool)> {
        let file = ComposeFile::find(self.project)?;
        let comment = format!("The containers, volumes and databases of {}.", file.name);
        Some((file, self.offer_new(&comment, "compose:.").await))
    }

    async fn dev_container(&mut self) {
        let files = [".devcontainer/devcontainer.json", ".devcontainer.json"];
        let Some(file) = files.iter().find(|file| self.project.join(file).is_file()) else {
            return;
        };
        let is_service = read_text(&self.project.join(file))
            .is_ok_and(|text| text.contains("dockerComposeFile"));
        let has_stack =
            self.resources.iter().any(|it| it.location == "compose:." && it.problem.is_none());
        let problem =
            (is_service && has_stack).then(|| "it is a service of the compose project".to_owned());
        let comment = "The project's dev container.".to_owned();
        self.offer(ProposedResource {
            comment,
            location: "devcontainer:.".to_owned(),
            problem,
            ..Default::default()
        })
        .await;
    }

    async fn database_urls(
        &mut self,
        stack: Option<(ComposeFile, bool)>,
        mut may_connect: impl FnMut(&str) -> bool,
    ) -> Result<()> {
        for value in project_variable(self.project, URL_VARIABLE)? {
            if let Some(file) = sqlite_path(&value) {
                let file = retake_sandbox_core::paths::normalise(&self.project.join(file));
                if is_sqlite(&file) {
                    self.sqlite(file.strip_prefix(self.project).unwrap_or(&file)).await;
                }
                continue;
            }
            let Some(mut url) = Url::parse(&value)
                .filter(|url| url.scheme.starts_with("postgres") || url.scheme == "postgis")
            else {
                self.notes.push(format!("{URL_VARIABLE} leads to neither PostgreSQL nor SQLite, so that database is not covered."));
                continue;
            };
            // Frameworks put their driver in the scheme, and settings of their own in the query.
            url.scheme = "postgres".to_owned();
            url.parameters.retain(|it| {
                !["schema=", "pgbouncer=", "connection_limit=", "pool="]
                    .iter()
                    .any(|own| it.starts_with(own))
            });
            let password_env = url.secret.take().map(|_| URL_VARIABLE.to_owned());
            let location = url.expose();
            if self.knows(&location).await {
                continue;
            }
            let hosts = Host::all_of(&url);
            let problem = match &stack {
                Some((file, _)) if hosts.iter().any(|host| file.services.contains(&host.name)) => {
                    Some("it is a service of the compose project".to_owned())
                }
                Some((file, true))
                    if hosts
                        .iter()
                        .any(|host| host.is_local() && file.ports.contains(&host.port)) =>
                {
                    Some("the compose project covers it".to_owned())
                }
                _ if hosts.iter().all(Host::is_local) || may_connect(&location) => None,
                _ => Some("it is on another host, and an undo would write to it".to_owned()),
            };
            let comment = format!("The PostgreSQL database in {URL_VARIABLE}.");
            self.offer(ProposedResource { comment, location, password_env, problem }).await;
        }
        Ok(())
    }
}
