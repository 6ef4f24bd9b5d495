//! Keeping a plan in step with config that is edited while the plan is open.

use std::{collections::BTreeMap, path::Path};

use retake::{
    MOVED_RESOURCES_KEY, PlanInfo, Resource, ResourceRequest, Result, Rules, SandboxStrategy,
    mask_secrets, parse_resource,
};
use serde_json::json;

use crate::{
    config::{Config, ConfiguredResource},
    context::ProjectContext,
    metadata::{CONFIGURED_RETENTION_KEY, CONFIGURED_RULES_KEY},
    patterns::Patterns,
    policy::changed_retention,
    request::{configured_resource, distinct_name},
    root::find_config_directory,
    selected::SelectedPlan,
};

impl ProjectContext {
    /// Brings a plan up to date before a checkpoint: adds `more` to its rules, and has it remember
    /// the present retention settings. A project's in-place plan lives long, so it also follows
    /// edits to the patterns in config, and gains the resources that are added there.
    pub async fn follow_config(&self, selected: &SelectedPlan, more: Patterns) -> Result<()> {
        let info = &selected.info;
        let mut rules = info.rules.clone();
        let mut metadata = BTreeMap::new();
        if let Some(formerly_configured) = configured_rules(info)
            && let Some(project) = selected.project()
        {
            let config = Config::load(find_config_directory(project))?;
            self.join_new_resources(selected, &config, project).await;
            metadata.insert(CONFIGURED_RULES_KEY.to_owned(), json!(config.rules).to_string());
            rules = replace_configured(rules, &formerly_configured, config.rules);
        }
        let rules = more.added_to(rules);

        let retention = changed_retention(info);
        if let Some(retention) = &retention {
            metadata.insert(CONFIGURED_RETENTION_KEY.to_owned(), json!(retention).to_string());
        }
        if rules != info.rules || retention.is_some() {
            selected.plan.set_rules(rules, metadata).await?;
        }
        Ok(())
    }

    /// Adds to a plan the resources that its config has gained. One that cannot be added now must not
    /// keep the others from being saved, so that is only a notice.
    async fn join_new_resources(&self, selected: &SelectedPlan, config: &Config, project: &Path) {
        let directory = config.directory.as_deref().unwrap_or(project);
        let mut names: Vec<String> =
            selected.info.sandboxes.iter().map(|it| it.resource.name.clone()).collect();
        for entry in unjoined(&selected.info, config, project).await {
            let join = async {
                let resource = configured_resource(entry, directory).await?;
                let taken: Vec<&str> = names.iter().map(String::as_str).collect();
                let name =
                    entry.name.clone().unwrap_or_else(|| distinct_name(&resource.name, &taken));
                let mut request = ResourceRequest::from(resource.named(&name));
                request.strategy = entry.strategy.clone().filter(|it| *it == SandboxStrategy::None);
                request.env.clone_from(&entry.env);
                selected.plan.add_resource(request).await.map(|()| name)
            };
            match join.await {
                Ok(name) => {
                    self.notify(&format!(
                        "`{name}` has joined the plan, and is covered from here on."
                    ));
                    names.push(name);
                }
                Err(error) => self.notify(&format!(
                    "`{}` is not covered yet: {}. {}",
                    mask_secrets(&entry.spec),
                    error.describe(),
                    error.hint()
                )),
            }
        }
    }
}

impl SelectedPlan {
    /// The resources that its config lists and that it does not have yet, as config spells them.
    pub async fn unjoined_resources(&self) -> Result<Vec<String>> {
        let Some(project) = self.project() else { return Ok(Vec::new()) };
        let config = Config::load(find_config_directory(project))?;
        let mut entries = unjoined(&self.info, &config, project).await;
        // A path that does not exist may be mistyped, unless the plan has it and it was deleted.
        let directory = config.directory.as_deref().unwrap_or(project);
        for entry in &config.resources {
            let path = entry.spec.split_once(':').map_or(&*entry.spec, |(_, path)| path);
            let path = retake_sandbox_core::paths::normalise(&directory.join(path));
            let mut locations = self.info.sandboxes.iter().map(|it| it.resource.location.as_path());
            if parse_resource(&entry.spec, directory).await.is_err()
                && !locations.any(|location| location == Some(&path))
            {
                entries.push(entry);
            }
        }
        Ok(entries.iter().map(|entry| mask_secrets(&entry.spec)).collect())
    }
}

