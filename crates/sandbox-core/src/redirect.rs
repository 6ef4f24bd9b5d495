//! How commands that reach for a server's real address are led to the sandbox.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::{Deserialize, Serialize};

/// The addresses of an original's server, and what a relay needs to lead connections over.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Redirect {
    /// The server's TCP addresses.
    pub addresses: Vec<SocketAddr>,
    /// If the server is on this machine, its port. Every address of this machine then counts.
    pub local_port: Option<u16>,
    /// If the server is on this machine, the file name of its Unix socket, in whatever directory.
    pub socket_name: Option<String>,
    /// The name that gave `addresses`. A command without a network must still find it.
    pub host_name: Option<String>,
    /// Variables that replace those which the command would get, since it talks to a relay.
    pub variables: BTreeMap<String, String>,
    /// For the relay. It may hold a password, so it is never stored.
    pub route: serde_json::Value,
}

impl Redirect {
    /// The one of the `variables` that replaces the sandbox's location, wherever commands get that.
    pub const LOCATION: &str = "DATABASE_URL";
}
