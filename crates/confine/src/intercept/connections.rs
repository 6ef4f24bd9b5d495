//! Leading a connection to an original's server through a relay.
//!
//! The supervisor connects to the server itself, and connects the command's own socket to a
//! listener of its own. Swapping the socket for another would lose it in the command's `epoll`.

use std::{
    ffi::OsStr,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::socket::{SockType, SockaddrStorage, UnixAddr, connect, getsockname, getsockopt, sockopt},
};
use retake_os::{self as os, from_rustix, process::Process};
use retake_sandbox_core::Redirect;
use rustix::{process::Uid, thread::set_thread_res_uid};
use serde_json::Value;

use super::{
    Diversions,
    calls::{Answer, Call, errno},
};

/// How long the server, and then the listener, may take to accept a connection.
const PATIENCE: Duration = Duration::from_secs(10);

/// Carries one connection until it ends.
pub type Relay = fn(Connection) -> io::Result<()>;

/// A connection that a command has made to an original's server.
pub struct Connection {
    /// Leads to the command.
    pub client: OwnedFd,
    /// Leads to the address that the command asked for.
    pub server: OwnedFd,
    /// Whether both are TCP, and not Unix sockets.
    pub is_tcp: bool,
    /// Those of the plan's sandboxes on that server.
    pub routes: Vec<Value>,
    /// Whether the command may reach nothing but those.
    pub only_own: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// A call to `connect` that is to be led over.
pub(super) struct Request {
    socket: OwnedFd,
    /// As the command gave it, which tells the socket's family.
    asked: Address,
    server: Address,
    routes: Vec<Value>,
}

pub(super) struct Switchboard<'a> {
    diversions: &'a Diversions,
    relay: Relay,
    /// Locked from each connect until its accept.
    listeners: Mutex<(TcpListener, UnixListener)>,
    own_address: SocketAddr,
    /// A client takes `own_address` for its server's, and may send a cancel request there.
    latest_server: Mutex<Option<SocketAddr>>,
}

impl Address {
    /// Reads a `sockaddr`.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let with_port = |ip: IpAddr| {
            Some(Self::Tcp(SocketAddr::new(ip, u16::from_be_bytes(*rest.first_chunk()?))))
        };
        match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => with_port(Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?).into()),
            libc::AF_INET6 => {
                with_port(Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).into())
            }
            libc::AF_UNIX => {
                let path = rest.split(|byte| *byte == 0).next()?;
                Some(Self::Unix(OsStr::from_bytes(path).into()))
            }
            _ => None,
        }
    }

    fn leads_to(&self, server: &Redirect) -> bool {
        match self {
            Self::Tcp(address) => {
                let ip = address.ip().to_canonical();
                let is_listed = |known: &SocketAddr| {
                    (known.ip().to_canonical(), known.port()) == (ip, address.port())
                };
                // Only an address of this machine can be bound.
                let is_local = || ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok();
                server.addresses.iter().any(is_listed)
                    || (server.local_port == Some(address.port()) && is_local())
            }
            Self::Unix(path) => {
                server.socket_name.as_ref().is_some_and(|name| path.ends_with(name))
            }
        }
    }
}

impl<'a> Switchboard<'a> {
    pub(super) fn new(
        diversions: &'a Diversions,
        tcp: TcpListener,
        unix: UnixListener,
        relay: Relay,
    ) -> io::Result<Self> {
        let own_address = tcp.local_addr()?;
        let listeners = Mutex::new((tcp, unix));
        Ok(Self { diversions, relay, listeners, own_address, latest_server: Mutex::default() })
    }

    /// The request that `call` makes, if it is for one of the servers.
    pub(super) fn recognise(&self, call: &Call) -> Result<Option<Request>, Errno> {
        let [descriptor, address, length, ..] = call.arguments;
        let length = (length as u32 as usize).min(size_of::<libc::sockaddr_storage>());
        let Some(asked) = Address::parse(&call.read(address, length)?) else { return Ok(None) };
        let mut latest = self.latest_server.lock().unwrap_or_else(PoisonError::into_inner);
        let server = match (&asked, *latest) {
            (Address::Tcp(address), Some(latest)) if *address == self.own_address => {
                Address::Tcp(latest)
            }
            _ => asked.clone(),
        };
        let servers = self.diversions.servers.iter().filter(|known| server.leads_to(known));
        let routes: Vec<Value> = servers.map(|known| known.route.clone()).collect();
        if routes.is_empty() {
            return Ok(None);
        }
        let socket = call.take_descriptor(descriptor)?;
        // The C library connects a datagram socket to each address of a name, in order to sort them.
        if getsockopt(&socket, sockopt::SockType)? != SockType::Stream {
            return Ok(None);
        }
        if let Address::Tcp(address) = server {
            *latest = Some(address);
        }
        Ok(Some(Request { socket, asked, server, routes }))
    }

