//! Running a user's SQL.

use postgres::{Client, SimpleQueryMessage, fallible_iterator::FallibleIterator};
use retake_sandbox_core::{Error, ErrorKind, Result, Rows, Value};

use super::{
    error::PgResult,
    lexer::{Statement, split},
    values::{Raw, from_binary, from_text, to_parameter},
};
use crate::script::{self, ResultBudget, ScriptMode};

const TRANSACTION_CONTROL: [&str; 8] =
    ["abort", "begin", "commit", "end", "release", "rollback", "savepoint", "start"];
/// Functions whose work no rollback takes back.
const IRREVERSIBLE_FUNCTIONS: [&str; 9] = [
    "dblink",
    "dblink_exec",
    "dblink_open",
    "dblink_send_query",
    "lo_export",
    "pg_file_rename",
    "pg_file_unlink",
    "pg_file_write",
    "setval",
];

/// The statements of `script`, if all of them may run.
pub(super) fn admit<'a>(
    script: &'a str,
    parameters: &[Value],
    mode: ScriptMode,
) -> Result<Vec<Statement<'a>>> {
    let statements = split(script);
    for Statement { words, .. } in &statements {
        if first_word(words) == "copy" && (has_word(words, "stdin") || has_word(words, "stdout")) {
            return Err(Error::new(ErrorKind::Unsupported, "COPY has no stream to use here")
                .with_hint("Run psql with `retake plan exec`."));
        }
        if mode == ScriptMode::InTransaction
            && let Some(word) = word_that_escapes_transaction(words)
        {
            return Err(script::refused(&word.to_uppercase()));
        }
    }
    match statements.len() {
        0 => Err(script::empty()),
        2.. if !parameters.is_empty() => Err(script::parameters_for_several()),
        _ => Ok(statements),
    }
}

fn first_word(words: &[String]) -> &str {
    words.first().map_or("", String::as_str)
}

fn has_word(words: &[String], word: &str) -> bool {
    words.iter().any(|found| found == word)
}

/// The word by which a statement could end the transaction, or do what no rollback takes back.
fn word_that_escapes_transaction(words: &[String]) -> Option<&str> {
    let has = |word| has_word(words, word);
    if let Some(function) = IRREVERSIBLE_FUNCTIONS.into_iter().find(|name| has(name)) {
        return Some(function);
    }
    let first = first_word(words);
    let prepares_transaction =
        first == "prepare" && words.get(1).is_some_and(|word| word == "transaction");
    if TRANSACTION_CONTROL.contains(&first) || prepares_transaction {
        return Some(first);
    }
    let writes_a_file =
        matches!(first, "copy" | "do") && has("copy") && (has("to") || has("program"));
    if writes_a_file { Some("copy") } else { None }
}

/// Whether the number that the server reports for a statement counts changed rows.
fn changes_rows(words: &[String]) -> bool {
    first_word(words) != "select"
        && ["insert", "update", "delete", "merge"].iter().any(|word| has_word(words, word))
}

pub(super) fn run(
    client: &mut Client,
    statements: &[Statement],
    parameters: &[Value],
    mode: ScriptMode,
) -> Result<Vec<Rows>> {
    let mut results = Vec::new();
    let mut budget = ResultBudget::default();
    for statement in statements {
        let mut result = run_one(client, statement.text, parameters, &mut budget)
            .map_err(|failure| mode.explain_failure(failure.into(), results.len()))?;
        if !changes_rows(&statement.words) {
            result.affected = 0;
        }
        results.push(result);
    }
    Ok(results)
}

fn run_one(
    client: &mut Client,
    sql: &str,
    parameters: &[Value],
    budget: &mut ResultBudget,
) -> PgResult<Rows> {
    let prepared = client.prepare(sql)?;
    if prepared.params().len() != parameters.len() {
        return Err(script::wrong_parameters(prepared.params().len(), parameters.len()).into());
    }
    let mut result = if parameters.is_empty() {
        query_as_text(client, sql, prepared.columns(), budget)?
    } else {
        query_with_parameters(client, &prepared, parameters, budget)?
    };
    result.columns = prepared.columns().iter().map(|column| column.name().to_owned()).collect();
    Ok(result)
}

/// Uses a simple query, since only then does the server send every type as text.
fn query_as_text(
    client: &mut Client,
    sql: &str,
    columns: &[postgres::Column],
    budget: &mut ResultBudget,
) -> PgResult<Rows> {
    let mut result = Rows::default();
    for message in client.simple_query(sql)? {
        match message {
            SimpleQueryMessage::Row(row) => {
                let mut values = Vec::new();
                for (index, column) in columns.iter().enumerate() {
                    values.push(from_text(column.type_(), row.try_get(index)?));
                }
                budget.spend(&values)?;
                result.rows.push(values);
            }
            SimpleQueryMessage::CommandComplete(count) => result.affected = count,
            _ => {}
        }
    }
    Ok(result)
}

/// The values come in binary form. Decoding some takes the connection, so all are read first.
fn query_with_parameters(
    client: &mut Client,
    prepared: &postgres::Statement,
    parameters: &[Value],
    budget: &mut ResultBudget,
) -> PgResult<Rows> {
    let columns = prepared.columns();
    let mut rows = client.query_raw(prepared, parameters.iter().map(to_parameter))?;
    let mut undecoded = Vec::new();
    while let Some(row) = rows.next()? {
        let mut cells: Vec<Value> = Vec::new();
        for index in 0..columns.len() {
            cells.push(row.try_get::<_, Option<Raw>>(index)?.map(|raw| raw.bytes).into());
        }
        budget.spend(&cells)?;
        undecoded.push(cells);
    }
    let mut result = Rows::default();
    result.affected = rows.rows_affected().unwrap_or(0);
    drop(rows);
    for cells in undecoded {
        let values = cells
            .into_iter()
            .zip(columns)
            .map(|(cell, column)| from_binary(client, column.type_(), cell));
        result.rows.push(values.collect::<PgResult<_>>()?);
    }
    Ok(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(script: &str, mode: ScriptMode) -> Option<ErrorKind> {
        admit(script, &[], mode).err().map(|error| error.kind())
    }

    #[test]
    fn what_escapes_a_transaction_is_refused_only_in_one() {
        for script in [
            "SELECT 1; commit",
            "PREPARE TRANSACTION 'x'",
            "SELECT setval('s', 1)",
            "COPY t TO '/tmp/t'",
            "DO $$ BEGIN PERFORM dblink_exec('x'); END $$",
        ] {
            assert_eq!(
                refusal(script, ScriptMode::InTransaction),
                Some(ErrorKind::Unsupported),
                "{script}"
            );
            assert_eq!(refusal(script, ScriptMode::OwnConnection), None, "{script}");
        }
        assert_eq!(
            refusal("PREPARE p AS SELECT 'commit' -- setval", ScriptMode::InTransaction),
            None
        );
    }

    #[test]
    fn a_script_needs_a_statement_and_no_stream() {
        let mode = ScriptMode::OwnConnection;
        assert_eq!(refusal("; -- nothing", mode), Some(ErrorKind::InvalidInput));
        assert_eq!(refusal("COPY t FROM STDIN", mode), Some(ErrorKind::Unsupported));
        assert!(admit("SELECT $1; SELECT 2", &[Value::Integer(1)], mode).is_err());
    }

    #[test]
    fn only_writing_statements_affect_rows() {
        let changes = |script| changes_rows(&split(script)[0].words);
        assert!(changes("WITH x AS (SELECT 1) DELETE FROM t"));
        assert!(!changes("SELECT * FROM t FOR UPDATE"));
        assert!(!changes("TABLE t"));
    }
}
