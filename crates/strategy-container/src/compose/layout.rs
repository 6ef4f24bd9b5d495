//! The saved state of a stack: its parts, each with a state of its own.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, SavedState};
use retake_store::{Edits, Snapshot, Store, tree::Node};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        container::{Container, RunState},
        json::to_stored,
    },
    state::description::Description,
    trees::empty_tree,
};

/// The `data` of a state. Fields may be added, with a default, but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Layout {
    /// Those that exist.
    pub(super) parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Volume,
    Service,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) kind: Kind,
    /// That of the original container or volume. With the kind, it tells the part from all others.
    pub(super) name: String,
    /// What the compose file calls it. A service's second container has `-2` after that.
    pub(super) label: String,
    /// The service that a container is of.
    pub(super) service: String,
    /// The services that it starts after.
    pub(super) needs: BTreeMap<String, Need>,
    pub(super) run_state: RunState,
    /// Its files, and the description of its original.
    pub(super) state: SavedState,
    /// The database servers whose files it holds.
    pub(super) servers: Vec<Server>,
}

/// How far a service must have got before one that depends on it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Need {
    Started,
    Healthy,
    Completed,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Server {
    /// Where its files are in the part.
    pub(super) path: PathBuf,
    /// Its service's label, or that of the volume if no service has it.
    pub(super) label: String,
    /// The name of the service part that it runs in, and the path of its files there.
    pub(super) container: String,
    pub(super) directory: String,
    /// Absent if it was not running, or its rows cannot be read.
    pub(super) contents: Option<Contents>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Contents {
    /// The same for all copies of one server's files.
    pub(super) identity: String,
    /// Changes with its roles and settings.
    pub(super) settings: String,
    pub(super) databases: BTreeMap<String, SavedState>,
}

impl Part {
    /// A part of which nothing is saved yet.
    pub(super) fn new(kind: Kind, name: &str, label: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            label: label.to_owned(),
            service: String::new(),
            needs: BTreeMap::new(),
            run_state: RunState::Stopped,
            state: SavedState::default(),
            servers: Vec::new(),
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }

    /// Where its files are in a diff or an export.
    pub(super) fn place(&self) -> PathBuf {
        let top = if self.kind == Kind::Volume { "volumes" } else { "services" };
        Path::new(top).join(&self.label)
    }

    pub(super) fn noun(&self) -> &'static str {
        if self.kind == Kind::Volume { "volume" } else { "service" }
    }

    pub(super) fn server_at(&self, path: &Path) -> Option<&Server> {
        self.servers.iter().find(|server| server.path == path)
    }

    pub(super) fn description(&self, store: &Store) -> Result<Description> {
        Description::of_state(store, &self.state)?.ok_or_else(malformed)
    }

    /// A service's original container, as it was then.
    pub(super) fn original(&self, store: &Store) -> Result<Container> {
        self.description(store)?.container().ok_or_else(malformed)
    }
}

impl Server {
    /// Where its databases are in a diff or an export.
    pub(super) fn place(&self) -> PathBuf {
        Path::new("databases").join(&self.label)
    }

    pub(super) fn place_of(&self, database: &str) -> PathBuf {
        self.place().join(file_name(database))
    }
}

/// A database's name as one part of a path.
pub(super) fn file_name(database: &str) -> String {
    match database {
        "." | ".." => database.replace('.', "%2E"),
        _ => database.replace('%', "%25").replace('/', "%2F"),
    }
}

fn malformed() -> Error {
    Error::new(ErrorKind::Damaged, "the saved state of a compose project is malformed")
}

impl Layout {
    pub(super) fn of(state: &SavedState) -> Result<Self> {
        Self::deserialize(&state.data).map_err(|cause| malformed().with_source(cause))
    }

    /// The state. Its first tree has every part's files in their places, and the rest of its content
    /// keeps what the parts hold from being collected.
    pub(super) fn save(&self, store: &Store) -> Result<SavedState> {
        let mut edits = Edits::new();
        let mut held: Vec<ContentId> = Vec::new();
        let mut not_covered = Vec::new();
        let empty = empty_tree(store)?;
        for part in &self.parts {
            edits.insert(
                part.place(),
                Some(Node::Directory(Snapshot::root_of(store, &part.state)?)),
            );
            held.extend(&part.state.content);
            for server in &part.servers {
                edits.insert(server.place(), Some(Node::Directory(empty.root)));
                for (name, database) in server.contents.iter().flat_map(|it| &it.databases) {
                    edits.insert(server.place_of(name), Some(Node::Directory(empty.root)));
                    held.extend(&database.content);
                }
            }
            not_covered.extend(part.state.not_covered.iter().cloned());
        }
        let batch = store.batch()?;
        let mut state =
            Snapshot::of_tree(batch.edit(empty.root, &edits)?).save(&batch, not_covered)?;
        state.content.extend(held);
        state.data = to_stored(self)?;
        Ok(state)
    }

    /// This layout's version of `part`.
    pub(super) fn find(&self, part: &Part) -> Option<&Part> {
        self.parts.iter().find(|own| own.is(part))
    }

    /// Puts `version` in the place of `part`.
    pub(super) fn set(&mut self, part: &Part, version: Option<Part>) {
        self.parts.retain(|own| !own.is(part));
        self.parts.extend(version);
        self.parts.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    }

    pub(super) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.kind == kind)
    }

    pub(super) fn servers(&self) -> impl Iterator<Item = &Server> {
        self.parts.iter().flat_map(|part| &part.servers)
    }

    /// Its services, each after those that it needs. Database servers come as early as they can.
    pub(super) fn in_start_order(&self) -> Vec<&Part> {
        let mut waiting: Vec<&Part> = self.of_kind(Kind::Service).collect();
        waiting.sort_by_key(|part| !self.servers().any(|server| server.container == part.name));
        let mut ordered = Vec::new();
        while !waiting.is_empty() {
            let is_free =
                |part: &&Part| !waiting.iter().any(|it| part.needs.contains_key(&it.service));
            // Compose refuses a cycle, but its file may have been edited since.
            ordered.push(waiting.remove(waiting.iter().position(is_free).unwrap_or(0)));
        }
        ordered
    }
}

/// One version of each part that any of `layouts` has: volumes first, and then by name.
pub(super) fn parts_of<'a>(layouts: &[&'a Layout]) -> Vec<&'a Part> {
    let mut parts: Vec<&Part> = layouts.iter().flat_map(|layout| &layout.parts).collect();
    parts.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    parts.dedup_by(|a, b| a.is(b));
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(name: &str, needs: &[&str]) -> Part {
        let needs = needs.iter().map(|other| ((*other).to_owned(), Need::Started)).collect();
        Part { service: name.to_owned(), needs, ..Part::new(Kind::Service, name, name) }
    }

    fn order(parts: Vec<Part>) -> Vec<String> {
        Layout { parts }.in_start_order().iter().map(|part| part.name.clone()).collect()
    }

    #[test]
    fn a_service_starts_after_all_that_it_needs() {
        let parts =
            vec![service("app", &["cache", "gone"]), service("cache", &["db"]), service("db", &[])];
        assert_eq!(order(parts), ["db", "cache", "app"]);
    }

    #[test]
    fn a_cycle_starts_somewhere() {
        assert_eq!(order(vec![service("a", &["b"]), service("b", &["a"])]), ["a", "b"]);
    }

    #[test]
    fn no_database_s_name_leads_out_of_its_directory() {
        assert_eq!(["../a", "..", "50%"].map(file_name), ["..%2Fa", "%2E%2E", "50%25"]);
    }
}
