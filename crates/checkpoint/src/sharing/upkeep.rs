//! Checking a remote, collecting on it, and mending this store from it.

use retake_remote::Access;
use retake_sandbox_core::Result;

use super::{listing::ambiguous, push_notes::note_losses, remote::Remote};
use crate::{context::Context, upkeep::all_snapshots};

/// What [`SandboxFactory::verify_remote`](crate::SandboxFactory::verify_remote) found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RemoteVerification {
    /// How many plans were checked.
    pub plans: u64,
    /// How many objects were read.
    pub objects: u64,
    /// The size of the remote's content.
    pub stored_bytes: u64,
    /// The plans that cannot be pulled whole. Every other one can.
    pub damage: Vec<RemoteDamage>,
    /// The remote's files that are not as they were written, whether a plan needs them or not.
    pub damaged_files: Vec<String>,
}

/// A plan on a remote that cannot be pulled whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RemoteDamage {
    /// Its id.
    pub plan_id: String,
    /// What is wrong with it.
    pub reason: String,
}

/// For [`SandboxFactory::gc_remote`](crate::SandboxFactory::gc_remote).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RemoteGcOptions {
    /// Report what would go, and remove nothing.
    pub dry_run: bool,
    /// The plans to remove from the remote, by their ids or names.
    pub forget: Vec<String>,
}

/// What a collection on a remote did, or in a dry run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RemoteCollected {
    /// The ids of the plans that it removed.
    pub plans: Vec<String>,
    /// The bytes of content that went.
    pub freed_bytes: u64,
    /// The bytes of content that stay.
    pub stored_bytes: u64,
    /// Of those, the bytes that stay for a day because a push is running, or was cut short.
    pub spared_bytes: u64,
}

pub(crate) async fn verify(context: &Context, remote: &Remote) -> Result<RemoteVerification> {
    let open = remote.open(context, Access::Existing).await?;
    let findings = open.run(|remote| remote.verify()).await?;
    let lost = Vec::from_iter(findings.broken.iter().map(|(version, _)| version.clone()));
    note_losses(context, remote, &lost).await?;
    let broken = findings.broken.into_iter();
    Ok(RemoteVerification {
        plans: findings.plans,
        objects: findings.objects,
        stored_bytes: findings.bytes,
        damage: broken
            .map(|(version, reason)| RemoteDamage { plan_id: version.plan, reason: reason.into() })
            .collect(),
        damaged_files: findings.damaged_files,
    })
}

pub(crate) async fn collect(
    context: &Context,
    remote: &Remote,
    options: RemoteGcOptions,
) -> Result<RemoteCollected> {
    let open = remote.open(context, Access::Existing).await?;
    let mut forgotten = Vec::new();
    for text in &options.forget {
        let plans = open.matching(remote, text).await?;
        let [plan] = &plans[..] else { return Err(ambiguous(remote, text, &plans)) };
        if !forgotten.contains(&plan.manifest()) {
            forgotten.push(plan.manifest());
        }
    }
    let plans = forgotten.iter().map(|version| version.plan.clone()).collect();
    if !options.dry_run {
        // This comes first, since a collection that is cut short may have removed them.
        note_losses(context, remote, &forgotten).await?;
    }
    let collection = open.run(move |remote| remote.collect(&forgotten, options.dry_run)).await?;
    Ok(RemoteCollected {
        plans,
        freed_bytes: collection.freed_bytes,
        stored_bytes: collection.stored_bytes,
        spared_bytes: collection.spared_bytes,
    })
}

/// Fetches what any plan of this store lacks, and returns how many objects that was.
pub(crate) async fn mend(context: &Context, remote: &Remote) -> Result<u64> {
    let _lease = context.lease().await?;
    let snapshots = all_snapshots(context).await?;
    let open = remote.open(context, Access::Existing).await?;
    open.run(move |remote| remote.mend(&snapshots)).await
}
