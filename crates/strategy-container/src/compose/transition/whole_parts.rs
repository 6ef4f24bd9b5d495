//! The parts that one of a transition's states lacks, or has made in another way. Those are not
//! merged: one version is taken whole.

use retake_sandbox_core::{
    Conflict, Difference, Error, ErrorKind, Goal, Prefer, Result, SavedState,
};
use retake_tree_store::ThreeWay;

use super::{prepare::Planner, staged::PartStep};
use crate::{
    compose::layout::{Kind, Part},
    labels,
    state::description::mark_absent,
    trees::empty_tree,
};

impl Planner<'_> {
    pub(super) fn whole_part(
        &mut self,
        part: &Part,
        versions: ThreeWay<Option<&Part>>,
    ) -> Result<()> {
        let ThreeWay { base, present, incoming } = versions;
        let comparer = self.comparer;
        let differ = |a, b| Ok::<_, Error>(comparer.part(a, b)?.difference == Difference::Real);
        let place = part.place();
        let is_named = self.selection.has_all_of(&place)
            || incoming
                .iter()
                .flat_map(|it| &it.servers)
                .any(|it| self.selection.has_all_of(&it.place()));
        if !is_named {
            return match self.selection.inside(&place) {
                None => Ok(()),
                Some(_) => Err(Error::new(
                    ErrorKind::Unsupported,
                    format!(
                        "the {} {} was removed or made anew in between",
                        part.noun(),
                        part.label
                    ),
                )
                .with_hint(format!("Name all of it: {}.", place.display()))),
            };
        }
        if !self.stack.record().in_place {
            if differ(base, incoming)? {
                self.keep_members(part, versions);
            }
            return Ok(());
        }
        if !differ(base, incoming)? || !differ(present, incoming)? {
            return Ok(());
        }
        let reason =
            format!("one side removed or made the {}, and the other changed it", part.noun());
        if differ(base, present)? && self.winner(place, &reason) != Some(Prefer::Sandbox) {
            return Ok(());
        }
        self.take(part, present, incoming)
    }

    /// An isolated plan neither adds nor removes a part, on either side.
    fn keep_members(&mut self, part: &Part, versions: ThreeWay<Option<&Part>>) {
        let name = format!("{} {}", part.noun(), part.label);
        let is_lost_work = versions.base.is_some()
            && versions.incoming.is_some()
            && !self.transition.kind.is_update();
        if !is_lost_work {
            self.prepared.diff.notes.push(format!(
                "The {name} is on one side only, and stays so: a sandbox keeps those that it was made with."
            ));
        } else if self.prefer != Some(Prefer::Original) {
            let reason = "the plan has changed it, and it is gone: bring it up again";
            self.prepared.conflicts.push(Conflict::new(
                &self.stack.record().resource.name,
                part.place(),
                reason,
            ));
        }
    }

    fn take(&mut self, part: &Part, present: Option<&Part>, incoming: Option<&Part>) -> Result<()> {
        if incoming.is_none() && !self.belongs_to_project(part)? {
            self.prepared.diff.notes.push(format!(
                "The volume {} stays, since it is not the project's own.",
                part.name
            ));
            return Ok(());
        }
        let state_of = |version: Option<&Part>| match version {
            Some(version) => Ok(version.state.clone()),
            None => self.absent(part),
        };
        let target = state_of(incoming)?;
        let transition =
            self.transition_of(&state_of(present)?, Goal::Restore(target.clone()), &part.place());
        let mut own =
            self.stack.with_part(part, self.surroundings, |it| match present.and(incoming) {
                Some(_) => it.prepare_remake(&transition, target),
                None => it.prepare(&transition),
            })?;
        self.prepared.diff.absorb(self.comparer.part(present, incoming)?);
        self.prepared.diff.notes.append(&mut own.diff.notes);
        let made = incoming.unwrap_or(part).clone();
        self.staged.parts.push(PartStep {
            part: made,
            is_made: incoming.is_some(),
            staged: own.staged,
        });
        self.staged.reseeded.extend(incoming.iter().flat_map(|it| it.servers.clone()));
        self.staged.result.set(part, incoming.cloned());
        Ok(())
    }

    fn belongs_to_project(&self, part: &Part) -> Result<bool> {
        let volumes = part.description(self.stack.store)?.volumes;
        let is_labelled =
            |volume: &serde_json::Value| volume["Labels"][labels::PROJECT] == self.stack.project();
        Ok(part.kind == Kind::Service || volumes.values().all(is_labelled))
    }

    /// The state in which `part` does not exist, nor any volume that is its own.
    fn absent(&self, part: &Part) -> Result<SavedState> {
        let store = self.stack.store;
        let mut description = part.description(store)?;
        description.volumes.clear();
        let mut state = empty_tree(store)?.save(&store.batch()?, Vec::new())?;
        state.content.push(description.save(store)?);
        mark_absent(&mut state);
        Ok(state)
    }
}
