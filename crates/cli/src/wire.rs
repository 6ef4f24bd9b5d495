//! The JSON that programs read, from `--json` and over MCP. Fields may be added, and never changed
//! or removed. The comments here are the descriptions in the schemas.

use std::{collections::BTreeMap, ffi::OsStr, os::unix::ffi::OsStrExt, time::SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use retake::{ChangeKind, Patch, PlanInfo};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

/// Bytes as text, and in base64 too if they are not UTF-8.
fn split(bytes: &[u8]) -> (String, Option<String>) {
    let exact = str::from_utf8(bytes).is_err().then(|| BASE64_STANDARD.encode(bytes));
    (String::from_utf8_lossy(bytes).into_owned(), exact)
}

/// `object`, with `key` and perhaps `<key>_base64`.
pub(crate) fn with(mut object: Value, key: &str, text: impl AsRef<OsStr>) -> Value {
    let (text, exact) = split(text.as_ref().as_bytes());
    object[key] = text.into();
    if let Some(exact) = exact {
        object[format!("{key}_base64")] = exact.into();
    }
    object
}

fn time(time: SystemTime) -> Option<String> {
    jiff::Timestamp::try_from(time).ok().map(|time| time.to_string())
}

/// The spelling that serde gives a variant.
fn word(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}

fn id(id: Option<&retake::CheckpointId>) -> Option<String> {
    id.map(ToString::to_string)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Plan {
    id: String,
    name: Option<String>,
    /// `active`, `applied`, `reverted`, `discarded` or `errored`.
    status: String,
    in_place: bool,
    created_at: Option<String>,
    head_checkpoint_id: Option<String>,
    sandboxes: Vec<Sandbox>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) size_bytes: Option<u64>,
    /// Why this build leaves the plan alone, if it does not know its type.
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Sandbox {
    resource_type: String,
    strategy: String,
    #[serde(flatten)]
    place: Place,
    /// Whether `location` can be used outside `exec`.
    reachable: bool,
    original: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_base64: Option<String>,
    passed_over: Vec<PassedOver>,
}

#[derive(Serialize, JsonSchema)]
struct Place {
    name: String,
    location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    location_base64: Option<String>,
    /// What no rollback takes back.
    not_covered: Vec<String>,
}

impl Place {
    fn new(name: &str, location: &retake::Location, not_covered: &[String]) -> Self {
        let (location, location_base64) = split(location.as_os_str().as_bytes());
        Self { name: name.to_owned(), location, location_base64, not_covered: not_covered.to_vec() }
    }
}

#[derive(Serialize, JsonSchema)]
struct PassedOver {
    strategy: String,
    reason: String,
}

impl From<&PlanInfo> for Plan {
    fn from(plan: &PlanInfo) -> Self {
        let sandboxes = plan.sandboxes.iter().map(|sandbox| {
            let (original, original_base64) =
                split(sandbox.resource.location.as_os_str().as_bytes());
            let passed_over = sandbox.passed_over.iter().map(|passed| PassedOver {
                strategy: word(&passed.strategy),
                reason: passed.reason.clone(),
            });
            Sandbox {
                resource_type: word(&sandbox.resource.resource_type),
                strategy: word(&sandbox.strategy),
                place: Place::new(&sandbox.resource.name, &sandbox.location, &sandbox.not_covered),
                reachable: sandbox.reachable,
                original,
                original_base64,
                passed_over: passed_over.collect(),
            }
        });
        Self {
            id: plan.id.to_string(),
            name: plan.name.clone(),
            status: word(plan.status),
            in_place: plan.in_place,
            created_at: time(plan.created_at),
            head_checkpoint_id: id(plan.head.as_ref()),
            sandboxes: sandboxes.collect(),
            size_bytes: None,
            unknown: plan.unknown.clone(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Checkpoint {
    id: String,
    plan_id: String,
    parent_id: Option<String>,
    /// Whether retention has dropped the checkpoints between the parent and this one.
    follows_gap: bool,
    label: Option<String>,
    created_at: Option<String>,
    trigger: String,
    side: String,
    command: Option<Vec<String>>,
    exit_code: Option<i32>,
    /// What changed since the parent.
    counts: Option<Counts>,
    metadata: BTreeMap<String, String>,
    sandboxes: Vec<Place>,
}

#[derive(Serialize, JsonSchema)]
struct Counts {
    added: u64,
    modified: u64,
    deleted: u64,
}

impl From<&retake::Checkpoint> for Checkpoint {
    fn from(checkpoint: &retake::Checkpoint) -> Self {
        let sandboxes = checkpoint.sandboxes.iter();
        Self {
            id: checkpoint.id.to_string(),
            plan_id: checkpoint.plan_id.to_string(),
            parent_id: id(checkpoint.parent_id.as_ref()),
            follows_gap: checkpoint.follows_gap,
            label: checkpoint.label.clone(),
            created_at: time(checkpoint.created_at),
            trigger: word(checkpoint.trigger),
            side: word(checkpoint.side),
            command: checkpoint.command.clone(),
            exit_code: checkpoint.exit_code,
            counts: checkpoint.counts.map(
                |retake::ChangeCounts { added, modified, deleted, .. }| Counts {
                    added,
                    modified,
                    deleted,
                },
            ),
            metadata: checkpoint.metadata.clone(),
            sandboxes: sandboxes
                .map(|saved| Place::new(&saved.name, &saved.location, &saved.state.not_covered))
                .collect(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Log {
    plan_id: String,
    head_checkpoint_id: Option<String>,
    /// Oldest first.
    checkpoints: Vec<Checkpoint>,
}

impl Log {
    pub(crate) fn new(plan: &PlanInfo, checkpoints: &[retake::Checkpoint]) -> Self {
        let checkpoints = checkpoints.iter().map(Into::into).collect();
        Self {
            plan_id: plan.id.to_string(),
            head_checkpoint_id: id(plan.head.as_ref()),
            checkpoints,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Change {
    resource: String,
    /// A file or a table.
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    path_base64: Option<String>,
    /// `added`, `modified` or `deleted`.
    #[schemars(with = "String")]
    change: ChangeKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<BTreeMap<String, u64>>")]
    rows: Option<retake::RowCounts>,
    /// True for a file that a tool makes from others, such as bytecode.
    #[serde(skip_serializing_if = "Option::is_none")]
    derived: Option<bool>,
    /// The hunks of a unified diff, if they were asked for. Null for binary content.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_base64: Option<String>,
}

impl From<&retake::Change> for Change {
    fn from(change: &retake::Change) -> Self {
        let (path, path_base64) = split(change.path.as_os_str().as_bytes());
        let (resource, detail) = (change.resource.clone(), change.detail.clone());
        Self {
            resource,
            path,
            path_base64,
            change: change.kind,
            detail,
            rows: change.rows,
            derived: change.derived.then_some(true),
            patch: None,
            patch_base64: None,
        }
    }
}

impl Change {
    pub(crate) fn with_patch(change: &retake::Change, patch: &Patch) -> Self {
        let (patch, patch_base64) = match patch {
            Patch::Text(hunks) => Some(split(hunks)),
            Patch::Table(lines) => Some((lines.clone(), None)),
            _ => None,
        }
        .unzip();
        Self { patch: Some(patch), patch_base64: patch_base64.flatten(), ..change.into() }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Diff {
    pub(crate) changes: Vec<Change>,
    /// Sentences that the user should read.
    notes: Vec<String>,
}

impl Diff {
    pub(crate) fn new(changes: &[retake::Change], notes: &[String]) -> Self {
        Self { changes: changes.iter().map(Into::into).collect(), notes: notes.to_vec() }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outcome {
    plan_id: String,
    status: String,
    checkpoint_id: Option<String>,
    /// The checkpoint that has what was replaced.
    saved_checkpoint_id: Option<String>,
    dry_run: bool,
    #[serde(flatten)]
    diff: Diff,
}

impl Outcome {
    pub(crate) fn new(plan: &PlanInfo, outcome: &retake::Outcome, dry_run: bool) -> Self {
        Self {
            plan_id: plan.id.to_string(),
            status: word(plan.status),
            checkpoint_id: id(outcome.checkpoint_id.as_ref()),
            saved_checkpoint_id: id(outcome.saved_checkpoint_id.as_ref()),
            dry_run,
            diff: Diff::new(&outcome.changes, &outcome.notes),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Finished {
    plan_id: String,
    exit_code: i32,
    checkpoint_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub(crate) status: Option<retake::PlanStatus>,
    #[serde(flatten)]
    diff: Diff,
}

impl Finished {
    pub(crate) fn new(plan: &PlanInfo, finished: &retake::Finished) -> Self {
        Self {
            plan_id: plan.id.to_string(),
            exit_code: finished.exit_code,
            checkpoint_id: id(finished.checkpoint.as_ref().map(|checkpoint| &checkpoint.id)),
            status: None,
            diff: Diff::new(&finished.changes, &finished.notes),
        }
    }
}

#[derive(Default, Serialize, JsonSchema)]
struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    rows_affected: u64,
}

impl From<&retake::Rows> for Rows {
    fn from(result: &retake::Rows) -> Self {
        use retake::Value as Cell;
        let cell = |value: &Cell| match value {
            Cell::Bool(truth) => json!(truth),
            Cell::Integer(number) => json!(number),
            Cell::Real(number) if number.is_finite() => json!(number),
            Cell::Real(number) => json!(number.to_string()),
            Cell::Text(text) => json!(text),
            Cell::Blob(bytes) => json!({"base64": BASE64_STANDARD.encode(bytes)}),
            _ => json!(null),
        };
        let rows = result.rows.iter().map(|row| row.iter().map(cell).collect()).collect();
        Self { columns: result.columns.clone(), rows, rows_affected: result.affected }
    }
}

/// The rows of the last statement that returns any, and the rows that all affected.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Sql {
    #[serde(flatten)]
    overall: Rows,
    /// One for each statement.
    results: Vec<Rows>,
}

impl Sql {
    pub(crate) fn new(results: &[retake::Rows]) -> Self {
        let last = results.iter().rfind(|result| !result.columns.is_empty()).map(Rows::from);
        let rows_affected = results.iter().map(|result| result.affected).sum();
        Self {
            overall: Rows { rows_affected, ..last.unwrap_or_default() },
            results: results.iter().map(Into::into).collect(),
        }
    }
}

pub(crate) fn add_error(object: &mut Value, error: &retake::Error) {
    object["error"] =
        json!({"kind": error.kind(), "message": error.describe(), "hint": error.hint()});
    if !error.conflicts().is_empty() {
        let conflicts = error.conflicts().iter().map(|conflict| {
            with(
                json!({"resource": conflict.resource, "reason": conflict.reason}),
                "path",
                &conflict.path,
            )
        });
        object["conflicts"] = conflicts.collect();
        object["error"]["conflicts"] = object["conflicts"].clone();
    }
}
