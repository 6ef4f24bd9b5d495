//! A plan's checkpoints as people think of them: whose work each is, and for which prompt.

mod author;
mod description;
mod turns;
mod undo;

pub use author::Author;
pub use turns::{History, Turn};
pub use undo::last_turn;
