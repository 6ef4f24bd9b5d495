//! SQLite, and its `snapshot` strategy.

mod btree;
mod changed_pages;
mod compare;
mod connection;
mod error;
mod evidence;
mod image;
mod merge;
mod new_original;
mod pages;
mod restore;
mod row_text;
mod rows;
mod schema;
mod scratch;
mod shape;
mod statements;
mod transaction;
mod virtual_file;
mod write;

use std::{
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use connection::{open, open_saved};
use error::SqliteResult;
use image::Image;
use retake_confine::COVER_PREFIX;
use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Location, Mount, NewOriginal, Resource, ResourceType, Result,
    Rows, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, Side, Value, text,
};
use retake_store::{Store, create_durable_directory, database::sidecars, random, read_note};
use retake_tree_store::is_directory;
use scratch::ScratchCopy;
use statements::Session;

use crate::{
    cancel::Caller,
    context::DatabaseContext,
    report::Report,
    script::{self, ScriptMode},
    strategy::{Merge, Planned, Staged, Strategy},
    versions::Pair,
};

const UNAPPLIED_SETTINGS: &str =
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
fn has_own_directory(record: &SandboxRecord) -> bool {
    record.location.as_path().is_some_and(|path| path.starts_with(&record.state_dir))
}

impl Sqlite {
    /// Saves the original, and fails if it is not a sound database. A backup copies damaged
    /// pages without noticing.
    fn save_sound(&self, context: &DatabaseContext) -> Result<SavedState> {
        let state = self.save(context, Side::Original)?;
        let path = path_of(&context.record, Side::Original)?;
        match check_integrity(context, &state, path) {
            Ok(()) => Ok(state),
            // The check needs a function, collation or module that only the application has, which
            // does not mean that the database is damaged.
            Err(failure) if failure.obstacle().is_some() && !failure.is_corruption() => Ok(state),
            Err(failure) => Err(failure.at(path)),
        }
    }
}

/// Checks `state`, which was saved from `path`.
fn check_integrity(context: &DatabaseContext, state: &SavedState, path: &Path) -> SqliteResult<()> {
    if !Image::of(&context.store, state)?.is_database() {
        // Reading the file gives SQLite's own reason.
        return Ok(open(path)?.execute_batch("PRAGMA schema_version")?);
    }
    let copy = ScratchCopy::of(&context.store, state)?;
    let db = open_saved(&copy.path)?;
    db.execute_batch("PRAGMA ignore_check_constraints = ON")?;
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" {
        return Ok(());
    }
    let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
    Err(rusqlite::Error::SqliteFailure(code, Some(verdict)).into())
}

impl Strategy for Sqlite {
    fn resource_type(&self) -> ResourceType {
        ResourceType::Sqlite
    }

