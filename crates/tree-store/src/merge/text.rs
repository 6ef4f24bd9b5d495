//! Three-way merge of lines.
//!
//! Edits conflict when they overlap or touch, as in `git merge-file`. Crates that do this
//! report a conflict by writing markers, and cannot settle one hunk in favour of a side.

use std::ops::Range;

use retake_sandbox_core::Prefer;

use crate::lines::{self, Edit};

/// One side's lines, and the edits that turn the base into them.
struct Side<'a> {
    lines: Vec<&'a [u8]>,
    edits: Vec<Edit>,
    /// The edits that belong to the region being merged. Those before it are done.
    taken: Range<usize>,
}

impl<'a> Side<'a> {
    fn new(base: &[u8], text: &'a [u8]) -> Self {
        Self { lines: lines::split(text), edits: lines::edits(base, text), taken: 0..0 }
    }

    fn next_edit(&self) -> Option<&Edit> {
        self.edits.get(self.taken.end)
    }

    /// Takes the next edit if it touches `region` of the base, and widens the region to hold it.
    /// Returns whether it did.
    fn take_touching_edit(&mut self, region: &mut Range<usize>) -> bool {
        let Some(edit) = self.next_edit() else { return false };
        if edit.old.start > region.end {
            return false;
        }
        region.end = region.end.max(edit.old.end);
        self.taken.end += 1;
        true
    }

    /// Ends `region`, and returns the lines that it became, if this side changed it.
    fn finish_region(&mut self, region: &Range<usize>) -> Option<&[&'a [u8]]> {
        let taken = &self.edits[self.taken.clone()];
        self.taken.start = self.taken.end;
        let first = taken.first()?;
        let last = taken.last()?;
        let start = first.new.start - (first.old.start - region.start);
        let end = last.new.end + (region.end - last.old.end);
        Some(&self.lines[start..end])
    }
}

/// The merged text, or `None` if there is a conflict and no side is preferred.
pub fn merge(
    base: &[u8],
    present: &[u8],
    incoming: &[u8],
    prefer: Option<Prefer>,
) -> Option<Vec<u8>> {
    let mut present = Side::new(base, present);
    let mut incoming = Side::new(base, incoming);
    let base = lines::split(base);
    let mut merged: Vec<&[u8]> = Vec::new();
    // The lines of the base before this one are merged.
    let mut position = 0;
    loop {
        let next_edits = present.next_edit().into_iter().chain(incoming.next_edit());
        let Some(start) = next_edits.map(|edit| edit.old.start).min() else {
            merged.extend(&base[position..]);
            return Some(merged.concat());
        };
        let mut region = start..start;
        while present.take_touching_edit(&mut region) || incoming.take_touching_edit(&mut region) {}

        let lines = match (present.finish_region(&region), incoming.finish_region(&region)) {
            (Some(present), Some(incoming)) if present != incoming => match prefer? {
                Prefer::Original => present,
                Prefer::Sandbox => incoming,
            },
            (present, incoming) => present.or(incoming)?,
        };
        merged.extend(&base[position..start]);
        merged.extend(lines);
        position = region.end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_on_neighbouring_lines_conflict() {
        assert_eq!(merge(b"a\nb\n", b"A\nb\n", b"a\nB\n", None), None);
    }

    #[test]
    fn an_edit_that_both_sides_made_is_made_once() {
        let merged = merge(b"a\nb\nc\n", b"new\na\nb\nc\n", b"new\na\nb\n", None);
        assert_eq!(merged.unwrap(), b"new\na\nb\n");
    }

    #[test]
    fn a_preferred_side_wins_only_the_lines_in_conflict() {
        let base = b"a\nb\nc\n";
        let present = b"A\nb\nmine\n";
        let incoming = b"a\nb\nyours\n";
        assert_eq!(merge(base, present, incoming, None), None);
        assert_eq!(
            merge(base, present, incoming, Some(Prefer::Sandbox)).unwrap(),
            b"A\nb\nyours\n"
        );
        assert_eq!(merge(base, present, incoming, Some(Prefer::Original)).unwrap(), present);
    }
}
