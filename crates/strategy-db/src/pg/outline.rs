//! The state of an open transaction, and comparing two.
//!
//! No other connection can see its work, so a state is not the content. It is a tally of the
//! rows that statements have written in each table, and an outline of the schema.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    report::{Item, Report, WHOLE_DATABASE},
    versions::Pair,
};

/// The name in an [`Outline`] that stands for the system's catalogs.
pub(super) const CATALOGS_NAME: &str = "";
const REWRITTEN: &str = "emptied or rewritten";

/// One object of a state. Part of the stored format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct OutlinedObject {
    pub(super) kind: String,
    pub(super) id: String,
    pub(super) definition: String,
    #[serde(default)]
    pub(super) tally: Tally,
}

/// What a transaction's statements have done to one table. It is stored as an array of its fields,
/// in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(into = "[i64; 4]")]
pub(super) struct Tally {
    pub(super) inserted: i64,
    pub(super) updated: i64,
    pub(super) deleted: i64,
    /// How often the table was emptied or rewritten.
    pub(super) rewrites: i64,
}

impl From<Tally> for [i64; 4] {
    fn from(tally: Tally) -> Self {
        [tally.inserted, tally.updated, tally.deleted, tally.rewrites]
    }
}

/// The objects of a state, by their names.
pub(super) type Outline = BTreeMap<String, OutlinedObject>;

pub(super) fn compare(outlines: Pair<&Outline>) -> Report {
    let mut report = Report::default();
    let names: BTreeSet<&String> = outlines.old.keys().chain(outlines.new.keys()).collect();
    for name in names {
        let versions = outlines.map(|outline| outline.get(name));
        if name != CATALOGS_NAME && versions.old != versions.new {
            compare_object(versions, report.item(name));
        }
    }
    let explains_catalogs = report
        .items
        .values()
        .any(|item| item.is_redefined() || item.remarks.iter().any(|remark| remark == REWRITTEN));
    if !explains_catalogs && outlines.old.get(CATALOGS_NAME) != outlines.new.get(CATALOGS_NAME) {
        report.item(WHOLE_DATABASE).remarks.push("other changes to the catalog".to_owned());
    }
    report
}

fn compare_object(versions: Pair<Option<&OutlinedObject>>, item: &mut Item) {
    item.absent = versions.absent();
    if let Some(latest) = versions.latest()
        && latest.kind != "table"
    {
        item.remarks.push(latest.kind.clone());
    }
    if let Some(old) = versions.old {
        item.define_old(&old.definition);
    }
    let Some(new) = versions.new else { return };
    item.define_new(&new.definition);
    let old_tally = versions.old.map(|old| old.tally).unwrap_or_default();
    item.remarks.extend(describe_tallies(old_tally, new.tally));
    if let Some(old) = versions.old
        && (old.tally.rewrites != new.tally.rewrites || old.id != new.id)
    {
        item.remarks.push(REWRITTEN.to_owned());
    }
}

/// Such as `rows: 2 inserted, 1 deleted`.
fn describe_tallies(old: Tally, new: Tally) -> Option<String> {
    let differences = [
        (old.inserted.abs_diff(new.inserted), "inserted"),
        (old.updated.abs_diff(new.updated), "updated"),
        (old.deleted.abs_diff(new.deleted), "deleted"),
    ];
    let parts: Vec<String> = differences
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, verb)| format!("{count} {verb}"))
        .collect();
    if parts.is_empty() {
        return None;
    }
    let subject = if new < old { "rows taken back" } else { "rows" };
    Some(format!("{subject}: {}", parts.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An outline of one table and the catalogs, with these tallies as they are stored.
    fn outline(table: [i64; 4], catalogs: [i64; 4]) -> Outline {
        let stored = serde_json::json!({
            "": {"kind": "", "id": "0", "definition": "", "tally": catalogs},
            "t": {"kind": "table", "id": "1", "definition": "a int", "tally": table},
        });
        let outline = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(&outline).unwrap(), stored);
        outline
    }

    #[test]
    fn rows_are_counted_in_both_directions() {
        let before = &outline([0; 4], [0; 4]);
        let after = &outline([2, 0, 1, 0], [0; 4]);
        let remarks = |old, new| compare(Pair { old, new }).items["t"].remarks.clone();
        assert_eq!(remarks(before, after), ["rows: 2 inserted, 1 deleted"]);
        assert_eq!(remarks(after, before), ["rows taken back: 2 inserted, 1 deleted"]);
    }

    #[test]
    fn the_catalogs_are_named_only_if_nothing_else_explains_their_change() {
        let old = &outline([0; 4], [0; 4]);
        let names = |new| compare(Pair { old, new: &new }).items.into_keys().collect::<Vec<_>>();
        assert_eq!(names(outline([0; 4], [1, 0, 0, 0])), [WHOLE_DATABASE]);
        assert_eq!(names(outline([0, 0, 0, 1], [1, 0, 0, 0])), ["t"]);
    }
}
