//! The results of SQL.

use schemars::JsonSchema;
use serde::Serialize;

// The result of one statement.
#[derive(Default, Serialize, JsonSchema)]
pub struct Rows {
    pub columns: Vec<String>,
    #[schemars(with = "Vec<Vec<serde_json::Value>>")]
    pub rows: Vec<Vec<Cell>>,
    pub rows_affected: u64,
}

/// One value in a row.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Cell {
    Null,
    Bool(bool),
    Integer(i64),
    /// A finite number. JSON has no others, so those are given as text.
    Real(f64),
    Text(String),
    Blob {
        base64: String,
    },
}

/// The rows of the last statement that returns any, and the rows that all affected.
#[derive(Serialize, JsonSchema)]
pub struct Sql {
    #[serde(flatten)]
    pub overall: Rows,
    /// One for each statement.
    pub results: Vec<Rows>,
}