/// The resources of `config` that `plan` does not cover. A path that does not exist has nothing to
/// cover, and may be one of the plan's that was deleted.
async fn unjoined<'a>(
    plan: &PlanInfo,
    config: &'a Config,
    project: &Path,
) -> Vec<&'a ConfiguredResource> {
    let directory = config.directory.as_deref().unwrap_or(project);
    // The config of a pulled project still lists them where they were. Those are someone else's.
    let moved = plan.metadata.get(MOVED_RESOURCES_KEY);
    let mut known: Vec<Resource> =
        moved.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default();
    known.extend(plan.sandboxes.iter().map(|sandbox| sandbox.resource.clone()));
    let mut entries = Vec::new();
    for entry in &config.resources {
        let Ok(listed) = parse_resource(&entry.spec, directory).await else { continue };
        let name = entry.name.as_ref().unwrap_or(&listed.name);
        if !known.iter().any(|resource| covers(resource, &listed, name)) {
            entries.push(entry);
        }
    }
    entries
}

/// Those of the plan's rules that came from config, if it follows config.
fn configured_rules(plan: &PlanInfo) -> Option<Rules> {
    serde_json::from_str(plan.metadata.get(CONFIGURED_RULES_KEY)?).ok()
}

/// `rules` with the `present` config's patterns in place of the `former` config's. The patterns that
/// the user gave directly stay, and come last.
fn replace_configured(mut rules: Rules, former: &Rules, present: Rules) -> Rules {
    rules.exclude.retain(|pattern| !former.exclude.contains(pattern));
    rules.include.retain(|pattern| !former.include.contains(pattern));
    Patterns { exclude: rules.exclude, include: rules.include }.added_to(present)
}

/// Whether a plan's resource, `known`, covers the one that config has `listed` under `name`.
fn covers(known: &Resource, listed: &Resource, name: &str) -> bool {
    match (known.location.as_path(), listed.location.as_path()) {
        (Some(known), Some(path)) if listed.resource_type.is_directory() => path.starts_with(known),
        // The directory around a database saves it only as a plain file.
        (Some(known), Some(path)) => path == known,
        // A compose project is listed by its folder, and the plan has its name.
        (None, Some(_)) => known.resource_type == listed.resource_type,
        // The plan has the address in full, so only its last part, the default name, can be compared.
        _ => {
            let unnamed = Resource::new(known.resource_type.clone(), known.location.clone());
            known.resource_type == listed.resource_type
                && (known.name == name || unnamed.name == listed.name)
        }
    }
}

#[cfg(test)]
mod tests {
    use retake::{Location, ResourceType};

    use super::*;

    fn excluding(patterns: &[&str]) -> Rules {
        let mut rules = Rules::default();
        rules.exclude = patterns.iter().map(ToString::to_string).collect();
        rules
    }

    #[test]
    fn an_edit_to_config_keeps_the_patterns_that_the_user_gave_directly() {
        let rules = excluding(&["old", "kept", "mine"]);
        let rules =
            replace_configured(rules, &excluding(&["old", "kept"]), excluding(&["kept", "new"]));
        assert_eq!(rules.exclude, ["kept", "new", "mine"]);
    }

    #[test]
    fn a_directory_covers_the_directories_in_it_but_no_database() {
        let at =
            |resource_type, path: &str| Resource::new(resource_type, Location::Path(path.into()));
        let app = at(ResourceType::FsDirectory, "/app");
        assert!(covers(&app, &at(ResourceType::FsDirectory, "/app/src"), "src"));
        assert!(!covers(&app, &at(ResourceType::FsDirectory, "/other"), "other"));
        assert!(!covers(&app, &at(ResourceType::Sqlite, "/app/db"), "db"));
    }
}
