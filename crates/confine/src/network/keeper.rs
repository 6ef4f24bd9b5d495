//! Holding a private network for as long as its plan is open.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use retake_os as os;
use retake_sandbox_core::{IoContext, Result};
use serde::{Deserialize, Serialize};

use super::{PrivateNetwork, PublishedPort, pasta::Pasta};

pub(super) const SOCKET: &str = "network";
/// The file with the ports that were last published. A new keeper takes the same if it can.
const PORTS: &str = "network-ports";
/// How often the keeper looks whether its socket has been removed.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How often ports are chosen, since another program may take one before `pasta` does.
const ATTEMPTS: usize = 3;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Join { publish: Vec<u16>, forward: Vec<PublishedPort> },
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The namespaces follow.
    Ready(Vec<PublishedPort>),
    Failed {
        message: String,
        hint: String,
    },
}

#[derive(Default)]
struct Keeper {
    network: Option<PrivateNetwork>,
    pasta: Option<Pasta>,
    forward: Vec<PublishedPort>,
}

/// Serves `first`, and then whoever connects to the socket in `directory`, until it is told to stop
/// or the socket is removed.
pub fn keep_network(first: UnixStream, directory: &Path) -> io::Result<()> {
    let socket = directory.join(SOCKET);
    if socket.exists() {
        fs::remove_file(&socket)?;
    }
    let listener = os::socket::listen(&socket)?;
    let mut keeper = Keeper::default();
    let mut client = first;
    loop {
        match os::socket::receive(&client) {
            Ok(Request::Stop) => break,
            // A client that has gone away is no reason to take the network from the others.
            Ok(Request::Join { publish, forward }) => {
                keeper.set_forwarded(forward);
                drop(keeper.answer(&client, directory, &publish));
            }
            Err(_) => {}
        }
        if keeper.network.is_none() {
            break;
        }
        while !os::socket::await_input(&listener, None, CHECK_INTERVAL)? {
            if !socket.exists() {
                return Ok(());
            }
        }
        client = listener.accept()?.0;
    }
    // The client waits for its stream to be closed.
    drop(keeper);
    fs::remove_file(&socket)
}

impl Keeper {
    /// `pasta` takes its ports when it starts.
    fn set_forwarded(&mut self, forward: Vec<PublishedPort>) {
        if forward != self.forward {
            self.pasta = None;
            self.forward = forward;
        }
    }

    fn answer(&mut self, client: &UnixStream, directory: &Path, publish: &[u16]) -> io::Result<()> {
        match self.connect(directory, publish) {
            Ok(network) => {
                os::socket::send(client, &Reply::Ready(network.ports.clone()))?;
                network.send(client)
            }
            Err(error) => {
                let (message, hint) = (error.describe(), error.hint().to_owned());
                os::socket::send(client, &Reply::Failed { message, hint })
            }
        }
    }

    /// The network, with `pasta` running.
    fn connect(&mut self, directory: &Path, publish: &[u16]) -> Result<&PrivateNetwork> {
        let network = match self.network.take() {
            Some(network) => network,
            None => PrivateNetwork::create()?,
        };
        let network = self.network.insert(network);
        let mut attempt = 1;
        while !self.pasta.as_mut().is_some_and(Pasta::is_running) {
            network.ports =
                choose_ports(directory, publish).context("publish ports of", directory)?;
            match Pasta::start(network, &self.forward, directory) {
                Err(_) if attempt < ATTEMPTS && !publish.is_empty() => attempt += 1,
                started => {
                    self.pasta = Some(started?);
                    break;
                }
            }
        }
        Ok(network)
    }
}

fn choose_ports(directory: &Path, publish: &[u16]) -> io::Result<Vec<PublishedPort>> {
    let file = directory.join(PORTS);
    // Without a sound record, new ports do as well.
    let earlier: Vec<PublishedPort> =
        fs::File::open(&file).and_then(os::socket::receive).unwrap_or_default();
    let mut held = Vec::new();
    let mut ports = Vec::new();
    for &port in publish {
        let known = earlier.iter().find(|known| known.port == port);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, known.map_or(0, |it| it.host_port)))
            .or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        ports.push(PublishedPort { port, host_port: listener.local_addr()?.port() });
        held.push(listener);
    }
    os::socket::send(fs::File::create(&file)?, &ports)?;
    Ok(ports)
}
