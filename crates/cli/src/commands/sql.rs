//! `plan sql`.

use std::{io, process::ExitCode};

use retake::{Rows, Value};
use retake_project::{SelectedPlan, replies};
use retake_sandbox_core::{IoContext, text};

use crate::{
    app::App,
    args::Sql,
    failure::Result,
    output::format::{count, table},
};

pub(super) async fn sql(app: &App<'_>, selected: &SelectedPlan, args: Sql) -> Result {
    let script = match args.sql.as_str() {
        "-" => io::read_to_string(io::stdin()).context("read", "standard input")?,
        _ => args.sql,
    };
    let results = selected.plan.database(args.resource.as_deref()).script(&script).await?;
    if app.ui.json {
        app.ui.print_json(&replies::sql(&results))?;
    } else {
        app.ui.print(&describe(&results))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(results: &[Rows]) -> String {
    let with_columns = results.iter().filter(|result| !result.columns.is_empty());
    let mut parts: Vec<String> = with_columns.map(as_table).collect();
    let affected: u64 = results.iter().map(|result| result.affected).sum();
    if affected > 0 {
        parts.push(format!("{} affected.", count(affected, "row")));
    }
    if parts.is_empty() { "Done.".to_owned() } else { parts.join("\n\n") }
}

fn as_table(result: &Rows) -> String {
    let cell = |value: &Value| match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => format!("{number:?}"),
        Value::Text(text) => text::escape(text),
        Value::Blob(bytes) => {
            format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
        _ => "NULL".to_owned(),
    };
    let names: Vec<String> = result.columns.iter().map(text::escape).collect();
    let underlines = names.iter().map(|name| "-".repeat(name.chars().count().max(1))).collect();
    let mut lines = vec![names, underlines];
    lines.extend(result.rows.iter().map(|row| row.iter().map(cell).collect()));
    format!("{}\n({})", table(&lines), count(result.rows.len() as u64, "row"))
}
