//! When the engine runs a container's health check.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::json::{items, string};

/// The engine's interval for a check that names none.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
/// How long a busy engine may take to start a check, or to pause a container.
const MARGIN: Duration = Duration::from_millis(300);

/// The time from the end of one check to the next. `details` are those of `docker inspect`.
pub(crate) fn interval(details: &Value) -> Duration {
    let nanoseconds = details["Config"]["Healthcheck"]["Interval"].as_u64().filter(|it| *it > 0);
    nanoseconds.map_or(DEFAULT_INTERVAL, Duration::from_nanos)
}

/// Whether a check is about to start at `now`, or should just have.
pub(crate) fn is_check_due(details: &Value, now: Timestamp) -> bool {
    let Some(latest) = items(&details["State"]["Health"]["Log"]).last() else { return false };
    let Ok(ended) = string(&latest["End"]).parse::<Timestamp>() else { return false };
    let interval = interval(details);
    now.duration_since(ended).unsigned_abs().abs_diff(interval) < MARGIN.min(interval / 2)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_check_is_due_around_one_interval_after_the_last() {
        let details = json!({
            "Config": {"Healthcheck": {"Interval": 2_000_000_000_u64}},
            "State": {"Health": {"Log": [{"End": "2020-01-01T01:00:00.5+01:00"}]}},
        });
        let is_due_at = |second: &str| {
            is_check_due(&details, format!("2020-01-01T00:00:{second}Z").parse().unwrap())
        };
        assert_eq!(["01", "02.3", "02.7", "03"].map(is_due_at), [false, true, true, false]);
        assert!(!is_check_due(&json!({}), Timestamp::UNIX_EPOCH));
    }
}
