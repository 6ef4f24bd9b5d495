//! Changes, and the operations that make them.

use retake::{
    Cell, Change, Entry, Finished, Hunk, Line, LineCounts, Outcome, Parts, Patch, PlanDiff,
    PlanInfo, Result, Row,
};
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
        renamed_from: None,
        renamed_from_base64: None,
        lines: None,
        patch: None,
        patch_base64: None,
        hunks: Vec::new(),
        changed_rows: Vec::new(),
    }
}

/// The changes of `diff`, in their order. Those among `entries` get their former paths, and their
/// `lines` if any are given.
pub fn changes_of(
    diff: &PlanDiff,
    entries: &[Entry],
    lines: &[Option<LineCounts>],
) -> Vec<wire::Change> {
    let mut entries = entries.iter().enumerate().peekable();
    let reply = |changed: &Change| {
        let mut reply = change(changed);
        // The entry of a renamed file has a detail of its own.
        let is_same = |it: &Change| {
            it.resource == changed.resource && it.path == changed.path && it.kind == changed.kind
        };
        if let Some((position, entry)) = entries.next_if(|(_, entry)| is_same(&entry.change)) {
            let former = entry.renamed_from.as_ref().map(EncodedText::new);
            reply.renamed_from_base64 = former.as_ref().and_then(|it| it.base64.clone());
            reply.renamed_from = former.map(|it| it.text);
            let counts = lines.get(position).copied().flatten();
            reply.lines =
                counts.map(|it| wire::LineCounts { added: it.added, deleted: it.deleted });
        }
        reply
    };
    diff.changes().iter().map(reply).collect()
}

/// What a reply has of each change, besides its path.
#[derive(Clone, Copy)]
pub struct Detail {
    /// Its counts of lines.
    pub lines: bool,
    /// Its text, hunks and rows.
    pub parts: bool,
}

/// All of `diff`, in memory.
pub async fn plan_diff(diff: &PlanDiff, detail: Detail) -> Result<wire::Diff> {
    let entries = diff.entries().await?;
    let lines = if detail.lines { diff.line_counts(&entries).await? } else { Vec::new() };
    let mut changes = Vec::new();
    for (reply, change) in changes_of(diff, &entries, &lines).into_iter().zip(diff.changes()) {
        changes.push(if detail.parts {
            with_parts(reply, &diff.parts(change).await?)
        } else {
            reply
        });
    }
    Ok(wire::Diff { changes, notes: diff.notes().to_vec() })
}

/// `reply`, with the text, the hunks and the rows of its change.
pub fn with_parts(reply: wire::Change, parts: &Parts) -> wire::Change {
    let line = |line: &Line| {
        let text = EncodedText::from_bytes(&line.text);
        let change = line.change.map_or("unchanged".to_owned(), variant_name);
        wire::Line { change, text: text.text, text_base64: text.base64 }
    };
    let hunk = |hunk: &Hunk| wire::Hunk {
        id: hunk.id.clone(),
        old_start: hunk.old_start,
        new_start: hunk.new_start,
        lines: hunk.lines.iter().map(line).collect(),
    };
    let values = |cells: &Vec<Cell>| {
        cells
            .iter()
            .map(|it| wire::RowValue { column: it.column.clone(), value: it.value.clone() })
            .collect()
    };
    let row = |row: &Row| wire::ChangedRow {
        id: row.id.clone(),
        old: row.old.as_ref().map(values),
        new: row.new.as_ref().map(values),
    };
    wire::Change {
        hunks: parts.hunks.iter().map(hunk).collect(),
        changed_rows: parts.rows.iter().map(row).collect(),
        ..with_patch(reply, &parts.patch)
    }
}

/// A change, with its text.
pub fn change_with_patch(changed: &Change, patch: &Patch) -> wire::Change {
    with_patch(change(changed), patch)
}

fn with_patch(mut reply: wire::Change, patch: &Patch) -> wire::Change {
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
