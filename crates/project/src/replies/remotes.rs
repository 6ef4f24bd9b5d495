//! Pushes, and what a remote holds.

use retake::{PlanId, PushStatus, Pushed, Remote, RemoteCollected, RemotePlan, RemoteVerification};
use retake_wire as wire;

use super::encoding::timestamp;

/// What a push of `plan` has done.
pub fn pushed(plan: &PlanId, remote: &Remote, pushed: &Pushed) -> wire::Pushed {
    wire::Pushed {
        plan_id: plan.to_string(),
        remote: remote.to_string(),
        checkpoint_id: pushed.checkpoint_id.to_string(),
        checkpoints: pushed.checkpoints,
        sent_objects: pushed.sent_objects,
        sent_bytes: pushed.sent_bytes,
        notes: pushed.notes.clone(),
    }
}

/// How far a remote is behind a plan.
pub fn push_status(status: &PushStatus) -> wire::PushStatus {
    wire::PushStatus {
        remote: status.remote.clone(),
        pushed_at: status.pushed_at.and_then(timestamp),
        checkpoints_behind: status.behind,
        is_current: status.is_current,
        failure: status.failure.clone(),
    }
}

/// The plans on `remote`.
pub fn remote_plans(remote: &Remote, plans: &[RemotePlan]) -> wire::RemotePlans {
    let plan = |plan: &RemotePlan| wire::RemotePlan {
        id: plan.id.clone(),
        version: plan.version.clone(),
        name: plan.name.clone(),
        pulled_from: plan.pulled_from.clone(),
        host: plan.host.clone(),
        pushed_at: plan.pushed_at.and_then(timestamp),
        checkpoints: plan.checkpoints,
        resources: plan.resources.clone(),
    };
    wire::RemotePlans { remote: remote.to_string(), plans: plans.iter().map(plan).collect() }
}

/// What reading a whole remote has found.
pub fn remote_verification(verification: &RemoteVerification) -> wire::RemoteVerification {
    let damage = verification.damage.iter().map(|damage| wire::RemoteDamage {
        plan_id: damage.plan_id.clone(),
        reason: damage.reason.clone(),
    });
    wire::RemoteVerification {
        damage: damage.collect(),
        damaged_files: verification.damaged_files.clone(),
        objects: verification.objects,
        ok: verification.damage.is_empty(),
        plans: verification.plans,
        stored_bytes: verification.stored_bytes,
    }
}

/// What a collection on a remote has removed, or would remove.
pub fn remote_collected(collected: &RemoteCollected, dry_run: bool) -> wire::RemoteCollected {
    wire::RemoteCollected {
        dry_run,
        freed_bytes: collected.freed_bytes,
        removed_plans: collected.plans.clone(),
        spared_bytes: collected.spared_bytes,
        stored_bytes: collected.stored_bytes,
    }
}
