//! A throwaway git directory, made from the store, for asking the `git` program about a
//! saved state. It has a config of its own, so nothing that a sandbox wrote can run.

use std::{fs, os::unix::ffi::OsStrExt, path::PathBuf};

use retake_sandbox_core::{IoContext, Result};
use retake_tree_store::{Snapshot, Store, populate, tree::Node};

use crate::{program::Program, repository::Repository};

pub(crate) struct Scratch {
    directory: retake_tree_store::Scratch,
}

impl Scratch {
    /// One with the format and the reftables of `repository`, and with `objects`.
    pub(crate) fn new(repository: &Repository, objects: Option<&Node>) -> Result<Self> {
        Self::with_tables(repository, repository.get("reftable"), objects)
    }

    /// The same with other reftables, such as a linked worktree's.
    pub(crate) fn with_tables(
        repository: &Repository,
        tables: Option<&Node>,
        objects: Option<&Node>,
    ) -> Result<Self> {
        let scratch = Self { directory: repository.store.scratch()? };
        let mut config = "[core]\nrepositoryformatversion = 1\n[extensions]\n".to_owned();
        config.extend(repository.uses_sha256()?.then_some("objectformat = sha256\n"));
        config.extend(repository.uses_reftable().then_some("refstorage = reftable\n"));
        scratch.write("config", config.as_bytes())?;
        scratch.write("HEAD", b"ref: refs/heads/scratch\n")?;
        if let Some(shallow) = repository.read("shallow")? {
            scratch.write("shallow", &shallow)?;
        }
        for (name, node) in [("refs", None), ("objects", objects), ("reftable", tables)] {
            scratch.make_directory(repository.store, name, node)?;
        }
        Ok(scratch)
    }

    pub(crate) fn path(&self, name: impl AsRef<std::path::Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Lets it read the objects of `other`, which spares a copy of them.
    pub(crate) fn borrow_objects(&self, other: &Self) -> Result<()> {
        let info = self.path("objects/info");
        fs::create_dir_all(&info).context("create directory", &info)?;
        self.write("objects/info/alternates", other.path("objects").as_os_str().as_bytes())
    }

    pub(crate) fn git(&self) -> Program {
        Program::in_git_directory(self.directory.path())
    }

    pub(crate) fn write(&self, name: impl AsRef<std::path::Path>, bytes: &[u8]) -> Result<()> {
        let path = self.path(name);
        fs::write(&path, bytes).context("write", &path)
    }

    fn make_directory(&self, store: &Store, name: &str, node: Option<&Node>) -> Result<()> {
        let path = self.path(name);
        fs::create_dir(&path).context("create directory", &path)?;
        node.and_then(Node::as_directory)
            .map_or(Ok(()), |tree| populate(store, &Snapshot::of_tree(tree), &path, None))
    }
}
