//! An error, with its causes, its conflicts and its hint.

use retake::{Conflict, Error};
use retake_sandbox_core::text;

use super::style;

/// How many conflicts are listed for people. JSON has them all.
const LISTED_CONFLICTS: usize = 50;

pub(crate) fn describe(error: &Error) -> String {
    let mut lines = vec![format!("{} {}", style::error("Error:"), text::escape(error.to_string()))];
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    for cause in causes {
        let cause: Vec<String> = cause.to_string().lines().map(text::escape).collect();
        lines.push(format!("{} {}", style::strong("Caused by:"), cause.join("\n  ")));
    }
    lines.extend(conflict_lines(error.conflicts()));
    lines.push(format!("{} {}", style::hint("Hint:"), text::escape(error.hint())));
    lines.join("\n")
}

fn conflict_lines(conflicts: &[Conflict]) -> Vec<String> {
    let spans_resources = conflicts.iter().any(|other| other.resource != conflicts[0].resource);
    let mut lines = Vec::new();
    for conflict in conflicts.iter().take(LISTED_CONFLICTS) {
        let resource = if spans_resources {
            format!("{}/", text::escape(&conflict.resource))
        } else {
            String::new()
        };
        let path = style::strong(text::path(&conflict.path));
        lines.push(format!("  {resource}{path}: {}", text::escape(&conflict.reason)));
    }
    if conflicts.len() > LISTED_CONFLICTS {
        let unlisted = conflicts.len() - LISTED_CONFLICTS;
        lines.push(format!("  and {unlisted} more, which --json lists"));
    }
    lines
}
