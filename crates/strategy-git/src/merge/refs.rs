//! Refs merge one by one. A clash is never an error: the original keeps its value, and the
//! other is kept under a name of the plan's.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{PlanId, Result};
use retake_tree_store::ThreeWay;

use crate::{
    refs::{HEAD, RefValue, Refs, STASH, short_name},
    repository::KEPT_BY_JJ,
};

/// Reasons why a ref stays as it is. They complete "since it".
pub(super) const MOVED: &str = "moved on both sides";
const IN_USE: &str = "is in use";

pub(super) struct RefMerge<'a> {
    pub(super) plan: &'a PlanId,
    /// Whether the first commit is an ancestor of the second.
    pub(super) is_ancestor: &'a dyn Fn(&str, &str) -> Result<bool>,
    /// The branches that a rebase or another worktree counts on to stay where they are.
    pub(super) in_use: Vec<PathBuf>,
    /// What the notes call the incoming side.
    pub(super) source: &'a str,
    /// Whether a ref could not take its incoming value.
    pub(super) has_diverged: bool,
    /// Sentences for the user.
    pub(super) notes: &'a mut Vec<String>,
}

impl RefMerge<'_> {
    /// Merges all but the stash, which is a list.
    pub(super) fn merge(&mut self, sides: ThreeWay<&Refs>) -> Result<Refs> {
        let ThreeWay { base, present, incoming } = sides;
        let mut merged = present.clone();
        // Deletions come first, since they may make room.
        let deleted = base.by_name.keys().filter(|name| incoming.get(name).is_none());
        // The other side's jj may still need a commit that this side's has let go.
        let deleted = deleted.filter(|name| !name.starts_with(KEPT_BY_JJ));
        for name in deleted.chain(incoming.by_name.keys()) {
            if name != Path::new(STASH) {
                let value = self.merge_one(name, sides, &mut merged)?;
                merged.set(name, value.cloned());
            }
        }

        let mut pinned = std::mem::take(&mut self.in_use);
        // The checked-out branch can move only to the commit whose files and index come along.
        if merged.head() != incoming.head() {
            pinned.push(merged.current_ref().to_owned());
        }
        for name in pinned {
            if let Some(value) = present.get(&name)
                && merged.get(&name) != Some(value)
            {
                merged.set(&name, Some(value.clone()));
                self.keep_aside(&name, incoming.get(&name), incoming, &mut merged, IN_USE);
            }
        }
        Ok(merged)
    }

    /// The merged value of one ref.
    fn merge_one<'a>(
        &mut self,
        name: &Path,
        sides: ThreeWay<&'a Refs>,
        merged: &mut Refs,
    ) -> Result<Option<&'a RefValue>> {
        let values = sides.map(|refs| refs.get(name));
        let has_room = values.present.is_some() || merged.has_room_for(name);
        if has_room && let Some(value) = values.choose(None) {
            if name == HEAD && value != values.present {
                return self.merge_switched_head(sides, merged);
            }
            return Ok(value);
        }
        if name.starts_with("refs/remotes") || values.base == values.incoming {
            return Ok(values.present);
        }
        self.merge_clash(name, values, sides.incoming, merged)
    }

    /// The value of `HEAD` where only the incoming side checked out something else. If the present
    /// side has made commits that the incoming `HEAD` lacks, `HEAD` stays: following the switch
    /// would show those commits as uncommitted changes.
    fn merge_switched_head<'a>(
        &mut self,
        sides: ThreeWay<&'a Refs>,
        merged: &mut Refs,
    ) -> Result<Option<&'a RefValue>> {
        let ThreeWay { base, present, incoming } = sides;
        let loses_commits = match (present.head(), incoming.head()) {
            (None, _) => false,
            (commit, _) if commit == base.head() => false,
            (Some(_), None) => true,
            (Some(commit), Some(target)) => !(self.is_ancestor)(commit, target)?,
        };
        if !loses_commits {
            return Ok(incoming.get(HEAD));
        }
        self.keep_aside(Path::new(HEAD), incoming.get(HEAD), incoming, merged, MOVED);
        Ok(present.get(HEAD))
    }

    /// The value of a ref that both sides moved, or that the present side has no room for.
    fn merge_clash<'a>(
        &mut self,
        name: &Path,
        values: ThreeWay<Option<&'a RefValue>>,
        incoming_refs: &Refs,
        merged: &mut Refs,
    ) -> Result<Option<&'a RefValue>> {
        let ThreeWay { base, present, incoming } = values;
        let precedes = |a: Option<&RefValue>, b: Option<&RefValue>| match (a, b) {
            (Some(RefValue::Object(a)), Some(RefValue::Object(b))) => (self.is_ancestor)(a, b),
            (a, _) => Ok(a.is_none()),
        };
        let can_fast_forward = name.starts_with("refs/heads") || name == HEAD;
        if can_fast_forward && present.is_some() && incoming.is_some() {
            // A present side that went back dropped commits on purpose, so a fast-forward also
            // requires that it went forward from the base.
            if precedes(base, present)? && precedes(present, incoming)? {
                return Ok(incoming);
            }
            if precedes(incoming, present)? {
                if !precedes(base, incoming)? {
                    self.notes.push(format!(
                        "{} moved meanwhile, so it was not set back.",
                        short_name(name)
                    ));
                }
                return Ok(present);
            }
        }
        self.keep_aside(name, incoming, incoming_refs, merged, MOVED);
        Ok(present)
    }

    /// Keeps the value that the ref `name` cannot have under another name, and tells the user why.
    pub(super) fn keep_aside(
        &mut self,
        name: &Path,
        value: Option<&RefValue>,
        incoming: &Refs,
        merged: &mut Refs,
        why: &str,
    ) {
        let source = self.source;
        self.has_diverged = true;
        let outcome = match value {
            None => format!("In the {source} it was deleted."),
            Some(RefValue::Symbolic(branch)) => {
                format!("In the {source} it is on {}.", short_name(branch))
            }
            Some(value @ RefValue::Object(_)) => {
                let kept =
                    free_name(&self.name_to_keep_under(name, incoming), value, [merged, incoming]);
                merged.set(&kept, Some(value.clone()));
                format!("The {source}'s commits are kept on {}.", short_name(&kept))
            }
        };
        self.notes.push(format!("{} stays as it is, since it {why}. {outcome}", short_name(name)));
    }

    /// A branch is kept as another branch, and any other ref below `refs/retake`.
    fn name_to_keep_under(&self, name: &Path, incoming: &Refs) -> String {
        let plan = self.plan;
        if name == incoming.current_ref() || name == HEAD {
            format!("refs/heads/retake/{plan}")
        } else if let Ok(branch) = name.strip_prefix("refs/heads") {
            let suffix: String = branch.iter().map(|part| format!("-{}", part.display())).collect();
            format!("refs/heads/retake/{plan}{suffix}")
        } else {
            format!("refs/retake/{plan}/{}", name.strip_prefix("refs").unwrap_or(name).display())
        }
    }
}

