//! Clocks, and the times that files have.

use std::{thread, time::Duration};

use nix::{
    sys::time::TimeSpec,
    time::{ClockId, clock_gettime},
};
use serde::{Deserialize, Serialize};

/// A moment, counted from the Unix epoch. It is stored by position, so its fields keep their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    /// Whole seconds.
    pub seconds: i64,
    /// Nanoseconds past that.
    pub nanos: u32,
}

impl From<Time> for TimeSpec {
    fn from(time: Time) -> Self {
        Self::new(time.seconds, time.nanos.into())
    }
}

fn read(clock: ClockId) -> TimeSpec {
    clock_gettime(clock).expect("every Linux that retake runs on has this clock")
}

fn time_of(clock: ClockId) -> Time {
    let now = read(clock);
    Time { seconds: now.tv_sec(), nanos: now.tv_nsec() as u32 }
}

/// The time now. No file has yet been given a later one by the kernel.
pub fn now() -> Time {
    time_of(ClockId::CLOCK_REALTIME)
}

/// The clock that stamps files. No later write gets an earlier time than this.
pub fn file_clock() -> Time {
    time_of(ClockId::CLOCK_REALTIME_COARSE)
}

/// How long ago the machine started, counting the time that it was suspended.
pub(crate) fn uptime() -> Duration {
    read(ClockId::CLOCK_BOOTTIME).into()
}

/// Waits a few milliseconds, until [`file_clock`] has passed every write made so far.
pub fn let_writes_age() {
    let start = now();
    // The bound matters only if the clock is set back meanwhile.
    for _ in 0..50 {
        if file_clock() > start {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}
