//! The start of a connection: encryption, and which database it gets.

use std::io;

use postgres::error::SqlState;

use super::{
    failure::{Failure, RelayResult},
    leg::Leg,
    route::Route,
    startup::{Packet, Startup},
};

/// The answer to a request for encryption that is not to be had.
const NO: &[u8] = b"N";
/// The databases from which retake makes, renames and drops others.
const MAINTENANCE_DATABASES: [&[u8]; 2] = [b"postgres", b"template1"];

pub(super) enum Opened {
    Session {
        is_retake: bool,
    },
    /// It was a cancel request, and the server has dealt with it.
    Cancelled,
}

pub(super) struct Opening<'a> {
    pub(super) client: &'a mut Leg,
    pub(super) server: &'a mut Leg,
    pub(super) is_tcp: bool,
    pub(super) routes: &'a [Route],
    pub(super) only_own: bool,
}

impl Opening<'_> {
    pub(super) fn run(self) -> RelayResult<Opened> {
        let _ = self.is_tcp;
        loop {
            match Packet::read(self.client)? {
                Packet::TlsRequest | Packet::GssRequest => self.client.send(NO)?,
                Packet::Cancel(packet) => {
                    self.server.send(&packet)?;
                    io::copy(self.server, &mut io::sink())?;
                    return Ok(Opened::Cancelled);
                }
                Packet::Startup(mut startup) => {
                    startup.set_database(self.database_for(&startup)?);
                    self.server.send(&startup.encode())?;
                    return Ok(Opened::Session { is_retake: startup.is_retake() });
                }
            }
        }
    }

    /// The database that the client gets for the one that it asks for.
    fn database_for(&self, startup: &Startup) -> RelayResult<Vec<u8>> {
        let asked = startup.database();
        let rejected = |reason: &str| {
            Failure::refused(&SqlState::SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION, reason)
        };
        if self.only_own && startup.is_for_whole_server() {
            return Err(rejected("a command without a network cannot replicate the whole server"));
        }
        if let Some(route) = self.routes.iter().find(|route| route.hides(asked)) {
            // It would take the sandbox for the original, and never know.
            if startup.is_retake() {
                return Err(rejected(&route.why_hidden()));
            }
            return Ok(route.sandbox.clone().into_bytes());
        }
        let is_own = self.routes.iter().any(|route| route.leads_to_sandbox(asked));
        let is_retakes_work = startup.is_retake()
            && (MAINTENANCE_DATABASES.contains(&asked)
                || self.routes.iter().any(|route| route.is_scratch(asked)));
        if self.only_own && !is_own && !is_retakes_work {
            return Err(rejected(&format!(
                "the database {} is not the plan's, and this command has no network",
                String::from_utf8_lossy(asked)
            )));
        }
        Ok(asked.to_vec())
    }
}
