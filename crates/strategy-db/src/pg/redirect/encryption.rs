//! TLS on the relay's two legs. The relay ends each, since it must read what the client says.

use std::{io, sync::Arc};

use postgres::{config::SslMode, error::SqlState};
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::{ClientConnection, ServerConfig, ServerConnection, pki_types::ServerName};
use x509_cert::{Certificate, der::Decode};

use super::{
    certificates::Authority,
    failure::{Failure, RelayResult},
    leg::Leg,
    route::Route,
    startup::TLS_REQUEST,
};
use crate::pg::{settings::Settings, tls};

/// The answers to a request for encryption.
pub(super) const YES: u8 = b'S';
pub(super) const NO: u8 = b'N';
/// A client that starts TLS without asking insists on this protocol name.
const PROTOCOL_NAME: &[u8] = b"postgresql";
const LOCAL_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

fn failed(what: &str, cause: &dyn std::fmt::Display) -> Failure {
    Failure::refused(&SqlState::CONNECTION_FAILURE, &format!("cannot {what}: {cause}"))
}

/// Whether the server agrees to TLS. If it does, it expects [`connect_to_server`] next.
pub(super) fn ask_server(server: &mut Leg) -> RelayResult<bool> {
    server.send(&TLS_REQUEST)?;
    let mut answer = [0];
    io::Read::read_exact(server, &mut answer)?;
    match answer {
        [YES] => Ok(true),
        [NO] => Ok(false),
        _ => Err(Failure::malformed("the server's answer to a request for TLS")),
    }
}

/// Whether the server is asked for TLS even though the client has not asked. With a file of root
/// certificates, a client that only prefers TLS goes without it because of the relay's certificate.
pub(super) fn is_wanted_by_plan(settings: &Settings) -> RelayResult<bool> {
    Ok(match tls::mode(settings)? {
        SslMode::Disable => false,
        SslMode::Prefer => tls::root_file(settings).exists(),
        _ => true,
    })
}

/// Makes the handshake with the server, and checks its certificate as the plan does.
pub(super) fn connect_to_server(server: &mut Leg, settings: &Settings) -> RelayResult<()> {
    let what = "use TLS with the server";
    let host = network_host(settings).unwrap_or("localhost");
    let name = ServerName::try_from(host.to_owned()).map_err(|cause| failed(what, &cause))?;
    let connection = ClientConnection::new(Arc::new(tls::client_config(settings)?), name)
        .map_err(|cause| failed(what, &cause))?;
    server.start_tls(connection.into()).map_err(|cause| failed(what, &cause))
}

/// The relay's side of a handshake with a client.
pub(super) struct Acceptor {
    connection: ServerConnection,
    /// What the client's login can be bound to.
    binding: Option<Vec<u8>>,
}

impl Acceptor {
    pub(super) fn new(routes: &[Route]) -> RelayResult<Self> {
        let hosts = routes.iter().filter_map(|route| network_host(&route.settings));
        let hosts = hosts.chain(LOCAL_HOSTS).map(str::to_owned).collect();
        let identity = match routes.iter().find_map(|route| route.authority.as_ref()) {
            Some(authority) => authority.issue(hosts)?,
            None => Authority::generate()?.issue(hosts)?,
        };
        let binding = channel_binding(&identity.certificate);
        let failed = |cause: rustls::Error| failed("set up TLS", &cause);
        let mut config = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_no_client_auth()
            .with_single_cert(vec![identity.certificate], identity.key)
            .map_err(failed)?;
        config.alpn_protocols = vec![PROTOCOL_NAME.to_vec()];
        // No later connection could resume this one's session.
        config.send_tls13_tickets = 0;
        Ok(Self { connection: ServerConnection::new(Arc::new(config)).map_err(failed)?, binding })
    }

    /// Makes the handshake, and returns what the client's login can be bound to.
    pub(super) fn accept(self, client: &mut Leg) -> RelayResult<Option<Vec<u8>>> {
        match client.start_tls(self.connection.into()) {
            Ok(()) => Ok(self.binding),
            // The client has rejected the certificate, or got an alert. It tells its user.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Failure::Refused(Vec::new()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn network_host(settings: &Settings) -> Option<&str> {
    Some(settings.part("host")).filter(|host| !host.starts_with('/'))
}

/// The `tls-server-end-point` data of RFC 5929, if the certificate's signature names a hash.
pub(super) fn channel_binding(certificate: &[u8]) -> Option<Vec<u8>> {
    let signature = Certificate::from_der(certificate).ok()?.signature_algorithm.oid.to_string();
    // Each hash has one id with RSA and one with ECDSA. SHA-256 stands in for SHA-1 too.
    let hash = match signature.as_str() {
        "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" => &SHA256,
        "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" => &SHA256,
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &SHA512,
        _ => return None,
    };
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}
