//! A list of changes that fits on a screen.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use indicatif::HumanCount;
use retake::{Change, ChangeCounts, ChangeKind, Entry, LineCounts, PlanInfo};
use retake_sandbox_core::text;

use super::style;

/// A directory that would take more lines than this takes one.
const DIRECTORY_LINES: usize = 12;
const TOTAL_LINES: usize = 40;
/// What is in these is not written by hand, so its layout is of no interest.
const GENERATED: [&str; 5] = ["node_modules", ".venv", "venv", "vendor", "target"];

/// A change's path as it is shown: after its resource's name, if the plan has several. One that
/// is outside them is absolute.
pub(crate) fn shown_path(plan: &PlanInfo, change: &Change) -> PathBuf {
    with_resource(plan, &change.resource, &change.path)
}

/// `path`, after the name of its resource if the plan has several.
pub(crate) fn with_resource(plan: &PlanInfo, resource: &str, path: &Path) -> PathBuf {
    match plan.named_sandboxes().len() {
        1 => path.to_owned(),
        _ => Path::new(resource).join(path),
    }
}

/// Says that nothing has changed, and where. Of anywhere else, that is not known.
pub(crate) fn no_changes(plan: &PlanInfo) -> String {
    let names: Vec<_> =
        plan.named_sandboxes().iter().map(|it| text::escape(&it.resource.name)).collect();
    let outside = if names.len() < plan.sandboxes.len() { ", or outside" } else { "" };
    format!("No changes in {}{outside}.", names.join(", "))
}

/// One line for each change, or for each crowded directory if `fold`, and then the totals.
pub(crate) fn summary(plan: &PlanInfo, changes: &[Change], fold: bool) -> String {
    let item = |change| Item { path: shown_path(plan, change), change, former: None, lines: None };
    list(plan, changes.iter().map(item).collect(), fold)
}

/// The same with renamed files, and with each entry's count of `lines`.
pub(crate) fn stat(
    plan: &PlanInfo,
    entries: &[Entry],
    lines: &[Option<LineCounts>],
    fold: bool,
) -> String {
    let mut items = Vec::new();
    for (Entry { change, renamed_from, .. }, lines) in entries.iter().zip(lines) {
        let former = renamed_from.as_ref().map(|path| with_resource(plan, &change.resource, path));
        items.push(Item { path: shown_path(plan, change), change, former, lines: *lines });
    }
    list(plan, items, fold)
}

fn list(plan: &PlanInfo, items: Vec<Item>, fold: bool) -> String {
    if items.is_empty() {
        return no_changes(plan);
    }
    let (derived_files, items): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| fold && item.change.derived);
    let derived_files: Vec<&Change> = derived_files.iter().map(|item| item.change).collect();
    let mut lines: Vec<String> = if fold {
        // Of several resources none is folded whole, so folding starts below their names.
        let has_names = plan.named_sandboxes().len() > 1;
        let depth = |items: &[Item]| usize::from(has_names || items[0].path.is_absolute());
        let resources = items.chunk_by(|a, b| a.change.resource == b.change.resource);
        resources.flat_map(|items| folded(items, depth(items))).collect()
    } else {
        items.iter().map(line).collect()
    };
    if fold && lines.len() > TOTAL_LINES {
        let rest = lines.drain(TOTAL_LINES..).count();
        let paths =
            if items.iter().any(|item| item.change.path.is_absolute()) { ". /" } else { "." };
        lines.push(format!(
            "  and {} more lines; `diff --stat -- {paths}` lists every path",
            HumanCount(rest as u64)
        ));
    }
    if !items.is_empty() {
        lines.push(totals(&items));
    }
    if !derived_files.is_empty() {
        lines.push(style::faint(derived(&derived_files)));
    }
    lines.join("\n")
}

/// One line for changes to derived files, and one for those outside the resources.
pub(crate) fn derived(changes: &[&Change]) -> String {
    let (outside, inside): (Vec<&Change>, Vec<&Change>) =
        changes.iter().partition(|change| change.path.is_absolute());
    let groups = [
        ("Derived files, such as bytecode", inside),
        ("Package caches and bytecode outside", outside),
    ];
    let lines = groups.into_iter().filter(|(_, changes)| !changes.is_empty());
    let lines =
        lines.map(|(what, changes)| format!("{what}: {}", counts(changes.into_iter().collect())));
    lines.collect::<Vec<_>>().join("\n")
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

/// A change, with its path as it is shown.
struct Item<'a> {
    path: PathBuf,
    change: &'a Change,
    /// The path that it was renamed from.
    former: Option<PathBuf>,
    lines: Option<LineCounts>,
}

