//! The command line. Doc comments here are the `--help` text.

mod history;
mod merging;
#[cfg(feature = "remote")]
mod remotes;
mod surroundings;

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use retake::CheckpointOptions;
use retake_project::{PlanOptions, agents};

use self::surroundings::Surroundings;

#[cfg(feature = "review")]
pub(crate) use history::Review;
pub(crate) use history::{
    Bisect, Cat, Diff, DiffFormat, Log, Revert, RevertOptions, Rollback, Show, Undo,
};
pub(crate) use merging::{Apply, Discard, Prefer, Resolve, Update};
#[cfg(feature = "remote")]
pub(crate) use remotes::{Pull, Remote, RemoteCommand};
pub(crate) use surroundings::require_limits_for;

/// Make what a program does to your project reversible.
#[derive(Parser)]
#[command(name = "retake", version, after_help = EXAMPLES, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print exactly one JSON object on standard output
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,
    /// Answer yes to every question
    #[arg(long, short, global = true, help_heading = "Global options")]
    pub(crate) yes: bool,
    /// Read every file, even those that look unchanged
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) rehash: bool,
    /// Print long output straight to the terminal
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) no_pager: bool,
}

const EXAMPLES: &str = "\
Examples:
  retake init                  Set this project up, with its databases and its coding agents
  retake undo --turn           Take back what the agent did for your last prompt
  retake review                Keep or take back each turn, file or hunk
  retake run -- ./codemod      Run it on a copy, read what changed, then apply or discard
  retake checkpoint            Save this project, ignored files and .git included

A CHECKPOINT is an id or the start of one, a label, `base`, `@` for the newest, `@~N` for N steps
before that, or a time such as `10m ago`.";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Propose a retake.toml for this project, and hooks for its coding agents
    Init {
        /// Show the proposal, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Run a command in a new sandbox, then apply, keep or discard what it did
    Run(Run),
    /// Save the project that the current directory is in
    Checkpoint(Checkpoint),
    #[command(flatten)]
    Short(ShortCommand),
    /// Go through turns, files and hunks on the full screen, and keep or take back each
    #[cfg(feature = "review")]
    Review {
        /// An id, a unique prefix of one, or a name [default: the project's plan]
        plan: Option<String>,
        #[command(flatten)]
        args: Review,
    },
    /// Work with a plan: the sandboxes for one piece of work
    #[command(subcommand)]
    Plan(PlanCommand),
    /// List, check and shrink what was pushed to object storage
    #[cfg(feature = "remote")]
    #[command(subcommand)]
    Remote(RemoteCommand),
    /// Checkpoint around each step of a coding agent
    #[command(subcommand)]
    Hook(HookCommand),
    /// Serve sandboxes to an agent over the Model Context Protocol, on standard input and output
    #[cfg(feature = "mcp")]
    Mcp(Mcp),
    /// Show which strategies serve which types of resource
    Strategies,
    /// Check what each strategy needs against this machine and this directory
    Doctor,
    /// Read the whole store back, and name the checkpoints that are damaged
    Verify,
    /// Mend the store: bring back its catalog and index, and fetch damaged content from a remote
    Repair(Repair),
    /// Drop what retention no longer keeps, and free the content that no plan holds
    Gc {
        /// Show what would go, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a directory
    #[command(hide = true)]
    Man { directory: PathBuf },
}

impl Command {
    /// Whether it runs a command of the user's, and exits with that one's code.
    pub(crate) fn runs_a_command(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Plan(PlanCommand::Exec(_)))
    }

    /// Whether it works on several requests at once, and so must not block its thread.
    pub(crate) fn serves_several_at_once(&self) -> bool {
        #[cfg(feature = "mcp")]
        return matches!(self, Self::Mcp(_));
        #[cfg(not(feature = "mcp"))]
        false
    }
}

