//! Plans and their sandboxes.

use retake::{Checkpoint, Network, Outside, PlanInfo, Port, ResourceType, SandboxInfo};
use retake_sandbox_core::text;

use super::{format::local_time, style};

/// A plan's id, with its name if it has one.
pub(crate) fn title(plan: &PlanInfo) -> String {
    match &plan.name {
        Some(name) => format!("{} ({})", style::id(&plan.id), text::escape(name)),
        None => style::id(&plan.id),
    }
}

/// Everything about a plan.
pub(crate) fn details(plan: &PlanInfo) -> String {
    let mut lines = vec![format!(
        "Plan {}: {}, made {}",
        title(plan),
        plan.status,
        local_time(plan.created_at)
    )];
    if let Some(parent) = &plan.parent {
        lines[0].push_str(&format!(", a fork of {}", style::id(parent)));
    }
    for sandbox in &plan.sandboxes {
        let resource = &sandbox.resource;
        let name = style::strong(text::escape(&resource.name));
        if resource.is_outside() {
            lines.push(format!("  {name}: captured"));
        } else {
            lines.push(format!(
                "  {name}: {}, {}",
                resource.resource_type,
                strategy(plan, sandbox)
            ));
            lines.push(field("original", &resource.location.to_string()));
        }
        if sandbox.location != resource.location && plan.status.is_open() {
            let reach = if sandbox.reachable { "" } else { " (visible only inside `exec`)" };
            lines.push(field("sandbox", &format!("{}{reach}", sandbox.location)));
        }
        for passed in &sandbox.passed_over {
            lines.push(field("passed over", &format!("{}: {}", passed.strategy, passed.reason)));
        }
        lines.extend(sandbox.not_covered.iter().map(|line| field("not covered", line)));
    }
    if plan.status.is_open() {
        lines.extend(surroundings(plan));
    }
    lines.join("\n")
}

/// A line for the plan, and one for each thing that it does not cover.
pub(crate) fn overview(plan: &PlanInfo) -> String {
    let mut lines = vec![format!("Plan {}: {}", title(plan), resources(plan))];
    for sandbox in &plan.sandboxes {
        lines.extend(
            sandbox.not_covered.iter().map(|line| not_covered(plan, &sandbox.resource.name, line)),
        );
    }
    lines.extend(surroundings(plan));
    lines.join("\n")
}

/// Lines on what the plan's commands meet beyond its resources.
fn surroundings(plan: &PlanInfo) -> Vec<String> {
    let mut lines = Vec::new();
    if plan.surroundings.network == Network::Private {
        lines.push("  network: private".to_owned());
    }
    lines.extend(
        plan.surroundings.hide.iter().map(|path| format!("  hidden: {}", text::path(path))),
    );
    if plan.surroundings.outside == Outside::Allow {
        lines.push(
            "  Nothing outside the resources is covered: writes there are real, unless a plan has `--outside capture`."
                .to_owned(),
        );
    }
    lines.into_iter().map(style::faint).collect()
}

/// A line for each published port.
pub(crate) fn ports(ports: &[Port]) -> Vec<String> {
    let describe = |Port { service, port, host_port, .. }: &Port| match service {
        Some(service) => {
            format!("Port {port} of {} is at 127.0.0.1:{host_port}", text::escape(service))
        }
        None => format!("Port {port} is at http://127.0.0.1:{host_port}"),
    };
    ports.iter().map(describe).collect()
}

/// Each original, with its strategy.
pub(super) fn resources(plan: &PlanInfo) -> String {
    let describe = |sandbox: &SandboxInfo| {
        if sandbox.resource.is_outside() {
            return "outside (captured)".to_owned();
        }
        format!("{} ({})", sandbox.resource.location, strategy(plan, sandbox))
    };
    plan.sandboxes.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn not_covered(plan: &PlanInfo, resource: &str, line: &str) -> String {
    let is_named = plan.named_sandboxes().iter().any(|sandbox| sandbox.resource.name == resource);
    let place = if is_named && plan.named_sandboxes().len() > 1 {
        format!(" in {resource}")
    } else {
        String::new()
    };
    style::faint(text::escape(format!("  not covered{place}: {line}")))
}

fn strategy(plan: &PlanInfo, sandbox: &SandboxInfo) -> String {
    let is_in_place = plan.in_place && !sandbox.resource.is_outside();
    format!("{}{}", sandbox.strategy, if is_in_place { " in place" } else { "" })
}

fn field(name: &str, value: &str) -> String {
    format!("    {} {}", style::faint(format!("{name:12}")), text::escape(value))
}

/// A line for each thing that `checkpoint` does not cover and `plan` did not name yet.
pub(crate) fn newly_uncovered(plan: &PlanInfo, checkpoint: &Checkpoint) -> Vec<String> {
    let mut lines = Vec::new();
    for saved in &checkpoint.sandboxes {
        let known = plan.sandboxes.iter().filter(|sandbox| sandbox.resource.name == saved.name);
        let known: Vec<&String> = known.flat_map(|sandbox| &sandbox.not_covered).collect();
        let new = saved.state.not_covered.iter().filter(|line| !known.contains(line));
        lines.extend(new.map(|line| not_covered(plan, &saved.name, line)));
    }
    lines
}

pub(crate) fn has_services(plan: &PlanInfo) -> bool {
    plan.sandboxes.iter().any(|it| it.resource.resource_type == ResourceType::ComposeProject)
}
