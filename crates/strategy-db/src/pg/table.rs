//! A table's saved rows, and walking several versions of them in step.

use std::{collections::BTreeMap, io::BufRead};

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind};
use retake_tree_store::{ContentReader, Store, tree::Content};
use serde::{Deserialize, Serialize};

use super::server::{Attempt, select_json};
use crate::report::{describe_row, describe_text, quote};

/// The condition that the namespace `n` is neither the system's nor a temporary one.
pub(super) const USER_SCHEMAS: &str = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

/// Part of the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Table {
    /// Its name, after its schema's unless that is `public`.
    pub(super) shown: String,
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
    pub(super) kind: String,
}

impl Column {
    fn is_integer(&self) -> bool {
        matches!(self.kind.as_str(), "smallint" | "integer" | "bigint")
    }
}

impl Table {
    /// By their names in SQL. A partition is a table, and a partitioned table is none.
    pub(super) fn read_all(client: &mut Client) -> Attempt<BTreeMap<String, Self>> {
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
    pub(super) fn list(&self, prefix: &str) -> String {
        self.columns
            .iter()
            .map(|column| format!("{prefix}{}", quote(&column.name)))
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(super) fn copy_from(&self, name: &str, encoding: &str) -> String {
        let columns =
            if self.columns.is_empty() { String::new() } else { format!(" ({})", self.list("")) };
        format!("COPY {name}{columns} FROM STDIN (ENCODING '{encoding}')")
    }

    /// The order must be that of [`Rows::key`], so it depends on no collation.
    pub(super) fn select_sorted(&self, name: &str, encoding: &str) -> String {
        let order = |column: &Column| {
            let cell = format!("t.{}", quote(&column.name));
            match column.is_integer() || column.kind == "uuid" {
                true => cell,
                false => format!(
                    "CASE WHEN num_nulls({cell}) = 0 THEN convert_to(format('%s', {cell}), '{encoding}') END"
                ),
            }
        };
        let order: Vec<String> = self.key().iter().map(order).collect();
        let order =
            if order.is_empty() { String::new() } else { format!("ORDER BY {}", order.join(", ")) };
        format!(
            "COPY (SELECT {} FROM ONLY {name} t {order}) TO STDOUT (ENCODING '{encoding}')",
            self.list("t.")
        )
    }

    /// The first `count` cells of a row, for people.
    pub(super) fn describe(&self, line: &[u8], count: usize) -> String {
        let value = |column: &Column, cell: &[u8]| match cell {
            b"\\N" => "NULL".to_owned(),
            _ if column.is_integer() => String::from_utf8_lossy(cell).into_owned(),
            _ => describe_text(&unescape(cell).collect::<Vec<_>>()),
        };
        describe_row(
            self.columns
                .iter()
                .zip(cells(line))
                .take(count)
                .map(|(column, cell)| (column.name.as_str(), value(column, cell))),
        )
    }
}

pub(super) fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.strip_suffix(b"\n").unwrap_or(line).split(|byte| *byte == b'\t')
}

fn unescape(cell: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = cell.iter().copied();
    std::iter::from_fn(move || match bytes.next()? {
        b'\\' => bytes.next().map(|letter| {
            b"btnvfr"
                .iter()
                .position(|known| *known == letter)
                .map_or(letter, |index| 8 + index as u8)
        }),
        byte => Some(byte),
    })
}

/// One version's rows, in order.
struct Rows<'a> {
    table: &'a Table,
    reader: ContentReader<'a>,
    /// The next row, which is empty at the end.
    line: Vec<u8>,
    /// Its key, as bytes that sort as the server sorted the rows.
    key: Vec<u8>,
}

impl Rows<'_> {
    fn advance(&mut self) -> Attempt<()> {
        self.line.clear();
        self.key.clear();
        self.reader.read_until(b'\n', &mut self.line)?;
        for (column, cell) in self.table.key().iter().zip(cells(&self.line)) {
            let number = column
                .is_integer()
                .then(|| str::from_utf8(cell).ok()?.parse::<i64>().ok())
                .flatten();
            self.key.push(u8::from(cell == b"\\N"));
            match number {
                Some(number) => self.key.extend((number ^ i64::MIN).to_be_bytes()),
                None => self.key.extend(unescape(cell).chain([0])),
            }
        }
        Ok(())
    }
}

/// What one version has for a key.
#[derive(Default)]
pub(super) struct Found {
    /// The row, with its newline. Empty if there is none.
    pub(super) line: Vec<u8>,
    /// More than one only in a table without a key.
    pub(super) copies: u64,
}

/// Calls `visit` for each key that any version has. They must all have the same key.
pub(super) fn walk<const N: usize>(
    store: &Store,
    versions: [&(Table, Content); N],
    mut visit: impl FnMut(&[Found; N]) -> Attempt<()>,
) -> Attempt<()> {
    let mut readers = versions.map(|(table, rows)| Rows {
        table,
        reader: ContentReader::new(store, *rows),
        line: Vec::new(),
        key: Vec::new(),
    });
    readers.iter_mut().try_for_each(Rows::advance)?;
    let (mut found, mut key) = (std::array::from_fn(|_| Found::default()), Vec::new());
    while let Some(least) =
        readers.iter().filter(|rows| !rows.line.is_empty()).map(|rows| &rows.key).min()
    {
        if *least < key {
            return Err(Error::new(
                ErrorKind::Damaged,
                format!("the saved rows of {} are out of order", versions[0].0.shown),
            )
            .into());
        }
        key.clone_from(least);
        for (rows, Found { line, copies }) in readers.iter_mut().zip(&mut found) {
            line.clear();
            *copies = 0;
            while !rows.line.is_empty() && rows.key == key {
                std::mem::swap(line, &mut rows.line);
                *copies += 1;
                rows.advance()?;
            }
        }
        visit(&found)?;
    }
    Ok(())
}
