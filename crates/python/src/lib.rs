//! `retake._native`: what the Python package in `../retake` is built on.
//!
//! Each function takes plain values, starts an operation, and returns a `Call` at once. The package
//! waits for that, with or without asyncio, and makes typed objects of the result. No Python code runs
//! on retake's threads, and no file of retake's is open on Python's: see `engine`.

#![expect(clippy::too_many_arguments, reason = "they are Python's keywords")]

// The modules form layers. Each group uses only the groups above it.

mod engine;
mod events;
mod reply;

mod call;
mod output;
mod stores;

mod arguments;

mod bisect;
mod commands;
mod history;
mod machine;
mod plans;
mod processes;
mod remotes;
mod rewrites;
mod sql;

/// The native part of retake. It is no stable interface.
#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        bisect::bisect,
        call::{Call, next_announced},
        commands::{Process, start_command},
        events::{take_notices, take_progress},
        history::{
            begin_turn, checkpoint, checkpoints, diff, export, get_checkpoint, hold, read_saved,
            save_step, turns,
        },
        machine::{doctor, gc, hooks, init, install_hook, strategies, uninstall_hook, verify},
        plans::{
            changed_originals, create, fork, info, leave, location, open_plan, plans, project,
            purge,
        },
        processes::{kill, ports, processes},
        remotes::{pull, push},
        rewrites::{
            Seen, apply, discard, redo, revert, revert_apply, rollback, undo, undo_turn, update,
        },
        sql::{sql, sql_script},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
