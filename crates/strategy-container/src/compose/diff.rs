//! Comparing two states of a stack. It needs no engine.
//!
//! Paths start with `services/NAME`, `volumes/NAME` or `databases/SERVICE/DATABASE`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{
    Change, ChangeKind, Diff, Difference, IoContext, Result, SavedState, ServiceEngine,
};
use retake_store::{Snapshot, Store, tree::Node};
use retake_tree_store::{Differ, States, populate};

use super::{
    layout::{Contents, Kind, Layout, Part, Server, file_name, parts_of},
    servers::no_engine,
    stack::rules_of,
};
use crate::{
    engine::container::volume_names,
    labels::CONFIG_HASH,
    state::description::with_files,
    trees::{Graft, Subtree, graft, links_within},
};

#[derive(Clone, Copy)]
pub(super) struct Comparer<'a> {
    pub(super) states: States<'a>,
    pub(super) databases: Option<&'a dyn ServiceEngine>,
}

/// `diff`, with `place` before each path.
pub(super) fn placed(mut diff: Diff, place: &Path) -> Diff {
    for change in &mut diff.changes {
        change.path = below(place, &change.path);
    }
    diff
}

pub(super) fn below(place: &Path, path: &Path) -> PathBuf {
    if path == "." { place.to_owned() } else { place.join(path) }
}

/// The paths of the servers that any of `versions` of a part holds.
pub(super) fn server_paths<'a>(versions: &[&'a Part]) -> BTreeSet<&'a Path> {
    versions.iter().flat_map(|part| &part.servers).map(|server| server.path.as_path()).collect()
}

/// `state`, with the directories at `paths` as they are in `other`.
pub(super) fn with_directories_of(
    store: &Store,
    state: &SavedState,
    other: &SavedState,
    paths: &[&Path],
) -> Result<SavedState> {
    if paths.is_empty() {
        return Ok(state.clone());
    }
    let other = Snapshot::of_state(store, other)?;
    let mut grafts = Vec::new();
    for path in paths {
        let inside = |set: &&Vec<PathBuf>| links_within(set, path).len() == set.len();
        let links = other.links.groups().iter().filter(inside).cloned().collect();
        let subtree = store.lookup(other.root, path)?.map(|node| Subtree { node, links });
        grafts.push(Graft { path: path.to_path_buf(), subtree });
    }
    let batch = store.batch()?;
    let id = graft(&batch, &Snapshot::of_state(store, state)?, grafts)?.put(&batch)?;
    batch.commit()?;
    Ok(with_files(state, id))
}

