//! The tables, indexes, views and triggers that a database defines.

use std::collections::BTreeMap;

use retake_sandbox_core::Result;
use rusqlite::Connection;

use super::{connection::select_number, error::SqliteResult, shape::ROWID_NAMES};
use crate::sql::quote;

/// The settings that are data, and so are compared and merged.
pub(super) const PRAGMAS: [&str; 2] = ["user_version", "application_id"];
/// The modules for virtual tables that come with SQLite.
const MODULES: [&str; 5] = ["fts3", "fts4", "fts5", "rtree", "geopoly"];
/// What those modules add to a virtual table's name for the shadow tables that store its data.
const SHADOW_SUFFIXES: [&str; 11] = [
    "config", "content", "data", "docsize", "idx", "node", "parent", "rowid", "segdir", "segments",
    "stat",
];

/// The kinds of object, in the order in which they can be created.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Table,
    Virtual,
    Index,
    View,
    Trigger,
}

/// One entry of `sqlite_schema`.
#[derive(Clone)]
pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// The table or view that an index or trigger is on. Otherwise its own name.
    pub(super) table: String,
    pub(super) sql: String,
    /// Its place in the order of creation, which decides the order in which triggers fire.
    pub(super) rank: i64,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name && self.sql == other.sql
    }
}

/// What identifies an object within a schema.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ObjectKey {
    /// Triggers have a namespace of their own.
    is_trigger: bool,
    /// In lower case.
    pub(super) name: String,
}

pub(super) fn table_key(name: &str) -> ObjectKey {
    ObjectKey { is_trigger: false, name: name.to_ascii_lowercase() }
}

pub(super) struct Schema {
    /// The name that the database is attached as.
    pub(super) name: &'static str,
    pub(super) objects: BTreeMap<ObjectKey, Object>,
}

impl Schema {
    pub(super) fn read(db: &Connection, name: &'static str) -> SqliteResult<Self> {
        let mut statement = db.prepare(&format!(
            r"SELECT type, name, tbl_name, rootpage, sql, rowid FROM {name}.sqlite_schema
              WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\'"
        ))?;
        let objects = statement.query_map([], |row| {
            let kind = match (row.get_ref(0)?.as_str()?, row.get::<_, Option<i64>>(3)?) {
                ("table", None | Some(0)) => Kind::Virtual,
                ("table", _) => Kind::Table,
                ("index", _) => Kind::Index,
                ("view", _) => Kind::View,
                _ => Kind::Trigger,
            };
            let object = Object {
                kind,
                name: row.get(1)?,
                table: row.get(2)?,
                sql: row.get(4)?,
                rank: row.get(5)?,
            };
            let key = ObjectKey {
                is_trigger: kind == Kind::Trigger,
                name: object.name.to_ascii_lowercase(),
            };
            Ok((key, object))
        })?;
        Ok(Self { name, objects: objects.collect::<Result<_, _>>()? })
    }

    pub(super) fn table(&self, key: &ObjectKey) -> Option<&Object> {
        self.objects.get(key).filter(|object| object.kind == Kind::Table)
    }

    /// This schema's objects that the database `main` lacks, in the order to create them in.
    pub(super) fn missing_from(&self, db: &Connection) -> SqliteResult<Vec<&Object>> {
        let found = Self::read(db, "main")?;
        let missing = self.objects.iter().filter(|(key, _)| !found.objects.contains_key(*key));
        let mut missing: Vec<&Object> = missing.map(|(_, object)| object).collect();
        missing.sort_by_key(|object| (object.kind, object.rank));
        Ok(missing)
    }

    /// Drops from the database `main` those of this schema's objects that `should_drop` picks.
    pub(super) fn drop_from(
        &self,
        db: &Connection,
        should_drop: impl Fn(&ObjectKey, &Object) -> bool,
    ) -> SqliteResult<()> {
        let mut objects: Vec<_> =
            self.objects.iter().filter(|(key, object)| should_drop(key, object)).collect();
        objects.sort_by_key(|(_, object)| std::cmp::Reverse(object.kind));
        objects.into_iter().try_for_each(|(_, object)| object.drop(db))
    }

    fn virtual_tables(&self) -> impl Iterator<Item = (&ObjectKey, &Object)> {
        self.objects.iter().filter(|(_, object)| object.kind == Kind::Virtual)
    }

    /// The virtual table that keeps its data in the table `key`, if any. An unknown module may use
    /// any suffix.
    pub(super) fn owner(&self, key: &ObjectKey) -> Option<&ObjectKey> {
        self.table(key)?;
        let owns = |(owner, object): &(&ObjectKey, &Object)| {
            let suffix = key.name.strip_prefix(&owner.name).and_then(|rest| rest.strip_prefix('_'));
            suffix.is_some_and(|suffix| {
                SHADOW_SUFFIXES.contains(&suffix)
                    || !MODULES.iter().any(|module| object.mentions(module))
            })
        };
        self.virtual_tables().filter(owns).map(|(owner, _)| owner).last()
    }

    /// The tables that a virtual table is an index of: by its `content` option, or by triggers.
    pub(super) fn sources(&self, index: &Object) -> Vec<ObjectKey> {
        let triggers = self
            .objects
            .values()
            .filter(|object| object.kind == Kind::Trigger && object.mentions(&index.name));
        triggers
            .map(|trigger| table_key(&trigger.table))
            .chain(index.option("content").map(|table| table_key(&table)))
            .collect()
    }

