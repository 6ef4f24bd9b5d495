//! What the relay knows about one of the plan's databases.

use postgres::error::SqlState;
use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord, Secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failure::{Failure, RelayResult};
use crate::pg::{names::clone_name, settings::Settings};

/// The server ignores what a name has beyond this many bytes.
pub(super) const MAX_NAME_LENGTH: usize = 63;

/// A route on its way to the relay. A record leaves its password out.
#[derive(Serialize, Deserialize)]
struct EncodedRoute {
    record: SandboxRecord,
    secret: Option<String>,
}

pub(super) struct Route {
    pub(super) record: SandboxRecord,
    pub(super) settings: Settings,
    /// The name of the sandbox's database. In place, it is the original's.
    pub(super) sandbox: String,
}

impl Route {
    pub(super) fn encode(record: &SandboxRecord) -> Result<Value> {
        let secret = record.resource.secret.as_ref().map(|secret| secret.expose().to_owned());
        serde_json::to_value(EncodedRoute { record: record.clone(), secret }).map_err(|cause| {
            Error::new(ErrorKind::Damaged, "cannot describe the way to the sandbox")
                .with_source(cause)
        })
    }

    /// At least one route.
    pub(super) fn decode_all(routes: &[Value]) -> RelayResult<Vec<Self>> {
        match routes.iter().map(Self::decode).collect::<Option<Vec<_>>>() {
            Some(routes) if !routes.is_empty() => Ok(routes),
            _ => Err(Failure::refused(
                &SqlState::INTERNAL_ERROR,
                "cannot read which databases the plan has on this server",
            )),
        }
    }

    fn decode(route: &Value) -> Option<Self> {
        let EncodedRoute { mut record, secret } = EncodedRoute::deserialize(route).ok()?;
        record.resource.secret = secret.map(Secret::new);
        let settings = Settings::of(&record.resource).ok()?;
        let sandbox =
            if record.in_place { settings.part("dbname").to_owned() } else { clone_name(&record) };
        Some(Self { record, settings, sandbox })
    }

    pub(super) fn original(&self) -> &str {
        self.settings.part("dbname")
    }

    /// Whether `name` is the original's, and commands must not reach that.
    pub(super) fn hides(&self, name: &[u8]) -> bool {
        !self.record.in_place && is_same_name(name, self.original())
    }

    /// Whether `name` leads to the sandbox.
    pub(super) fn leads_to_sandbox(&self, name: &[u8]) -> bool {
        is_same_name(name, self.original()) || is_same_name(name, &self.sandbox)
    }

    /// Whether `name` is of a database that retake makes for a moment, beside the sandbox.
    pub(super) fn is_scratch(&self, name: &[u8]) -> bool {
        name.starts_with(format!("{}_", clone_name(&self.record)).as_bytes())
    }

    /// What a retake that runs inside a command is told when it asks for the original.
    pub(super) fn why_hidden(&self) -> String {
        format!(
            "the original database {} is hidden inside a command of the plan {}, \
             so run this outside that command",
            self.original(),
            self.record.plan_id
        )
    }
}

pub(super) fn is_same_name(name: &[u8], other: &str) -> bool {
    name.iter().take(MAX_NAME_LENGTH).eq(other.as_bytes().iter().take(MAX_NAME_LENGTH))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_compared_as_far_as_the_server_reads_them() {
        let long = "n".repeat(MAX_NAME_LENGTH);
        assert!(is_same_name(format!("{long}a").as_bytes(), &long));
        assert!(is_same_name(long.as_bytes(), &format!("{long}b")));
        assert!(!is_same_name(b"shop", "shops"));
        assert!(!is_same_name(b"Shop", "shop"));
    }
}
