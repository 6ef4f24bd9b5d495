//! Everything that is printed for people. [`Ui`] writes it, and the other modules render it.

pub(crate) mod error;
pub(crate) mod format;
pub(crate) mod log;
mod pager;
pub(crate) mod patch;
pub(crate) mod plan;
pub(crate) mod plan_list;
mod progress;
pub(crate) mod style;
pub(crate) mod summary;
mod ui;

pub(crate) use ui::Ui;
