//! A list of changes that fits on a screen.

use std::{ffi::OsStr, path::PathBuf};

use indicatif::HumanCount;
use retake::{Change, ChangeCounts, ChangeKind, PlanInfo};
use retake_sandbox_core::text;

use super::style;

/// A directory that would take more lines than this takes one.
const DIRECTORY_LINES: usize = 12;
const TOTAL_LINES: usize = 40;
/// What is in these is not written by hand, so its layout is of no interest.
const GENERATED: [&str; 5] = ["node_modules", ".venv", "venv", "vendor", "target"];

/// A change's path as it is shown: after its resource's name, if the plan has several.
pub(crate) fn shown_path(plan: &PlanInfo, change: &Change) -> PathBuf {
    match plan.sandboxes.len() {
        1 => change.path.clone(),
        _ => PathBuf::from(&change.resource).join(&change.path),
    }
}

/// One line for each change, or for each crowded directory if `fold`, and then the totals.
pub(crate) fn summary(plan: &PlanInfo, changes: &[Change], fold: bool) -> String {
    if changes.is_empty() {
        return "No changes.".to_owned();
    }
    let (derived_files, work): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| fold && change.derived);
    let items: Vec<Item> = work.iter().map(|change| (shown_path(plan, change), *change)).collect();
    // Of several resources, none is folded whole.
    let resources = items.chunk_by(|a, b| a.1.resource == b.1.resource);
    let depth = usize::from(plan.sandboxes.len() > 1);
    let mut lines: Vec<String> = match fold {
        true => resources.flat_map(|items| folded(items, depth)).collect(),
        false => items.iter().map(line).collect(),
    };
    if fold && lines.len() > TOTAL_LINES {
        let rest = lines.drain(TOTAL_LINES..).count();
        lines.push(format!(
            "  and {} more lines; `diff --stat -- .` lists every path",
            HumanCount(rest as u64)
        ));
    }
    if !work.is_empty() {
        lines.push(counts(work.into_iter().collect()));
    }
    if !derived_files.is_empty() {
        lines.push(style::faint(derived(&derived_files)));
    }
    lines.join("\n")
}

/// One line for changes to derived files.
pub(crate) fn derived(changes: &[&Change]) -> String {
    format!("Derived files, such as bytecode: {}", counts(changes.iter().copied().collect()))
}

/// Such as `2 added, 1 deleted`.
pub(crate) fn counts(counts: ChangeCounts) -> String {
    let parts =
        [(counts.added, "added"), (counts.modified, "modified"), (counts.deleted, "deleted")];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<String> =
        parts.map(|(count, word)| format!("{} {word}", HumanCount(*count))).collect();
    if parts.is_empty() { "no changes".to_owned() } else { parts.join(", ") }
}

type Item<'a> = (PathBuf, &'a Change);

/// The lines for `items`, whose paths share their first `depth` parts.
fn folded(items: &[Item], depth: usize) -> Vec<String> {
    fn part<'a>(item: &'a Item, depth: usize) -> Option<&'a OsStr> {
        item.0.iter().nth(depth)
    }
    let mut lines = Vec::new();
    for group in items.chunk_by(|a, b| part(a, depth) == part(b, depth)) {
        let Some(name) = part(&group[0], depth).filter(|_| group.len() > DIRECTORY_LINES) else {
            lines.extend(group.iter().map(line));
            continue;
        };
        let inside = (!GENERATED.iter().any(|generated| name == *generated))
            .then(|| folded(group, depth + 1));
        match inside.filter(|inside| inside.len() <= DIRECTORY_LINES) {
            Some(inside) => lines.extend(inside),
            None => {
                let directory: PathBuf = group[0].0.iter().take(depth + 1).collect();
                let kind = group[0].1.kind;
                let kind = if group.iter().all(|item| item.1.kind == kind) {
                    kind
                } else {
                    ChangeKind::Modified
                };
                let total = counts(group.iter().map(|item| item.1).collect());
                lines.push(format!(
                    "  {} {}/ {}",
                    letter(kind),
                    text::path(directory),
                    style::faint(format!("({total})"))
                ));
            }
        }
    }
    lines
}

fn line((path, change): &Item) -> String {
    let detail = change
        .detail
        .as_ref()
        .map(|detail| format!(" {}", style::faint(format!("({})", text::escape(detail)))));
    format!("  {} {}{}", letter(change.kind), text::path(path), detail.unwrap_or_default())
}

fn letter(kind: ChangeKind) -> String {
    let letter = match kind {
        ChangeKind::Added => 'A',
        ChangeKind::Modified => 'M',
        ChangeKind::Deleted => 'D',
    };
    style::change(kind, letter)
}
