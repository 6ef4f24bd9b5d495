//! Turning the paths that a user gives into paths inside resources.

use std::path::{Component, Path, PathBuf};

use retake::{Location, PlanInfo, ResourcePath, Result};
use retake_sandbox_core::{paths::normalise, text};

use crate::error::invalid_input;

/// Finds each of `paths` in the plan's resources.
///
/// A path is taken from `cwd` if that leads into an original or a sandbox. Otherwise it is taken as
/// a diff prints it: from the resource's root, after the resource's name if the plan has several.
/// `NAME:/PATH` means the same from anywhere. A directory brings along the resources inside it.
pub fn resolve_paths(plan: &PlanInfo, cwd: &Path, paths: &[PathBuf]) -> Result<Vec<ResourcePath>> {
    let resources = plan.named_sandboxes().iter().map(|sandbox| ResourceRoots {
        name: &sandbox.resource.name,
        original: &sandbox.resource.location,
        sandbox: &sandbox.location,
    });
    let outside = plan.sandboxes.iter().map(|sandbox| &sandbox.resource).find(|it| it.is_outside());
    let outside = outside.map(|resource| resource.name.as_str());
    Resolver { resources: resources.collect(), outside, cwd }.resolve_all(paths)
}

struct ResourceRoots<'a> {
    name: &'a str,
    original: &'a Location,
    sandbox: &'a Location,
}

impl ResourceRoots<'_> {
    /// Whether the sandbox has a path on this machine, unlike a container or a server's database.
    fn is_on_host(&self) -> bool {
        self.sandbox.as_path().is_some()
    }

    fn original_on_host(&self) -> Option<&Path> {
        if self.is_on_host() { self.original.as_path() } else { None }
    }
}

struct Resolver<'a> {
    resources: Vec<ResourceRoots<'a>>,
    /// The name of the resource that has all other paths, if the plan captures those.
    outside: Option<&'a str>,
    cwd: &'a Path,
}

impl Resolver<'_> {
    fn resolve_all(&self, paths: &[PathBuf]) -> Result<Vec<ResourcePath>> {
        let mut resolved =
            paths.iter().map(|path| self.resolve(path)).collect::<Result<Vec<_>>>()?;
        let nested: Vec<_> = resolved.iter().flat_map(|path| self.resources_below(path)).collect();
        resolved.extend(nested);
        Ok(resolved)
    }

    fn resolve(&self, path: &Path) -> Result<ResourcePath> {
        let absolute = normalise(&self.cwd.join(path));
        let found = self
            .as_bare_name(path)
            .or_else(|| self.as_name_and_path(path))
            .or_else(|| self.as_captured(path, &absolute))
            .or_else(|| self.as_host_path(&absolute))
            .or_else(|| self.as_host_path(&with_real_parent(&absolute)?))
            .or_else(|| self.as_printed_by_diff(path))
            .or_else(|| Some(ResourcePath::new(self.outside?, &absolute)));
        found.ok_or_else(|| {
            let originals: Vec<String> =
                self.resources.iter().map(|resource| resource.original.to_string()).collect();
            invalid_input(
                format!("{} is in none of the plan's resources", text::path(path)),
                format!("They are: {}.", originals.join(", ")),
            )
        })
    }

    /// A resource that has an address, and so no path, is named whole by its name.
    fn as_bare_name(&self, path: &Path) -> Option<ResourcePath> {
        let resource = self.resources.iter().find(|resource| {
            resource.sandbox.as_address().is_some() && path == Path::new(resource.name)
        })?;
        Some(ResourcePath::new(resource.name, ""))
    }

    /// `NAME:/PATH`.
    fn as_name_and_path(&self, path: &Path) -> Option<ResourcePath> {
        self.resources.iter().find_map(|resource| {
            let rest = path.strip_prefix(format!("{}:", resource.name)).ok()?;
            Some(ResourcePath::new(resource.name, normalise(rest)))
        })
    }

    /// A path that leads out of the other resources, perhaps through a symlink in one of them.
    fn as_captured(&self, path: &Path, absolute: &Path) -> Option<ResourcePath> {
        let name = self.outside?;
        if let Ok(rest) = path.strip_prefix(format!("{name}:")) {
            return Some(ResourcePath::new(name, normalise(&Path::new("/").join(rest))));
        }
        if path == Path::new(name) && !absolute.exists() {
            return Some(ResourcePath::new(name, "/"));
        }
        let real = with_real_parent(absolute).unwrap_or_else(|| absolute.to_owned());
        // From elsewhere, a path whose first part is not there is taken as a diff prints it.
        let starts_here = self.cwd.join(path.iter().next()?).symlink_metadata().is_ok();
        let is_meant_here = starts_here || self.as_host_path(self.cwd).is_some();
        (is_meant_here && self.as_host_path(&real).is_none()).then(|| ResourcePath::new(name, real))
    }

    /// An absolute path in a sandbox or in an original.
    fn as_host_path(&self, path: &Path) -> Option<ResourcePath> {
        let on_host = self.resources.iter().filter(|resource| resource.is_on_host());
        let matches = on_host.filter_map(|resource| {
            let mut roots = [resource.sandbox, resource.original].into_iter();
            let rest = roots.find_map(|root| path.strip_prefix(root.as_path()?).ok())?;
            Some(ResourcePath::new(resource.name, rest))
        });
        // The innermost wins: a database inside a directory is a resource of its own.
        matches.min_by_key(|found| found.path.components().count())
    }

    fn as_printed_by_diff(&self, path: &Path) -> Option<ResourcePath> {
        if let [only] = &self.resources[..]
            && only.sandbox.as_address().is_some()
        {
            // A path in a container is written with a slash in front.
            return Some(ResourcePath::new(only.name, path.strip_prefix("/").unwrap_or(path)));
        }
        if path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        match &self.resources[..] {
            [only] => Some(ResourcePath::new(only.name, path)),
            several => several.iter().find_map(|resource| {
                Some(ResourcePath::new(resource.name, path.strip_prefix(resource.name).ok()?))
            }),
        }
    }

    /// The other resources whose originals lie at or below `path`, each of them whole.
    fn resources_below(&self, path: &ResourcePath) -> Vec<ResourcePath> {
        let owner = self.resources.iter().find(|resource| resource.name == path.resource);
        let Some(root) = owner.and_then(ResourceRoots::original_on_host) else {
            return Vec::new();
        };
        let top = root.join(&path.path);
        let below = self.resources.iter().filter(|resource| {
            resource.name != path.resource
                && resource.original_on_host().is_some_and(|original| original.starts_with(&top))
        });
        below.map(|resource| ResourcePath::new(resource.name, "")).collect()
    }
}

