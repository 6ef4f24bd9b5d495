//! Reading rows as text for people.

use retake_sandbox_core::{Cell, ChangedRow};
use rusqlite::{Connection, types::ValueRef};

use super::error::SqliteResult;
use crate::report::{describe_row, describe_text};

/// One version of a row.
pub(super) struct KeyedRow {
    /// As in [`ChangedRow::key`].
    key: Option<String>,
    pub(super) cells: Vec<Cell>,
}

impl KeyedRow {
    pub(super) fn deleted(self) -> ChangedRow {
        ChangedRow { key: self.key, old: Some(self.cells), new: None }
    }

    pub(super) fn added(self) -> ChangedRow {
        ChangedRow { key: self.key, old: None, new: Some(self.cells) }
    }
}

/// The rows that `sql` selects. Its first column is their key, or NULL.
pub(super) fn read_keyed_rows(db: &Connection, sql: &str) -> SqliteResult<Vec<KeyedRow>> {
    let mut statement = db.prepare(sql)?;
    let names: Vec<String> = statement.column_names().map(String::from).collect();
    let read = |row: &rusqlite::Row| {
        let cells = names.iter().enumerate().skip(1).map(|(index, name)| cell_of(row, index, name));
        Ok(KeyedRow { key: row.get(0)?, cells: cells.collect() })
    };
    Ok(statement.query_map([], read)?.collect::<Result<_, _>>()?)
}

/// The first row of `source`, which is what follows `SELECT`, if it has one.
pub(super) fn describe_first_row(db: &Connection, source: &str) -> SqliteResult<Option<String>> {
    let rows = read_keyed_rows(db, &format!("SELECT NULL, {source} LIMIT 1"))?;
    Ok(rows.first().map(|row| describe_row(&row.cells)))
}

pub(super) fn cell_of(row: &rusqlite::Row, index: usize, column: &str) -> Cell {
    Cell::new(column, describe_value(row.get_ref(index).unwrap_or(ValueRef::Null)))
}

fn describe_value(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(bytes) => describe_text(bytes),
        ValueRef::Blob(bytes) if bytes.len() > 24 => format!("({} bytes)", bytes.len()),
        ValueRef::Blob(bytes) => {
            format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
    }
}
