//! Merging saved states of a stack into a new one, part by part. It needs no engine.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Conflict, Difference, MergedState, Prefer, Result, SavedMerge, SavedState,
};
use retake_tree_store::ThreeWay;

use super::{
    diff::{Comparer, below, server_paths, with_directories_of},
    layout::{Contents, Layout, Part, Server, parts_of},
};
use crate::transition::saved_merge::merge_saved;

struct Merger<'a> {
    comparer: Comparer<'a>,
    request: &'a SavedMerge,
    conflicts: Vec<Conflict>,
    notes: Vec<String>,
}

impl Comparer<'_> {
    pub(super) fn merge_saved(self, request: &SavedMerge) -> Result<MergedState> {
        let SavedMerge { base, present, incoming, .. } = request;
        let layouts = ThreeWay { base, present, incoming }.try_map(Layout::of)?;
        let mut merger =
            Merger { comparer: self, request, conflicts: Vec::new(), notes: Vec::new() };
        let mut result = layouts.present.clone();
        for part in parts_of(&[&layouts.present, &layouts.incoming, &layouts.base]) {
            let versions = layouts.as_ref().map(|layout| layout.find(part));
            match versions.all() {
                Some(versions) if !self.is_remade(versions.base, versions.incoming)? => {
                    result.set(part, Some(merger.part(versions)?));
                }
                _ => {
                    let differ = |a, b| Ok(self.part(a, b)?.difference == Difference::Real);
                    if merger.takes_incoming(part.place(), versions, differ)? {
                        result.set(part, versions.incoming.cloned());
                    }
                }
            }
        }
        let state = result.save(self.states.store)?;
        Ok(MergedState { state, conflicts: merger.conflicts, notes: merger.notes })
    }
}

impl Merger<'_> {
    /// For something that goes to one side whole: whether that is the incoming side.
    fn takes_incoming<T: Copy>(
        &mut self,
        place: PathBuf,
        versions: ThreeWay<T>,
        differ: impl Fn(T, T) -> Result<bool>,
    ) -> Result<bool> {
        let ThreeWay { base, present, incoming } = versions;
        let Some(portions) = self.request.portions_within(&place) else { return Ok(false) };
        if !differ(base, incoming)? || !differ(present, incoming)? {
            return Ok(false);
        }
        let reason = if !portions.is_empty() {
            "it can only be taken whole here"
        } else if !differ(base, present)? {
            return Ok(true);
        } else if let Some(winner) = self.request.prefer {
            return Ok(winner == Prefer::Sandbox);
        } else {
            "both sides changed it, and it can only be taken whole"
        };
        self.conflicts.push(Conflict::new(
            &self.comparer.states.record.resource.name,
            place,
            reason,
        ));
        Ok(false)
    }

    fn part(&mut self, parts: ThreeWay<&Part>) -> Result<Part> {
        let store = self.comparer.states.store;
        let servers = Vec::from_iter(server_paths(&[parts.base, parts.present, parts.incoming]));
        let mut result = parts.present.clone();
        if let Some(portions) = self.request.portions_within(&result.place()) {
            // The servers' files are made alike, which leaves them as they are.
            let alike =
                |part: &Part| with_directories_of(store, &part.state, &result.state, &servers);
            let files = SavedMerge {
                base: alike(parts.base)?,
                present: result.state.clone(),
                incoming: alike(parts.incoming)?,
                prefer: self.request.prefer,
                portions,
            };
            result.state = self.absorb(merge_saved(self.comparer.states, &files)?, &result.place());
        }
        for path in servers {
            self.server(parts, path, &mut result)?;
        }
        Ok(result)
    }

    /// Merges the server whose files are at `path` into `result`.
    fn server(&mut self, parts: ThreeWay<&Part>, path: &Path, result: &mut Part) -> Result<()> {
        let comparer = self.comparer;
        let servers = parts.map(|part| part.server_at(path));
        let Some(server) = servers.present.or(servers.incoming).or(servers.base) else {
            return Ok(());
        };
        let contents = servers.map(|server| server?.contents.as_ref()).all().filter(|it| {
            it.base.identity == it.incoming.identity
                && it.base.settings == it.incoming.settings
                && it.base.databases.keys().eq(it.incoming.databases.keys())
        });
        let merged = match contents {
            Some(contents) => match self.rows(server, contents)? {
                Some(contents) => Some(Server { contents: Some(contents), ..server.clone() }),
                None => return Ok(()),
            },
            None => {
                let differ = |a, b| Ok(comparer.server(a, b, path)?.difference == Difference::Real);
                if !self.takes_incoming(server.place(), parts, differ)? {
                    return Ok(());
                }
                servers.incoming.cloned()
            }
        };
        result.servers.retain(|server| server.path != path);
        result.servers.extend(merged);
        // A server's files are written only when it goes to one side whole. They must then be the
        // incoming side's, even if its rows were merged here.
        let store = comparer.states.store;
        result.state = with_directories_of(store, &result.state, &parts.incoming.state, &[path])?;
        Ok(())
    }

    /// The present databases with the incoming changes, if there are any.
    fn rows(&mut self, server: &Server, contents: ThreeWay<&Contents>) -> Result<Option<Contents>> {
        let mut merged = None;
        for (name, incoming) in &contents.incoming.databases {
            let place = server.place_of(name);
            let base = self.comparer.database(server, contents.base, name)?;
            let Some(portions) = self.request.portions_within(&place) else { continue };
            if base.content == incoming.content {
                continue;
            }
            let request = SavedMerge {
                base,
                present: self.comparer.database(server, contents.present, name)?,
                incoming: incoming.clone(),
                prefer: self.request.prefer,
                portions,
            };
            let rows =
                self.comparer.engine(server)?.merge_saved(self.comparer.states.record, &request)?;
            let databases = &mut merged.get_or_insert_with(|| contents.present.clone()).databases;
            databases.insert(name.clone(), self.absorb(rows, &place));
        }
        Ok(merged)
    }

    /// Takes over the conflicts and notes of what is at `place`, and returns its state.
    fn absorb(&mut self, merged: MergedState, place: &Path) -> SavedState {
        for mut conflict in merged.conflicts {
            conflict.path = below(place, &conflict.path);
            self.conflicts.push(conflict);
        }
        self.notes.extend(merged.notes);
        merged.state
    }
}
