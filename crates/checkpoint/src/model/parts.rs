//! The parts of one change, which can be taken back one by one: hunks and rows.

use std::os::unix::ffi::OsStrExt;

use retake_sandbox_core::{Cell, Change, ChangeKind, ChangedRow, Patch};

/// The content of one change, as text and as data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parts {
    /// The text.
    pub patch: Patch,
    /// For a text file, its hunks.
    pub hunks: Vec<Hunk>,
    /// For a table, the first 200 rows that were deleted, changed and added, of each kind.
    pub rows: Vec<Row>,
}

/// Changed lines that lie close together, with the unchanged lines around them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hunk {
    /// Selects it in a [`Reversal`](crate::Reversal).
    pub id: String,
    /// The number of its first line in the earlier version, counted from 1. If it has no line
    /// there, this is the number that one would have.
    pub old_start: usize,
    /// The same for the later version.
    pub new_start: usize,
    /// Its lines.
    pub lines: Vec<Line>,
}

/// One line of a [`Hunk`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// Whether it was added or deleted. `None` means that both versions have it.
    pub change: Option<ChangeKind>,
    /// Its bytes, with its line break if it has one.
    pub text: Vec<u8>,
}

/// One row of a table that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// Selects it in a [`Reversal`](crate::Reversal). A table without a key has no ids.
    pub id: Option<String>,
    /// The row in the earlier state, unless it was added.
    pub old: Option<Vec<Cell>>,
    /// The row in the later state, unless it was deleted.
    pub new: Option<Vec<Cell>>,
    pub(crate) key: Option<String>,
}

/// An id that depends on all of a part, so that one from an outdated diff selects nothing.
fn id_of(change: &Change, content: &[u8]) -> String {
    let mut hasher = blake3::Hasher::new();
    for piece in [change.resource.as_bytes(), change.path.as_os_str().as_bytes(), content] {
        hasher.update(piece).update(&[0]);
    }
    format!("{:.12}", hasher.finalize().to_hex())
}

impl Parts {
    pub(crate) fn new(change: &Change, patch: Patch, rows: Vec<ChangedRow>) -> Self {
        let hunks = match &patch {
            Patch::Text(text) => parse_hunks(change, text),
            _ => Vec::new(),
        };
        let row = |ChangedRow { key, old, new }| {
            let id = key.as_ref().map(|key: &String| id_of(change, key.as_bytes()));
            Row { id, old, new, key }
        };
        Self { patch, hunks, rows: rows.into_iter().map(row).collect() }
    }
}

fn parse_hunks(change: &Change, patch: &[u8]) -> Vec<Hunk> {
    let lines: Vec<&[u8]> = patch.split_inclusive(|byte| *byte == b'\n').collect();
    let hunks = lines.chunk_by(|_, next| !next.starts_with(b"@@"));
    hunks.filter_map(|lines| Hunk::parse(change, lines)).collect()
}

impl Hunk {
    /// Reads a header such as `@@ -1,2 +1 @@`, and the lines after it.
    fn parse(change: &Change, text: &[&[u8]]) -> Option<Self> {
        let (header, body) = text.split_first()?;
        let mut ranges = str::from_utf8(header).ok()?.split(' ').skip(1);
        let mut start = || -> Option<usize> {
            let range = ranges.next()?.get(1..)?;
            let (first, count) = range.split_once(',').unwrap_or((range, "1"));
            // An empty range is named by the line before it.
            Some(first.parse::<usize>().ok()? + usize::from(count == "0"))
        };
        let (old_start, new_start) = (start()?, start()?);
        let mut lines: Vec<Line> = Vec::new();
        for line in body {
            let (sign, text) = line.split_first()?;
            let change = match sign {
                b'+' => Some(ChangeKind::Added),
                b'-' => Some(ChangeKind::Deleted),
                b'\\' => {
                    lines.last_mut()?.text.pop();
                    continue;
                }
                _ => None,
            };
            lines.push(Line { change, text: text.to_vec() });
        }
        Some(Self { id: id_of(change, &text.concat()), old_start, new_start, lines })
    }

    /// Its lines in the earlier version.
    pub fn old_lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| line.change != Some(ChangeKind::Added))
    }

    /// Its lines in the later version.
    pub fn new_lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| line.change != Some(ChangeKind::Deleted))
    }
}

/// `text`, which is the later version of a file, with `hunks` of it taken back. They are in order.
pub(crate) fn without_hunks(text: &[u8], hunks: &[Hunk]) -> Vec<u8> {
    let mut lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    for hunk in hunks.iter().rev() {
        let start = hunk.new_start - 1;
        let end = start + hunk.new_lines().count();
        lines.splice(start..end, hunk.old_lines().map(|line| line.text.as_slice()));
    }
    lines.concat()
}

#[cfg(test)]
mod tests {
    use retake_tree_store::unified;

    use super::*;

    fn hunks(old: &str, new: &str) -> Vec<Hunk> {
        let change = Change::new("app", "f", ChangeKind::Modified);
        parse_hunks(&change, &unified(old.as_bytes(), new.as_bytes()))
    }

    #[test]
    fn taking_back_all_hunks_gives_the_earlier_text() {
        let texts =
            ["", "a", "a\n", "a\r\nb\r\n", "@@ -1 +1 @@\n\\\n", "a\n1\n2\n3\n4\n5\n6\n7\nb"];
        for old in texts {
            for new in texts {
                assert_eq!(without_hunks(new.as_bytes(), &hunks(old, new)), old.as_bytes());
            }
        }
    }

    #[test]
    fn one_hunk_is_taken_back_and_the_other_stays() {
        let middle = "1\n2\n3\n4\n5\n6\n7\n";
        let new = format!("A\nA\n{middle}B");
        let found = hunks(&format!("a\n{middle}b\n"), &new);
        assert_eq!((found[1].old_start, found[1].new_start), (6, 7));
        assert_ne!(found[0].id, found[1].id);
        assert_eq!(without_hunks(new.as_bytes(), &found[..1]), format!("a\n{middle}B").as_bytes());
        assert_eq!(
            without_hunks(new.as_bytes(), &found[1..]),
            format!("A\nA\n{middle}b\n").as_bytes()
        );
    }
}
