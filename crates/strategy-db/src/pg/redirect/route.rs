//! What the relay knows about one of the plan's databases.

use postgres::error::SqlState;
use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord, Secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    certificates::Authority,
    failure::{Failure, RelayResult},
};
use crate::pg::{names::clone_name, settings::Settings};

/// The server ignores what a name has beyond this many bytes.
const MAX_NAME_LENGTH: usize = 63;

/// A route on its way to the relay. A record leaves its password out.
#[derive(Serialize, Deserialize)]
struct EncodedRoute {
    record: SandboxRecord,
    secret: Option<String>,
    authority: Option<Authority>,
}

pub(super) struct Route {
    pub(super) record: SandboxRecord,
    pub(super) settings: Settings,
    /// The name of the sandbox's database. In place, it is the original's.
    pub(super) sandbox: String,
    /// The authority that commands trust, if they check the server's certificate.
    pub(super) authority: Option<Authority>,
}

impl Route {
    pub(super) fn encode(record: &SandboxRecord, authority: Option<Authority>) -> Result<Value> {
        let secret = record.resource.secret.as_ref().map(|secret| secret.expose().to_owned());
        serde_json::to_value(EncodedRoute { record: record.clone(), secret, authority }).map_err(
            |cause| {
                Error::new(ErrorKind::Damaged, "cannot describe the way to the sandbox")
                    .with_source(cause)
            },
        )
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
        let EncodedRoute { mut record, secret, authority } =
            EncodedRoute::deserialize(route).ok()?;
        record.resource.secret = secret.map(Secret::new);
        let settings = Settings::of(&record.resource).ok()?;
        let sandbox = sandbox_name(&record, &settings);
        Some(Self { record, settings, sandbox, authority })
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

    /// The password of `user`, if that is the plan's role.
    pub(super) fn password_of(&self, user: &[u8]) -> Option<&str> {
        let secret = self.settings.secret.as_ref()?;
        is_same_name(user, self.settings.part("user")).then(|| secret.expose())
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

pub(super) fn sandbox_name(record: &SandboxRecord, settings: &Settings) -> String {
    if record.in_place { settings.part("dbname").to_owned() } else { clone_name(record) }
}

/// As much of `name` as the server reads.
pub(super) fn clipped(name: &[u8]) -> &[u8] {
    match str::from_utf8(name) {
        Ok(text) => &name[..text.floor_char_boundary(MAX_NAME_LENGTH)],
        Err(_) => &name[..name.len().min(MAX_NAME_LENGTH)],
    }
}

fn is_same_name(name: &[u8], other: &str) -> bool {
    clipped(name) == clipped(other.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_compared_as_far_as_the_server_reads_them() {
        let long = "n".repeat(MAX_NAME_LENGTH);
        assert!(is_same_name(format!("{long}a").as_bytes(), &long));
        assert!(is_same_name(long.as_bytes(), &format!("{long}b")));
        assert!(is_same_name(format!("{}é", &long[1..]).as_bytes(), &long[1..]));
        assert!(!is_same_name(b"shop", "shops"));
        assert!(!is_same_name(b"Shop", "shop"));
    }
}
