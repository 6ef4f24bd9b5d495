//! What a command sees of the machine, apart from its sandboxes: a layer, hidden paths, stand-ins.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use retake_confine::{Capture, StandIn};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Mount, Result, text};
use retake_store::{create_private_directory, object::hash, replace_file};

use crate::{catalog::PlanRecord, context::Context, kinds::kind_of};

/// The layer over the machine, if the plan has one.
pub(super) fn capture_of(context: &Context, plan: &PlanRecord) -> Result<Option<Capture>> {
    plan.outside().map(|entry| Capture::of(&entry.record, context.home())).transpose()
}

/// The mounts that let a command write past the layer: to the `granted` paths, and to the resources
/// that it works on directly.
pub(super) fn ways_through(
    plan: &PlanRecord,
    capture: &Capture,
    granted: &[PathBuf],
) -> Result<Vec<Mount>> {
    let records = plan.sandboxes.iter().map(|entry| &entry.record);
    let (directories, others): (Vec<_>, Vec<_>) = records
        .filter(|record| record.location == record.resource.location)
        .partition(|record| record.resource.resource_type.is_directory());
    let mut paths = granted.to_vec();
    paths.extend(
        directories.iter().filter_map(|record| record.location.as_path()).map(Path::to_owned),
    );
    for record in others {
        if let Some(trouble) = kind_of(&record.resource.resource_type).trouble_without_sidecars()
            && let Some(directory) = record.location.as_path().and_then(Path::parent)
            && !paths.iter().any(|path| directory.starts_with(path))
            && !capture.passes(directory)?
        {
            let message =
                format!("under `--outside capture`, {trouble} beside {}", record.location);
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint(format!("Add `--allow-write {}`.", text::shell_word(directory))));
        }
    }
    // A project that has been removed is a state like any other.
    paths.retain(|path| path.exists());
    paths.sort();
    Ok(paths.into_iter().map(|path| Mount::Bind { source: path.clone(), target: path }).collect())
}

/// Every path at which a command could find what the plan hides.
pub(super) fn hidden_paths(plan: &PlanRecord) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for path in &plan.surroundings.hide {
        paths.push(path.clone());
        for record in plan.sandboxes.iter().map(|entry| &entry.record) {
            if let Some(original) = record.resource.location.as_path()
                && let Some(sandbox) = record.location.as_path().filter(|it| *it != original)
                && let Ok(inside) = path.strip_prefix(original)
            {
                paths.push(sandbox.join(inside));
            }
        }
        if plan.outside().is_some() {
            paths.extend(Capture::aliases(path));
        }
    }
    paths
}

/// The directories between a resource's root and a hidden path, each after that root. If a command
/// could rename one, the next command would find the secret under its new name.
pub(super) fn above_hidden_paths(plan: &PlanRecord) -> Vec<(PathBuf, PathBuf)> {
    let mut pairs = Vec::new();
    for root in plan.sandboxes.iter().filter_map(|it| it.record.resource.location.as_path()) {
        for path in &plan.surroundings.hide {
            let above = path.ancestors().skip(1).filter(|it| it.starts_with(root) && *it != root);
            pairs.extend(above.map(|directory| (root.to_owned(), directory.to_owned())));
        }
    }
    pairs.sort();
    pairs.dedup();
    pairs
}

/// Writes each stand-in to a file of the plan's. Returns those files, each with its target.
pub(super) fn write_stand_ins(
    context: &Context,
    plan: &PlanRecord,
    stand_ins: Vec<StandIn>,
) -> Result<Vec<(PathBuf, PathBuf)>> {
    let directory = context.plan_directory(&plan.id).join("stand-ins");
    let mut files = Vec::new();
    for StandIn { target, content } in stand_ins {
        let file = directory.join(hash(&content).to_string());
        if !file.exists() {
            create_private_directory(&directory)?;
            replace_file(&file, &content)?;
        }
        let read_only = fs::Permissions::from_mode(0o444);
        fs::set_permissions(&file, read_only).context("set the mode of", &file)?;
        files.push((file, target));
    }
    Ok(files)
}
