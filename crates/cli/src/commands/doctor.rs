//! `doctor`: what each strategy needs, whether this machine has it, and how to get it.

use retake::{Error, Resource, ResourceType, SandboxStrategy, probe_confinement};
use retake_project::{find_checkout, replies};
use retake_sandbox_core::text;

use crate::{app::App, failure::Result, output::style};

struct Check {
    name: String,
    needs: &'static str,
    problem: Option<Error>,
}

fn needs(strategy: &SandboxStrategy) -> &'static str {
    match strategy {
        SandboxStrategy::CopyOnWrite => "a filesystem with reflinks, such as btrfs or XFS",
        SandboxStrategy::GitWorktree => "a git checkout, and the git program",
        SandboxStrategy::Overlay => "overlayfs, and root or user namespaces",
        _ => "room for a copy in $RETAKE_HOME",
    }
}

pub(super) async fn doctor(app: &App<'_>) -> Result {
    let cwd = &app.context.cwd;
    let here = retake::detect(find_checkout(cwd).unwrap_or(cwd)).await?;
    let mut checks = check_directory_strategies(app, &here).await;
    let default =
        checks.iter().find(|check| check.problem.is_none()).map(|check| check.name.clone());
    checks.push(Check {
        name: "confinement".to_owned(),
        needs: "root or user namespaces",
        problem: probe_confinement(false).await.err(),
    });
    checks.push(Check {
        name: "--strict".to_owned(),
        needs: "Landlock (Linux 6.2)",
        problem: probe_confinement(true).await.err(),
    });
    checks.push(Check {
        name: "--network private".to_owned(),
        needs: "pasta, from the package passt",
        problem: app.context.factory.probe_network().await.err(),
    });
    for kind in retake::kinds() {
        let Some(needs) = kind.machine_needs() else { continue };
        let resource_type = kind.resource_type();
        let problem = app.context.factory.probe_machine(&resource_type).await.err();
        checks.push(Check { name: resource_type.to_string(), needs, problem });
    }

    let listed =
        checks.iter().map(|check| replies::check(&check.name, check.needs, check.problem.as_ref()));
    let reply = replies::doctor(&here, default.clone(), listed.collect());
    app.ui.result(&reply, || describe(app, &here, default.as_deref(), &checks))
}

/// Checks every strategy that a checkout can have, even if `here` is a plain directory.
async fn check_directory_strategies(app: &App<'_>, here: &Resource) -> Vec<Check> {
    let factory = &app.context.factory;
    let mut checks = Vec::new();
    for strategy in ResourceType::GitCheckout.strategies() {
        if *strategy == SandboxStrategy::None {
            continue;
        }
        let problem = if here.resource_type.strategies().contains(strategy) {
            factory.probe(here, strategy).await.err()
        } else {
            let as_checkout = Resource::new(ResourceType::GitCheckout, here.location.clone());
            let problem = factory.probe(&as_checkout, strategy).await.err();
            problem.map(|error| error.with_hint("Run `git init`, or go to a checkout."))
        };
        checks.push(Check { name: strategy.to_string(), needs: needs(strategy), problem });
    }
    checks
}

fn describe(app: &App<'_>, here: &Resource, default: Option<&str>, checks: &[Check]) -> String {
    let mut lines = vec![format!(
        "For {} ({}), with state in {}:",
        here.location,
        here.resource_type,
        text::path(app.context.factory.home())
    )];
    for Check { name, needs, problem } in checks {
        let verdict = if problem.is_none() { style::strong("yes") } else { style::error("no ") };
        let mark = if default == Some(name) { " (the default)" } else { "" };
        lines.push(format!("  {verdict}  {name:18} needs {needs}{mark}"));
        if let Some(problem) = problem {
            for line in [&problem.describe(), problem.hint()] {
                lines.push(format!("       {}", style::faint(text::escape(line))));
            }
        }
    }
    lines.join("\n")
}
