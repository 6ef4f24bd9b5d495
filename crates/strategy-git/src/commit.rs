//! Committing what an apply changes, and only that.
//!
//! It goes through the `git` program, so that ignore rules, filters, hooks and signing hold,
//! and through an index of its own, so that what the user has staged stays out of it.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Conflict, Error, ErrorKind, IoContext, Prefer, Result, text};
use retake_tree_store::{Differ, Site, Snapshot, fault, merge_text, read_text, tree::Node};

use crate::{pending, program::Program};

type Paths = BTreeSet<PathBuf>;

/// Each of these would make the commit something other than a plain one.
const UNFINISHED_OPERATIONS: [&str; 3] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

pub(crate) fn apply_and_commit(
    site: &Site,
    snapshots @ [present, merged, _]: [&Snapshot; 3],
    (message, tag): (&str, u64),
    apply: &dyn Fn() -> Result<()>,
) -> Result<Vec<String>> {
    let (git, scratch) = (Program::in_checkout(site.original), site.store.scratch()?);
    let (mut paths, mut notes) = changed_files(site, present, merged)?;
    let old_head = head(&git)?;
    let dirty = dirty_paths(&git, site.original, old_head.as_deref(), scratch.path())?;
    apply()?;
    for name in UNFINISHED_OPERATIONS {
        if git.query("rev-parse --quiet --verify", &[name.as_ref()], b"")?.is_some() {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("git is in the middle of something: {name} exists"),
            )
            .with_hint("Finish or abort that, or apply without `--commit`."));
        }
    }

    let (new_head, own) = (head(&git)?, git.with_index(scratch.path().join("index")));
    own.run("read-tree", &[new_head.as_deref().unwrap_or("--empty".as_ref())], b"")?;
    let before = own.run("write-tree --missing-ok", &[], b"")?;
    let tracked = split(&own.run("ls-files -z", &[], b"")?);
    // In a partial clone, git fetches every blob that it commits, unless it is marked as one
    // that is not checked out.
    let mut absent = not_checked_out(&git)?;
    absent.retain(|path| tracked.contains(path) && !paths.contains(path));
    if !absent.is_empty() {
        own.run("update-index --skip-worktree -z --stdin", &[], &join(absent))?;
    }
    // A path below a symlink is refused here, and is a deletion in any case.
    let mut existing = Vec::new();
    for path in &paths {
        existing.extend(site.store.lookup(merged.root, path)?.map(|_| Path::new(".").join(path)));
    }
    let ignored =
        split(&own.query("check-ignore -z --stdin", &[], &join(&existing))?.unwrap_or_default());
    paths.retain(|path| !ignored.contains(&Path::new(".").join(path)));

    for path in paths.clone().iter().filter(|path| !tracked.contains(*path)) {
        if site.store.lookup(present.root, path)?.is_some_and(|node| node.attributes().is_some()) {
            paths.remove(path);
            notes.push(format!(
                "{} is not committed: it was an untracked file of yours.",
                text::path(path)
            ));
        }
    }
    let staged =
        split(&git.run("diff --cached --name-only -z --no-renames --no-relative", &[], b"")?);
    for path in staged.intersection(&dirty).filter(|path| paths.contains(*path)) {
        notes.push(format!(
            "What was staged of {} is unstaged now; `plan revert` brings it back.",
            text::path(path)
        ));
    }

    let (entangled, clean): (Paths, Paths) =
        paths.iter().cloned().partition(|path| dirty.contains(path));
    let (mut kept, mut removed) = (Vec::new(), Vec::new());
    for path in &clean {
        let is_file =
            site.store.lookup(merged.root, path)?.is_some_and(|node| node.attributes().is_some());
        if is_file { kept.push(path) } else { removed.push(path) }
    }
    own.run("update-index --force-remove -z --stdin", &[], &join(removed))?;
    own.run("update-index --add --replace -z --stdin", &[], &join(kept))?;
    let untangler = Untangler { site, git: &own, snapshots, heads: [old_head, new_head.clone()] };
    entangled.iter().try_for_each(|path| untangler.stage(path))?;

    if own.run("write-tree", &[], b"")? == before {
        notes.push(
            "No commit was made: git ignores the plan's changes, or has them already.".to_owned(),
        );
        return Ok(notes);
    }
    pending::commit(site, &own, tag, new_head.as_deref(), message)?;
    fault::point("bring the index up to a commit")?;
    // The commit exists, so from here on an error would be a false failure.
    let summary = git.run("log -1 --no-show-signature", &["--format=%h (%s)".as_ref()], b"");
    notes.push(summary.map_or("Committed.".to_owned(), |summary| {
        format!("Committed as {}.", String::from_utf8_lossy(&summary).trim())
    }));
    if let Err(error) = git.run(
        "--literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul",
        &[],
        &join(&paths),
    ) {
        notes.push(format!(
            "The index is behind the commit, which `git reset` mends: {}.",
            error.describe()
        ));
    }
    Ok(notes)
}

