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
use retake_tree_store::{Batch, Coverage, Edits, Trust, scan, tree::Node};

use crate::{
    program::Program,
    refs::{HEAD, Refs, STASH, Updates, Value, name_of},
    repository::Repository,
    scratch::Scratch,
};

const TABLES: &str = "reftable";

/// The refs of a repository with reftables.
pub(crate) fn refs(repository: &Repository) -> Result<Refs> {
    let scratch = Scratch::new(repository, None)?;
    let git = scratch.git();
    let mut refs = Refs::default();
    let format = "--format=%(if)%(symref)%(then)ref:%(symref)%(else)%(objectname)%(end) %(refname)";
    refs.add_listing(&git.run("for-each-ref", &[format.as_ref()], b"")?);
    let head = match branch(&git)? {
        Some(name) => Some(Value::Symbolic(name)),
        None => value_of(&git, HEAD.as_ref())?,
    };
    refs.0.extend(head.map(|head| (HEAD.into(), head)));
    Ok(refs)
}

fn branch(git: &Program) -> Result<Option<PathBuf>> {
    Ok(git.query("symbolic-ref --quiet HEAD", &[], b"")?.map(|name| name_of(&name)))
}

fn value_of(git: &Program, name: &Path) -> Result<Option<Value>> {
    let id = git.query("rev-parse --quiet --verify", &[name.as_os_str()], b"")?;
    Ok(id.and_then(|id| Value::parse(&id)))
}

/// The branch that is checked out in the linked worktree whose git directory is at `directory`.
pub(crate) fn branch_of_worktree(
    repository: &Repository,
    directory: &Path,
) -> Result<Option<PathBuf>> {
    match repository.store.lookup(repository.id, directory.join(TABLES))? {
        Some(tables) => branch(&Scratch::with_tables(repository, Some(&tables), None)?.git()),
        None => Ok(None),
    }
}

/// A scratch copy of one state's tables, without objects.
pub(crate) struct Tables(Scratch);

/// One line of a reflog.
#[derive(Clone, PartialEq, Eq)]
struct LogEntry {
    id: String,
    name: Vec<u8>,
    email: Vec<u8>,
    date: Vec<u8>,
    message: Vec<u8>,
}

impl Tables {
    pub(crate) fn of(repository: &Repository) -> Result<Self> {
        Scratch::new(repository, None).map(Self)
    }

    /// The reflog of a ref, oldest first. git shows only entries whose commits `objects` has.
    fn log(&self, name: &Path, objects: &Scratch) -> Result<Vec<LogEntry>> {
        self.0.borrow_objects(objects)?;
        let git = self.0.git();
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
        let git = self.0.git();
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

    fn pseudorefs(&self) -> Result<BTreeMap<PathBuf, Value>> {
        let words = "for-each-ref --include-root-refs --exclude=refs/";
        let listing =
            self.0.git().run(words, &["--format=%(refname) %(objectname)".as_ref()], b"")?;
        let parse = |line: &[u8]| {
            let (name, id) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
            let is_pseudoref = name != HEAD.as_bytes() && !name.contains(&b'/');
            Some((name_of(name), Value::parse(id).filter(|_| is_pseudoref)?))
        };
        Ok(listing.split(|byte| *byte == b'\n').filter_map(parse).collect())
    }
}

impl LogEntry {
    fn parse(record: &[u8]) -> Option<Self> {
        let mut lines = record.splitn(5, |byte| *byte == b'\n');
        let Value::Object(id) = Value::parse(lines.next()?)? else { return None };
        let (name, email) = (lines.next()?.to_vec(), lines.next()?.to_vec());
        // The date comes as `main@{1700000000 +0100}`.
        let date = lines.next()?.strip_suffix(b"}")?.rsplit(|byte| *byte == b'{').next()?;
        let date = [b"@", date].concat();
        Some(Self { id, name, email, date, message: lines.next()?.to_vec() })
    }

    /// Moves the ref as this entry did.
    fn replay(&self, git: &Program, name: &Path) -> Result<()> {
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

/// Adds to `updates` the pseudorefs that only the incoming side changed. Returns those that are new.
pub(crate) fn merge_pseudorefs(
    tables: [&Tables; 3],
    updates: &mut Updates,
) -> Result<Vec<PathBuf>> {
    let [old, now, new] = tables.map(Tables::pseudorefs);
    let (old, now, new) = (old?, now?, new?);
    let mut added = Vec::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        if new.get(name) != old.get(name) && now.get(name) == old.get(name) {
            updates.insert(name.clone(), new.get(name).cloned());
            if !now.contains_key(name) {
                added.push(name.clone());
            }
        }
    }
    Ok(added)
}

/// The edits that make `updates` to the present tables, and bring along the incoming side's logs
/// of branches. `stash` lists the stash's entries, if they change. `merged` gives a copy of those
/// tables with all of the objects.
pub(crate) fn update<'a>(
    batch: &Batch,
    tables: [&Tables; 3],
    updates: &Updates,
    stash: Option<&[String]>,
    merged: &dyn Fn() -> Result<&'a Scratch>,
) -> Result<Edits> {
    if updates.is_empty() && stash.is_none() {
        return Ok(Edits::new());
    }
    let scratch = merged()?;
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
            Some(Value::Object(id)) if replay_log(tables, scratch, name, id)? => {}
            Some(Value::Object(id)) => changes.extend(
                [b"update ", name.as_os_str().as_bytes(), b"\0", id.as_bytes(), b"\0\0"].concat(),
            ),
            Some(Value::Symbolic(target)) => {
                git.run("symbolic-ref", &[name.as_os_str(), target.as_os_str()], b"")?;
            }
        }
    }
    git.run("update-ref -m retake --no-deref -z --stdin", &[], &changes)?;
    if let Some(ids) = stash {
        write_stash(tables, scratch, ids)?;
    }

    let (store, directory) = (batch.store(), scratch.path(TABLES));
    let scanned = scan(store, &directory, &Coverage::new(&Rules::default())?, Trust::Cache)?;
    retake_tree_store::forget_directory(store, &directory)?;
    Ok(Edits::from([(TABLES.into(), Some(Node::Directory(scanned.snapshot.root)))]))
}

/// Takes a branch to `id` by the steps that the incoming side took, and says whether it could.
fn replay_log(tables: [&Tables; 3], merged: &Scratch, name: &Path, id: &str) -> Result<bool> {
    if !name.starts_with("refs/heads") {
        return Ok(false);
    }
    let [old, now, new] = tables.map(|tables| tables.log(name, merged));
    let (old, now, mut wanted) = (old?, now?, new?);
    // What the present side has dropped stays dropped.
    wanted.retain(|entry| now.contains(entry) || !old.contains(entry));
    if wanted.last().is_none_or(|last| last.id != id) {
        return Ok(false);
    }
    let Some(steps) = wanted.strip_prefix(now.as_slice()) else { return Ok(false) };
    let git = merged.git();
    steps.iter().try_for_each(|entry| entry.replay(&git, name))?;
    Ok(!steps.is_empty())
}

/// Makes the stash anew from `ids`, since no further entry can say that one was dropped.
fn write_stash(
    [_, present, incoming]: [&Tables; 3],
    merged: &Scratch,
    ids: &[String],
) -> Result<()> {
    let (git, name) = (merged.git(), Path::new(STASH));
    let mut entries = present.log(name, merged)?;
    entries.extend(incoming.log(name, merged)?);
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
