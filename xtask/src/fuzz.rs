//! `cargo xtask fuzz`.

use std::fs;

use anyhow::Result;

use crate::commands::{cargo, root, run};

/// Fuzzes each target for `seconds`. Each folder of seeds has a target of its name.
pub(crate) fn run_targets(seconds: u32) -> Result<()> {
    for seeds in fs::read_dir(root().join("tests/fixtures/seeds"))? {
        let seeds = seeds?;
        let corpus = root().join("fuzz/corpus").join(seeds.file_name());
        fs::create_dir_all(&corpus)?;
        // The decoders have no unsafe code, and a sanitizer would need a nightly compiler.
        let mut fuzzer = cargo("fuzz run --dev --sanitizer none decoders");
        fuzzer.arg(corpus).arg(seeds.path());
        fuzzer.args(["--", "-timeout=20", "-verbosity=0", "-print_final_stats=1"]);
        fuzzer.arg(format!("-max_total_time={seconds}"));
        run(fuzzer.env("RETAKE_FUZZ_TARGET", seeds.file_name()))?;
    }
    Ok(())
}
