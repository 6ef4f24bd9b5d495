//! The lines that show one file's hunks, or one table's rows.

use std::ops::Range;

use ratatui::{style::Stylize, text::Span};
use retake::{Cell, ChangeKind, Entry, Hunk, Parts, Patch, Row};
use retake_sandbox_core::text;

use crate::{files::has_only_rows, highlight::Highlighter};

/// Only this many lines of a file get colours for their syntax, so that a large one opens at once.
const COLOURED_LINES: usize = 1500;

#[derive(Default)]
pub(crate) struct Content {
    pub(crate) lines: Vec<DiffLine>,
    /// The hunks or rows, in their order.
    pub(crate) parts: Vec<Part>,
    /// Whether the parts are all that changed.
    pub(crate) is_complete: bool,
}

/// A hunk or a row.
pub(crate) struct Part {
    /// Absent if it can be taken back only with all of its file or table.
    pub(crate) id: Option<String>,
    /// Its lines in [`Content::lines`]. The first is its heading.
    pub(crate) lines: Range<usize>,
}

pub(crate) struct DiffLine {
    /// Whether it was added or deleted.
    pub(crate) change: Option<ChangeKind>,
    /// Safe to print.
    pub(crate) spans: Vec<Span<'static>>,
}

impl DiffLine {
    fn remark(text: impl Into<String>) -> Self {
        Self { change: None, spans: vec![text.into().cyan()] }
    }

    fn plain(change: Option<ChangeKind>, text: String) -> Self {
        let span = match change {
            Some(ChangeKind::Added) => text.green(),
            Some(_) => text.red(),
            None => text.into(),
        };
        Self { change, spans: vec![span] }
    }

    pub(crate) fn text(&self) -> String {
        self.spans.iter().map(|span| &*span.content).collect()
    }
}

fn printable(line: &[u8]) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.split(|byte| *byte == b'\t').map(text::escape).collect::<Vec<_>>().join("    ")
}

impl Content {
    pub(crate) fn of(entry: &Entry, parts: &Parts, has_colour: bool) -> Self {
        let mut content = Self { is_complete: true, ..Self::default() };
        content
            .lines
            .extend(entry.change.detail.as_ref().map(|it| DiffLine::remark(text::escape(it))));
        let is_divisible = entry.change.kind == ChangeKind::Modified;
        match &parts.patch {
            Patch::Binary { old_size, new_size } => {
                content.lines.push(DiffLine::remark(format!(
                    "Binary or very large: {old_size} -> {new_size} bytes"
                )));
            }
            Patch::Table(lines) => content.add_table(entry, lines, &parts.rows),
            _ if parts.hunks.is_empty() && entry.change.detail.is_none() => {
                content.lines.push(DiffLine::remark("No line has changed."));
            }
            _ => {}
        }
        for hunk in &parts.hunks {
            let is_coloured = has_colour && content.lines.len() < COLOURED_LINES;
            let highlighter =
                is_coloured.then(|| Highlighter::for_file(&entry.change.path)).flatten();
            content.add_hunk(hunk, is_divisible, highlighter);
        }
        content
    }

    /// One line that says why there is nothing to show.
    pub(crate) fn of_problem(sentence: &str) -> Self {
        Self { lines: vec![DiffLine::remark(text::escape(sentence))], ..Self::default() }
    }

    fn add_hunk(&mut self, hunk: &Hunk, is_divisible: bool, mut highlighter: Option<Highlighter>) {
        let start = self.lines.len();
        self.lines.push(DiffLine::remark(format!("@@ line {} @@", hunk.new_start)));
        // Where every line ends in CRLF, that is no news.
        let ends_alike = hunk.lines.iter().all(|line| line.text.ends_with(b"\r\n"));
        for line in &hunk.lines {
            let text =
                printable(if ends_alike { &line.text[..line.text.len() - 2] } else { &line.text });
            // Deleted lines are all red, and are no part of the text that the highlighter follows.
            let is_coloured =
                line.change != Some(ChangeKind::Deleted) && self.lines.len() < COLOURED_LINES;
            let spans = highlighter.as_mut().filter(|_| is_coloured).and_then(|it| it.line(&text));
            self.lines.push(match spans {
                Some(spans) => DiffLine { change: line.change, spans },
                None => DiffLine::plain(line.change, text),
            });
            if !line.text.ends_with(b"\n") && line.change.is_some() {
                self.lines.push(DiffLine::remark("(no line break at the end)"));
            }
        }
        self.parts.push(Part {
            id: is_divisible.then(|| hunk.id.clone()),
            lines: start..self.lines.len(),
        });
    }

    fn add_table(&mut self, entry: &Entry, patch: &str, rows: &[Row]) {
        // The patch ends with a few of the rows, all of which follow below.
        for line in patch.lines().take_while(|line| !line.ends_with("rows @@")) {
            self.lines.push(match line.split_at_checked(1) {
                Some(("+", rest)) => {
                    DiffLine::plain(Some(ChangeKind::Added), printable(rest.as_bytes()))
                }
                Some(("-", rest)) => {
                    DiffLine::plain(Some(ChangeKind::Deleted), printable(rest.as_bytes()))
                }
                Some((" ", rest)) => DiffLine::plain(None, printable(rest.as_bytes())),
                _ => DiffLine::remark(printable(line.as_bytes())),
            });
        }
        let describe = |cells: &[Cell]| {
            let cells =
                cells.iter().map(|cell| format!("{}={}", text::escape(&cell.column), cell.value));
            cells.collect::<Vec<_>>().join(", ")
        };
        let has_only_rows = has_only_rows(&entry.change);
        for row in rows {
            let start = self.lines.len();
            self.lines.push(DiffLine::remark("@@ row @@"));
            for (version, change) in
                [(&row.old, ChangeKind::Deleted), (&row.new, ChangeKind::Added)]
            {
                self.lines.extend(
                    version.as_ref().map(|cells| DiffLine::plain(Some(change), describe(cells))),
                );
            }
            self.parts.push(Part {
                id: row.id.clone().filter(|_| has_only_rows),
                lines: start..self.lines.len(),
            });
        }
        let total =
            entry.change.rows.map_or(0, |counts| counts.added + counts.changed + counts.deleted);
        if total > rows.len() as u64 {
            self.is_complete = false;
            self.lines
                .push(DiffLine::remark(format!("and {} more rows", total - rows.len() as u64)));
        }
    }

    /// The part that `line` is in.
    pub(crate) fn part_at(&self, line: usize) -> Option<&Part> {
        self.parts
            .get(self.parts.partition_point(|part| part.lines.end <= line))
            .filter(|it| it.lines.contains(&line))
    }
}
