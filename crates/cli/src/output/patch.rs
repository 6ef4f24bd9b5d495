//! A change as a unified diff.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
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

/// A path as one word of a header in git's form.
fn quoted(path: &str) -> String {
    if path.contains([' ', '"']) {
        format!("\"{}\"", path.replace('"', "\\\""))
    } else {
        path.to_owned()
    }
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

    /// Writes text that may have colours of its own.
    pub(crate) fn text(&mut self, text: &str) -> io::Result<()> {
        if self.colour {
            writeln!(self.out, "{text}")
        } else {
            writeln!(self.out, "{}", strip_str(text))
        }
    }

    /// `former` is the path that a renamed file had.
    pub(crate) fn write(
        &mut self,
        path: &Path,
        former: Option<&Path>,
        change: &Change,
        patch: &Patch,
    ) -> io::Result<()> {
        let bold = Style::new().bold();
        let new = text::path(path);
        let old = former.map_or(new.clone(), text::path);
        let title = match change.kind {
            _ if former.is_some() => format!("renamed {old} -> {new}"),
            ChangeKind::Added => format!("added {new}"),
            ChangeKind::Modified => format!("modified {new}"),
            ChangeKind::Deleted => format!("deleted {new}"),
        };
        let detail = change.detail.as_ref().map(|detail| format!(" ({})", text::escape(detail)));
        let kind = if former.is_some() { ChangeKind::Modified } else { change.kind };
        self.line(style::of_change(kind).bold(), (title + &detail.unwrap_or_default()).as_bytes())?;
        let (old, new) = (old.trim_start_matches('/'), new.trim_start_matches('/'));
        if former.is_some() && !self.escape {
            // Only git's form has a way to say this, and `patch` reads it too.
            let (a, b) = (quoted(&format!("a/{old}")), quoted(&format!("b/{new}")));
            let header = format!(
                "diff --git {a} {b}\nrename from {}\nrename to {}",
                quoted(old),
                quoted(new)
            );
            self.line(bold, header.as_bytes())?;
        }
        match patch {
            Patch::Text(hunks) if !hunks.is_empty() => {
                let side = |prefix, path: &str, absent_when| {
                    // A tab ends a name that has spaces, as in git's patches.
                    let end = if path.contains(' ') { "\t" } else { "" };
                    if kind == absent_when {
                        "/dev/null".to_owned()
                    } else {
                        format!("{prefix}/{path}{end}")
                    }
                };
                self.line(bold, format!("--- {}", side("a", old, ChangeKind::Added)).as_bytes())?;
                self.line(bold, format!("+++ {}", side("b", new, ChangeKind::Deleted)).as_bytes())?;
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
