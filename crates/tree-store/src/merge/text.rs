//! Three-way merge of lines.
//!
//! Edits conflict when they overlap or touch, as in `git merge-file`. Crates that do this
//! report a conflict by writing markers, and cannot settle one hunk in favour of a side.

use std::ops::Range;

use retake_sandbox_core::Prefer;

use super::ThreeWay;
use crate::lines::{self, Cursor, Edit};

/// How many places of one file a conflict names. The rest are counted.
const NAMED_PLACES: usize = 10;
const MARKERS: [&str; 3] = ["<<<<<<<", "|||||||", ">>>>>>>"];

/// One side's lines, and the edits that turn the base into them.
struct Side<'a> {
    lines: Cursor<'a>,
    edits: Vec<Edit>,
    /// The edits that belong to the region being merged. Those before it are done.
    taken: Range<usize>,
}

impl<'a> Side<'a> {
    fn new(base: &[u8], text: &'a [u8]) -> Self {
        Self { lines: Cursor::new(text), edits: lines::edits(base, text), taken: 0..0 }
    }

    fn next_edit(&self) -> Option<&Edit> {
        self.edits.get(self.taken.end)
    }

    /// Takes the next edit if it touches `region` of the base, and widens the region to hold it.
    /// Returns whether it did.
    fn take_touching_edit(&mut self, region: &mut Range<u32>) -> bool {
        let Some(edit) = self.next_edit() else { return false };
        if edit.old.start > region.end {
            return false;
        }
        region.end = region.end.max(edit.old.end);
        self.taken.end += 1;
        true
    }

    /// Ends `region`, and returns which lines it became, if this side changed it.
    fn finish_region(&mut self, region: &Range<u32>) -> Option<Range<u32>> {
        let taken = &self.edits[self.taken.clone()];
        self.taken.start = self.taken.end;
        let first = taken.first()?;
        let last = taken.last()?;
        let start = first.new.start - (first.old.start - region.start);
        let end = last.new.end + (region.end - last.old.end);
        Some(start..end)
    }
}

/// A stretch of the merged text.
enum Hunk<'a> {
    Merged(&'a [u8]),
    Conflict {
        texts: ThreeWay<&'a [u8]>,
        /// Where it is in the present text, counted from 0.
        lines: Range<u32>,
    },
}

/// Goes through the merged text, hunk by hunk.
struct Hunks<'a> {
    /// Absent once all of it is merged.
    base: Option<Cursor<'a>>,
    /// The lines of the base before this one are merged.
    position: u32,
    present: Side<'a>,
    incoming: Side<'a>,
}

fn hunks<'a>(base: &'a [u8], present: &'a [u8], incoming: &'a [u8]) -> Hunks<'a> {
    let present = Side::new(base, present);
    let incoming = Side::new(base, incoming);
    Hunks { base: Some(Cursor::new(base)), position: 0, present, incoming }
}

impl<'a> Iterator for Hunks<'a> {
    type Item = Hunk<'a>;

    fn next(&mut self) -> Option<Hunk<'a>> {
        let Self { position, present, incoming, .. } = self;
        let next_edits = present.next_edit().into_iter().chain(incoming.next_edit());
        let Some(start) = next_edits.map(|edit| edit.old.start).min() else {
            return Some(Hunk::Merged(self.base.take()?.rest()));
        };
        let base = self.base.as_mut()?;
        if *position < start {
            let unchanged = base.take(*position..start);
            *position = start;
            return Some(Hunk::Merged(unchanged));
        }
        let mut region = start..start;
        while present.take_touching_edit(&mut region) || incoming.take_touching_edit(&mut region) {}

        *position = region.end;
        let base = base.take(region.clone());
        let lines = present.finish_region(&region);
        let texts = ThreeWay {
            base,
            present: lines.clone().map_or(base, |lines| present.lines.take(lines)),
            incoming: incoming.finish_region(&region).map_or(base, |it| incoming.lines.take(it)),
        };
        Some(match texts.choose(None) {
            Some(text) => Hunk::Merged(text),
            None => Hunk::Conflict { texts, lines: lines.unwrap_or_default() },
        })
    }
}

/// The merged text, or `None` if there is a conflict and no side is preferred.
pub fn merge(
    base: &[u8],
    present: &[u8],
    incoming: &[u8],
    prefer: Option<Prefer>,
) -> Option<Vec<u8>> {
    let mut merged = Vec::new();
    for hunk in hunks(base, present, incoming) {
        merged.extend(match hunk {
            Hunk::Merged(text) => text,
            Hunk::Conflict { texts, .. } => texts.choose(prefer)?,
        });
    }
    Some(merged)
}

