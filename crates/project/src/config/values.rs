//! Parsing single values, which files and variables spell alike.

use std::{path::PathBuf, str::FromStr, time::Duration};

use retake::{Error, Network, Outside, Policy, Result, Watch};
use retake_sandbox_core::text;

use crate::error::invalid_input;

pub(super) const RETENTION_KEYS: [&str; 3] = ["checkpoints", "closed_days", "budget"];
const SECONDS_PER_DAY: f64 = 86_400.0;

/// Parses a strategy or a resource type. Front ends have no custom backends, so the colon of
/// `custom:NAME` is taken out, which makes that an unknown name like any other.
pub(crate) fn parse_built_in<T: FromStr<Err = Error>>(name: &str) -> Result<T> {
    name.replace(':', " ").parse()
}

/// The one of `choices` that `value` spells, for the setting `sandbox.KEY`.
fn choose<T: Copy>(key: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(name, _)| value.trim().eq_ignore_ascii_case(name));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        invalid_input(
            format!("unknown value `{value}` for `sandbox.{key}`"),
            text::choices(value, &names),
        )
    })
}

pub(super) fn parse_watch(value: &str) -> Result<Watch> {
    choose("watch", value, &[("auto", Watch::Auto), ("on", Watch::On), ("off", Watch::Off)])
}

pub(super) fn parse_outside(value: &str) -> Result<Outside> {
    choose("outside", value, &[("allow", Outside::Allow), ("capture", Outside::Capture)])
}

pub(super) fn parse_network(value: &str) -> Result<Network> {
    choose("network", value, &[("host", Network::Host), ("private", Network::Private)])
}

/// A path in config may be absent, so a pattern would hide nothing and nobody would know.
pub(super) fn parse_hidden(value: &str) -> Result<PathBuf> {
    if value.contains(['*', '?']) {
        let message = format!("`sandbox.hide` takes no patterns, such as `{value}`");
        return Err(invalid_input(message, "Name each file, or their directory."));
    }
    Ok(value.into())
}

/// The error does not repeat the value, which may be the password itself.
pub(super) fn parse_variable_name(value: &str) -> Result<String> {
    if value.is_empty() || !value.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        let message = "`password_env` is not the name of a variable";
        return Err(invalid_input(
            message,
            "Give the name alone, with no `$`, such as \"DATABASE_URL\".",
        ));
    }
    Ok(value.to_owned())
}

pub(super) fn parse_boolean(key: &str, value: &str) -> Result<bool> {
    value.trim().to_lowercase().parse().map_err(|_| {
        invalid_input(format!("unknown value `{value}` for `{key}`"), "Write `true` or `false`.")
    })
}

pub(super) fn parse_port(value: &str) -> Result<u16> {
    value.trim().parse().ok().filter(|port| *port != 0).ok_or_else(|| {
        invalid_input(
            format!("`{value}` is no port for `sandbox.publish`"),
            "Write a number from 1 to 65535.",
        )
    })
}

/// Sets the limit that `key`, one of [`RETENTION_KEYS`], names. Returns the value as a plan
/// remembers it: trimmed, and without underscores.
pub(crate) fn set_retention(policy: &mut Policy, key: &str, value: &str) -> Result<String> {
    let wrong = |hint| invalid_input(format!("`{value}` is no value for `retention.{key}`"), hint);
    let plain = value.trim().replace('_', "");
    match key {
        "checkpoints" => {
            policy.checkpoints =
                plain.parse().map_err(|_| wrong("Write a whole number, such as 200."))?;
        }
        "closed_days" => {
            policy.closed_for =
                parse_days(&plain).ok_or_else(|| wrong("Write a number of days, such as 14."))?;
        }
        _ => {
            policy.budget = parse_size(&plain)
                .ok_or_else(|| wrong("Write a size with its unit, such as \"20 GiB\"."))?;
        }
    }
    Ok(plain)
}

fn parse_days(text: &str) -> Option<Duration> {
    let days: f64 = text.parse().ok()?;
    Duration::try_from_secs_f64(days * SECONDS_PER_DAY).ok()
}

/// The unit is required: a bare 20 that was meant as gigabytes would drop nearly everything.
fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = unit.to_lowercase();
    let power = "bkmgt".find(unit.chars().next()?)?;
    let base: f64 = match &unit[1..] {
        "" | "ib" => 1024.0,
        "b" => 1000.0,
        _ => return None,
    };
    let number: f64 = number.trim().parse().ok().filter(|number| *number >= 0.0)?;
    Some((number * base.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use retake::SandboxStrategy;

    use super::*;

    #[test]
    fn a_size_is_binary_unless_its_unit_is_decimal() {
        assert_eq!(parse_size("20 GiB"), Some(20 << 30));
        assert_eq!(parse_size("20g"), Some(20 << 30));
        assert_eq!(parse_size("1.5 MB"), Some(1_500_000));
        assert_eq!(parse_size("7 B"), Some(7));
    }

    #[test]
    fn a_size_needs_a_known_unit_and_no_sign() {
        for text in ["20", "", "GiB", "-1 GiB", "20 gigs", "20 PiB", "20 é"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    #[test]
    fn days_may_be_a_fraction_but_not_negative() {
        assert_eq!(parse_days("0.5"), Some(Duration::from_secs(12 * 60 * 60)));
        assert_eq!(parse_days("-1"), None);
        assert_eq!(parse_days("inf"), None);
    }

    #[test]
    fn a_limit_is_remembered_without_its_underscores() {
        let mut policy = Policy::default();
        assert_eq!(set_retention(&mut policy, "checkpoints", " 1_000 ").unwrap(), "1000");
        assert_eq!(policy.checkpoints, 1000);
    }

    #[test]
    fn a_custom_strategy_cannot_be_named() {
        assert_eq!(parse_built_in::<SandboxStrategy>("overlay").unwrap(), SandboxStrategy::Overlay);
        assert!(parse_built_in::<SandboxStrategy>("custom:mine").is_err());
    }
}
