//! The arguments of the verbs that look into a plan's history, or go back in it.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;

use super::{Paths, Prefer, WriteFlags};

#[derive(Args)]
pub(crate) struct Log {
    /// Only the newest N checkpoints
    #[arg(short = 'n', long = "max-count", value_name = "N")]
    pub(crate) count: Option<usize>,
    #[command(flatten)]
    pub(crate) paths: Paths,
}

#[derive(Args, Default)]
pub(crate) struct DiffFormat {
    /// List the changed paths, with their counts of lines
    #[arg(long, conflicts_with = "patch")]
    pub(crate) stat: bool,
    /// With --json, add the text of each change, and its hunks or rows
    #[arg(long)]
    pub(crate) patch: bool,
    /// Open each change in git's diff tool, or in the one that is named
    #[arg(long, value_name = "NAME", require_equals = true, conflicts_with_all = ["stat", "patch"])]
    pub(crate) tool: Option<Option<String>>,
}

#[derive(Args)]
pub(crate) struct Diff {
    /// The earlier state: a checkpoint or PLAN:CHECKPOINT. Or FROM..TO, or another plan to compare with
    pub(crate) from: Option<String>,
    /// The later state [default: the present]
    #[arg(conflicts_with = "turn")]
    pub(crate) to: Option<String>,
    /// Show what the agent did in its last turn, or in the turn of the checkpoint FROM
    #[arg(long)]
    pub(crate) turn: bool,
    #[command(flatten)]
    pub(crate) format: DiffFormat,
    #[command(flatten)]
    pub(crate) paths: Paths,
}

#[derive(Args)]
#[group(skip)]
pub(crate) struct Show {
    #[command(flatten)]
    pub(crate) format: DiffFormat,
    #[command(flatten)]
    pub(crate) paths: Paths,
}

#[derive(Args)]
pub(crate) struct Cat {
    /// An id, a label, `base`, `@~N` or a time
    pub(crate) checkpoint: String,
    /// The file
    pub(crate) path: PathBuf,
}

#[derive(Args)]
pub(crate) struct Bisect {
    /// The steps to search [default: from the base to the present]
    #[arg(value_name = "FROM..TO")]
    pub(crate) range: Option<String>,
    /// Start in this resource's sandbox, or run in this service of a compose project
    #[arg(long = "in", value_name = "RESOURCE_NAME")]
    pub(crate) resource: Option<String>,
    /// The program and its arguments. It may exit with 125 where it cannot tell
    #[arg(last = true, required = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
}

#[cfg(feature = "review")]
#[derive(Args)]
#[group(skip)]
pub(crate) struct Review {
    /// End other programs' connections that are in the way
    #[arg(long)]
    pub(crate) disconnect: bool,
}

#[derive(Args)]
pub(crate) struct Undo {
    /// Take back all that the agent did for its last prompt, and keep your own edits
    #[arg(long)]
    pub(crate) turn: bool,
    /// Where other work changed the same thing: `original` keeps it, `sandbox` takes it back too
    #[arg(long, value_name = "SIDE", requires = "turn")]
    pub(crate) prefer: Option<Prefer>,
    #[command(flatten)]
    pub(crate) flags: WriteFlags,
}

#[derive(Args)]
pub(crate) struct Rollback {
    /// An id, a label, `base`, `@~N` or a time
    pub(crate) checkpoint: String,
    #[command(flatten)]
    pub(crate) flags: WriteFlags,
    #[command(flatten)]
    pub(crate) paths: Paths,
}

#[derive(Args)]
pub(crate) struct Revert {
    /// The checkpoint that a step led to, the one of a prompt, or FROM..TO
    pub(crate) checkpoint: Option<String>,
    #[command(flatten)]
    pub(crate) options: RevertOptions,
}

#[derive(Args)]
pub(crate) struct RevertOptions {
    /// Where other work changed the same thing: `original` keeps it, `sandbox` takes it back too
    #[arg(long, value_name = "SIDE", requires = "checkpoint")]
    pub(crate) prefer: Option<Prefer>,
    /// Only the hunk or row with this id, as `diff --json --patch` gives it
    #[arg(long, value_name = "ID", value_delimiter = ',', requires = "checkpoint")]
    pub(crate) select: Vec<String>,
    #[command(flatten)]
    pub(crate) flags: WriteFlags,
    /// Only these paths
    #[arg(last = true, value_name = "PATH", requires = "checkpoint")]
    pub(crate) paths: Vec<PathBuf>,
}
