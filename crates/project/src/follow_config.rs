//! Keeping a plan in step with config that is edited while the plan is open.

use std::{collections::BTreeMap, path::Path};

use retake::{PlanInfo, Resource, Result, Rules, parse_resource};
use serde_json::json;

use crate::{
    config::Config,
    context::ProjectContext,
    metadata::{CONFIGURED_RETENTION_KEY, CONFIGURED_RULES_KEY},
    patterns::Patterns,
    policy::changed_retention,
    root::find_config_directory,
    selected::SelectedPlan,
};

impl ProjectContext {
    /// Brings a plan up to date before a checkpoint: adds `more` to its rules, and has it remember
    /// the present retention settings. A project's in-place plan lives long, so it also follows
    /// edits to the patterns in config.
    pub async fn follow_config(&self, selected: &SelectedPlan, more: Patterns) -> Result<()> {
        let info = &selected.info;
        let mut rules = info.rules.clone();
        let mut metadata = BTreeMap::new();
        if let Some(formerly_configured) = configured_rules(info)
            && let Some(project) = selected.project()
        {
            let config = Config::load(find_config_directory(project))?;
            self.mention_new_resources(info, &config, project).await;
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

    /// A plan's resources are fixed, so one that the config has gained since is not saved.
    async fn mention_new_resources(&self, plan: &PlanInfo, config: &Config, project: &Path) {
        let directory = config.directory.as_deref().unwrap_or(project);
        for entry in &config.resources {
            let Ok(listed) = parse_resource(&entry.spec, directory).await else { continue };
            let name = entry.name.as_ref().unwrap_or(&listed.name);
            if !plan.sandboxes.iter().any(|sandbox| covers(&sandbox.resource, &listed, name)) {
                self.notify(&format!(
                    "`{name}` is not covered: it came into the config after plan {id} was made. \
                     After `retake plan apply {id}`, the next checkpoint starts a plan that has it.",
                    id = plan.id
                ));
            }
        }
    }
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
