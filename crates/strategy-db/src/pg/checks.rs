//! Writing rows into a live database whose checks may refuse them: a row that a check took once,
//! or one that needs a table which is written later.

use postgres::{Client, error::SqlState};

use super::{
    error::{PgError, PgResult, is_about_rows},
    restore_script::ROUTINES,
};

/// The checks that are dropped while rows are written, and added again after. That reads their
/// tables whole, so it is done only to those that have refused a row.
enum SuspendedChecks {
    Named(Vec<String>),
    /// All that may refuse a saved row, since one has failed without giving its name.
    All,
}

impl SuspendedChecks {
    /// The checks to suspend for another try after `failure`, if suspending more could help.
    fn widened(&self, failure: &PgError) -> Option<Self> {
        let (Self::Named(names), PgError::Server(cause)) = (self, failure) else { return None };
        match cause.as_db_error()?.constraint().map(str::to_owned) {
            None if is_about_rows(failure) => Some(Self::All),
            Some(name) if failure.is(&[SqlState::CHECK_VIOLATION]) && !names.contains(&name) => {
                Some(Self::Named([names.clone(), vec![name]].concat()))
            }
            _ => None,
        }
    }
}

/// Runs `write` on `tables`, and again without each check that refuses it. Returns whether it has
/// defined [`ROUTINES`] in the session for that.
pub(super) fn write_past_checks(
    client: &mut Client,
    tables: &[&str],
    is_merge: bool,
    write: impl Fn(&mut Client) -> PgResult<()>,
) -> PgResult<bool> {
    let write_without = |client: &mut Client, suspended: &SuspendedChecks| -> PgResult<()> {
        let names = match suspended {
            SuspendedChecks::Named(names) => Some(names),
            SuspendedChecks::All => None,
        };
        client.batch_execute(ROUTINES)?;
        client.execute("CALL pg_temp.retake_suspend($1, $2, $3)", &[&tables, &names, &is_merge])?;
        write(client)?;
        Ok(client.batch_execute("CALL pg_temp.retake_resume()")?)
    };
    client.batch_execute("SAVEPOINT retake_rows")?;
    let Err(mut failure) = write(client) else { return Ok(false) };
    let mut suspended = SuspendedChecks::Named(Vec::new());
    while let Some(wider) = suspended.widened(&failure) {
        suspended = wider;
        client.batch_execute("ROLLBACK TO retake_rows")?;
        match write_without(client, &suspended) {
            Ok(()) => return Ok(true),
            Err(next) => failure = next,
        }
    }
    Err(failure)
}
