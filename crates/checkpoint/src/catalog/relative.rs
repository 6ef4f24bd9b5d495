//! Naming a checkpoint by its distance from another, or by a time.

use std::time::SystemTime;

use jiff::{Span, Timestamp, ZonedDateTime, civil};
use retake_sandbox_core::{Error, ErrorKind, Result, text};

use crate::model::Checkpoint;

/// The name and the number in `NAME~N`. Each `~` alone means one step.
pub(super) fn split_ancestor(text: &str) -> Option<(&str, usize)> {
    let (name, steps) = text.rsplit_once('~')?;
    if steps.is_empty() {
        let name = name.trim_end_matches('~');
        return Some((name, text.len() - name.len()));
    }
    Some((name, steps.parse().ok()?))
}

/// The checkpoint that comes `steps` before the last of `line`.
pub(super) fn ancestor(line: Vec<Checkpoint>, steps: usize, name: &str) -> Result<Checkpoint> {
    let earlier = line.len().saturating_sub(1);
    line.into_iter().rev().nth(steps).ok_or_else(|| {
        let message = format!("`{}` lies before the plan's first checkpoint", text::escape(name));
        Error::new(ErrorKind::NotFound, message)
            .with_hint(format!("The history goes back {earlier} from there, to `base`."))
    })
}

/// The moment that `text` means: `10m ago`, `14:30` today, `2027-01-02 14:30`, or RFC 3339.
pub(super) fn parse_time(text: &str) -> Option<SystemTime> {
    let text = text.trim();
    let now = ZonedDateTime::now();
    if text.ends_with("ago") {
        return now.checked_add(text.parse::<Span>().ok()?).ok()?.try_into().ok();
    }
    // Digits alone are more likely a mistyped id.
    if !text.contains([':', '-']) {
        return None;
    }
    if let Ok(exact) = text.parse::<Timestamp>() {
        return exact.try_into().ok();
    }
    let local = match text.parse::<civil::DateTime>() {
        Ok(local) => local,
        Err(_) => now.date().to_datetime(text.parse().ok()?),
    };
    // The log shows whole seconds, and a checkpoint that it shows at this second is meant too.
    let local = local.with().subsec_nanosecond(999_999_999).build().ok()?;
    now.time_zone().to_timestamp(local).ok()?.try_into().ok()
}

/// The newest checkpoint of `line` that existed at `time`.
pub(super) fn at_time(line: Vec<Checkpoint>, time: SystemTime, name: &str) -> Result<Checkpoint> {
    line.into_iter().rfind(|checkpoint| checkpoint.created_at <= time).ok_or_else(|| {
        let message = format!("the plan had no checkpoint yet at `{}`", text::escape(name));
        Error::new(ErrorKind::NotFound, message).with_hint("Its first one is `base`.")
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn times_are_read_as_people_write_them() {
        for (text, seconds) in [("10m ago", 600), ("2 hours ago", 7200), ("1h 30m ago", 5400)] {
            let earliest = SystemTime::now() - Duration::from_secs(seconds);
            let time = parse_time(text).unwrap();
            assert!(
                (earliest..=SystemTime::now() - Duration::from_secs(seconds)).contains(&time),
                "{text}"
            );
        }
        let exact = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        assert_eq!(parse_time("1970-01-01T00:01:00Z"), Some(exact));
        assert!(parse_time("14:30").is_some() && parse_time("2027-01-02 14:30:05").is_some());
        for text in ["143000", "20270102", "long ago", "10m", "before-it", "99999999 years ago"] {
            assert_eq!(parse_time(text), None, "{text}");
        }
    }
}
