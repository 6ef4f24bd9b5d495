//! Making a commit in such a way that it can be taken back if retake is killed meanwhile.

use std::{
    ffi::OsStr,
    fs::File,
    thread,
    time::{Duration, Instant},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use retake_store::{read_note, write_note};
use retake_tree_store::DirectoryContext;
use serde::{Deserialize, Serialize};

use crate::runner::GitRunner;

/// How long to wait for a `git commit` that a killed retake has left running.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// The file in the sandbox's state directory that holds a [`PendingCommit`].
const NOTE_FILE: &str = "committing";

/// What is stored before `git commit` runs, to recognise its commit by.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredCommit", into = "StoredCommit")]
struct PendingCommit {
    /// Identifies the apply.
    tag: u64,
    parent: Option<String>,
    tree: String,
    subject: String,
}

/// A [`PendingCommit`] is stored as an array of its fields.
type StoredCommit = (u64, Option<String>, String, String);

impl From<StoredCommit> for PendingCommit {
    fn from((tag, parent, tree, subject): StoredCommit) -> Self {
        Self { tag, parent, tree, subject }
    }
}

impl From<PendingCommit> for StoredCommit {
    fn from(commit: PendingCommit) -> Self {
        (commit.tag, commit.parent, commit.tree, commit.subject)
    }
}

impl PendingCommit {
    /// Whether it is the commit that `git log --format=%P%n%T%n%B` describes.
    fn matches(&self, description: &str) -> bool {
        let lines: Vec<&str> = description.splitn(3, '\n').collect();
        let [parents, tree, message] = lines[..] else { return false };
        // Hooks may have changed the tree or the message.
        parents == self.parent.as_deref().unwrap_or_default()
            && (tree == self.tree || message.contains(&self.subject))
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

/// Takes the lock that `git commit` holds for as long as it runs, which may be longer than retake
/// does.
fn lock(context: &DirectoryContext) -> Result<File> {
    let path = context.record.state_dir.join("git-runs");
    let start = Instant::now();
    let file =
        File::options().read(true).append(true).create(true).open(&path).context("open", &path)?;
    while file.try_lock().is_err() {
        if start.elapsed() > LOCK_TIMEOUT {
            return Err(Error::new(
                ErrorKind::Busy,
                "the `git commit` of the last apply is still running",
            ));
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(file)
}

/// Commits the index of `git`, after noting how to recognise the commit.
pub(super) fn commit(
    context: &DirectoryContext,
    git: &GitRunner,
    tag: u64,
    parent: Option<&OsStr>,
    message: &str,
) -> Result<()> {
    let pending = PendingCommit {
        tag,
        parent: parent.map(|id| id.display().to_string()),
        tree: text(&git.run("write-tree", &[], b"")?),
        subject: message.trim().lines().next().unwrap_or_default().to_owned(),
    };
    write_note(&context.record.state_dir.join(NOTE_FILE), &pending)?;
    git.holding(lock(context)?).run("commit --quiet --message", &[message.as_ref()], b"").map(drop)
}

/// Takes back the commit of the apply `tag`, if it was made. A commit that others have built on
/// since is left alone.
pub(crate) fn take_back(context: &DirectoryContext, tag: u64) -> Result<()> {
    let pending = read_note::<PendingCommit>(&context.record.state_dir.join(NOTE_FILE))?;
    let Some(pending) = pending.filter(|pending| pending.tag == tag) else { return Ok(()) };
    let _lock = lock(context)?;
    let git = GitRunner::in_checkout(context.original);
    let Some(made) = git.head()? else { return Ok(()) };
    let description = git.run("log -1 --no-show-signature --format=%P%n%T%n%B", &[&made], b"")?;
    if !pending.matches(&String::from_utf8_lossy(&description)) {
        return Ok(());
    }
    let paths =
        git.run("diff-tree -r -z --root --name-only --no-commit-id --no-renames", &[&made], b"")?;
    let before = match &pending.parent {
        Some(parent) => parent.clone(),
        // A first commit is compared with the empty tree.
        None => text(&git.run("hash-object -t tree --stdin", &[], b"")?),
    };
    git.run(
        "--literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul",
        &[before.as_ref()],
        &paths,
    )?;
    match pending.parent {
        Some(parent) => git.run("update-ref HEAD", &[parent.as_ref(), &made], b""),
        None => git.run("update-ref -d HEAD", &[&made], b""),
    }
    .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"[7,"parent","tree","Subject"]"#;

    #[test]
    fn a_pending_commit_is_stored_as_an_array() {
        let pending: PendingCommit = serde_json::from_str(STORED).unwrap();
        assert_eq!(pending.tag, 7);
        assert_eq!(serde_json::to_string(&pending).unwrap(), STORED);
    }

    #[test]
    fn a_commit_is_recognised_by_its_parent_and_its_tree_or_subject() {
        let pending: PendingCommit = serde_json::from_str(STORED).unwrap();
        assert!(pending.matches("parent\ntree\nReworded by a hook\n"));
        assert!(pending.matches("parent\nreformatted\n[ticket] Subject\n"));
        assert!(!pending.matches("parent\nother\nAnother commit\n"));
        assert!(!pending.matches("later\ntree\nSubject\n"));
    }
}
