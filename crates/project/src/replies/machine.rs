//! This build, this machine and its store.

use retake::{
    Collected, Error, Repaired, Resource, SUPPORT_TABLE, SandboxFactory, Support, Verification,
};
use retake_wire as wire;

use super::encoding::{EncodedText, optional_id};

/// The support table, with the strategies that `factory` lacks.
pub fn strategies(factory: &SandboxFactory) -> wire::Strategies {
    let row = |Support { resource_type, strategies, .. }: &Support| {
        let missing =
            strategies.iter().filter(|strategy| !factory.has_backend(resource_type, strategy));
        wire::SupportRow {
            not_in_this_build: missing.map(ToString::to_string).collect(),
            resource_type: resource_type.to_string(),
            strategies: strategies.iter().map(ToString::to_string).collect(),
        }
    };
    wire::Strategies { resource_types: SUPPORT_TABLE.iter().map(row).collect() }
}

/// Whether the thing called `name` works here. It does if there is no `problem`.
pub fn check(name: &str, needs: &str, problem: Option<&Error>) -> wire::Check {
    wire::Check {
        available: problem.is_none(),
        hint: problem.map(|problem| problem.hint().to_owned()),
        name: name.to_owned(),
        needs: needs.to_owned(),
        reason: problem.map(Error::describe),
    }
}

/// The checks that were made for `resource`.
pub fn doctor(
    resource: &Resource,
    default_strategy: Option<String>,
    checks: Vec<wire::Check>,
) -> wire::Doctor {
    let location = EncodedText::new(resource.location.as_os_str());
    wire::Doctor {
        checks,
        default_strategy,
        location: location.text,
        location_base64: location.base64,
        resource_type: resource.resource_type.to_string(),
    }
}

/// What reading the whole store has found.
pub fn verification(verification: &Verification) -> wire::Verification {
    let damage = verification.damage.iter().map(|damage| wire::Damage {
        checkpoint_id: optional_id(damage.checkpoint_id.as_ref()),
        plan_id: damage.plan_id.to_string(),
        reason: damage.reason.clone(),
    });
    wire::Verification {
        checkpoints: verification.checkpoints,
        damage: damage.collect(),
        leftover_bytes: verification.leftover_bytes,
        objects: verification.objects,
        ok: verification.damage.is_empty(),
    }
}

/// What a repair has done, with the `fetched_objects` that came from remotes.
pub fn repaired(repaired: &Repaired, fetched_objects: u64) -> wire::Repaired {
    let wire::Verification { damage, ok, .. } = verification(&repaired.verification);
    wire::Repaired {
        damage,
        fetched_objects,
        found_objects: repaired.found_objects,
        notes: repaired.notes.clone(),
        ok,
        restored_catalog: repaired.restored_catalog,
    }
}

/// What a collection has removed, or would remove.
pub fn collected(collected: &Collected, dry_run: bool) -> wire::Collected {
    wire::Collected {
        dropped_checkpoints: collected.checkpoints.iter().map(ToString::to_string).collect(),
        dry_run,
        freed_bytes: collected.freed_bytes,
        notes: collected.notes.clone(),
        removed_plans: collected.plans.iter().map(ToString::to_string).collect(),
        stored_bytes: collected.stored_bytes,
    }
}
