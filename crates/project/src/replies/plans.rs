//! Plans and checkpoints.

use std::{collections::HashMap, path::Path};

use retake::{Checkpoint, CheckpointId, Location, PlanId, PlanInfo, PlanStatus, SandboxInfo};
use retake_wire as wire;

use super::encoding::{EncodedText, optional_id, timestamp, variant_name};
use crate::history::Author;

/// A plan, without its size.
pub fn plan(plan: &PlanInfo) -> wire::Plan {
    wire::Plan {
        id: plan.id.to_string(),
        name: plan.name.clone(),
        status: status(plan.status),
        in_place: plan.in_place,
        created_at: timestamp(plan.created_at),
        head_checkpoint_id: optional_id(plan.head.as_ref()),
        sandboxes: plan.sandboxes.iter().map(sandbox).collect(),
        outside: variant_name(plan.surroundings.outside),
        network: variant_name(plan.surroundings.network),
        hide: plan.surroundings.hide.iter().map(|path| EncodedText::new(path).text).collect(),
        parent_id: plan.parent.as_ref().map(PlanId::to_string),
        size_bytes: None,
        sandbox_bytes: None,
        unknown: plan.unknown.clone(),
    }
}

/// A plan's status, as replies spell it.
pub fn status(status: PlanStatus) -> String {
    variant_name(status)
}

/// The room that plans take on disk, as far as it is known.
#[derive(Default)]
pub struct PlanSizes {
    /// Their saved states.
    pub saved: HashMap<PlanId, u64>,
    /// Their sandboxes.
    pub sandboxes: HashMap<PlanId, u64>,
}

/// Plans, each with its sizes.
pub fn plan_list(plans: &[PlanInfo], sizes: &PlanSizes) -> wire::PlanList {
    let with_size = |info: &PlanInfo| {
        wire::SortedKeys(wire::Plan {
            size_bytes: sizes.saved.get(&info.id).copied(),
            sandbox_bytes: sizes.sandboxes.get(&info.id).copied(),
            ..plan(info)
        })
    };
    wire::PlanList { plans: plans.iter().map(with_size).collect() }
}

fn sandbox(sandbox: &SandboxInfo) -> wire::Sandbox {
    let original = EncodedText::new(sandbox.resource.location.as_os_str());
    let passed_over = sandbox.passed_over.iter().map(|passed| wire::PassedOver {
        strategy: variant_name(&passed.strategy),
        reason: passed.reason.clone(),
    });
    wire::Sandbox {
        resource_type: variant_name(&sandbox.resource.resource_type),
        strategy: variant_name(&sandbox.strategy),
        coverage: coverage(&sandbox.resource.name, &sandbox.location, &sandbox.not_covered),
        reachable: sandbox.reachable,
        original: original.text,
        original_base64: original.base64,
        passed_over: passed_over.collect(),
    }
}

fn coverage(name: &str, location: &Location, not_covered: &[String]) -> wire::SandboxCoverage {
    let location = EncodedText::new(location.as_os_str());
    wire::SandboxCoverage {
        name: name.to_owned(),
        location: location.text,
        location_base64: location.base64,
        not_covered: not_covered.to_vec(),
    }
}

/// Where one of a plan's sandboxes is. An address comes with its password.
pub fn sandbox_path(plan: &PlanInfo, sandbox: &SandboxInfo) -> wire::SandboxPath {
    let location = EncodedText::new(sandbox.location_with_secret().as_os_str());
    wire::SandboxPath {
        location: location.text,
        location_base64: location.base64,
        name: sandbox.resource.name.clone(),
        plan_id: plan.id.to_string(),
    }
}

/// A checkpoint.
pub fn checkpoint(checkpoint: &Checkpoint) -> wire::Checkpoint {
    let counts = checkpoint.counts.map(|counts| wire::Counts {
        added: counts.added,
        modified: counts.modified,
        deleted: counts.deleted,
    });
    let sandboxes = checkpoint
        .sandboxes
        .iter()
        .map(|saved| coverage(&saved.name, &saved.location, &saved.state.not_covered));
    wire::Checkpoint {
        id: checkpoint.id.to_string(),
        plan_id: checkpoint.plan_id.to_string(),
        parent_id: optional_id(checkpoint.parent_id.as_ref()),
        follows_gap: checkpoint.follows_gap,
        label: checkpoint.label.clone(),
        created_at: timestamp(checkpoint.created_at),
        trigger: variant_name(checkpoint.trigger),
        side: variant_name(checkpoint.side),
        command: checkpoint.command.clone(),
        exit_code: checkpoint.exit_code,
        counts,
        metadata: checkpoint.metadata.clone(),
        sandboxes: sandboxes.collect(),
        author: Author::of(checkpoint).map(|author| author.word().to_owned()),
    }
}

/// That a checkpoint was written to `directory`.
pub fn exported(plan: &PlanInfo, checkpoint: &CheckpointId, directory: &Path) -> wire::Exported {
    let directory = EncodedText::new(directory);
    wire::Exported {
        checkpoint_id: checkpoint.to_string(),
        directory: directory.text,
        directory_base64: directory.base64,
        plan_id: plan.id.to_string(),
    }
}
