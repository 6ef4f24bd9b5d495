//! Staging the plan's part of a file that also has uncommitted changes of the user's.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use retake_sandbox_core::{Conflict, Error, Prefer, Result};
use retake_store::{Snapshot, tree::Node};
use retake_tree_store::{CommitRequest, DirectoryContext, merge_text, read_text};

use crate::runner::GitRunner;

pub(super) struct PartialStager<'a> {
    pub(super) context: &'a DirectoryContext<'a>,
    /// Uses the index that the commit is made from.
    pub(super) git: &'a GitRunner,
    pub(super) request: CommitRequest<'a>,
    /// The commit that was checked out before the apply.
    pub(super) old_head: Option<&'a OsStr>,
    /// The commit that is checked out after it, which differs if the sandbox made commits.
    pub(super) new_head: Option<&'a OsStr>,
}

impl PartialStager<'_> {
    /// Stages the file with the plan's changes and without the user's, or fails with a conflict.
    pub(super) fn stage(&self, path: &Path) -> Result<()> {
        let content = self.content_to_stage(path)?;
        let applied = self.context.store.lookup(self.request.merged.root, path)?;
        let (Some(content), Some(Node::File(file))) = (content, applied) else {
            let reason = "it has uncommitted changes that the plan's cannot be told from";
            let conflict = Conflict::new(&self.context.record.resource.name, path, reason);
            return Err(Error::conflict(vec![conflict]).with_hint(
                "Commit or stash your own changes first, or apply without `--commit`.",
            ));
        };
        let id = self.git.run("hash-object -w --stdin --path", &[path.as_os_str()], &content)?;
        let mode: &[u8] = if file.attributes.mode & 0o100 == 0 { b"100644 " } else { b"100755 " };
        let line = [mode, id.trim_ascii_end(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat();
        self.git.run("update-index --add --replace -z --index-info", &[], &line).map(drop)
    }

    /// `None` if a version of the file is missing or is not text, or if the changes overlap.
    fn content_to_stage(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let in_old_head = self.committed_content(self.old_head, path)?;
        let in_new_head = self.committed_content(self.new_head, path)?;
        let before = self.text_in(self.request.present, path)?;
        let after = self.text_in(self.request.merged, path)?;
        let (Some(in_old_head), Some(in_new_head), Some(before), Some(after)) =
            (in_old_head, in_new_head, before, after)
        else {
            return Ok(None);
        };
        let with_users_changes =
            merge_text(&in_old_head, &in_new_head, &before, Some(Prefer::Original));
        if in_old_head != in_new_head && with_users_changes.as_ref() == Some(&in_new_head) {
            // The sandbox has committed the user's changes itself.
            return self.text_in(self.request.incoming, path);
        }
        // Make the plan's changes to the old commit's version, and carry them over to the new
        // commit's.
        let Some(with_plans_changes) = merge_text(&before, &in_old_head, &after, None) else {
            return Ok(None);
        };
        Ok(merge_text(&in_old_head, &in_new_head, &with_plans_changes, Some(Prefer::Sandbox)))
    }

    /// The file as git would check it out from `commit`, if that has it.
    fn committed_content(&self, commit: Option<&OsStr>, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(commit) = commit else { return Ok(None) };
        let mut object = commit.to_owned();
        object.push(":");
        object.push(path);
        if self.git.query("rev-parse --quiet --verify", &[&object], b"")?.is_none() {
            return Ok(None);
        }
        self.git.run("cat-file --filters", &[&object], b"").map(Some)
    }

    fn text_in(&self, snapshot: &Snapshot, path: &Path) -> Result<Option<Vec<u8>>> {
        match self.context.store.lookup(snapshot.root, path)? {
            Some(Node::File(file)) => read_text(self.context.store, file.content),
            _ => Ok(None),
        }
    }
}
