//! A network that the commands of one plan share, and nothing else.
//!
//! A keeper holds its namespaces and runs `pasta`, which gives it a way out. Each command asks the
//! keeper for the namespaces, at a socket in a directory of the plan's.

mod keeper;
mod pasta;

use std::{
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::Path,
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sched::{CloneFlags, setns},
    sys::stat::Mode,
};
use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use serde::{Deserialize, Serialize};

use self::keeper::{Reply, Request, SOCKET};
use crate::{
    child::in_child,
    descriptors,
    namespaces::{IdMaps, cut_network},
    step::Step,
};

pub use keeper::keep_network;
pub(crate) use pasta::FORWARDED_RESOLVER;

/// A port of a private network that can be reached on the machine's loopback address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedPort {
    /// The port inside.
    pub port: u16,
    /// The port on the machine.
    pub host_port: u16,
}

/// How to find a private network, or start it.
pub struct NetworkSettings<'a> {
    /// Where its keeper listens. Removing this ends the keeper.
    pub directory: &'a Path,
    /// The ports to publish.
    pub publish: &'a [u16],
    /// The ports on the machine's loopback address that are reached from inside.
    pub forward: &'a [PublishedPort],
    /// Starts a thread or a process that calls [`keep_network`] with this stream and `directory`.
    pub start_keeper: &'a dyn Fn(UnixStream) -> io::Result<()>,
}

/// The namespaces of a private network.
#[derive(Debug)]
pub struct PrivateNetwork {
    /// Absent if it is ours.
    user: Option<OwnedFd>,
    net: OwnedFd,
    /// What is published.
    pub ports: Vec<PublishedPort>,
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

impl PrivateNetwork {
    /// Asks the keeper for the network, after starting one if none runs. Nothing else may do that
    /// for the same directory meanwhile.
    pub fn open(settings: &NetworkSettings) -> Result<Self> {
        let ask = || -> io::Result<Result<Self>> {
            let keeper = match os::socket::connect(&settings.directory.join(SOCKET)) {
                Err(error) if is_absent(&error) => {
                    let (ours, theirs) = UnixStream::pair()?;
                    (settings.start_keeper)(theirs)?;
                    ours
                }
                keeper => keeper?,
            };
            let (publish, forward) = (settings.publish.to_vec(), settings.forward.to_vec());
            os::socket::send(&keeper, &Request::Join { publish, forward })?;
            Ok(match os::socket::receive(&keeper)? {
                Reply::Ready(ports) => Ok(Self { ports, ..Self::receive(&keeper)? }),
                Reply::Failed { message, hint } => {
                    Err(Error::new(ErrorKind::Unavailable, message).with_hint(hint))
                }
            })
        };
        let network = ask().context("reach the keeper of the network in", settings.directory)?;
        network.map_err(|error| error.with_context("the plan cannot have a private network"))
    }

    /// Ends the keeper in `directory`, if there is one, and waits until its ports are free.
    pub fn close(directory: &Path) -> Result<()> {
        let closed = match os::socket::connect(&directory.join(SOCKET)) {
            Err(error) if is_absent(&error) => Ok(()),
            Err(error) => Err(error),
            Ok(keeper) => os::socket::send(&keeper, &Request::Stop)
                .and_then(|()| io::copy(&mut &keeper, &mut io::sink()).map(drop)),
        };
        closed.context("end the network in", directory)
    }

    /// Makes the namespaces, with nothing in them but a loopback interface.
    fn create() -> Result<Self> {
        let (ours, theirs) = UnixStream::pair().context("make", "a network namespace")?;
        let id_maps = IdMaps::current();
        in_child(move || {
            id_maps.enter(None)?;
            cut_network()?;
            for path in [c"/proc/self/ns/user", c"/proc/self/ns/net"] {
                let namespace = open(path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty());
                Step::Network.check(namespace.and_then(|it| descriptors::send(&theirs, &it)))?;
            }
            Ok(())
        })?;
        Self::receive(&ours).context("make", "a network namespace")
    }

    fn send(&self, stream: &UnixStream) -> io::Result<()> {
        let own = File::open("/proc/self/ns/user")?.into();
        descriptors::send(stream, self.user.as_ref().unwrap_or(&own))?;
        Ok(descriptors::send(stream, &self.net)?)
    }

    fn receive(stream: &UnixStream) -> io::Result<Self> {
        let user = File::from(descriptors::receive(stream)?);
        let is_ours = user.metadata()?.ino() == fs::metadata("/proc/self/ns/user")?.ino();
        let user = if is_ours { None } else { Some(user.into()) };
        Ok(Self { user, net: descriptors::receive(stream)?, ports: Vec::new() })
    }

    /// The user namespace that a child must join before it can enter.
    pub(crate) fn user_namespace(&self) -> Option<&OwnedFd> {
        self.user.as_ref()
    }

    /// Runs in the child.
    pub(crate) fn enter(&self) -> Result<(), Errno> {
        setns(&self.net, CloneFlags::CLONE_NEWNET)
    }
}

/// Checks, by doing it, that a private network can be had. It uses `directory` meanwhile.
pub fn probe_network(directory: &Path) -> Result<()> {
    pasta::Pasta::start(&PrivateNetwork::create()?, &[], directory).map(drop)
}
