//! Asking cargo what a package depends on.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use crate::commands::{cargo, output};

/// What one package depends on, by the names of the packages.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Dependencies {
    pub(crate) package: String,
    /// Those that its own manifest names.
    pub(crate) direct: BTreeSet<String>,
    /// Those, and all that they depend on in turn.
    pub(crate) all: BTreeSet<String>,
}

impl Dependencies {
    /// What it takes to build the package that the cargo options `selection` choose.
    pub(crate) fn of_build(selection: &str) -> Result<Self> {
        Self::query("normal,build", selection)
    }

    /// What it takes to build that package and its tests.
    pub(crate) fn of_tests(selection: &str) -> Result<Self> {
        Self::query("normal,build,dev", selection)
    }

    fn query(edges: &str, selection: &str) -> Result<Self> {
        let tree = format!("tree --color never --prefix depth --edges {edges} {selection}");
        Self::parse(&output(&mut cargo(&tree))?)
    }

    /// Reads lines such as `1serde v1.0.0`, whose number is the depth in the tree.
    pub(crate) fn parse(tree: &str) -> Result<Self> {
        let mut found = Self::default();
        for line in tree.lines() {
            let first_word = line.split(' ').next().unwrap_or_default();
            let name = first_word.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let depth: u32 = first_word[..first_word.len() - name.len()]
                .parse()
                .with_context(|| format!("cannot read this line of `cargo tree`: {line}"))?;
            if depth == 0 {
                found.package = name.to_owned();
                continue;
            }
            if depth == 1 {
                found.direct.insert(name.to_owned());
            }
            found.all.insert(name.to_owned());
        }
        if found.package.is_empty() {
            bail!("`cargo tree` named no package");
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::Dependencies;

    #[test]
    fn only_the_first_level_is_direct() {
        let tree = "0top v0.1.0 (/some/where)\n1git2 v0.21.0\n2libc v0.2.0\n10deep v1.0.0\n\
                    1serde v1.0.0 (*)\n";
        let found = Dependencies::parse(tree).unwrap();
        assert_eq!(found.package, "top");
        assert_eq!(Vec::from_iter(found.direct), ["git2", "serde"]);
        assert_eq!(Vec::from_iter(found.all), ["deep", "git2", "libc", "serde"]);
    }

    #[test]
    fn output_of_another_shape_is_an_error() {
        assert!(Dependencies::parse("").is_err());
        assert!(Dependencies::parse("0top v0.1.0\nserde v1.0.0\n").is_err());
    }
}