/// `path` with the symlinks above its last part resolved.
fn with_real_parent(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Resolves `path` from `cwd` in a plan that has those of a directory, a database in it and a
    /// container that `names` lists. The result is written as `NAME:PATH`.
    fn resolve(names: &[&str], cwd: &str, path: &str) -> Result<Vec<String>> {
        let host = |path: &str| Location::Path(path.into());
        let address = |address: &str| Location::Address(address.to_owned());
        let all = [
            ResourceRoots { name: "app", original: &host("/no/app"), sandbox: &host("/no/copy") },
            ResourceRoots {
                name: "db",
                original: &host("/no/app/data/db"),
                sandbox: &host("/no/db-copy"),
            },
            ResourceRoots { name: "web", original: &address("web"), sandbox: &address("clone") },
        ];
        let resources = all.into_iter().filter(|resource| names.contains(&resource.name)).collect();
        let resolved =
            Resolver { resources, outside: None, cwd: cwd.as_ref() }.resolve_all(&[path.into()])?;
        Ok(resolved
            .iter()
            .map(|found| format!("{}:{}", found.resource, found.path.display()))
            .collect())
    }

    const ALL: &[&str] = &["app", "db", "web"];

    #[test]
    fn a_path_is_taken_from_the_current_directory_in_an_original_or_a_sandbox() {
        assert_eq!(resolve(ALL, "/no/app/src", "../README").unwrap(), ["app:README"]);
        assert_eq!(resolve(ALL, "/no/copy/src", "a.rs").unwrap(), ["app:src/a.rs"]);
    }

    #[test]
    fn from_elsewhere_a_path_is_taken_as_a_diff_prints_it() {
        assert_eq!(resolve(&["app"], "/no/other", "src/a.rs").unwrap(), ["app:src/a.rs"]);
        assert_eq!(resolve(ALL, "/no/other", "app/src/a.rs").unwrap(), ["app:src/a.rs"]);
        assert_eq!(resolve(&["web"], "/no/other", "/etc/hosts").unwrap(), ["web:etc/hosts"]);
    }

    #[test]
    fn a_resource_s_name_wins_over_the_current_directory() {
        assert_eq!(resolve(ALL, "/no/app", "web").unwrap(), ["web:"]);
        assert_eq!(resolve(ALL, "/no/app", "web:/etc/hosts").unwrap(), ["web:etc/hosts"]);
    }

    #[test]
    fn a_database_in_a_directory_is_its_own_resource_and_comes_along_with_the_directory() {
        assert_eq!(resolve(ALL, "/no/app", "data/db").unwrap(), ["db:"]);
        assert_eq!(resolve(ALL, "/no/app", "data").unwrap(), ["app:data", "db:"]);
    }

    #[test]
    fn a_path_outside_every_resource_is_refused() {
        let error = resolve(&["app"], "/no/app", "../secret").unwrap_err();
        assert_eq!(error.to_string(), "../secret is in none of the plan's resources");
        assert_eq!(error.hint(), "They are: /no/app.");
    }
}
