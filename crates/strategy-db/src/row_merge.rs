//! The rules and the messages that all engines share for merging a table's rows.

use retake_tree_store::ThreeWay;

use crate::strategy::Purpose;

/// How many conflicting rows of a table are named.
pub(crate) const NAMED_CONFLICTS: usize = 20;

/// The conflict in a table without a key, in which both sides may have updated the same row.
pub(crate) const REPLACED_ON_BOTH_SIDES: &str =
    "it has no key, and both sides removed the same row and added different ones";

/// The note that takes the place of [`REPLACED_ON_BOTH_SIDES`] when one side is preferred.
pub(crate) fn kept_both_note(table: &str) -> String {
    format!(
        "The table {table} has no key, so where both sides replaced a row, both new rows are kept."
    )
}

/// Why the row with this key conflicts, given which versions have it.
pub(crate) fn row_conflict(key: &str, exists: ThreeWay<bool>) -> String {
    if !exists.base {
        format!("both sides added the row {key}, differently")
    } else if exists.present && exists.incoming {
        format!("both sides changed the row {key}")
    } else {
        format!("one side changed the row {key}, and the other deleted it")
    }
}

/// How many copies of one row each version of a table without a key has. Such a table is a
/// multiset: only the number of copies counts.
#[derive(Clone, Copy)]
pub(crate) struct RowCopies {
    pub(crate) base: u64,
    pub(crate) present: u64,
    pub(crate) incoming: u64,
}

impl RowCopies {
    /// How many copies the merged table has. The additions of both sides add up. If both sides
    /// removed copies, they are taken to have removed the same ones.
    pub(crate) fn merged(self, purpose: Purpose) -> u64 {
        let Self { base, present, incoming } = self;
        if purpose == Purpose::Undo && present == incoming {
            present
        } else if self.removed_on_both_sides() {
            present.min(incoming)
        } else {
            present + incoming - base
        }
    }

    /// If both sides also added rows, each may have updated this row in its own way.
    pub(crate) fn removed_on_both_sides(self) -> bool {
        self.present < self.base && self.incoming < self.base
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(base: u64, present: u64, incoming: u64) -> u64 {
        RowCopies { base, present, incoming }.merged(Purpose::Merge)
    }

    #[test]
    fn additions_of_both_sides_add_up() {
        assert_eq!(merged(0, 1, 1), 2);
        assert_eq!(merged(2, 3, 5), 6);
        assert_eq!(merged(2, 3, 0), 1);
    }

    #[test]
    fn removals_of_both_sides_overlap() {
        assert_eq!(merged(3, 2, 2), 2);
        assert_eq!(merged(3, 0, 2), 0);
    }

    #[test]
    fn an_undo_that_has_happened_adds_nothing_again() {
        assert_eq!(RowCopies { base: 0, present: 1, incoming: 1 }.merged(Purpose::Undo), 1);
    }

    #[test]
    fn a_conflict_says_what_each_side_did() {
        let reason =
            |base, present, incoming| row_conflict("id=1", ThreeWay { base, present, incoming });
        assert_eq!(reason(false, true, true), "both sides added the row id=1, differently");
        assert_eq!(reason(true, true, true), "both sides changed the row id=1");
        let deleted = "one side changed the row id=1, and the other deleted it";
        assert_eq!(reason(true, false, true), deleted);
        assert_eq!(reason(true, true, false), deleted);
    }
}