/// Where the conflicts are in the present text, such as `line 3, lines 7-9`.
pub(super) fn describe_conflicts(base: &[u8], present: &[u8], incoming: &[u8]) -> String {
    let mut places = Vec::new();
    let mut more = 0;
    for hunk in hunks(base, present, incoming) {
        let Hunk::Conflict { lines, .. } = hunk else { continue };
        if places.len() == NAMED_PLACES {
            more += 1;
        } else {
            places.push(match lines.len() {
                0 | 1 => format!("line {}", lines.start + 1),
                _ => format!("lines {}-{}", lines.start + 1, lines.end),
            });
        }
    }
    if more > 0 {
        places.push(format!("and {more} more"));
    }
    places.join(", ")
}

/// The merged text with git's markers around each conflict, for a person to edit.
pub fn with_markers(texts: ThreeWay<&[u8]>, labels: ThreeWay<&str>) -> Vec<u8> {
    let has_crlf = lines::split(texts.present).next().is_some_and(|it| it.ends_with(b"\r\n"));
    let line_end = if has_crlf { "\r\n" } else { "\n" };
    let mut marked = Vec::new();
    for hunk in hunks(texts.base, texts.present, texts.incoming) {
        let texts = match hunk {
            Hunk::Merged(text) => {
                marked.extend(text);
                continue;
            }
            Hunk::Conflict { texts, .. } => texts,
        };
        for (marker, text) in [
            (format!("<<<<<<< {}", labels.present), texts.present),
            (format!("||||||| {}", labels.base), texts.base),
            ("=======".to_owned(), texts.incoming),
            (format!(">>>>>>> {}", labels.incoming), &[]),
        ] {
            if !marked.is_empty() && !marked.ends_with(b"\n") {
                marked.extend(line_end.bytes());
            }
            marked.extend(marker.bytes().chain(line_end.bytes()));
            marked.extend(text);
        }
    }
    marked
}

/// The number of the first line of `edited` that is a marker, unless one of the `sides` has such a
/// line of its own, as a heading's underline is.
pub fn first_marker(edited: &[u8], sides: [&[u8]; 2]) -> Option<usize> {
    let is_marker = |line: &[u8]| {
        line == b"=======" || MARKERS.iter().any(|marker| line.starts_with(marker.as_bytes()))
    };
    let markers_of = |text| lines::split(text).map(<[u8]>::trim_ascii_end);
    let mut own: Vec<&[u8]> =
        sides.into_iter().flat_map(markers_of).filter(|line| is_marker(line)).collect();
    let edited = edited.strip_prefix("\u{feff}".as_bytes()).unwrap_or(edited);
    for (index, line) in markers_of(edited).enumerate().filter(|(_, line)| is_marker(line)) {
        match own.iter().position(|known| *known == line) {
            Some(known) => drop(own.swap_remove(known)),
            None => return Some(index + 1),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_on_neighbouring_lines_conflict() {
        assert_eq!(merge(b"a\nb\n", b"A\nb\n", b"a\nB\n", None), None);
    }

    #[test]
    fn conflicts_are_named_by_the_lines_of_the_present_text() {
        let (base, present) = (b"a\nb\nc\nd\n", b"new\nA\nb\nc\nD\n");
        assert_eq!(describe_conflicts(base, present, b"1\nb\nc\n4\n"), "lines 1-2, line 5");
    }

    #[test]
    fn markers_have_lines_of_their_own_and_are_found_again() {
        let texts =
            ThreeWay { base: "a\r\n-\r\nb", present: "a\r\n-\r\nB", incoming: "A\r\n-\r\nc" };
        let labels = ThreeWay { base: "base", present: "ours", incoming: "theirs" };
        let marked = with_markers(texts.map(str::as_bytes), labels);
        let expected = "A\n-\n<<<<<<< ours\nB\n||||||| base\nb\n=======\nc\n>>>>>>> theirs\n";
        assert_eq!(String::from_utf8_lossy(&marked), expected.replace('\n', "\r\n"));
        assert_eq!(first_marker(&marked, [b"", b""]), Some(3));
    }

    #[test]
    fn an_underline_that_a_side_has_is_no_marker() {
        let heading = b"Heading\n=======\n";
        assert_eq!(first_marker(heading, [heading, b""]), None);
        assert_eq!(first_marker(b"Heading\n=======\na\n=======\n", [heading, b""]), Some(4));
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
