//! The policy of a plan: how much it keeps, and whether it is watched.
//!
//! Retention goes over all plans, from whichever project the command was started in. So a plan's
//! policy comes from the config of its own project, and not from that of the current directory.

use std::{
    env,
    path::{Path, PathBuf},
};

use retake::{PlanInfo, Policy, Result};

use crate::{
    config::{
        Config, RememberedRetention, Variables, merge_variables, process_variable, set_retention,
    },
    metadata::{self, CONFIGURED_RETENTION_KEY},
    root::find_config_directory,
};

pub(crate) fn policy_of(plan: &PlanInfo) -> Result<Policy> {
    let config = Config::load_files(config_directory_of(plan))?;
    combine(config, &remembered_by(plan), &process_variable, runs_near(plan))
}

/// The policy from a plan's config files, from what it remembers, and from this command's variables.
///
/// What it remembers can only raise a limit. The variables can lower one only if the command
/// `runs_near` the plan, since they may have been set for another project.
fn combine(
    mut config: Config,
    remembered: &RememberedRetention,
    variables: Variables,
    runs_near: bool,
) -> Result<Policy> {
    let mut from_memory = config.policy;
    if config.directory.is_none() {
        for (key, value) in &remembered.file {
            set_retention(&mut from_memory, key, value)?;
        }
    }
    for (key, value) in &remembered.variables {
        set_retention(&mut from_memory, key, value)?;
    }
    let without_variables = at_least(from_memory, config.policy);

    config.policy = without_variables;
    merge_variables(&mut config, variables)?;
    if runs_near { Ok(config.policy) } else { Ok(at_least(config.policy, without_variables)) }
}

fn at_least(mut policy: Policy, floor: Policy) -> Policy {
    policy.checkpoints = policy.checkpoints.max(floor.checkpoints);
    policy.closed_for = policy.closed_for.max(floor.closed_for);
    policy.budget = policy.budget.max(floor.budget);
    policy
}

fn remembered_by(plan: &PlanInfo) -> RememberedRetention {
    let json = plan.metadata.get(CONFIGURED_RETENTION_KEY);
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// The retention settings that `plan` should remember from here on, if they are not those that it
/// has. A config that cannot be read changes nothing: [`policy_of`] gives that error.
pub(crate) fn changed_retention(plan: &PlanInfo) -> Option<RememberedRetention> {
    let former = remembered_by(plan);
    let config = Config::load(config_directory_of(plan)).ok()?;
    let mut present = config.retention;
    if config.directory.is_none() {
        present.file.clone_from(&former.file);
    }
    if present != former && runs_near(plan) { Some(present) } else { None }
}

/// The plan's project, and then those of its originals that have a path.
fn paths_of(plan: &PlanInfo) -> impl Iterator<Item = &Path> {
    let originals = plan.sandboxes.iter().filter_map(|sandbox| sandbox.resource.location.as_path());
    metadata::project_of(plan).into_iter().chain(originals)
}

pub(crate) fn config_directory_of(plan: &PlanInfo) -> Option<PathBuf> {
    paths_of(plan).find_map(find_config_directory)
}

/// Whether this command runs at, above or below one of the plan's paths.
fn runs_near(plan: &PlanInfo) -> bool {
    let directory = match env::current_dir() {
        Ok(directory) if directory.parent().is_some() => Some(directory),
        // Background work runs in `/`, and `PWD` tells it where the command was.
        _ => env::var_os("PWD").map(PathBuf::from),
    };
    directory.is_some_and(|directory| is_near(&directory, &paths_of(plan).collect::<Vec<_>>()))
}

/// The root directory is near no plan. Any other is near a plan that has no paths.
fn is_near(directory: &Path, paths: &[&Path]) -> bool {
    if directory.parent().is_none() {
        return false;
    }
    paths.is_empty()
        || paths.iter().any(|path| path.starts_with(directory) || directory.starts_with(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit on checkpoints that each source gives. The library's default is 200.
    #[derive(Default)]
    struct Case {
        project_file: Option<usize>,
        remembered_file: Option<usize>,
        remembered_variable: Option<usize>,
        variable: Option<usize>,
        runs_near: bool,
    }

    fn limit(case: Case) -> usize {
        let mut config = Config::default();
        if let Some(limit) = case.project_file {
            config.directory = Some("/project".into());
            config.policy.checkpoints = limit;
        }
        let entry = |limit: usize| ("checkpoints".to_owned(), limit.to_string());
        let remembered = RememberedRetention {
            file: case.remembered_file.into_iter().map(entry).collect(),
            variables: case.remembered_variable.into_iter().map(entry).collect(),
        };
        let variables = |name: &str| match name {
            "RETAKE_RETENTION_CHECKPOINTS" => case.variable.map(|limit| limit.to_string()),
            _ => None,
        };
        combine(config, &remembered, &variables, case.runs_near).unwrap().checkpoints
    }

    #[test]
    fn the_remembered_file_counts_only_while_the_project_is_away() {
        let away = || Case { remembered_file: Some(900), ..Case::default() };
        assert_eq!(limit(away()), 900);
        assert_eq!(limit(Case { project_file: Some(10), ..away() }), 10);
    }

    #[test]
    fn what_is_remembered_never_lowers_a_limit() {
        assert_eq!(limit(Case { remembered_file: Some(5), ..Case::default() }), 200);
        let project = || Case { project_file: Some(10), ..Case::default() };
        assert_eq!(limit(Case { remembered_variable: Some(5), ..project() }), 10);
        assert_eq!(limit(Case { remembered_variable: Some(50), ..project() }), 50);
    }

    #[test]
    fn a_variable_lowers_a_limit_only_near_the_plan() {
        assert_eq!(limit(Case { variable: Some(5), runs_near: true, ..Case::default() }), 5);
        assert_eq!(limit(Case { variable: Some(5), ..Case::default() }), 200);
        assert_eq!(limit(Case { variable: Some(900), ..Case::default() }), 900);
    }

    #[test]
    fn near_is_at_above_or_below_but_never_the_root() {
        let paths = [Path::new("/srv/app")];
        for directory in ["/srv", "/srv/app", "/srv/app/src"] {
            assert!(is_near(directory.as_ref(), &paths), "{directory}");
        }
        assert!(!is_near("/srv/apple".as_ref(), &paths));
        assert!(!is_near("/".as_ref(), &paths));
        assert!(is_near("/anywhere".as_ref(), &[]));
    }
}
