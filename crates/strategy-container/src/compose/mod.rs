//! A compose project as one resource: a *stack*.
//!
//! A stack is made of *parts*: each of the project's containers, and each volume that has a name or
//! is shared. A part is saved and written as any container or volume is. The stack pauses, stops and
//! starts them together, in the order of their dependencies.
//!
//! A database server in a stack is saved twice. Its files are in the part that holds them, and seed a
//! clone or a volume that was removed. Its rows are what is compared and merged, and a server that
//! has got new files catches up with them when it starts.
//!
//! Each of these modules builds on those before it: `layout`, `project`, `needs`, `stack`, `start`,
//! `servers`, `save`, `ports`, `create`, `diff`, `transition`, `reserve` and `backend`.

mod backend;
mod contents;
mod create;
mod diff;
mod layout;
mod needs;
mod ports;
mod project;
mod reserve;
mod save;
mod saved_merge;
mod servers;
mod stack;
mod start;
mod transition;

pub(crate) use backend::ComposeBackend;
