//! The arguments of the verbs that merge or close plans.

use clap::{Args, ValueEnum};

use super::{Paths, WriteFlags};

#[derive(Args)]
pub(crate) struct Apply {
    /// Who wins where both sides changed the same thing
    #[arg(long, value_name = "SIDE")]
    pub(crate) prefer: Option<Prefer>,
    /// Also commit the plan's changes, and only those, to git
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub(crate) commit: Option<String>,
    /// Merge a fork into its parent's sandboxes, and leave the originals alone
    #[arg(long, value_name = "PLAN")]
    pub(crate) into: Option<String>,
    /// Run this shell command on the merged result, in a sandbox, and write only if it passes
    #[arg(long, value_name = "CMD")]
    pub(crate) check: Option<String>,
    /// Pick what to apply in the full-screen review
    #[cfg(feature = "review")]
    #[arg(short, long, conflicts_with_all = ["dry_run", "paths"])]
    pub(crate) interactive: bool,
    #[command(flatten)]
    pub(crate) flags: WriteFlags,
    #[command(flatten)]
    pub(crate) paths: Paths,
}

#[derive(Args)]
pub(crate) struct Update {
    /// Who wins where both sides changed the same thing
    #[arg(long, value_name = "SIDE")]
    pub(crate) prefer: Option<Prefer>,
    /// Bring in the changes of a fork's parent, and not those of the originals
    #[arg(long, value_name = "PLAN")]
    pub(crate) from: Option<String>,
    #[command(flatten)]
    pub(crate) flags: WriteFlags,
}

#[derive(Args)]
pub(crate) struct Resolve {
    /// Take this side, and do not ask
    #[arg(long, value_name = "SIDE", group = "way")]
    pub(crate) prefer: Option<Prefer>,
    /// Edit each file in $VISUAL or $EDITOR, and do not ask
    #[arg(long, group = "way")]
    pub(crate) edit: bool,
    /// Merge each file with git's merge tool, and do not ask
    #[arg(long, group = "way")]
    pub(crate) tool: bool,
    /// Settle the conflicts with a fork's parent, and not those with the originals
    #[arg(long, value_name = "PLAN")]
    pub(crate) from: Option<String>,
    /// End other programs' connections that are in the way
    #[arg(long)]
    pub(crate) disconnect: bool,
    #[command(flatten)]
    pub(crate) paths: Paths,
}

#[derive(Args)]
pub(crate) struct Discard {
    /// Each is an id, a unique prefix of one, or a name
    #[arg(value_name = "PLAN", required = true)]
    pub(crate) plans: Vec<String>,
    #[command(flatten)]
    pub(crate) flags: WriteFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Prefer {
    Sandbox,
    Original,
}

impl From<Prefer> for retake::Prefer {
    fn from(side: Prefer) -> Self {
        match side {
            Prefer::Sandbox => Self::Sandbox,
            Prefer::Original => Self::Original,
        }
    }
}
