//! Patterns that a user gives on top of those in config.

use retake::Rules;

/// Paths to leave out of checkpoints, and paths to cover all the same, in gitignore syntax.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    /// What to leave out.
    pub exclude: Vec<String>,
    /// What to cover even if it is excluded, or is a cache.
    pub include: Vec<String>,
}

impl Patterns {
    /// `rules` with these patterns last. One that is there already moves to the end.
    pub(crate) fn added_to(self, mut rules: Rules) -> Rules {
        append(&mut rules.exclude, self.exclude);
        append(&mut rules.include, self.include);
        rules
    }
}

fn append(list: &mut Vec<String>, more: Vec<String>) {
    list.retain(|pattern| !more.contains(pattern));
    list.extend(more);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_pattern_moves_to_the_end() {
        let mut rules = Rules::default();
        rules.exclude = vec!["a".into(), "b".into()];
        let patterns = Patterns { exclude: vec!["a".into()], include: vec!["c".into()] };
        let rules = patterns.added_to(rules);
        assert_eq!(rules.exclude, ["b", "a"]);
        assert_eq!(rules.include, ["c"]);
    }
}
