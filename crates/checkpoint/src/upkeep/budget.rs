//! Letting more go when the store is over its budget.

use std::time::SystemTime;

use retake_sandbox_core::Result;
use retake_store::{Graph, Reach, Store};

use super::{
    holdings::{Holding, mark, total_bytes},
    retention::{Case, is_protected, may_go_whole},
};

/// A checkpoint or a whole plan that may go. Candidates sort from the oldest to the newest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    last_used: SystemTime,
    /// The position of its plan among the cases.
    case: usize,
    /// Its position among the plan's checkpoints. Absent for the whole plan.
    checkpoint: Option<usize>,
}

/// Makes the verdicts drop the oldest of what may go, until each plan's budget is met. Returns
/// the bytes that must stay, if those alone are over a budget.
pub(super) fn meet_budgets(
    store: &Store,
    graph: &mut Graph,
    cases: &mut [Case],
) -> Result<Option<u64>> {
    if cases.iter().all(|case| total_bytes(graph) <= case.policy.budget) {
        return Ok(None);
    }
    let mut reach = Reach::default();
    let mut candidates = mark_what_must_stay(store, graph, &mut reach, cases)?;
    let fixed_bytes = reach.bytes;

    // From the newest back, each candidate stays if there is still room for it.
    candidates.sort();
    for candidate in candidates.into_iter().rev() {
        let Case { holding, policy, verdict } = &mut cases[candidate.case];
        let checkpoint = candidate.checkpoint.map(|index| &holding.checkpoints[index]);
        let snapshots = match checkpoint {
            Some(checkpoint) => checkpoint.snapshots(),
            None => verdict.spared(holding),
        };
        mark(store, graph, &mut reach, snapshots)?;
        if reach.bytes <= allowance(policy.budget, fixed_bytes) {
            continue;
        }
        match checkpoint {
            Some(checkpoint) => {
                verdict.checkpoints.insert(checkpoint.id.clone());
            }
            None => verdict.is_purged = true,
        }
    }
    if cases.iter().any(|case| fixed_bytes > case.policy.budget) {
        return Ok(Some(fixed_bytes));
    }
    Ok(None)
}

/// Adds what retention never drops to `reach`, and returns what may go.
fn mark_what_must_stay(
    store: &Store,
    graph: &mut Graph,
    reach: &mut Reach,
    cases: &[Case],
) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for (case, Case { holding, verdict, .. }) in cases.iter().enumerate() {
        let Holding { plan, checkpoints, others } = holding;
        if let Some(closed_at) = plan.closed_at
            && may_go_whole(plan, checkpoints)
        {
            candidates.push(Candidate { last_used: closed_at, case, checkpoint: None });
            continue;
        }
        mark(store, graph, reach, others.iter().copied())?;
        for (index, checkpoint) in checkpoints.iter().enumerate() {
            if is_protected(plan, checkpoint) {
                mark(store, graph, reach, checkpoint.snapshots())?;
            } else if !verdict.checkpoints.contains(&checkpoint.id) {
                let last_used = checkpoint.created_at;
                candidates.push(Candidate { last_used, case, checkpoint: Some(index) });
            }
        }
    }
    Ok(candidates)
}

/// How many bytes may stay. A project that is too large for the budget by itself still gets some
/// history.
fn allowance(budget: u64, fixed_bytes: u64) -> u64 {
    if fixed_bytes > budget { fixed_bytes + budget / 10 } else { budget }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_project_over_the_budget_gets_a_tenth_of_it_for_history() {
        assert_eq!(allowance(1000, 1000), 1000);
        assert_eq!(allowance(1000, 5000), 5100);
    }
}
