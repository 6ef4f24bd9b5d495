//! Finding the rows that a merge would leave without their parent.
//!
//! SQLite enforces foreign keys only on request, so each side may hold orphans already. Those
//! are not the merge's doing, and do not count. `PRAGMA foreign_key_check` cannot tell them from
//! new ones, since it names a row by a rowid that may change, or not at all.

use std::collections::{BTreeMap, BTreeSet};

use retake_sandbox_core::Result;
use rusqlite::Connection;

use crate::{
    row_merge::NAMED_CONFLICTS,
    sql::quote,
    sqlite::{
        connection::select_number,
        error::SqliteResult,
        rows::temporary_table,
        schema::{Kind, ObjectKey, Schema, table_key},
        shape::TableShape,
    },
};

/// Collects the orphans of each version, to tell which ones the merge has made.
pub(super) struct Orphans {
    /// A temporary table of the orphans that were found, each with the version that has it.
    found: String,
    /// The tables that the merge writes.
    written: BTreeSet<ObjectKey>,
}

/// A row without its parent, for people.
pub(super) struct Orphan {
    pub(super) table: String,
    pub(super) row: String,
    /// The table that should hold the parent.
    pub(super) parent: String,
}

/// One of a child table's foreign keys.
struct ForeignKey {
    parent: String,
    columns: Vec<Reference>,
}

/// One column of a foreign key.
struct Reference {
    child_column: String,
    /// `None` stands for the column at the same position in the parent's primary key.
    parent_column: Option<String>,
}

fn foreign_keys(db: &Connection, schema: &Schema, table: &str) -> SqliteResult<Vec<ForeignKey>> {
    let mut statement = db.prepare_cached(
        r#"SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?, ?) ORDER BY id, seq"#,
    )?;
    let mut rows = statement.query((table, schema.name))?;
    let mut keys = BTreeMap::<i64, ForeignKey>::new();
    while let Some(row) = rows.next()? {
        let key = keys
            .entry(row.get(0)?)
            .or_insert(ForeignKey { parent: row.get(1)?, columns: Vec::new() });
        key.columns.push(Reference { child_column: row.get(2)?, parent_column: row.get(3)? });
    }
    Ok(keys.into_values().collect())
}

impl Orphans {
    /// Records the orphans that the present version has, before the merge writes it.
    pub(super) fn before_merge(
        db: &Connection,
        present: &Schema,
        written: BTreeSet<ObjectKey>,
    ) -> SqliteResult<Self> {
        let orphans = Self { found: temporary_table(), written };
        db.execute_batch(&format!("CREATE TABLE {} (version, child, row, parent)", orphans.found))?;
        orphans.record(db, present, "present")?;
        Ok(orphans)
    }

    fn record(&self, db: &Connection, schema: &Schema, version: &str) -> SqliteResult<()> {
        for (key, child) in schema.objects.iter().filter(|(_, object)| object.kind == Kind::Table) {
            for foreign_key in foreign_keys(db, schema, &child.name)? {
                if self.written.contains(key)
                    || self.written.contains(&table_key(&foreign_key.parent))
                {
                    let select = select_orphans(db, schema, &child.name, &foreign_key)?;
                    let sql = format!(
                        "INSERT INTO {} SELECT ?1, ?2, row, lower(?3) FROM ({select})",
                        self.found
                    );
                    db.execute(&sql, (version, &child.name, &foreign_key.parent))?;
                }
            }
        }
        Ok(())
    }

    /// The first few orphans that the merged database has, and neither side had.
    pub(super) fn made_by_merge(
        self,
        db: &Connection,
        incoming: &Schema,
    ) -> SqliteResult<Vec<Orphan>> {
        let found = &self.found;
        self.record(db, &Schema::read(db, "main")?, "merged")?;
        if select_number(db, &format!("SELECT count(*) FROM {found} WHERE version = 'merged'"))?
            == 0
        {
            return Ok(Vec::new());
        }
        self.record(db, incoming, "incoming")?;
        let mut new = db.prepare(&format!(
            "SELECT child, row, parent FROM {found} GROUP BY 1, 2, 3
             HAVING sum(version = 'merged') > sum(version != 'merged') LIMIT {NAMED_CONFLICTS}"
        ))?;
        let mut rows = new.query([])?;
        let mut orphans = Vec::new();
        while let Some(row) = rows.next()? {
            let text = |index| {
                row.get_ref(index).map(|value| {
                    String::from_utf8_lossy(value.as_bytes().unwrap_or_default()).into_owned()
                })
            };
            orphans.push(Orphan { table: text(0)?, row: text(1)?, parent: text(2)? });
        }
        Ok(orphans)
    }
}

/// Selects, as `row`, the key and the reference of each row whose parent is missing.
fn select_orphans(
    db: &Connection,
    schema: &Schema,
    child: &str,
    foreign_key: &ForeignKey,
) -> SqliteResult<String> {
    let ForeignKey { parent, columns } = foreign_key;
    let referring: Vec<&String> = columns.iter().map(|column| &column.child_column).collect();
    let key = TableShape::read(db, schema.name, child)?.key;
    let mut names: Vec<&String> = key.iter().map(|column| &column.name).collect();
    names.retain(|name| !referring.contains(name));
    names.extend(&referring);
    let cells: Vec<String> = names
        .iter()
        .map(|name| format!("'{}=' || quote(c.{})", name.replace('\'', "''"), quote(name)))
        .collect();
    let mut conditions: Vec<String> =
        referring.iter().map(|name| format!("c.{} NOTNULL", quote(name))).collect();
    let mut join = String::new();
    // Without the parent table, every row that refers to it is an orphan.
    if schema.table(&table_key(parent)).is_some() {
        // A foreign key that fits no columns of its parent cannot be checked, by us or by anyone.
        let Some(referred) = parent_columns(db, schema, foreign_key)? else {
            return Ok("SELECT '' row WHERE 0".to_owned());
        };
        let matches: Vec<String> = referred
            .iter()
            .zip(&referring)
            .map(|(to, from)| format!("p.{} = +c.{}", quote(to), quote(from)))
            .collect();
        join =
            format!("LEFT JOIN {}.{} p ON {}", schema.name, quote(parent), matches.join(" AND "));
        conditions.extend(referred.first().map(|to| format!("p.{} ISNULL", quote(to))));
    }
    Ok(format!(
        "SELECT {} row FROM {}.{} c {join} WHERE {}",
        cells.join(" || ', ' || "),
        schema.name,
        quote(child),
        conditions.join(" AND ")
    ))
}

/// The parent's column for each column of `foreign_key`, or `None` if the parent lacks one.
fn parent_columns(
    db: &Connection,
    schema: &Schema,
    foreign_key: &ForeignKey,
) -> SqliteResult<Option<Vec<String>>> {
    struct ParentColumn {
        name: String,
        /// It counts from 1, and is 0 for a column outside the primary key.
        position_in_key: u32,
    }
    let mut statement = db.prepare_cached("SELECT name, pk FROM pragma_table_xinfo(?, ?)")?;
    let known = statement.query_map((&foreign_key.parent, schema.name), |row| {
        Ok(ParentColumn { name: row.get(0)?, position_in_key: row.get(1)? })
    })?;
    let known: Vec<ParentColumn> = known.collect::<Result<_, _>>()?;
    let find = |(position, reference): (u32, &Reference)| {
        let column = known.iter().find(|column| match &reference.parent_column {
            Some(name) => name.eq_ignore_ascii_case(&column.name),
            None => column.position_in_key == position,
        })?;
        Some(column.name.clone())
    };
    Ok((1..).zip(&foreign_key.columns).map(find).collect())
}
