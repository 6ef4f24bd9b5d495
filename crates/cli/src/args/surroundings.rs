//! The options on what a plan's commands meet beyond its resources.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use retake_project::{SurroundingsOptions, invalid_input};

#[derive(Args, Default)]
pub(crate) struct Surroundings {
    /// What becomes of writes outside the resources [default: allow]
    #[arg(long, value_name = "MODE")]
    outside: Option<Outside>,
    /// The network that commands use [default: host]
    #[arg(long, value_name = "NETWORK")]
    network: Option<Network>,
    /// Open this port of a private network on 127.0.0.1; `plan ports` says where
    #[arg(long, value_name = "PORT", value_parser = parse_port)]
    publish: Vec<u16>,
    /// Make this file or directory unreadable to commands
    #[arg(long, value_name = "PATH")]
    hide: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Outside {
    /// They are real, and not covered
    Allow,
    /// They go into a layer, which is the resource `outside`
    Capture,
}

#[derive(Clone, Copy, ValueEnum)]
enum Network {
    /// This machine's
    Host,
    /// One of the plan's own, with a way out
    Private,
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    let port = text.parse().ok().filter(|port| *port != 0);
    port.ok_or("write the port in the plan, from 1 to 65535; retake chooses the machine's")
}

impl From<Surroundings> for SurroundingsOptions {
    fn from(Surroundings { outside, network, publish, hide }: Surroundings) -> Self {
        let outside = outside.map(|outside| match outside {
            Outside::Allow => retake::Outside::Allow,
            Outside::Capture => retake::Outside::Capture,
        });
        let network = network.map(|network| match network {
            Network::Host => retake::Network::Host,
            Network::Private => retake::Network::Private,
        });
        Self { outside, network, publish, hide }
    }
}

/// Fails if `--allow-write` is given where nothing limits writes. The user then believes that
/// something does.
pub(crate) fn require_limits_for(
    allow_write: &[PathBuf],
    is_strict: bool,
    surroundings: &retake::Surroundings,
) -> retake::Result<()> {
    if allow_write.is_empty() || is_strict || surroundings.outside == retake::Outside::Capture {
        return Ok(());
    }
    Err(invalid_input(
        "`--allow-write` makes an exception, and nothing limits the command's writes",
        "It goes with `--strict`, or with a plan that has `--outside capture`.",
    ))
}
