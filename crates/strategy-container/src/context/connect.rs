//! Choosing the engine: for a new plan the one that `docker` would use, and after that the plan's
//! own.

use std::fs;

use retake_confine::{USUAL_ENGINE, named_engine, selected_engine};
use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord, text};

use super::setup::Setup;
use crate::engine::Engine;

/// The engine that `docker` would use.
pub(crate) fn engine_for_new_plan() -> Result<Engine> {
    let engine = Engine::at(selected_engine()?)?;
    if !engine.is_podman()? {
        return Ok(engine);
    }
    // Podman's id changes with every request, and removing a file relies on how Docker unpacks.
    let message = format!(
        "the engine at {} is Podman, and retake works only with Docker's own",
        text::escape(&engine.host)
    );
    Err(Error::new(ErrorKind::Unavailable, message)
        .with_hint("Choose a Docker engine, with `docker context use` or DOCKER_HOST."))
}

/// The engine that a plan was made on, whichever context is selected by now.
pub(crate) fn engine_of_plan(record: &SandboxRecord, setup: &Setup) -> Result<Engine> {
    let former_host = setup.engine_host.as_deref().unwrap_or(USUAL_ENGINE);
    if named_engine().is_some() {
        return plans_engine_at(selected_engine()?, record, setup);
    }
    let at = |host: String| plans_engine_at(host, record, setup);
    match (at(former_host.to_owned()), selected_engine()) {
        // The engine may have moved, and its id tells whether this is the same one.
        (Err(error), Ok(host)) if host != former_host => at(host).map_err(|_| error),
        (outcome, _) => outcome,
    }
}

/// Connects to `host`, and fails unless that is the engine that the plan was made on.
fn plans_engine_at(host: String, record: &SandboxRecord, setup: &Setup) -> Result<Engine> {
    let engine = Engine::at(host)?;
    if engine.id()? == setup.engine {
        return Ok(engine);
    }
    let message = format!(
        "the Docker engine at {} is not the one that plan {} was made on",
        text::escape(&engine.host),
        record.plan_id
    );
    let hint = match &setup.engine_host {
        Some(host) if *host != engine.host => {
            format!("That was at {}. Unset DOCKER_HOST, or set it to that.", text::escape(host))
        }
        _ => "Set DOCKER_HOST to the address of that engine.".to_owned(),
    };
    Err(Error::new(ErrorKind::Unavailable, message).with_hint(hint))
}

/// Whether this is a sandbox that retake 0.1 reserved on Podman. It could make nothing there, since
/// it never recognised the engine again.
pub(crate) fn was_reserved_on_podman(record: &SandboxRecord, setup: &Setup) -> bool {
    let is_untouched = fs::read_dir(&record.state_dir).is_ok_and(|mut all| all.next().is_none());
    // Podman's ids are UUIDs, and those of older Docker engines have colons.
    setup.engine_host.is_none()
        && !setup.engine.contains(':')
        && is_untouched
        && selected_engine()
            .and_then(Engine::at)
            .and_then(|engine| engine.is_podman())
            .is_ok_and(|is_podman| is_podman)
}
