//! The store under strain: damage, full disks, loss of power, many processes, and time.

mod catalog_loss;
mod concurrency;
mod damage;
mod disks;
mod formats;
mod ownership;
mod records;
mod repair;
mod retention;
mod system_calls;
mod unknown_plans;
mod waiting;

use libtest_mimic::Trial;

pub(crate) fn tests() -> Vec<Trial> {
    [
        ownership::tests(),
        unknown_plans::tests(),
        catalog_loss::tests(),
        concurrency::tests(),
        damage::tests(),
        disks::tests(),
        formats::tests(),
        records::tests(),
        repair::tests(),
        retention::tests(),
        system_calls::tests(),
        waiting::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
