//! Derived files: those that tools make from other files, such as bytecode. They are saved and
//! restored like any other, but a change to one is not the user's work, and never conflicts.

use std::path::Path;

use ignore::gitignore::Gitignore;
use retake_sandbox_core::{Result, Rules};

use crate::{entries::is_in_git_directory, rules::compile};

/// The default patterns. A file belongs here only if its tool remakes it without being asked, and
/// people never write it by hand.
const DEFAULT_PATTERNS: [&str; 21] = [
    "__pycache__/",
    "*.pyc",
    "*.pyo",
    ".mypy_cache/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".import_linter_cache/",
    "*.tsbuildinfo",
    ".eslintcache",
    ".stylelintcache",
    ".parcel-cache/",
    ".sass-cache/",
    ".turbo/cache/",
    "**/.angular/cache/",
    "**/.next/cache/",
    "**/node_modules/.cache/",
    "**/node_modules/.vite/",
    "**/tmp/cache/bootsnap/",
    ".phpunit.result.cache",
    ".php-cs-fixer.cache",
    ".zig-cache/",
];

/// Which paths are derived.
pub struct Derived(Gitignore);

impl Derived {
    /// Compiles the default patterns and those of `rules`, or says which pattern is wrong.
    pub fn new(rules: &Rules) -> Result<Self> {
        let configured = rules.derived.iter().map(String::as_str);
        Ok(Self(compile(DEFAULT_PATTERNS.into_iter().chain(configured))?))
    }

    /// Whether `path` is derived, or lies in a directory that is. Nothing in `.git` is.
    pub fn includes(&self, path: &Path, is_directory: bool) -> bool {
        path.file_name().is_some()
            && !is_in_git_directory(path)
            && self.0.matched_path_or_any_parents(path, is_directory).is_ignore()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_add_to_the_usual_patterns_and_take_from_them() {
        let mut rules = Rules::default();
        rules.derived = vec!["/gen/".into(), "!/vendor/*.pyc".into(), "index".into()];
        let derived = Derived::new(&rules).unwrap();
        for path in ["a/__pycache__/m.cpython-311.pyc", "web/node_modules/.cache/x/y", "gen/a.c"] {
            assert!(derived.includes(Path::new(path), false), "{path}");
        }
        for path in ["", ".env", "m.py", "a/gen/a.c", "vendor/m.pyc", ".git/index"] {
            assert!(!derived.includes(Path::new(path), false), "{path}");
        }
    }
}
