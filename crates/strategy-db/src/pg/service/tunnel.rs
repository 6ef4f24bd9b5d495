//! A local socket that leads to the server in a container.
//!
//! Each connection is a command in the container that joins its standard streams to the server's
//! port. That works wherever the engine runs, and whether or not the port is published.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixListener, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use retake_os as os;
use retake_sandbox_core::{IoContext, Result};
use retake_store::{Scratch, Store};

/// The socket's name, as a client derives it from the default port.
const SOCKET: &str = ".s.PGSQL.5432";
const ERRORS: &str = "errors";

/// Takes the server's directory, whose `postmaster.pid` has the port in its fourth line.
///
/// It must leave no orphan. The server is mostly the container's first process, and takes any child
/// that is killed for one of its own that has crashed.
const SCRIPT: &str = r#"
port=$(sed -n 4p "$1/postmaster.pid")
command -v bash >/dev/null || exec nc 127.0.0.1 "$port"
exec bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" || exit
    cat <&3 & cat <&0 >&3 & wait -n; kill $(jobs -p) 2>/dev/null; wait' "$port""#;

pub(super) struct Tunnel {
    /// Only its owner can enter it, which matters since the server trusts its own loopback.
    scratch: Scratch,
    /// Gives the directory a path that is short enough for a socket.
    opened: File,
    is_closed: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Tunnel {
    /// `entrance` starts a command line that runs in the container, where the server has its files
    /// in `directory`.
    pub(super) fn open(store: &Store, mut entrance: Vec<String>, directory: &str) -> Result<Self> {
        entrance.extend(["sh", "-c", SCRIPT, "sh", directory].map(String::from));
        let scratch = store.scratch()?;
        let place = scratch.path();
        let opened = File::open(place).context("open", place)?;
        let listener = os::socket::listen(&place.join(SOCKET)).context("listen in", place)?;
        let errors = place.join(ERRORS);
        let is_closed = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_closed);
        let accept = move || accept(&listener, &entrance, &errors, &flag);
        let acceptor = thread::Builder::new().spawn(accept).context("start", "a thread")?;
        Ok(Self { scratch, opened, is_closed, acceptor: Some(acceptor) })
    }

    /// What a client takes for the server's host.
    pub(super) fn host(&self) -> PathBuf {
        os::fs::path_through(&self.opened)
    }

    /// What the latest connection's command has complained of.
    pub(super) fn complaint(&self) -> String {
        let said = fs::read(self.scratch.path().join(ERRORS)).unwrap_or_default();
        String::from_utf8_lossy(&said).trim().to_owned()
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        if os::socket::connect(&self.scratch.path().join(SOCKET)).is_ok()
            && let Some(acceptor) = self.acceptor.take()
        {
            acceptor.join().ok();
        }
    }
}

fn accept(listener: &UnixListener, words: &[String], errors: &Path, is_closed: &AtomicBool) {
    let mut children = Vec::new();
    for client in listener.incoming().flatten() {
        if is_closed.load(Ordering::SeqCst) {
            break;
        }
        match join(client.into(), words, errors) {
            Ok(child) => children.push(child),
            // The client sees its connection end, and its caller reads this.
            Err(error) => drop(fs::write(errors, format!("cannot run `{}`: {error}", words[0]))),
        }
    }
    // The engine ends a command's input when its client is gone, and that ends the command.
    for mut child in children {
        child.kill().and_then(|()| child.wait()).ok();
    }
}

fn join(client: OwnedFd, words: &[String], errors: &Path) -> io::Result<Child> {
    Command::new(&words[0])
        .args(&words[1..])
        .stdin(client.try_clone()?)
        .stdout(client)
        .stderr(File::create(errors)?)
        // Ctrl-C must leave the connection that takes a write back.
        .process_group(0)
        .spawn()
}
