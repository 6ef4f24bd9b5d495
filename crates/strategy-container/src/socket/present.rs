//! Showing a stand-in under the name and the labels that commands know.

use std::collections::BTreeMap;

use retake_sandbox_core::Result;
use serde_json::Value;

use super::{gate::Answer, ledger::Kind, view::View};
use crate::{
    engine::json::{fields, string},
    labels,
};

/// For an answer that describes one thing of this `kind`.
pub(super) fn one(kind: Kind) -> Answer {
    Answer::rewrite(move |view, described| present(view, kind, described))
}

/// A stand-in's `labels` as commands see them.
pub(super) fn shown_labels(labels: &Value) -> Value {
    let asked: Value = serde_json::from_str(string(&labels[labels::SHOWN])).unwrap_or_default();
    let own = fields(labels).filter(|(key, _)| *key != labels::SHOWN);
    own.chain(fields(&asked)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Rewrites the engine's description of one thing, as it is inspected or listed.
pub(super) fn present(view: &View, kind: Kind, described: &mut Value) -> Result<()> {
    let is_inspected_container = kind == Kind::Container && described["Config"].is_object();
    let pointer = if is_inspected_container { "/Config/Labels" } else { "/Labels" };
    if described.pointer(pointer).is_none_or(|labels| labels[labels::PLAN] != view.plan.as_str()) {
        return Ok(());
    }
    rename(described, &view.shown_names()?);
    if let Some(labels) = described.pointer_mut(pointer) {
        *labels = shown_labels(labels);
    }
    // The engine calls a container unhealthy from a checkpoint's pause until its next check.
    if let Some(health) = described.pointer_mut("/State/Health")
        && health["Status"] == "unhealthy"
        && health["FailingStreak"] == 0
    {
        health["Status"] = "healthy".into();
    }
    Ok(())
}

/// Replaces each text and key in `value` that is one of `names`, with or without a slash before it.
fn rename(value: &mut Value, names: &BTreeMap<String, String>) {
    match value {
        Value::String(text) => {
            let name = text.trim_start_matches('/');
            if let Some(shown) = names.get(name) {
                *text = text.replace(name, shown);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, names)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| rename(field, names));
            for (name, shown) in names {
                if let Some(field) = fields.remove(name) {
                    fields.insert(shown.clone(), field);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_whole_names_are_replaced_and_the_plan_s_network_hides_the_real_one() {
        let names =
            [("own-web", "web"), ("own-net", "net")].map(|(a, b)| (a.into(), b.into())).into();
        let mut described = json!({"Names": ["/own-web"], "Path": "/x/own-web", "Networks": {"net": 1, "own-net": 2}});
        rename(&mut described, &names);
        assert_eq!(
            described,
            json!({"Names": ["/web"], "Path": "/x/own-web", "Networks": {"net": 2}})
        );
    }
}
