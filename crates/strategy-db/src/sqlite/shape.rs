//! A table's columns, and what identifies its rows.

use retake_sandbox_core::Result;
use rusqlite::Connection;

use super::{connection::select_number, error::SqliteResult};
use crate::sql::quote;

/// The names by which SQL reaches a row's rowid, unless a column has the name.
pub(super) const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) declared_type: String,
    /// How a key's column is compared.
    pub(super) collation: String,
}

/// The stored columns of a table, and what identifies its rows.
#[derive(Clone)]
pub(super) struct TableShape {
    pub(super) columns: Vec<Column>,
    /// The primary key. It is empty if there is none, or if it holds a NULL, as SQLite allows.
    pub(super) key: Vec<Column>,
    /// The rowid, unless there is none or it is the key.
    pub(super) rowid: Option<Column>,
}

impl TableShape {
    pub(super) fn read(db: &Connection, schema: &str, table: &str) -> SqliteResult<Self> {
        let columns = |sql: &str| -> SqliteResult<Vec<Column>> {
            let mut statement = db.prepare_cached(sql)?;
            let column = |row: &rusqlite::Row| {
                Ok(Column { name: row.get(0)?, declared_type: row.get(1)?, collation: row.get(2)? })
            };
            Ok(statement.query_map([table, schema], column)?.collect::<Result<_, _>>()?)
        };
        let columns_where = |condition: &str| {
            columns(&format!(
                "SELECT name, upper(type), 'BINARY' FROM pragma_table_xinfo(?1, ?2) WHERE {condition}"
            ))
        };
        let indexed_key = columns(
            "SELECT part.name, upper(info.type), part.coll
             FROM pragma_index_list(?1, ?2) list, pragma_index_xinfo(list.name, ?2) part, pragma_table_xinfo(?1, ?2) info
             WHERE list.origin = 'pk' AND part.key AND info.cid = part.cid ORDER BY part.seqno",
        )?;
        let mut shape =
            Self { columns: columns_where("NOT hidden")?, key: columns_where("pk")?, rowid: None };
        // A primary key without an index is an INTEGER PRIMARY KEY, which is the rowid itself.
        if indexed_key.is_empty() && !shape.key.is_empty() {
            return Ok(shape);
        }
        let all_columns = columns_where("1")?;
        let from = format!("{schema}.{}", quote(table));
        let alias = ROWID_NAMES.into_iter().find(|alias| {
            !all_columns.iter().any(|column| column.name.eq_ignore_ascii_case(alias))
        });
        // A table WITHOUT ROWID refuses this query.
        let alias =
            alias.filter(|alias| db.prepare(&format!("SELECT {alias} FROM {from}")).is_ok());
        shape.rowid = alias.map(|name| Column {
            name: name.into(),
            declared_type: "INTEGER".into(),
            collation: "BINARY".into(),
        });
        let nulls: Vec<String> =
            indexed_key.iter().map(|column| format!("{} ISNULL", quote(&column.name))).collect();
        let has_null = !nulls.is_empty()
            && select_number(
                db,
                &format!("SELECT EXISTS (SELECT 1 FROM {from} WHERE {})", nulls.join(" OR ")),
            )? == 1;
        shape.key = if has_null { Vec::new() } else { indexed_key };
        Ok(shape)
    }

    /// The columns that make a full copy of a row, the rowid first.
    pub(super) fn all_names(&self) -> String {
        column_list(self.rowid.iter().chain(&self.columns), "")
    }
}

/// The names of `columns` for SQL, each after `prefix`.
pub(super) fn column_list<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    prefix: &str,
) -> String {
    columns
        .into_iter()
        .map(|column| format!("{prefix}{}", quote(&column.name)))
        .collect::<Vec<_>>()
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(sql: &str) -> TableShape {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(sql).unwrap();
        TableShape::read(&db, "main", "t").unwrap()
    }

    #[test]
    fn a_full_copy_has_the_rowid_only_if_it_is_apart_from_the_key() {
        assert_eq!(shape("CREATE TABLE t (a INTEGER PRIMARY KEY, b)").all_names(), r#""a", "b""#);
        assert_eq!(shape("CREATE TABLE t (a PRIMARY KEY) WITHOUT ROWID").all_names(), r#""a""#);
        assert_eq!(shape("CREATE TABLE t (a TEXT PRIMARY KEY)").all_names(), r#""rowid", "a""#);
        assert_eq!(shape("CREATE TABLE t (rowid)").all_names(), r#""_rowid_", "rowid""#);
    }

    #[test]
    fn a_key_that_holds_a_null_is_no_key() {
        assert_eq!(shape("CREATE TABLE t (a TEXT PRIMARY KEY)").key.len(), 1);
        assert!(
            shape("CREATE TABLE t (a TEXT PRIMARY KEY); INSERT INTO t VALUES (NULL)")
                .key
                .is_empty()
        );
    }
}
