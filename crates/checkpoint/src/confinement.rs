//! Deciding what a command sees, and where it may write.

mod landlock_alone;

use std::path::{Path, PathBuf};

use retake_confine::{
    Confinement, ENGINE_VARIABLES, Namespaces, Writes, engine_sockets, probe_landlock,
    probe_namespaces, variable_to_reach_engine,
};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Mount, Result, text};
use retake_store::create_private_directory;

use crate::{Command, catalog::PlanRecord, context::Context, kinds::kind_of};

/// Tells a retake inside a strict command which plan alone it can write.
pub(crate) const STRICT_VARIABLE: &str = "RETAKE_STRICT_PLAN";

/// How one command is to be started. Working that out blocks.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) confinement: Confinement,
    /// Variables to set, or with `None` to remove.
    pub(crate) env: Vec<(&'static str, Option<PathBuf>)>,
    /// The originals that its sandboxes hide.
    pub(crate) hidden: Vec<PathBuf>,
}

impl Launch {
    pub(crate) fn new(
        context: &Context,
        plan: &PlanRecord,
        mounts: Vec<Mount>,
        command: &Command,
    ) -> Result<Self> {
        let records = || plan.sandboxes.iter().map(|entry| &entry.record);
        let targets: Vec<PathBuf> = mounts.iter().filter_map(target_of).collect();
        let on_host = records().filter(|record| record.location.as_path().is_some());
        let originals = on_host.filter_map(|record| record.resource.location.as_path());
        let originals: Vec<PathBuf> = originals
            .filter(|path| targets.iter().any(|target| target == path))
            .map(PathBuf::from)
            .collect();
        let locations = records().filter_map(|record| record.location.as_path()).map(PathBuf::from);
        let mut launch = Self { hidden: originals.clone(), ..Self::default() };

        // A command of this plan that starts another has the mounts already.
        let mounts = if context.is_inside(&plan.id) { Vec::new() } else { mounts };
        let sockets = if command.strict { engine_sockets(engines_of(plan)) } else { Vec::new() };
        let mut no_namespaces = None;
        if !mounts.is_empty() || command.strict || command.no_network {
            match probe_namespaces() {
                Ok(()) => {
                    let hidden = sockets.clone();
                    let (plan, no_network) = (plan.id.to_string(), command.no_network);
                    launch.confinement.namespaces = Some(Namespaces {
                        plan,
                        mounts,
                        originals: originals.clone(),
                        hidden,
                        no_network,
                    });
                }
                Err(error)
                    if command.no_network
                        || (records().any(|record| record.only_in_commands)
                            && !context.is_inside(&plan.id)) =>
                {
                    return Err(error.with_context("the command cannot be confined"));
                }
                Err(error) => no_namespaces = Some(error),
            }
        }

        // Without its mounts, what the command finds at these paths are the originals themselves.
        let mut exposed = Vec::new();
        if no_namespaces.is_some() && !context.is_inside(&plan.id) {
            exposed = std::mem::take(&mut launch.hidden);
        }
        let mut sandboxes = targets;
        sandboxes.retain(|target| !exposed.contains(target));
        sandboxes.extend(locations);
        if command.strict {
            let mut granted = granted_paths(command)?;
            if no_namespaces.is_some() {
                granted = landlock_alone::sparing(granted, &exposed);
            }
            sandboxes.extend(granted);
            let mut writes = launch.make_strict(context, plan, sandboxes)?;
            if let Some(cause) = &no_namespaces {
                let gaps = landlock_alone::complete_strict(&mut writes, &exposed, sockets)?;
                gaps.tell(context, cause, &mut launch);
            }
            launch.confinement.writes = Some(writes);
        } else {
            if let Some(cause) = &no_namespaces {
                launch.confinement.writes =
                    landlock_alone::protect(context, cause, &exposed, sandboxes);
            }
            launch.lead_to_engine(plan);
        }

        if let Some((record, inside)) = command.start_point(plan)?
            && let (Some(original), Some(sandbox)) =
                (record.resource.location.as_path(), record.location.as_path())
        {
            let root = if launch.hidden.iter().any(|hidden| hidden == original) {
                original
            } else {
                sandbox
            };
            let directories = inside.ancestors().map(|inside| root.iter().chain(inside).collect());
            launch.confinement.directories = directories.collect();
            launch.env.push(("PWD", launch.confinement.directories.first().cloned()));
        }
        Ok(launch)
    }

