//! Turning the `PATH` arguments into paths inside resources.

use std::path::{Component, Path, PathBuf};

use retake::{PlanInfo, ResourcePath, Result};
use retake_sandbox_core::text;

use crate::failure::invalid;

/// A path is taken from `cwd` if that leads into an original or a sandbox. Otherwise it is
/// taken as a diff prints it: from the resource's root, after the resource's name if the
/// plan has several. `NAME:/PATH` means the same from anywhere.
pub(crate) fn resolve(plan: &PlanInfo, cwd: &Path, paths: &[PathBuf]) -> Result<Vec<ResourcePath>> {
    let inside = |path: &Path| {
        let on_host = plan.sandboxes.iter().filter(|sandbox| sandbox.location.as_path().is_some());
        let found = on_host.filter_map(|sandbox| {
            let mut roots = [&sandbox.location, &sandbox.resource.location].into_iter();
            let rest = roots.find_map(|root| path.strip_prefix(root.as_path()?).ok())?;
            Some(ResourcePath::new(&sandbox.resource.name, rest))
        });
        // A database inside a directory is a resource of its own.
        found.min_by_key(|found| found.path.components().count())
    };
    let as_printed = |path: &Path| match plan.sandboxes.as_slice() {
        // In a container, that is how a path is written.
        [only] if only.location.as_address().is_some() => {
            Some(ResourcePath::new(&only.resource.name, path.strip_prefix("/").unwrap_or(path)))
        }
        _ if path.is_absolute() || path.components().any(|part| part == Component::ParentDir) => {
            None
        }
        [only] => Some(ResourcePath::new(&only.resource.name, path)),
        several => several.iter().find_map(|sandbox| {
            let name = &sandbox.resource.name;
            Some(ResourcePath::new(name, path.strip_prefix(name).ok()?))
        }),
    };
    let resolve_one = |path: &PathBuf| {
        let absolute = normalise(&cwd.join(path));
        let through_links =
            || inside(&absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
        let by_name = plan.sandboxes.iter().find(|sandbox| {
            sandbox.location.as_address().is_some() && *path == *sandbox.resource.name
        });
        let by_name = by_name.map(|sandbox| ResourcePath::new(&sandbox.resource.name, ""));
        let after_colon = plan.sandboxes.iter().find_map(|sandbox| {
            let name = &sandbox.resource.name;
            let rest = path.strip_prefix(format!("{name}:")).ok()?;
            Some(ResourcePath::new(name, normalise(rest)))
        });
        by_name
            .or(after_colon)
            .or_else(|| inside(&absolute))
            .or_else(through_links)
            .or_else(|| as_printed(path))
            .ok_or_else(|| {
                let roots: Vec<String> = plan
                    .sandboxes
                    .iter()
                    .map(|sandbox| sandbox.resource.location.to_string())
                    .collect();
                invalid(
                    format!("{} is in none of the plan's resources", text::path(path)),
                    format!("They are: {}.", roots.join(", ")),
                )
            })
    };
    let mut resolved: Vec<ResourcePath> = paths.iter().map(resolve_one).collect::<Result<_>>()?;
    let originals = || {
        plan.sandboxes.iter().filter_map(|sandbox| {
            Some((
                &sandbox.resource.name,
                sandbox.location.as_path().and(sandbox.resource.location.as_path())?,
            ))
        })
    };
    for named in resolved.clone() {
        let Some((_, root)) = originals().find(|(name, _)| **name == named.resource) else {
            continue;
        };
        let top = root.join(&named.path);
        let below =
            originals().filter(|(name, path)| **name != named.resource && path.starts_with(&top));
        resolved.extend(below.map(|(name, _)| ResourcePath::new(name, "")));
    }
    Ok(resolved)
}

/// Resolves `..` by the text alone, since the path may exist only in a checkpoint.
fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}
