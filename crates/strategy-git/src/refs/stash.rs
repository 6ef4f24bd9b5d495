//! The stash is a list. Its ref names only the newest entry, and the others are in its reflog.

use std::path::Path;

use retake_sandbox_core::Result;
use retake_store::{Batch, Edits, tree::Node};
use retake_tree_store::ThreeWay;

use super::{RefValue, Refs, STASH, reftable::Tables};
use crate::repository::Repository;

const LOG: &str = "logs/refs/stash";

#[derive(Default, PartialEq)]
pub(crate) struct Stash {
    /// The ids of the entries' commits, oldest first.
    pub(crate) ids: Vec<String>,
    /// Whether the log is missing or not covered, so that only the newest entry is known.
    lacks_log: bool,
}

/// What becomes of the present side's stash.
pub(crate) struct MergedStash {
    /// The entries after the merge, oldest first.
    pub(crate) ids: Vec<String>,
    /// The incoming side's new entries, if the present side has new ones too. They stay out of the
    /// stash, since the next `git stash pop` in the original is expected to give its own entry.
    pub(crate) clashing: Vec<String>,
}

impl Stash {
    pub(crate) fn read(repository: &Repository, refs: &Refs) -> Result<Self> {
        let Some(RefValue::Object(newest)) = refs.get(STASH) else { return Ok(Self::default()) };
        let mut ids = if repository.uses_reftable() {
            Tables::of(repository)?.logged_ids(STASH)?
        } else {
            log_lines(repository)?.into_iter().map(|line| line.id).collect()
        };
        let lacks_log = ids.is_empty();
        if ids.last() != Some(newest) {
            ids.push(newest.clone());
        }
        Ok(Self { ids, lacks_log })
    }

    fn has(&self, id: &String) -> bool {
        self.ids.contains(id)
    }
}

/// An entry that either side has dropped is gone, and one that it has added keeps its place.
pub(crate) fn merge(stashes: ThreeWay<&Stash>) -> MergedStash {
    let ThreeWay { base, present, incoming } = stashes;
    let is_dropped = |id: &String| base.has(id) && !incoming.has(id) && !incoming.lacks_log;
    let is_added = |id: &String| !base.has(id) && !present.has(id);
    let mut ids = present.ids.clone();
    ids.retain(|id| !is_dropped(id));

    let present_has_new_entries = present.ids.iter().any(|id| !base.has(id) && !incoming.has(id));
    if present_has_new_entries {
        let clashing = incoming.ids.iter().filter(|id| is_added(id)).cloned().collect();
        return MergedStash { ids, clashing };
    }
    let mut position = 0;
    for id in &incoming.ids {
        if is_added(id) {
            ids.insert(position, id.clone());
            position += 1;
        } else if let Some(found) = ids.iter().position(|kept| kept == id) {
            position = found + 1;
        }
    }
    MergedStash { ids, clashing: Vec::new() }
}

/// A line of a reflog file, without the id that the ref had before.
struct LogLine {
    id: String,
    /// Who made it, when, and its message.
    rest: Vec<u8>,
}

fn log_lines(repository: &Repository) -> Result<Vec<LogLine>> {
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(3, |byte| *byte == b' ').skip(1);
        let RefValue::Object(id) = RefValue::parse(fields.next()?)? else { return None };
        Some(LogLine { id, rest: fields.next()?.to_vec() })
    };
    let log = repository.read(LOG)?.unwrap_or_default();
    Ok(log.split(|byte| *byte == b'\n').filter_map(parse).collect())
}

/// The edit that makes the log file list `ids`, each with the line that one of the sides has for
/// it.
pub(crate) fn update_log_file(
    batch: &Batch,
    present: &Repository,
    incoming: &Repository,
    ids: &[String],
) -> Result<Edits> {
    for path in Path::new(LOG).ancestors() {
        if let Some(Node::LeftOut(_)) = present.store.lookup(present.id, path)? {
            return Ok(Edits::new());
        }
    }
    let Some(oldest) = ids.first() else { return Ok(Edits::from([(LOG.into(), None)])) };
    let mut lines = log_lines(present)?;
    lines.extend(log_lines(incoming)?);

    let mut log = Vec::new();
    let mut previous = "0".repeat(oldest.len());
    for id in ids {
        let rest = match lines.iter().find(|line| line.id == *id) {
            Some(line) => line.rest.as_slice(),
            // git passes over a line whose time is zero.
            None => b"retake <> 1 +0000\tretake",
        };
        log.extend([format!("{previous} {id} ").as_bytes(), rest, b"\n"].concat());
        previous.clone_from(id);
    }
    let file = batch.put_small_file(&log, &present.tree.attributes)?;
    Ok(Edits::from([(LOG.into(), Some(file))]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stash with one entry for each letter, oldest first.
    fn stash(letters: &str) -> Stash {
        Stash { ids: letters.chars().map(String::from).collect(), lacks_log: false }
    }

    fn merged(base: &str, present: &str, incoming: &str) -> MergedStash {
        merge(ThreeWay { base, present, incoming }.map(stash).as_ref())
    }

    #[test]
    fn an_entry_that_either_side_dropped_is_gone() {
        assert_eq!(merged("abc", "ab", "bc").ids, ["b"]);
    }

    #[test]
    fn an_added_entry_keeps_its_place() {
        assert_eq!(merged("ab", "ab", "abc").ids, ["a", "b", "c"]);
        assert_eq!(merged("ac", "ac", "abc").ids, ["a", "b", "c"]);
        assert_eq!(merged("ab", "b", "abc").ids, ["b", "c"]);
    }

    #[test]
    fn new_entries_on_both_sides_clash() {
        let outcome = merged("a", "ap", "ai");
        assert_eq!(outcome.ids, ["a", "p"]);
        assert_eq!(outcome.clashing, ["i"]);
    }

    #[test]
    fn a_stash_without_its_log_drops_nothing() {
        let incoming = Stash { lacks_log: true, ..stash("b") };
        let outcome =
            merge(ThreeWay { base: &stash("ab"), present: &stash("ab"), incoming: &incoming });
        assert_eq!(outcome.ids, ["a", "b"]);
    }
}
