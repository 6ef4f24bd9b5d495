//! What retake keeps in its state directory beside the catalog and the store, and who owns it.

pub(crate) mod lock;
mod ownership;
pub(crate) mod secrets;

pub(crate) use lock::Lock;
pub(crate) use ownership::Owner;
