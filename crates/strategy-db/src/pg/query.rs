//! Running simple statements and queries.

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, Result};

use super::error::PgResult;

/// Runs statements that make, change or drop a database.
pub(super) fn alter(admin: &mut Client, sql: &str) -> PgResult<()> {
    retake_store::fault::point("alter a database")?;
    Ok(admin.batch_execute(sql)?)
}

/// Text as a constant for SQL, where a statement takes no parameters.
pub(super) fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// The value of a query that selects one piece of JSON as text.
pub(super) fn select_json<T: serde::de::DeserializeOwned>(
    client: &mut Client,
    sql: &str,
    parameters: &[&(dyn postgres::types::ToSql + Sync)],
) -> PgResult<T> {
    let text: Option<String> =
        client.query_opt(sql, parameters)?.map(|row| row.try_get(0)).transpose()?.flatten();
    let unexpected = |cause| {
        Error::new(ErrorKind::Database, "the server's catalog is not as expected")
            .with_source(cause)
    };
    Ok(serde_json::from_str(text.as_deref().unwrap_or("null")).map_err(unexpected)?)
}

/// The values of a query that selects one column of text.
pub(super) fn select_texts(client: &mut Client, sql: &str) -> PgResult<Vec<String>> {
    Ok(client.query(sql, &[])?.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
}

/// Runs a statement to see whether it succeeds, and rolls it back.
pub(super) fn try_out(client: &mut Client, sql: &str) -> PgResult<()> {
    client.batch_execute("SAVEPOINT retake_trial")?;
    let outcome = client.batch_execute(sql);
    client.batch_execute("ROLLBACK TO retake_trial; RELEASE retake_trial")?;
    Ok(outcome?)
}

pub(super) fn major_version(client: &mut Client) -> PgResult<u32> {
    Ok(client
        .query_one("SELECT current_setting('server_version_num')::int / 10000", &[])?
        .try_get::<_, i32>(0)? as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_escapes_quotes_and_backslashes() {
        assert_eq!(literal(r"it's a\b"), r"E'it''s a\\b'");
    }
}
