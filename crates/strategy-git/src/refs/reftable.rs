//! Refs that are kept in reftables. They are read and written by `git`, in a scratch copy.
//!
//! The tables also hold what is otherwise in files of its own: the reflogs, which are all there
//! is of older stashes, and pseudorefs such as `CHERRY_PICK_HEAD`.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Result, Rules};
use retake_store::{Batch, Edits, tree::Node};
use retake_tree_store::{Coverage, ThreeWay, Trust, forget_directory, scan};

use super::{HEAD, RefUpdates, RefValue, Refs, STASH, ref_name, value_of};
use crate::{
    repository::Repository,
    runner::GitRunner,
    scratch::{LazyScratch, ScratchRepository},
};

const TABLES: &str = "reftable";

/// The refs of a repository with reftables.
pub(crate) fn refs(repository: &Repository) -> Result<Refs> {
    let scratch = ScratchRepository::new(repository, None)?;
    let git = scratch.git();
    let mut refs = Refs::default();
    let format = "--format=%(if)%(symref)%(then)ref:%(symref)%(else)%(objectname)%(end) %(refname)";
    refs.add_listing(&git.run("for-each-ref", &[format.as_ref()], b"")?);
    let head = match branch(&git)? {
        Some(name) => Some(RefValue::Symbolic(name)),
        None => value_of(&git, HEAD.as_ref())?,
    };
    refs.set(HEAD, head);
    Ok(refs)
}

/// The branch that is checked out, unless `HEAD` is detached.
fn branch(git: &GitRunner) -> Result<Option<PathBuf>> {
    Ok(git.query("symbolic-ref --quiet HEAD", &[], b"")?.map(|name| ref_name(&name)))
}

/// The branch that is checked out in the linked worktree whose git directory is at `directory`.
pub(crate) fn branch_of_worktree(
    repository: &Repository,
    directory: &Path,
) -> Result<Option<PathBuf>> {
    match repository.store.lookup(repository.id, directory.join(TABLES))? {
        Some(tables) => {
            branch(&ScratchRepository::with_tables(repository, Some(&tables), None)?.git())
        }
        None => Ok(None),
    }
}

/// A scratch copy of one state's tables, without objects.
pub(crate) struct Tables {
    scratch: ScratchRepository,
}

/// One line of a reflog.
#[derive(Clone, PartialEq, Eq)]
struct LogEntry {
    /// The commit that the ref was moved to.
    id: String,
    /// The name and the address of whoever moved it.
    name: Vec<u8>,
    email: Vec<u8>,
    date: Vec<u8>,
    message: Vec<u8>,
}

impl Tables {
    pub(crate) fn of(repository: &Repository) -> Result<Self> {
        Ok(Self { scratch: ScratchRepository::new(repository, None)? })
    }

    /// The reflog of a ref, oldest first. git shows only entries whose commits `objects` has.
    fn log(&self, name: &Path, objects: &ScratchRepository) -> Result<Vec<LogEntry>> {
        self.scratch.borrow_objects(objects)?;
        let git = self.scratch.git();
        if value_of(&git, name)?.is_none() {
            return Ok(Vec::new());
        }
        let words = "log --walk-reflogs -z --no-show-signature --no-mailmap --encoding=none \
                     --date=raw --format=%H%n%gn%n%ge%n%gd%n%gs";
        let listing = git.run(words, &[name.as_os_str(), "--".as_ref()], b"")?;
        Ok(listing.split(|byte| *byte == 0).rev().filter_map(LogEntry::parse).collect())
    }

