//! What a backend's author tells the kit.

use std::{error::Error, path::Path};

use retake::{
    FactoryBuilder, Location, Plan, Resource, SandboxStrategy,
    backend::{Capabilities, async_trait},
};

/// What a [`Subject`]'s methods return. An error fails the case.
pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// One of the values in a resource: a file of a directory, say, or a row of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// The value that every resource has.
    First,
    /// Used only if [`Subject::has_second_key`].
    Second,
}

/// A backend under test, and the way to look into its resources.
///
/// To the kit a resource holds one or two values, each a short lower-case word. Write and read
/// them as a user's program would, without the backend's own code.
#[async_trait]
pub trait Subject: Send + Sync {
    /// Adds the backend to a factory. Some cases open a second factory, as a later process would,
    /// so each call should make a new backend that shares no memory with the others.
    fn register(&self, factory: FactoryBuilder) -> FactoryBuilder;

    /// The strategy to ask for.
    fn strategy(&self) -> SandboxStrategy;

    /// The capabilities that its sandboxes should have. They decide which cases apply.
    fn capabilities(&self) -> Capabilities;

    /// Makes a new original. If it is made of files, they belong in `directory`, which is empty.
    /// The kit writes each value before it reads it.
    async fn create_resource(&self, directory: &Path) -> Result<Resource>;

    /// Sets a value in the original or the sandbox that is at `location`.
    async fn write(&self, location: &Location, key: Key, value: &str) -> Result<()>;

    /// Gets a value from the original or the sandbox that is at `location`.
    async fn read(&self, location: &Location, key: Key) -> Result<String>;

    /// Gets a value from what the backend has exported into `directory`. It is needed with
    /// [`Capabilities::lasting_states`].
    async fn read_export(&self, _directory: &Path, _key: Key) -> Result<String> {
        Err("the subject must implement `read_export`".into())
    }

    /// Whether a resource holds [`Key::Second`] too, and the backend merges changes to the two
    /// values without a conflict.
    fn has_second_key(&self) -> bool {
        false
    }

    /// Whether to ask for plans that work on the original itself. Only `snapshot` can.
    fn in_place(&self) -> bool {
        false
    }

    /// [`write`](Self::write), for a sandbox that only its plan leads to: a transaction, or one
    /// whose location exists only for commands.
    async fn write_through_plan(&self, _plan: &Plan, _key: Key, _value: &str) -> Result<()> {
        Err("the subject must implement `write_through_plan`".into())
    }

    /// [`read`](Self::read), for a sandbox that only its plan leads to.
    async fn read_through_plan(&self, _plan: &Plan, _key: Key) -> Result<String> {
        Err("the subject must implement `read_through_plan`".into())
    }

    /// The names of whatever exists where the backend could leave something behind, such as the
    /// databases of a server or the entries inside `original`. The kit compares them before and
    /// after. It lists the files beside the original and the plans' state directories itself.
    async fn inventory(&self, _original: &Location) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