    fn sandbox_strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Snapshot
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let path = require_path(&request.resource.location)?;
        open(path)
            .and_then(|db| Ok(db.execute_batch("SELECT 1 FROM sqlite_schema")?))
            .map_err(|failure| failure.at(path))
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
        if !request.in_place {
            record.not_covered.push(UNAPPLIED_SETTINGS.to_owned());
        }
        Ok(record)
    }

    fn has_original(&self, resource: &Resource) -> Result<Option<bool>> {
        Ok(Some(require_path(&resource.location)?.symlink_metadata().is_ok()))
    }

    fn make_original(&self, store: &Store, request: &NewOriginal) -> Result<Vec<String>> {
        new_original::make(store, require_path(&request.resource.location)?, &request.state)?;
        Ok(Vec::new())
    }

    fn create(&self, context: &DatabaseContext, from: Option<&SavedState>) -> Result<SavedState> {
        let record = &context.record;
        let path = path_of(&context.record, Side::Sandbox)?;
        let state = match from {
            Some(from) => from.clone(),
            None => self.save_sound(context)?,
        };
        if has_own_directory(record) {
            create_durable_directory(&record.state_dir.join("tree"))?;
            for (link, target) in links(record).iter().zip(with_sidecars(path)) {
                symlink(target, link).context("create symlink", link)?;
            }
        }
        if !record.in_place {
            restore::replace_files(&context.store, path, &state, random()?)?;
        }
        Ok(state)
    }

    fn destroy(&self, _: &DatabaseContext) -> Result<()> {
        Ok(())
    }

    /// A missing file does not mean a lost sandbox: it is a state like any other, which a rollback
    /// mends.
    fn exists(&self, context: &DatabaseContext) -> Result<bool> {
        Ok(!has_own_directory(&context.record)
            || is_directory(&context.record.state_dir.join("tree"))?)
    }

    /// Symlinks lead commands from the original's paths to the sandbox. A bind mount of the file
    /// would leave its log and journal beside the original.
    fn mounts(&self, context: &DatabaseContext) -> Result<Vec<Mount>> {
        if !has_own_directory(&context.record) {
            return Ok(Vec::new());
        }
        let original = path_of(&context.record, Side::Original)?;
        let targets = with_sidecars(original);
        Ok(links(&context.record)
            .into_iter()
            .zip(targets)
            .map(|(link, target)| Mount::Link { link, target })
            .collect())
    }

    fn save(&self, context: &DatabaseContext, side: Side) -> Result<SavedState> {
        let path = path_of(&context.record, side)?;
        image::save(&context.store, path).map_err(|failure| failure.at(path))
    }

    fn compare(&self, context: &DatabaseContext, states: Pair<&SavedState>) -> Result<Report> {
        compare::compare(&context.store, states)
    }

    fn plan(&self, context: &DatabaseContext, merge: &Merge) -> Result<Planned> {
        write::plan(context, merge)
    }

    fn write(&self, context: &DatabaseContext, staged: &Staged) -> Result<Vec<String>> {
        let path = path_of(&context.record, staged.side)?;
        write::write(context, path, staged).map_err(|failure| failure.at(path))?;
        Ok(Vec::new())
    }

    fn was_written(&self, context: &DatabaseContext, staged: &Staged) -> Result<bool> {
        let path = path_of(&context.record, staged.side)?;
        restore::remove_if_present(&restore::temporary_path(path, staged.tag))?;
        Ok(read_note(&staged.marker(context))? == Some(staged.tag))
    }

    fn sql(
        &self,
        context: &DatabaseContext,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>> {
        let path = path_of(&context.record, Side::Sandbox)?;
        if image::find(path)?.is_none() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{} was removed", text::path(path)),
            )
            .with_hint("Roll back to a checkpoint that has it."));
        }
        let session = open(path)
            .and_then(|db| Session::new(db, ScriptMode::OwnConnection))
            .map_err(|failure| failure.at(path))?;
        let handle = session.db.get_interrupt_handle();
        let results =
            caller.run_cancellable(|| handle.interrupt(), || session.run(script, parameters))?;
        if session.db.is_autocommit() { Ok(results) } else { Err(script::left_open()) }
    }

    fn export(
        &self,
        context: &DatabaseContext,
        state: &SavedState,
        directory: &Path,
    ) -> Result<()> {
        let name = path_of(&context.record, Side::Original)?.file_name().unwrap_or_default();
        restore::replace_files(&context.store, &directory.join(name), state, random()?)
    }
}

/// The symlinks that stand in for the original and for each of its sidecar files, in the order of
/// [`with_sidecars`].
fn links(record: &SandboxRecord) -> Vec<PathBuf> {
    let main = record.state_dir.join(format!("{COVER_PREFIX}{}", record.plan_id));
    [main].into_iter().chain(sidecars(&record.state_dir.join("link"))).collect()
}

/// A database's path, and then those of its sidecar files.
fn with_sidecars(path: &Path) -> impl Iterator<Item = PathBuf> {
    [path.to_owned()].into_iter().chain(sidecars(path))
}
