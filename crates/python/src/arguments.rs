//! Arguments that several functions take.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, time::Duration};

use pyo3::prelude::*;
use retake::{CheckpointOptions, Command, Prefer, Result, Span};
use retake_project::{SelectedPlan, history::History, invalid_input};
use retake_sandbox_core::text;

pub(crate) type Metadata = BTreeMap<String, String>;

/// The value that `word` stands for among the `choices` of the argument `name`.
pub(crate) fn choose<T: Copy>(name: &str, word: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(choice, _)| *choice == word);
    found.map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<&str> = choices.iter().map(|(choice, _)| *choice).collect();
        let message = format!("`{name}` cannot be `{}`", text::escape(word));
        invalid_input(message, text::choices(word, &words))
    })
}

pub(crate) fn side(name: &str, word: &str) -> Result<Prefer> {
    choose(name, word, &[("sandbox", Prefer::Sandbox), ("original", Prefer::Original)])
}

pub(crate) fn preferred(word: Option<String>) -> Result<Option<Prefer>> {
    word.map(|word| side("prefer", &word)).transpose()
}

/// What a checkpoint is to be.
#[derive(Clone, FromPyObject)]
pub(crate) struct Marks {
    label: Option<String>,
    metadata: Metadata,
    expires: bool,
    if_changed: bool,
}

impl From<Marks> for CheckpointOptions {
    fn from(marks: Marks) -> Self {
        let mut options = Self::default();
        options.label = marks.label;
        options.metadata = marks.metadata;
        options.expires = marks.expires;
        options.automatic = marks.if_changed;
        options
    }
}

/// A command, apart from its streams and its checkpoints.
#[derive(Clone, FromPyObject)]
pub(crate) struct CommandLine {
    program: OsString,
    arguments: Vec<OsString>,
    cwd: Option<PathBuf>,
    env: Vec<(OsString, OsString)>,
    inherited: Option<Vec<OsString>>,
    timeout: Option<f64>,
    resource: Option<String>,
    strict: bool,
    allow_write: Vec<PathBuf>,
    no_network: bool,
}

impl From<CommandLine> for Command {
    fn from(line: CommandLine) -> Self {
        let mut command = Self::new(line.program).args(line.arguments);
        if let Some(directory) = line.cwd {
            command = command.current_dir(directory);
        }
        for (name, value) in line.env {
            command = command.env(name, value);
        }
        if let Some(names) = line.inherited {
            command = command.inherit_only(names);
        }
        if let Some(seconds) = line.timeout {
            command =
                command.timeout(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        }
        if let Some(name) = line.resource {
            command = command.in_resource(name);
        }
        if line.strict {
            command = command.strict();
        }
        for path in line.allow_write {
            command = command.allow_write(path);
        }
        if line.no_network {
            command = command.no_network();
        }
        command
    }
}

/// Some of a plan's steps.
#[derive(FromPyObject)]
pub(crate) struct Steps {
    /// A checkpoint, or `FROM..TO`.
    name: String,
    /// Whether it stands for all of the turn that it belongs to.
    is_turn: bool,
}

/// The spans of `steps`. A checkpoint that marks a prompt stands for its turn.
pub(crate) async fn spans_of(selected: &SelectedPlan, steps: &[Steps]) -> Result<Vec<Span>> {
    let mut spans = Vec::new();
    if steps.is_empty() {
        return Ok(spans);
    }
    let checkpoints = selected.plan.checkpoints();
    let history = History::of(selected).await?;
    for Steps { name, is_turn } in steps {
        let turn = match checkpoints.get(name).await {
            found if *is_turn => Some(history.require_turn_of(&found?)?),
            Ok(found) => history.turn_started_by(&found),
            // It may be a range. If it is not, `span` gives the error.
            Err(_) => None,
        };
        match turn {
            Some(turn) => spans.extend(history.spans_of(turn)?),
            None => spans.push(checkpoints.span(name).await?),
        }
    }
    Ok(spans)
}
