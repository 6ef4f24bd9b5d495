//! The resource types, and which strategies serve them.

use self::ResourceType as Type;
use crate::{SandboxStrategy as Strategy, named::named};

named! {
    /// What kind of thing a resource is.
    ResourceType, "resource type", {
        /// A directory that has a `.git` entry.
        GitCheckout = "git-checkout",
        /// Any directory.
        FsDirectory = "fs-directory",
        /// The root of a mounted filesystem.
        FsMount = "fs-mount",
        /// A SQLite database file.
        Sqlite = "sqlite",
        /// A PostgreSQL database.
        Postgres = "postgres",
        /// A Docker container.
        ContainerInstance = "container-instance",
        /// A Docker volume.
        ContainerVolume = "container-volume",
        /// A dev container and its workspace.
        DevcontainerInstance = "devcontainer-instance",
        /// The containers, volumes and networks of a compose project.
        ComposeProject = "compose-project",
    }, unlisted {
        /// All of the machine's files that are in no other resource. A plan has one of this type
        /// if it captures what its commands write there.
        Outside = "outside",
    }
}

impl ResourceType {
    /// Whether resources of this type are directory trees on this machine.
    pub fn is_directory(&self) -> bool {
        matches!(self, Self::GitCheckout | Self::FsDirectory | Self::FsMount)
    }
}

/// One row of [`SUPPORT_TABLE`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Support {
    /// The type that the row is about.
    pub resource_type: Type,
    /// Its strategies. The default is the first that can run, and never `none`.
    pub strategies: &'static [Strategy],
}

const DIRECTORY: &[Strategy] = &[
    Strategy::CopyOnWrite,
    Strategy::FilesystemCopy,
    Strategy::Overlay,
    Strategy::Snapshot,
    Strategy::None,
];
// A worktree shares branches, stash, hooks and config with the original, so the copies
// come before it.
const CHECKOUT: &[Strategy] = &[
    Strategy::CopyOnWrite,
    Strategy::FilesystemCopy,
    Strategy::GitWorktree,
    Strategy::Overlay,
    Strategy::Snapshot,
    Strategy::None,
];
const DATABASE: &[Strategy] = &[Strategy::Snapshot, Strategy::TransactionRollback, Strategy::None];
const CONTAINER: &[Strategy] = &[Strategy::Snapshot, Strategy::None];
const DEVCONTAINER: &[Strategy] =
    &[Strategy::ContainerSnapshot, Strategy::Snapshot, Strategy::None];

/// Every valid pair of a built-in resource type and a built-in strategy.
///
/// Validation, the choice of a default, `retake strategies` and the tests all derive
/// from this constant.
pub const SUPPORT_TABLE: &[Support] = &[
    Support::row(Type::GitCheckout, CHECKOUT),
    Support::row(Type::FsDirectory, DIRECTORY),
    Support::row(Type::FsMount, DIRECTORY),
    Support::row(Type::Sqlite, DATABASE),
    Support::row(Type::Postgres, DATABASE),
    Support::row(Type::ContainerInstance, CONTAINER),
    Support::row(Type::ContainerVolume, CONTAINER),
    Support::row(Type::DevcontainerInstance, DEVCONTAINER),
    Support::row(Type::ComposeProject, CONTAINER),
];

impl Support {
    const fn row(resource_type: Type, strategies: &'static [Strategy]) -> Self {
        Self { resource_type, strategies }
    }
}

impl Type {
    /// This type's row of [`SUPPORT_TABLE`]; empty for a custom type.
    pub fn strategies(&self) -> &'static [Strategy] {
        match SUPPORT_TABLE.iter().find(|row| row.resource_type == *self) {
            Some(row) => row.strategies,
            None => &[],
        }
    }
}
