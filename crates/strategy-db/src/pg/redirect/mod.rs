//! Leading a command's connections from the original database to the sandbox.
//!
//! [`describe`] says which addresses are the server's. Whoever intercepts a connection to one of
//! them calls [`relay`], which stands between the two ends for as long as they talk.

mod addresses;
mod certificates;
mod client_messages;
mod created;
mod database_names;
mod encryption;
mod failure;
mod leg;
mod login;
mod message;
mod opening;
mod pump;
mod route;
mod scram;
mod startup;
mod statements;
mod trust;

use std::{io, os::fd::OwnedFd};

pub(super) use addresses::record_own_address;
use client_messages::ClientMessages;
pub(super) use created::leftovers;
use failure::Failure;
use leg::Leg;
use opening::{Opened, Opening};
use retake_sandbox_core::{Redirect, Result, SandboxRecord};
use route::Route;
use statements::Statements;

use super::settings::Settings;

/// How commands reach the sandbox of `record` at the original's address.
pub(super) fn describe(record: &SandboxRecord) -> Result<Redirect> {
    let settings = Settings::of(&record.resource)?;
    let mut redirect = addresses::of_server(&settings, &record.data)?;
    let trust = trust::prepare(record, &settings)?;
    redirect.variables = trust.variables;
    redirect.route = Route::encode(record, trust.authority)?;
    Ok(redirect)
}

/// Relays one PostgreSQL connection until it ends, with each original's name turned into its
/// sandbox's.
///
/// `client` and `server` are connected, blocking stream sockets. `routes` has the `route` of every
/// [`Redirect`] of the plan that leads to this server. With `only_own`, a client that asks for any
/// other database is refused, unless commands have created that.
///
/// A refusal is told to the client, and is no error here. Neither is an end that hangs up.
pub fn relay(
    client: OwnedFd,
    server: OwnedFd,
    is_tcp: bool,
    routes: &[serde_json::Value],
    only_own: bool,
) -> io::Result<()> {
    let mut client = Leg::new(client)?;
    let mut server = Leg::new(server)?;
    let outcome = Route::decode_all(routes).and_then(|routes| {
        let opening =
            Opening { client: &mut client, server: &mut server, is_tcp, routes: &routes, only_own };
        match opening.run()? {
            Opened::Session { is_retake } => {
                let statements = Statements { routes: &routes, is_retake };
                let rewrite = |sql: &[u8]| statements.rewrite(sql);
                Ok(pump::run(&mut client, &mut server, ClientMessages::new(&rewrite))?)
            }
            Opened::Cancelled => Ok(()),
        }
    });
    let outcome = match outcome {
        Ok(()) => Ok(()),
        Err(Failure::Refused(response)) => client.send(&response).and_then(|()| client.finish()),
        Err(Failure::Io(error)) => Err(error),
    };
    match outcome {
        Err(error) if leg::is_hang_up(&error) => Ok(()),
        outcome => outcome,
    }
}
