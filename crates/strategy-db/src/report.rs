//! What differs between two states of a database, table by table.

use std::{collections::BTreeMap, path::Path};

use retake_sandbox_core::{
    Cell, Change, ChangeKind, ChangedRow, Diff, Difference, Patch, RowCounts, text,
};
use retake_tree_store::unified;

use crate::versions::Pair;

/// How many added, changed and deleted rows of a table a report has.
pub(crate) const SAMPLES: u64 = 200;
/// How many of each kind a patch shows.
const SHOWN: u64 = 5;
/// How much of a text value is shown.
const VALUE_CHARACTERS: usize = 60;
/// The name in a report or a conflict that stands for the database as a whole.
pub(crate) const WHOLE_DATABASE: &str = ".";

#[derive(Default)]
pub(crate) struct Report {
    /// By the name of the table or other object. Indexes and triggers go with their table.
    pub(crate) items: BTreeMap<String, Item>,
}

/// What differs in one table or other object.
#[derive(Default)]
pub(crate) struct Item {
    /// Which of the two states lack the object.
    pub(crate) absent: Pair<bool>,
    /// The statements that define it in each state.
    pub(crate) definitions: Pair<String>,
    pub(crate) rows: Option<RowCounts>,
    /// Some of the rows that differ: the deleted ones, then the changed ones, then the added ones.
    pub(crate) samples: Vec<ChangedRow>,
    /// The kind of object if it is not a table, and whatever else changed.
    pub(crate) remarks: Vec<String>,
}

impl Report {
    /// A report with one remark about the database as a whole.
    pub(crate) fn about_whole_database(remark: impl Into<String>, absent: Pair<bool>) -> Self {
        let mut report = Self::default();
        let item = report.item(WHOLE_DATABASE);
        item.absent = absent;
        item.remarks.push(remark.into());
        report
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The item of this name, which is added if the report has none yet.
    pub(crate) fn item(&mut self, name: &str) -> &mut Item {
        self.items.entry(name.to_owned()).or_default()
    }

    pub(crate) fn diff(&self, resource: &str) -> Diff {
        let mut diff = Diff::default();
        for (name, item) in &self.items {
            let mut change = Change::new(resource, name, item.change_kind());
            change.detail = item.detail();
            change.rows = item.rows;
            diff.changes.push(change);
        }
        diff.difference = if self.is_empty() { Difference::Incidental } else { Difference::Real };
        diff
    }

    pub(crate) fn patch(&self, name: &Path) -> Patch {
        let Some(item) = name.to_str().and_then(|name| self.items.get(name)) else {
            return Patch::Table(String::new());
        };
        let Pair { old, new } = &item.definitions;
        let hunks = String::from_utf8_lossy(&unified(old.as_bytes(), new.as_bytes())).into_owned();
        // With line numbers, the program `patch` would take these for the hunks of a file.
        let mut lines: Vec<&str> = hunks
            .lines()
            .map(|line| if line.starts_with("@@") { "@@ schema @@" } else { line })
            .collect();
        let shown = sample_lines(&item.samples);
        if let Some(RowCounts { added, changed, deleted, .. }) = item.rows
            && !item.samples.is_empty()
        {
            let is_partial = added.max(changed).max(deleted) > SHOWN;
            lines.push(if is_partial { "@@ some of the rows @@" } else { "@@ rows @@" });
            lines.extend(shown.iter().map(String::as_str));
        }
        Patch::Table(lines.iter().flat_map(|line| [line, "\n"]).collect())
    }

    pub(crate) fn changed_rows(&self, name: &Path) -> Vec<ChangedRow> {
        let item = name.to_str().and_then(|name| self.items.get(name));
        item.map(|item| item.samples.clone()).unwrap_or_default()
    }
}

/// The first rows of each kind, each version of a row after a `-` or a `+`.
pub(crate) fn sample_lines(samples: &[ChangedRow]) -> Vec<String> {
    let kind = |row: &ChangedRow| (row.old.is_some(), row.new.is_some());
    let mut lines = Vec::new();
    for alike in samples.chunk_by(|a, b| kind(a) == kind(b)) {
        for row in alike.iter().take(SHOWN as usize) {
            lines.extend(row.old.as_ref().map(|cells| format!("-{}", describe_row(cells))));
            lines.extend(row.new.as_ref().map(|cells| format!("+{}", describe_row(cells))));
        }
    }
    lines
}

impl Item {
    /// Adds a statement to the object's definition in the earlier state.
    pub(crate) fn define_old(&mut self, statement: &str) {
        self.definitions.old.extend([statement.trim(), "\n"]);
    }

