//! The room that plans' sandboxes take on disk, beyond their saved states.

use std::{
    collections::{HashMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use retake_sandbox_core::{PlanId, Result, SandboxStrategy};
use retake_store::blocking;

use super::open::Session;
use crate::{catalog::Stage, context::Context};

/// The bytes that each open plan's sandboxes take. A plan that cannot be measured gets a notice.
pub(crate) async fn measure_sandboxes(context: &Arc<Context>) -> Result<HashMap<PlanId, u64>> {
    let _lease = context.lease().await?;
    let mut sizes = HashMap::new();
    for plan in context.catalog.plans(Stage::Open).await? {
        let id = plan.id.clone();
        match async { Session::read(context, plan).await?.disk_usage().await }.await {
            Ok(bytes) => drop(sizes.insert(id, bytes)),
            Err(error) => context.notice(&format!(
                "The sandboxes of plan {id} cannot be measured: {}.",
                error.describe()
            )),
        }
    }
    Ok(sizes)
}

impl Session {
    async fn disk_usage(&self) -> Result<u64> {
        if self.members.is_empty() {
            return Ok(0);
        }
        let made = self.base().await?.created_at;
        let mut total = 0;
        for (member, latest) in self.members.iter().zip(self.head().await?.states()) {
            if member.record.in_place {
                continue;
            }
            // The files of a clone share their data with the original until they are written.
            let is_clone = member.record.strategy == SandboxStrategy::CopyOnWrite;
            let since = if is_clone { made } else { SystemTime::UNIX_EPOCH };
            let directory = member.record.state_dir.clone();
            total += blocking(move || Ok(bytes_changed_since(directory, since))).await?;
            total += member.sandbox.disk_usage(&latest).await?;
        }
        Ok(total)
    }
}

/// What the entries below `top` occupy that have changed since `since`. Like `du`, it goes on past
/// those that cannot be read or have just gone.
fn bytes_changed_since(top: PathBuf, since: SystemTime) -> u64 {
    let mut total = 0;
    let mut linked = HashSet::new();
    let mut pending = vec![top];
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            if found.is_dir() {
                pending.push(entry.path());
            } else if found.nlink() > 1 && !linked.insert(found.ino()) {
                continue;
            }
            let changed = Duration::new(found.ctime() as u64, found.ctime_nsec() as u32);
            if SystemTime::UNIX_EPOCH + changed >= since {
                total += found.blocks() * 512;
            }
        }
    }
    total
}
