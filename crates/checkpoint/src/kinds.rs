//! Looking up what the strategy crates know about each type of resource.

use retake_sandbox_core::{ResourceKind, ResourceType, SandboxStrategy, WriteRank};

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
    if *resource_type == ResourceType::Outside {
        return &OutsideKind;
    }
    kinds().find(|kind| kind.resource_type() == *resource_type).unwrap_or(&CustomKind)
}

/// A database's file, as an example in a hint.
pub(crate) const EXAMPLE_DATABASE: &str = "db.sqlite3";

/// The positions of `sandboxes`, in the order in which an operation writes them. Each is given by
/// its type, and whether it is a transaction. Equal ranks keep the order that they are given in.
pub(crate) fn write_order<'a>(
    sandboxes: impl Iterator<Item = (&'a ResourceType, bool)>,
) -> Vec<usize> {
    let ranks: Vec<WriteRank> = sandboxes
        .map(|(resource_type, is_transaction)| kind_of(resource_type).write_rank(is_transaction))
        .collect();
    let mut order: Vec<usize> = (0..ranks.len()).collect();
    order.sort_by_key(|index| ranks[*index]);
    order
}

/// No user names one, so it is not among the [`kinds`].
struct OutsideKind;

impl ResourceKind for OutsideKind {
    fn resource_type(&self) -> ResourceType {
        ResourceType::Outside
    }

    fn feature(&self, _strategy: &SandboxStrategy) -> Option<&'static str> {
        Some("fs")
    }

    fn write_rank(&self, _is_transaction: bool) -> WriteRank {
        WriteRank::File
    }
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
    fn directories_are_written_first_and_transactions_last() {
        let sandboxes = [
            (&ResourceType::Sqlite, true),
            (&ResourceType::Postgres, true),
            (&ResourceType::Postgres, false),
            (&ResourceType::Sqlite, false),
            (&ResourceType::FsDirectory, false),
        ];
        assert_eq!(write_order(sandboxes.into_iter()), [4, 3, 2, 1, 0]);
    }

    #[test]
    fn equal_ranks_keep_the_order_of_the_plan() {
        let mut types = [
            ResourceType::ContainerVolume,
            ResourceType::FsMount,
            ResourceType::Custom("queue".into()),
            ResourceType::Postgres,
            ResourceType::GitCheckout,
            ResourceType::DevcontainerInstance,
            ResourceType::Sqlite,
            ResourceType::FsDirectory,
            ResourceType::ContainerInstance,
        ];
        let order = |types: &[ResourceType]| write_order(types.iter().map(|each| (each, false)));
        assert_eq!(order(&types), [1, 4, 7, 6, 0, 2, 3, 5, 8]);
        types.reverse();
        assert_eq!(order(&types), [1, 4, 7, 2, 0, 3, 5, 6, 8]);
    }

    #[test]
    fn a_custom_type_is_a_service_at_an_address() {
        let kind = kind_of(&ResourceType::Custom("queue".into()));
        assert_eq!(kind.location_form(), LocationForm::Address);
        assert_eq!(kind.complete_address("a=b".into()).unwrap(), "a=b");
    }
}
