//! Deciding what a command sees, and where it may write.

use std::path::{Path, PathBuf};

use retake_confine::{
    Confinement, ENGINE_VARIABLES, EngineSocket, Namespaces, StandIn, Writes, engine_sockets,
    probe_landlock, probe_namespaces,
};
use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Mount, Result, Variable, text};
use retake_store::create_private_directory;

use super::{
    command::Command,
    diversions::{Redirected, hosts_for},
    engine_socket, landlock_alone, view,
};
use crate::{
    catalog::{PlanRecord, SandboxEntry},
    context::Context,
    kinds::kind_of,
    session::{Port, open_network},
};

/// Tells a retake inside a strict command which plan alone it can write.
pub(crate) const STRICT_VARIABLE: &str = "RETAKE_STRICT_PLAN";

/// How a command is to reach its plan's sandboxes.
pub(super) struct Ways {
    pub(super) mounts: Vec<Mount>,
    pub(super) servers: Vec<Redirected>,
    pub(super) service_ports: Vec<Port>,
    /// The `NAME=value` that it and all that it starts have in their environment.
    pub(super) marker: String,
}

/// How one command is to be started. Working that out blocks.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) confinement: Confinement,
    pub(crate) env: Vec<Variable>,
    /// The originals that its sandboxes hide.
    pub(crate) hidden: Vec<PathBuf>,
    /// The sandboxes that it reaches at their originals' addresses.
    pub(super) redirected: Vec<Redirected>,
    pub(super) engine_socket: Option<EngineSocket>,
}

impl Launch {
    pub(super) fn new(
        context: &Context,
        plan: &PlanRecord,
        ways: Ways,
        command: &Command,
    ) -> Result<Self> {
        let Ways { mounts, servers, service_ports, marker } = ways;
        let targets: Vec<PathBuf> = mounts.iter().filter_map(target_of).collect();
        let mut launch = Self { hidden: originals_among(plan, &targets), ..Self::default() };
        let mut granted = granted_paths(command)?;

        // A command of this plan that starts another has the mounts already.
        let is_inside = context.is_inside(&plan.id);
        let mounts = if is_inside { Vec::new() } else { mounts };
        let sockets = if command.strict { engine_sockets(engines_of(plan)) } else { Vec::new() };
        let needs_namespaces = command.no_network
            || (!is_inside && plan.sandboxes.iter().any(|entry| entry.record.only_in_commands))
            || (!context.is_started_by(&plan.id) && !plan.surroundings.is_default());
        let has_fallback = !mounts.is_empty() || command.strict;
        // Only in a user namespace is a supervisor sure to be let into another process.
        let helps_supervisor = !servers.is_empty() && !os::user::is_root();
        if !command.strict {
            launch.engine_socket = engine_socket::open(context, plan, marker, &granted)?;
        }
        let socket_covers = launch.engine_socket.iter().flat_map(EngineSocket::covers);
        let socket_covers: Vec<(PathBuf, PathBuf)> = socket_covers.collect();
        let mut no_namespaces = None;
        if needs_namespaces || has_fallback || helps_supervisor || !socket_covers.is_empty() {
            match context.require_namespaces() {
                Ok(()) => {
                    let mut namespaces =
                        surroundings(context, plan, &servers, &service_ports, &granted, command)?;
                    namespaces.stand_ins.extend(socket_covers);
                    namespaces.mounts.extend(mounts);
                    namespaces.originals.clone_from(&launch.hidden);
                    namespaces.hidden.extend(sockets.clone());
                    launch.confinement.namespaces = Some(namespaces);
                }
                Err(error) if needs_namespaces => {
                    return Err(error.with_context("the command cannot be confined"));
                }
                Err(error) => no_namespaces = has_fallback.then_some(error),
            }
        }

        // Without its mounts, what the command finds at these paths are the originals themselves.
        let mut exposed = Vec::new();
        if no_namespaces.is_some() && !is_inside {
            exposed = std::mem::take(&mut launch.hidden);
        }
        let mut writable = targets;
        writable.retain(|target| !exposed.contains(target));
        let locations = plan.sandboxes.iter().filter_map(|entry| entry.record.location.as_path());
        writable.extend(locations.map(PathBuf::from));
        if command.strict {
            if let Some(capture) = view::capture_of(context, plan)? {
                writable.extend(capture.writable()?);
            }
            if no_namespaces.is_some() {
                granted = landlock_alone::without_originals(granted, &exposed);
            }
            writable.extend(granted);
            let mut writes = launch.make_strict(context, plan, writable)?;
            if let Some(cause) = &no_namespaces {
                let gaps = landlock_alone::complete_strict(&mut writes, &exposed, sockets)?;
                gaps.report(context, cause);
                launch.env.extend(gaps.variables());
            }
            launch.confinement.writes = Some(writes);
        } else {
            if let Some(cause) = &no_namespaces {
                launch.confinement.writes =
                    landlock_alone::protect(context, cause, &exposed, writable);
            }
            launch.lead_to_engine(plan);
        }

        launch.set_directory(plan, command)?;
        launch.divert(context, plan, servers, command)?;
        Ok(launch)
    }

