//! Writing a checkpoint out as ordinary files.

use std::{
    fs,
    io::ErrorKind as IoKind,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{blocking, remove_tree};

use crate::{
    catalog::resolve,
    model::Checkpoint,
    session::{Session, require_ability},
};

impl Session {
    pub(crate) async fn export(self, checkpoint: String, directory: PathBuf) -> Result<()> {
        // A transaction must not keep the plan's other resources from being got back.
        let has_others = self.members.iter().any(|member| !member.is_transaction());
        let wanted = self.members.iter().filter(|member| !(has_others && member.is_transaction()));
        require_ability(wanted, |can| can.lasting_states, "be exported")?;
        self.require_checkpoints().await?;
        let checkpoint =
            resolve::checkpoint(&self.context.catalog, &self.plan, &checkpoint).await?;
        let _writing = self.context.store.interrupt().needs_cleanup();
        let (directory, made) = blocking(move || claim(&directory)).await?;
        let Err(error) = self.write_out(&checkpoint, &directory).await else { return Ok(()) };
        if let Err(second) = self.context.store.run(move |_| clear(&directory, made)).await {
            self.context.notice(&format!(
                "The unfinished export could not be removed: {}.",
                second.describe()
            ));
        }
        Err(error)
    }

    async fn write_out(&self, checkpoint: &Checkpoint, directory: &Path) -> Result<()> {
        for (member, saved) in self.members.iter().zip(&checkpoint.sandboxes) {
            if member.is_transaction() {
                self.context.notice(&format!(
                    "`{}` ({}) cannot be exported, and is left out.",
                    saved.name, member.record.strategy
                ));
                continue;
            }
            let mut target = directory.to_owned();
            if self.members.len() > 1 {
                target.push(&saved.name);
                let path = target.clone();
                blocking(move || fs::create_dir(&path).context("create directory", &path)).await?;
            }
            member.sandbox.export(&saved.state, &target).await?;
        }
        Ok(())
    }
}

/// Makes sure that `directory` exists and is empty. Returns its real path, and whether it
/// had to be made.
fn claim(directory: &Path) -> Result<(PathBuf, bool)> {
    let made = match fs::read_dir(directory).map(|mut entries| entries.next().is_none()) {
        Ok(true) => false,
        Err(error) if error.kind() == IoKind::NotFound => {
            fs::create_dir_all(directory).context("create directory", directory)?;
            true
        }
        Err(error) if error.kind() != IoKind::NotADirectory => {
            return Err(Error::io("read", directory, error));
        }
        _ => {
            let message = format!("{} is not an empty directory", text::path(directory));
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_path(directory)
                .with_hint("An export overwrites nothing. Name a new directory."));
        }
    };
    Ok((directory.canonicalize().context("resolve", directory)?, made))
}

fn clear(directory: &Path, made: bool) -> Result<()> {
    if made {
        return remove_tree(directory);
    }
    let mut entries = fs::read_dir(directory).context("read", directory)?;
    entries.try_for_each(|entry| remove_tree(&entry.context("read", directory)?.path()))
}
