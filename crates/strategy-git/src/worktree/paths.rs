//! The paths of one worktree sandbox.
//!
//! A command sees the sandbox in the original's place, which hides the original's `.git`. So
//! the worktree reaches it through `link/git` in the state directory: a symlink outside, and
//! for commands a mount, made on the empty directory `inside/git` shown in its place.

use std::path::PathBuf;

use retake_sandbox_core::{Error, ErrorKind, IoContext, Mount, Result};
use retake_tree_store::{DirectoryContext, WORKTREE_PREFIX, unique_name};
use serde::Deserialize;

use super::layout::Layout;

pub(super) struct WorktreePaths<'a> {
    context: &'a DirectoryContext<'a>,
}

impl<'a> WorktreePaths<'a> {
    pub(super) fn of(context: &'a DirectoryContext<'a>) -> Self {
        Self { context }
    }

    /// The original's layout, as the record has it.
    pub(super) fn layout(&self) -> Result<Layout> {
        Layout::deserialize(&self.context.record.data).map_err(|cause| {
            Error::new(ErrorKind::Damaged, "a worktree's record is malformed").with_source(cause)
        })
    }

    /// Leads to the common git directory, inside commands and outside.
    pub(super) fn link(&self) -> PathBuf {
        self.context.record.state_dir.join("link/git")
    }

    /// The empty directory that commands see at [`Self::link`], to mount on.
    pub(super) fn mount_point(&self) -> PathBuf {
        self.context.record.state_dir.join("inside/git")
    }

    /// The common git directory, by a path without symlinks that works in commands too.
    pub(super) fn common_git_directory(&self) -> Result<PathBuf> {
        self.link().canonicalize().context("resolve", self.link())
    }

    /// The sandbox's own git directory, relative to the common one.
    pub(super) fn registration(&self) -> PathBuf {
        format!("worktrees/{WORKTREE_PREFIX}{}", unique_name(self.context.record)).into()
    }

    /// The sandbox's own git directory, as its `.git` file names it.
    pub(super) fn own_git_directory(&self) -> PathBuf {
        self.link().join(self.registration())
    }

    /// The sandbox's own branch.
    pub(super) fn branch(&self) -> PathBuf {
        format!("refs/heads/{WORKTREE_PREFIX}{}", unique_name(self.context.record)).into()
    }

    pub(super) fn mounts(&self) -> Vec<Mount> {
        let context = self.context;
        let directory = &context.record.state_dir;
        vec![
            Mount::Bind { source: directory.join("inside"), target: directory.join("link") },
            Mount::Bind { source: self.link(), target: self.link() },
            Mount::Bind { source: context.sandbox.to_owned(), target: context.original.to_owned() },
        ]
    }
}
