//! Merging a path that one of the states does not cover. Such a path is never written.

use std::path::Path;

use retake_sandbox_core::{Prefer, Result, text};
use retake_store::tree::{Node, Reason};

use super::{Merger, Versions};
use crate::rules::Scope;

/// How many paths that were left alone are named in notes.
const MAX_NOTES: usize = 10;

impl Merger<'_> {
    /// Whether the present or the incoming version is left out. If so, this reports what
    /// is not brought in because of that.
    pub(super) fn report_if_left_out(&mut self, path: &Path, versions: Versions) -> Result<bool> {
        match (versions.present, versions.incoming) {
            // No rule says that it stays, so the user would expect it to go.
            (Some(Node::LeftOut(Reason::Unreadable)), None) => {
                self.note_left_alone(path, Reason::Unreadable);
            }
            (Some(Node::LeftOut(_)) | None, Some(Node::LeftOut(_)))
            | (Some(Node::LeftOut(_)), None) => {}
            (Some(Node::LeftOut(reason)), Some(wanted)) => {
                self.report_present_left_out(path, *reason, versions.base, wanted)?;
            }
            (Some(_), Some(Node::LeftOut(reason))) => {
                self.report_incoming_left_out(path, *reason, versions.base)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn report_present_left_out(
        &mut self,
        path: &Path,
        reason: Reason,
        base: Option<&Node>,
        wanted: &Node,
    ) -> Result<()> {
        if self.prefer == Some(Prefer::Original) || self.differ().same(base, Some(wanted))? {
            return Ok(());
        }
        if self.is_obstacle(path, reason, wanted) {
            self.conflict(path, format!("something that is not covered is in the way ({reason})"));
        } else {
            self.note_left_alone(path, reason);
        }
        Ok(())
    }

    fn report_incoming_left_out(
        &mut self,
        path: &Path,
        reason: Reason,
        base: Option<&Node>,
    ) -> Result<()> {
        let had_content = self.batch.store().view_or_empty(base)?.count() > 0;
        let would_be_lost = self.incoming_will_be_deleted && self.prefer.is_none();
        match reason {
            Reason::Unreadable if would_be_lost => self.conflict(
                path,
                "it is unreadable in the sandbox, so what changed in it is not saved",
            ),
            Reason::Cache if would_be_lost && had_content => self.conflict(
                path,
                "the sandbox made it a cache directory, so what changed in it is not saved",
            ),
            _ => self.note_left_alone(path, reason),
        }
        Ok(())
    }

    /// Whether the entry that is left out for `reason` blocks `wanted`. It does if it is something
    /// else that has taken the path, and not the same thing that is no longer covered.
    fn is_obstacle(&self, path: &Path, reason: Reason, wanted: &Node) -> bool {
        let is_dir = wanted.as_directory().is_some();
        if self.selection.names(path) {
            return true;
        }
        match reason {
            Reason::Excluded => {
                self.coverage.is_some_and(|rules| rules.judge(Scope::Normal, path, is_dir).is_ok())
            }
            Reason::Cache => !is_dir,
            // A rollback's version stays in its checkpoint, but an apply would drop work.
            Reason::Unreadable => self.incoming_will_be_deleted,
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
