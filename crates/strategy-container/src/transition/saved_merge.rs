//! Merging saved states of a container or a volume into a new one. It needs no engine.

use retake_sandbox_core::{Conflict, Difference, MergedState, Prefer, Result, SavedMerge};
use retake_tree_store::States;

use super::merge::{Merged, merge};
use crate::state::description::{diff, is_absent};

pub(crate) fn merge_saved(states: States, request: &SavedMerge) -> Result<MergedState> {
    if [&request.base, &request.present, &request.incoming].into_iter().any(is_absent) {
        return merge_existence(states, request);
    }
    states.merge_saved_by(request, |transition| {
        let Merged { prepared, result } = merge(states, transition)?;
        Ok((prepared, result))
    })
}

/// Existence is not merged: one of the states is taken whole.
fn merge_existence(states: States, request: &SavedMerge) -> Result<MergedState> {
    let SavedMerge { base, present, incoming, prefer, portions } = request;
    let differ = |a, b| diff(states, a, b, &[]).map(|diff| diff.difference == Difference::Real);
    let mut merged = MergedState { state: present.clone(), ..MergedState::default() };
    if !differ(base, incoming)? || !differ(present, incoming)? {
        return Ok(merged);
    }
    let has_changed_since = differ(base, present)?;
    let resource = &states.record.resource.name;
    if !portions.is_empty() {
        let reason = "it does not exist in one of the states, so it can only be taken whole";
        merged.conflicts.push(Conflict::new(resource, ".", reason));
    } else if !has_changed_since || *prefer == Some(Prefer::Sandbox) {
        merged.state = incoming.clone();
    } else if prefer.is_none() {
        let reason = "one side changed it, and the other removed it";
        merged.conflicts.push(Conflict::new(resource, ".", reason));
    }
    Ok(merged)
}
