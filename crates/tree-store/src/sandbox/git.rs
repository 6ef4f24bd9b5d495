//! What a directory sandbox asks of the git strategy, in a build that has it.

use retake_sandbox_core::Result;
use retake_store::Snapshot;

use super::context::DirectoryContext;
use crate::RepositoryMerge;

/// Understands `.git` directories, and records applies in them.
pub trait GitState: RepositoryMerge {
    /// Calls `apply`, and commits what that changed. Returns sentences for the user.
    fn apply_and_commit(
        &self,
        context: &DirectoryContext,
        request: CommitRequest,
        apply: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<String>>;

    /// Takes back the commit of the `apply_and_commit` with this tag, if that was cut short
    /// after it made one.
    fn take_back_commit(&self, context: &DirectoryContext, tag: u64) -> Result<()>;
}

/// An apply that is to become a commit.
#[derive(Clone, Copy)]
pub struct CommitRequest<'a> {
    /// The original before the apply.
    pub present: &'a Snapshot,
    /// The original after it.
    pub merged: &'a Snapshot,
    /// The sandbox, whose changes it brings in.
    pub incoming: &'a Snapshot,
    /// The commit's message.
    pub message: &'a str,
    /// Tells this apply from all others.
    pub tag: u64,
}
