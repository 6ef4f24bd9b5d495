//! Looking up what the strategy crates know about each type of resource.

use retake_sandbox_core::{ResourceKind, ResourceType};

/// Every built-in kind. A path is taken for the first that detects it.
#[doc(hidden)]
pub fn kinds() -> impl Iterator<Item = &'static dyn ResourceKind> {
    [retake_tree_store::KINDS, retake_strategy_db::KINDS, retake_strategy_container::KINDS]
        .into_iter()
        .flatten()
        .copied()
}

/// What is known about `resource_type`.
#[doc(hidden)]
pub fn kind_of(resource_type: &ResourceType) -> &'static dyn ResourceKind {
    kinds().find(|kind| kind.resource_type() == *resource_type).unwrap_or(&CustomKind)
}

/// Stands for every custom type.
struct CustomKind;

impl ResourceKind for CustomKind {
    fn resource_type(&self) -> ResourceType {
        ResourceType::Custom(String::new())
    }
}

#[cfg(test)]
mod tests {
    use retake_sandbox_core::{LocationForm, SUPPORT_TABLE};

    use super::*;

    #[test]
    fn every_row_of_the_table_has_one_kind_that_names_its_features() {
        assert_eq!(kinds().count(), SUPPORT_TABLE.len());
        for row in SUPPORT_TABLE {
            let kind = kind_of(&row.resource_type);
            assert_eq!(kind.resource_type(), row.resource_type);
            assert!(row.strategies.iter().all(|strategy| kind.feature(strategy).is_some()));
            let is_directory = kind.location_form() == LocationForm::Directory;
            assert_eq!(is_directory, row.resource_type.is_directory());
        }
    }

    #[test]
    fn a_custom_type_is_a_service_at_an_address() {
        let kind = kind_of(&ResourceType::Custom("queue".into()));
        assert_eq!(kind.location_form(), LocationForm::Address);
        assert_eq!(kind.complete_address("a=b".into()).unwrap(), "a=b");
    }
}
