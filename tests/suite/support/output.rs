//! What a process printed.

use std::{fmt, process::Command};

use serde_json::Value;

pub(crate) struct Output {
    command: String,
    /// Absent if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    pub(crate) fn of(command: &str, output: std::process::Output) -> Self {
        Self {
            command: command.to_owned(),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{self}");
        self
    }

    /// Checks that it printed `words`, on either stream.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in\n{self}"
        );
        self
    }

    /// The one object on standard output.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in\n{self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$ {}\n{}", self.command, self.stdout)?;
        self.stderr.lines().try_for_each(|line| writeln!(f, "! {line}"))?;
        match self.code {
            Some(0) => Ok(()),
            code => writeln!(f, "[exit {}]", code.unwrap_or(-1)),
        }
    }
}

/// Runs `command` to its end. Messages call it `shown`.
pub(crate) fn capture(command: &mut Command, shown: &str) -> Output {
    Output::of(shown, command.output().unwrap())
}

/// The string that a JSON value must be.
#[track_caller]
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// The `changes` of a JSON result, such as `added a/b`.
#[track_caller]
pub(crate) fn changes(result: &Value) -> Vec<String> {
    let changes = result["changes"].as_array().unwrap_or_else(|| panic!("no changes in {result}"));
    changes
        .iter()
        .map(|change| format!("{} {}", text(&change["change"]), text(&change["path"])))
        .collect()
}
