//! Finishing a write that stands: letting go of what it replaced, and starting what it stopped.

use bollard::query_parameters::RestartContainerOptions;
use retake_sandbox_core::{ErrorKind, Result};
use retake_store::Snapshot;

use super::staged::Staged;
use crate::{
    context::{
        ContainerContext,
        progress::{Progress, StoppedContainer},
    },
    engine::container::{Container, RunState},
    trees::{Graft, Subtree, graft},
};

impl ContainerContext<'_> {
    /// Removes the old container, and starts the others again. Returns sentences for the user.
    pub(crate) fn conclude(&self, staged: &Staged) -> Result<Vec<String>> {
        if !staged.is_needed {
            return Ok(Vec::from_iter(self.renew_bind_mounts(staged)?));
        }
        let Some(progress) = self.load_progress()? else { return Ok(Vec::new()) };
        if let Some(replaced) = &progress.replaced {
            self.engine.remove_container(&replaced.id)?;
        }
        let mut sentences = match self.resume(&progress.stopped) {
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => vec![format!("The volume is written, but {}.", error.describe())],
            Ok(()) => Vec::new(),
        };
        sentences.extend(self.remove_surplus(&progress)?);
        self.clear_progress()?;
        Ok(sentences)
    }

    /// Removes the volumes that the new state lacks. One that was used since it was saved stays.
    fn remove_surplus(&self, progress: &Progress) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        let Some(last_seen) = progress.last_seen else { return Ok(sentences) };
        let saved = Snapshot::load(self.store, last_seen)?;
        for mount in &progress.surplus {
            let Some(volume) = &mount.volume else { continue };
            let name = &volume.name;
            if !self.engine.has_volume(name)? {
                continue;
            }
            let files = self.read_mount(volume, &mount.destination)?;
            let mut grafts = vec![Graft { path: mount.destination.clone(), subtree: Some(files) }];
            // What was mounted inside it was not saved as a part of it.
            for inner in &progress.mounts {
                let path = &inner.destination;
                if *path != mount.destination && path.starts_with(&mount.destination) {
                    let subtree = self.store.lookup(saved.root, path)?.map(Subtree::without_links);
                    grafts.push(Graft { path: path.clone(), subtree });
                }
            }
            let present = graft(&self.store.batch()?, &saved, grafts)?;
            if self.differs(&saved, &present, &mount.destination)?
                || !self.engine.containers("volume", &[name])?.is_empty()
            {
                sentences.push(format!("The volume {name} stays, since it was used meanwhile."));
            } else {
                self.engine.remove_volume(name)?;
            }
        }
        Ok(sentences)
    }

    /// Restarts the container if the source of one of its bind mounts was replaced. A mount keeps
    /// to the file or directory that it was made with, and writing a directory of the plan puts
    /// new ones in their places.
    fn renew_bind_mounts(&self, staged: &Staged) -> Result<Option<String>> {
        if self.bind_sources(staged.side) == staged.bind_sources {
            return Ok(None);
        }
        let found = Container::find_named(&self.engine, &self.name(staged.side))?;
        let Some(container) = found.filter(|container| container.run_state != RunState::Stopped)
        else {
            return Ok(None);
        };
        let name = &container.name;
        match self.restart(&container, self.is_original(staged.side)) {
            Ok(()) => Ok(Some(format!(
                "The container {name} has restarted, since something that it has mounted was replaced."
            ))),
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            Err(error) => Ok(Some(format!(
                "Something that the container {name} has mounted was replaced, and {}.",
                error.describe()
            ))),
        }
    }

    /// Restarts a container, and pauses it again if it was paused.
    fn restart(&self, container: &Container, gently: bool) -> Result<()> {
        let seconds_until_kill = if gently { None } else { Some(0) };
        let options = RestartContainerOptions { t: seconds_until_kill, ..Default::default() };
        let request = self.engine.docker.restart_container(&container.id, Some(options));
        self.engine.call("restart it", request)?;
        self.resume_one(&StoppedContainer::of(container))
    }
}
