//! Taking back a stack's write, however far it has got.

use retake_sandbox_core::Result;

use super::{commit::in_write_order, staged::Staged};
use crate::compose::stack::Stack;

impl Stack<'_> {
    pub(in crate::compose) fn undo(&self, staged: &Staged) -> Result<()> {
        let Some(mut progress) = self.load_progress()? else { return Ok(()) };
        let side = staged.side;
        if progress.has_open_rows {
            self.for_each_database(
                side,
                staged.rows.iter().rev(),
                &staged.result,
                |connected, step| connected.undo(&step.database, &step.staged),
            )?;
            progress.has_open_rows = false;
            self.save_progress(&progress)?;
        }
        // A server may have been started on what was written, and so may anything since a crash.
        if !staged.parts.is_empty() {
            for service in self.services_to_stop(staged)?.into_iter().rev() {
                if let Some(container) = self.container(service, side)? {
                    self.stop(staged, service, &container)?;
                }
            }
        }
        for step in in_write_order(staged).into_iter().rev() {
            self.with_step(staged, step, |part| part.undo())?;
        }
        for tag in progress.tags.iter().rev() {
            if self.engine.has_image(&tag.from)? {
                self.engine.tag_image(&tag.from, &tag.name)?;
            }
        }
        let failures = self.bring_up(side, &staged.present, &progress.stopped, |_| Ok(()))?;
        failures.iter().for_each(|sentence| self.store.notice(sentence));
        self.clear_progress()
    }
}
