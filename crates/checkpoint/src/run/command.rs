//! Describing a command to run in a plan.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord, text};

use crate::{
    catalog::PlanRecord,
    model::{CheckpointOptions, location_variable},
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
///
/// So does a connection to the original database's own address. A thread of this process carries
/// those, so a command that outlives this process can make no connection at all.
#[derive(Debug)]
pub struct Command {
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) stdin: Option<Stdio>,
    pub(crate) stdout: Option<Stdio>,
    pub(crate) stderr: Option<Stdio>,
    pub(crate) resource: Option<String>,
    directory: Option<PathBuf>,
    pub(crate) current_dir: Option<PathBuf>,
    /// The only variables that it inherits, if it does not inherit all.
    pub(crate) inherited: Option<Vec<OsString>>,
    pub(crate) is_plumbing: bool,
    pub(crate) foreground: bool,
    pub(crate) on_start: fn(),
    pub(crate) is_first: bool,
    pub(crate) strict: bool,
    pub(crate) allow_write: Vec<PathBuf>,
    pub(crate) no_network: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) checkpoint: CheckpointOptions,
}

impl Command {
    /// Runs `program`, which is looked up in `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            argv: vec![program.into()],
            env: Vec::new(),
            stdin: None,
            stdout: None,
            stderr: None,
            resource: None,
            directory: None,
            current_dir: None,
            inherited: None,
            is_plumbing: false,
            foreground: false,
            on_start: || {},
            is_first: false,
            strict: false,
            allow_write: Vec::new(),
            no_network: false,
            timeout: None,
            checkpoint: CheckpointOptions::default(),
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

    /// Has it inherit only these of this process's variables. It still gets its plan's.
    pub fn inherit_only(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.inherited = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets standard input.
    pub fn stdin(mut self, stream: impl Into<Stdio>) -> Self {
        self.stdin = Some(stream.into());
        self
    }

    /// Sets standard output.
    pub fn stdout(mut self, stream: impl Into<Stdio>) -> Self {
        self.stdout = Some(stream.into());
        self
    }

    /// Sets standard error.
    pub fn stderr(mut self, stream: impl Into<Stdio>) -> Self {
        self.stderr = Some(stream.into());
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

    /// Starts in `directory`, as the command sees it, or else not at all. A relative path is taken
    /// from where it would start otherwise.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.current_dir = Some(directory.into());
        self
    }

    /// Says that it is the caller's own, and only reads or writes a file. It then has no checkpoints
    /// around it, and no way to a database's sandbox, and so may run beside a transaction.
    #[doc(hidden)]
    pub fn plumbing(mut self) -> Self {
        self.is_plumbing = true;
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

    /// Says that the plan was made just now, for this command.
    #[doc(hidden)]
    pub fn in_new_plan(mut self) -> Self {
        self.is_first = true;
        self
    }

    /// Also denies writes anywhere but the sandboxes and a directory in `TMPDIR`, and hides
    /// the sockets of Docker and Podman. If writes cannot be denied, the command does not run.
    /// Where the machine has no namespaces, a notice names what stays within its reach.
    pub fn strict(mut self) -> Self {
        self.strict = true;
        self
    }

    /// Lets the command write at and below `path`, which must exist, even if it is
    /// [`strict`](Self::strict) or its plan captures such writes. They are not covered.
    pub fn allow_write(mut self, path: impl Into<PathBuf>) -> Self {
        self.allow_write.push(path.into());
        self
    }

    /// Leaves the command only a loopback interface of its own, and the plan's databases. If that
    /// cannot be done, it does not run.
    pub fn no_network(mut self) -> Self {
        self.no_network = true;
        self
    }

    /// Kills the command, and all that it has started, if it is still running after `limit`. Its
    /// exit code is then 124. That happens only while it is being waited for.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Sets the options of the checkpoint that is made after it.
    pub fn checkpoint(mut self, options: CheckpointOptions) -> Self {
        self.checkpoint = options;
        self
    }

    /// Whether it has the caller's terminal to itself.
    pub(crate) fn has_terminal(&self) -> bool {
        self.foreground
            && self.stdin.is_none()
            && self.stdout.is_none()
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
        let absolute = self.current_dir.as_ref().filter(|directory| directory.is_absolute());
        if let Some(directory) = absolute.or(self.directory.as_ref()) {
            for record in &candidates {
                for root in [&record.location, &record.resource.location] {
                    if let Some(root) = root.as_path()
                        && let Ok(inside) = directory.strip_prefix(root)
                    {
                        return Ok(Some((record, inside.to_owned())));
                    }
                }
            }
        }
        if absolute.is_some() {
            return Ok(None);
        }
        Ok(candidates.first().map(|record| (*record, PathBuf::new())))
    }
}
