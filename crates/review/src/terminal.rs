//! Taking over the terminal, and giving it back as it was.

use std::{
    io::{self, BufWriter, IsTerminal, Stderr},
    time::Duration,
};

use crossterm::{
    event::{self, Event, KeyEvent, KeyEventKind},
    execute,
    terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode},
};
use ratatui::{Frame, Terminal, backend::CrosstermBackend};
use retake::Result;
use retake_sandbox_core::IoContext;

/// How long to wait for a key before looking whether the view is to close.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct Screen(Terminal<CrosstermBackend<BufWriter<Stderr>>>);

pub(crate) enum Input {
    Key(KeyEvent),
    Resize,
}

impl Screen {
    pub(crate) fn open() -> Result<Self> {
        let open = || {
            let mut screen =
                Self(Terminal::new(CrosstermBackend::new(BufWriter::new(io::stderr())))?);
            enable_raw_mode()?;
            execute!(screen.0.backend_mut(), EnterAlternateScreen)?;
            io::Result::Ok(screen)
        };
        open().context("set up", "the terminal")
    }

    pub(crate) fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> Result<()> {
        self.0.draw(render).map(drop).context("write to", "the terminal")
    }
}

/// If any of this fails, the terminal is gone.
impl Drop for Screen {
    fn drop(&mut self) {
        self.0.show_cursor().ok();
        execute!(self.0.backend_mut(), LeaveAlternateScreen).ok();
        disable_raw_mode().ok();
    }
}

pub(crate) fn has_input() -> Result<bool> {
    // With no time at all, the reader would not even look.
    event::poll(Duration::from_micros(200)).context("read", "the terminal")
}

/// `None` if nothing that matters comes in a moment.
pub(crate) fn next_input() -> Result<Option<Input>> {
    if !io::stdin().is_terminal() {
        return Err(io::Error::other("it has hung up")).context("read", "the terminal");
    }
    if !event::poll(PATIENCE).context("read", "the terminal")? {
        return Ok(None);
    }
    Ok(match event::read().context("read", "the terminal")? {
        Event::Key(key) if key.kind != KeyEventKind::Release => Some(Input::Key(key)),
        Event::Resize(..) => Some(Input::Resize),
        _ => None,
    })
}