    /// Adds a statement to the object's definition in the later state.
    pub(crate) fn define_new(&mut self, statement: &str) {
        self.definitions.new.extend([statement.trim(), "\n"]);
    }

    pub(crate) fn is_redefined(&self) -> bool {
        self.definitions.old != self.definitions.new
    }

    pub(crate) fn change_kind(&self) -> ChangeKind {
        if self.absent.old {
            ChangeKind::Added
        } else if self.absent.new {
            ChangeKind::Deleted
        } else {
            ChangeKind::Modified
        }
    }

    /// Such as `schema changed; 2 rows added`.
    fn detail(&self) -> Option<String> {
        let mut parts = self.remarks.clone();
        if self.change_kind() == ChangeKind::Modified && self.is_redefined() {
            parts.push("schema changed".to_owned());
        }
        parts.extend(self.rows.and_then(describe_counts));
        if parts.is_empty() { None } else { Some(parts.join("; ")) }
    }
}

pub(crate) fn counts(added: u64, changed: u64, deleted: u64) -> RowCounts {
    let mut counts = RowCounts::default();
    counts.added = added;
    counts.changed = changed;
    counts.deleted = deleted;
    counts
}

/// Such as `2 rows added, 1 deleted`.
fn describe_counts(counts: RowCounts) -> Option<String> {
    let parts = [(counts.added, "added"), (counts.changed, "changed"), (counts.deleted, "deleted")];
    let mut parts = parts.into_iter().filter(|(count, _)| *count > 0);
    let (count, verb) = parts.next()?;
    let rest: String = parts.map(|(count, verb)| format!(", {count} {verb}")).collect();
    Some(format!("{count} row{} {verb}{rest}", if count == 1 { "" } else { "s" }))
}

/// A row or a key, for people.
pub(crate) fn describe_row(cells: &[Cell]) -> String {
    let cell = |cell: &Cell| format!("{}={}", text::escape(&cell.column), cell.value);
    cells.iter().map(cell).collect::<Vec<_>>().join(", ")
}

/// Text in quotes, cut short if it is long.
pub(crate) fn describe_text(bytes: &[u8]) -> String {
    let whole = text::escape(&bytes[..bytes.len().min(4 * VALUE_CHARACTERS + 4)]);
    let start: String = whole.chars().take(VALUE_CHARACTERS).collect();
    format!("'{}'{}", start.replace('\'', "''"), if start.len() < whole.len() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_name_only_what_happened() {
        assert_eq!(describe_counts(counts(0, 0, 0)), None);
        assert_eq!(describe_counts(counts(0, 1, 0)).unwrap(), "1 row changed");
        assert_eq!(describe_counts(counts(2, 0, 1)).unwrap(), "2 rows added, 1 deleted");
    }

    #[test]
    fn long_text_is_cut_short() {
        assert_eq!(describe_text(b"it's"), "'it''s'");
        assert_eq!(describe_text(&[b'a'; 60]), format!("'{}'", "a".repeat(60)));
        assert_eq!(describe_text(&[b'a'; 61]), format!("'{}'...", "a".repeat(60)));
    }

    #[test]
    fn only_an_object_in_both_states_has_a_changed_schema() {
        let mut item = Item::default();
        item.define_new("CREATE TABLE t (a)");
        item.rows = Some(counts(2, 0, 0));
        assert_eq!(item.change_kind(), ChangeKind::Modified);
        assert_eq!(item.detail().unwrap(), "schema changed; 2 rows added");

        item.absent.old = true;
        assert_eq!(item.change_kind(), ChangeKind::Added);
        assert_eq!(item.detail().unwrap(), "2 rows added");
    }

    #[test]
    fn a_patch_says_when_it_shows_only_some_rows() {
        let mut report = Report::default();
        let item = report.item("t");
        item.rows = Some(counts(SHOWN + 1, 0, 0));
        let new = Some(vec![Cell::new("id", "1".to_owned())]);
        item.samples = vec![ChangedRow { key: None, old: None, new }];
        let Patch::Table(text) = report.patch(Path::new("t")) else { panic!("not a table") };
        assert_eq!(text, "@@ some of the rows @@\n+id=1\n");
    }
}