pub(crate) fn head(git: &Program) -> Result<Option<OsString>> {
    Ok(git
        .query("rev-parse --quiet --verify HEAD", &[], b"")?
        .map(|id| OsStr::from_bytes(&id).to_owned()))
}

/// The tracked files that a sparse checkout leaves out.
fn not_checked_out(git: &Program) -> Result<Paths> {
    let listing = git.run("ls-files -t -z", &[], b"")?;
    let paths = listing.split(|byte| *byte == 0).filter_map(|line| line.strip_prefix(b"S "));
    Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
}

/// The files that the apply changes in this repository, and a note if it changes others.
fn changed_files(
    site: &Site,
    present: &Snapshot,
    merged: &Snapshot,
) -> Result<(Paths, Vec<String>)> {
    let (store, mut paths, mut nested) = (site.store, Paths::new(), false);
    for path in Differ::plain(store)
        .snapshots(present, merged)?
        .changes
        .into_iter()
        .map(|change| change.path)
    {
        let is_file = |snapshot: &Snapshot| {
            store
                .lookup(snapshot.root, &path)
                .map(|node| node.is_some_and(|node| node.attributes().is_some()))
        };
        if path.iter().any(|part| part == ".git") || !(is_file(present)? || is_file(merged)?) {
            continue;
        }
        let mut is_nested = false;
        for directory in path.ancestors().skip(1).filter(|directory| *directory != "") {
            is_nested |= store.lookup(merged.root, directory.join(".git"))?.is_some();
        }
        nested |= is_nested;
        paths.extend((!is_nested).then_some(path));
    }
    let note = "Changes inside submodules and nested repositories are applied, and not committed.";
    Ok((paths, nested.then(|| note.to_owned()).into_iter().collect()))
}

/// The tracked files that differ from `head`: the user's uncommitted work.
fn dirty_paths(
    git: &Program,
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

/// Stages the plan's part of a file that also has uncommitted changes of the user's.
struct Untangler<'a> {
    site: &'a Site<'a>,
    git: &'a Program,
    snapshots: [&'a Snapshot; 3],
    /// Before and after the apply.
    heads: [Option<OsString>; 2],
}

impl Untangler<'_> {
    fn stage(&self, path: &Path) -> Result<()> {
        let (store, git) = (self.site.store, self.git);
        let [before, after, sandbox] =
            self.snapshots.map(|snapshot| store.lookup(snapshot.root, path));
        let (before, after) = (before?, after?);
        let [old, new] = self.heads.each_ref().map(|head| {
            let spec = OsStr::from_bytes(
                &[head.as_deref()?.as_bytes(), b":", path.as_os_str().as_bytes()].concat(),
            )
            .to_owned();
            git.query("rev-parse --quiet --verify", &[&spec], b"")
                .transpose()
                .map(|id| Ok::<_, Error>((id?, spec)))
        });
        let (old, new) = (old.transpose()?, new.transpose()?);
        let text = |node: &Option<Node>| {
            node.as_ref()
                .and_then(Node::as_file)
                .map_or(Ok(None), |file| read_text(store, file.content))
        };
        let checked_out = |version: &Option<(_, OsString)>| {
            version
                .as_ref()
                .map(|(_, spec)| git.run("cat-file --filters", &[spec], b""))
                .transpose()
        };
        let content = match (checked_out(&old)?, checked_out(&new)?, text(&before)?, text(&after)?)
        {
            (Some(old), Some(new), Some(before), Some(after)) => {
                let has_the_users_part =
                    merge_text(&old, &new, &before, Some(Prefer::Original)).as_ref() == Some(&new);
                if old != new && has_the_users_part {
                    // The sandbox has committed that part itself.
                    text(&sandbox?)?
                } else {
                    let plans_part = merge_text(&before, &old, &after, None);
                    plans_part.and_then(|part| merge_text(&old, &new, &part, Some(Prefer::Sandbox)))
                }
            }
            _ => None,
        };
        let (Some(content), Some(Node::File(file))) = (content, after) else {
            let reason = "it has uncommitted changes that the plan's cannot be told from";
            return Err(Error::conflict(vec![Conflict::new(
                &self.site.record.resource.name,
                path,
                reason,
            )])
            .with_hint("Commit or stash your own changes first, or apply without `--commit`."));
        };
        let id = git.run("hash-object -w --stdin --path", &[path.as_os_str()], &content)?;
        let mode: &[u8] = if file.attributes.mode & 0o100 == 0 { b"100644 " } else { b"100755 " };
        let line = [mode, id.trim_ascii_end(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat();
        git.run("update-index --add --replace -z --index-info", &[], &line).map(drop)
    }
}

fn join(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
        .collect()
}

fn split(list: &[u8]) -> Paths {
    list.split(|byte| *byte == 0)
        .filter(|path| !path.is_empty())
        .map(|path| OsStr::from_bytes(path).into())
        .collect()
}
