//! Taking a volume or a container from one state to another.
//!
//! A container is replaced by a new one, and the old one stays until the whole operation stands.
//! Whatever uses a volume is stopped while that is written.

use std::{
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use retake_sandbox_core::{
    Committed, Difference, Error, ErrorKind, Goal, Prefer, Prepared, Result, SavedState, Side,
    Transition, text,
};
use retake_tree_store::{Snapshot, write_note};
use serde::{Deserialize, Serialize};

use crate::{
    absence::involves_absence,
    capture::{mounts_in, places},
    container::{Container, Mount, Run, volume_names},
    description::{Description, is_absent},
    differences,
    engine::{items, json, string},
    merge::{judge_container, merge},
    settle::Note,
    site::{Site, is_volume},
    spec::Spec,
};

/// How long a new original must keep running.
const TRIAL_RUN: Duration = Duration::from_millis(300);

/// A prepared transition, as the journal keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    pub(crate) side: Side,
    pub(crate) from: SavedState,
    pub(crate) to: SavedState,
    pub(crate) is_restore: bool,
    pub(crate) is_needed: bool,
    pub(crate) disconnect: bool,
    /// What the container's bind mounts into the plan's directories led to beforehand.
    pub(crate) sources: Vec<Option<(u64, u64)>>,
}

