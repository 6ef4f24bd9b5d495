//! What all engines share for running a user's script: a bound on its results, and its errors.

use retake_sandbox_core::{Error, ErrorKind, Result, Value};

const MAX_RESULT_BYTES: usize = 256 << 20;

/// Keeps the memory that the results of one script take within a bound.
#[derive(Default)]
pub(crate) struct ResultBudget {
    spent_bytes: usize,
}

impl ResultBudget {
    pub(crate) fn spend(&mut self, row: &[Value]) -> Result<()> {
        let length = |value: &Value| match value {
            Value::Text(text) => text.len(),
            Value::Blob(bytes) => bytes.len(),
            _ => 0,
        };
        self.spent_bytes +=
            size_of::<Vec<Value>>() + size_of_val(row) + row.iter().map(length).sum::<usize>();
        if self.spent_bytes <= MAX_RESULT_BYTES {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, "the result takes over 256 MiB")
            .with_hint("Add a LIMIT."))
    }
}

/// Where a script runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScriptMode {
    /// On a connection of its own, where the script decides what is committed.
    OwnConnection,
    /// In a sandbox's open transaction, which the script must not end.
    InTransaction,
}

impl ScriptMode {
    /// Adds to `error` which statement failed, and what became of the `succeeded` ones before it.
    pub(crate) fn explain_failure(self, error: Error, succeeded: usize) -> Error {
        if succeeded == 0 {
            return error;
        }
        let consequence = match self {
            Self::OwnConnection => "and what was committed before it stands",
            Self::InTransaction => "so none of them counts",
        };
        error.with_context(format!("statement {} failed, {consequence}", succeeded + 1))
    }
}

pub(crate) fn refused(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is refused: it could end the sandbox's transaction, or write outside it"))
        .with_hint("Leave it out: `checkpoint`, `rollback` and `apply` run the transaction. A `snapshot` sandbox takes more.")
}

pub(crate) fn left_open() -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        "the statements left a transaction open, so it was rolled back",
    )
    .with_hint("End them with COMMIT.")
}

pub(crate) fn empty() -> Error {
    Error::new(ErrorKind::InvalidInput, "there is no SQL statement")
        .with_hint("Give one, such as `SELECT 1`.")
}

pub(crate) fn parameters_for_several() -> Error {
    Error::new(ErrorKind::InvalidInput, "parameters go with a single statement")
        .with_hint("Run the statements one by one.")
}

pub(crate) fn wrong_parameters(wanted: usize, given: usize) -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        format!("the statement has {wanted} parameters, and {given} were given"),
    )
    .with_hint("Give a value for each.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_says_what_became_of_earlier_statements() {
        let explain = |mode: ScriptMode, succeeded| {
            mode.explain_failure(Error::new(ErrorKind::Database, "no such table"), succeeded)
                .describe()
        };
        assert_eq!(explain(ScriptMode::InTransaction, 0), "no such table");
        assert_eq!(
            explain(ScriptMode::InTransaction, 1),
            "statement 2 failed, so none of them counts: no such table"
        );
        assert_eq!(
            explain(ScriptMode::OwnConnection, 2),
            "statement 3 failed, and what was committed before it stands: no such table"
        );
    }

    #[test]
    fn results_may_fill_the_budget_but_not_exceed_it() {
        let row = [Value::Text("abc".to_owned())];
        let cost = size_of::<Vec<Value>>() + size_of::<Value>() + 3;
        let mut budget = ResultBudget { spent_bytes: MAX_RESULT_BYTES - cost };
        budget.spend(&row).unwrap();
        assert_eq!(budget.spend(&row).unwrap_err().kind(), ErrorKind::Unsupported);
    }
}
