//! One protected sandbox of an open plan.

use std::sync::Arc;

use retake_sandbox_core::{Capabilities, Error, ErrorKind, Result, Sandbox, SandboxRecord};

/// A protected sandbox.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) record: SandboxRecord,
    pub(crate) sandbox: Arc<dyn Sandbox>,
}

impl Member {
    pub(crate) fn is_transaction(&self) -> bool {
        self.sandbox.capabilities().transaction
    }
}

/// Fails unless every one of `members` has an ability. `action` names it for the error.
pub(crate) fn require_ability<'a>(
    members: impl IntoIterator<Item = &'a Member>,
    has_ability: fn(Capabilities) -> bool,
    action: &str,
) -> Result<()> {
    for Member { record, sandbox } in members {
        if !has_ability(sandbox.capabilities()) {
            let name = &record.resource.name;
            let message = format!("`{name}` ({}) cannot {action}", record.strategy);
            return Err(Error::new(ErrorKind::Unsupported, message).with_resource(name));
        }
    }
    Ok(())
}