impl Site<'_> {
    /// The container of one side unless that is a volume, and its mounts.
    fn subject(&self, side: Side, tree: &Snapshot) -> Result<(Option<Container>, Vec<Mount>)> {
        if is_volume(self.record) {
            return Ok((None, vec![Mount::whole_volume(&self.name(side))]));
        }
        let container = Container::require_named(&self.engine, &self.name(side))?;
        let mounts = mounts_in(self.store, &container, tree)?;
        Ok((Some(container), mounts))
    }

    pub(crate) fn prepare(&self, transition: &Transition) -> Result<Prepared> {
        if involves_absence(transition) {
            return self.prepare_absence(transition);
        }
        let (mut prepared, result) = merge(self.states, transition)?;
        let is_needed = prepared.diff.difference != Difference::None;
        if self.is_original(transition.side) && (is_needed || !prepared.conflicts.is_empty()) {
            self.refuse_stranger(transition)?;
        }
        if let (Some(container), mut mounts) = self.subject(transition.side, &result)? {
            mounts.retain(|mount| mount.volume.is_some());
            judge_container(self.states, transition, &places(&mounts), &mut prepared)?;
            if is_needed {
                let present = Snapshot::of_state(self.store, &transition.present)?;
                self.refuse_unreplaceable(&container)?;
                if self.is_original(transition.side) {
                    self.refuse_strange_volumes(&transition.goal, &mounts, [&present, &result])?;
                }
                let restart = if container.run == Run::Stopped { "" } else { ", so it restarts" };
                let mut sentences = format!(
                    "The container {} is replaced by a new one of the same name{restart}.",
                    container.name
                );
                if self.is_original(transition.side) {
                    let empty = self.empty_volumes(&container, &present, &mounts)?;
                    sentences =
                        format!("{sentences} {}", differences::foreseen(&container, &empty));
                }
                prepared.diff.notes.push(sentences);
            }
        }
        // Only the files change, so the result is described as the present is.
        let from = transition.present.clone();
        let mut to = from.clone();
        to.content[0] = self.put(&result)?;
        let is_restore = matches!(transition.goal, Goal::Restore(_)) && transition.paths.is_empty();
        prepared.staged = json(Staged {
            side: transition.side,
            from,
            to,
            is_restore,
            is_needed,
            disconnect: transition.disconnect,
            sources: self.sources(transition.side),
        });
        prepared.needs_conclusion = is_needed || !self.setup.redirects.is_empty();
        Ok(prepared)
    }

    /// Others refer to a container by its id, which its replacement does not have.
    pub(crate) fn refuse_unreplaceable(&self, container: &Container) -> Result<()> {
        container.refuse_auto_remove()?;
        let modes = [&container.id, &container.name].map(|name| format!("container:{name}"));
        for listed in self.engine.containers("name", &[""])? {
            let Some(other) = Container::find(&self.engine, string(&listed["Id"]))? else {
                continue;
            };
            let shares = |setting: &str| modes.iter().any(|mode| other.setting(setting) == mode);
            let is_linked = items(other.setting("Links"))
                .iter()
                .any(|link| string(link).starts_with(&format!("/{}:", container.name)));
            if is_linked || ["NetworkMode", "PidMode", "IpcMode"].into_iter().any(shares) {
                let message = format!(
                    "the container {} is tied to {}, by a link or a namespace, and replacing that would break it",
                    other.name, container.name
                );
                return Err(Error::new(ErrorKind::Unsupported, message)
                    .with_hint("Remove that container, and make it again afterwards."));
            }
        }
        Ok(())
    }

    /// An original that was made anew may have volumes which the goal's states do not know.
    fn refuse_strange_volumes(
        &self,
        goal: &Goal,
        mounts: &[Mount],
        trees: [&Snapshot; 2],
    ) -> Result<()> {
        let states = match goal {
            Goal::Restore(target) => vec![target],
            Goal::Merge { base, incoming, .. } => vec![base, incoming],
        };
        let descriptions: Vec<Description> =
            states.into_iter().map(|state| self.description_of(state)).collect::<Result<_>>()?;
        for mount in mounts {
            let name = volume_names([mount]).concat();
            if descriptions.iter().all(|description| description.mounts.contains(mount)) {
                continue;
            }
            if !items(&self.record.data["volumes"]).iter().any(|known| *known == name)
                && self.differs(trees, &mount.place)?
            {
                let message = format!(
                    "{} has the volume {name} at /{} now, which this plan does not cover",
                    self.setup.original,
                    text::path(&mount.place)
                );
                let hint = if self.record.in_place {
                    "Name the other paths after `--`. Or make a checkpoint, remove the container and \
                     try again: it comes back with the volumes that it had, and this one keeps its files."
                } else {
                    "Name the other paths after `--`, or make a new plan."
                };
                return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
            }
        }
        Ok(())
    }

    pub(crate) fn commit(&self, staged: &Staged) -> Result<Committed> {
        let (engine, is_original) = (&self.engine, self.is_original(staged.side));
        let mut committed = Committed::from(staged.to.clone());
        committed.state.data["written"] = true.into();
        if !staged.is_needed {
            return Ok(committed);
        }
        if is_absent(&staged.from) || is_absent(&staged.to) {
            return self.commit_absence(staged);
        }
        let (from, mut to) = (
            Snapshot::of_state(self.store, &staged.from)?,
            Snapshot::of_state(self.store, &staged.to)?,
        );
        let (old, mounts) = self.subject(staged.side, &from)?;
        if is_original {
            self.container_as_saved(&staged.from)?;
        }
        let (volumes, others) =
            self.claim_volumes(&mounts, old.as_ref(), [&from, &to], staged.disconnect)?;
        let stopped = others
            .iter()
            .chain(&old)
            .map(|container| (container.id.clone(), container.run))
            .collect();
        let mut note = Note {
            replaced: old.as_ref().map(|old| (old.name.clone(), old.id.clone())),
            stopped,
            mounts,
            volumes,
            ..Note::default()
        };
        if let Some(old) = &old {
            note.made.image = self.stand_in_name(old, is_original)?;
        }
        write_note(&self.note_path(), &note)?;
        let mut new = None;
        if let Some(old) = &old {
            let stand_in = note.made.image.as_deref();
            if let Some(image) = stand_in {
                self.import_stand_in(image, old, &to)?;
            }
            let empty = self.empty_volumes(old, &from, &note.mounts)?;
            let spec = Spec::replacing(self, old, &empty, stand_in)?;
            new = Some(spec.create(self, &self.spare_name("new"))?);
        }
        others.iter().try_for_each(|other| other.stop(engine, true))?;
        old.iter().try_for_each(|old| old.stop(engine, is_original))?;

        let found = match &old {
            Some(old) if old.run == Run::Stopped && !is_original => from.clone(),
            Some(old) => self.read_container(old, &self.image_tree_if_any(old.image())?)?,
            None => self
                .with_volume(&(self.name(staged.side), PathBuf::new()), |stand, place| {
                    self.read_volume(stand, place)
                })?,
        };
        let batch = self.store.batch()?;
        if self.differs([&from, &found], Path::new(""))? {
            let mut present = staged.from.clone();
            present.content[0] = self.put(&found)?;
            let goal = match staged.is_restore {
                true => Goal::Restore(staged.to.clone()),
                false => Goal::Merge {
                    base: staged.from.clone(),
                    incoming: staged.to.clone(),
                    prefer: Some(Prefer::Sandbox),
                },
            };
            to = merge(self.states, &Transition::new(staged.side, present.clone(), goal))?.1;
            committed.state.content[0] = self.put(&to)?;
            committed.replaced = Some(present);
        }
        note.trees = Some([found.put(&batch)?, to.put(&batch)?]);
        batch.commit()?;
        new.iter().try_for_each(|new| self.write_root(new, &note.mounts, &to))?;
        write_note(&self.note_path(), &note)?;
        note.volumes
            .iter()
            .try_for_each(|volume| self.write_volume(volume, &note.mounts, [&found, &to], true))?;
        if let Some((old, new)) = old.zip(new) {
            engine.rename(&old.id, &self.spare_name("old"))?;
            engine.rename(&new.id, &old.name)?;
            let id = new.id.clone();
            self.start(Container { name: old.name.clone(), ..new }, old.run, is_original)?;
            if is_original {
                committed.notes.extend(differences::found(&old, &Container::require(engine, &id)?));
            }
        }
        note.is_written = true;
        write_note(&self.note_path(), &note).map(|()| committed)
    }

    /// The volumes that may be written, and the other containers to stop for that. One that does
    /// not change is left to those who are using it.
    pub(crate) fn claim_volumes(
        &self,
        mounts: &[Mount],
        own: Option<&Container>,
        trees: [&Snapshot; 2],
        disconnect: bool,
    ) -> Result<(Vec<Mount>, Vec<Container>)> {
        let (mut volumes, mut others) = (Vec::new(), Vec::<Container>::new());
        for mount in mounts.iter().filter(|mount| mount.volume.is_some()) {
            let mut users = Container::using(&self.engine, &volume_names([mount]))?;
            users.retain(|user| own.is_none_or(|own| own.id != user.id));
            if !users.is_empty() && !self.differs(trees, &mount.place)? {
                continue;
            }
            if !users.is_empty() && !disconnect {
                let names: Vec<&str> = users.iter().map(|user| user.name.as_str()).collect();
                return Err(Error::new(
                    ErrorKind::Busy,
                    format!(
                        "the volume {} is in use by {}",
                        volume_names([mount]).concat(),
                        names.join(", ")
                    ),
                )
                .with_hint(
                    "Stop that, or have it stopped and started again with `--disconnect`.",
                ));
            }
            users.iter().try_for_each(Container::refuse_auto_remove)?;
            users.retain(|user| others.iter().all(|other| other.id != user.id));
            others.extend(users);
            volumes.push(mount.clone());
        }
        Ok((volumes, others))
    }

    fn start(&self, container: Container, run: Run, is_original: bool) -> Result<()> {
        container.resume(&self.engine, run)?;
        if !is_original || run != Run::Running {
            return Ok(());
        }
        thread::sleep(TRIAL_RUN);
        let details = Container::require(&self.engine, &container.id)?.details;
        if details["State"]["Status"] == "running" && details["RestartCount"] == 0 {
            return Ok(());
        }
        let message = format!(
            "the new container {} ended at once, with code {}",
            container.name, details["State"]["ExitCode"]
        );
        Err(Error::new(ErrorKind::Io, message)
            .with_hint("Find out why with `retake plan exec`, and mend it there."))
    }
}
