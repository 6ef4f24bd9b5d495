//! Reading and replacing the file of an agent's settings.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use retake::Result;
use retake_sandbox_core::{IoContext, text};

use super::{agent::Agent, command::HookCommands, settings};
use crate::error::invalid_input;

const MAX_BYTES: u64 = 1 << 20;
const EMPTY_SETTINGS: &str = "{}\n";

/// A settings file, which is edited in memory and then saved.
pub(crate) struct SettingsFile {
    pub(crate) path: PathBuf,
    /// What was read. `None` stands for no file.
    former: Option<String>,
    /// What is to be written. `None` stands for no file.
    edited: Option<String>,
}

impl SettingsFile {
    pub(crate) fn read(path: PathBuf) -> Result<Self> {
        let former = match read_small_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            text => Some(text.context("read", &path)?),
        };
        Ok(Self { path, edited: former.clone(), former })
    }

    /// The settings with the edit, if there was one.
    pub(crate) fn text(&self) -> &str {
        self.edited.as_deref().unwrap_or_default()
    }

    /// Makes the hooks that run `commands` the only ones of retake's.
    pub(crate) fn set_hook(&mut self, agent: Agent, commands: &HookCommands) -> Result<()> {
        self.edit(agent, Some(commands))
    }

    pub(crate) fn remove_hook(&mut self, agent: Agent) -> Result<()> {
        if self.text().trim().is_empty() { Ok(()) } else { self.edit(agent, None) }
    }

    fn edit(&mut self, agent: Agent, commands: Option<&HookCommands>) -> Result<()> {
        let before = self.edited.as_deref().unwrap_or(EMPTY_SETTINGS);
        self.edited = settings::edit(before, agent, commands).map_err(|problem| {
            let message = format!("{} cannot be edited: {}", text::path(&self.path), problem.what);
            invalid_input(message, problem.hint)
        })?;
        Ok(())
    }

    pub(crate) fn is_changed(&self) -> bool {
        self.edited != self.former
    }

    pub(crate) fn save(&self) -> Result<()> {
        if self.is_changed() { self.write(self.edited.as_deref()) } else { Ok(()) }
    }

    /// Takes back [`Self::save`].
    pub(crate) fn restore(&self) -> Result<()> {
        if self.is_changed() { self.write(self.former.as_deref()) } else { Ok(()) }
    }

    /// Replaces the file with `text`, or removes it. A symlink stays one: its target is written.
    fn write(&self, text: Option<&str>) -> Result<()> {
        let target = self.path.canonicalize().unwrap_or(self.path.clone());
        let directory = target.parent().unwrap_or(Path::new("."));
        let text = match text {
            Some(text) => text,
            None if self.path.is_symlink() => EMPTY_SETTINGS,
            None => return self.remove(&target, directory),
        };
        replace_atomically(&target, text.as_bytes()).context("write", &target)
    }

    /// Removes the agent's folder too, if that is left empty and is not the target of a symlink.
    fn remove(&self, target: &Path, directory: &Path) -> Result<()> {
        fs::remove_file(target).context("remove", target)?;
        if self.path.ancestors().skip(1).take(2).any(Path::is_symlink) {
            return Ok(());
        }
        // Some agents have their hooks one level down, as in `.github/hooks`.
        let is_nested =
            !directory.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        for directory in directory.ancestors().take(1 + usize::from(is_nested)) {
            match fs::remove_dir(directory) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => break,
                removed => removed.context("remove", directory)?,
            }
        }
        Ok(())
    }
}

fn read_small_file(path: &Path) -> io::Result<String> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(io::Error::other("it is not a file of at most 1 MiB"));
    }
    fs::read_to_string(path)
}

/// Puts `bytes` at `path`. A file that is there passes on its mode and owner.
pub(crate) fn replace_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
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
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    Ok(())
}
