//! The table of plans, with each fork under its parent.

use indicatif::HumanBytes;
use retake::{PlanId, PlanInfo};
use retake_project::replies::PlanSizes;
use retake_sandbox_core::text;

use super::{
    format::{local_time, table},
    plan::resources,
};

pub(crate) fn list(plans: &[PlanInfo], sizes: &PlanSizes) -> String {
    if plans.is_empty() {
        return "There are no plans. `retake run` and `retake plan new` make one.".to_owned();
    }
    let heading = ["PLAN", "NAME", "STATUS", "MADE", "SIZE", "SANDBOX", "RESOURCES"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    let is_listed = |id: &PlanId| plans.iter().any(|plan| plan.id == *id);
    let tops = plans.iter().filter(|plan| !plan.parent.as_ref().is_some_and(is_listed));
    let mut pending: Vec<(&PlanInfo, usize)> = tops.rev().map(|plan| (plan, 0)).collect();
    while let Some((plan, depth)) = pending.pop() {
        rows.push(row(plan, depth, sizes));
        let forks = plans.iter().filter(|fork| fork.parent.as_ref() == Some(&plan.id));
        pending.extend(forks.rev().map(|fork| (fork, depth + 1)));
    }
    table(&rows)
}

/// A fork is only indented, so that its id is still the first word of its line.
fn row(plan: &PlanInfo, depth: usize, sizes: &PlanSizes) -> Vec<String> {
    let size = |bytes: Option<&u64>| bytes.map_or("-".to_owned(), |it| HumanBytes(*it).to_string());
    vec![
        format!("{}{}", "  ".repeat(depth), plan.id),
        plan.name.as_ref().map_or("-".to_owned(), text::escape),
        plan.status.to_string(),
        local_time(plan.created_at),
        size(sizes.saved.get(&plan.id)),
        size(sizes.sandboxes.get(&plan.id).filter(|bytes| **bytes > 0)),
        match &plan.unknown {
            Some(reason) => format!("left alone: {}", text::escape(reason)),
            None => resources(plan),
        },
    ]
}