    /// The ids in the reflog of a ref, oldest first. That needs no objects.
    pub(crate) fn logged_ids(&self, name: &str) -> Result<Vec<String>> {
        let git = self.scratch.git();
        if git.query("reflog exists", &[name.as_ref()], b"")?.is_none() {
            return Ok(Vec::new());
        }
        // Counting up until `@{n}` fails would not do: one past the end, it can still name the
        // entry that was dropped from there. This prints a line for each entry.
        let entries =
            git.run("reflog expire --dry-run --verbose --expire=all", &[name.as_ref()], b"")?;
        let count = entries.iter().filter(|byte| **byte == b'\n').count();
        let selectors: Vec<_> = (0..count).rev().map(|age| format!("{name}@{{{age}}}")).collect();
        let selectors: Vec<&OsStr> = selectors.iter().map(AsRef::as_ref).collect();
        let ids = git.run("rev-parse", &selectors, b"")?;
        Ok(String::from_utf8_lossy(&ids).lines().map(str::to_owned).collect())
    }

    fn pseudorefs(&self) -> Result<BTreeMap<PathBuf, RefValue>> {
        let words = "for-each-ref --include-root-refs --exclude=refs/";
        let listing =
            self.scratch.git().run(words, &["--format=%(refname) %(objectname)".as_ref()], b"")?;
        let mut pseudorefs = BTreeMap::new();
        for line in listing.split(|byte| *byte == b'\n') {
            let Some(space) = line.iter().position(|byte| *byte == b' ') else { continue };
            let (name, id) = line.split_at(space);
            let is_pseudoref = name != HEAD.as_bytes() && !name.contains(&b'/');
            if is_pseudoref && let Some(value) = RefValue::parse(id) {
                pseudorefs.insert(ref_name(name), value);
            }
        }
        Ok(pseudorefs)
    }
}

impl LogEntry {
    fn parse(record: &[u8]) -> Option<Self> {
        let mut lines = record.splitn(5, |byte| *byte == b'\n');
        let RefValue::Object(id) = RefValue::parse(lines.next()?)? else { return None };
        let name = lines.next()?.to_vec();
        let email = lines.next()?.to_vec();
        // The date comes as `main@{1700000000 +0100}`.
        let date = lines.next()?.strip_suffix(b"}")?.rsplit(|byte| *byte == b'{').next()?;
        let date = [b"@", date].concat();
        Some(Self { id, name, email, date, message: lines.next()?.to_vec() })
    }

    /// Moves the ref as this entry did.
    fn replay(&self, git: &GitRunner, name: &Path) -> Result<()> {
        let git = git
            .with_variable("GIT_COMMITTER_NAME", OsStr::from_bytes(&self.name))
            .with_variable("GIT_COMMITTER_EMAIL", OsStr::from_bytes(&self.email))
            .with_variable("GIT_COMMITTER_DATE", OsStr::from_bytes(&self.date));
        // git refuses an empty message.
        let message = if self.message.is_empty() { b"retake" } else { self.message.as_slice() };
        let arguments = [OsStr::from_bytes(message), name.as_os_str(), self.id.as_ref()];
        git.run("update-ref --create-reflog --no-deref -m", &arguments, b"").map(drop)
    }
}

/// Adds to `updates` the pseudorefs that only the incoming side changed. Returns those that are
/// new.
pub(crate) fn merge_pseudorefs(
    tables: ThreeWay<&Tables>,
    updates: &mut RefUpdates,
) -> Result<Vec<PathBuf>> {
    let ThreeWay { base, present, incoming } = tables.try_map(Tables::pseudorefs)?;
    let mut added = Vec::new();
    for name in base.keys().chain(incoming.keys()).collect::<BTreeSet<_>>() {
        if incoming.get(name) != base.get(name) && present.get(name) == base.get(name) {
            updates.insert(name.clone(), incoming.get(name).cloned());
            if !present.contains_key(name) {
                added.push(name.clone());
            }
        }
    }
    Ok(added)
}

