//! Which parts of the machine are captured, which pass through, and which hold no work.

use std::{
    env,
    path::{Path, PathBuf},
};

use retake_confine::{Reach, engine_sockets};

/// These pass through whole, but for a home that lies in one.
const SYSTEM: [&str; 4] = ["/dev", "/proc", "/run", "/sys"];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

/// Where coding agents keep their logins and sessions, in the home. They rotate their tokens, so
/// discarding these would log the user out.
const AGENT_FILES: [&str; 5] =
    [".claude", ".claude.json", ".claude.json.backup", ".codex", ".gemini"];
/// The variables that move those.
const AGENT_VARIABLES: [&str; 2] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME"];

/// The variables that name where programs install or keep things.
const INSTALL_VARIABLES: [&str; 12] = [
    "PATH",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "CARGO_HOME",
    "CARGO_TARGET_DIR",
    "RUSTUP_HOME",
    "GOPATH",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "PYTHONUSERBASE",
];

/// What package managers download again when it is gone, in gitignore syntax.
pub(super) const PACKAGE_CACHES: [&str; 19] = [
    "**/.cache/",
    "**/.npm/",
    "**/.cargo/registry/",
    "**/.cargo/git/",
    "**/.cargo/.global-cache",
    "**/.cargo/.package-cache*",
    "**/.bun/install/cache/",
    "**/.local/share/pnpm/store/",
    "**/.yarn/berry/cache/",
    "**/go/pkg/mod/",
    "**/go/pkg/sumdb/",
    "**/.gradle/caches/",
    "**/.m2/repository/",
    "**/.nuget/packages/",
    "**/.composer/cache/",
    "**/.conda/pkgs/",
    "/var/cache/",
    "/var/lib/apt/lists/",
    "/var/lib/dnf/repos/",
];

fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    env::split_paths(&value).filter(|path| path.is_absolute()).collect()
}

/// The nearest directory at or above `path` that exists, with symlinks resolved.
fn existing_directory(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|above| above.canonicalize().ok().filter(|found| found.is_dir()))
}

/// `path` with the symlinks above it resolved.
fn with_real_parent(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// The user's home, unless that is all of the machine or nothing.
pub(super) fn home() -> Option<PathBuf> {
    env::home_dir()?.canonicalize().ok().filter(|home| home.is_dir() && home != Path::new("/"))
}

/// The reach of a layer, for a plan with these `resources`. Symlinks and git pointers lead from
/// them to `link_targets`.
pub(super) fn reach(resources: &[&Path], link_targets: &[PathBuf]) -> Reach {
    let is_elsewhere = |path: &PathBuf| !resources.iter().any(|root| path.starts_with(root));

    let mut passed: Vec<PathBuf> = SYSTEM.into_iter().chain(TEMPORARY).map(PathBuf::from).collect();
    // No socket can be connected to through an overlay.
    passed.extend([paths_in("TMPDIR"), paths_in("SSH_AUTH_SOCK"), engine_sockets([])].concat());
    let mut passed: Vec<PathBuf> = passed.iter().flat_map(|path| path.canonicalize()).collect();
    passed.retain(|path| path != Path::new("/") && is_elsewhere(path));
    passed.sort();
    passed.dedup_by(|path, above| path.starts_with(&*above) && !is_in_home(path));

    let parents = resources.iter().filter_map(|path| path.parent()).map(PathBuf::from);
    let likely = INSTALL_VARIABLES.into_iter().flat_map(paths_in).chain(parents);
    let mut wanted: Vec<PathBuf> = likely.filter_map(|path| existing_directory(&path)).collect();
    wanted.retain(|path| !passed.iter().any(|above| path.starts_with(above)));
    for target in link_targets.iter().filter_map(|path| existing_directory(path)) {
        if !passed.contains(&target) && !SYSTEM.iter().any(|above| target.starts_with(above)) {
            wanted.push(target);
        }
    }
    wanted.extend(home());
    wanted.retain(is_elsewhere);
    wanted.sort();
    wanted.dedup();

    let in_home = home().into_iter().flat_map(|home| AGENT_FILES.map(|name| home.join(name)));
    let agents = in_home.chain(AGENT_VARIABLES.into_iter().flat_map(paths_in));
    let mut linked: Vec<PathBuf> = agents.filter_map(|path| with_real_parent(&path)).collect();
    linked.retain(|path| is_elsewhere(path) && !wanted.contains(path));
    linked.sort();
    linked.dedup_by(|path, above| path.starts_with(above));
    Reach { passed, wanted, linked }
}

fn is_in_home(path: &Path) -> bool {
    home().is_some_and(|home| path.starts_with(home))
}
