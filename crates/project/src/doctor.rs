//! What each strategy needs, and whether this machine has it.

use retake::{Error, Resource, ResourceType, Result, SandboxStrategy, probe_confinement};
use retake_wire as wire;

use crate::{context::ProjectContext, replies, root::find_checkout};

/// Whether one strategy, type of resource or way to confine commands works here.
pub struct Check {
    /// What was checked.
    pub name: String,
    /// What that needs.
    pub needs: &'static str,
    /// Why it does not work, if it does not.
    pub problem: Option<Error>,
}

/// What [`examine`] has found.
pub struct Examination {
    /// The directory that the strategies were checked for.
    pub here: Resource,
    /// The first strategy that can run there.
    pub default: Option<String>,
    /// The checks.
    pub checks: Vec<Check>,
}

impl Examination {
    /// The JSON reply.
    pub fn reply(&self) -> wire::Doctor {
        let reply =
            |check: &Check| replies::check(&check.name, check.needs, check.problem.as_ref());
        replies::doctor(&self.here, self.default.clone(), self.checks.iter().map(reply).collect())
    }
}

fn needs(strategy: &SandboxStrategy) -> &'static str {
    match strategy {
        SandboxStrategy::CopyOnWrite => "a filesystem with reflinks, such as btrfs or XFS",
        SandboxStrategy::GitWorktree => "a git checkout, and the git program",
        SandboxStrategy::Overlay => "overlayfs, and root or user namespaces",
        _ => "room for a copy in $RETAKE_HOME",
    }
}

/// Checks this machine, and the checkout or directory that `context` is in.
pub async fn examine(context: &ProjectContext) -> Result<Examination> {
    let cwd = &context.cwd;
    let here = retake::detect(find_checkout(cwd).unwrap_or(cwd)).await?;
    let mut checks = check_directory_strategies(context, &here).await;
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
        problem: context.factory.probe_network().await.err(),
    });
    for kind in retake::kinds() {
        let Some(needs) = kind.machine_needs() else { continue };
        let resource_type = kind.resource_type();
        let problem = context.factory.probe_machine(&resource_type).await.err();
        checks.push(Check { name: resource_type.to_string(), needs, problem });
    }

    Ok(Examination { here, default, checks })
}

/// Checks every strategy that a checkout can have, even if `here` is a plain directory.
async fn check_directory_strategies(context: &ProjectContext, here: &Resource) -> Vec<Check> {
    let factory = &context.factory;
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
