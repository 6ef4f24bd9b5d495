//! Running `pasta`, which carries a private network's traffic through ordinary sockets.

use std::{
    fs::{self, File},
    io,
    os::fd::OwnedFd,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::sys::{prctl::set_pdeathsig, signal::Signal};
use retake_os::{self as os, fs::Access};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};

use super::{PrivateNetwork, PublishedPort};
use crate::{child::before_exec, stand_ins::StandIn};

/// Inside, this address leads to the machine's own name server.
pub(crate) const FORWARDED_RESOLVER: &str = "169.254.1.1";
const TUNNEL_DEVICE: &str = "/dev/net/tun";
/// Later versions need this for a server that listens only on its loopback. Earlier ones lack it.
const LOOPBACK_OPTION: &str = "--host-lo-to-ns-lo";
const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it ends the process.
pub(super) struct Pasta(Child);

fn unavailable(message: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorKind::Unavailable, message).with_hint(hint)
}

impl Pasta {
    /// Returns once the network works. Two files in `directory` are used.
    pub(super) fn start(
        network: &PrivateNetwork,
        forward: &[PublishedPort],
        directory: &Path,
    ) -> Result<Self> {
        let mut command = command(network, forward)?;
        let pid_file = directory.join("pasta-pid");
        let log = directory.join("pasta-log");
        File::create(&pid_file).context("create", &pid_file)?;
        command.arg("--pid").arg(&pid_file);
        command.stderr(File::create(&log).context("create", &log)?);
        before_exec(&mut command, || Ok(set_pdeathsig(Signal::SIGKILL)?));
        let mut pasta = Self(command.spawn().context("run", "pasta")?);

        let deadline = Instant::now() + PATIENCE;
        // It writes its id when all is set up.
        while fs::metadata(&pid_file).context("read", &pid_file)?.len() == 0 {
            if !pasta.is_running() || Instant::now() > deadline {
                let said = fs::read(&log).context("read", &log)?;
                let said = String::from_utf8_lossy(&said);
                let reason =
                    said.lines().rfind(|line| !line.contains("syslog")).unwrap_or_default();
                return Err(unavailable(
                    format!("`pasta` did not start: {}", text::escape(reason)),
                    "It needs a default route on this machine. `pasta -- true` tries it alone.",
                ));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(pasta)
    }

    pub(super) fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Pasta {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn command(network: &PrivateNetwork, forward: &[PublishedPort]) -> Result<Command> {
    let help = match Command::new("pasta").arg("--help").output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let hint =
                "It comes in the package `passt`: `apt install passt`, or `dnf install passt`.";
            return Err(unavailable("`pasta` is not installed", hint));
        }
        help => help.context("run", "pasta")?,
    };
    os::fs::check_access(os::fs::CURRENT_DIRECTORY, TUNNEL_DEVICE, Access::R_OK | Access::W_OK)
        .map_err(|cause| {
            let hint = "Its usual mode is 666. A container needs `--device /dev/net/tun`.";
            unavailable(format!("`pasta` cannot open {TUNNEL_DEVICE}"), hint)
                .with_source(io::Error::from(cause))
        })?;

    let mut command = Command::new("pasta");
    command.args(["--foreground", "--stderr", "--quiet", "--config-net", "--no-netns-quit"]);
    // Nothing else on the machine's loopback is reached from inside, at any address.
    command.args(["--no-map-gw", "-U", "none", "-u", "none"]);
    for PublishedPort { port, host_port } in forward {
        command.arg("-T").arg(format!("{port}:{host_port}"));
    }
    if forward.is_empty() {
        command.args(["-T", "none"]);
    }
    // With this, some versions lose the answers of a name server that is asked at its own address.
    if StandIn::for_resolver().is_some() {
        command.args(["--dns-forward", FORWARDED_RESOLVER]);
    }
    for PublishedPort { port, host_port } in &network.ports {
        command.arg("-t").arg(format!("127.0.0.1/{host_port}:{port}"));
    }
    if network.ports.is_empty() {
        command.args(["-t", "none"]);
    }
    if String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains(LOOPBACK_OPTION) {
        command.arg(LOOPBACK_OPTION);
    }
    // It gives up the right to look into other processes, and later versions close all descriptors
    // but the standard ones. So the namespaces go in those.
    let copy = |namespace: &OwnedFd| namespace.try_clone().context("run", "pasta");
    command.stdin(copy(&network.net)?).args(["--netns", "/proc/self/fd/0"]);
    match &network.user {
        Some(user) => command.stdout(copy(user)?).args(["--userns", "/proc/self/fd/1"]),
        // It would become `nobody`, who cannot enter root's namespace.
        None => command.stdout(Stdio::null()).args(["--netns-only", "--runas", "0:0"]),
    };
    Ok(command)
}
