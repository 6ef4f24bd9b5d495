//! What makes a new sandbox cheap: a spare copy, the original's caches, and native snapshots.

mod btrfs;
mod caches;
mod spares;
mod wide;
mod zfs;

use libtest_mimic::Trial;

pub(crate) fn tests() -> Vec<Trial> {
    [btrfs::tests(), caches::tests(), spares::tests(), wide::tests(), zfs::tests()]
        .into_iter()
        .flatten()
        .collect()
}

/// Makes `target` a cache directory.
const TAG: &str =
    "mkdir -p target; echo 'Signature: 8a477f597d28d172789f06886806bc55' > target/CACHEDIR.TAG";
