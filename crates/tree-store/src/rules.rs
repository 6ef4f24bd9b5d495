//! Deciding which paths are covered.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, Result, Rules};
use retake_store::tree::Reason;

use crate::{entries::is_git_directory, repositories::is_jj_directory};

/// The file that marks a directory as a cache.
pub const CACHE_TAG: &[u8] = b"CACHEDIR.TAG";
const CACHE_SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";
/// Some tools tag virtual environments as caches, but they are costly to rebuild.
const VIRTUAL_ENVIRONMENT_MARK: &[u8] = b"pyvenv.cfg";

/// How the entries of a directory are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// By the patterns.
    Normal,
    /// Only by patterns that mention `.git` or `.jj`, so that `logs` or `build` cannot drop part
    /// of a repository.
    Git,
    /// Everything is covered.
    Included,
    /// The directory is left out, and entered only to reach something included.
    LeadsToIncluded(Reason),
}

/// Compiled [`Rules`].
pub struct Coverage {
    exclude: Gitignore,
    /// Those of the `exclude` patterns that apply in [`Scope::Git`].
    exclude_in_git: Gitignore,
    include: Gitignore,
    /// The directories on the way to what `include` names.
    parents_of_included: Gitignore,
    /// The paths that other sandboxes of the plan look after.
    ceded: Vec<PathBuf>,
}

impl Coverage {
    /// Compiles the patterns, or says which one is wrong.
    pub fn new(rules: &Rules) -> Result<Self> {
        let exclude_in_git = rules
            .exclude
            .iter()
            .filter(|pattern| pattern.contains(".git/") || pattern.contains(".jj/"));
        let parents_of_included = rules.include.iter().flat_map(|pattern| {
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            pattern.match_indices('/').map(|(end, _)| format!("/{}", &pattern[..end]))
        });
        Ok(Self {
            exclude: compile(rules.exclude.iter())?,
            exclude_in_git: compile(exclude_in_git)?,
            include: compile(rules.include.iter())?,
            parents_of_included: compile(parents_of_included)?,
            ceded: Vec::new(),
        })
    }

    /// Also leaves out these paths, which other sandboxes of the plan look after.
    pub fn ceding<'a>(mut self, paths: impl Iterator<Item = &'a Path>) -> Self {
        self.ceded.extend(paths.map(Path::to_owned));
        self
    }

    /// Judges an entry of a directory in `scope`: its own scope, or why it is left out.
    pub fn judge(&self, scope: Scope, path: &Path, is_dir: bool) -> Result<Scope, Reason> {
        let matches = |patterns: &Gitignore| patterns.matched(path, is_dir).is_ignore();
        if self.ceded.iter().any(|ceded| ceded == path) {
            return Err(Reason::Ceded);
        }
        match scope {
            Scope::Included => Ok(scope),
            _ if matches(&self.include) => Ok(Scope::Included),
            // Without its tag, a copy of the directory would be no cache.
            Scope::LeadsToIncluded(Reason::Cache) if path.ends_with("CACHEDIR.TAG") => {
                Ok(Scope::Normal)
            }
            Scope::LeadsToIncluded(reason) => self.leave_out(path, is_dir, reason),
            Scope::Git if !matches(&self.exclude_in_git) => Ok(scope),
            Scope::Normal if !matches(&self.exclude) => {
                let is_repository = is_dir && (is_git_directory(path) || is_jj_directory(path));
                Ok(if is_repository { Scope::Git } else { scope })
            }
            Scope::Git | Scope::Normal => self.leave_out(path, is_dir, Reason::Excluded),
        }
    }

    /// Judges a directory again once it is open, since it may turn out to be a cache.
    pub fn judge_opened(
        &self,
        scope: Scope,
        path: &Path,
        directory: &File,
        has_entry: impl Fn(&[u8]) -> bool,
    ) -> Result<Scope, Reason> {
        let is_cache = scope == Scope::Normal
            && !path.as_os_str().is_empty()
            && has_entry(CACHE_TAG)
            && !has_entry(VIRTUAL_ENVIRONMENT_MARK)
            && has_valid_tag(directory);
        if is_cache { self.leave_out(path, true, Reason::Cache) } else { Ok(scope) }
    }

    fn leave_out(&self, path: &Path, is_dir: bool, reason: Reason) -> Result<Scope, Reason> {
        let leads_to_included = is_dir && self.parents_of_included.matched(path, true).is_ignore();
        if leads_to_included { Ok(Scope::LeadsToIncluded(reason)) } else { Err(reason) }
    }
}

/// Whether an entry of this name bears on its directory being a cache.
pub(crate) fn marks_caches(name: &[u8]) -> bool {
    name == CACHE_TAG || name == VIRTUAL_ENVIRONMENT_MARK
}

