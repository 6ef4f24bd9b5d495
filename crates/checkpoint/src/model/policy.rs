//! How a plan is looked after.

use std::time::{Duration, SystemTime};

use retake_sandbox_core::Watch;

/// How a plan is looked after. See [`FactoryBuilder::policy`](crate::FactoryBuilder::policy).
///
/// Whatever it says, retention never drops a plan's base and present state, a checkpoint with a
/// label, what a revert of an apply needs, or what an operation replaced in the last day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// Whether its directories are watched.
    pub watch: Watch,
    /// How many checkpoints without a label it keeps. The default is 200.
    pub checkpoints: usize,
    /// How long it stays once closed. The default is 14 days.
    pub closed_for: Duration,
    /// The size of the whole store, in bytes, past which its oldest checkpoints go sooner. The
    /// default is 20 GiB.
    pub budget: u64,
}

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

impl Default for Policy {
    fn default() -> Self {
        Self { watch: Watch::Auto, checkpoints: 200, closed_for: 14 * DAY, budget: 20 << 30 }
    }
}

impl Policy {
    /// For a plan whose policy cannot be found out.
    pub(crate) const CAUTIOUS: Self = Self {
        watch: Watch::Off,
        checkpoints: usize::MAX,
        closed_for: Duration::MAX,
        budget: u64::MAX,
    };
}

/// Whether less than a day has passed since `time`, or it lies ahead.
pub(crate) fn is_recent(time: SystemTime) -> bool {
    !time.elapsed().is_ok_and(|age| age >= DAY)
}
