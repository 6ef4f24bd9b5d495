//! Merging a path that one of the states does not cover. Such a path is never written.

use std::path::Path;

use retake_sandbox_core::{Prefer, Result, text};
use retake_store::tree::{Node, Reason};

use super::{Merger, Versions, is_covered};
use crate::rules::Scope;

/// How many paths that were left alone are named in notes.
const MAX_NOTES: usize = 10;

impl Merger<'_> {
    /// Whether the present or the incoming version is left out. If so, this reports what
    /// is not brought in because of that.
    pub(super) fn is_left_out(&mut self, path: &Path, versions: Versions) -> Result<bool> {
        let (base, incoming) = (versions.base.filter(is_covered), versions.incoming);
        match (versions.present, incoming) {
            // No rule says that it stays, so the user would expect it to go.
            (Some(Node::LeftOut(Reason::Unreadable)), None) => {
                self.note_left_alone(path, Reason::Unreadable);
            }
            (Some(Node::LeftOut(_)) | None, Some(Node::LeftOut(_)))
            | (Some(Node::LeftOut(_)), None) => {}
            (Some(Node::LeftOut(reason)), Some(wanted)) => {
                if self.prefer == Some(Prefer::Original) || self.differ().same(base, incoming)? {
                } else if self.is_obstacle(path, *reason, wanted) {
                    self.conflict(
                        path,
                        format!("something that is not covered is in the way ({reason})"),
                    );
                } else {
                    self.note_left_alone(path, *reason);
                }
            }
            (Some(_), Some(Node::LeftOut(reason))) => {
                let had_content = !self.batch.store().tree_or_empty(base)?.entries.is_empty();
                let would_be_lost = self.incoming_is_doomed && self.prefer.is_none();
                if would_be_lost && *reason == Reason::Unreadable {
                    self.conflict(
                        path,
                        "it is unreadable in the sandbox, so what changed in it is not saved",
                    );
                } else if would_be_lost && *reason == Reason::Cache && had_content {
                    self.conflict(
                        path,
                        "the sandbox made it a cache directory, so what changed in it is not saved",
                    );
                } else {
                    self.note_left_alone(path, *reason);
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether something else has taken the place of `wanted`, as opposed to the same thing
    /// no longer being covered.
    fn is_obstacle(&self, path: &Path, reason: Reason, wanted: &Node) -> bool {
        let is_dir = wanted.as_directory().is_some();
        self.selection.names(path)
            || match reason {
                Reason::Excluded => self
                    .coverage
                    .is_some_and(|rules| rules.judge(Scope::Normal, path, is_dir).is_ok()),
                Reason::Cache => !is_dir,
                // A rollback's version stays in its checkpoint, but an apply would drop work.
                Reason::Unreadable => self.incoming_is_doomed,
                Reason::Mount | Reason::Special | Reason::State | Reason::Ceded => true,
            }
    }

    fn note_left_alone(&mut self, path: &Path, reason: Reason) {
        match self.notes.len() {
            ..MAX_NOTES => self.notes.push(format!(
                "{} is left as it is: one of the two states does not cover it ({reason}).",
                text::path(path)
            )),
            MAX_NOTES => {
                self.notes.push("More paths are left as they are, for such reasons.".into())
            }
            _ => {}
        }
    }
}