/// A tag that cannot be read is not valid. Its directory is then saved, which reports why.
fn has_valid_tag(directory: &File) -> bool {
    // That is how the layer over a cache marks the tag as deleted. The rest is still only a layer.
    if os::fs::stat(directory, CACHE_TAG).is_ok_and(|tag| tag.is_character_device()) {
        return true;
    }
    let mut start = [0; CACHE_SIGNATURE.len()];
    let read =
        os::fs::open_file(directory, CACHE_TAG).and_then(|mut tag| tag.read_exact(&mut start));
    read.is_ok() && start == *CACHE_SIGNATURE
}

/// Compiles patterns in gitignore syntax, or says which one is wrong.
pub(crate) fn compile(patterns: impl Iterator<Item = impl AsRef<str>>) -> Result<Gitignore> {
    let invalid = |message: String, cause| {
        Error::new(ErrorKind::InvalidInput, message)
            .with_hint("Patterns have gitignore syntax, such as `*.log` or `/build/`.")
            .with_source(cause)
    };
    let mut builder = GitignoreBuilder::new(".");
    for pattern in patterns {
        let pattern = pattern.as_ref();
        // Shells complete `./build`, which as a gitignore pattern would match nothing.
        let line = if pattern.starts_with("./") { &pattern[1..] } else { pattern };
        builder
            .add_line(None, line)
            .map_err(|cause| invalid(format!("invalid pattern `{pattern}`"), cause))?;
    }
    builder.build().map_err(|cause| invalid("invalid patterns".to_owned(), cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coverage(exclude: &[&str], include: &[&str]) -> Coverage {
        let mut rules = Rules::default();
        rules.exclude = exclude.iter().map(ToString::to_string).collect();
        rules.include = include.iter().map(ToString::to_string).collect();
        Coverage::new(&rules).unwrap()
    }

    /// Judges the directories on the way to the file `path`, and then the file, as a scan does.
    fn judge_file(coverage: &Coverage, path: &str) -> Result<Scope, Reason> {
        let mut scope = Scope::Normal;
        for (end, _) in path.match_indices('/') {
            scope = coverage.judge(scope, Path::new(&path[..end]), true)?;
        }
        coverage.judge(scope, Path::new(path), false)
    }

    #[test]
    fn a_pattern_with_a_leading_dot_slash_matches_at_the_top_only() {
        let coverage = coverage(&["./build"], &[]);
        assert_eq!(judge_file(&coverage, "build/a"), Err(Reason::Excluded));
        assert_eq!(judge_file(&coverage, "src/build/a"), Ok(Scope::Normal));
    }

    #[test]
    fn include_reaches_into_an_excluded_directory() {
        let coverage = coverage(&["build"], &["build/keep/"]);
        assert_eq!(judge_file(&coverage, "build/keep/a"), Ok(Scope::Included));
        assert_eq!(judge_file(&coverage, "build/other"), Err(Reason::Excluded));
    }

    #[test]
    fn only_patterns_that_mention_git_apply_inside_it() {
        let coverage = coverage(&["logs", ".git/lfs"], &[]);
        assert_eq!(judge_file(&coverage, ".git/logs/HEAD"), Ok(Scope::Git));
        assert_eq!(judge_file(&coverage, ".git/lfs/a"), Err(Reason::Excluded));
    }

    #[test]
    fn a_path_of_another_sandbox_is_left_out_even_if_included() {
        let coverage = coverage(&[], &["app.db"]).ceding([Path::new("app.db")].into_iter());
        assert_eq!(judge_file(&coverage, "app.db"), Err(Reason::Ceded));
    }

    #[test]
    fn a_cache_needs_a_valid_tag_and_is_no_virtual_environment() {
        let directory = tempfile::tempdir().unwrap();
        let opened = File::open(directory.path()).unwrap();
        let judge = |tag: &[u8], names: &[&[u8]]| {
            std::fs::write(directory.path().join("CACHEDIR.TAG"), tag).unwrap();
            let has_entry = |name: &[u8]| names.contains(&name);
            coverage(&[], &[]).judge_opened(Scope::Normal, Path::new("target"), &opened, has_entry)
        };
        assert_eq!(judge(CACHE_SIGNATURE, &[CACHE_TAG]), Err(Reason::Cache));
        assert_eq!(judge(b"Signature: wrong", &[CACHE_TAG]), Ok(Scope::Normal));
        assert_eq!(
            judge(CACHE_SIGNATURE, &[CACHE_TAG, VIRTUAL_ENVIRONMENT_MARK]),
            Ok(Scope::Normal)
        );
    }

    #[test]
    fn an_invalid_pattern_is_named() {
        let error = compile(["*.log", "[z-a]"].into_iter()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("`[z-a]`"), "{error}");
    }
}
