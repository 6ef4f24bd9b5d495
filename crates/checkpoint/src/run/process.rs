//! Turning a command into a process, with its environment and its confinement.

use std::{env, ffi::OsStr, os::unix::process::CommandExt, path::Path, process::Stdio};

use retake_os as os;
use retake_sandbox_core::{Redirect, Result, Variable};

use super::{command::Command, confinement::Launch};
use crate::{
    catalog::{PlanRecord, SandboxEntry},
    home::secrets,
    kinds::kind_of,
    model::location_variable,
};

impl Command {
    /// The process to start.
    pub(super) fn into_process(
        self,
        plan: &PlanRecord,
        home: &Path,
        launch: Launch,
    ) -> Result<std::process::Command> {
        let mut process = std::process::Command::new(&self.argv[0]);
        os::open_files::restore_open_file_limit(&mut process);
        os::apart::unblock_signals_in(&mut process);
        if let Some(names) = &self.inherited {
            process.env_clear().envs(env::vars_os().filter(|(name, _)| names.contains(name)));
        }
        process.args(&self.argv[1..]).env("RETAKE_PLAN", plan.id.as_str()).env("RETAKE_HOME", home);
        for entry in plan.sandboxes.iter().filter(|entry| !entry.record.resource.is_outside()) {
            set_location_variables(&mut process, plan, entry, &launch);
        }
        for variable in launch.env {
            change_variable(&mut process, variable);
        }
        process.envs(self.env);
        process.stdin(self.stdin.unwrap_or_else(Stdio::inherit));
        process.stdout(self.stdout.unwrap_or_else(Stdio::inherit));
        process.stderr(self.stderr.unwrap_or_else(Stdio::inherit));
        if !self.foreground {
            process.process_group(0);
        }
        launch.confinement.apply_to(&mut process)?;
        Ok(process)
    }
}

/// Sets the variables that lead to one sandbox. A sandbox that lies in one of the hidden
/// originals is found at its own original's location.
fn set_location_variables(
    process: &mut std::process::Command,
    plan: &PlanRecord,
    entry: &SandboxEntry,
    launch: &Launch,
) {
    let record = &entry.record;
    let resource = &record.resource;
    let is_hidden = record
        .location
        .as_path()
        .is_some_and(|path| launch.hidden.iter().any(|original| path.starts_with(original)));
    let location = if is_hidden { &resource.location } else { &record.location };
    let location = secrets::with_password(location, resource.secret.as_ref());
    let redirected = launch.redirected.iter().find(|server| server.resource == resource.name);
    let mut variables = redirected.map(|it| it.redirect.variables.clone()).unwrap_or_default();
    let relayed_location = variables.remove(Redirect::LOCATION);
    let location = relayed_location.as_deref().map_or(location.as_os_str(), OsStr::new);

    let of_same_type = plan
        .sandboxes
        .iter()
        .filter(|other| other.record.resource.resource_type == resource.resource_type);
    if of_same_type.count() == 1 {
        for variable in kind_of(&resource.resource_type).command_variables(record, location) {
            change_variable(process, variable);
        }
        process.envs(&record.variables);
    }
    process.envs(variables);
    process.env(location_variable(&resource.name), location);
    process.envs(entry.env.iter().map(|name| (name, location)));
}

fn change_variable(process: &mut std::process::Command, variable: Variable) {
    match variable {
        Variable::Set(name, value) => process.env(name, value),
        Variable::Remove(name) => process.env_remove(name),
    };
}
