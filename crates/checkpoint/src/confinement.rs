//! Deciding what a command sees, and where it may write.

use std::{
    env,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use retake_confine::{Confinement, Namespaces, Writes, probe_landlock, probe_namespaces};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Mount, ResourceType, Result, text};
use retake_tree_store::create_private_directory;

use crate::{Command, catalog::PlanRecord, context::Context};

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
        if !mounts.is_empty() || command.strict || command.no_network {
            match probe_namespaces() {
                Ok(()) => {
                    let hidden = if command.strict { docker_sockets() } else { Vec::new() };
                    let (plan, no_network) = (plan.id.to_string(), command.no_network);
                    launch.confinement.namespaces =
                        Some(Namespaces { plan, mounts, originals, hidden, no_network });
                }
                Err(error)
                    if command.strict
                        || command.no_network
                        || records().any(|record| record.only_in_commands) =>
                {
                    return Err(error.with_context("the command cannot be confined"));
                }
                Err(error) => {
                    let reachable =
                        targets.iter().filter(|target| !originals.contains(target)).cloned();
                    launch.confinement.writes = second_best(
                        context,
                        &error,
                        &originals,
                        reachable.chain(locations.clone()),
                    );
                    launch.hidden.clear();
                }
            }
        }
        if command.strict {
            launch.make_strict(
                context,
                plan,
                command,
                targets.into_iter().chain(locations).collect(),
            )?;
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

    fn make_strict(
        &mut self,
        context: &Context,
        plan: &PlanRecord,
        command: &Command,
        mut allowed: Vec<PathBuf>,
    ) -> Result<()> {
        for path in &command.allow_write {
            let found = path.canonicalize().context("allow writes to", path);
            allowed.push(found.map_err(|error| {
                error.with_hint("Only a path that exists can be allowed. Create it first.")
            })?);
        }
        for record in
            plan.sandboxes.iter().map(|entry| &entry.record).filter(|record| record.in_place)
        {
            let file = record
                .location
                .as_path()
                .filter(|_| record.resource.resource_type == ResourceType::Sqlite);
            if let Some(directory) = file.and_then(Path::parent)
                && !allowed.iter().any(|allowed| directory.starts_with(allowed))
            {
                let message = format!(
                    "under `--strict`, SQLite could not write its journal beside {}",
                    record.location
                );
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
        self.confinement.writes =
            Some(Writes { allowed, without_removal: without_removal.to_vec() });
        let only = Some(plan.id.as_str().into());
        self.env.extend([
            ("TMPDIR", Some(temporary)),
            ("DOCKER_HOST", None),
            (STRICT_VARIABLE, only),
        ]);
        Ok(())
    }
}

fn target_of(mount: &Mount) -> Option<PathBuf> {
    match mount {
        Mount::Bind { target, .. } | Mount::Link { target, .. } => Some(target.clone()),
        _ => None,
    }
}

/// Protects the originals as far as is possible without namespaces, and says how far that is.
fn second_best(
    context: &Context,
    cause: &Error,
    originals: &[PathBuf],
    sandboxes: impl Iterator<Item = PathBuf>,
) -> Option<Writes> {
    let names = originals.iter().map(text::path).collect::<Vec<_>>().join(" and ");
    let opening = format!("The command runs at the sandbox's own path ({}).", cause.describe());
    if probe_landlock().is_err() {
        context.notice(&format!(
            "{opening} Landlock is lacking too, so nothing keeps it from writing to {names}."
        ));
        return None;
    }
    context.notice(&format!(
        "{opening} Writes to {names} are denied, but it can still read there, and change modes, owners and times. \
         It cannot create entries in the directories above, or use sudo."
    ));
    let mut writes = Writes::around(&originals.iter().map(PathBuf::as_path).collect::<Vec<_>>());
    writes.allowed.extend(sandboxes);
    Some(writes)
}

/// The sockets through which a command could have Docker write anywhere.
fn docker_sockets() -> Vec<PathBuf> {
    let configured = env::var_os("DOCKER_HOST").and_then(|host| {
        host.as_bytes()
            .strip_prefix(b"unix://")
            .map(|path| PathBuf::from(std::ffi::OsStr::from_bytes(path)))
    });
    let rootless =
        env::var_os("XDG_RUNTIME_DIR").map(|directory| Path::new(&directory).join("docker.sock"));
    let desktop = env::home_dir().map(|home| home.join(".docker/desktop/docker.sock"));
    let usual = ["/run/docker.sock", "/var/run/docker.sock"].map(PathBuf::from);
    let found = [configured, rootless, desktop]
        .into_iter()
        .flatten()
        .chain(usual)
        .flat_map(|path| path.canonicalize());
    let mut sockets: Vec<PathBuf> = found
        .filter(|path| path.metadata().is_ok_and(|found| found.file_type().is_socket()))
        .collect();
    sockets.sort();
    sockets.dedup();
    sockets
}

/// Checks that commands can be confined on this machine: that they get their sandboxes in
/// the originals' places and, if `strict`, that their other writes can be denied.
pub async fn probe_confinement(strict: bool) -> Result<()> {
    retake_tree_store::blocking(move || {
        probe_namespaces()?;
        if strict { probe_landlock() } else { Ok(()) }
    })
    .await
}

pub(crate) fn hidden_error(path: &Path, plan: &str) -> Error {
    let message =
        format!("{} is hidden here: this runs inside a command of plan {plan}", text::path(path));
    Error::new(ErrorKind::Unsupported, message)
        .with_path(path)
        .with_hint("Leave that command, and do this from outside.")
}
