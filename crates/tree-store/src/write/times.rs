//! Choosing the modification time of a written file, so that build tools draw the right
//! conclusion.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use retake_os as os;
use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Snapshot, Store,
    tree::{FileNode, Node, Time},
};

use crate::{
    diff::Differ,
    entries::{is_git_directory, is_in_git_directory},
    lines::read_text,
};

/// How far a time that [`Times::of_file`] moved on can be ahead of the clock.
const MAX_LEAD_SECONDS: i64 = 60;

const IGNORE_FILES: [&str; 2] = [".git/info/exclude", ".gitignore"];

/// One ignore file.
pub(super) struct Ignores {
    /// The path from its directory to the tree's root, if it lies above that.
    prefix: PathBuf,
    patterns: Gitignore,
}

/// What a file is to a build.
#[derive(Clone, Copy)]
pub enum BuildRole {
    /// It gets a fresh time, so that what was built from it is built again.
    Source,
    /// The same, but no later than the other sources, in case it is built from those after all.
    IgnoredSource,
    /// It keeps an old time, so that it never looks newer than a source that it was not built from.
    Output,
}

/// Gives the role of a file. The last argument says whether one of git's ignore rules matches it.
pub type BuildRoleOf<'a> = &'a (dyn Fn(&Path, &FileNode, bool) -> Result<BuildRole> + Sync);

/// The points in time from which one rewrite derives the times of files.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    started: Time,
    /// See [`built_before`].
    built_before: Option<Time>,
}

/// The rule for one directory.
#[derive(Clone)]
pub(super) enum Times {
    /// Files keep their saved time. This is for new trees, and for `.git`, where git
    /// compares the time of the index with those in it.
    Keep,
    /// Files get a time by their [`BuildRole`].
    Fresh { ignores: Vec<Arc<Ignores>>, moments: Moments },
    /// The same, where git ignores everything.
    Ignored { moments: Moments },
}

impl Times {
    /// The rule for the root of a rewrite. See [`built_before`].
    pub(super) fn rewriting(original: &Path, built_before: Option<Time>) -> Self {
        // The directory may be part of a checkout whose rules reach into it.
        let depth = original.ancestors().position(|directory| directory.join(".git").exists());
        let above: Vec<&Path> = original.ancestors().take(depth.unwrap_or(0) + 1).skip(1).collect();
        let ignores = above.into_iter().rev().flat_map(|directory| {
            let prefix = original.strip_prefix(directory).unwrap_or(original);
            let texts = IGNORE_FILES.iter().flat_map(|file| std::fs::read(directory.join(file)));
            texts.filter_map(|text| compile(Path::new(""), prefix, &text))
        });
        let moments = Moments { started: os::clock::now(), built_before };
        Self::Fresh { ignores: ignores.collect(), moments }
    }

    /// The rule inside the directory `path`, whose tree is `tree`.
    pub(super) fn enter(&self, store: &Store, path: &Path, tree: ContentId) -> Result<Self> {
        let mut times =
            if is_git_directory(path) { Self::Keep } else { self.for_entry(path, true) };
        if let Self::Fresh { ignores, .. } = &mut times {
            for file in IGNORE_FILES {
                if let Some(Node::File(file)) = store.lookup(tree, file)? {
                    ignores.extend(
                        read_text(store, file.content)?
                            .and_then(|text| compile(path, Path::new(""), &text)),
                    );
                }
            }
        }
        Ok(times)
    }

    /// The rule for the entry `path` of this directory, which differs if git ignores it.
    fn for_entry(&self, path: &Path, is_dir: bool) -> Self {
        if let Self::Fresh { ignores, moments } = self {
            let mut verdicts =
                ignores.iter().rev().map(Arc::as_ref).map(|Ignores { prefix, patterns }| {
                    patterns.matched(prefix.join(path), is_dir)
                });
            if verdicts
                .find(|verdict| !verdict.is_none())
                .is_some_and(|verdict| verdict.is_ignore())
            {
                return Self::Ignored { moments: *moments };
            }
        }
        self.clone()
    }

    /// The time for a directory or symlink that was saved with `saved`.
    pub(super) fn of_other(&self, saved: Time) -> Time {
        if let Self::Fresh { .. } = self { os::clock::now() } else { saved }
    }

    /// The time for `file`, written at `path` in place of `replaced`.
    pub(super) fn of_file(
        &self,
        path: &Path,
        file: &FileNode,
        replaced: Option<&FileNode>,
        role_of: BuildRoleOf,
    ) -> Result<Time> {
        if let Some(replaced) = replaced.filter(|replaced| replaced.content == file.content) {
            return Ok(replaced.attributes.mtime);
        }
        // Python keeps a `.pyc` while its source has the same size and whole second.
        // The new file must therefore not get the second of a replaced one with its size.
        let same_size = replaced.filter(|replaced| replaced.content.size == file.content.size);
        let second_to_avoid = same_size.map(|replaced| replaced.attributes.mtime.seconds);
        let saved = file.attributes.mtime;
        let (moments, is_ignored) = match self.for_entry(path, false) {
            Self::Keep => return Ok(saved),
            Self::Fresh { moments, .. } => (moments, false),
            Self::Ignored { moments } => (moments, true),
        };
        let fresh = match role_of(path, file, is_ignored)? {
            BuildRole::Source => os::clock::now(),
            BuildRole::IgnoredSource => moments.started,
            BuildRole::Output => {
                let time = match moments.built_before {
                    Some(limit) => saved.min(limit),
                    None => saved,
                };
                return Ok(if second_to_avoid == Some(time.seconds) {
                    second_before(time)
                } else {
                    time
                });
            }
        };
        let recent = fresh.seconds..fresh.seconds + MAX_LEAD_SECONDS;
        Ok(match second_to_avoid {
            Some(second) if recent.contains(&second) => Time { seconds: second + 1, nanos: 0 },
            _ => fresh,
        })
    }
}

/// Git passes over patterns that it cannot parse, and so does this.
fn compile(directory: &Path, prefix: &Path, text: &[u8]) -> Option<Arc<Ignores>> {
    let mut builder =
        GitignoreBuilder::new(if directory == "" { Path::new(".") } else { directory });
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        builder.add_line(None, line).ok();
    }
    Some(Arc::new(Ignores { prefix: prefix.to_owned(), patterns: builder.build().ok()? }))
}

fn second_before(time: Time) -> Time {
    Time { seconds: time.seconds.saturating_sub(1), ..time }
}

/// A time before that of every file that `merged` has and `incoming` had not, or not in
/// this form. Output that comes from `incoming` was built without those files.
pub(super) fn built_before(
    store: &Store,
    incoming: &Snapshot,
    merged: &Snapshot,
) -> Result<Option<Time>> {
    let mut oldest = None;
    for change in Differ::plain(store).snapshots(incoming, merged)?.changes {
        if !is_in_git_directory(&change.path)
            && let Some(Node::File(file)) = store.lookup(merged.root, &change.path)?
        {
            oldest = Some(file.attributes.mtime.min(oldest.unwrap_or(file.attributes.mtime)));
        }
    }
    Ok(oldest.map(second_before))
}
