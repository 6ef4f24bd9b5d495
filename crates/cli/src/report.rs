//! Reporting a failure, and the exit codes.

use std::process::ExitCode;

use retake::ErrorKind;
use retake_project::replies;
use retake_wire::{self as wire, SortedKeys};

use crate::{
    failure::Failure,
    output::{self, Ui},
};

pub(crate) const FAILED: u8 = 1;
pub(crate) const USAGE: u8 = 2;
const CONFLICT: u8 = 3;
const BUSY: u8 = 4;
/// `exec` and `run` leave the other codes to the command that they run.
const WRAPPER_FAILED: u8 = 125;

/// Prints `failure`, and returns the code to exit with.
pub(crate) fn failure(ui: &Ui, failure: Failure, runs_a_command: bool) -> ExitCode {
    match failure {
        Failure::ClosedPipe => ExitCode::SUCCESS,
        Failure::Usage(error) => self::failure(ui, error.into(), false),
        Failure::Declined => {
            if ui.json {
                print_json(ui, declined());
            } else {
                ui.tell("Nothing was changed.");
            }
            FAILED.into()
        }
        Failure::Error { error, partial_result } => {
            if ui.json {
                print_json(ui, replies::failure(&error, partial_result.map(|boxed| *boxed)));
            } else {
                ui.tell(&output::error::describe(&error));
            }
            ExitCode::from(match error.kind() {
                _ if runs_a_command => WRAPPER_FAILED,
                ErrorKind::InvalidInput => USAGE,
                ErrorKind::Conflict => CONFLICT,
                ErrorKind::Busy => BUSY,
                _ => FAILED,
            })
        }
    }
}

fn declined() -> wire::Failure {
    let error = wire::ErrorDetails {
        conflicts: Vec::new(),
        hint: "Answer yes, or pass --yes.".to_owned(),
        kind: "declined".to_owned(),
        message: "nothing was changed".to_owned(),
    };
    wire::Failure { conflicts: Vec::new(), error, partial_result: None }
}

/// The failure may be that standard output cannot be written. The reply then goes to standard error.
fn print_json(ui: &Ui, reply: wire::Failure) {
    let reply = SortedKeys(reply);
    if ui.print_json(&reply).is_err() {
        match serde_json::to_string(&reply) {
            Ok(json) => ui.tell(&json),
            Err(_) => ui.tell(&reply.0.error.message),
        }
    }
}
