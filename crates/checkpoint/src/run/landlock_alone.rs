//! Confining a command where namespaces are lacking, and saying what is then unprotected.
//!
//! The originals are `exposed` there: no sandbox is mounted over them.

use std::path::{Path, PathBuf};

use retake_confine::{ENGINE_VARIABLES, Writes, can_deny_sockets, probe_landlock};
use retake_os::{self as os, fs::Access};
use retake_sandbox_core::{Error, ErrorKind, Result, Variable, text};

use crate::context::Context;

/// An address at which no engine answers.
const NO_ENGINE: &str = "unix:///dev/null";

fn names(paths: &[PathBuf]) -> String {
    paths.iter().map(text::path).collect::<Vec<_>>().join(" and ")
}

fn writes_around(exposed: &[PathBuf]) -> Writes {
    Writes::around(&exposed.iter().map(PathBuf::as_path).collect::<Vec<_>>())
}

fn describe_fallback(cause: &Error) -> String {
    format!("The command runs at the sandbox's own path ({}).", cause.describe())
}

fn what_landlock_leaves(exposed: &[PathBuf]) -> String {
    format!(
        "Writes to {} are denied, but it can still read there, and change modes, owners and times. \
         It cannot create entries in the directories above, or use sudo. \
         A program that makes a sandbox of its own, as Codex does, fails to: turn that off \
         (`codex --sandbox danger-full-access`), use `--in-place`, or allow user namespaces (see `retake doctor`).",
        names(exposed)
    )
}

/// Protects the originals from a command that is not strict, as far as is possible.
pub(super) fn protect(
    context: &Context,
    cause: &Error,
    exposed: &[PathBuf],
    sandboxes: Vec<PathBuf>,
) -> Option<Writes> {
    if probe_landlock().is_err() {
        context.notice(&format!(
            "{} Landlock is lacking too, so nothing keeps it from writing to {}.",
            describe_fallback(cause),
            names(exposed)
        ));
        return None;
    }
    context.notice(&format!("{} {}", describe_fallback(cause), what_landlock_leaves(exposed)));
    let mut writes = writes_around(exposed);
    writes.allowed.extend(sandboxes);
    Some(writes)
}

/// As much of the `granted` paths as can be allowed without allowing an original.
pub(super) fn without_originals(granted: Vec<PathBuf>, exposed: &[PathBuf]) -> Vec<PathBuf> {
    let mut allowed = Vec::new();
    for path in granted {
        if exposed.iter().any(|original| path.starts_with(original)) {
            // That stands for a place in the sandbox, which is allowed already.
            continue;
        }
        if exposed.iter().any(|original| original.starts_with(&path)) {
            let beside = writes_around(exposed).allowed;
            allowed.extend(beside.into_iter().filter(|other| other.starts_with(&path)));
        } else {
            allowed.push(path);
        }
    }
    allowed
}

/// What a strict command can reach, that namespaces would have hidden.
pub(super) struct Gaps<'a> {
    exposed: &'a [PathBuf],
    open_sockets: Vec<PathBuf>,
}

/// Makes a strict command's `writes` do as much as they can of what its mounts would have done.
pub(super) fn complete_strict<'a>(
    writes: &mut Writes,
    exposed: &'a [PathBuf],
    mut sockets: Vec<PathBuf>,
) -> Result<Gaps<'a>> {
    probe_landlock().map_err(|error| error.with_context("the command cannot be confined"))?;
    for allowed in writes.allowed.iter().map(PathBuf::as_path).chain([Path::new("/dev/shm")]) {
        if let Some(original) = exposed.iter().find(|original| original.starts_with(allowed)) {
            let message = format!(
                "the command cannot be confined: it must be able to write {}, and without \
                 namespaces that would open the original {}",
                text::path(allowed),
                text::path(original)
            );
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("Move the original out of there, or allow user namespaces."));
        }
    }
    sockets.retain(|socket| {
        os::fs::check_access(os::fs::CURRENT_DIRECTORY, socket, Access::W_OK).is_ok()
    });
    if !can_deny_sockets() {
        return Ok(Gaps { exposed, open_sockets: sockets });
    }
    writes.denied_sockets = sockets;
    Ok(Gaps { exposed, open_sockets: Vec::new() })
}

impl Gaps<'_> {
    /// Tells the user of them.
    pub(super) fn report(&self, context: &Context, cause: &Error) {
        if !self.exposed.is_empty() {
            context.notice(&format!(
                "{} {}",
                describe_fallback(cause),
                what_landlock_leaves(self.exposed)
            ));
        }
        if !self.open_sockets.is_empty() {
            let [best_known_variable, ..] = ENGINE_VARIABLES;
            context.notice(&format!(
                "Without namespaces, this kernel cannot hide {}. {best_known_variable} leads nowhere, \
                 but a program that connects there anyway can have the engine write any file.",
                names(&self.open_sockets)
            ));
        }
    }

    /// The variables that lead the engines' own clients away from the sockets that stay open.
    pub(super) fn variables(&self) -> Vec<Variable> {
        if self.open_sockets.is_empty() {
            return Vec::new();
        }
        ENGINE_VARIABLES.map(|name| Variable::Set(name, NO_ENGINE.into())).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_granted_path_beside_the_original_stays_and_one_inside_it_goes() {
        let granted = vec!["/no/beside".into(), "/no/project/src".into()];
        assert_eq!(without_originals(granted, &["/no/project".into()]), [Path::new("/no/beside")]);
    }

    #[test]
    fn clients_are_led_away_only_from_a_socket_that_stays_open() {
        let with = |open_sockets| Gaps { exposed: &[], open_sockets }.variables();
        assert!(with(Vec::new()).is_empty());
        let variables = with(vec!["/run/docker.sock".into()]);
        assert!(
            matches!(&variables[0], Variable::Set("DOCKER_HOST", value) if *value == *NO_ENGINE)
        );
    }
}
