//! The parts of one change: hunks and rows.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct LineCounts {
    pub added: u64,
    pub deleted: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Hunk {
    /// Selects it in `revert --select`.
    pub id: String,
    /// The number of its first line in the earlier version, counted from 1.
    pub old_start: usize,
    pub new_start: usize,
    pub lines: Vec<Line>,
}

#[derive(Serialize, JsonSchema)]
pub struct Line {
    /// `added`, `deleted` or `unchanged`.
    pub change: String,
    /// With its line break, if it has one.
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_base64: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ChangedRow {
    /// Selects it in `revert --select`. Null if the table has no key.
    pub id: Option<String>,
    /// Null if the row was added.
    pub old: Option<Vec<RowValue>>,
    /// Null if the row was deleted.
    pub new: Option<Vec<RowValue>>,
}

#[derive(Serialize, JsonSchema)]
pub struct RowValue {
    pub column: String,
    /// As SQL spells it. A long one is cut short, and then ends in `...`.
    pub value: String,
}
