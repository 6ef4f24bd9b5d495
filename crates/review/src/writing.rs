//! Asking about the marks, taking them back, and undoing that.

use retake::{
    Checkpoint, DiffOptions, Error, ErrorKind, Outcome, Prefer, Result, RevertOptions, WriteOptions,
};
use retake_project::history::History;
use retake_sandbox_core::text;

use crate::{
    files,
    timeline::Item,
    view::{Dialog, Done, Ending, Goal, View},
};

/// How many files a question lists.
const LISTED: usize = 200;

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl View<'_> {
    fn revert_options(&self, prefer: Option<Prefer>, dry_run: bool) -> RevertOptions {
        let mut options = RevertOptions::default();
        options.prefer = prefer;
        options.dry_run = dry_run;
        options.disconnect = self.options.disconnect;
        options
    }

    /// Shows what the marks would do, or the conflicts that they have.
    pub(crate) async fn ask(&mut self, goal: Goal, prefer: Option<Prefer>) -> Result<()> {
        if self.marks.is_empty() {
            match goal {
                Goal::TakeBack => {
                    self.message =
                        "Nothing is marked. Space marks what is under the cursor.".to_owned()
                }
                Goal::Apply => {
                    let lines = vec![format!("Apply {}?", self.timeline.describe(&Item::All))];
                    self.show(Dialog::Confirm { goal, prefer, dry_run: None, lines });
                }
            }
            return Ok(());
        }
        let reversals = self.marks.reversals(&self.timeline)?;
        match self
            .selected
            .plan
            .checkpoints()
            .revert_all(reversals, self.revert_options(prefer, true))
            .await
        {
            Ok(dry_run) => {
                let lines = self.question(goal, &dry_run);
                self.show(Dialog::Confirm {
                    goal,
                    prefer,
                    dry_run: Some(Box::new(dry_run)),
                    lines,
                });
            }
            Err(error) if error.kind() == ErrorKind::Conflict => {
                let mut lines = vec!["Other work builds on what is marked:".to_owned()];
                for conflict in error.conflicts().iter().take(LISTED) {
                    let name = files::name(&self.selected.info, &conflict.resource, &conflict.path);
                    lines.push(format!("  {name}: {}", text::escape(&conflict.reason)));
                }
                lines.extend(prefer.map(|_| text::escape(error.hint())));
                self.show(if prefer.is_none() {
                    Dialog::Conflict { goal, lines }
                } else {
                    Dialog::Text(lines)
                });
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn question(&self, goal: Goal, dry_run: &Outcome) -> Vec<String> {
        let plan = &self.selected.info;
        let mut lines = vec![match goal {
            Goal::TakeBack => "Take this back?".to_owned(),
            Goal::Apply => "Apply the plan without this?".to_owned(),
        }];
        let mut marked_steps = Vec::new();
        for item in &self.timeline.items {
            let is_whole = |item: &Item| self.marks.is_whole(&self.timeline, item);
            if is_whole(item) {
                if !self.timeline.around(item).iter().any(is_whole) {
                    lines.push(format!("  {}", self.timeline.describe(item)));
                    marked_steps.extend(self.timeline.steps(item));
                }
            } else if let Some(marks) = self.marks.get(item) {
                let name = |place: &files::Place| files::name(plan, &place.resource, &place.path);
                lines.push(format!("  from {}:", self.timeline.describe(item)));
                lines.extend(
                    marks.places.iter().take(LISTED).map(|place| format!("    {}", name(place))),
                );
                lines.extend(marks.parts.iter().map(|(place, ids)| {
                    format!("    {} of {}", count(ids.len(), "part"), name(place))
                }));
            }
        }
        lines.push(String::new());
        let changes: Vec<_> = dry_run.changes.iter().filter(|change| !change.derived).collect();
        let place = if plan.in_place { "" } else { " in the sandbox" };
        lines.push(format!("That makes {}{place}:", count(changes.len(), "change")));
        lines.extend(
            changes
                .iter()
                .take(LISTED)
                .map(|change| format!("  {}", files::title(plan, change, None))),
        );
        lines.extend(dry_run.notes.iter().map(text::escape).chain(History::doubts(&marked_steps)));
        lines
    }

    /// Does what the user has said yes to.
    pub(crate) async fn carry_out(
        &mut self,
        goal: Goal,
        prefer: Option<Prefer>,
        dry_run: Option<Box<Outcome>>,
    ) -> Result<()> {
        let seen = self.timeline.latest.clone();
        let mut has_unseen_work = false;
        if let Some(dry_run) = dry_run {
            let checkpoints = self.selected.plan.as_confirmed(&*dry_run).checkpoints();
            let outcome = checkpoints
                .revert_all(
                    self.marks.reversals(&self.timeline)?,
                    self.revert_options(prefer, false),
                )
                .await?;
            let saved = outcome.saved_checkpoint_id.clone();
            self.message = match saved {
                Some(_) if outcome.changes.is_empty() => {
                    "The other work stays everywhere, so nothing has changed.".to_owned()
                }
                Some(_) => "Taken back. `u` brings it back.".to_owned(),
                None => "Nothing was left to take back.".to_owned(),
            };
            if saved.is_some() {
                self.done.push(Done::Written(Box::new(outcome), self.marks.clone()));
            }
            self.reload().await?;
            let history = &self.timeline.history;
            let latest = &self.timeline.latest;
            // The revert's result is the one checkpoint after what it saved.
            let result = history.line().find(|it| saved.is_some() && it.parent_id == saved);
            has_unseen_work = match (saved.as_ref().and_then(|id| history.get(id)), result) {
                (Some(saved), Some(result)) => {
                    self.differ(&seen, saved).await? || self.differ(result, latest).await?
                }
                _ => self.differ(&seen, latest).await?,
            };
        }
        if goal == Goal::Apply && has_unseen_work {
            let message = "nothing was applied: the sandbox has changed since it was shown";
            return Err(Error::new(ErrorKind::Busy, message)
                .with_hint("What you dropped is out of it. Look at the rest again."));
        }
        if goal == Goal::Apply {
            self.ending = Some(Ending::Apply);
        }
        Ok(())
    }

    async fn differ(&self, from: &Checkpoint, to: &Checkpoint) -> Result<bool> {
        if from.id == to.id {
            return Ok(false);
        }
        let mut options = DiffOptions::default();
        options.from = Some(from.clone());
        options.to = Some(to.clone());
        Ok(self.selected.plan.diff(options).await?.changes().iter().any(|change| !change.derived))
    }

    /// Undoes the last mark or, if there is none since, the last write.
    pub(crate) async fn undo(&mut self) -> Result<()> {
        match self.done.last() {
            None => self.message = "There is nothing to undo.".to_owned(),
            Some(Done::Marked(before)) => {
                self.marks = before.clone();
                self.done.pop();
            }
            Some(Done::Written(outcome, _)) => {
                let mut options = WriteOptions::default();
                options.disconnect = self.options.disconnect;
                let checkpoints = self.selected.plan.checkpoints();
                let mut rehearsal = options;
                rehearsal.dry_run = true;
                let history = &self.timeline.history;
                let revert = history
                    .line()
                    .find(|it| it.parent_id == outcome.saved_checkpoint_id)
                    .map(|it| it.id.clone());
                let redo_target =
                    checkpoints.redo(rehearsal).await.ok().and_then(|it| it.checkpoint_id);
                // A redo leaves no trace in the history. If someone else has moved the plan on, it would
                // go elsewhere, and a revert of that very step is what is left.
                match revert {
                    Some(revert) if redo_target != outcome.saved_checkpoint_id => {
                        checkpoints.revert(revert, options).await?
                    }
                    _ => checkpoints.redo(options).await?,
                };
                self.done.pop();
                self.reload().await?;
                self.message = "It is back.".to_owned();
            }
        }
        Ok(())
    }
}
