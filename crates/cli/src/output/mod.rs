//! Everything that is printed. Results go to standard output, and talk to standard error.

pub(crate) mod log;
pub(crate) mod patch;
pub(crate) mod plan;
mod progress;
pub(crate) mod style;
pub(crate) mod summary;

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use progress::ProgressBar;
use retake::Progress;
use retake_sandbox_core::text;
use serde::Serialize;

#[derive(Clone)]
pub(crate) struct Ui {
    pub(crate) json: bool,
    progress: Arc<ProgressBar>,
    /// Where notes are kept too.
    notes: Option<Arc<Mutex<Vec<String>>>>,
}

impl Ui {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, progress: Arc::default(), notes: None }
    }

    /// The same, but notes also go to `notes`.
    pub(crate) fn noting(&self, notes: Arc<Mutex<Vec<String>>>) -> Self {
        Self { notes: Some(notes), ..self.clone() }
    }

    pub(crate) fn advance(&self, progress: Progress) {
        self.progress.advance(progress);
    }

    /// Takes the progress bar off the screen until there is more work.
    pub(crate) fn settle(&self) {
        self.progress.clear();
    }

    /// Standard output, for bytes that must arrive as they are. Flush it.
    pub(crate) fn raw_stdout(&self) -> impl Write + use<> {
        self.settle();
        BufWriter::new(io::stdout())
    }

    pub(crate) fn print(&self, text: &str) -> io::Result<()> {
        self.settle();
        writeln!(anstream::stdout(), "{text}")
    }

    pub(crate) fn print_json(&self, value: &impl Serialize) -> io::Result<()> {
        let mut out = self.raw_stdout();
        serde_json::to_writer(&mut out, value)?;
        writeln!(out)?;
        out.flush()
    }

    /// Prints `json` or `text`, whichever was asked for.
    pub(crate) fn result(
        &self,
        json: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> crate::failure::Result {
        if self.json { self.print_json(json) } else { self.print(&text()) }?;
        Ok(std::process::ExitCode::SUCCESS)
    }

    /// Writes to standard error. If that fails there is nowhere left to say so.
    pub(crate) fn tell(&self, text: &str) {
        self.settle();
        writeln!(anstream::stderr(), "{text}").ok();
    }

    pub(crate) fn note(&self, sentence: &str) {
        if let Some(notes) = &self.notes {
            notes.lock().unwrap_or_else(PoisonError::into_inner).push(sentence.to_owned());
        }
        self.tell(&note(sentence));
    }

    /// Whether there is a person to ask.
    pub(crate) fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// The answer in lower case, or `None` at the end of input.
    pub(crate) fn ask(&self, question: &str) -> Option<String> {
        self.settle();
        write!(anstream::stderr(), "{} ", style::strong(question)).ok()?;
        let mut answer = String::new();
        (io::stdin().read_line(&mut answer).ok()? > 0).then(|| answer.trim().to_lowercase())
    }
}

pub(crate) fn note(sentence: &str) -> String {
    format!("{} {}", style::hint("Note:"), text::escape(sentence))
}

/// Text as one word for a shell, with its control characters left as they are. A hint that is to be
/// pasted needs [`text::shell_word`] instead.
pub(crate) fn quoted(word: &str) -> String {
    let plain =
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Such as `1 row` or `2 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A time in the user's zone.
fn local_time(time: SystemTime) -> String {
    let zoned = jiff::ZonedDateTime::try_from(time);
    zoned.map_or_else(
        |_| "unknown time".to_owned(),
        |time| time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
    )
}

/// Lines up rows of plain text in columns.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
