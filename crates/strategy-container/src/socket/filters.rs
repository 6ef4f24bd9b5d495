//! The filters of a request for a list. Those on names and labels are applied to what commands are
//! shown, so the engine cannot do it.

use std::collections::BTreeMap;

use regex_lite::Regex;
use retake_sandbox_core::Result;
use serde_json::{Value, json};

use super::{call::Call, ledger::Kind, view::View};
use crate::engine::json::{fields, items, string};

#[derive(Default)]
pub(super) struct Filters {
    /// Each is `KEY` or `KEY=VALUE`, and all must hold.
    labels: Vec<String>,
    /// Each is a pattern, and one must match.
    names: Vec<String>,
    /// Those that the engine applies.
    others: BTreeMap<String, Vec<String>>,
}

impl Filters {
    /// There are none if the engine could not read them either, and it is left to say so.
    pub(super) fn of(call: &Call) -> Option<Self> {
        let given: Value = match call.parameter("filters") {
            "" => Value::Null,
            text => serde_json::from_str(text).ok()?,
        };
        let mut others = BTreeMap::new();
        for (key, values) in fields(&given) {
            // Older clients send a list, and newer ones a set.
            let listed = items(values).iter().map(|value| string(value).to_owned());
            others
                .insert(key.clone(), listed.chain(fields(values).map(|it| it.0.clone())).collect());
        }
        let mut take = |key| others.remove(key).unwrap_or_default();
        Some(Self { labels: take("label"), names: take("name"), others })
    }

    /// Leaves the filters in `call` that the engine applies, with its own names for things.
    pub(super) fn hand_on(&self, view: &View, call: &mut Call) -> Result<()> {
        let mut others = self.others.clone();
        for kind in [Kind::Container, Kind::Volume, Kind::Network] {
            for name in others.get_mut(kind.noun()).into_iter().flatten() {
                *name = view.real_name(kind, name)?;
            }
        }
        call.set_parameter("filters", &json!(others).to_string());
        Ok(())
    }

    /// The value that the label `key` must have.
    pub(super) fn required(&self, key: &str) -> Option<&str> {
        self.labels.iter().find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub(super) fn asks_for(&self, key: &str) -> bool {
        self.labels.iter().any(|label| label.split('=').next() == Some(key))
    }

    pub(super) fn pass(&self, name: &str, labels: &Value) -> bool {
        let has_label = |label: &String| match label.split_once('=') {
            Some((key, value)) => labels[key] == value,
            None => labels[label].is_string(),
        };
        let fits = |pattern: &String| {
            pattern == name
                || Regex::new(pattern)
                    .is_ok_and(|it| it.is_match(name) || it.is_match(&format!("/{name}")))
        };
        self.labels.iter().all(has_label) && (self.names.is_empty() || self.names.iter().any(fits))
    }
}

#[cfg(test)]
mod tests {
    use hyper::{Method, Uri};

    use super::*;

    fn filters(given: &Value) -> Filters {
        let mut call = Call::new(&Method::GET, &Uri::from_static("/containers/json"));
        call.set_parameter("filters", &given.to_string());
        Filters::of(&call).unwrap()
    }

    #[test]
    fn all_labels_and_one_name_must_fit_in_either_form_of_filter() {
        let as_lists = json!({"label": ["a=1", "b"], "name": ["^/web$", "db"]});
        let as_sets =
            json!({"label": {"a=1": true, "b": true}, "name": {"^/web$": true, "db": true}});
        for filters in [filters(&as_lists), filters(&as_sets)] {
            let labels = json!({"a": "1", "b": ""});
            assert_eq!(
                ["web", "webs", "my-db"].map(|it| filters.pass(it, &labels)),
                [true, false, true]
            );
            assert!(!filters.pass("web", &json!({"a": "1"})));
            assert_eq!((filters.required("a"), filters.required("b")), (Some("1"), None));
        }
    }
}
