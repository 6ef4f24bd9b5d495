//! Files that tools make from other files, such as bytecode. They are saved and restored like any
//! other, but they are nobody's work: a tool makes them again.

mod bytecode;
mod clashes;
mod outputs;

use std::path::Path;

use ignore::gitignore::Gitignore;
use retake_sandbox_core::{Result, Rules};

use crate::{entries::is_git_directory, rules::compile};

pub(crate) use bytecode::drop_stale_bytecode;
pub(crate) use clashes::give_up_clashes;
pub(crate) use outputs::Outputs;

/// Only what its tool makes again unasked, and what people never write, belongs here.
const USUAL: [&str; 21] = [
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
    /// The usual ones and those of `rules`, or an error that says which pattern is wrong.
    pub fn new(rules: &Rules) -> Result<Self> {
        compile(USUAL.into_iter().chain(rules.derived.iter().map(String::as_str))).map(Self)
    }

    /// Whether `path` is derived, or lies in a directory that is. Nothing in `.git` is.
    pub fn includes(&self, path: &Path, is_directory: bool) -> bool {
        path.file_name().is_some()
            && !path.ancestors().any(is_git_directory)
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