/// `preferred`, or else the first numbered form of it that can hold `value` beside all of `refs`.
/// The incoming side's count too, since those that are merged later would overwrite it.
fn free_name(preferred: &str, value: &RefValue, refs: [&Refs; 2]) -> PathBuf {
    let is_free = |name: &str| {
        refs.iter().all(|refs| {
            refs.get(name).is_none_or(|taken| taken == value) && refs.has_room_for(name.as_ref())
        })
    };
    if is_free(preferred) {
        return preferred.into();
    }
    // A branch called `retake` leaves no room below it.
    let flattened = preferred.replace("retake/", "retake-");
    let mut number = 2;
    loop {
        for stem in [preferred, &flattened] {
            let name = format!("{stem}-{number}");
            if is_free(&name) {
                return name.into();
            }
        }
        number += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Outcome {
        refs: String,
        notes: Vec<String>,
    }

    /// Branches written as `NAME=COMMIT`, with `main` checked out. A commit descends from each of
    /// its prefixes.
    fn branches(text: &str) -> Refs {
        let mut refs = Refs::default();
        refs.set(HEAD, Some(RefValue::Symbolic("refs/heads/main".into())));
        for (name, commit) in text.split(' ').map(|pair| pair.split_once('=').unwrap()) {
            refs.set(format!("refs/heads/{name}"), Some(RefValue::Object(commit.into())));
        }
        refs
    }

    fn merge_refs(sides: ThreeWay<Refs>, in_use: &[&str]) -> Outcome {
        let mut notes = Vec::new();
        let mut merge = RefMerge {
            source: "sandbox",
            has_diverged: false,
            plan: &PlanId::from_bits(1),
            is_ancestor: &|ancestor, commit| Ok(commit.starts_with(ancestor)),
            in_use: in_use.iter().map(PathBuf::from).collect(),
            notes: &mut notes,
        };
        let merged = merge.merge(sides.as_ref()).unwrap();
        let pairs = merged
            .by_name
            .iter()
            .map(|(name, value)| format!("{}={}", short_name(name), value.abbreviated()));
        Outcome { refs: Vec::from_iter(pairs).join(" "), notes }
    }

    fn merge(base: &str, present: &str, incoming: &str) -> Outcome {
        merge_refs(ThreeWay { base, present, incoming }.map(branches), &[])
    }

    #[test]
    fn what_only_one_side_changed_is_taken() {
        let outcome = merge("main=a gone=a", "main=a gone=a ours=b", "main=ab theirs=c");
        assert_eq!(outcome.refs, "HEAD=main main=ab ours=b theirs=c");
        assert!(outcome.notes.is_empty());
    }

    #[test]
    fn a_branch_that_both_moved_is_fast_forwarded() {
        assert_eq!(merge("main=a", "main=ab", "main=abc").refs, "HEAD=main main=abc");
        assert_eq!(merge("main=a", "main=abc", "main=ab").refs, "HEAD=main main=abc");
    }

    #[test]
    fn commits_that_the_present_side_dropped_do_not_come_back() {
        let outcome = merge("main=ab", "main=a", "main=abc");
        assert_eq!(outcome.refs, "HEAD=main main=a retake/000000000001=abc");
    }

    #[test]
    fn diverged_commits_are_kept_on_a_branch_of_the_plan() {
        let outcome = merge("main=a x/y=a", "main=a x/y=ab", "main=a x/y=ac");
        assert_eq!(outcome.refs, "HEAD=main main=a retake/000000000001-x-y=ac x/y=ab");
        assert_eq!(
            outcome.notes,
            ["x/y stays as it is, since it moved on both sides. \
                 The sandbox's commits are kept on retake/000000000001-x-y."]
        );
    }

    #[test]
    fn a_branch_called_retake_makes_for_another_name() {
        let outcome = merge("main=a", "main=ab retake=a", "main=ac");
        assert_eq!(outcome.refs, "HEAD=main main=ab retake=a retake-000000000001-2=ac");
    }

    #[test]
    fn a_branch_in_use_is_not_deleted() {
        let sides = ThreeWay { base: "main=a b=a", present: "main=a b=a", incoming: "main=a" };
        let outcome = merge_refs(sides.map(branches), &["refs/heads/b"]);
        assert_eq!(outcome.refs, "HEAD=main b=a main=a");
        assert_eq!(
            outcome.notes,
            ["b stays as it is, since it is in use. In the sandbox it was deleted."]
        );
    }

    #[test]
    fn a_switch_is_followed_unless_it_leaves_new_commits_behind() {
        let after_switch = |present| {
            let mut sides =
                ThreeWay { base: "main=a", present, incoming: "main=a topic=ab" }.map(branches);
            sides.incoming.set(HEAD, Some(RefValue::Symbolic("refs/heads/topic".into())));
            merge_refs(sides, &[]).refs
        };
        assert_eq!(after_switch("main=a"), "HEAD=topic main=a topic=ab");
        assert_eq!(after_switch("main=ac"), "HEAD=main main=ac topic=ab");
    }
}
