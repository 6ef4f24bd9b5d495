//! Comparing text line by line.

use std::ops::Range;

use gix_imara_diff::{Algorithm, Diff, Hunk, InternedInput};
use memchr::memchr_iter;
use retake_sandbox_core::Result;
use retake_store::{Store, tree::Content};

/// A larger file is treated as binary, which keeps memory independent of file size.
const MAX_TEXT_BYTES: u64 = 16 << 20;
/// As in git, a NUL byte this early marks a file as binary.
const SNIFFED_BYTES: usize = 8000;
/// Comparing takes some 50 bytes for each line, so longer texts are compared part by part.
const WINDOW_LINES: u32 = 1 << 19;

/// The bytes of `content`, if it is text.
pub fn read_text(store: &Store, content: Content) -> Result<Option<Vec<u8>>> {
    if content.size > MAX_TEXT_BYTES {
        return Ok(None);
    }
    let bytes = store.read(content)?;
    let is_binary = bytes.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0);
    Ok(if is_binary { None } else { Some(bytes) })
}

/// The lines of `text`, each with its newline.
pub(crate) fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// How many lines `text` has.
pub(crate) fn count(text: &[u8]) -> u32 {
    let has_open_line = text.last().is_some_and(|byte| *byte != b'\n');
    memchr_iter(b'\n', text).count() as u32 + u32::from(has_open_line)
}

/// The length of the first `count` lines of `text`, or of all if it has fewer.
fn length_of(text: &[u8], count: u32) -> usize {
    match count.checked_sub(1) {
        None => 0,
        Some(last) => memchr_iter(b'\n', text).nth(last as usize).map_or(text.len(), |at| at + 1),
    }
}

/// Hands out the lines of a text from first to last. A list of them would take 16 bytes for each.
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    /// The number of the first line of `rest`.
    line: u32,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self { rest: text, line: 0 }
    }

    /// The text of these `lines`, none of which was taken or passed before.
    pub(crate) fn take(&mut self, lines: Range<u32>) -> &'a [u8] {
        let start = &self.rest[length_of(self.rest, lines.start - self.line)..];
        let (taken, rest) = start.split_at(length_of(start, lines.end - lines.start));
        self.rest = rest;
        self.line = lines.end;
        taken
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// The next window of lines.
    fn window(&self, lines: u32) -> &'a [u8] {
        &self.rest[..length_of(self.rest, lines)]
    }
}

/// Lines `old` of one text became lines `new` of another.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Edit {
    pub(crate) old: Range<u32>,
    pub(crate) new: Range<u32>,
}

/// The edits that turn `old` into `new`, in order.
pub(crate) fn edits(old: &[u8], new: &[u8]) -> Vec<Edit> {
    edits_by_windows(old, new, WINDOW_LINES)
}

/// Compares up to `window` lines of each text at a time. The end of a window is not the end of its
/// text, so only the first half of what is found there counts.
fn edits_by_windows(old: &[u8], new: &[u8], window: u32) -> Vec<Edit> {
    let mut old = Cursor::new(old);
    let mut new = Cursor::new(new);
    let mut edits: Vec<Edit> = Vec::new();
    loop {
        let (old_part, new_part) = (old.window(window), new.window(window));
        let is_last = old_part.len() == old.rest.len() && new_part.len() == new.rest.len();
        let mut found = compare(old_part, new_part);
        let mut done = (count(old_part), count(new_part));
        if !is_last {
            done = keep_first_half(&mut found, done, window / 2);
        }
        for Edit { old: before, new: after } in found {
            let edit = Edit {
                old: old.line + before.start..old.line + before.end,
                new: new.line + after.start..new.line + after.end,
            };
            match edits.last_mut() {
                Some(last) if last.old.end == edit.old.start => {
                    last.old.end = edit.old.end;
                    last.new.end = edit.new.end;
                }
                _ => edits.push(edit),
            }
        }
        if is_last {
            return edits;
        }
        old.take(old.line..old.line + done.0);
        new.take(new.line..new.line + done.1);
    }
}

/// Drops the `edits` that start once either text has reached the line `half`. The texts have these
/// `lengths`. Returns how many lines of each the other edits account for.
fn keep_first_half(edits: &mut Vec<Edit>, lengths: (u32, u32), half: u32) -> (u32, u32) {
    edits.retain(|edit| edit.old.start.max(edit.new.start) < half);
    let (old, new) = edits.last().map_or((0, 0), |edit| (edit.old.end, edit.new.end));
    let unchanged = half.saturating_sub(old.max(new)).min(lengths.0 - old);
    (old + unchanged, new + unchanged)
}

fn compare(old: &[u8], new: &[u8]) -> Vec<Edit> {
    if old == new {
        return Vec::new();
    }
    let input = InternedInput::new(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    diff.hunks().map(|Hunk { before, after }| Edit { old: before, new: after }).collect()
}

#[cfg(test)]
mod tests {
    use super::{Cursor, Edit, count, edits_by_windows};

    fn apply(old: &[u8], new: &[u8], edits: &[Edit]) -> Vec<u8> {
        let mut result = Vec::new();
        let (mut old, mut new) = (Cursor::new(old), Cursor::new(new));
        for edit in edits {
            result.extend(old.take(old.line..edit.old.start));
            old.take(edit.old.clone());
            result.extend(new.take(edit.new.clone()));
        }
        [&result, old.rest()].concat()
    }

    fn text(seed: u32, values: u8) -> Vec<u8> {
        let bytes = *blake3::hash(&seed.to_le_bytes()).as_bytes();
        let lines = bytes[1..].iter().take(bytes[0] as usize % 32);
        let mut text: Vec<u8> = lines.flat_map(|byte| [b'a' + byte % values, b'\n']).collect();
        text.truncate(text.len().saturating_sub(seed as usize % 2));
        text
    }

    #[test]
    fn edits_by_windows_turn_one_text_into_the_other() {
        for seed in 0..3000 {
            let values = 1 + (seed % 5) as u8;
            let (old, new) = (text(seed, values), text(seed * 7 / 3 + 9000, values));
            let edits = edits_by_windows(&old, &new, 2 + seed % 9);
            assert_eq!(apply(&old, &new, &edits), new, "seed {seed}");
            assert!(edits.windows(2).all(|pair| pair[0].old.end < pair[1].old.start));
            assert!(edits.iter().all(|edit| edit.old.end <= count(&old)));
        }
    }

    #[test]
    fn the_end_of_a_window_makes_no_edit() {
        let old: String = (0..100).map(|number| format!("{number}\n")).collect();
        let new = format!("new\n{}", old.replace("\n70\n", "\n"));
        assert_eq!(
            edits_by_windows(old.as_bytes(), new.as_bytes(), 16),
            [Edit { old: 0..0, new: 0..1 }, Edit { old: 70..71, new: 71..71 }]
        );
    }
}
