//! The results of SQL.

use base64::prelude::{BASE64_STANDARD, Engine};
use retake::{Rows, Value};
use retake_wire::{self as wire, Cell};

/// The results of a script, one for each statement.
pub fn sql(results: &[Rows]) -> wire::Sql {
    let last_with_columns = results.iter().rfind(|result| !result.columns.is_empty());
    let mut overall = last_with_columns.map(rows).unwrap_or_default();
    overall.rows_affected = results.iter().map(|result| result.affected).sum();
    wire::Sql { overall, results: results.iter().map(rows).collect() }
}

fn rows(result: &Rows) -> wire::Rows {
    wire::Rows {
        columns: result.columns.clone(),
        rows: result.rows.iter().map(|row| row.iter().map(cell).collect()).collect(),
        rows_affected: result.affected,
    }
}

fn cell(value: &Value) -> Cell {
    match value {
        Value::Bool(truth) => Cell::Bool(*truth),
        Value::Integer(number) => Cell::Integer(*number),
        Value::Real(number) if number.is_finite() => Cell::Real(*number),
        Value::Real(number) => Cell::Text(number.to_string()),
        Value::Text(text) => Cell::Text(text.clone()),
        Value::Blob(bytes) => Cell::Blob { base64: BASE64_STANDARD.encode(bytes) },
        _ => Cell::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_value_has_a_form_in_json() {
        let row = [
            Value::Null,
            Value::Bool(true),
            Value::Integer(-1),
            Value::Real(2.0),
            Value::Real(f64::INFINITY),
            Value::Text("a".to_owned()),
            Value::Blob(vec![0xff]),
        ];
        assert_eq!(
            serde_json::to_string(&row.each_ref().map(cell)).unwrap(),
            r#"[null,true,-1,2.0,"inf","a",{"base64":"/w=="}]"#
        );
    }
}
