//! `doctor`: what each strategy needs, whether this machine has it, and how to get it.

use retake::{Error, Resource, ResourceType, SandboxStrategy, probe_confinement};
use retake_sandbox_core::text;
use serde_json::json;

use crate::{app::App, failure::Result, output::style};

struct Check {
    name: String,
    needs: &'static str,
    problem: Option<Error>,
}

/// The resource types that depend on no directory, and what their `snapshot` needs.
const SERVICES: [(ResourceType, &str); 3] = [
    (ResourceType::Sqlite, "nothing more"),
    (ResourceType::Postgres, "pg_dump, PostgreSQL 13, and a role with CREATEDB"),
    (ResourceType::ContainerInstance, "a Docker engine, and for `exec` the docker program"),
];

fn needs(strategy: &SandboxStrategy) -> &'static str {
    match strategy {
        SandboxStrategy::CopyOnWrite => "a filesystem with reflinks, such as btrfs or XFS",
        SandboxStrategy::GitWorktree => "a git checkout, and the git program",
        SandboxStrategy::Overlay => "overlayfs, and root or user namespaces",
        _ => "room for a copy in $RETAKE_HOME",
    }
}

pub(super) async fn doctor(app: &App<'_>) -> Result {
    let checkout = crate::config::find_checkout(&app.cwd);
    let here = retake::detect(checkout.unwrap_or(&app.cwd)).await?;
    let mut checks = Vec::new();
    for strategy in ResourceType::GitCheckout
        .strategies()
        .iter()
        .filter(|strategy| **strategy != SandboxStrategy::None)
    {
        let resource = match here.resource_type.strategies().contains(strategy) {
            true => here.clone(),
            false => Resource::new(ResourceType::GitCheckout, here.location.clone()),
        };
        let problem = match app.factory.probe(&resource, strategy).await {
            Err(error) if resource != here => {
                Some(error.with_hint("Run `git init`, or go to a checkout."))
            }
            outcome => outcome.err(),
        };
        checks.push(Check { name: strategy.to_string(), needs: needs(strategy), problem });
    }
    let default =
        checks.iter().find(|check| check.problem.is_none()).map(|check| check.name.clone());
    for (name, needs, strict) in [
        ("confinement", "root or user namespaces", false),
        ("--strict", "Landlock (Linux 6.2)", true),
    ] {
        checks.push(Check {
            name: name.to_owned(),
            needs,
            problem: probe_confinement(strict).await.err(),
        });
    }

    for (resource_type, needs) in SERVICES {
        let problem = app.factory.probe_machine(&resource_type).await.err();
        checks.push(Check { name: resource_type.to_string(), needs, problem });
    }

    let listed = checks.iter().map(|Check { name, needs, problem }| {
        let (reason, hint) = (problem.as_ref().map(Error::describe), problem.as_ref().map(Error::hint));
        json!({"name": name, "needs": needs, "available": problem.is_none(), "reason": reason, "hint": hint})
    });
    let object = json!({"resource_type": here.resource_type, "default_strategy": default, "checks": listed.collect::<Vec<_>>()});
    app.ui.result(&crate::wire::with(object, "location", here.location.as_os_str()), || {
        let mut lines = vec![format!(
            "For {} ({}), with state in {}:",
            here.location,
            here.resource_type,
            text::path(app.factory.home())
        )];
        for Check { name, needs, problem } in &checks {
            let verdict =
                if problem.is_none() { style::strong("yes") } else { style::error("no ") };
            let mark = if default.as_ref() == Some(name) { " (the default)" } else { "" };
            lines.push(format!("  {verdict}  {name:18} needs {needs}{mark}"));
            let advice =
                problem.iter().flat_map(|problem| [problem.describe(), problem.hint().to_owned()]);
            lines.extend(advice.map(|line| format!("       {}", style::faint(text::escape(line)))));
        }
        lines.join("\n")
    })
}