impl Comparer<'_> {
    pub(super) fn diff(
        self,
        from: &SavedState,
        to: &SavedState,
        paths: &[PathBuf],
    ) -> Result<Diff> {
        let (from, to) = (Layout::of(from)?, Layout::of(to)?);
        let mut diff = Diff::default();
        for part in parts_of(&[&from, &to]) {
            match (from.find(part), to.find(part)) {
                // An isolated sandbox has the same parts all its life, whatever the original gains.
                (None, _) | (_, None) if !self.states.record.in_place => {}
                (from, to) => diff.absorb(self.part(from, to)?),
            }
        }
        if !paths.is_empty() {
            let is_asked = |change: &Change| {
                paths.iter().any(|it| change.path.starts_with(it) || it.starts_with(&change.path))
            };
            diff.changes.retain(is_asked);
            let is_work = diff.changes.iter().any(|change| !change.derived);
            diff.difference = if is_work {
                Difference::Real
            } else {
                diff.difference.min(Difference::Incidental)
            };
        }
        diff.changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(diff)
    }

    /// One change that stands for all that differs at `path`.
    pub(super) fn single(self, path: PathBuf, kind: ChangeKind, detail: &str) -> Diff {
        let mut change = Change::new(&self.states.record.resource.name, path, kind);
        change.detail = Some(detail.to_owned());
        let mut diff = Diff::default();
        diff.changes.push(change);
        diff.difference = Difference::Real;
        diff
    }

    /// What differs between two versions of a part, with its servers.
    pub(super) fn part(self, from: Option<&Part>, to: Option<&Part>) -> Result<Diff> {
        let itself = |part: &Part, kind| {
            self.single(part.place(), kind, &format!("the {} itself", part.noun()))
        };
        let (from, to) = match (from, to) {
            (Some(from), Some(to)) => (from, to),
            (Some(from), None) => return Ok(itself(from, ChangeKind::Deleted)),
            (None, Some(to)) => return Ok(itself(to, ChangeKind::Added)),
            (None, None) => return Ok(Diff::default()),
        };
        let paths = Vec::from_iter(server_paths(&[from, to]));
        let mut diff = if self.is_remade(from, to)? {
            self.single(
                to.place(),
                ChangeKind::Modified,
                "made anew, with another image, configuration or volume",
            )
        } else {
            let without_servers =
                with_directories_of(self.states.store, &to.state, &from.state, &paths)?;
            let mut record = self.states.record.clone();
            record.rules = rules_of(to.kind, &record.rules);
            let states = States { record: &record, ..self.states };
            placed(states.diff(&from.state, &without_servers, &[])?, &to.place())
        };
        for path in paths {
            diff.absorb(self.server(from, to, path)?);
        }
        Ok(diff)
    }

    /// Whether compose has made a service's container anew in between, in another way. That counts
    /// only in place: a clone keeps the configuration that it was made with.
    pub(super) fn is_remade(self, from: &Part, to: &Part) -> Result<bool> {
        if !self.states.record.in_place || to.kind != Kind::Service {
            return Ok(false);
        }
        let making = |part: &Part| {
            let container = part.original(self.states.store)?;
            let description = part.description(self.states.store)?;
            let own_volumes = volume_names(&description.mounts).join(" ");
            Ok::<_, retake_sandbox_core::Error>([
                container.original_image().to_owned(),
                container.label(CONFIG_HASH).to_owned(),
                own_volumes,
            ])
        };
        Ok(making(from)? != making(to)?)
    }

    /// What differs in the server whose files are at `path` in two versions of a part.
    pub(super) fn server(self, from: &Part, to: &Part, path: &Path) -> Result<Diff> {
        let (old, new) = match (from.server_at(path), to.server_at(path)) {
            (Some(old), Some(new)) => (old, new),
            (Some(old), None) => {
                return Ok(self.single(old.place(), ChangeKind::Deleted, "the server itself"));
            }
            (None, Some(new)) => {
                return Ok(self.single(new.place(), ChangeKind::Added, "the server itself"));
            }
            (None, None) => return Ok(Diff::default()),
        };
        if let (Some(before), Some(after)) = (&old.contents, &new.contents) {
            return self.contents(new, before, after);
        }
        let store = self.states.store;
        let directory = |part: &Part| -> Result<Option<Node>> {
            store.lookup(Snapshot::root_of(store, &part.state)?, path)
        };
        if Differ::plain(store).same(directory(from)?.as_ref(), directory(to)?.as_ref())? {
            return Ok(Diff::default());
        }
        let detail = "its files; rows are compared only where it runs in both states";
        Ok(self.single(new.place(), ChangeKind::Modified, detail))
    }

    fn contents(self, server: &Server, before: &Contents, after: &Contents) -> Result<Diff> {
        let mut diff = Diff::default();
        if before.identity != after.identity {
            diff = self.single(server.place(), ChangeKind::Modified, "another server");
        } else if before.settings != after.settings {
            diff = self.single(server.place(), ChangeKind::Modified, "its roles or settings");
        }
        for name in BTreeSet::from_iter(before.databases.keys().chain(after.databases.keys())) {
            let [old, new] = [before, after].map(|it| self.database(server, it, name));
            let (old, new) = (old?, new?);
            if old.content != new.content {
                let tables = self.engine(server)?.diff(self.states.record, &old, &new)?;
                diff.absorb(placed(tables, &server.place_of(name)));
            }
        }
        Ok(diff)
    }

    pub(super) fn engine(&self, server: &Server) -> Result<&dyn ServiceEngine> {
        self.databases.ok_or_else(|| no_engine(&server.label))
    }

    /// The state of a database, which may be that it does not exist.
    pub(super) fn database(
        self,
        server: &Server,
        contents: &Contents,
        name: &str,
    ) -> Result<SavedState> {
        match contents.databases.get(name) {
            Some(state) => Ok(state.clone()),
            None => self.engine(server)?.absent(),
        }
    }

    /// Writes out each part's files, and a script for each database.
    pub(super) fn export(self, state: &SavedState, directory: &Path) -> Result<()> {
        let store = self.states.store;
        let make = |place: PathBuf| {
            let path = directory.join(place);
            fs::create_dir_all(&path).context("create", &path).map(|()| path)
        };
        for part in Layout::of(state)?.parts {
            populate(store, &Snapshot::of_state(store, &part.state)?, &make(part.place())?, None)?;
            for server in &part.servers {
                for (name, database) in server.contents.iter().flat_map(|it| &it.databases) {
                    self.engine(server)?.export(
                        database,
                        &file_name(name),
                        &make(server.place())?,
                    )?;
                }
            }
        }
        Ok(())
    }
}
