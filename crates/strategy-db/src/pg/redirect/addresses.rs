//! The addresses at which a command can reach the server.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, Redirect, Result, text};
use serde_json::Value;

use crate::pg::{error::PgResult, query::select_json, settings::Settings};

/// Where a record's data has the address that the server knows itself by. Records of the first
/// release lack it.
const OWN_ADDRESS: &str = "server_address";

/// Notes the server's own address. One in a container answers there as well as at the published
/// port. Its loopback address says nothing, since that may be another machine's.
pub(in crate::pg) fn record_own_address(client: &mut Client, data: &mut Value) -> PgResult<()> {
    let sql = "SELECT json_build_array(host(inet_server_addr()), inet_server_port())::text";
    if let (Some(address), Some(port)) =
        select_json::<(Option<IpAddr>, Option<u16>)>(client, sql, &[])?
        && !address.to_canonical().is_loopback()
    {
        data[OWN_ADDRESS] = SocketAddr::new(address.to_canonical(), port).to_string().into();
    }
    Ok(())
}

/// A redirect that has only its addresses yet.
pub(super) fn of_server(settings: &Settings, data: &Value) -> Result<Redirect> {
    let host = settings.part("host");
    let target = settings.get("hostaddr").unwrap_or(host);
    let not_found = |cause: &dyn std::fmt::Display| {
        let message = format!("cannot find the address of the server {}", text::escape(target));
        Error::new(ErrorKind::Unavailable, message)
            .with_hint("Check the host and the port, and that names can be looked up.")
            .with_source(cause.to_string())
    };
    let port: u16 = settings.part("port").parse().map_err(|cause| not_found(&cause))?;

    let mut redirect = Redirect::default();
    let is_unix_socket = target.starts_with('/');
    if !is_unix_socket {
        redirect
            .addresses
            .extend((target, port).to_socket_addrs().map_err(|cause| not_found(&cause))?);
    }
    if is_unix_socket || redirect.addresses.iter().any(|address| is_local(address.ip())) {
        redirect.local_port = Some(port);
        redirect.socket_name = Some(format!(".s.PGSQL.{port}"));
    }
    let is_name = !host.starts_with('/') && host.parse::<IpAddr>().is_err();
    if is_name && !host.eq_ignore_ascii_case("localhost") {
        redirect.host_name = Some(host.to_owned());
    }
    if let Some(own) = data[OWN_ADDRESS].as_str().and_then(|own| own.parse().ok())
        && !redirect.addresses.contains(&own)
    {
        redirect.addresses.push(own);
    }
    Ok(redirect)
}

/// Only an address of this machine can be bound.
fn is_local(address: IpAddr) -> bool {
    address.to_canonical().is_loopback() || UdpSocket::bind((address, 0)).is_ok()
}

#[cfg(test)]
mod tests {
    use retake_sandbox_core::{Location, Resource, ResourceType};
    use serde_json::json;

    use super::*;

    fn redirect(url: &str, data: &Value) -> Redirect {
        let resource = Resource::new(ResourceType::Postgres, Location::Address(url.to_owned()));
        of_server(&Settings::of(&resource).unwrap(), data).unwrap()
    }

    #[test]
    fn a_server_behind_a_unix_socket_is_on_this_machine() {
        let found = redirect("postgres://me@/shop?host=/run/pg&port=6000", &Value::Null);
        assert!(found.addresses.is_empty() && found.host_name.is_none());
        assert_eq!(found.local_port, Some(6000));
        assert_eq!(found.socket_name.as_deref(), Some(".s.PGSQL.6000"));
    }

    #[test]
    fn a_server_elsewhere_has_its_name_and_its_own_address() {
        let data = json!({ OWN_ADDRESS: "198.51.100.2:5432" });
        let found = redirect("postgres://me@db.example:6000/shop?hostaddr=203.0.113.9", &data);
        let addresses: Vec<_> = found.addresses.iter().map(ToString::to_string).collect();
        assert_eq!(addresses, ["203.0.113.9:6000", "198.51.100.2:5432"]);
        assert_eq!(found.host_name.as_deref(), Some("db.example"));
        assert_eq!((found.local_port, found.socket_name), (None, None));
    }
}
