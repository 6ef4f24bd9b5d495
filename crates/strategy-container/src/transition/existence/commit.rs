//! Making an original that is gone, with whatever else it needs, or removing one.

use std::path::Path;

use retake_sandbox_core::{Committed, Error, ErrorKind, Result, text};
use retake_store::{GcRoots, Snapshot};

use super::volumes::surplus_volumes;
use crate::{
    archive::write::FileTimes,
    context::{
        ContainerContext, is_volume,
        progress::{Created, Progress, ReplacedContainer, StoppedContainer, WrittenTrees},
    },
    engine::{
        container::{Container, Mount, RunState, volume_names},
        json::pick,
    },
    state::description::{Description, mark_absent, with_files},
    transition::{checks::Claim, differences, staged::Staged},
    write::spec::ContainerSpec,
};

impl ContainerContext<'_> {
    pub(crate) fn commit_absence(&self, staged: &Staged) -> Result<Committed> {
        let engine = &self.engine;
        let present = self.description_of(&staged.from)?;
        let wanted = self.description_of(&staged.to)?;
        let from = Snapshot::of_state(self.store, &staged.from)?;
        let to = Snapshot::of_state(self.store, &staged.to)?;
        let old = self.container_as_saved(&staged.from)?;
        let template = wanted.existing_container(&staged.to);

        let created = self.list_missing(&wanted, template.as_ref())?;
        let is_created =
            |mount: &Mount| created.volumes.iter().any(|name| mount.volume_name() == Some(name));
        let (created_volumes, kept_volumes): (Vec<Mount>, Vec<Mount>) =
            wanted.mounts.iter().filter(|mount| wanted.has(mount)).cloned().partition(is_created);
        let Claim { volumes, other_users } =
            self.claim_volumes(&kept_volumes, old.as_ref(), &from, &to, staged.disconnect)?;
        let mut progress = Progress {
            replaced: old.as_ref().map(ReplacedContainer::of),
            stopped: other_users.iter().chain(&old).map(StoppedContainer::of).collect(),
            mounts: wanted.mounts.clone(),
            volumes,
            created,
            ..Progress::default()
        };
        self.save_progress(&progress)?;

        let mut committed = Committed::from(staged.to.clone());
        for container in other_users.iter().chain(&old) {
            container.stop(engine, true)?;
        }
        // Files may have changed between the saving of `from` and the stop.
        let mut stopped = from.clone();
        if let Some(old) = &old {
            stopped = self.read_container(old, &self.image_tree_if_any(old.image())?)?;
            if self.differs(&from, &stopped, Path::new(""))? {
                committed.replaced = Some(with_files(&staged.from, self.put_durably(&stopped)?));
            }
        }
        committed.notes.extend(self.create_missing(&wanted, &progress.created)?);

        // A volume may hold what `from` lacks: one that the container did not have last, or one
        // that was just made over a directory or a share.
        let found = self.read_volumes(&wanted)?;
        let written: Vec<Mount> = progress.volumes.iter().cloned().chain(created_volumes).collect();
        for mount in &written {
            if !self.is_empty(&found, mount)?
                && self.differs(&stopped, &found, &mount.destination)?
            {
                self.keep_found(&mut committed, &wanted, &found, mount)?;
                break;
            }
        }
        // No checkpoint has this very tree, and taking the write back needs it.
        let found_id = self.put_durably(&found)?;
        GcRoots::of(self.record).set("found", found_id)?;
        progress.trees = Some(WrittenTrees { found: found_id, written: self.put_durably(&to)? });
        progress.surplus = surplus_volumes(&present, &wanted, &staged.to);
        progress.last_seen = Some(self.put_durably(&stopped)?);
        self.save_progress(&progress)?;
        for mount in &written {
            self.write_volume(mount, &progress.mounts, &found, &to, FileTimes::Now)?;
        }

        if let Some(old) = &old {
            engine.rename(&old.id, &self.temporary_name("old"))?;
        }
        if let Some(template) = &template {
            committed.notes.extend(self.make_again(template, &to, &mut progress)?);
        }
        progress.is_written = true;
        self.save_progress(&progress)?;
        Ok(committed)
    }

    /// Hands back what the volumes hold as the replaced state, so that it gets a checkpoint.
    fn keep_found(
        &self,
        committed: &mut Committed,
        wanted: &Description,
        found: &Snapshot,
        mount: &Mount,
    ) -> Result<()> {
        // A commit can hand back only one replaced state.
        if committed.replaced.is_some() {
            let volume = mount.volume_name().unwrap_or_default();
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

    /// What has to be made. It is listed first, so that it can be removed again if the write is cut
    /// short.
    fn list_missing(&self, wanted: &Description, template: Option<&Container>) -> Result<Created> {
        let mut missing = Created::default();
        for name in wanted.volumes.keys() {
            if !self.engine.has_volume(name)? {
                missing.volumes.push(name.clone());
            }
        }
        let Some(template) = template else { return Ok(missing) };
        for name in wanted.networks.keys() {
            if self.engine.find_network(name)?.is_none() {
                missing.networks.push(name.clone());
            }
        }
        missing.image = self.stand_in_name(template, true)?;
        missing.has_container = true;
        Ok(missing)
    }

    /// Makes the missing volumes and networks, and returns sentences for the user.
    fn create_missing(&self, wanted: &Description, missing: &Created) -> Result<Vec<String>> {
        let engine = &self.engine;
        let mut sentences = Vec::new();
        for (name, volume) in
            wanted.volumes.iter().filter(|(name, _)| missing.volumes.contains(name))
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
            wanted.networks.iter().filter(|(name, _)| missing.networks.contains(name))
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

    /// Makes a container like `template`, whose volumes are written already, and names what
    /// differs.
    fn make_again(
        &self,
        template: &Container,
        tree: &Snapshot,
        progress: &mut Progress,
    ) -> Result<Option<String>> {
        let stand_in = progress.created.image.as_deref();
        if let Some(image) = stand_in {
            self.import_stand_in(image, template, tree)?;
        }
        let empty = self.empty_volumes(template, tree, &progress.mounts)?;
        let new = ContainerSpec::replacing(self, template, &empty, stand_in)?
            .create(self, &self.temporary_name("new"))?;
        progress.created.container = Some(new.id.clone());
        self.save_progress(progress)?;
        self.write_root(&new, &progress.mounts, tree)?;
        self.engine.rename(&new.id, &template.name)?;
        // The container is there again even if it ends at once, as when what it needs is gone too.
        let new = Container { name: template.name.clone(), ..new };
        let run_state = if self.is_part() { RunState::Stopped } else { template.run_state };
        new.resume(&self.engine, run_state)?;
        let new = Container::require(&self.engine, &new.id)?;
        self.set_last_known(self.describe_container(&new, tree)?.save(self.store)?)?;
        let mut sentences = Vec::from_iter(differences::observed(template, &new));
        if run_state != RunState::Stopped && new.run_state == RunState::Stopped {
            sentences.push(format!("It ended at once: see `docker logs {}`.", new.name));
        }
        Ok(if sentences.is_empty() { None } else { Some(sentences.join(" ")) })
    }
}
