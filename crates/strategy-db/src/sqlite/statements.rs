//! Running a user's SQL, and refusing what would reach beyond the sandbox.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use retake_sandbox_core::{Error, ErrorKind, Result, Rows, Value};
use retake_store::lock;
use rusqlite::{
    Batch, Connection, ErrorCode, Statement,
    config::DbConfig,
    fallible_iterator::FallibleIterator,
    hooks::{AuthAction, AuthContext, Authorization},
    types::{Value as SqliteValue, ValueRef},
};

use super::{
    error::{SqliteError, SqliteResult, reason},
    schema::{ObjectKey, PRAGMAS, table_key},
};
use crate::script::{self, ResultBudget, ScriptMode};

/// The pragmas that take a value and neither outlast a transaction nor weaken it.
const HARMLESS_PRAGMAS: [&str; 16] = [
    "case_sensitive_like",
    "defer_foreign_keys",
    "foreign_key_check",
    "foreign_key_list",
    "foreign_keys",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "legacy_alter_table",
    "optimize",
    "quick_check",
    "recursive_triggers",
    "table_info",
    "table_list",
    "table_xinfo",
];

/// Decides which actions a user's statement may take, and remembers what it has seen.
#[derive(Default)]
pub(super) struct Authorizer {
    /// Whether a user's script is running. retake's own statements may do anything.
    is_guarding: bool,
    /// Why an action was denied. SQLite itself reports only that it was.
    refusal: Option<Error>,
    /// The value that the latest statement gave `PRAGMA foreign_keys`.
    foreign_keys: Option<bool>,
    /// The tables that any statement so far could write.
    pub(super) written_tables: BTreeSet<ObjectKey>,
}

/// A connection that runs a user's scripts.
pub(super) struct Session {
    pub(super) db: Connection,
    pub(super) authorizer: Arc<Mutex<Authorizer>>,
    mode: ScriptMode,
}

impl Session {
    pub(super) fn new(mut db: Connection, mode: ScriptMode) -> SqliteResult<Self> {
        let authorizer: Arc<Mutex<Authorizer>> = Arc::default();
        let shared = Arc::clone(&authorizer);
        db.authorizer(Some(move |context: AuthContext| {
            lock(&shared).judge(&context.action, mode)
        }))?;
        Ok(Self { db, authorizer, mode })
    }

    pub(super) fn run(&self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>> {
        if script.contains('\0') {
            return Err(Error::new(ErrorKind::InvalidInput, "the SQL holds a NUL character")
                .with_hint("Pass such text as a parameter."));
        }
        let mut results = Vec::new();
        lock(&self.authorizer).is_guarding = true;
        let outcome = self.run_each(script, parameters, &mut results);
        let authorizer = &mut *lock(&self.authorizer);
        authorizer.is_guarding = false;
        let refusal = authorizer.refusal.take();
        match outcome {
            Ok(()) if results.is_empty() => Err(script::empty()),
            Ok(()) => Ok(results),
            Err(failure) => {
                let error = refusal.unwrap_or_else(|| statement_error(failure));
                Err(self.mode.explain_failure(error, results.len()))
            }
        }
    }

    fn run_each(
        &self,
        script: &str,
        parameters: &[Value],
        results: &mut Vec<Rows>,
    ) -> SqliteResult<()> {
        let mut batch = Batch::new(&self.db, script);
        let mut budget = ResultBudget::default();
        while let Some(mut statement) = batch.next()? {
            if !parameters.is_empty() && !matches!(batch.next(), Ok(None)) {
                return Err(script::parameters_for_several().into());
            }
            if statement.parameter_count() != parameters.len() {
                return Err(script::wrong_parameters(
                    statement.parameter_count(),
                    parameters.len(),
                )
                .into());
            }
            if self.mode == ScriptMode::InTransaction
                && asks_for_rollback(&statement.expanded_sql().unwrap_or_default())
            {
                return Err(script::refused("OR ROLLBACK").into());
            }
            results.push(self.run_one(&mut statement, parameters, &mut budget)?);
            // Within a transaction the pragma itself does nothing.
            let foreign_keys = lock(&self.authorizer).foreign_keys.take();
            if let Some(is_on) = foreign_keys {
                self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, is_on)?;
            }
        }
        Ok(())
    }

    fn run_one(
        &self,
        statement: &mut Statement,
        parameters: &[Value],
        budget: &mut ResultBudget,
    ) -> SqliteResult<Rows> {
        let mut result = Rows::default();
        result.columns = statement.column_names().map(String::from).collect();
        let before = self.db.total_changes();
        let mut rows =
            statement.query(rusqlite::params_from_iter(parameters.iter().map(to_sqlite)))?;
        while let Some(row) = rows.next()? {
            let values: Vec<Value> = (0..result.columns.len())
                .map(|index| row.get_ref(index).map(from_sqlite))
                .collect::<Result<_, _>>()?;
            budget.spend(&values)?;
            result.rows.push(values);
        }
        result.affected = if self.db.total_changes() == before { 0 } else { self.db.changes() };
        Ok(result)
    }
}