    /// Sets the directory to start in, and those above it in case the sandbox lacks it.
    fn set_directory(&mut self, plan: &PlanRecord, command: &Command) -> Result<()> {
        if let Some((record, inside)) = command.start_point(plan)?
            && let Some(original) = record.resource.location.as_path()
            && let Some(sandbox) = record.location.as_path()
        {
            let is_mounted = self.hidden.iter().any(|hidden| hidden == original);
            let root = if is_mounted { original } else { sandbox };
            let below_root = |inside: &Path| -> PathBuf { root.iter().chain(inside).collect() };
            match &command.current_dir {
                Some(exact) if exact.is_relative() => {
                    self.start_at(below_root(&inside).join(exact))
                }
                Some(_) => self.start_at(below_root(&inside)),
                None => {
                    self.start_at(below_root(&inside));
                    self.confinement.directories.extend(inside.ancestors().skip(1).map(below_root));
                }
            }
        } else if let Some(exact) = &command.current_dir {
            self.start_at(std::path::absolute(exact).context("resolve", exact)?);
        } else if self.confinement.namespaces.is_some()
            && let Ok(current) = std::env::current_dir()
        {
            // Entering a namespace, or a new root, loses the current directory.
            self.confinement.directories = current.ancestors().map(PathBuf::from).collect();
        }
        Ok(())
    }

    fn start_at(&mut self, directory: PathBuf) {
        self.env.push(Variable::Set("PWD", directory.clone().into()));
        self.confinement.directories = vec![directory];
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
        let home = context.home();
        let temporary = context.plan_directory(&plan.id).join("tmp");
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
        // These let retake checkpoint and roll back from inside, while `rm` cannot remove saved
        // work.
        let without_removal = ["store", "locks", "catalog.db", "catalog.db-wal", "catalog.db-shm"]
            .map(|name| home.join(name));
        self.env.push(Variable::Set("TMPDIR", temporary.into()));
        self.env.extend(ENGINE_VARIABLES.map(Variable::Remove));
        self.env.push(Variable::Set(STRICT_VARIABLE, plan.id.as_str().into()));
        Ok(Writes { allowed, without_removal: without_removal.to_vec(), ..Writes::default() })
    }
}

/// The namespaces that give a command its plan's surroundings, and as yet no sandbox.
fn surroundings(
    context: &Context,
    plan: &PlanRecord,
    servers: &[Redirected],
    service_ports: &[Port],
    granted: &[PathBuf],
    command: &Command,
) -> Result<Namespaces> {
    let mut namespaces = Namespaces {
        plan: plan.id.to_string(),
        no_network: command.no_network,
        ..Namespaces::default()
    };
    let mut stand_ins = StandIn::for_ssh();
    if !context.is_started_by(&plan.id) {
        namespaces.network = open_network(context, plan, service_ports)?;
        namespaces.hidden = view::hidden_paths(plan);
        namespaces.pinned = view::above_hidden_paths(plan);
    }
    if command.no_network {
        stand_ins.extend(hosts_for(servers));
    } else if namespaces.network.is_some() {
        stand_ins.extend(StandIn::for_resolver());
    }
    namespaces.stand_ins = view::write_stand_ins(context, plan, stand_ins)?;
    if let Some(capture) = view::capture_of(context, plan)?.filter(|_| !context.is_inside(&plan.id))
    {
        namespaces.mounts = view::ways_through(plan, &capture, granted)?;
        namespaces.capture = Some(capture);
    }
    Ok(namespaces)
}

/// The plan's originals on this machine that are among the `targets` of its mounts.
fn originals_among(plan: &PlanRecord, targets: &[PathBuf]) -> Vec<PathBuf> {
    let mut originals = Vec::new();
    for SandboxEntry { record, .. } in &plan.sandboxes {
        if record.location.as_path().is_some()
            && let Some(original) = record.resource.location.as_path()
            && targets.iter().any(|target| target == original)
        {
            originals.push(original.to_owned());
        }
    }
    originals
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
pub(super) fn engines_of(plan: &PlanRecord) -> impl Iterator<Item = String> {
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
