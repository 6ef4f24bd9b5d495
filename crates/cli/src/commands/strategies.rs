//! `strategies`: the support table.

use retake_project::replies;
use retake_wire::Strategies;

use crate::{app::App, failure::Result, output::format::table};

pub(super) fn strategies(app: &App<'_>) -> Result {
    let reply = replies::strategies(&app.context.factory);
    app.ui.result(&reply, || describe(&reply))
}

fn describe(Strategies { resource_types }: &Strategies) -> String {
    let mut rows = vec![vec!["RESOURCE TYPE".to_owned(), "STRATEGIES".to_owned()]];
    for row in resource_types {
        let names = row.strategies.iter().map(|strategy| {
            let mark = if row.not_in_this_build.contains(strategy) { "*" } else { "" };
            format!("{strategy}{mark}")
        });
        rows.push(vec![row.resource_type.clone(), names.collect::<Vec<_>>().join(", ")]);
    }
    let is_complete = resource_types.iter().all(|row| row.not_in_this_build.is_empty());
    let footnote = if is_complete { "" } else { "\n* Not in this build." };
    format!(
        "{}\n\nThe default is the first that can run here, and never `none`.{footnote}",
        table(&rows)
    )
}