fn statement_error(failure: SqliteError) -> Error {
    match failure {
        SqliteError::Other(error) => error,
        SqliteError::Engine(cause)
            if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) =>
        {
            Error::new(ErrorKind::Busy, "the database is locked by another connection")
        }
        SqliteError::Engine(cause) => Error::new(ErrorKind::Database, reason(&cause))
            .with_hint("Mend the statement, then try again."),
    }
}

/// Whether the statement says `OR ROLLBACK`, which the authorizer does not see.
fn asks_for_rollback(sql: &str) -> bool {
    bare_words(&sql.to_ascii_uppercase())
        .windows(3)
        .any(|words| matches!(words, ["INSERT" | "UPDATE", "OR", "ROLLBACK"]))
}

/// The words of `sql` that are neither in a comment nor in quotes.
fn bare_words(sql: &str) -> Vec<&str> {
    const DELIMITERS: [(&str, &str); 4] = [("--", "\n"), ("/*", "*/"), ("'", "'"), ("\"", "\"")];
    let mut words = Vec::new();
    let mut rest = sql;
    while let Some(first) = rest.chars().next() {
        if let Some((start, end)) = DELIMITERS.iter().find(|(start, _)| rest.starts_with(start)) {
            rest = rest[start.len()..].split_once(end).map_or("", |(_, after)| after);
            continue;
        }
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        if length > 0 {
            words.push(&rest[..length]);
        }
        rest = &rest[length.max(first.len_utf8())..];
    }
    words
}

impl Authorizer {
    fn judge(&mut self, action: &AuthAction, mode: ScriptMode) -> Authorization {
        use AuthAction::*;
        let in_transaction = mode == ScriptMode::InTransaction;
        let refusal = match *action {
            Insert { table_name }
            | Update { table_name, .. }
            | Delete { table_name }
            | CreateTable { table_name }
            | DropTable { table_name }
            | AlterTable { table_name, .. } => {
                self.written_tables.insert(table_key(table_name));
                return Authorization::Allow;
            }
            _ if !self.is_guarding => return Authorization::Allow,
            // VACUUM attaches a database without a name.
            Attach { filename: "" | ":memory:" } if !in_transaction => return Authorization::Allow,
            Attach { .. } | Unknown { code: rusqlite::ffi::SQLITE_ATTACH, .. } => Error::new(
                ErrorKind::Unsupported,
                "ATTACH and VACUUM INTO are refused: they reach files outside the sandbox",
            )
            .with_hint("Run a program that does it with `retake plan exec`."),
            Transaction { .. } | Savepoint { .. } if in_transaction => {
                script::refused("BEGIN, COMMIT, ROLLBACK or a savepoint")
            }
            Pragma { pragma_name, pragma_value: Some(value) } if in_transaction => {
                let name = pragma_name.to_ascii_lowercase();
                if name == "foreign_keys" {
                    self.foreign_keys = Some(
                        ["1", "on", "true", "yes"].contains(&value.to_ascii_lowercase().as_str()),
                    );
                }
                if HARMLESS_PRAGMAS.iter().chain(&PRAGMAS).any(|known| *known == name) {
                    return Authorization::Allow;
                }
                script::refused(&format!("setting PRAGMA {name}"))
            }
            _ => return Authorization::Allow,
        };
        self.refusal = Some(refusal);
        Authorization::Deny
    }
}

fn to_sqlite(value: &Value) -> SqliteValue {
    match value {
        Value::Bool(truth) => SqliteValue::Integer((*truth).into()),
        Value::Integer(number) => SqliteValue::Integer(*number),
        Value::Real(number) => SqliteValue::Real(*number),
        Value::Text(text) => SqliteValue::Text(text.clone()),
        Value::Blob(bytes) => SqliteValue::Blob(bytes.clone()),
        _ => SqliteValue::Null,
    }
}

fn from_sqlite(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from),
        ValueRef::Blob(bytes) => bytes.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(mode: ScriptMode) -> Session {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE t (a)").unwrap();
        Session::new(db, mode).unwrap()
    }

    #[test]
    fn or_rollback_counts_only_outside_quotes_and_comments() {
        assert!(asks_for_rollback("insert /* é */ or -- x\n rollback into t values (1)"));
        assert!(!asks_for_rollback("SELECT 'INSERT OR ROLLBACK', \"UPDATE OR ROLLBACK\""));
        assert!(!asks_for_rollback("SELECT 1 -- INSERT OR ROLLBACK"));
    }

    #[test]
    fn a_script_cannot_end_or_weaken_the_sandboxs_transaction() {
        let session = session(ScriptMode::InTransaction);
        for script in
            ["COMMIT", "SAVEPOINT s", "PRAGMA synchronous = OFF", "UPDATE OR ROLLBACK t SET a = 1"]
        {
            assert_eq!(
                session.run(script, &[]).unwrap_err().kind(),
                ErrorKind::Unsupported,
                "{script}"
            );
        }
        session.run("PRAGMA user_version = 3", &[]).unwrap();
    }

    #[test]
    fn each_statement_has_its_own_result() {
        let session = session(ScriptMode::OwnConnection);
        let results =
            session.run("INSERT INTO t VALUES (1), (2); SELECT sum(a) FROM t", &[]).unwrap();
        assert_eq!(results[0].affected, 2);
        assert_eq!(results[1].affected, 0);
        assert_eq!(results[1].rows, [[Value::Integer(3)]]);
    }
}
