//! Taking back a write, however far it has got.

use std::path::Path;

use retake_sandbox_core::{Goal, Prefer, Result, SavedState, Side, Transition};
use retake_store::{Batch, Links, Snapshot, tree::Node};

use super::merge::{merge, merge_with};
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
            self.carry_edits_over(&progress, replaced)?;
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

    /// Gives the replaced container what was written to the new one's own files since the write.
    fn carry_edits_over(&self, progress: &Progress, replaced: &ReplacedContainer) -> Result<()> {
        let Some(trees) = progress.trees.as_ref().filter(|_| progress.is_written) else {
            return Ok(());
        };
        let old = Container::find(&self.engine, &replaced.id)?;
        let old = old.filter(|old| old.name == self.temporary_name("old"));
        let Some((old, new)) = old.zip(Container::find_named(&self.engine, &replaced.name)?) else {
            return Ok(());
        };
        new.stop(&self.engine, new.name == self.setup.original)?;
        let read = |it: &Container| self.read_container(it, &self.image_tree_if_any(it.image())?);
        let (present, written) = (read(&new)?, Snapshot::load(self.store, trees.written)?);
        if !self.differs(&written, &present, Path::new(""))? {
            return Ok(());
        }
        let batch = self.store.batch()?;
        let before = Snapshot::load(self.store, trees.found)?.save(&batch, Vec::new())?;
        let restored = self.take_back(&present, written.save(&batch, Vec::new())?, before)?;
        self.rewrite_root(&old, &progress.mounts, &read(&old)?, &restored, FileTimes::Now)
    }

    /// `present`, without the write that led from `before` to `written`.
    ///
    /// A clash goes back to `before` where a program has been started on what was written, since that
    /// may be its doing. Of a stack, only database servers are started before the write stands.
    fn take_back(
        &self,
        present: &Snapshot,
        written: SavedState,
        before: SavedState,
    ) -> Result<Snapshot> {
        let prefer = if self.is_part() { Prefer::Original } else { Prefer::Sandbox };
        let goal = Goal::Merge { base: written, incoming: before, prefer: Some(prefer) };
        let present = present.save(&self.store.batch()?, Vec::new())?;
        let transition = Transition::new(Side::Sandbox, present, goal);
        Ok(merge_with(self.states, &transition, Some(Prefer::Sandbox))?.result)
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
        let restored = match self.save_directory(&batch, written, &mount.destination)? {
            Some(written) if progress.is_written => self.take_back(&present, written, before)?,
            // What a half-made write has left cannot be told from a later edit.
            _ => {
                let present = present.save(&batch, Vec::new())?;
                merge(self.states, &Transition::new(Side::Sandbox, present, Goal::Restore(before)))?
                    .result
            }
        };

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