    /// Has a command's container programs use the engine that holds the plan's sandboxes.
    fn lead_to_engine(&mut self, plan: &PlanRecord) {
        if let Some(host) = engines_of(plan).next()
            && let Some(variable) = variable_to_reach_engine(&host)
        {
            self.env.push((variable, Some(host.into())));
        }
    }

    /// Sets a strict command's variables, and returns where it may write.
    fn make_strict(
        &mut self,
        context: &Context,
        plan: &PlanRecord,
        mut allowed: Vec<PathBuf>,
    ) -> Result<Writes> {
        for record in
            plan.sandboxes.iter().map(|entry| &entry.record).filter(|record| record.in_place)
        {
            let kind = kind_of(&record.resource.resource_type);
            if let Some(trouble) = kind.trouble_without_sidecars()
                && let Some(directory) = record.location.as_path().and_then(Path::parent)
                && !allowed.iter().any(|allowed| directory.starts_with(allowed))
            {
                let message = format!("under `--strict`, {trouble} beside {}", record.location);
                return Err(Error::new(ErrorKind::InvalidInput, message)
                    .with_hint(format!("Add `--allow-write {}`.", text::shell_word(directory))));
            }
        }
        let (home, temporary) = (context.home(), context.plan_directory(&plan.id).join("tmp"));
        // A sandbox may hide retake's state, and with it this directory.
        let temporary = if self.hidden.iter().any(|hidden| home.starts_with(hidden)) {
            "/dev/shm".into()
        } else {
            temporary
        };
        for directory in [&temporary, &context.plan_directory(&plan.id), &home.join("cache")] {
            create_private_directory(directory)?;
            allowed.push(directory.clone());
        }
        // Enough for retake to checkpoint and roll back from inside, and not to lose one to `rm`.
        let without_removal = ["store", "locks", "catalog.db", "catalog.db-wal", "catalog.db-shm"]
            .map(|name| home.join(name));
        let only = Some(plan.id.as_str().into());
        self.env.push(("TMPDIR", Some(temporary)));
        self.env.extend(ENGINE_VARIABLES.map(|name| (name, None)));
        self.env.push((STRICT_VARIABLE, only));
        Ok(Writes { allowed, without_removal: without_removal.to_vec(), ..Writes::default() })
    }
}

/// The paths of `--allow-write`, with symlinks resolved.
fn granted_paths(command: &Command) -> Result<Vec<PathBuf>> {
    let resolve = |path: &PathBuf| {
        path.canonicalize().context("allow writes to", path).map_err(|error| {
            error.with_hint("Only a path that exists can be allowed. Create it first.")
        })
    };
    command.allow_write.iter().map(resolve).collect()
}

/// The addresses of the engines that hold the plan's containers and volumes.
fn engines_of(plan: &PlanRecord) -> impl Iterator<Item = String> {
    let records = plan.sandboxes.iter().map(|entry| &entry.record);
    records.filter_map(|record| kind_of(&record.resource.resource_type).container_engine(record))
}

fn target_of(mount: &Mount) -> Option<PathBuf> {
    match mount {
        Mount::Bind { target, .. } | Mount::Link { target, .. } => Some(target.clone()),
        _ => None,
    }
}

/// Checks that commands can be confined on this machine: that they get their sandboxes in
/// the originals' places or, if `strict`, that their other writes can be denied.
pub async fn probe_confinement(strict: bool) -> Result<()> {
    retake_store::blocking(move || if strict { probe_landlock() } else { probe_namespaces() }).await
}

pub(crate) fn hidden_error(path: &Path, plan: &str) -> Error {
    let message =
        format!("{} is hidden here: this runs inside a command of plan {plan}", text::path(path));
    Error::new(ErrorKind::Unsupported, message)
        .with_path(path)
        .with_hint("Leave that command, and do this from outside.")
}
