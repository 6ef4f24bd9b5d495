//! `cargo xtask layers`: no crate depends on what it must not know. [`table`] has the rules.

mod table;

use std::{collections::BTreeSet, fs};

use anyhow::{Result, ensure};
use table::{MAY_MAKE_SYSTEM_CALLS, NO_SYSTEM_CALLS, ROWS, Reach, Row, Rule};

use crate::{commands::root, dependencies::Dependencies};

/// A package under `crates/`, with all its features on.
struct Crate {
    build: Dependencies,
    tests: Dependencies,
}

pub(crate) fn check() -> Result<()> {
    let crates = read_crates()?;
    let violations = violations(ROWS, &crates);
    ensure!(
        violations.is_empty(),
        "the crates break the rules of xtask/src/layers/table.rs:\n  {}",
        violations.join("\n  ")
    );
    eprintln!("All {} crates keep to their layers.", crates.len());
    Ok(())
}

fn read_crates() -> Result<Vec<Crate>> {
    let mut crates = Vec::new();
    for folder in fs::read_dir(root().join("crates"))? {
        let folder = folder?.file_name();
        let selection =
            format!("--all-features --manifest-path crates/{}/Cargo.toml", folder.display());
        crates.push(Crate {
            build: Dependencies::of_build(&selection)?,
            tests: Dependencies::of_tests(&selection)?,
        });
    }
    Ok(crates)
}

/// A sentence for each broken rule, each crate without a row, and each row without a crate.
fn violations(rows: &[Row], crates: &[Crate]) -> Vec<String> {
    let mut sentences = Vec::new();
    for found in crates {
        let package = &found.build.package;
        match rows.iter().find(|row| row.package == package) {
            Some(row) => {
                for rule in row.rules {
                    sentences.extend(found.violations_of(rule, &[]));
                }
            }
            None => sentences.push(format!("{package} has no row")),
        }
        sentences.extend(found.violations_of(&NO_SYSTEM_CALLS, allowed_system_crates(package)));
    }
    for row in rows {
        if !crates.iter().any(|found| found.build.package == row.package) {
            sentences.push(format!("{} has a row, and is not under crates/", row.package));
        }
    }
    sentences.sort();
    sentences
}

fn allowed_system_crates(package: &str) -> &'static [&'static str] {
    match MAY_MAKE_SYSTEM_CALLS.iter().find(|(exempt, _)| *exempt == package) {
        Some((_, allowed)) => allowed,
        None => &[],
    }
}

impl Crate {
    fn violations_of(&self, rule: &Rule, exceptions: &[&str]) -> Vec<String> {
        let package = &self.build.package;
        let mut sentences = Vec::new();
        for name in self.dependencies(rule.reach) {
            // A package's tests may depend on the package itself.
            if name == package || exceptions.contains(&name.as_str()) {
                continue;
            }
            if rule.forbidden.iter().any(|pattern| matches(pattern, name)) {
                let how = self.how_it_depends_on(name);
                sentences.push(format!("{package} depends on {name} {how}, but {}", rule.reason));
            }
        }
        sentences
    }

    fn dependencies(&self, reach: Reach) -> &BTreeSet<String> {
        match reach {
            Reach::Directly => &self.build.direct,
            Reach::AtAll => &self.build.all,
            Reach::EvenInTests => &self.tests.all,
        }
    }

    fn how_it_depends_on(&self, name: &str) -> &'static str {
        if self.build.direct.contains(name) {
            "directly"
        } else if self.build.all.contains(name) {
            "through another crate"
        } else {
            "in its tests"
        }
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A crate, from `cargo tree`'s lines for its build and the further lines for its tests.
    fn package(build: &[&str], tests: &[&str]) -> Crate {
        let parse = |lines: &[&str]| Dependencies::parse(&lines.join("\n")).unwrap();
        Crate { build: parse(build), tests: parse(&[build, tests].concat()) }
    }

    const RULES: &[Rule] = &[
        Rule { reach: Reach::Directly, forbidden: &["zstd"], reason: "one" },
        Rule { reach: Reach::AtAll, forbidden: &["tokio"], reason: "two" },
        Rule { reach: Reach::EvenInTests, forbidden: &["part-*"], reason: "three" },
    ];

    fn violations_of_part_a(build: &[&str], tests: &[&str]) -> Vec<String> {
        let found = package(&[&["0part-a"], build].concat(), tests);
        violations(&[Row { package: "part-a", rules: RULES }], &[found])
    }

    #[test]
    fn a_direct_rule_allows_what_a_dependency_uses() {
        assert_eq!(violations_of_part_a(&["1store", "2zstd"], &["1zstd"]), [""; 0]);
        assert_eq!(
            violations_of_part_a(&["1zstd"], &[]),
            ["part-a depends on zstd directly, but one"]
        );
    }

    #[test]
    fn a_rule_for_the_build_looks_through_dependencies_and_not_at_tests() {
        assert_eq!(violations_of_part_a(&[], &["1tokio"]), [""; 0]);
        assert_eq!(
            violations_of_part_a(&["1store", "2tokio"], &[]),
            ["part-a depends on tokio through another crate, but two"]
        );
    }

    #[test]
    fn a_rule_for_tests_spares_the_package_itself() {
        assert_eq!(
            violations_of_part_a(&[], &["1part-a", "1part-b"]),
            ["part-a depends on part-b in its tests, but three"]
        );
    }

    #[test]
    fn only_a_star_matches_a_longer_name() {
        assert!(matches("retake-*", "retake-os"));
        assert!(!matches("retake-*", "retake"));
        assert!(!matches("retake", "retake-os"));
    }

    #[test]
    fn crates_and_rows_must_pair_up() {
        assert_eq!(
            violations(&[Row { package: "gone", rules: &[] }], &[package(&["0new"], &[])]),
            ["gone has a row, and is not under crates/", "new has no row"]
        );
    }

    #[test]
    fn only_the_exempt_make_system_calls() {
        let offenders = |name: &'static str| -> Vec<String> {
            let found = package(&[&format!("0{name}"), "1libc", "1nix", "2rustix"], &[]);
            let sentences = violations(&[Row { package: name, rules: &[] }], &[found]);
            sentences.iter().map(|sentence| sentence.split(' ').nth(3).unwrap().into()).collect()
        };
        assert_eq!(offenders("retake-os"), [""; 0]);
        assert_eq!(offenders("retake-confine"), [""; 0]);
        assert_eq!(offenders("retake-sandbox-core"), ["nix"]);
        assert_eq!(offenders("retake-cli"), ["libc", "nix"]);
    }

    /// A misspelt name would forbid nothing.
    #[test]
    fn every_retake_crate_that_a_rule_names_has_a_row() {
        let patterns = ROWS.iter().flat_map(|row| row.rules).flat_map(|rule| rule.forbidden);
        for pattern in patterns.filter(|pattern| pattern.starts_with("retake")) {
            assert!(ROWS.iter().any(|row| matches(pattern, row.package)), "{pattern}");
        }
    }
}