/// The edits that make `updates` to the present tables, and bring along the incoming side's logs of
/// branches. `stash` lists the stash's entries, if they change. `merged` is a copy of the present
/// tables with the objects of both sides.
pub(crate) fn update(
    batch: &Batch,
    tables: ThreeWay<&Tables>,
    updates: &RefUpdates,
    stash: Option<&[String]>,
    merged: &LazyScratch,
) -> Result<Edits> {
    if updates.is_empty() && stash.is_none() {
        return Ok(Edits::new());
    }
    let scratch = merged.get()?;
    let git = scratch.git();
    // Deletions come first, since they may make room.
    let mut deletions = Vec::new();
    for (name, _) in updates.iter().filter(|(_, value)| value.is_none()) {
        deletions.extend([b"delete ", name.as_os_str().as_bytes(), b"\0\0"].concat());
    }
    git.run("update-ref -m retake --no-deref -z --stdin", &[], &deletions)?;

    let mut changes = Vec::new();
    for (name, value) in updates.iter().filter(|(name, _)| *name != Path::new(STASH)) {
        match value {
            None => {}
            Some(RefValue::Object(id)) if replay_log(tables, scratch, name, id)? => {}
            Some(RefValue::Object(id)) => changes.extend(
                [b"update ", name.as_os_str().as_bytes(), b"\0", id.as_bytes(), b"\0\0"].concat(),
            ),
            Some(RefValue::Symbolic(target)) => {
                git.run("symbolic-ref", &[name.as_os_str(), target.as_os_str()], b"")?;
            }
        }
    }
    git.run("update-ref -m retake --no-deref -z --stdin", &[], &changes)?;
    if let Some(ids) = stash {
        write_stash(tables, scratch, ids)?;
    }

    let store = batch.store();
    let directory = scratch.path(TABLES);
    let scanned = scan(store, &directory, &Coverage::new(&Rules::default())?, Trust::Cache)?;
    forget_directory(store, &directory)?;
    Ok(Edits::from([(TABLES.into(), Some(Node::Directory(scanned.snapshot.root)))]))
}

/// Takes a branch to `id` by the steps that the incoming side took, and says whether it could.
fn replay_log(
    tables: ThreeWay<&Tables>,
    merged: &ScratchRepository,
    name: &Path,
    id: &str,
) -> Result<bool> {
    if !name.starts_with("refs/heads") {
        return Ok(false);
    }
    let ThreeWay { base, present, incoming: mut wanted } =
        tables.try_map(|tables| tables.log(name, merged))?;
    // What the present side has dropped stays dropped.
    wanted.retain(|entry| present.contains(entry) || !base.contains(entry));
    if wanted.last().is_none_or(|last| last.id != id) {
        return Ok(false);
    }
    let Some(steps) = wanted.strip_prefix(present.as_slice()) else { return Ok(false) };
    let git = merged.git();
    steps.iter().try_for_each(|entry| entry.replay(&git, name))?;
    Ok(!steps.is_empty())
}

/// Deletes the stash and writes it again from `ids`. Appending to a reflog cannot drop an entry.
fn write_stash(
    tables: ThreeWay<&Tables>,
    merged: &ScratchRepository,
    ids: &[String],
) -> Result<()> {
    let git = merged.git();
    let name = Path::new(STASH);
    let mut entries = tables.present.log(name, merged)?;
    entries.extend(tables.incoming.log(name, merged)?);
    git.run("update-ref -d", &[name.as_os_str()], b"")?;
    for id in ids {
        match entries.iter().find(|entry| entry.id == *id) {
            Some(entry) => entry.replay(&git, name)?,
            None => {
                git.run(
                    "update-ref --create-reflog -m retake",
                    &[name.as_os_str(), id.as_ref()],
                    b"",
                )?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_entry_keeps_its_author_date_and_message() {
        let id = "a".repeat(40);
        let record =
            format!("{id}\nAda\nada@example.com\nmain@{{1700000000 +0100}}\ncommit: {{x}}");
        let entry = LogEntry::parse(record.as_bytes()).unwrap();
        assert_eq!(entry.id, id);
        assert_eq!(entry.name, b"Ada");
        assert_eq!(entry.email, b"ada@example.com");
        assert_eq!(entry.date, b"@1700000000 +0100");
        assert_eq!(entry.message, b"commit: {x}");
        assert!(LogEntry::parse(b"").is_none());
    }
}
