//! Taking back a write, however far it has got.

use std::path::Path;

use retake_sandbox_core::{Goal, Prefer, Result, SavedState, Side, Transition};
use retake_store::{Batch, Links, Snapshot, tree::Node};

use super::merge::merge;
use crate::{
    archive::write::FileTimes,
    context::{
        ContainerContext,
        progress::{Created, Progress, ReplacedContainer},
    },
    engine::container::{Container, Mount},
    trees::links_within,
};

impl ContainerContext<'_> {
    pub(crate) fn undo(&self) -> Result<()> {
        let Some(progress) = self.load_progress()? else { return Ok(()) };
        if let Some(replaced) = &progress.replaced {
            self.bring_back(replaced)?;
        }
        self.remove_created(&progress.created)?;
        if let Some(trees) = &progress.trees {
            let found = Snapshot::load(self.store, trees.found)?;
            let written = Snapshot::load(self.store, trees.written)?;
            for volume in &progress.volumes {
                self.undo_volume(&progress, volume, &found, &written)?;
            }
        }
        self.resume(&progress.stopped)?;
        self.clear_progress()
    }

    /// Removes the new container, and gives the replaced one its name again.
    fn bring_back(&self, replaced: &ReplacedContainer) -> Result<()> {
        let engine = &self.engine;
        engine.remove_container(&self.temporary_name("new"))?;
        // While the old one has its temporary name, whatever has its own name is the new one.
        let old = Container::find(engine, &replaced.id)?;
        if old.is_some_and(|old| old.name == self.temporary_name("old")) {
            if let Some(new) = Container::find_named(engine, &replaced.name)? {
                engine.remove_container(&new.id)?;
            }
            engine.rename(&replaced.id, &replaced.name)?;
        }
        Ok(())
    }

    /// Removes what a write made, but for what others have begun to use.
    fn remove_created(&self, created: &Created) -> Result<()> {
        let engine = &self.engine;
        if created.has_container {
            engine.remove_container(&self.temporary_name("new"))?;
        }
        if let Some(id) = &created.container {
            engine.remove_container(id)?;
        }
        for name in &created.volumes {
            if engine.containers("volume", &[name])?.is_empty() {
                self.engine.remove_volume(name)?;
            }
        }
        for name in &created.networks {
            if self.engine.find_network(name)?.is_some()
                && engine.containers("network", &[name])?.is_empty()
            {
                engine.remove_network(name)?;
            }
        }
        if let Some(image) = &created.image
            && engine.has_image(image)?
            && engine.containers("ancestor", &[image])?.is_empty()
        {
            engine.remove_image(image)?;
        }
        Ok(())
    }

    /// Takes one volume from `written` back to `found`. If the write was finished, later edits are
    /// kept.
    fn undo_volume(
        &self,
        progress: &Progress,
        mount: &Mount,
        found: &Snapshot,
        written: &Snapshot,
    ) -> Result<()> {
        let batch = self.store.batch()?;
        let Some(volume) = &mount.volume else { return Ok(()) };
        let Some(before) = self.save_directory(&batch, found, &mount.destination)? else {
            return Ok(());
        };
        if !self.differs(found, written, &mount.destination)? {
            return Ok(());
        }
        for user in Container::using(&self.engine, &[&volume.name])? {
            if progress.stopped.iter().any(|stopped| stopped.id == user.id) {
                user.stop(&self.engine, true)?;
            }
        }
        let present = self.with_volume(volume, |helper, path| self.read_volume(helper, path))?;
        let goal = match self.save_directory(&batch, written, &mount.destination)? {
            Some(base) if progress.is_written => {
                Goal::Merge { base, incoming: before, prefer: Some(Prefer::Sandbox) }
            }
            // What a half-made write has left cannot be told from a later edit.
            _ => Goal::Restore(before),
        };
        let transition = Transition::new(Side::Sandbox, present.save(&batch, Vec::new())?, goal);
        let restored = merge(self.states, &transition)?.result;

        // These trees have the volume as their root, so the mounts must be relative to it too.
        let relative = |other: &Mount| {
            let destination = other.destination.strip_prefix(&mount.destination).ok()?.to_owned();
            Some(Mount { destination, volume: other.volume.clone() })
        };
        let mounts: Vec<Mount> = progress.mounts.iter().filter_map(relative).collect();
        let top = Mount { destination: "".into(), volume: Some(volume.clone()) };
        self.write_volume(&top, &mounts, &present, &restored, FileTimes::Now)
    }

    /// Saves the directory at `path` in `tree` as a state of its own, if there is one.
    fn save_directory(
        &self,
        batch: &Batch,
        tree: &Snapshot,
        path: &Path,
    ) -> Result<Option<SavedState>> {
        let Some(Node::Directory(root)) = self.store.lookup(tree.root, path)? else {
            return Ok(None);
        };
        let links = Links::new(tree.links.groups().iter().map(|set| links_within(set, path)));
        Snapshot { root, links }.save(batch, Vec::new()).map(Some)
    }
}
