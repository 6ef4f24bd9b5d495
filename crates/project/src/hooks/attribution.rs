//! Deciding whose work each change since the last checkpoint is.
//!
//! An edit tool has the files that it names. A command has all else that changes while it runs. What
//! is left is the user's.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use retake::{Change, CheckpointOptions, Division, PlanInfo, Share};

use super::activity::OpenStep;
use crate::metadata::step as key;

/// Where the plan's resources are on this machine, by their names.
#[derive(Clone)]
struct Roots(Arc<BTreeMap<String, Root>>);

struct Root {
    sandbox: PathBuf,
    /// A command that runs in the plan sees the sandbox here.
    original: PathBuf,
}

impl Roots {
    fn of(plan: &PlanInfo) -> Self {
        let mut roots = BTreeMap::new();
        for sandbox in &plan.sandboxes {
            let resource = &sandbox.resource;
            let paths = if resource.is_outside() {
                Some((Path::new("/"), Path::new("/")))
            } else {
                sandbox.location.as_path().zip(resource.location.as_path())
            };
            if let Some((sandbox, original)) = paths {
                roots.insert(
                    resource.name.clone(),
                    Root { sandbox: sandbox.into(), original: original.into() },
                );
            }
        }
        Self(Arc::new(roots))
    }

    fn is_among(&self, change: &Change, files: &BTreeSet<PathBuf>) -> bool {
        self.0.get(&change.resource).is_some_and(|root| {
            [&root.sandbox, &root.original]
                .iter()
                .any(|top| top.join(&change.path).ancestors().any(|above| files.contains(above)))
        })
    }

    /// Whether the change was made after `time`. For a file that is gone, its directory tells.
    fn is_later(&self, change: &Change, time: SystemTime) -> bool {
        let Some(root) = self.0.get(&change.resource) else { return false };
        let path = root.sandbox.join(&change.path);
        path.ancestors().find_map(|above| above.symlink_metadata().ok()).is_some_and(|found| {
            let since_epoch =
                Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
            SystemTime::UNIX_EPOCH + since_epoch > time
        })
    }
}

fn automatic(label: String, metadata: BTreeMap<String, String>) -> CheckpointOptions {
    let mut options = CheckpointOptions::labelled(label);
    options.metadata = metadata;
    options.automatic = true;
    options
}

/// For the checkpoint of what the user has changed.
pub(super) fn by_the_user(
    label: String,
    mut metadata: BTreeMap<String, String>,
) -> CheckpointOptions {
    metadata.insert(key::ROLE.to_owned(), key::USER_ROLE.to_owned());
    automatic(label, metadata)
}

fn share(roots: &Roots, step: &OpenStep, deadline: Option<SystemTime>) -> Share {
    let (roots, files) = (roots.clone(), BTreeSet::from_iter(step.files.iter().cloned()));
    let claims = move |change: &Change| {
        (files.is_empty() || roots.is_among(change, &files))
            && !deadline.is_some_and(|deadline| roots.is_later(change, deadline))
    };
    Share {
        options: automatic(step.label.clone(), step.metadata.clone()),
        claims: Box::new(claims),
    }
}

/// Divides the changes among the step that has just `ended`, the steps that are still `open`, and
/// the `user`.
pub(super) fn divide(
    plan: &PlanInfo,
    ended: Option<OpenStep>,
    open: &[OpenStep],
    user: CheckpointOptions,
) -> Division {
    let roots = Roots::of(plan);
    let now = SystemTime::now();
    let (commands, edits): (Vec<_>, Vec<_>) = open.iter().partition(|step| step.files.is_empty());
    let (running, over): (Vec<_>, Vec<_>) =
        commands.into_iter().partition(|step| step.deadline() > now);
    let with_deadline = |step: &&OpenStep| share(&roots, step, Some(step.deadline()));

    let mut division = Division { rest: user, ..Division::default() };
    let (ended_command, ended_edit) = match ended {
        Some(step) if step.files.is_empty() => (Some(step), None),
        step => (None, step),
    };
    division.shares.extend(ended_edit.map(|step| share(&roots, &step, None)));
    division.shares.extend(edits.iter().chain(&over).map(with_deadline));
    if let Some(mut command) = ended_command.or_else(|| running.last().copied().cloned()) {
        if running.iter().any(|other| other.session != command.session) {
            command.metadata.insert(key::OVERLAPS.to_owned(), "true".to_owned());
        }
        division.rest = automatic(command.label, command.metadata);
    }
    division
}
