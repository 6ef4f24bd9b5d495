//! Small records for unit tests.

use std::{collections::BTreeMap, time::SystemTime};

use retake_sandbox_core::{CheckpointId, ContentId, PlanId, PlanStatus, SavedState, Side};

use crate::{
    catalog::PlanRecord,
    model::{Checkpoint, Trigger},
};

pub(crate) fn id(number: u64) -> CheckpointId {
    CheckpointId::from_bits(number)
}

/// A state that holds one snapshot, which is made of `byte`.
pub(crate) fn state(byte: u8) -> SavedState {
    let mut state = SavedState::default();
    state.content.push(ContentId([byte; 32]));
    state
}

/// An active plan, whose base and head are checkpoint 0.
pub(crate) fn plan() -> PlanRecord {
    PlanRecord {
        id: PlanId::from_bits(0xa),
        name: None,
        status: Some(PlanStatus::Active),
        created_at: SystemTime::UNIX_EPOCH,
        closed_at: None,
        metadata: BTreeMap::new(),
        sandboxes: Vec::new(),
        base: Some(id(0)),
        head: Some(id(0)),
        redo: Vec::new(),
        applies: Vec::new(),
        reused_saves: Vec::new(),
        limits: None,
        protected_files: Vec::new(),
        forked_from: None,
        applied_into: None,
        checks: None,
        ancestors: Vec::new(),
        surroundings: Default::default(),
    }
}

/// An old checkpoint of [`plan`], whose parent has the number before.
pub(crate) fn checkpoint(number: u64) -> Checkpoint {
    Checkpoint {
        id: id(number),
        plan_id: plan().id,
        parent_id: number.checked_sub(1).map(id),
        follows_gap: false,
        expires: false,
        label: None,
        created_at: SystemTime::UNIX_EPOCH,
        trigger: Trigger::Manual,
        side: Side::Sandbox,
        command: None,
        exit_code: None,
        metadata: BTreeMap::new(),
        counts: None,
        reverts: Vec::new(),
        bases: Default::default(),
        applied_fork: None,
        sandboxes: Vec::new(),
    }
}

/// An original on another machine.
#[cfg(feature = "remote")]
pub(crate) fn known_original(
    location: retake_sandbox_core::Location,
    base: SavedState,
) -> crate::catalog::KnownOriginal {
    let (plan, host) = (plan().id, "there".into());
    crate::catalog::KnownOriginal { plan, host, location, base, updates: Vec::new() }
}
