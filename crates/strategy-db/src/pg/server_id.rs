//! Which server a state was saved from. Another one may come to answer at the same address, as
//! when a tunnel leads elsewhere or a port is reused.

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, Result};
use serde_json::Value;

use super::{error::PgResult, server::Server};
use crate::strategy::Staged;

/// Where the data of a state or a record has the identifier.
const KEY: &str = "server";

/// The identifier that `initdb` gave the server, which its replicas and backups share. It is
/// unknown if the role may not ask for it.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct ServerId(Option<String>);

impl ServerId {
    pub(super) fn read(client: &mut Client) -> PgResult<Self> {
        let may_ask = "SELECT coalesce(
            has_function_privilege(to_regprocedure('pg_control_system()'), 'EXECUTE'), false)";
        if !client.query_one(may_ask, &[])?.try_get(0)? {
            return Ok(Self(None));
        }
        let sql = "SELECT system_identifier::text FROM pg_control_system()";
        Ok(Self(client.query_one(sql, &[])?.try_get(0)?))
    }

    /// The identifier in the data of a state or a record.
    pub(super) fn of(data: &Value) -> Self {
        Self(data[KEY].as_str().map(str::to_owned))
    }

    /// It is empty if it is unknown.
    pub(super) fn into_text(self) -> String {
        self.0.unwrap_or_default()
    }

    pub(super) fn record_in(&self, data: &mut Value) {
        if let Some(identifier) = &self.0 {
            data[KEY] = identifier.as_str().into();
        }
    }

    /// Like [`Self::record_in`], but no other identifier stays if this one is unknown.
    pub(super) fn replace_in(&self, data: &mut Value) {
        if let Some(fields) = data.as_object_mut() {
            fields.remove(KEY);
        }
        self.record_in(data);
    }

    /// Whether both are known, and differ.
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        matches!((&self.0, &other.0), (Some(own), Some(other)) if own != other)
    }

    /// Fails if `present` is known to be another server.
    pub(super) fn require(&self, present: &Self, server: &Server) -> Result<()> {
        if !self.differs_from(present) {
            return Ok(());
        }
        let message = format!(
            "{} leads to another server than the one that the database was saved from",
            server.settings.location(server.original())
        );
        Err(Error::new(ErrorKind::Denied, message).with_hint(
            "Bring the first server back to that address. To load a checkpoint into this one, \
             `retake plan export` writes it as a script for psql.",
        ))
    }
}

/// Fails unless the server is still the one that `staged` was prepared for.
pub(super) fn require_same_server(server: &Server, staged: &Staged) -> Result<()> {
    let mut client = server.connect_anywhere()?;
    ServerId::of(&staged.from.data).require(&ServerId::read(&mut client)?, server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_server_differs_from_none() {
        let known = |id: &str| ServerId(Some(id.to_owned()));
        assert!(known("1").differs_from(&known("2")));
        assert!(!known("1").differs_from(&known("1")));
        assert!(!known("1").differs_from(&ServerId(None)));
        assert!(!ServerId(None).differs_from(&known("1")));
    }
}
