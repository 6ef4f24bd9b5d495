//! What a transition does to a database server: merge its rows, give it other files, or nothing.

use std::path::Path;

use retake_sandbox_core::{Difference, Error, ErrorKind, Goal, Prefer, Result};
use retake_tree_store::ThreeWay;

use super::{prepare::Planner, staged::RowStep};
use crate::compose::{
    layout::{Contents, Part, Server},
    servers::in_database,
};

pub(super) struct Fate {
    /// Whether it gets the incoming files.
    pub(super) is_reseeded: bool,
    pub(super) result: Option<Server>,
    pub(super) next_base: Option<Server>,
}

/// Why three versions of a server cannot be merged by row, if they cannot.
fn obstacle(contents: ThreeWay<Option<&Contents>>) -> Option<&'static str> {
    let Some(ThreeWay { base, present, incoming }) = contents.all() else {
        return Some(
            "both sides changed its files, and rows are merged only where it runs on both",
        );
    };
    if base.identity != present.identity || base.identity != incoming.identity {
        return Some("one side changed it, and the other has another server in its place");
    }
    let has_lost_database =
        base.databases.keys().any(|name| !incoming.databases.contains_key(name));
    if base.settings != incoming.settings || has_lost_database {
        return Some(
            "it changed meanwhile, and the other side's change to its roles, settings or databases would replace all of it",
        );
    }
    None
}

impl Planner<'_> {
    /// Decides on the server whose files are at `path` in a part.
    pub(super) fn merge_server(&mut self, parts: ThreeWay<&Part>, path: &Path) -> Result<Fate> {
        let servers = parts.map(|part| part.server_at(path));
        let mut fate = Fate {
            is_reseeded: false,
            result: servers.present.cloned(),
            next_base: servers.base.cloned(),
        };
        let Some(server) = servers.present.or(servers.incoming).or(servers.base) else {
            return Ok(fate);
        };
        let is_named = self.selection.has_all_of(&server.place())
            || self.selection.has_all_of(&parts.present.place().join(path));
        let contents = servers.map(|server| server?.contents.as_ref());
        let Some(reason) = obstacle(contents) else {
            if let Some(contents) = contents.all() {
                self.merge_rows(server, contents, is_named, &mut fate)?;
            }
            return Ok(fate);
        };
        if !is_named && self.selection.inside(&server.place()).is_none() {
            return Ok(fate);
        }
        fate.next_base = servers.incoming.cloned();
        let comparer = self.comparer;
        let differ =
            |a, b| Ok::<_, Error>(comparer.server(a, b, path)?.difference == Difference::Real);
        if !differ(parts.base, parts.incoming)? || !differ(parts.present, parts.incoming)? {
            return Ok(fate);
        }
        if !is_named {
            let message = format!("{} cannot be written in part here", server.place().display());
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint("Name all of it."));
        }
        if differ(parts.base, parts.present)?
            && self.winner(server.place(), reason) != Some(Prefer::Sandbox)
        {
            return Ok(fate);
        }
        self.prepared.diff.absorb(comparer.server(parts.present, parts.incoming, path)?);
        self.staged.reseeded.extend(servers.incoming.cloned());
        Ok(Fate { is_reseeded: true, result: servers.incoming.cloned(), ..fate })
    }

    /// Stages a write to each database that the incoming side has changed.
    fn merge_rows(
        &mut self,
        server: &Server,
        contents: ThreeWay<&Contents>,
        is_named: bool,
        fate: &mut Fate,
    ) -> Result<()> {
        let stack = self.stack;
        let mut connection = None;
        for (name, incoming) in &contents.incoming.databases {
            let place = server.place_of(name);
            let base = contents.base.databases.get(name);
            if base.is_some_and(|it| it.content == incoming.content)
                || !(is_named || self.selection.has_all_of(&place))
            {
                continue;
            }
            let connected = match &connection {
                Some(connected) => connected,
                None => connection.insert(stack.connect(
                    self.transition.side,
                    server,
                    &self.staged.present,
                    false,
                )?),
            };
            // A database that is not in a state does not exist, or is the empty one that every server has.
            let present = match contents.present.databases.get(name) {
                Some(present) => present.clone(),
                None => connected.save(name)?,
            };
            let base = match (base, contents.present.databases.contains_key(name), &stack.databases)
            {
                (Some(base), ..) => base.clone(),
                (None, true, Some(engine)) => engine.absent()?,
                (None, ..) => present.clone(),
            };
            let goal = match self.transition.goal {
                Goal::Restore(_) => Goal::Restore(incoming.clone()),
                Goal::Merge { .. } => {
                    Goal::Merge { base, incoming: incoming.clone(), prefer: self.prefer }
                }
            };
            let transition = self.transition_of(&present, goal, &place);
            let mut own =
                connected.prepare(name, &transition).map_err(|error| in_database(error, name))?;
            self.absorb(&mut own, &place);
            let step = RowStep {
                server: server.clone(),
                database: name.clone(),
                is_replaced: own.needs_conclusion,
                staged: own.staged,
            };
            self.staged.rows.push(step);
            if let Some(shared) = fate.next_base.as_mut().and_then(|it| it.contents.as_mut()) {
                shared.databases.insert(name.clone(), incoming.clone());
            }
        }
        Ok(())
    }
}