    /// Answers `call`, and then carries its connection.
    pub(super) fn serve(&self, call: Call, request: Request) {
        let Request { socket, asked, server, routes } = request;
        let connected = connect_to_server(&call, &server)
            .and_then(|server| Ok((server, self.connect_to_listener(&socket, &asked)?)));
        // The relay must see the end of the connection once the command closes its socket.
        drop(socket);
        let (server, client) = match connected {
            Ok((server, (client, outcome))) => {
                call.answer(outcome.map(|()| Answer::Done(0)));
                (server, client)
            }
            Err(errno) => return call.answer(Err(errno)),
        };
        let is_tcp = matches!(asked, Address::Tcp(_));
        let only_own = is_tcp && self.diversions.is_cut_off;
        // The command learns of a failure from its connection.
        (self.relay)(Connection { client, server, is_tcp, routes, only_own }).ok();
    }

    /// Returns our end, and what the command's call is to return.
    fn connect_to_listener(
        &self,
        socket: &OwnedFd,
        asked: &Address,
    ) -> Result<(OwnedFd, Result<(), Errno>), Errno> {
        let listeners = self.listeners.lock().unwrap_or_else(PoisonError::into_inner);
        let (tcp, unix) = &*listeners;
        let Address::Tcp(asked) = asked else {
            connect(socket.as_raw_fd(), &getsockname::<UnixAddr>(unix.as_raw_fd())?)?;
            loop {
                await_connection(unix)?;
                let (client, _) = unix.accept().map_err(errno)?;
                if os::socket::peer_process(&client) == Some(Process::current()) {
                    return Ok((client.into(), Ok(())));
                }
            }
        };
        let mut target = self.own_address;
        if asked.is_ipv6() {
            target.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
            // A socket that is bound already cannot be changed, and then the connect says so.
            nix::sys::socket::setsockopt(socket, sockopt::Ipv6V6Only, &false).ok();
        }
        let outcome = connect(socket.as_raw_fd(), &SockaddrStorage::from(target));
        if outcome != Err(Errno::EINPROGRESS) {
            outcome?;
        }
        let port =
            TcpStream::from(socket.try_clone().map_err(errno)?).local_addr().map_err(errno)?.port();
        // Other users of the machine can connect to the listener too, and are turned away.
        loop {
            await_connection(tcp)?;
            let (client, peer) = tcp.accept().map_err(errno)?;
            if peer == (Ipv4Addr::LOCALHOST, port).into() {
                client.set_nodelay(true).map_err(errno)?;
                return Ok((client.into(), outcome));
            }
        }
    }
}

fn await_connection(listener: impl std::os::fd::AsFd) -> Result<(), Errno> {
    let has_come = os::socket::await_input(listener, None, PATIENCE).map_err(errno)?;
    if has_come { Ok(()) } else { Err(Errno::ECONNREFUSED) }
}

fn connect_to_server(call: &Call, server: &Address) -> Result<OwnedFd, Errno> {
    match server {
        Address::Tcp(address) => {
            let stream = TcpStream::connect_timeout(address, PATIENCE);
            let stream =
                stream.map_err(|error| os::errno_of(&error).unwrap_or(Errno::ETIMEDOUT))?;
            stream.set_nodelay(true).map_err(errno)?;
            Ok(stream.into())
        }
        Address::Unix(path) => {
            // No socket can be connected to through a layer, so the machine's own comes first.
            let socket = match path.strip_prefix("/") {
                Ok(_) if path.exists() => path.clone(),
                Ok(relative) => call.caller().root_directory().join(relative),
                Err(_) => call.caller().working_directory().join(path),
            };
            connect_as(call.user()?, &socket).map(OwnedFd::from)
        }
    }
}

/// The server may go by who connects, and under root a command may have become another user.
fn connect_as(user: u32, socket: &Path) -> Result<UnixStream, Errno> {
    let connect = || os::socket::connect(socket).map_err(errno);
    if os::user::is(user) {
        return connect();
    }
    thread::scope(|threads| {
        let as_user = thread::Builder::new().spawn_scoped(threads, || {
            set_thread_res_uid(None, Uid::from_raw(user), None).map_err(from_rustix)?;
            UnixStream::connect(socket).map_err(errno)
        });
        as_user.map_err(errno)?.join().unwrap_or(Err(Errno::EIO))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tcp(address: &str) -> Address {
        Address::Tcp(address.parse().unwrap())
    }

    #[test]
    fn an_address_that_is_cut_short_is_none() {
        let bytes =
            [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0x15, 0x38, 127, 0, 0, 1]].concat();
        assert_eq!(Address::parse(&bytes), Some(tcp("127.0.0.1:5432")));
        for length in 0..bytes.len() {
            assert_eq!(Address::parse(&bytes[..length]), None);
        }
    }

    #[test]
    fn a_local_server_is_known_at_every_local_address_and_by_its_socket() {
        let server = Redirect {
            local_port: Some(5432),
            socket_name: Some(".s.PGSQL.5432".into()),
            ..Redirect::default()
        };
        for address in ["127.0.0.2:5432", "[::1]:5432", "[::ffff:127.0.0.1]:5432", "0.0.0.0:5432"] {
            assert!(tcp(address).leads_to(&server), "{address}");
        }
        assert!(!tcp("127.0.0.1:5433").leads_to(&server));
        assert!(!tcp("203.0.113.9:5432").leads_to(&server));
        assert!(Address::Unix("/tmp/.s.PGSQL.5432".into()).leads_to(&server));
        assert!(!Address::Unix("/tmp/.s.PGSQL.54321".into()).leads_to(&server));
    }
}
