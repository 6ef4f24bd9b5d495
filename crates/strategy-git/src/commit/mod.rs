//! Committing what an apply changes, and only that.
//!
//! It goes through the `git` program, so that ignore rules, filters, hooks and signing hold,
//! and through an index of its own, so that what the user has staged stays out of it.

mod partial;
mod pending;

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use partial::PartialStager;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{Snapshot, Store, fault};
use retake_tree_store::{CommitRequest, Differ, DirectoryContext};

use crate::runner::GitRunner;

pub(crate) use pending::take_back;

type Paths = BTreeSet<PathBuf>;

/// Each of these would make the commit something other than a plain one.
const UNFINISHED_OPERATIONS: [&str; 3] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/// Calls `apply`, and commits the files that it changes. Returns sentences for the user.
pub(crate) fn apply_and_commit(
    context: &DirectoryContext,
    request: CommitRequest,
    apply: &dyn Fn() -> Result<()>,
) -> Result<Vec<String>> {
    let CommitRequest { message, tag, .. } = request;
    let store = context.store;
    let git = GitRunner::in_checkout(context.original);
    let scratch = store.scratch()?;
    let mut notes = Vec::new();
    let mut paths = changed_files(store, request, &mut notes)?;
    let old_head = git.head()?;
    let dirty = dirty_paths(&git, context.original, old_head.as_deref(), scratch.path())?;
    apply()?;
    refuse_unfinished_operation(&git)?;

    // `git` uses the user's index, and `staging` the one that the commit is made from.
    let new_head = git.head()?;
    let staging = git.with_index(scratch.path().join("index"));
    staging.run("read-tree", &[new_head.as_deref().unwrap_or("--empty".as_ref())], b"")?;
    let head_tree = staging.run("write-tree --missing-ok", &[], b"")?;
    let tracked = split(&staging.run("ls-files -z", &[], b"")?);
    // In a partial clone, git fetches every blob that it commits, unless it is marked as one
    // that is not checked out.
    let mut absent = not_checked_out(&git)?;
    absent.retain(|path| tracked.contains(path) && !paths.contains(path));
    if !absent.is_empty() {
        staging.run("update-index --skip-worktree -z --stdin", &[], &join(absent))?;
    }

    leave_out_ignored(&staging, store, request.merged, &mut paths)?;
    leave_out_untracked(store, request.present, &tracked, &mut paths, &mut notes)?;
    let staged =
        split(&git.run("diff --cached --name-only -z --no-renames --no-relative", &[], b"")?);
    for path in staged.intersection(&dirty).filter(|path| paths.contains(*path)) {
        notes.push(format!(
            "What was staged of {} is unstaged now; `plan revert` brings it back.",
            text::path(path)
        ));
    }

    stage_whole_files(&staging, store, request.merged, paths.difference(&dirty))?;
    let stager = PartialStager {
        context,
        git: &staging,
        request,
        old_head: old_head.as_deref(),
        new_head: new_head.as_deref(),
    };
    for path in paths.intersection(&dirty) {
        stager.stage(path)?;
    }
    if staging.run("write-tree", &[], b"")? == head_tree {
        notes.push(
            "No commit was made: git ignores the plan's changes, or has them already.".to_owned(),
        );
        return Ok(notes);
    }
    pending::commit(context, &staging, tag, new_head.as_deref(), message)?;
    fault::point("bring the index up to a commit")?;
    notes.extend(finish_commit(&git, &paths));
    Ok(notes)
}

fn refuse_unfinished_operation(git: &GitRunner) -> Result<()> {
    for name in UNFINISHED_OPERATIONS {
        if git.query("rev-parse --quiet --verify", &[name.as_ref()], b"")?.is_some() {
            let message = format!("git is in the middle of something: {name} exists");
            return Err(Error::new(ErrorKind::Busy, message)
                .with_hint("Finish or abort that, or apply without `--commit`."));
        }
    }
    Ok(())
}

/// Whether `path` is a file or a symlink, which is all that git tracks.
fn is_trackable(store: &Store, snapshot: &Snapshot, path: &Path) -> Result<bool> {
    Ok(store.lookup(snapshot.root, path)?.is_some_and(|node| node.attributes().is_some()))
}

/// Removes from `paths` those that git ignores.
fn leave_out_ignored(
    git: &GitRunner,
    store: &Store,
    merged: &Snapshot,
    paths: &mut Paths,
) -> Result<()> {
    // Only existing paths are asked about. `check-ignore` refuses a path below a symlink, and such
    // a path is a deletion in any case.
    let mut existing = Vec::new();
    for path in paths.iter() {
        if store.lookup(merged.root, path)?.is_some() {
            existing.push(Path::new(".").join(path));
        }
    }
    let ignored =
        split(&git.query("check-ignore -z --stdin", &[], &join(&existing))?.unwrap_or_default());
    paths.retain(|path| !ignored.contains(&Path::new(".").join(path)));
    Ok(())
}

