//! A table's columns, and its rows in COPY's text format.

use std::collections::BTreeMap;

use postgres::Client;
use retake_sandbox_core::Cell;
use retake_store::tree::Content;
use serde::{Deserialize, Serialize};

use super::{error::PgResult, query::select_json};
use crate::{
    report::{describe_row, describe_text},
    sql::quote,
};

/// The condition that the namespace `n` is neither the system's nor a temporary one.
pub(super) const USER_SCHEMAS: &str = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

const NULL_CELL: &[u8] = b"\\N";

/// Part of the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Table {
    /// Its name, after its schema's unless that is `public`.
    #[serde(rename = "shown")]
    pub(super) display_name: String,
    /// The stored columns, the primary key's first.
    pub(super) columns: Vec<Column>,
    /// How many of them the key has. With none, rows are sorted by all columns.
    pub(super) key_length: usize,
    /// Whether an extension makes it, and may put rows in it.
    pub(super) of_extension: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    pub(super) name: String,
    /// Its type in SQL.
    pub(super) kind: String,
}

/// A table with its rows. It is stored as an array of its fields, in this order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "(Table, Content)")]
pub(super) struct SavedTable {
    pub(super) table: Table,
    /// In COPY's text format, sorted by key.
    pub(super) rows: Content,
}

impl From<SavedTable> for (Table, Content) {
    fn from(saved: SavedTable) -> Self {
        (saved.table, saved.rows)
    }
}

impl Column {
    fn is_integer(&self) -> bool {
        matches!(self.kind.as_str(), "smallint" | "integer" | "bigint")
    }
}

impl Table {
    /// The user's tables, by their names in SQL. Partitions count as tables, and partitioned tables
    /// do not.
    pub(super) fn read_all(client: &mut Client) -> PgResult<BTreeMap<String, Self>> {
        // A dump does not keep the order of inherited columns, so those go by name.
        let sql = format!(
            "SELECT json_object_agg(format('%I.%I', nspname, relname), json_build_object(
                'shown', concat(nullif(nspname, 'public') || '.', relname),
                'key_length', coalesce(cardinality(conkey), 0),
                'of_extension', EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')),
                'columns', coalesce((
                    SELECT json_agg(json_build_object('name', attname, 'kind', format_type(atttypid, atttypmod))
                        ORDER BY array_position(conkey, attnum), CASE WHEN attinhcount > 0 THEN attname END, attnum)
                    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''), '[]')
            ))::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            LEFT JOIN pg_constraint ON conrelid = c.oid AND contype = 'p'
                AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (conkey) AND attgenerated <> '')
            WHERE relkind = 'r' AND {USER_SCHEMAS}"
        );
        Ok(select_json::<Option<_>>(client, &sql, &[])?.unwrap_or_default())
    }

    /// The columns that rows are sorted by.
    pub(super) fn key(&self) -> &[Column] {
        if self.key_length == 0 {
            &self.columns
        } else {
            &self.columns[..self.key_length.min(self.columns.len())]
        }
    }

    /// The names of its columns for SQL, each after `prefix`.
    pub(super) fn column_list(&self, prefix: &str) -> String {
        self.columns
            .iter()
            .map(|column| format!("{prefix}{}", quote(&column.name)))
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(super) fn copy_from(&self, name: &str, encoding: &str) -> String {
        let columns = if self.columns.is_empty() {
            String::new()
        } else {
            format!(" ({})", self.column_list(""))
        };
        format!("COPY {name}{columns} FROM STDIN (ENCODING '{encoding}')")
    }

    /// The statement that copies out all rows of `source`, which is the table or a query of it. Their
    /// order must be that of [`sort_key`](Self::sort_key), so it depends on no collation.
    pub(super) fn select_sorted(&self, source: &str, encoding: &str) -> String {
        let order = |column: &Column| {
            let cell = format!("t.{}", quote(&column.name));
            if column.is_integer() || column.kind == "uuid" {
                return cell;
            }
            format!(
                "CASE WHEN num_nulls({cell}) = 0 THEN convert_to(format('%s', {cell}), '{encoding}') END"
            )
        };
        let order: Vec<String> = self.key().iter().map(order).collect();
        let order =
            if order.is_empty() { String::new() } else { format!("ORDER BY {}", order.join(", ")) };
        format!(
            "COPY (SELECT {} FROM {source} t {order}) TO STDOUT (ENCODING '{encoding}')",
            self.column_list("t.")
        )
    }

    /// Sets `key` to the key of the row `line`, as bytes that sort as the server sorted the rows.
    pub(super) fn sort_key(&self, line: &[u8], key: &mut Vec<u8>) {
        key.clear();
        for (column, cell) in self.key().iter().zip(cells(line)) {
            // NULL sorts last.
            key.push(u8::from(cell == NULL_CELL));
            if column.is_integer()
                && let Some(number) = parse_integer(cell)
            {
                // With the sign bit flipped, negative numbers sort first.
                key.extend((number ^ i64::MIN).to_be_bytes());
            } else {
                key.extend(unescape(cell).chain([0]));
            }
        }
    }

    /// The first `count` cells of a row, for people.
    pub(super) fn describe(&self, line: &[u8], count: usize) -> String {
        describe_row(&self.cells_of(line, count))
    }

    /// What tells the row `line` from all others, if the table has a key.
    pub(super) fn key_of(&self, line: &[u8]) -> Option<String> {
        let key: Vec<&[u8]> = cells(line).take(self.key_length).collect();
        if key.is_empty() { None } else { Some(blake3::hash(&key.join(&b'\t')).to_string()) }
    }

    /// The first `count` values of the row `line`.
    pub(super) fn cells_of(&self, line: &[u8], count: usize) -> Vec<Cell> {
        let value = |column: &Column, cell: &[u8]| match cell {
            NULL_CELL => "NULL".to_owned(),
            _ if column.is_integer() => String::from_utf8_lossy(cell).into_owned(),
            _ => describe_text(&unescape(cell).collect::<Vec<_>>()),
        };
        let pairs = self.columns.iter().zip(cells(line)).take(count);
        pairs.map(|(column, cell)| Cell::new(&column.name, value(column, cell))).collect()
    }
}

