//! The arguments of the commands that concern a remote.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Subcommand};
use retake_project::RemoteOptions;

use super::surroundings::Surroundings;

#[derive(Args)]
pub(crate) struct Remote {
    /// s3://BUCKET/PREFIX or file:///PATH [default: remote.url in config]
    #[arg(value_name = "REMOTE")]
    url: Option<String>,
    /// Read the password from this file, and not from RETAKE_REMOTE_PASSWORD
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// The remote is not encrypted: anyone who can read it can read your files and rows
    #[arg(long, conflicts_with = "key_file")]
    no_encryption: bool,
}

impl From<Remote> for RemoteOptions {
    fn from(Remote { url, key_file, no_encryption }: Remote) -> Self {
        Self { url, key_file, is_unencrypted: no_encryption }
    }
}

#[derive(Args)]
pub(crate) struct Pull {
    #[command(flatten)]
    pub(crate) remote: Remote,
    /// Where a resource is on this machine; one that does not exist is made
    #[arg(long, value_name = "[RESOURCE_NAME=]LOCATION")]
    pub(crate) at: Vec<OsString>,
    /// Leave this resource out
    #[arg(long, value_name = "RESOURCE_NAME")]
    pub(crate) without: Vec<String>,
    /// Bring only the base and the checkpoint with this id or label, and start there
    #[arg(long)]
    pub(crate) checkpoint: Option<String>,
    /// A name for the new plan [default: the pushed plan's]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// The strategy for the resources that it serves; see `retake strategies`
    #[arg(long)]
    pub(crate) strategy: Option<String>,
    /// Work on the originals themselves [default: if the pushed plan did, and they are all made]
    #[arg(long, conflicts_with = "strategy")]
    pub(crate) in_place: bool,
    #[command(flatten)]
    pub(crate) surroundings: Surroundings,
}

#[derive(Subcommand)]
pub(crate) enum RemoteCommand {
    /// List the plans on a remote
    List(Remote),
    /// Read a whole remote back, and name the plans that cannot be pulled
    Verify(Remote),
    /// Free the content that no plan on a remote holds; others may push and pull meanwhile
    Gc {
        #[command(flatten)]
        remote: Remote,
        /// Remove this plan from the remote first
        #[arg(long, value_name = "PLAN")]
        forget: Vec<String>,
        /// Show what would go, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
}
