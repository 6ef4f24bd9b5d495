//! What this store remembers of each plan's pushes.

use std::{path::PathBuf, time::SystemTime};

use retake_remote::Version;
use retake_sandbox_core::{CheckpointId, Error, PlanId, Result};
use retake_store::{blocking, entries_of, read_note, write_note};
use serde::{Deserialize, Serialize};

use super::remote::Remote;
use crate::{
    catalog::{PlanRecord, Stage},
    context::Context,
    home::{Lock, lock},
};

/// About one plan and one remote. Whoever has the plan's lock for pushing may write it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct PushNote {
    remote: String,
    /// The versions that this store may have written there, and has not seen removed.
    pub(super) versions: Vec<String>,
    pub(super) last: Option<LastPush>,
    /// Why a later push has failed.
    pub(super) failure: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LastPush {
    pub(super) time: SystemTime,
    pub(super) head: CheckpointId,
    pub(super) checkpoints: Vec<CheckpointId>,
}

/// How far a remote is behind a plan, as far as this store knows.
#[derive(Clone, Debug)]
pub struct PushStatus {
    /// Its URL.
    pub remote: String,
    /// Absent if no push has succeeded, or if what it sent is known to be lost.
    pub pushed_at: Option<SystemTime>,
    /// How many checkpoints it lacks.
    pub behind: u64,
    /// Whether it has every checkpoint, and knows which one the plan is at.
    pub is_current: bool,
    /// Why the latest push has failed.
    pub failure: Option<String>,
}

fn path(context: &Context, plan: &PlanId, remote: &Remote) -> PathBuf {
    context.pushes_directory(plan).join(format!("{}.json", remote.address.fingerprint()))
}

impl PushNote {
    pub(super) async fn load(context: &Context, plan: &PlanId, remote: &Remote) -> Result<Self> {
        let path = path(context, plan, remote);
        let note = blocking(move || read_note(&path)).await?;
        Ok(note.unwrap_or(Self { remote: remote.to_string(), ..Self::default() }))
    }

    pub(super) async fn save(
        &self,
        context: &Context,
        plan: &PlanId,
        remote: &Remote,
    ) -> Result<()> {
        let (path, note) = (path(context, plan, remote), self.clone());
        blocking(move || write_note(&path, &note)).await
    }
}

/// Keeps `error` for [`statuses`].
pub(crate) async fn note_failure(
    context: &Context,
    plan: &PlanId,
    remote: &Remote,
    error: &Error,
) -> Result<()> {
    let mut note = PushNote::load(context, plan, remote).await?;
    note.failure = Some(format!("{}. {}", error.describe(), error.hint()));
    note.save(context, plan, remote).await
}

/// Has [`statuses`] no longer count on these `versions`, which are gone from `remote` or damaged.
pub(super) async fn note_losses(
    context: &Context,
    remote: &Remote,
    versions: &[Version],
) -> Result<()> {
    for PlanRecord { id, .. } in context.catalog.plans(Stage::Created).await? {
        let lost: Vec<&Version> = versions.iter().filter(|it| it.plan == id.as_str()).collect();
        if lost.is_empty() {
            continue;
        }
        let _turn = Lock::take(lock::push_file(context.home(), &id), "a push of the plan").await?;
        let mut note = PushNote::load(context, &id, remote).await?;
        if lost.iter().any(|version| note.versions.contains(&version.id)) {
            note.last = None;
            note.save(context, &id, remote).await?;
        }
    }
    Ok(())
}

/// One for each remote that the plan was pushed to, and for `expected` even if it never was.
pub(crate) async fn statuses(
    context: &Context,
    plan: &PlanId,
    expected: Option<&Remote>,
) -> Result<Vec<PushStatus>> {
    let directory = context.pushes_directory(plan);
    let read_all = move || {
        let mut paths = entries_of(&directory)?;
        paths.retain(|path| path.extension() == Some("json".as_ref()));
        paths.iter().filter_map(|path| read_note(path).transpose()).collect()
    };
    let mut notes: Vec<PushNote> = blocking(read_all).await?;
    if let Some(remote) = expected.map(Remote::to_string)
        && notes.iter().all(|note| note.remote != remote)
    {
        notes.push(PushNote { remote, ..PushNote::default() });
    }
    if notes.is_empty() {
        return Ok(Vec::new());
    }
    notes.sort_by(|a, b| a.remote.cmp(&b.remote));
    let head = context.catalog.plan(plan).await?.head;
    let checkpoints = context.catalog.checkpoints(plan).await?;
    let status = |PushNote { remote, last, failure, .. }| {
        let is_pushed = |id| last.as_ref().is_some_and(|last| last.checkpoints.contains(id));
        let behind = checkpoints.iter().filter(|it| !is_pushed(&it.id)).count() as u64;
        let is_current = behind == 0 && last.as_ref().map(|last| &last.head) == head.as_ref();
        PushStatus { remote, pushed_at: last.map(|last| last.time), behind, is_current, failure }
    };
    Ok(notes.into_iter().map(status).collect())
}
