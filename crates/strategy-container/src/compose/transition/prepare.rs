//! Working out a stack's transition, part by part. Nothing is stopped or written.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Conflict, Difference, Goal, Prefer, Prepared, Result, SavedState, Transition,
};
use retake_store::Snapshot;
use retake_tree_store::ThreeWay;

use super::{
    rows::Fate,
    selection::Selection,
    staged::{PartStep, Staged},
};
use crate::{
    compose::{
        diff::{Comparer, below, placed, server_paths, with_directories_of},
        layout::{Kind, Layout, Part, parts_of},
        stack::{Stack, Surroundings},
    },
    engine::json::to_stored,
};

/// A transition that is being worked out. A restore is a merge whose base is the present.
pub(super) struct Planner<'a> {
    pub(super) stack: &'a Stack<'a>,
    pub(super) comparer: Comparer<'a>,
    pub(super) transition: &'a Transition,
    pub(super) prefer: Option<Prefer>,
    pub(super) selection: Selection<'a>,
    pub(super) surroundings: Surroundings<'a>,
    pub(super) prepared: Prepared,
    pub(super) staged: Staged,
    /// The base, with as much of the incoming changes as is brought in.
    pub(super) next_base: Layout,
}

impl Stack<'_> {
    pub(in crate::compose) fn prepare(&self, transition: &Transition) -> Result<Prepared> {
        let (base, incoming, prefer) = match &transition.goal {
            Goal::Restore(target) => (&transition.present, target, None),
            Goal::Merge { base, incoming, prefer } => (base, incoming, *prefer),
        };
        let layouts =
            ThreeWay { base, present: &transition.present, incoming }.try_map(Layout::of)?;
        let all = [&layouts.present, &layouts.incoming, &layouts.base];
        let selection = Selection(&transition.paths);
        selection.check(&all)?;
        let empty_volumes = self.empty_volumes(&layouts.incoming)?;
        let mut planner = Planner {
            stack: self,
            comparer: Comparer { states: self.whole.states, databases: self.databases.as_deref() },
            transition,
            prefer,
            selection,
            surroundings: Surroundings { layouts: &all, empty_volumes: &empty_volumes },
            prepared: Prepared::default(),
            staged: Staged {
                side: transition.side,
                present: layouts.present.clone(),
                result: layouts.present.clone(),
                parts: Vec::new(),
                bystanders: Vec::new(),
                rows: Vec::new(),
                reseeded: Vec::new(),
                empty_volumes: empty_volumes.clone(),
            },
            next_base: layouts.base.clone(),
        };
        for part in parts_of(&all) {
            let versions = layouts.as_ref().map(|layout| layout.find(part));
            match versions.all() {
                Some(versions)
                    if !planner.comparer.is_remade(versions.base, versions.incoming)? =>
                {
                    planner.merge_part(versions)?
                }
                _ => planner.whole_part(part, versions)?,
            }
        }
        planner.finish()
    }

    fn empty_volumes(&self, layout: &Layout) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for part in layout.of_kind(Kind::Volume) {
            if self.store.tree(Snapshot::root_of(self.store, &part.state)?)?.entries.is_empty() {
                names.push(part.name.clone());
            }
        }
        Ok(names)
    }
}

