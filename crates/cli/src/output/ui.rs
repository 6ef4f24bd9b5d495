//! The standard streams. Results go to standard output. Notes, questions and progress go to standard
//! error.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    process::{ExitCode, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use retake::Progress;
use retake_project::NoticeLog;
use serde::Serialize;

use super::{format, pager::LongOutput, progress::ProgressBar, style};
use crate::failure::Result;

#[derive(Clone)]
pub(crate) struct Ui {
    /// Whether `--json` was given.
    pub(crate) json: bool,
    progress: Arc<ProgressBar>,
    /// Gets a copy of each note.
    log: Option<NoticeLog>,
    uses_pager: bool,
    /// While a full-screen view is open, the notes that wait for its end.
    held_back: Arc<Mutex<Option<Vec<String>>>>,
}

impl Ui {
    pub(crate) fn new(json: bool) -> Self {
        Self {
            json,
            progress: Arc::default(),
            log: None,
            uses_pager: false,
            held_back: Arc::default(),
        }
    }

    pub(crate) fn with_pager(self, uses_pager: bool) -> Self {
        Self { uses_pager, ..self }
    }

    fn held_back(&self) -> MutexGuard<'_, Option<Vec<String>>> {
        self.held_back.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Awaits `view`, which has the whole screen. Notes are shown afterwards, and progress not at all.
    #[cfg(feature = "review")]
    pub(crate) async fn giving_way_to<F: Future>(&self, view: F) -> F::Output {
        self.clear_progress();
        *self.held_back() = Some(Vec::new());
        let output = view.await;
        let notes = self.held_back().take();
        notes.iter().flatten().for_each(|note| self.note(note));
        output
    }

    /// The same, but notes also go to `log`.
    pub(crate) fn logging_to(&self, log: &NoticeLog) -> Self {
        Self { log: Some(log.clone()), ..self.clone() }
    }

    pub(crate) fn advance(&self, progress: Progress) {
        if self.held_back().is_none() {
            self.progress.advance(progress);
        }
    }

    /// Takes the progress bar off the screen until there is more work.
    pub(crate) fn clear_progress(&self) {
        self.progress.clear();
    }

    /// Standard output, for bytes that must arrive as they are. Flush it.
    pub(crate) fn raw_stdout(&self) -> impl Write + use<> {
        self.clear_progress();
        BufWriter::new(io::stdout())
    }

    /// For text that may be long. On a terminal it goes through the pager. Flush it.
    pub(crate) fn long_output<S>(&self, stream: S) -> io::Result<LongOutput>
    where
        S: Write + IsTerminal + Into<Stdio> + 'static,
    {
        self.clear_progress();
        if self.uses_pager && stream.is_terminal() {
            LongOutput::paged(stream)
        } else {
            Ok(LongOutput::direct(stream))
        }
    }

    /// [`Self::print`], through the pager.
    pub(crate) fn print_long(&self, text: &str) -> io::Result<()> {
        let mut out = self.long_output(io::stdout())?;
        match AutoStream::choice(&io::stdout()) {
            ColorChoice::Never => writeln!(out, "{}", strip_str(text))?,
            _ => writeln!(out, "{text}")?,
        }
        out.flush()
    }

    pub(crate) fn print(&self, text: &str) -> io::Result<()> {
        self.clear_progress();
        writeln!(anstream::stdout(), "{text}")
    }

    pub(crate) fn print_json(&self, reply: &impl Serialize) -> io::Result<()> {
        let mut out = self.raw_stdout();
        serde_json::to_writer(&mut out, reply)?;
        writeln!(out)?;
        out.flush()
    }

    /// Ends a command that has succeeded: prints `reply` or `text`, whichever was asked for.
    pub(crate) fn result(&self, reply: &impl Serialize, text: impl FnOnce() -> String) -> Result {
        if self.json {
            self.print_json(reply)?;
        } else {
            self.print(&text())?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Writes to standard error. If that fails there is nowhere left to say so.
    pub(crate) fn tell(&self, text: &str) {
        self.clear_progress();
        writeln!(anstream::stderr(), "{text}").ok();
    }

    pub(crate) fn note(&self, sentence: &str) {
        if let Some(waiting) = &mut *self.held_back() {
            return waiting.push(sentence.to_owned());
        }
        if let Some(log) = &self.log {
            log.push(sentence);
        }
        self.tell(&format::note(sentence));
    }

    /// Whether there is a person to ask.
    pub(crate) fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// The answer in lower case, or `None` at the end of input.
    pub(crate) fn ask(&self, question: &str) -> Option<String> {
        self.clear_progress();
        write!(anstream::stderr(), "{} ", style::strong(question)).ok()?;
        let mut answer = String::new();
        match io::stdin().read_line(&mut answer) {
            Ok(0) | Err(_) => None,
            Ok(_) => Some(answer.trim().to_lowercase()),
        }
    }
}
