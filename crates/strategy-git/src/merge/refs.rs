//! Refs merge one by one. A clash is never an error: the original keeps its value, and the
//! other is kept under a name of the plan's.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{PlanId, Result};
use retake_tree_store::choose;

use crate::refs::{HEAD, KEPT_BY_JJ, Refs, STASH, Value, brief_name};

pub(super) const MOVED: &str = "moved on both sides";

pub(super) struct RefMerge<'a> {
    pub(super) plan: &'a PlanId,
    /// Whether the first commit is an ancestor of the second.
    pub(super) is_ancestor: &'a dyn Fn(&str, &str) -> Result<bool>,
    /// The branches that a rebase or another worktree counts on to stay where they are.
    pub(super) in_use: Vec<PathBuf>,
    pub(super) notes: &'a mut Vec<String>,
}

impl RefMerge<'_> {
    /// Merges all but the stash, which is a list.
    pub(super) fn merge(&mut self, [base, present, incoming]: [&Refs; 3]) -> Result<Refs> {
        let mut merged = present.clone();
        // Deletions come first, since they may make room.
        let deleted = base.0.keys().filter(|name| incoming.get(name).is_none());
        // The other side's jj may still need a commit that this side's has let go.
        let deleted = deleted.filter(|name| !name.starts_with(KEPT_BY_JJ));
        for name in deleted.chain(incoming.0.keys()).filter(|name| *name != Path::new(STASH)) {
            let (old, now, new) = (base.get(name), present.get(name), incoming.get(name));
            let chosen =
                choose(old, now, new, None).filter(|_| now.is_some() || merged.has_room_for(name));
            let value = match chosen {
                Some(value) if name == HEAD && value != now => {
                    self.switch([base, present, incoming], &mut merged)?
                }
                Some(value) => value,
                None if name.starts_with("refs/remotes") || old == new => now,
                None => self.settle(name, [old, now, new], incoming, &mut merged)?,
            };
            match value {
                Some(value) => merged.0.insert(name.clone(), value.clone()),
                None => merged.0.remove(name),
            };
        }

        // The checked-out branch can move only to the commit whose files and index come along.
        let stranded = (merged.head() != incoming.head()).then(|| merged.tip().to_owned());
        for name in std::mem::take(&mut self.in_use).into_iter().chain(stranded) {
            if let Some(now) = present.get(&name).filter(|now| merged.get(&name) != Some(*now)) {
                merged.0.insert(name.clone(), now.clone());
                self.keep(&name, incoming.get(&name), incoming, &mut merged, "is in use");
            }
        }
        Ok(merged)
    }

    /// The value of `HEAD` where only the incoming side checked out something else. Following
    /// it would show the commits made meanwhile as uncommitted changes.
    fn switch<'a>(
        &mut self,
        [base, present, incoming]: [&'a Refs; 3],
        merged: &mut Refs,
    ) -> Result<Option<&'a Value>> {
        let (now, new) = (present.get(HEAD), incoming.get(HEAD));
        let Some(made) = present.head().filter(|head| Some(*head) != base.head()) else {
            return Ok(new);
        };
        if incoming.head().map_or(Ok(false), |head| (self.is_ancestor)(made, head))? {
            return Ok(new);
        }
        self.keep(Path::new(HEAD), new, incoming, merged, MOVED);
        Ok(now)
    }

    /// The value of a ref that both sides moved.
    fn settle<'a>(
        &mut self,
        name: &Path,
        [old, now, new]: [Option<&'a Value>; 3],
        incoming: &Refs,
        merged: &mut Refs,
    ) -> Result<Option<&'a Value>> {
        let precedes = |a: Option<&Value>, b: Option<&Value>| match (a, b) {
            (Some(Value::Object(a)), Some(Value::Object(b))) => (self.is_ancestor)(a, b),
            (a, _) => Ok(a.is_none()),
        };
        if now.is_some() && new.is_some() && (name.starts_with("refs/heads") || name == HEAD) {
            // A side that went back dropped commits on purpose, so it must have gone forward.
            if precedes(old, now)? && precedes(now, new)? {
                return Ok(new);
            }
            if precedes(new, now)? {
                if !precedes(old, new)? {
                    self.notes.push(format!(
                        "{} moved meanwhile, so it was not set back.",
                        brief_name(name)
                    ));
                }
                return Ok(now);
            }
        }
        self.keep(name, new, incoming, merged, MOVED);
        Ok(now)
    }

    /// Gives the value that `name` cannot have another name, and says so.
    pub(super) fn keep(
        &mut self,
        name: &Path,
        value: Option<&Value>,
        incoming: &Refs,
        merged: &mut Refs,
        why: &str,
    ) {
        let (plan, shown) = (self.plan, brief_name(name));
        let Some(value @ Value::Object(_)) = value else {
            let wanted =
                value.map_or("was deleted".to_owned(), |value| format!("is on {}", value.brief()));
            self.notes.push(format!(
                "{shown} stays as it is, since it {why}. In the sandbox it {wanted}."
            ));
            return;
        };
        let flat =
            name.iter().skip(2).map(|part| format!("-{}", part.display())).collect::<String>();
        let stem = match name {
            _ if name == incoming.tip() || name == HEAD => format!("refs/heads/retake/{plan}"),
            _ if name.starts_with("refs/heads") => format!("refs/heads/retake/{plan}{flat}"),
            _ => format!(
                "refs/retake/{plan}/{}",
                name.strip_prefix("refs").unwrap_or(name).display()
            ),
        };
        // A branch called `retake` leaves no room below it.
        let stems = [stem.clone(), stem.replace("retake/", "retake-")];
        let numbered =
            (2..).flat_map(|number| stems.each_ref().map(|stem| format!("{stem}-{number}")));
        let mut names = std::iter::once(stem.clone()).chain(numbered).map(PathBuf::from);
        if let Some(kept) = names.find(|name| {
            merged.get(name).is_none_or(|taken| taken == value) && merged.has_room_for(name)
        }) {
            self.notes.push(format!(
                "{shown} stays as it is, since it {why}. The sandbox's commits are kept on {}.",
                brief_name(&kept)
            ));
            merged.0.insert(kept, value.clone());
        }
    }
}