impl Planner<'_> {
    /// The transition of a part that is in the state `present`, with this one's settings.
    pub(super) fn transition_of(
        &self,
        present: &SavedState,
        goal: Goal,
        place: &Path,
    ) -> Transition {
        let mut transition = Transition::new(self.transition.side, present.clone(), goal);
        transition.disconnect = self.transition.disconnect;
        transition.kind = self.transition.kind;
        transition.choices = self.transition.choices.within(place);
        transition
    }

    /// Who wins at `place`. If nobody does, this reports the conflict.
    pub(super) fn winner(&mut self, place: PathBuf, reason: &str) -> Option<Prefer> {
        let winner = self.prefer.or(self.transition.choices.side(&place));
        if winner.is_none() {
            self.prepared.conflicts.push(Conflict::new(
                &self.stack.record().resource.name,
                place,
                reason,
            ));
        }
        winner
    }

    /// Takes over the changes and conflicts of what is at `place`.
    pub(super) fn absorb(&mut self, own: &mut Prepared, place: &Path) {
        self.prepared.diff.absorb(placed(std::mem::take(&mut own.diff), place));
        for mut conflict in own.conflicts.drain(..) {
            conflict.path = below(place, &conflict.path);
            self.prepared.conflicts.push(conflict);
        }
    }

    /// Merges a part that all three states have: its servers, and then its other files.
    fn merge_part(&mut self, versions: ThreeWay<&Part>) -> Result<()> {
        let ThreeWay { base, present, incoming } = versions;
        let store = self.stack.store;
        let place = present.place();
        let mut paths = self.selection.inside(&place);
        let is_whole = self.selection.has_all_of(&place);
        let mut result = Part { servers: Vec::new(), ..present.clone() };
        let mut next_base = Part { servers: Vec::new(), ..base.clone() };
        let servers = Vec::from_iter(server_paths(&[base, present, incoming]));
        let mut untouched = Vec::new();
        for &path in &servers {
            let Fate { is_reseeded, result: after, next_base: shared } =
                self.merge_server(versions, path)?;
            result.servers.extend(after);
            next_base.servers.extend(shared);
            match &mut paths {
                _ if !is_reseeded => untouched.push(path),
                _ if is_whole => {}
                paths if path == "" => *paths = Some(Vec::new()),
                paths => paths.get_or_insert_default().push(path.to_owned()),
            }
        }

        if let Some(paths) = paths
            && base.state.content[0] != incoming.state.content[0]
        {
            // With the present files as its base, a server is taken whole or not at all.
            let goal = match self.transition.goal {
                Goal::Restore(_) if servers.is_empty() => Goal::Restore(incoming.state.clone()),
                _ => Goal::Merge {
                    base: with_directories_of(store, &base.state, &present.state, &servers)?,
                    incoming: with_directories_of(
                        store,
                        &incoming.state,
                        &present.state,
                        &untouched,
                    )?,
                    prefer: self.prefer,
                },
            };
            let mut transition = self.transition_of(&present.state, goal, &place);
            transition.paths = paths;
            let mut own = self.prepare_files(present, &transition, &servers)?;
            next_base.state = own.next_base.take().unwrap_or(incoming.state.clone());
            self.absorb(&mut own, &place);
        }
        self.staged.result.set(present, Some(result));
        self.next_base.set(base, Some(next_base));
        Ok(())
    }

    /// Stages the write to a part's files, unless only derived ones would change. That is not worth a
    /// restart.
    fn prepare_files(
        &mut self,
        part: &Part,
        transition: &Transition,
        servers: &[&Path],
    ) -> Result<Prepared> {
        if let Goal::Merge { base, incoming, .. } = &transition.goal
            && base.content[0] == incoming.content[0]
        {
            return Ok(Prepared::default());
        }
        let mut own = self.stack.with_part(part, self.surroundings, |it| it.prepare(transition))?;
        if own.diff.difference == Difference::Real {
            self.staged.parts.push(PartStep {
                part: part.clone(),
                is_made: false,
                staged: own.staged.take(),
            });
            own.diff
                .changes
                .retain(|change| !servers.iter().any(|path| change.path.starts_with(path)));
        } else {
            own.diff.changes.clear();
        }
        Ok(own)
    }

    fn finish(mut self) -> Result<Prepared> {
        let stack = self.stack;
        let side = self.transition.side;
        for part in self.staged.present.of_kind(Kind::Service) {
            let is_written = self.staged.parts.iter().any(|step| step.part.is(part));
            let staged = stack
                .with_part(part, self.surroundings, |it| it.stage_nothing(side, &part.state))?;
            if let Some(staged) = staged.filter(|_| !is_written) {
                self.staged.bystanders.push(PartStep {
                    part: part.clone(),
                    is_made: false,
                    staged,
                });
            }
        }
        let mut prepared = self.prepared;
        prepared.diff.notes.extend(stack.describe_restarts(&self.staged)?);
        prepared.diff.changes.sort_by(|a, b| a.path.cmp(&b.path));
        if matches!(self.transition.goal, Goal::Merge { .. }) {
            prepared.next_base = Some(self.next_base.save(stack.store)?);
        }
        prepared.needs_conclusion = true;
        prepared.staged = to_stored(self.staged)?;
        Ok(prepared)
    }
}