    /// Whether a virtual table that indexes `table` refers to its rows by their rowids.
    pub(super) fn is_indexed_by_rowid(&self, table: &str) -> bool {
        let key = table_key(table);
        let gets_rowid_from_trigger = |index: &Object| {
            let uses = |trigger: &Object| {
                ROWID_NAMES.iter().any(|name| trigger.mentions(&format!("new.{name}")))
            };
            self.objects.values().any(|object| {
                table_key(&object.table) == key && object.mentions(&index.name) && uses(object)
            })
        };
        self.virtual_tables().any(|(_, index)| {
            if index.option("content").is_some_and(|content| table_key(&content) == key) {
                index
                    .option("content_rowid")
                    .is_none_or(|column| ROWID_NAMES.contains(&column.as_str()))
            } else {
                gets_rowid_from_trigger(index)
            }
        })
    }

    pub(super) fn pragma(&self, db: &Connection, pragma: &str) -> SqliteResult<i64> {
        select_number(db, &format!("PRAGMA {}.{pragma}", self.name))
    }

    /// The counters of the AUTOINCREMENT tables.
    pub(super) fn sequences(&self, db: &Connection) -> SqliteResult<BTreeMap<String, i64>> {
        if !db.table_exists(Some(self.name), "sqlite_sequence")? {
            return Ok(BTreeMap::new());
        }
        let mut statement = db.prepare(&format!(
            "SELECT CAST(name AS TEXT), CAST(seq AS INTEGER) FROM {}.sqlite_sequence
             WHERE name NOTNULL AND seq NOTNULL",
            self.name
        ))?;
        Ok(statement
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?)
    }
}

impl Object {
    /// Whether `name` is a word of its definition.
    pub(super) fn mentions(&self, name: &str) -> bool {
        let sql = self.sql.to_ascii_lowercase();
        let name = name.to_ascii_lowercase();
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        [name.replace('"', "\"\""), name].iter().any(|name| {
            sql.match_indices(name).any(|(at, _)| {
                !sql[..at].ends_with(in_word) && !sql[at + name.len()..].starts_with(in_word)
            })
        })
    }

    /// The value of one of a virtual table's options, in lower case.
    fn option(&self, name: &str) -> Option<String> {
        let arguments = self.sql.split_once('(')?.1.to_ascii_lowercase();
        let options = arguments.split(',').filter_map(|argument| argument.split_once('='));
        let (_, value) =
            options.into_iter().find(|(key, _)| key.split_whitespace().last() == Some(name))?;
        Some(value.trim_matches(|c: char| c.is_whitespace() || "'\"`[])".contains(c)).to_owned())
    }

    /// Creates the object in the database `main`. A virtual table gets only its entry in
    /// `sqlite_schema`, since its shadow tables are made and filled like any others, and its module
    /// may be unknown here.
    pub(super) fn create(&self, db: &Connection) -> SqliteResult<()> {
        match self.kind {
            Kind::Virtual => edit_schema(
                db,
                "INSERT INTO main.sqlite_schema VALUES ('table', ?1, ?1, 0, ?2)",
                self,
            ),
            _ => Ok(db.execute(&self.sql, []).map(drop)?),
        }
    }

    fn drop(&self, db: &Connection) -> SqliteResult<()> {
        let kind = match self.kind {
            Kind::Virtual => {
                return edit_schema(
                    db,
                    "DELETE FROM main.sqlite_schema WHERE name = ?1 AND sql = ?2",
                    self,
                );
            }
            Kind::Table => "TABLE",
            Kind::Index => "INDEX",
            Kind::View => "VIEW",
            Kind::Trigger => "TRIGGER",
        };
        Ok(db.execute_batch(&format!("DROP {kind} IF EXISTS main.{}", quote(&self.name)))?)
    }
}

/// Runs `sql` on `sqlite_schema`, with the object's name as `?1` and its definition as `?2`.
fn edit_schema(db: &Connection, sql: &str, object: &Object) -> SqliteResult<()> {
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db.execute(sql, [&object.name, &object.sql])?;
    // A new version makes other connections read the schema again.
    let version = (select_number(db, "PRAGMA main.schema_version")? as i32).wrapping_add(1);
    Ok(db.execute_batch(&format!(
        "PRAGMA main.schema_version = {version}; PRAGMA writable_schema = RESET"
    ))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(sql: &str) -> Schema {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(sql).unwrap();
        Schema::read(&db, "main").unwrap()
    }

    #[test]
    fn a_definition_mentions_only_whole_words() {
        let schema = schema("CREATE TABLE Users (id); CREATE VIEW v AS SELECT id FROM Users");
        let view = &schema.objects[&table_key("V")];
        assert!(view.mentions("users"));
        assert!(!view.mentions("user"));
    }

    #[test]
    fn a_virtual_table_owns_only_its_shadow_tables() {
        let schema = schema(
            "CREATE VIRTUAL TABLE notes USING fts5(body); CREATE TABLE notes_archive (body)",
        );
        let owner = |name| schema.owner(&table_key(name)).map(|key| key.name.as_str());
        assert_eq!(owner("notes_data"), Some("notes"));
        assert_eq!(owner("notes_archive"), None);
    }

    #[test]
    fn an_external_content_index_uses_rowids_unless_it_names_a_column() {
        let schema = schema(
            "CREATE TABLE a (body); CREATE VIRTUAL TABLE x USING fts5(body, content='a');
         CREATE TABLE b (id, body);
         CREATE VIRTUAL TABLE y USING fts5(body, content='b', content_rowid='id')",
        );
        assert!(schema.is_indexed_by_rowid("a"));
        assert!(!schema.is_indexed_by_rowid("b"));
    }
}
