//! The start of a connection: encryption, and which database it gets.

use std::io;

use postgres::config::SslMode;

use super::{
    created,
    encryption::{self, Acceptor, NO, YES},
    failure::{Failure, RelayResult},
    leg::Leg,
    login::Login,
    route::Route,
    startup::{Packet, Startup},
};
use crate::pg::{settings::Settings, tls};

/// The first byte of a TLS handshake. No startup packet is long enough to begin with it.
const TLS_HANDSHAKE: u8 = 0x16;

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

/// What has been settled about TLS before the client says what it wants.
#[derive(Default)]
struct Negotiated {
    /// The server's answer, if it has been asked.
    server_agrees: Option<bool>,
    /// What the client's login can be bound to.
    client_binding: Option<Vec<u8>>,
}

impl<'a> Opening<'a> {
    pub(super) fn run(mut self) -> RelayResult<Opened> {
        let mut negotiated = Negotiated::default();
        if self.is_tcp && self.client.peek()? == Some(TLS_HANDSHAKE) {
            negotiated.client_binding = Acceptor::new(self.routes)?.accept(self.client)?;
        }
        loop {
            match Packet::read(self.client)? {
                Packet::TlsRequest | Packet::GssRequest if self.client.is_encrypted() => {
                    return Err(Failure::malformed("a request for encryption inside TLS"));
                }
                Packet::TlsRequest => self.answer_tls_request(&mut negotiated)?,
                Packet::GssRequest => self.client.send(&[NO])?,
                Packet::Cancel(packet) => return self.cancel(&packet, &negotiated),
                Packet::Startup(startup) => return self.start_session(startup, negotiated),
            }
        }
    }

    /// The client gets the server's answer, so that it never takes a plain way for an encrypted one.
    fn answer_tls_request(&mut self, negotiated: &mut Negotiated) -> RelayResult<()> {
        if self.is_tcp && negotiated.server_agrees.is_none() {
            negotiated.server_agrees = Some(encryption::ask_server(self.server)?);
        }
        if negotiated.server_agrees != Some(true) {
            return Ok(self.client.send(&[NO])?);
        }
        let acceptor = Acceptor::new(self.routes)?;
        self.client.send(&[YES])?;
        negotiated.client_binding = acceptor.accept(self.client)?;
        Ok(())
    }

    /// Encrypts the way to the server if either the client or the plan wants that.
    fn secure_server(&mut self, settings: &Settings, negotiated: &Negotiated) -> RelayResult<()> {
        if !self.is_tcp {
            return Ok(());
        }
        let agrees = match negotiated.server_agrees {
            Some(agrees) => agrees,
            None if self.client.is_encrypted() || encryption::is_wanted_by_plan(settings)? => {
                encryption::ask_server(self.server)?
            }
            None => return Ok(()),
        };
        if agrees {
            return encryption::connect_to_server(self.server, settings);
        }
        if self.client.is_encrypted() || tls::mode(settings)? == SslMode::Require {
            return Err(Failure::rejected("TLS is required, and the server does not offer it"));
        }
        Ok(())
    }

    fn cancel(mut self, packet: &[u8], negotiated: &Negotiated) -> RelayResult<Opened> {
        self.secure_server(&self.first_route()?.settings, negotiated)?;
        self.server.send(packet)?;
        // The client takes the end of the connection as the sign that the server has acted.
        io::copy(self.server, &mut io::sink())?;
        Ok(Opened::Cancelled)
    }

    fn start_session(
        mut self,
        mut startup: Startup,
        negotiated: Negotiated,
    ) -> RelayResult<Opened> {
        let own = self.routes.iter().find(|route| route.leads_to_sandbox(startup.database()));
        let route = own.map_or_else(|| self.first_route(), Ok)?;
        startup.set_database(self.database_for(&startup)?);
        self.secure_server(&route.settings, &negotiated)?;
        self.server.send(&startup.encode())?;
        if self.server.is_encrypted() {
            let user = startup.user();
            let login = Login {
                client: self.client,
                server: self.server,
                settings: &route.settings,
                user,
                password: own
                    .into_iter()
                    .chain(self.routes)
                    .find_map(|route| route.password_of(user)),
                client_binding: negotiated.client_binding,
            };
            login.run()?;
        }
        Ok(Opened::Session { is_retake: startup.is_retake() })
    }

    /// Its settings serve for what concerns none of the plan's databases.
    fn first_route(&self) -> RelayResult<&'a Route> {
        self.routes.first().ok_or_else(|| Failure::rejected("the plan has no database here"))
    }

    /// The database that the client gets for the one that it asks for.
    fn database_for(&self, startup: &Startup) -> RelayResult<Vec<u8>> {
        let asked = startup.database();
        if self.only_own && startup.is_for_whole_server() {
            return Err(Failure::rejected(
                "a command without a network cannot replicate the whole server",
            ));
        }
        if let Some(route) = self.routes.iter().find(|route| route.hides(asked)) {
            // It would take the sandbox for the original, and never know.
            if startup.is_retake() {
                return Err(Failure::rejected(&route.why_hidden()));
            }
            return Ok(route.sandbox.clone().into_bytes());
        }
        let is_own = |route: &Route| {
            route.leads_to_sandbox(asked) || created::is_noted(&route.record, asked)
        };
        // retake makes, renames and drops a sandbox from other databases.
        if self.only_own && !startup.is_retake() && !self.routes.iter().any(is_own) {
            return Err(Failure::rejected(&format!(
                "the database {} is not the plan's, and this command has no network",
                String::from_utf8_lossy(asked)
            )));
        }
        Ok(asked.to_vec())
    }
}