// The short forms: commands that act on the current plan, and so need no `plan VERB PLAN`.
#[derive(Subcommand)]
pub(crate) enum ShortCommand {
    /// Show what is covered, what has changed, and whether the hooks run
    Status,
    /// Show the project's checkpoints, with an agent's steps under their prompt
    Log(Log),
    /// Show a checkpoint, and what its step or turn changed
    Show {
        /// The checkpoint
        #[arg(default_value = "@")]
        checkpoint: String,
        #[command(flatten)]
        args: Show,
    },
    /// Print a file as a checkpoint has it
    Cat(Cat),
    /// Find the first step at which a command fails, in a scratch sandbox
    Bisect(Bisect),
    /// Show what `undo` would undo, or compare checkpoints
    Diff(Diff),
    /// Go back to the last checkpoint that differs; with --turn, take back the agent's last turn
    Undo(Undo),
    /// Take back the last undo, rollback or revert
    Redo(WriteFlags),
    /// Go to a checkpoint, after saving the present state
    Rollback(Rollback),
    /// Take back a step, a turn or a range of steps, and keep all other work
    Revert {
        /// The checkpoint that a step led to, the one of a prompt, or FROM..TO
        checkpoint: String,
        #[command(flatten)]
        options: RevertOptions,
    },
}

