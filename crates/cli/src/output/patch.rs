//! A change as a unified diff.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use indicatif::HumanBytes;
use retake::{Change, ChangeKind, Patch};
use retake_sandbox_core::text;

use super::style;

/// Writes patches. Into a pipe the content goes byte for byte, so `patch -p1` can use it.
pub(crate) struct PatchWriter<W> {
    pub(crate) out: W,
    colour: bool,
    /// Whether to escape control characters, which a terminal would obey.
    escape: bool,
}

impl<W: Write> PatchWriter<W> {
    /// A writer for `out`, which ends up in `stream`.
    pub(crate) fn new<S: anstream::stream::RawStream + IsTerminal>(out: W, stream: &S) -> Self {
        Self {
            out,
            colour: AutoStream::choice(stream) != ColorChoice::Never,
            escape: IsTerminal::is_terminal(stream),
        }
    }

    pub(crate) fn write(&mut self, path: &Path, change: &Change, patch: &Patch) -> io::Result<()> {
        let path = text::path(path);
        let verb = match change.kind {
            ChangeKind::Added => "added",
            ChangeKind::Modified => "modified",
            ChangeKind::Deleted => "deleted",
        };
        let detail = change.detail.as_ref().map(|detail| format!(" ({})", text::escape(detail)));
        let title = format!("{verb} {path}{}", detail.unwrap_or_default());
        self.line(style::of_change(change.kind).bold(), title.as_bytes())?;
        match patch {
            Patch::Text(hunks) if !hunks.is_empty() => {
                // A tab ends a name that has spaces, as in git's patches.
                let end = if path.contains(' ') { "\t" } else { "" };
                let bold = Style::new().bold();
                let side = |prefix, absent_when| {
                    if change.kind == absent_when {
                        "/dev/null".to_owned()
                    } else {
                        format!("{prefix}/{}{end}", path.trim_start_matches('/'))
                    }
                };
                self.line(bold, format!("--- {}", side("a", ChangeKind::Added)).as_bytes())?;
                self.line(bold, format!("+++ {}", side("b", ChangeKind::Deleted)).as_bytes())?;
                self.lines(hunks)
            }
            Patch::Table(lines) if !lines.is_empty() => self.lines(lines.as_bytes()),
            Patch::Binary { old_size, new_size } => {
                let sizes = format!(
                    "Binary or very large: {} -> {}",
                    HumanBytes(*old_size),
                    HumanBytes(*new_size)
                );
                self.line(Style::new(), sizes.as_bytes())
            }
            _ => Ok(()),
        }
    }

    fn lines(&mut self, text: &[u8]) -> io::Result<()> {
        text.strip_suffix(b"\n").unwrap_or(text).split(|byte| *byte == b'\n').try_for_each(|line| {
            let style = match line.first() {
                Some(b'+') => style::of_change(ChangeKind::Added),
                Some(b'-') => style::of_change(ChangeKind::Deleted),
                Some(b'@') => AnsiColor::Cyan.on_default(),
                _ => Style::new(),
            };
            self.line(style, line)
        })
    }

    fn line(&mut self, style: Style, bytes: &[u8]) -> io::Result<()> {
        let style = if self.colour { style } else { Style::new() };
        write!(self.out, "{style}")?;
        if self.escape {
            let columns: Vec<String> =
                bytes.split(|byte| *byte == b'\t').map(text::escape).collect();
            self.out.write_all(columns.join("\t").as_bytes())?;
        } else {
            self.out.write_all(bytes)?;
        }
        writeln!(self.out, "{style:#}")
    }
}
