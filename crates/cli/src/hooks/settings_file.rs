//! Reading and replacing an agent's settings.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use retake::Result;
use retake_sandbox_core::{IoContext, text};

use super::{Agent, command::Commands, settings};
use crate::failure::invalid;

const MAX_BYTES: u64 = 1 << 20;

pub(super) struct SettingsFile {
    pub(super) path: PathBuf,
    /// What was read. `None` stands for no file.
    former: Option<String>,
    /// What is to be written.
    edited: Option<String>,
}

impl SettingsFile {
    pub(super) fn read(path: PathBuf) -> Result<Self> {
        let read = |found: fs::Metadata| {
            if found.is_file() && found.len() <= MAX_BYTES {
                fs::read_to_string(&path)
            } else {
                Err(io::Error::other("it is not a file of at most 1 MiB"))
            }
        };
        let former = match path.metadata().and_then(read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            text => Some(text.context("read", &path)?),
        };
        Ok(Self { path, edited: former.clone(), former })
    }

    /// The settings with the edit, if there was one.
    pub(super) fn text(&self) -> &str {
        self.edited.as_deref().unwrap_or_default()
    }

    /// Gives the settings exactly the hooks that run `commands`, or none of retake's. Nothing is
    /// written yet.
    pub(super) fn edit(&mut self, agent: Agent, commands: Option<&Commands>) -> Result<()> {
        if commands.is_none() && self.text().trim().is_empty() {
            return Ok(());
        }
        let before = self.edited.as_deref().unwrap_or("{}\n");
        self.edited = settings::edit(before, agent, commands).map_err(|problem| {
            let message = format!("{} cannot be edited: {}", text::path(&self.path), problem.what);
            invalid(message, problem.hint)
        })?;
        Ok(())
    }

    pub(super) fn is_changed(&self) -> bool {
        self.edited != self.former
    }

    pub(super) fn save(&self) -> Result<()> {
        if self.is_changed() { self.write(self.edited.as_deref()) } else { Ok(()) }
    }

    /// Takes back [`Self::save`].
    pub(super) fn restore(&self) -> Result<()> {
        if self.is_changed() { self.write(self.former.as_deref()) } else { Ok(()) }
    }

    /// Replaces or removes the file at once. A symlink stays one, and the mode and owner stay too.
    fn write(&self, text: Option<&str>) -> Result<()> {
        let path = self.path.canonicalize().unwrap_or(self.path.clone());
        let directory = path.parent().unwrap_or(Path::new("."));
        let Some(text) = text.or(self.path.is_symlink().then_some("{}\n")) else {
            fs::remove_file(&path).context("remove", &path)?;
            if self.path.parent().is_some_and(Path::is_symlink) {
                return Ok(());
            }
            return match fs::remove_dir(directory) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
                removed => removed.context("remove", directory),
            };
        };
        let write = || -> io::Result<()> {
            fs::create_dir_all(directory)?;
            let mut new = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(directory)?;
            if let Ok(old) = path.metadata() {
                if old.uid() != new.as_file().metadata()?.uid() {
                    fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
                }
                new.as_file().set_permissions(old.permissions())?;
            }
            new.write_all(text.as_bytes())?;
            new.as_file().sync_all()?;
            Ok(new.persist(&path).map(drop)?)
        };
        write().context("write", &path)
    }
}
