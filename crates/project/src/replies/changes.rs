//! Changes, and the operations that make them.

use retake::{Change, Finished, Outcome, Patch, PlanInfo};
use retake_wire as wire;

use super::encoding::{EncodedText, optional_id, variant_name};

fn change(change: &Change) -> wire::Change {
    let path = EncodedText::new(&change.path);
    let rows = change.rows.map(|rows| wire::RowCounts {
        added: rows.added,
        changed: rows.changed,
        deleted: rows.deleted,
    });
    wire::Change {
        resource: change.resource.clone(),
        path: path.text,
        path_base64: path.base64,
        change: variant_name(change.kind),
        detail: change.detail.clone(),
        rows,
        derived: if change.derived { Some(true) } else { None },
        patch: None,
        patch_base64: None,
    }
}

/// A change, with its text.
pub fn change_with_patch(changed: &Change, patch: &Patch) -> wire::Change {
    let mut reply = change(changed);
    match patch {
        Patch::Text(hunks) => {
            let hunks = EncodedText::from_bytes(hunks);
            reply.patch = Some(Some(hunks.text));
            reply.patch_base64 = hunks.base64;
        }
        Patch::Table(lines) => reply.patch = Some(Some(lines.clone())),
        _ => reply.patch = Some(None),
    }
    reply
}

/// Changes, without their text.
pub fn diff(changes: &[Change], notes: &[String]) -> wire::Diff {
    wire::Diff { changes: changes.iter().map(change).collect(), notes: notes.to_vec() }
}

/// What a rollback, a revert, an apply or a discard has done, or would do.
pub fn outcome(plan: &PlanInfo, outcome: &Outcome, dry_run: bool) -> wire::Outcome {
    wire::Outcome {
        plan_id: plan.id.to_string(),
        status: variant_name(plan.status),
        checkpoint_id: optional_id(outcome.checkpoint_id.as_ref()),
        saved_checkpoint_id: optional_id(outcome.saved_checkpoint_id.as_ref()),
        dry_run,
        diff: diff(&outcome.changes, &outcome.notes),
    }
}

/// How a command ended, and what it changed.
pub fn finished(plan: &PlanInfo, finished: &Finished) -> wire::Finished {
    wire::Finished {
        plan_id: plan.id.to_string(),
        exit_code: finished.exit_code,
        checkpoint_id: finished.checkpoint.as_ref().map(|checkpoint| checkpoint.id.to_string()),
        status: None,
        diff: diff(&finished.changes, &finished.notes),
    }
}
