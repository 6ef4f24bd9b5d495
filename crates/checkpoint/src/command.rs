//! Describing a command to run in a plan.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord, Variable, text};

use crate::{
    catalog::{PlanRecord, SandboxEntry},
    confinement::Launch,
    kinds::kind_of,
    secrets::hand_over,
};

/// A command for [`Plan::spawn`](crate::Plan::spawn) or [`Plan::run`](crate::Plan::run).
///
/// It sees each isolated directory at its original's own path, so the original is out of its
/// reach. That guards against accidents, not against hostile code. Where the machine has no
/// namespaces for it, it runs at the sandbox's path, after a notice of what is unprotected.
///
/// It inherits the environment and the standard streams unless told otherwise. It also
/// gets `RETAKE_PLAN`, `RETAKE_HOME`, and `RETAKE_RESOURCE_<NAME>` with each sandbox's
/// location. If the plan has one PostgreSQL database, `DATABASE_URL` and `PG*` lead to its sandbox.
#[derive(Debug)]
pub struct Command {
    pub(crate) argv: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    streams: [Option<Stdio>; 3],
    pub(crate) resource: Option<String>,
    directory: Option<PathBuf>,
    foreground: bool,
    pub(crate) on_start: fn(),
    pub(crate) strict: bool,
    pub(crate) allow_write: Vec<PathBuf>,
    pub(crate) no_network: bool,
}

impl Command {
    /// Runs `program`, which is looked up in `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        let (env, streams) = Default::default();
        Self {
            argv: vec![program.into()],
            env,
            streams,
            resource: None,
            directory: None,
            foreground: false,
            on_start: || {},
            strict: false,
            allow_write: Vec::new(),
            no_network: false,
        }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.argv.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets standard input.
    pub fn stdin(mut self, stream: impl Into<Stdio>) -> Self {
        self.streams[0] = Some(stream.into());
        self
    }

    /// Sets standard output.
    pub fn stdout(mut self, stream: impl Into<Stdio>) -> Self {
        self.streams[1] = Some(stream.into());
        self
    }

    /// Sets standard error.
    pub fn stderr(mut self, stream: impl Into<Stdio>) -> Self {
        self.streams[2] = Some(stream.into());
        self
    }

    /// Starts in the sandbox of the resource called `name`, rather than in the first. If that is
    /// a container, the command runs in there, through the `docker` program.
    pub fn in_resource(mut self, name: impl Into<String>) -> Self {
        self.resource = Some(name.into());
        self
    }

