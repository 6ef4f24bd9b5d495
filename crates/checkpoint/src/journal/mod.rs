//! Writing several resources all or nothing, across a crash too.
//!
//! 1. `Session::prepare` works out a [`WriteSet`], and changes nothing.
//! 2. `Session::commit` stores the saved states and a journal entry, and commits the steps that can
//!    be undone. It returns a [`PendingWrite`]. Whoever finds the entry at this stage takes the
//!    operation back.
//! 3. `Session::finish` consumes that, and is the point of no return. It commits database
//!    transactions, and stores the outcome in the write that ends the entry.

mod commit;
mod finish;
mod locking;
mod recovery;
mod steps;
mod take_back;
mod write_set;

pub(crate) use commit::PendingWrite;
pub(crate) use locking::recover_unfinished_writers;
pub(crate) use recovery::{recover_all, recover_if_idle};
pub(crate) use write_set::{WriteSet, merges};