pub(super) fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.strip_suffix(b"\n").unwrap_or(line).split(|byte| *byte == b'\t')
}

fn parse_integer(cell: &[u8]) -> Option<i64> {
    str::from_utf8(cell).ok()?.parse().ok()
}

/// The bytes that a cell of COPY's text format stands for.
fn unescape(cell: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = cell.iter().copied();
    std::iter::from_fn(move || {
        let byte = bytes.next()?;
        if byte != b'\\' {
            return Some(byte);
        }
        bytes.next().map(unescaped)
    })
}

/// The byte that a backslash and `letter` stand for.
pub(super) fn unescaped(letter: u8) -> u8 {
    match letter {
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table whose key is an integer and a text.
    fn table() -> Table {
        let column =
            |name: &str, kind: &str| Column { name: name.to_owned(), kind: kind.to_owned() };
        Table {
            display_name: "t".to_owned(),
            columns: vec![column("id", "integer"), column("name", "text"), column("note", "text")],
            key_length: 2,
            of_extension: false,
        }
    }

    #[test]
    fn escapes_stand_for_their_bytes() {
        assert_eq!(unescape(br"a\b\t\n\v\f\r\\").collect::<Vec<_>>(), b"a\x08\t\n\x0b\x0c\r\\");
    }

    #[test]
    fn keys_sort_as_on_the_server() {
        let rows = ["-10\tz", "-2\tz", "9\ta", "9\ta\\n", "9\ta!", "9\t\\N", "10\ta", "\\N\ta"];
        let keys = rows.map(|row| {
            let mut key = Vec::new();
            table().sort_key(format!("{row}\tx\n").as_bytes(), &mut key);
            key
        });
        assert!(keys.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_row_is_described_by_its_columns() {
        assert_eq!(table().describe(b"1\tit's\t\\N\n", 3), "id=1, name='it''s', note=NULL");
        assert_eq!(table().describe(b"1\tit's\t\\N\n", 1), "id=1");
    }
}
