//! Which server a state was saved from. Another one may come to answer at the same address, as
//! when a tunnel leads elsewhere or a port is reused.

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, Result, Side};
use serde_json::Value;

use super::{
    Postgres,
    server::{Attempt, Server},
};
use crate::strategy::{Merge, Planned, Site, Staged};

const KEY: &str = "server";

/// The identifier that `initdb` gave the server, which its replicas and backups share. It is
/// unknown if the role may not ask for it.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Origin(Option<String>);

impl Origin {
    pub(super) fn read(client: &mut Client) -> Attempt<Self> {
        let may_ask = "SELECT coalesce(
            has_function_privilege(to_regprocedure('pg_control_system()'), 'EXECUTE'), false)";
        if !client.query_one(may_ask, &[])?.try_get(0)? {
            return Ok(Self(None));
        }
        let sql = "SELECT system_identifier::text FROM pg_control_system()";
        Ok(Self(client.query_one(sql, &[])?.try_get(0)?))
    }

    /// From the data of a state or a record.
    pub(super) fn of(data: &Value) -> Self {
        Self(data[KEY].as_str().map(str::to_owned))
    }

    pub(super) fn note_in(&self, data: &mut Value) {
        if let Some(identifier) = &self.0 {
            data[KEY] = identifier.as_str().into();
        }
    }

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
pub(super) fn require_origin(server: &Server, staged: &Staged) -> Result<()> {
    let mut client = server.admin().or_else(|_| server.connect(server.original()))?;
    Origin::of(&staged.from.data).require(&Origin::read(&mut client)?, server)
}

/// Fails if a merge would change the original with the states of another server's database.
pub(super) fn require_one_server(
    site: &Site,
    server: &Server,
    merge: &Merge,
    planned: &Planned,
) -> Result<()> {
    let is_original = merge.side == Side::Original || site.record.in_place;
    let present = Origin::of(&merge.present.data);
    for origin in [merge.base, merge.incoming].map(|state| Origin::of(&state.data)) {
        if !is_original || !origin.differs_from(&present) {
            continue;
        }
        let changes = site.report(&Postgres, [merge.present, &planned.to])?;
        if !changes.0.is_empty() || !planned.conflicts.is_empty() {
            return origin.require(&present, server);
        }
    }
    Ok(())
}
