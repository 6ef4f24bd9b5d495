//! The operations on a plan. Those that write all go through `transaction`.

mod apply;
mod close;
pub(crate) mod conclusion;
pub(crate) mod create;
mod export;
pub(crate) mod recovery;
pub(crate) mod reserve;
mod retry;
mod rollback;
mod transaction;
