//! Finding the sandbox in which a program can work directly, without `exec`.

use retake::{Error, ErrorKind, PlanInfo, PlanStatus, Result, SandboxInfo, SandboxStrategy};
use retake_sandbox_core::text;

use crate::{error::invalid_input, selected::SelectedPlan};

impl SelectedPlan {
    /// The sandbox of the resource called `name`, or else the only one. It is an error if its location
    /// is of no use to this process.
    pub fn sandbox_to_work_in(&self, name: Option<&str>) -> Result<&SandboxInfo> {
        require_active(&self.info)?;
        let sandbox = find_sandbox(&self.info, name)?;
        require_reachable(&self.info, sandbox)?;
        Ok(sandbox)
    }
}

fn require_active(PlanInfo { id, status, .. }: &PlanInfo) -> Result<()> {
    if *status == PlanStatus::Active {
        return Ok(());
    }
    let kind = if status.is_open() { ErrorKind::SandboxLost } else { ErrorKind::Closed };
    let message = format!("plan {id} is {status}, so it has no sandbox to work in");
    Err(Error::new(kind, message).with_hint(format!(
        "`retake plan fork {id}` makes a new one, and `retake plan export` writes a checkpoint out."
    )))
}

/// The sandbox of the resource called `name`, which may be left out if there is only one.
fn find_sandbox<'a>(info: &'a PlanInfo, name: Option<&str>) -> Result<&'a SandboxInfo> {
    let names: Vec<&str> =
        info.sandboxes.iter().map(|sandbox| sandbox.resource.name.as_str()).collect();
    let Some(name) = name else {
        return match info.named_sandboxes() {
            [only] => Ok(only),
            _ => Err(invalid_input(
                "the plan has several resources, so one must be named",
                text::choices("", &names),
            )),
        };
    };
    info.sandboxes.iter().find(|sandbox| sandbox.resource.name == name).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("the plan has no resource `{name}`"))
            .with_hint(text::choices(name, &names))
    })
}

fn require_reachable(info: &PlanInfo, sandbox: &SandboxInfo) -> Result<()> {
    let id = &info.id;
    let strategy = &sandbox.strategy;
    if *strategy == SandboxStrategy::TransactionRollback {
        let message = "a transaction has no location: a connection to the original would bypass it";
        let hint = format!("Work in it with `retake plan sql {id} SQL`.");
        return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
    }
    if !sandbox.reachable {
        let message = format!("the path of this {strategy} sandbox is not visible outside `exec`");
        let hint = format!("Work in it with `retake plan exec {id} -- CMD`, such as a shell.");
        return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
    }
    Ok(())
}
