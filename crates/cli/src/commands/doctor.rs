//! `doctor`: what each strategy needs, whether this machine has it, and how to get it.

use retake_project::doctor::{Check, Examination, examine};
use retake_sandbox_core::text;

use crate::{app::App, failure::Result, output::style};

pub(super) async fn doctor(app: &App<'_>) -> Result {
    let examination = examine(&app.context).await?;
    app.ui.result(&examination.reply(), || describe(app, &examination))
}

fn describe(app: &App<'_>, Examination { here, default, checks }: &Examination) -> String {
    let mut lines = vec![format!(
        "For {} ({}), with state in {}:",
        here.location,
        here.resource_type,
        text::path(app.context.factory.home())
    )];
    for Check { name, needs, problem } in checks {
        let verdict = if problem.is_none() { style::strong("yes") } else { style::error("no ") };
        let mark = if default.as_ref() == Some(name) { " (the default)" } else { "" };
        lines.push(format!("  {verdict}  {name:18} needs {needs}{mark}"));
        if let Some(problem) = problem {
            for line in [&problem.describe(), problem.hint()] {
                lines.push(format!("       {}", style::faint(text::escape(line))));
            }
        }
    }
    lines.join("\n")
}
