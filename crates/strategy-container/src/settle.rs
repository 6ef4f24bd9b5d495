//! Ending a write: taking it back, or letting go of what it replaced.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use bollard::query_parameters::{RemoveVolumeOptions, RestartContainerOptions};
use retake_sandbox_core::{ContentId, ErrorKind, Goal, Prefer, Result, Side, Transition};
use retake_tree_store::{Links, Snapshot, read_note, remove_tree};
use serde::{Deserialize, Serialize};

use crate::{
    capture::graft,
    container::{Container, Mount, Run},
    engine::optional,
    merge::merge,
    rewrite::Staged,
    site::{Site, stem},
    tar_in::Part,
};

/// How far a write has got. It is stored before each step, and until all is settled.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Note {
    /// The name and id of the container that is replaced.
    pub(crate) replaced: Option<(String, String)>,
    /// The containers that are stopped, that one too, and how they were.
    pub(crate) stopped: Vec<(String, Run)>,
    pub(crate) mounts: Vec<Mount>,
    /// The volumes to write, what was found once all had stopped, and what that becomes.
    pub(crate) volumes: Vec<Mount>,
    pub(crate) trees: Option<[ContentId; 2]>,
    pub(crate) is_written: bool,
    #[serde(default)]
    pub(crate) made: Made,
    /// The volumes to remove once the write stands, and the tree that has them as they were saved.
    #[serde(default)]
    pub(crate) surplus: Vec<Mount>,
    #[serde(default)]
    pub(crate) last_seen: Option<ContentId>,
}

/// What was gone, and is made by a write. Each may not exist yet.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Made {
    pub(crate) volumes: Vec<String>,
    pub(crate) networks: Vec<String>,
    pub(crate) image: Option<String>,
    /// Whether a container is among them, and its id from before it gets the original's name.
    pub(crate) has_container: bool,
    pub(crate) container: Option<String>,
}