#[derive(Subcommand)]
pub(crate) enum HookCommand {
    /// Add the hook to an agent's settings in this project, and take the first checkpoint
    Install {
        agent: Agent,
        /// Keep a tool from running if no checkpoint can be made before it
        #[arg(long)]
        require: bool,
    },
    /// Take the hook out of an agent's settings
    Uninstall { agent: Agent },
    /// Save what has changed before a step or a prompt. It reads the agent's event from standard input
    Pre(Step),
    /// Save what a step or a turn has changed. It reads the agent's event from standard input
    Post(Step),
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Agent {
    /// Claude Code
    Claude,
    /// Codex
    Codex,
    /// Gemini CLI
    Gemini,
    /// Cursor
    Cursor,
    /// GitHub Copilot CLI
    Copilot,
    /// opencode
    Opencode,
}

impl From<Agent> for agents::Agent {
    fn from(agent: Agent) -> Self {
        match agent {
            Agent::Claude => Self::Claude,
            Agent::Codex => Self::Codex,
            Agent::Gemini => Self::Gemini,
            Agent::Cursor => Self::Cursor,
            Agent::Copilot => Self::Copilot,
            Agent::Opencode => Self::Opencode,
        }
    }
}

#[derive(Args)]
pub(crate) struct Step {
    /// What the step is. Standard input is then not read
    #[arg(short = 'm', long, allow_hyphen_values = true)]
    pub(crate) label: Option<String>,
    /// Exit with 2 if no checkpoint can be made, rather than with 0
    #[arg(long)]
    pub(crate) require: bool,
}

#[cfg(feature = "mcp")]
#[derive(Args)]
pub(crate) struct Mcp {
    #[command(flatten)]
    pub(crate) new: New,
    /// Offer the tool that merges a plan into the originals
    #[arg(long)]
    pub(crate) allow_apply: bool,
    /// Let commands write here too
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// Let commands write anywhere but in the originals
    #[arg(long)]
    pub(crate) no_strict: bool,
    /// Cut commands off from the network
    #[arg(long)]
    pub(crate) no_network: bool,
}

#[derive(Subcommand)]
pub(crate) enum PlanCommand {
    /// Make a sandbox for each resource
    New(New),
    /// List the plans, with forks under their parents
    List,
    /// Show a plan's sandboxes and what they do not cover, or one of its checkpoints
    Show(Named<ShowInPlan>),
    /// Show what is covered, what has changed, and whether the hooks run
    Status(Named<Nothing>),
    /// Print a file as a checkpoint has it
    Cat(Named<Cat>),
    /// Find the first step at which a command fails, in a scratch sandbox
    Bisect(Named<Bisect>),
    /// Go through turns, files and hunks on the full screen, and pick what to apply
    #[cfg(feature = "review")]
    Review(Named<Review>),
    /// Go back to the last checkpoint that differs; with --turn, take back the agent's last turn
    Undo(Named<Undo>),
    /// Take back the last undo, rollback or revert
    Redo(Named<WriteFlags>),
    /// Print where a sandbox is
    Path(Named<PathOf>),
    /// Run a command in the plan's sandboxes, with a checkpoint before and after
    Exec(Named<Exec>),
    /// List the processes that the plan's commands have started
    Ps(Named<Nothing>),
    /// Kill all of those processes
    Kill(Named<Nothing>),
    /// Show where the plan's published ports are on this machine
    Ports(Named<Nothing>),
    /// Run SQL in the sandbox of a database
    Sql(Named<Sql>),
    /// Save every sandbox
    Checkpoint(Named<Checkpoint>),
    /// Show the tree of checkpoints
    Log(Named<Log>),
    /// Compare two states or two plans; by default, the base and the present
    Diff(Named<Diff>),
    /// Go to a checkpoint, after saving the present state
    Rollback(Named<Rollback>),
    /// Take back steps and keep all other work; without CHECKPOINT, take back the apply
    Revert(Named<Revert>),
    /// Write a checkpoint out as ordinary files
    Export(Named<Export>),
    /// Make a new plan that starts from one of this plan's states
    Fork(Named<Fork>),
    /// Merge the plan's changes into the originals, all or nothing
    Apply(Named<Apply>),
    /// Bring the originals' later changes into the sandboxes
    Update(Named<Update>),
    /// Settle the conflicts of an update one by one, and then make it
    Resolve(Named<Resolve>),
    /// Send the plan's history to object storage, encrypted
    #[cfg(feature = "remote")]
    Push(Named<Remote>),
    /// Make a plan here from one that was pushed
    #[cfg(feature = "remote")]
    Pull(Named<Pull>),
    /// Close plans without applying them; an in-place plan returns to its base
    Discard(Discard),
    /// Remove the plan and its checkpoints for good
    Purge(Named<Nothing>),
}

#[derive(Args)]
pub(crate) struct Named<T: Args> {
    /// An id, a unique prefix of one, or a name
    pub(crate) plan: String,
    #[command(flatten)]
    pub(crate) args: T,
}

#[derive(Args)]
pub(crate) struct Nothing {}

#[derive(Args)]
pub(crate) struct Repair {
    #[cfg(feature = "remote")]
    #[command(flatten)]
    pub(crate) remote: Remote,
}

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct WriteFlags {
    /// Show what would change, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// End other programs' connections that are in the way
    #[arg(long)]
    pub(crate) disconnect: bool,
}

#[derive(Args, Clone, Default)]
pub(crate) struct Patterns {
    /// Leave out the paths that match (gitignore syntax)
    #[arg(long, value_name = "PATTERN")]
    pub(crate) exclude: Vec<String>,
    /// Cover the paths that match, even if they are excluded or are caches
    #[arg(long, value_name = "PATTERN")]
    pub(crate) include: Vec<String>,
}

impl From<Patterns> for retake_project::Patterns {
    fn from(Patterns { exclude, include }: Patterns) -> Self {
        Self { exclude, include }
    }
}

#[derive(Args, Default)]
pub(crate) struct New {
    /// A path, a postgres:// URL or TYPE:LOCATION [default: the resources in retake.toml, else .]
    #[arg(value_name = "RESOURCE")]
    pub(crate) resources: Vec<OsString>,
    /// A name to find the plan by
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// The strategy for the resources that it serves, or for one; see `retake strategies`
    #[arg(long, value_name = "[RESOURCE_NAME=]STRATEGY")]
    pub(crate) strategy: Vec<String>,
    /// Work on the originals themselves, with snapshots to go back to
    #[arg(long)]
    pub(crate) in_place: bool,
    #[command(flatten)]
    pub(crate) patterns: Patterns,
    #[command(flatten)]
    pub(crate) surroundings: Surroundings,
}

impl From<New> for PlanOptions {
    fn from(New { resources, name, strategy, in_place, patterns, surroundings }: New) -> Self {
        let (patterns, surroundings) = (patterns.into(), surroundings.into());
        Self { resources, name, strategies: strategy, in_place, patterns, surroundings }
    }
}

#[derive(Args)]
pub(crate) struct Exec {
    /// Start in this resource's sandbox, or run in this service of a compose project
    #[arg(long = "in", value_name = "RESOURCE_NAME")]
    pub(crate) resource: Option<String>,
    /// Deny writes outside the sandboxes and $TMPDIR, and hide the Docker socket
    #[arg(long)]
    pub(crate) strict: bool,
    /// With --strict or --outside capture, let writes here reach the machine
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// Cut the command off from the network
    #[arg(long)]
    pub(crate) no_network: bool,
    /// Kill the command and all that it started after this long, such as 30s or 5m; exit with 124
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) timeout: Option<Duration>,
    #[command(flatten)]
    pub(crate) marks: Marks,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Sql {
    /// The database, if the plan has several
    #[arg(long = "in", value_name = "RESOURCE_NAME")]
    pub(crate) resource: Option<String>,
    /// Statements separated by semicolons, or `-` to read them from standard input
    #[arg(allow_hyphen_values = true)]
    pub(crate) sql: String,
}

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    pub(crate) new: New,
    /// Apply the changes if the command succeeds
    #[arg(long, group = "ending")]
    pub(crate) apply: bool,
    /// Discard the changes
    #[arg(long, group = "ending")]
    pub(crate) discard: bool,
    /// Keep the plan, and ask nothing
    #[arg(long, group = "ending")]
    pub(crate) keep: bool,
    /// When applying or discarding, end other programs' connections that are in the way
    #[arg(long)]
    pub(crate) disconnect: bool,
    /// What to do if the command fails
    #[arg(long, value_name = "ACTION")]
    pub(crate) on_failure: Option<OnFailure>,
    #[command(flatten)]
    pub(crate) exec: Exec,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum OnFailure {
    Keep,
    Discard,
}

#[derive(Args)]
pub(crate) struct PathOf {
    /// Needed if the plan has several
    #[arg(value_name = "RESOURCE_NAME")]
    pub(crate) resource: Option<String>,
}

#[derive(Args)]
pub(crate) struct Checkpoint {
    #[command(flatten)]
    pub(crate) marks: Marks,
    #[command(flatten)]
    pub(crate) patterns: Patterns,
}

#[derive(Args, Clone)]
pub(crate) struct Marks {
    /// A label to find the checkpoint by
    #[arg(short = 'm', long, alias = "message", allow_hyphen_values = true)]
    label: Option<String>,
    /// Keep this with the checkpoint
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
}

impl From<Marks> for CheckpointOptions {
    fn from(Marks { label, meta }: Marks) -> Self {
        let mut options = Self::default();
        options.label = label;
        options.metadata = meta.into_iter().collect();
        options
    }
}

/// A number alone is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_owned() };
    let parsed = with_unit.parse::<jiff::SignedDuration>().ok().filter(|it| it.is_positive());
    parsed.map(|it| it.unsigned_abs()).ok_or("write a time above zero, such as 30s, 5m or 1h")
}

fn key_value(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as KEY=VALUE"),
    }
}

#[derive(Args, Default)]
pub(crate) struct Paths {
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ShowInPlan {
    /// Show this checkpoint, and what its step or turn changed
    pub(crate) checkpoint: Option<String>,
    #[command(flatten)]
    pub(crate) args: Show,
}

#[derive(Args)]
pub(crate) struct Export {
    /// An id, a label, `base`, `@~N` or a time
    pub(crate) checkpoint: String,
    /// A new or empty directory
    #[arg(value_name = "DIR")]
    pub(crate) directory: PathBuf,
}

#[derive(Args)]
pub(crate) struct Fork {
    /// The checkpoint to start from [default: the plan's latest state]
    pub(crate) checkpoint: Option<String>,
    /// A name for the new plan
    #[arg(long)]
    pub(crate) name: Option<String>,
}