    /// If `directory` lies in an original or a sandbox of the plan, starts at that place in
    /// the sandbox, rather than at its root.
    pub fn near(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// Keeps the command in the caller's process group, so that it can use the terminal and
    /// gets Ctrl-C and Ctrl-Z. By default it has a group of its own.
    pub fn foreground(mut self) -> Self {
        self.foreground = true;
        self
    }

    /// Calls `callback` after the checkpoint, at the last moment before the process exists.
    #[doc(hidden)]
    pub fn on_start(mut self, callback: fn()) -> Self {
        self.on_start = callback;
        self
    }

    /// Also denies writes anywhere but the sandboxes and a directory in `TMPDIR`, and hides
    /// the sockets of Docker and Podman. If writes cannot be denied, the command does not run.
    /// Where the machine has no namespaces, a notice names what stays within its reach.
    pub fn strict(mut self) -> Self {
        self.strict = true;
        self
    }

    /// Lets a [`strict`](Self::strict) command write at and below `path`, which must exist.
    pub fn allow_write(mut self, path: impl Into<PathBuf>) -> Self {
        self.allow_write.push(path.into());
        self
    }

    /// Leaves the command only a loopback interface of its own. If that cannot be done, it
    /// does not run.
    pub fn no_network(mut self) -> Self {
        self.no_network = true;
        self
    }

    /// Whether it has the caller's terminal to itself.
    pub(crate) fn has_terminal(&self) -> bool {
        self.foreground
            && self.streams[..2].iter().all(Option::is_none)
            && io::stdin().is_terminal()
            && io::stdout().is_terminal()
    }

    /// The variables that it takes along into a container.
    pub(crate) fn variable_names(&self, plan: &PlanRecord) -> Vec<OsString> {
        let of_resources = plan.sandboxes.iter().flat_map(|entry| {
            entry.env.iter().cloned().chain([location_variable(&entry.record.resource.name)])
        });
        let of_plan = of_resources.chain(["RETAKE_PLAN".to_owned()]).map(OsString::from);
        of_plan.chain(self.env.iter().map(|(name, _)| name.clone())).collect()
    }

    /// The sandbox to start in, and the path to start at inside it.
    pub(crate) fn start_point<'a>(
        &self,
        plan: &'a PlanRecord,
    ) -> Result<Option<(&'a SandboxRecord, PathBuf)>> {
        let records = || plan.sandboxes.iter().map(|entry| &entry.record);
        let mut candidates: Vec<_> =
            records().filter(|record| record.resource.resource_type.is_directory()).collect();
        if let Some(name) = &self.resource {
            let names: Vec<&str> = records().map(|record| record.resource.name.as_str()).collect();
            if candidates.iter().any(|record| record.resource.name == *name) {
                candidates.retain(|record| record.resource.name == *name);
            } else if !names.contains(&name.as_str()) {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("plan {} has no resource `{name}`", plan.id),
                )
                .with_hint(text::choices(name, &names)));
            }
        }
        let inside = |record: &&'a SandboxRecord| {
            let directory = self.directory.as_deref()?;
            let mut roots = [&record.location, &record.resource.location].into_iter();
            Some((
                *record,
                roots.find_map(|root| directory.strip_prefix(root.as_path()?).ok())?.to_owned(),
            ))
        };
        Ok(candidates
            .iter()
            .find_map(inside)
            .or_else(|| Some((*candidates.first()?, PathBuf::new()))))
    }

    /// The process to start.
    pub(crate) fn into_process(
        self,
        plan: &PlanRecord,
        home: &Path,
        launch: Launch,
    ) -> Result<std::process::Command> {
        let mut process = std::process::Command::new(&self.argv[0]);
        os::open_files::restore_open_file_limit(&mut process);
        process.args(&self.argv[1..]).env("RETAKE_PLAN", plan.id.as_str()).env("RETAKE_HOME", home);
        for SandboxEntry { record, env, .. } in &plan.sandboxes {
            let is_hidden = record
                .location
                .as_path()
                .is_some_and(|path| launch.hidden.iter().any(|hidden| path.starts_with(hidden)));
            let secret = record.resource.secret.as_ref();
            let location = hand_over(
                if is_hidden { &record.resource.location } else { &record.location },
                secret,
            );
            let location = location.as_os_str();
            let resource_type = &record.resource.resource_type;
            if plan
                .sandboxes
                .iter()
                .filter(|other| other.record.resource.resource_type == *resource_type)
                .count()
                == 1
            {
                for variable in kind_of(resource_type).command_variables(record, location) {
                    match variable {
                        Variable::Set(name, value) => process.env(name, value),
                        Variable::Remove(name) => process.env_remove(name),
                    };
                }
                process.envs(&record.variables);
            }
            process.env(location_variable(&record.resource.name), location);
            process.envs(env.iter().map(|name| (name, location)));
        }
        for (name, value) in launch.env {
            match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        process.envs(self.env);
        let [stdin, stdout, stderr] =
            self.streams.map(|stream| stream.unwrap_or_else(Stdio::inherit));
        process.stdin(stdin).stdout(stdout).stderr(stderr);
        if !self.foreground {
            process.process_group(0);
        }
        launch.confinement.apply_to(&mut process).map(|()| process)
    }
}

/// The environment variable that holds the location of the resource called `name`.
pub(crate) fn location_variable(name: &str) -> String {
    let word = |c: char| if c.is_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    format!("RETAKE_RESOURCE_{}", name.chars().map(word).collect::<String>())
}