impl Site<'_> {
    pub(crate) fn note_path(&self) -> PathBuf {
        self.record.state_dir.join("rewrite")
    }

    pub(crate) fn is_being_rewritten(&self) -> bool {
        self.note_path().exists()
    }

    pub(crate) fn spare_name(&self, role: &str) -> String {
        format!("{}-{role}", stem(self.record))
    }

    /// Mends a write that was cut short between its two renames.
    pub(crate) fn give_name_back(&self) -> Result<()> {
        match read_note::<Note>(&self.note_path())?.and_then(|note| note.replaced) {
            Some((name, id)) if Container::find_named(&self.engine, &name)?.is_none() => {
                // Someone may have removed that one too.
                optional(self.engine.rename(&id, &name)).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn undo(&self) -> Result<()> {
        let (Some(note), engine) = (read_note::<Note>(&self.note_path())?, &self.engine) else {
            return Ok(());
        };
        if let Some((name, id)) = &note.replaced {
            engine.remove(&self.spare_name("new"))?;
            // While the old one has its spare name, whatever has its own name is the new one.
            if Container::find(engine, id)?.is_some_and(|old| old.name == self.spare_name("old")) {
                Container::find(engine, name)?
                    .filter(|new| new.name == *name)
                    .map_or(Ok(()), |new| engine.remove(&new.id))?;
                engine.rename(id, name)?;
            }
        }
        self.unmake(&note.made)?;
        if let Some([found, written]) = note.trees {
            let trees = [Snapshot::load(self.store, found)?, Snapshot::load(self.store, written)?];
            for volume in &note.volumes {
                self.undo_volume(&note, volume, &trees)?;
            }
        }
        self.resume(&note.stopped)?;
        remove_tree(&self.note_path())
    }

    /// Removes what a write made, but for what others have begun to use.
    fn unmake(&self, made: &Made) -> Result<()> {
        let engine = &self.engine;
        if made.has_container {
            engine.remove(&self.spare_name("new"))?;
        }
        if let Some(id) = &made.container {
            engine.remove(id)?;
        }
        for name in &made.volumes {
            if engine.containers("volume", &[name])?.is_empty() {
                self.remove_volume(name)?;
            }
        }
        for name in &made.networks {
            if self.find_network(name)?.is_some()
                && engine.containers("network", &[name])?.is_empty()
            {
                engine.call("remove a network", engine.docker.remove_network(name))?;
            }
        }
        if let Some(image) = &made.image
            && engine.has_image(image)?
            && engine.containers("ancestor", &[image])?.is_empty()
        {
            engine.remove_image(image)?;
        }
        Ok(())
    }

    fn remove_volume(&self, name: &str) -> Result<()> {
        let request = self.engine.docker.remove_volume(name, None::<RemoveVolumeOptions>);
        optional(self.engine.call(&format!("remove the volume {name}"), request)).map(drop)
    }

    /// Removes the volumes that the state lacks. One that was used since it was saved stays.
    fn remove_surplus(&self, note: &Note) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        let Some(last_seen) = note.last_seen else { return Ok(sentences) };
        let saved = Snapshot::load(self.store, last_seen)?;
        for mount in &note.surplus {
            let Some(volume @ (name, _)) = &mount.volume else { continue };
            if !self.engine.has_volume(name)? {
                continue;
            }
            let mut parts =
                vec![(mount.place.clone(), Some(self.read_mount(volume, &mount.place)?))];
            // What was mounted inside it was not saved as a part of it.
            for inner in &note.mounts {
                if inner.place != mount.place && inner.place.starts_with(&mount.place) {
                    let node = self.store.lookup(saved.root, &inner.place)?;
                    parts.push((
                        inner.place.clone(),
                        node.map(|node| Part { node, links: Vec::new() }),
                    ));
                }
            }
            let now = graft(&self.store.batch()?, &saved, parts)?;
            if self.differs([&saved, &now], &mount.place)?
                || !self.engine.containers("volume", &[name])?.is_empty()
            {
                sentences.push(format!("The volume {name} stays, since it was used meanwhile."));
            } else {
                self.remove_volume(name)?;
            }
        }
        Ok(sentences)
    }

    fn undo_volume(
        &self,
        note: &Note,
        mount: &Mount,
        [found, written]: &[Snapshot; 2],
    ) -> Result<()> {
        let (Some(volume), batch) = (&mount.volume, self.store.batch()?) else { return Ok(()) };
        let part = |tree: &Snapshot| {
            let Some(root) =
                self.store.lookup(tree.root, &mount.place)?.and_then(|node| node.as_directory())
            else {
                return Ok(None);
            };
            let inside = |set: &Vec<PathBuf>| {
                set.iter()
                    .filter_map(|path| Some(path.strip_prefix(&mount.place).ok()?.to_owned()))
                    .collect()
            };
            Snapshot { root, links: Links::new(tree.links.groups().iter().map(inside)) }
                .save(&batch, Vec::new())
                .map(Some)
        };
        let (Some(incoming), true) = (part(found)?, self.differs([found, written], &mount.place)?)
        else {
            return Ok(());
        };
        let users = Container::using(&self.engine, &[&volume.0])?;
        users
            .iter()
            .filter(|user| note.stopped.iter().any(|(id, _)| *id == user.id))
            .try_for_each(|user| user.stop(&self.engine, true))?;
        let now = self.with_volume(volume, |stand, place| self.read_volume(stand, place))?;
        // What a half-made write has left cannot be told from a later edit.
        let goal = match part(written)?.filter(|_| note.is_written) {
            Some(base) => Goal::Merge { base, incoming, prefer: Some(Prefer::Sandbox) },
            None => Goal::Restore(incoming),
        };
        let restored = merge(
            self.states,
            &Transition::new(Side::Sandbox, now.save(&batch, Vec::new())?, goal),
        )?
        .1;
        let inner = |other: &Mount| {
            Some(Mount {
                place: other.place.strip_prefix(&mount.place).ok()?.to_owned(),
                volume: other.volume.clone(),
            })
        };
        let top = Mount { place: PathBuf::new(), volume: Some(volume.clone()) };
        self.write_volume(
            &top,
            &note.mounts.iter().filter_map(inner).collect::<Vec<_>>(),
            [&now, &restored],
            true,
        )
    }

    fn resume(&self, stopped: &[(String, Run)]) -> Result<()> {
        let resume = |(id, run): &(String, Run)| {
            Container::find(&self.engine, id)?
                .map_or(Ok(()), |container| container.resume(&self.engine, *run))
        };
        // One that fails must not keep the others stopped.
        stopped.iter().map(resume).fold(Ok(()), Result::and)
    }

    /// The device and inode of each source of a bind mount that lies in a directory of the plan.
    pub(crate) fn sources(&self, side: Side) -> Vec<Option<(u64, u64)>> {
        let paths = self
            .setup
            .redirects
            .iter()
            .map(|(from, to)| if self.is_original(side) { from } else { to });
        paths.map(|path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))).collect()
    }

    /// A mount keeps to the file or directory that it was made with, and writing a directory puts
    /// new ones in their places.
    fn renew_mounts(&self, staged: &Staged) -> Result<Vec<String>> {
        if self.sources(staged.side) == staged.sources {
            return Ok(Vec::new());
        }
        let engine = &self.engine;
        let found = Container::find_named(engine, &self.name(staged.side))?;
        let Some(container) = found.filter(|container| container.run != Run::Stopped) else {
            return Ok(Vec::new());
        };
        let options = RestartContainerOptions {
            t: (!self.is_original(staged.side)).then_some(0),
            ..Default::default()
        };
        let restarted = engine
            .call("restart it", engine.docker.restart_container(&container.id, Some(options)));
        let name = &container.name;
        Ok(vec![
            match restarted.and_then(|()| self.resume(&[(container.id.clone(), container.run)])) {
                Ok(()) => format!(
                    "The container {name} has restarted, since something that it has mounted was replaced."
                ),
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                Err(error) => format!(
                    "Something that the container {name} has mounted was replaced, and {}.",
                    error.describe()
                ),
            },
        ])
    }

    /// Removes the old container, and starts the others again.
    pub(crate) fn conclude(&self, staged: &Staged) -> Result<Vec<String>> {
        if !staged.is_needed {
            return self.renew_mounts(staged);
        }
        let Some(note) = read_note::<Note>(&self.note_path())? else { return Ok(Vec::new()) };
        note.replaced.iter().try_for_each(|(_, id)| self.engine.remove(id))?;
        let mut sentences = match self.resume(&note.stopped) {
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => vec![format!("The volume is written, but {}.", error.describe())],
            Ok(()) => Vec::new(),
        };
        sentences.extend(self.remove_surplus(&note)?);
        remove_tree(&self.note_path()).map(|()| sentences)
    }
}
