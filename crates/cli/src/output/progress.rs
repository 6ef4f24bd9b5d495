//! The progress bar, which appears once work has gone on for half a second.

use std::{
    io::{self, IsTerminal},
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{HumanBytes, HumanCount, ProgressStyle};
use retake::{Phase, Progress};

const DELAY: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(80);
/// How much there is to do is not known beforehand, so the bar moves to and fro.
const FRAMES: [&str; 9] = [
    "[==    ]", "[ ==   ]", "[  ==  ]", "[   == ]", "[    ==]", "[   == ]", "[  ==  ]", "[ ==   ]",
    "",
];

#[derive(Default)]
pub(super) struct ProgressBar(Mutex<Option<Work>>);

/// The work since the bar was last cleared.
struct Work {
    next_draw: Instant,
    total: Progress,
    bar: Option<indicatif::ProgressBar>,
}

impl ProgressBar {
    pub(super) fn advance(&self, progress: Progress) {
        static VISIBLE: LazyLock<bool> = LazyLock::new(|| io::stderr().is_terminal());
        if !*VISIBLE {
            return;
        }
        let now = Instant::now();
        let nothing = Progress::new(progress.phase, 0, 0);
        let mut work = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let work = work.get_or_insert(Work { next_draw: now + DELAY, total: nothing, bar: None });
        if work.total.phase != progress.phase {
            work.total = nothing;
        }
        work.total.entries += progress.entries;
        work.total.bytes += progress.bytes;
        if now >= work.next_draw {
            work.next_draw = now + REDRAW;
            let Progress { phase, entries, bytes, .. } = work.total;
            let verb = match phase {
                Phase::Saving => "Saving",
                Phase::Checking => "Checking",
                Phase::Sending => "Sending",
                Phase::Receiving => "Receiving",
                _ => "Writing",
            };
            let message = format!("{verb}: {} entries, {}", HumanCount(entries), HumanBytes(bytes));
            work.bar.get_or_insert_with(start_bar).set_message(message);
        }
    }

    pub(super) fn clear(&self) {
        let work = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(bar) = work.and_then(|work| work.bar) {
            bar.finish_and_clear();
        }
    }
}

fn start_bar() -> indicatif::ProgressBar {
    let bar = indicatif::ProgressBar::new_spinner();
    bar.set_style(ProgressStyle::default_spinner().tick_strings(&FRAMES));
    bar.enable_steady_tick(REDRAW);
    bar
}
