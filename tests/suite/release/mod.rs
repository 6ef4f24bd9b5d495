//! What has been released goes on working: its stores, its interfaces, and programs that use it.

mod programs;
mod store;
mod surface;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    [programs::tests(), store::tests(), surface::tests()].into_iter().flatten().collect()
}
