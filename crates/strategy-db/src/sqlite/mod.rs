//! SQLite, and its `snapshot` strategy.

mod compare;
mod connection;
mod held;
mod image;
mod merge;
mod rows;
mod schema;
mod statements;
mod write;

use std::{os::unix::fs::symlink, path::Path};

use connection::{Attempt, open, open_saved};
use image::{Copies, Image};
use retake_confine::COVER_PREFIX;
use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Location, Mount, ResourceType, Result, Rows, SandboxRecord,
    SandboxRequest, SandboxStrategy, SavedState, Side, Value, text,
};
use retake_tree_store::{
    create_durable_directory, database::sidecars, is_directory, read_note, sys,
};
use statements::Session;

use crate::{
    cancel::Caller,
    report::Report,
    script::{self, Setting},
    strategy::{Merge, Planned, Site, Staged, Strategy},
};

const SETTINGS: &str =
    "its journal mode, page size and ANALYZE statistics: an apply does not bring them over";

pub(crate) struct Sqlite;

fn path_of(record: &SandboxRecord, side: Side) -> Result<&Path> {
    let location =
        if side == Side::Original { &record.resource.location } else { &record.location };
    require_path(location)
}

fn require_path(location: &Location) -> Result<&Path> {
    location
        .as_path()
        .ok_or_else(|| Error::new(ErrorKind::InvalidInput, format!("`{location}` is not a path")))
}

/// Whether the sandbox is in a directory of its own, and not in another sandbox or in place.
fn stands_alone(record: &SandboxRecord) -> bool {
    record.location.as_path().is_some_and(|path| path.starts_with(&record.state_dir))
}

impl Sqlite {
    /// Saves the original, and fails if it is not a sound database. A backup copies damaged
    /// pages without noticing.
    fn save_sound(&self, site: &Site) -> Result<SavedState> {
        let (state, path) =
            (self.save(site, Side::Original)?, path_of(&site.record, Side::Original)?);
        let check = || -> Attempt<()> {
            if !matches!(Image::of(&site.store, &state)?, Image::Database(_)) {
                return Ok(open(path)?.execute_batch("PRAGMA schema_version")?);
            }
            let copy = Copies::new(&site.store, [&state])?;
            let db = open_saved(&copy.paths[0])?;
            db.execute_batch("PRAGMA ignore_check_constraints = ON")?;
            match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
                verdict if verdict == "ok" => Ok(()),
                verdict => Err(rusqlite::Error::SqliteFailure(
                    rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT),
                    Some(verdict),
                )
                .into()),
            }
        };
        match check() {
            // It needs something of its application's, which says nothing against it.
            Err(fault) if fault.obstacle().is_some() && !fault.is_corruption() => Ok(state),
            checked => checked.map(|()| state).map_err(|fault| fault.at(path)),
        }
    }
}

impl Strategy for Sqlite {
    fn names(&self) -> (ResourceType, SandboxStrategy) {
        (ResourceType::Sqlite, SandboxStrategy::Snapshot)
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let path = require_path(&request.resource.location)?;
        open(path)
            .and_then(|db| Ok(db.execute_batch("SELECT 1 FROM sqlite_schema")?))
            .map_err(|fault| fault.at(path))
    }

    fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let original = require_path(&request.resource.location)?;
        let path = match request.place_of(original).filter(|place| place != original) {
            _ if request.in_place => original.to_owned(),
            Some(place) => place,
            None => request.state_dir.join("tree").join(original.file_name().unwrap_or_default()),
        };
        let mut record =
            SandboxRecord::new(request, SandboxStrategy::Snapshot, Location::Path(path));
        record.not_covered.extend((!request.in_place).then(|| SETTINGS.to_owned()));
        Ok(record)
    }

    fn create(&self, site: &Site, from: Option<&SavedState>) -> Result<SavedState> {
        let (record, path) = (&site.record, path_of(&site.record, Side::Sandbox)?);
        let state = from.map_or_else(|| self.save_sound(site), |from| Ok(from.clone()))?;
        if stands_alone(record) {
            create_durable_directory(&record.state_dir.join("tree"))?;
            for (link, target) in
                links(record).iter().zip([path.to_owned()].into_iter().chain(sidecars(path)))
            {
                symlink(target, link).context("create symlink", link)?;
            }
        }
        if !record.in_place {
            image::place(&site.store, path, &state, sys::random()?)?;
        }
        Ok(state)
    }

    fn destroy(&self, _: &Site) -> Result<()> {
        Ok(())
    }

    /// That the file is missing is a state like any other, which a rollback mends.
    fn exists(&self, site: &Site) -> Result<bool> {
        Ok(!stands_alone(&site.record) || is_directory(&site.record.state_dir.join("tree"))?)
    }

    /// A bind mount of the file would leave its log and journal beside the original.
    fn mounts(&self, site: &Site) -> Result<Vec<Mount>> {
        if !stands_alone(&site.record) {
            return Ok(Vec::new());
        }
        let original = path_of(&site.record, Side::Original)?;
        let targets = [original.to_owned()].into_iter().chain(sidecars(original));
        Ok(links(&site.record)
            .into_iter()
            .zip(targets)
            .map(|(link, target)| Mount::Link { link, target })
            .collect())
    }

    fn save(&self, site: &Site, side: Side) -> Result<SavedState> {
        let path = path_of(&site.record, side)?;
        image::save(&site.store, path).map_err(|fault| fault.at(path))
    }

    fn compare(&self, site: &Site, states: [&SavedState; 2]) -> Result<Report> {
        compare::compare(&site.store, states)
    }

    fn plan(&self, site: &Site, merge: &Merge) -> Result<Planned> {
        write::plan(site, merge)
    }

    fn write(&self, site: &Site, staged: &Staged) -> Result<Vec<String>> {
        let path = path_of(&site.record, staged.side)?;
        write::write(site, path, staged).map_err(|fault| fault.at(path))?;
        Ok(Vec::new())
    }

    fn was_written(&self, site: &Site, staged: &Staged) -> Result<bool> {
        image::remove(&image::temporary_path(path_of(&site.record, staged.side)?, staged.tag))?;
        Ok(read_note(&staged.marker(site))? == Some(staged.tag))
    }

    fn sql(
        &self,
        site: &Site,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>> {
        let path = path_of(&site.record, Side::Sandbox)?;
        if image::find(path)?.is_none() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{} was removed", text::path(path)),
            )
            .with_hint("Roll back to a checkpoint that has it."));
        }
        let session = open(path)
            .and_then(|db| Session::new(db, Setting::Alone))
            .map_err(|fault| fault.at(path))?;
        let handle = session.db.get_interrupt_handle();
        let results = caller.serve(|| handle.interrupt(), || session.run(script, parameters))?;
        if session.db.is_autocommit() { Ok(results) } else { Err(script::left_open()) }
    }

    fn export(&self, site: &Site, state: &SavedState, directory: &Path) -> Result<()> {
        let name = path_of(&site.record, Side::Original)?.file_name().unwrap_or_default();
        image::place(&site.store, &directory.join(name), state, sys::random()?)
    }
}

/// The symlinks that stand in for the original and for each of its sidecar files.
fn links(record: &SandboxRecord) -> Vec<std::path::PathBuf> {
    let main = record.state_dir.join(format!("{COVER_PREFIX}{}", record.plan_id));
    [main].into_iter().chain(sidecars(&record.state_dir.join("link"))).collect()
}
