//! Writing keys in alphabetical order.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer, ser::Error};

/// A value whose objects, at every depth, are written with their keys in alphabetical order.
///
/// Some types appear in one reply in the order of their fields, and in another sorted.
pub struct SortedKeys<T>(pub T);

impl<T: Serialize> Serialize for SortedKeys<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut value = serde_json::to_value(&self.0).map_err(S::Error::custom)?;
        value.sort_all_objects();
        value.serialize(serializer)
    }
}

impl<T: JsonSchema> JsonSchema for SortedKeys<T> {
    fn inline_schema() -> bool {
        T::inline_schema()
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        T::schema_id()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize)]
    struct Backwards<T> {
        z: T,
        a: u8,
    }

    #[test]
    fn keys_are_sorted_at_every_depth_and_lists_keep_their_order() {
        let value = Backwards { z: [Backwards { z: 9, a: 8 }, Backwards { z: 7, a: 6 }], a: 5 };
        assert_eq!(
            serde_json::to_string(&SortedKeys(value)).unwrap(),
            r#"{"a":5,"z":[{"a":8,"z":9},{"a":6,"z":7}]}"#
        );
    }
}