/// Such as `2 added, 1 renamed; lines +10 -3`.
fn totals(items: &[Item]) -> String {
    let (renamed, others): (Vec<&Item>, Vec<&Item>) =
        items.iter().partition(|it| it.former.is_some());
    let mut parts = Vec::new();
    if !others.is_empty() {
        parts.push(counts(others.iter().map(|item| item.change).collect()));
    }
    if !renamed.is_empty() {
        parts.push(format!("{} renamed", HumanCount(renamed.len() as u64)));
    }
    let lines = || items.iter().filter_map(|item| item.lines);
    match (lines().map(|it| it.added).sum(), lines().map(|it| it.deleted).sum()) {
        (0, 0) => parts.join(", "),
        (added, deleted) => {
            format!("{}; lines +{} -{}", parts.join(", "), HumanCount(added), HumanCount(deleted))
        }
    }
}

impl Item<'_> {
    fn part(&self, depth: usize) -> Option<&OsStr> {
        self.path.iter().nth(depth)
    }
}

/// The lines for `items`, whose paths share their first `depth` parts.
fn folded(items: &[Item], depth: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for group in items.chunk_by(|a, b| a.part(depth) == b.part(depth)) {
        match group[0].part(depth) {
            Some(name) if group.len() > DIRECTORY_LINES => {
                lines.extend(crowded_directory(name, group, depth));
            }
            _ => lines.extend(group.iter().map(line)),
        }
    }
    lines
}

/// The lines for the directory `name`, which has all of `items`: its folded contents if those are few
/// enough, or else one line with the totals.
fn crowded_directory(name: &OsStr, items: &[Item], depth: usize) -> Vec<String> {
    let first = &items[0];
    let directory: PathBuf = first.path.iter().take(depth + 1).collect();
    let is_uniform = items.iter().all(|item| item.change.kind == first.change.kind);
    if !GENERATED.iter().any(|generated| name == *generated) {
        let inside = folded(items, depth + 1);
        // Outside the project, one edited dotfile must not vanish among what was installed.
        let holds_home = std::env::home_dir().is_some_and(|home| home.starts_with(&directory));
        let must_show = directory.is_absolute() && (!is_uniform || holds_home);
        if inside.len() <= DIRECTORY_LINES || must_show {
            return inside;
        }
    }
    let kind =
        if is_uniform && first.former.is_none() { first.change.kind } else { ChangeKind::Modified };
    let totals = style::faint(format!("({})", totals(items)));
    vec![format!("  {} {}/ {totals}", letter(kind), text::path(directory))]
}

fn line(Item { path, change, former, lines }: &Item) -> String {
    let mut line = match former {
        Some(former) => format!(
            "  {} {} -> {}",
            style::change(ChangeKind::Modified, 'R'),
            text::path(former),
            text::path(path)
        ),
        None => format!("  {} {}", letter(change.kind), text::path(path)),
    };
    if let Some(lines) = lines.filter(|lines| *lines != LineCounts::default()) {
        let added = style::change(ChangeKind::Added, format!("+{}", HumanCount(lines.added)));
        let deleted = style::change(ChangeKind::Deleted, format!("-{}", HumanCount(lines.deleted)));
        line += &format!("  {added} {deleted}");
    }
    if let Some(detail) = &change.detail {
        line += &format!(" {}", style::faint(format!("({})", text::escape(detail))));
    }
    line
}

fn letter(kind: ChangeKind) -> String {
    let letter = match kind {
        ChangeKind::Added => 'A',
        ChangeKind::Modified => 'M',
        ChangeKind::Deleted => 'D',
    };
    style::change(kind, letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines, without colour, for `count` added files in each of `directories`.
    fn lines_for(directories: &[(&str, usize)]) -> Vec<String> {
        let mut changes = Vec::new();
        for (directory, count) in directories {
            for index in 0..*count {
                changes.push(Change::new("app", format!("{directory}/{index}"), ChangeKind::Added));
            }
        }
        let items: Vec<Item> = changes
            .iter()
            .map(|change| Item { former: None, lines: None, path: change.path.clone(), change })
            .collect();
        folded(&items, 0)
            .iter()
            .map(|line| anstream::adapter::strip_str(line).to_string())
            .collect()
    }

    #[test]
    fn only_the_deepest_crowded_directory_is_folded() {
        assert_eq!(lines_for(&[("src", DIRECTORY_LINES)]).len(), DIRECTORY_LINES);
        assert_eq!(
            lines_for(&[("src", 1), ("src/gen", 13)]),
            ["  A src/0", "  A src/gen/ (13 added)"]
        );
    }

    #[test]
    fn a_generated_directory_is_folded_at_its_top() {
        assert_eq!(lines_for(&[("target", 1), ("target/debug", 13)]), ["  A target/ (14 added)"]);
    }
}
