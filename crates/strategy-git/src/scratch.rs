//! A throwaway git directory, made from the store, for asking the `git` program about a
//! saved state. It has a config of its own, so nothing that a sandbox wrote can run.

use std::{
    cell::OnceCell,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{IoContext, Result};
use retake_store::{Snapshot, Store, tree::Node};
use retake_tree_store::populate;

use crate::{repository::Repository, runner::GitRunner};

pub(crate) struct ScratchRepository {
    directory: retake_store::Scratch,
}

impl ScratchRepository {
    /// Makes a git directory with the format and the reftables of `repository`, and with `objects`.
    pub(crate) fn new(repository: &Repository, objects: Option<&Node>) -> Result<Self> {
        Self::with_tables(repository, repository.get("reftable"), objects)
    }

    /// Like [`Self::new`] with other reftables, such as a linked worktree's.
    pub(crate) fn with_tables(
        repository: &Repository,
        tables: Option<&Node>,
        objects: Option<&Node>,
    ) -> Result<Self> {
        let scratch = Self { directory: repository.store.scratch()? };
        let mut config = "[core]\nrepositoryformatversion = 1\n[extensions]\n".to_owned();
        if repository.uses_sha256()? {
            config.push_str("objectformat = sha256\n");
        }
        if repository.uses_reftable() {
            config.push_str("refstorage = reftable\n");
        }
        scratch.write("config", config.as_bytes())?;
        scratch.write("HEAD", b"ref: refs/heads/scratch\n")?;
        if let Some(shallow) = repository.read("shallow")? {
            scratch.write("shallow", &shallow)?;
        }
        scratch.make_directory(repository.store, "refs", None)?;
        scratch.make_directory(repository.store, "objects", objects)?;
        scratch.make_directory(repository.store, "reftable", tables)?;
        Ok(scratch)
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Lets it read the objects of `other`, which spares a copy of them.
    pub(crate) fn borrow_objects(&self, other: &Self) -> Result<()> {
        let info = self.path("objects/info");
        fs::create_dir_all(&info).context("create directory", &info)?;
        self.write("objects/info/alternates", other.path("objects").as_os_str().as_bytes())
    }

    pub(crate) fn git(&self) -> GitRunner {
        GitRunner::in_git_directory(self.directory.path())
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        let path = self.path(name);
        fs::write(&path, bytes).context("write", &path)
    }

    fn make_directory(&self, store: &Store, name: &str, node: Option<&Node>) -> Result<()> {
        let path = self.path(name);
        fs::create_dir(&path).context("create directory", &path)?;
        match node {
            Some(Node::Directory(tree)) => populate(store, &Snapshot::of_tree(*tree), &path, None),
            _ => Ok(()),
        }
    }
}

/// A [`ScratchRepository`] that is made when it is first needed, since that costs a copy of the
/// objects.
pub(crate) struct LazyScratch<'a> {
    repository: &'a Repository<'a>,
    objects: Option<&'a Node>,
    made: OnceCell<ScratchRepository>,
}

impl<'a> LazyScratch<'a> {
    pub(crate) fn new(repository: &'a Repository<'a>, objects: Option<&'a Node>) -> Self {
        Self { repository, objects, made: OnceCell::new() }
    }

    pub(crate) fn get(&self) -> Result<&ScratchRepository> {
        if let Some(scratch) = self.made.get() {
            return Ok(scratch);
        }
        let scratch = ScratchRepository::new(self.repository, self.objects)?;
        Ok(self.made.get_or_init(|| scratch))
    }
}
