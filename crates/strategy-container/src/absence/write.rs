//! Making an original that is gone, with whatever else it needs, or removing one.

use std::path::Path;

use retake_sandbox_core::{Committed, Error, ErrorKind, Result, SavedState, text};
use retake_tree_store::{Held, Snapshot, write_note};

use super::surplus_volumes;
use crate::{
    container::{Container, Mount, Run, volume_names},
    description::{Description, is_absent, mark_absent, pick},
    differences,
    rewrite::Staged,
    settle::Note,
    site::{Site, is_volume},
    spec::Spec,
};

impl Site<'_> {
    pub(crate) fn commit_absence(&self, staged: &Staged) -> Result<Committed> {
        let engine = &self.engine;
        let (present, wanted) =
            (self.description_of(&staged.from)?, self.description_of(&staged.to)?);
        let from = Snapshot::of_state(self.store, &staged.from)?;
        let to = Snapshot::of_state(self.store, &staged.to)?;
        let old = self.container_as_saved(&staged.from)?;
        let template = wanted.container().filter(|_| !is_absent(&staged.to));

        let mut note = Note { mounts: wanted.mounts.clone(), ..Note::default() };
        self.list_missing(&wanted, template.as_ref(), &mut note)?;
        let (made, kept): (Vec<Mount>, Vec<Mount>) =
            wanted.mounts.iter().filter(|mount| wanted.has(mount)).cloned().partition(|mount| {
                note.made.volumes.iter().any(|name| mount.volume_name() == Some(name))
            });
        let (claimed, others) =
            self.claim_volumes(&kept, old.as_ref(), [&from, &to], staged.disconnect)?;
        note.volumes = claimed;
        note.stopped = others.iter().chain(&old).map(|one| (one.id.clone(), one.run)).collect();
        note.replaced = old.as_ref().map(|old| (old.name.clone(), old.id.clone()));
        write_note(&self.note_path(), &note)?;

        let mut committed = Committed::from(staged.to.clone());
        others.iter().chain(&old).try_for_each(|container| container.stop(engine, true))?;
        let mut stopped = from.clone();
        if let Some(old) = &old {
            stopped = self.read_container(old, &self.image_tree_if_any(old.image())?)?;
            if self.differs([&from, &stopped], Path::new(""))? {
                let mut state = staged.from.clone();
                state.content[0] = self.put(&stopped)?;
                committed.replaced = Some(state);
            }
        }
        committed.notes.extend(self.make_missing(&wanted, &note)?);

        // A volume may hold what `from` lacks: one that the container did not have last, or one that
        // was just made over a directory or a share.
        let found = self.read_volumes(&wanted)?;
        let written: Vec<Mount> = note.volumes.iter().cloned().chain(made).collect();
        for mount in &written {
            if !self.is_empty(&found, mount)? && self.differs([&stopped, &found], &mount.place)? {
                self.keep_found(&mut committed, &wanted, &found, mount)?;
                break;
            }
        }
        // No checkpoint has this very tree, and taking the write back needs it.
        let found_id = self.put(&found)?;
        Held::by(self.record).set("found", found_id)?;
        note.trees = Some([found_id, self.put(&to)?]);
        note.surplus = surplus_volumes(&present, &wanted, &staged.to);
        note.last_seen = Some(self.put(&stopped)?);
        write_note(&self.note_path(), &note)?;
        for mount in &written {
            self.write_volume(mount, &note.mounts, [&found, &to], true)?;
        }

        if let Some(old) = &old {
            engine.rename(&old.id, &self.spare_name("old"))?;
        }
        if let Some(template) = &template {
            committed.notes.extend(self.make_again(template, &to, &mut note)?);
        }
        note.is_written = true;
        write_note(&self.note_path(), &note)?;
        Ok(committed)
    }

    /// The original container, which must be the one that `state` has, or as absent as there.
    pub(crate) fn container_as_saved(&self, state: &SavedState) -> Result<Option<Container>> {
        if is_volume(self.record) {
            return Ok(None);
        }
        let name = &self.setup.original;
        let found = Container::find_named(&self.engine, name)?;
        let saved = self.description_of(state)?.container().filter(|_| !is_absent(state));
        if found.as_ref().map(|found| &found.id) != saved.as_ref().map(|saved| &saved.id) {
            let message = format!("the container {name} was made or removed a moment ago");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        Ok(found)
    }

    fn keep_found(
        &self,
        committed: &mut Committed,
        wanted: &Description,
        found: &Snapshot,
        mount: &Mount,
    ) -> Result<()> {
        // There is room for one more state only.
        if committed.replaced.is_some() {
            let volume = volume_names([mount]).concat();
            let message = format!("the volume {volume} holds files that no checkpoint has");
            return Err(Error::new(ErrorKind::Busy, message)
                .with_hint(format!("Run `docker stop {}`, and try again.", self.setup.original)));
        }
        let mut state = found.save(&self.store.batch()?, Vec::new())?;
        state.content.push(wanted.save(self.store)?);
        if !is_volume(self.record) {
            mark_absent(&mut state);
        }
        committed.replaced = Some(state);
        Ok(())
    }

    /// Notes what has to be made, so that it can be removed again if the write is cut short.
    fn list_missing(
        &self,
        wanted: &Description,
        template: Option<&Container>,
        note: &mut Note,
    ) -> Result<()> {
        for name in wanted.volumes.keys() {
            if !self.engine.has_volume(name)? {
                note.made.volumes.push(name.clone());
            }
        }
        let Some(template) = template else { return Ok(()) };
        for name in wanted.networks.keys() {
            if self.find_network(name)?.is_none() {
                note.made.networks.push(name.clone());
            }
        }
        note.made.image = self.stand_in_name(template, true)?;
        note.made.has_container = true;
        Ok(())
    }

    fn make_missing(&self, wanted: &Description, note: &Note) -> Result<Vec<String>> {
        let engine = &self.engine;
        let mut sentences = Vec::new();
        for (name, volume) in
            wanted.volumes.iter().filter(|(name, _)| note.made.volumes.contains(name))
        {
            let mut request = pick(volume, &["Name", "Driver", "Labels"]);
            request["DriverOpts"] = volume["Options"].clone();
            let made = engine.call(
                &format!("create the volume {name}"),
                engine.post("/volumes/create", &request),
            )?;
            if is_volume(self.record) {
                self.adopt_volume(&made)?;
            } else if !volume_names(&wanted.mounts).contains(&name.as_str()) {
                sentences.push(format!(
                    "The volume {name} is made again without its files, which the plan does not cover."
                ));
            }
        }
        for (name, network) in
            wanted.networks.iter().filter(|(name, _)| note.made.networks.contains(name))
        {
            let name = text::escape(name);
            engine.call(
                &format!("create the network {name}"),
                engine.post("/networks/create", network),
            )?;
            sentences.push(format!("The network {name} was gone too, and is made again."));
        }
        Ok(sentences)
    }

    /// Makes a container like `template`, whose volumes are written already, and names what differs.
    fn make_again(
        &self,
        template: &Container,
        tree: &Snapshot,
        note: &mut Note,
    ) -> Result<Option<String>> {
        let stand_in = note.made.image.as_deref();
        if let Some(image) = stand_in {
            self.import_stand_in(image, template, tree)?;
        }
        let empty = self.empty_volumes(template, tree, &note.mounts)?;
        let new = Spec::replacing(self, template, &empty, stand_in)?
            .create(self, &self.spare_name("new"))?;
        note.made.container = Some(new.id.clone());
        write_note(&self.note_path(), note)?;
        self.write_root(&new, &note.mounts, tree)?;
        self.engine.rename(&new.id, &template.name)?;
        // The container is there again even if it ends at once, as when what it needs is gone too.
        let new = Container { name: template.name.clone(), ..new };
        new.resume(&self.engine, template.run)?;
        let new = Container::require(&self.engine, &new.id)?;
        self.set_last_known(self.describe_container(&new, tree)?.save(self.store)?)?;
        let mut sentences = Vec::from_iter(differences::found(template, &new));
        if template.run != Run::Stopped && new.run == Run::Stopped {
            sentences.push(format!("It ended at once: see `docker logs {}`.", new.name));
        }
        Ok((!sentences.is_empty()).then(|| sentences.join(" ")))
    }
}