/// Removes from `paths` the files that the user had before the apply, and had not added to git.
fn leave_out_untracked(
    store: &Store,
    present: &Snapshot,
    tracked: &Paths,
    paths: &mut Paths,
    notes: &mut Vec<String>,
) -> Result<()> {
    let untracked: Vec<PathBuf> = paths.difference(tracked).cloned().collect();
    for path in &untracked {
        if is_trackable(store, present, path)? {
            paths.remove(path);
            notes.push(format!(
                "{} is not committed: it was an untracked file of yours.",
                text::path(path)
            ));
        }
    }
    Ok(())
}

/// Stages each of `paths` as it is after the apply, or stages its removal.
fn stage_whole_files<'a>(
    git: &GitRunner,
    store: &Store,
    merged: &Snapshot,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let mut kept = Vec::new();
    let mut removed = Vec::new();
    for path in paths {
        if is_trackable(store, merged, path)? {
            kept.push(path);
        } else {
            removed.push(path);
        }
    }
    git.run("update-index --force-remove -z --stdin", &[], &join(removed))?;
    git.run("update-index --add --replace -z --stdin", &[], &join(kept))?;
    Ok(())
}

/// Names the new commit, and brings `paths` in the user's index up to it. The commit exists, so
/// an error would be a false failure. A problem is told in the returned sentences.
fn finish_commit(git: &GitRunner, paths: &Paths) -> Vec<String> {
    let mut notes = Vec::new();
    match git.run("log -1 --no-show-signature", &["--format=%h (%s)".as_ref()], b"") {
        Ok(summary) => {
            notes.push(format!("Committed as {}.", String::from_utf8_lossy(&summary).trim()))
        }
        Err(_) => notes.push("Committed.".to_owned()),
    }
    let reset = "--literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul";
    if let Err(error) = git.run(reset, &[], &join(paths)) {
        notes.push(format!(
            "The index is behind the commit, which `git reset` mends: {}.",
            error.describe()
        ));
    }
    notes
}

/// The tracked files that a sparse checkout leaves out.
fn not_checked_out(git: &GitRunner) -> Result<Paths> {
    let listing = git.run("ls-files -t -z", &[], b"")?;
    let paths = listing.split(|byte| *byte == 0).filter_map(|line| line.strip_prefix(b"S "));
    Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
}

/// The files that the apply changes in this repository. It adds a note if files of nested
/// repositories change too.
fn changed_files(store: &Store, request: CommitRequest, notes: &mut Vec<String>) -> Result<Paths> {
    let CommitRequest { present, merged, .. } = request;
    let mut paths = Paths::new();
    let mut has_nested_changes = false;
    for change in Differ::plain(store).snapshots(present, merged)?.changes {
        let path = change.path;
        if path.iter().any(|part| part == ".git") {
            continue;
        }
        if !is_trackable(store, present, &path)? && !is_trackable(store, merged, &path)? {
            continue;
        }
        if is_in_nested_repository(store, merged, &path)? {
            has_nested_changes = true;
        } else {
            paths.insert(path);
        }
    }
    if has_nested_changes {
        let note =
            "Changes inside submodules and nested repositories are applied, and not committed.";
        notes.push(note.to_owned());
    }
    Ok(paths)
}

fn is_in_nested_repository(store: &Store, snapshot: &Snapshot, path: &Path) -> Result<bool> {
    for directory in path.ancestors().skip(1).filter(|directory| *directory != "") {
        if store.lookup(snapshot.root, directory.join(".git"))?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The tracked files that differ from `head`: the user's uncommitted work.
fn dirty_paths(
    git: &GitRunner,
    checkout: &Path,
    head: Option<&OsStr>,
    scratch: &Path,
) -> Result<Paths> {
    let Some(head) = head else { return Ok(Paths::new()) };
    // git may refresh the index that it reads, and the real one is about to be replaced.
    let index = checkout
        .join(OsStr::from_bytes(git.run("rev-parse --git-path index", &[], b"")?.trim_ascii_end()));
    let copy = scratch.join("copy");
    if let Ok(metadata) = index.metadata() {
        let copied = fs::copy(&index, &copy)
            .and_then(|_| fs::File::open(&copy)?.set_modified(metadata.modified()?));
        copied.context("copy", &index)?;
    }
    let words =
        "diff --name-only -z --no-renames --no-relative --diff-filter=a --ignore-submodules";
    Ok(split(&git.with_index(copy).run(words, &[head, "--".as_ref()], b"")?))
}

/// A list of paths as git reads it with `-z`.
fn join(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
        .collect()
}

/// The paths in a list that git wrote with `-z`.
fn split(list: &[u8]) -> Paths {
    list.split(|byte| *byte == 0)
        .filter(|path| !path.is_empty())
        .map(|path| OsStr::from_bytes(path).into())
        .collect()
}
