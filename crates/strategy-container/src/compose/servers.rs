//! The database servers in a stack: finding their files, reaching them, and reading their rows.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use retake_os as os;
use retake_sandbox_core::{
    ContentId, DataDirectory, Error, ErrorKind, Goal, Result, ServerAccess, ServiceEngine,
    ServiceServer, Side, Transition, text,
};
use retake_store::{Snapshot, object::hash, tree::Node};

use super::{
    layout::{Contents, Kind, Layout, Part, Server},
    stack::Stack,
};
use crate::engine::container::{Container, RunState, relative};

/// How far below the top of a volume a server's directory may lie, as `15/main` does.
const DEPTH: usize = 3;
/// The login that says that a server is to be treated as files.
const NO_LOGIN: &str = "none";
/// How long a server that was running may take to answer, and one that has just been started.
const RUNNING_PATIENCE: Duration = Duration::from_secs(20);
const STARTING_PATIENCE: Duration = Duration::from_secs(300);

/// A server whose rows are still to be read.
pub(super) struct Found {
    pub(super) server: Server,
    pub(super) files: DataDirectory,
}

impl Stack<'_> {
    /// The servers whose files `part` holds. `layout` has the states of all parts.
    pub(super) fn find_servers(&self, part: &Part, layout: &Layout) -> Result<Vec<Found>> {
        let Some(engine) = &self.databases else { return Ok(Vec::new()) };
        let root = Snapshot::root_of(self.store, &part.state)?;
        let mut directories = BTreeMap::new();
        if part.kind == Kind::Volume {
            self.search(&**engine, root, PathBuf::new(), DEPTH, &mut directories)?;
        } else {
            for mount in
                part.description(self.store)?.mounts.into_iter().filter(|it| it.volume.is_some())
            {
                self.search(&**engine, root, mount.destination, DEPTH, &mut directories)?;
            }
            if let Some(named) =
                part.original(self.store)?.variables().get(engine.directory_variable())
            {
                self.search(&**engine, root, relative(named), 0, &mut directories)?;
            }
        }
        let mut found = Vec::new();
        for (path, mut files) in directories {
            let mut server = Server {
                path,
                label: part.label.clone(),
                container: String::new(),
                directory: String::new(),
                contents: None,
            };
            if let Some((service, directory)) =
                self.service_of(&**engine, part, &server.path, layout)?
            {
                server.label.clone_from(&service.label);
                server.container.clone_from(&service.name);
                server.directory = format!("/{}", directory.display());
                if self.login_for(service).as_deref() == Some(NO_LOGIN) {
                    files.obstacle = Some(format!("its login is `{NO_LOGIN}`"));
                }
            }
            found.push(Found { server, files });
        }
        Ok(found)
    }

    fn search(
        &self,
        engine: &dyn ServiceEngine,
        root: ContentId,
        path: PathBuf,
        depth: usize,
        found: &mut BTreeMap<PathBuf, DataDirectory>,
    ) -> Result<()> {
        let Some(Node::Directory(id)) = self.store.lookup(root, &path)? else { return Ok(()) };
        let read = |name: &str| match self.store.lookup(id, name)? {
            Some(Node::File(file)) => self.store.read(file.content).map(Some),
            _ => Ok(None),
        };
        if let Some(files) = engine.examine(&read)? {
            found.insert(path, files);
        } else if depth > 0 {
            for entry in &self.store.tree(id)?.entries {
                // The path goes into commands and records as text.
                if entry.node.as_directory().is_some() && str::from_utf8(&entry.name).is_ok() {
                    self.search(engine, root, os::fs::join(&path, &entry.name), depth - 1, found)?;
                }
            }
        }
        Ok(())
    }

    /// The service that runs the server at `path` in `holder`, and where it has those files. Of
    /// several that can write them, it is the one that names them, or else one that runs.
    fn service_of<'a>(
        &self,
        engine: &dyn ServiceEngine,
        holder: &'a Part,
        path: &Path,
        layout: &'a Layout,
    ) -> Result<Option<(&'a Part, PathBuf)>> {
        if holder.kind == Kind::Service {
            return Ok(Some((holder, path.to_owned())));
        }
        let mut candidates = Vec::new();
        for service in layout.of_kind(Kind::Service) {
            let container = service.original(self.store)?;
            let named =
                container.variables().get(engine.directory_variable()).map(|it| relative(it));
            for mount in container.mounts() {
                if let Some(volume) = mount.volume.filter(|volume| volume.name == holder.name)
                    && let Ok(inside) = path.strip_prefix(&volume.subpath)
                {
                    let directory: PathBuf = mount.destination.iter().chain(inside).collect();
                    let rank = (
                        named.as_ref() != Some(&directory),
                        service.run_state != RunState::Running,
                    );
                    candidates.push((rank, service, directory));
                }
            }
        }
        let best = candidates.into_iter().min_by_key(|(rank, ..)| *rank);
        Ok(best.map(|(_, service, directory)| (service, directory)))
    }

    fn login_for(&self, service: &Part) -> Option<String> {
        self.record().resource.logins().remove(&service.service)
    }

    /// The part that `server` runs in.
    pub(super) fn host_of<'a>(&self, server: &Server, layout: &'a Layout) -> Result<&'a Part> {
        layout.of_kind(Kind::Service).find(|part| part.name == server.container).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the service {} does not exist", server.label))
                .with_hint("Choose a state that has the service along with its volume.")
        })
    }

    /// Logs in to a server, whose container runs.
    pub(super) fn connect(
        &self,
        side: Side,
        server: &Server,
        layout: &Layout,
        has_just_started: bool,
    ) -> Result<Box<dyn ServiceServer>> {
        let host = self.host_of(server, layout)?;
        let container = Container::require_named(self.engine, &self.name(host, side))?;
        let engine = self.databases.as_ref().ok_or_else(|| no_engine(&server.label))?;
        let entrance = |variables: &[&str]| {
            let mut words =
                Vec::from(["docker", "--host", &self.engine.host, "exec", "--interactive"]);
            words.extend(variables.iter().flat_map(|name| ["--env", name]));
            words.push(&container.id);
            words.into_iter().map(String::from).collect()
        };
        let is_running = || {
            Ok(Container::find(self.engine, &container.id)?
                .is_some_and(|it| it.run_state == RunState::Running))
        };
        let mut record = self.record().clone();
        let digest = hash(format!("{} {}", container.name, server.directory).as_bytes());
        record.state_dir.push(format!("server-{:.8}", digest.to_string()));
        let access = ServerAccess {
            record,
            entrance: &entrance,
            variables: container.variables(),
            login: self.login_for(host),
            directory: server.directory.clone(),
            patience: if has_just_started { STARTING_PATIENCE } else { RUNNING_PATIENCE },
            is_running: &is_running,
        };
        engine.connect(access).map_err(|error| {
            let key = format!("logins.{}", host.service);
            error.with_context(format!("the rows of the service {} cannot be read", server.label)).with_hint(format!(
                "See `docker logs {}`. In retake.toml, the project's `[[resource]]` takes \
                 `{key} = \"USER:PASSWORD\"`, or `{key} = \"{NO_LOGIN}\"` to save the server as files.",
                container.name
            ))
        })
    }

    /// Reads all databases of a server. `files` says what its own files were found to hold.
    pub(super) fn read_contents(
        &self,
        connected: &dyn ServiceServer,
        files: &DataDirectory,
    ) -> Result<Contents> {
        let survey = connected.survey()?;
        let mut databases = BTreeMap::new();
        for name in survey.databases {
            let state = connected.save(&name).map_err(|error| in_database(error, &name))?;
            databases.insert(name, state);
        }
        let settings =
            hash(format!("{} {}", files.settings, survey.settings).as_bytes()).to_string();
        Ok(Contents { identity: survey.identity, settings, databases })
    }

    /// Gives a server that has started on saved files exactly the rows that were saved with them. The
    /// files may be from before a merge, and starting on them empties unlogged tables and moves
    /// sequences on.
    pub(super) fn catch_up(&self, side: Side, server: &Server, layout: &Layout) -> Result<()> {
        let Some(contents) = &server.contents else { return Ok(()) };
        let connected = self.connect(side, server, layout, true)?;
        for (name, wanted) in &contents.databases {
            let restore = || {
                let present = connected.save(name)?;
                if present.content == wanted.content {
                    return Ok(());
                }
                let mut transition = Transition::new(side, present, Goal::Restore(wanted.clone()));
                transition.disconnect = true;
                let prepared = connected.prepare(name, &transition)?;
                if !prepared.conflicts.is_empty() {
                    return Err(Error::conflict(prepared.conflicts));
                }
                let mut notes = connected.commit(name, &prepared.staged)?.notes;
                if prepared.needs_conclusion {
                    notes.extend(connected.conclude(name, &prepared.staged)?);
                }
                notes.iter().for_each(|note| self.store.notice(note));
                Ok(())
            };
            restore().map_err(|error| in_database(error, name))?;
        }
        Ok(())
    }
}

pub(super) fn in_database(error: Error, database: &str) -> Error {
    error.with_context(format!("in the database {}", text::escape(database)))
}

pub(super) fn no_engine(service: &str) -> Error {
    let message =
        format!("the rows of the service {service} are saved, and this build cannot read them");
    Error::new(ErrorKind::Unavailable, message)
        .with_hint("Use a build that has all database features.")
}
