//! `cargo xtask torture`: the tests of `torture` in full, and a table of what they tried.

use std::{collections::BTreeMap, fs};

use anyhow::{Result, bail};

use crate::commands::{cargo, run};

/// One row of the table.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    plan: String,
    fault: String,
}

/// How the runs of a group ended.
#[derive(Debug, Default, PartialEq, Eq)]
struct Counts {
    left_old: u32,
    left_new: u32,
    faults_in_recovery: u32,
}

pub(crate) fn run_sweep(filter: &str) -> Result<()> {
    let counts = tempfile::NamedTempFile::new()?;
    let mut tests =
        cargo(&format!("test --workspace --all-features --test suite torture::{filter}"));
    // The table is of use after a failure too.
    let outcome = run(tests.env("RETAKE_TORTURE", counts.path()));
    let totals = add_up(&fs::read_to_string(&counts)?)?;
    println!("| Plan | Fault | Runs | Left in the old state | In the new | Faults in recovery |");
    println!("|---|---|---|---|---|---|");
    for (Group { plan, fault }, Counts { left_old, left_new, faults_in_recovery }) in totals {
        let runs = left_old + left_new;
        println!("| {plan} | {fault} | {runs} | {left_old} | {left_new} | {faults_in_recovery} |");
    }
    outcome
}

/// Each test writes a line: `torture::PLAN::OPERATION::FAULT`, and its three counts.
fn add_up(lines: &str) -> Result<BTreeMap<Group, Counts>> {
    let mut totals: BTreeMap<Group, Counts> = BTreeMap::new();
    for line in lines.lines() {
        let words: Vec<&str> = line.split(' ').flat_map(|word| word.split("::")).collect();
        let [_, plan, _, fault, left_old, left_new, faults_in_recovery] = words[..] else {
            bail!("this count is malformed: {line}");
        };
        let total = totals.entry(Group { plan: plan.into(), fault: fault.into() }).or_default();
        total.left_old += left_old.parse::<u32>()?;
        total.left_new += left_new.parse::<u32>()?;
        total.faults_in_recovery += faults_in_recovery.parse::<u32>()?;
    }
    Ok(totals)
}

#[cfg(test)]
mod tests {
    use super::{Counts, Group, add_up};

    #[test]
    fn the_operations_of_one_plan_and_fault_are_added_up() {
        let lines = "torture::files::apply::killed 1 2 3\ntorture::files::gc::killed 10 20 30\n";
        let group = Group { plan: "files".into(), fault: "killed".into() };
        let counts = Counts { left_old: 11, left_new: 22, faults_in_recovery: 33 };
        assert_eq!(Vec::from_iter(add_up(lines).unwrap()), [(group, counts)]);
    }

    #[test]
    fn a_line_that_was_cut_short_is_an_error() {
        assert!(add_up("torture::files::apply::killed 1 2").is_err());
    }
}
