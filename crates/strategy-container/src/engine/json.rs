//! The engine's answers are handled as JSON, with the names that its manual uses.

use retake_sandbox_core::{Error, ErrorKind, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// The JSON that the catalog or the journal keeps of `value`.
pub(crate) fn to_stored(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|cause| {
        Error::new(ErrorKind::Io, "cannot encode a container's record").with_source(cause)
    })
}

/// For the engine's models and other values of text and numbers alone, which always have a JSON form.
pub(crate) fn to_json(model: impl Serialize) -> Value {
    serde_json::to_value(model).unwrap_or_default()
}

pub(crate) fn from_json<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|cause| {
        Error::new(ErrorKind::Unsupported, "a container has a setting that cannot be repeated")
            .with_source(cause)
    })
}

/// The text of a string. Any other value gives the empty text.
pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of an array. Any other value has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The fields of `object` that have one of `keys`.
pub(crate) fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|key| Some((*key, object.get(key)?.clone()))).collect()
}

/// Whether two of the engine's values mean the same. It has several ways to say "nothing".
pub(crate) fn is_alike(a: &Value, b: &Value) -> bool {
    let is_nothing = |value: &Value| match value {
        Value::Null => true,
        Value::Bool(is_set) => !is_set,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    };
    a == b || (is_nothing(a) && is_nothing(b))
}

/// The keys and values of an object. Any other value has none.
pub(crate) fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn all_ways_to_say_nothing_are_alike() {
        for nothing in [json!(false), json!(0), json!(""), json!([]), json!({})] {
            assert!(is_alike(&nothing, &Value::Null));
        }
        assert!(!is_alike(&json!(-1), &Value::Null));
        assert!(!is_alike(&json!("a"), &json!("b")));
    }
}
