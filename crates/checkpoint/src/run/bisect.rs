//! Finding the first step at which a command fails.

use std::sync::Arc;

use retake_sandbox_core::{Error, ErrorKind, Result};

use super::{
    command::Command,
    scratch::{exit_code_in, with_scratch_plans},
};
use crate::{
    handle::PlanHandle,
    model::{Checkpoint, Span, snapshots_in},
};

/// As for `git bisect run`, this code says that a state cannot be tested.
const SKIP: i32 = 125;

/// What [`Plan::bisect`](crate::Plan::bisect) has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bisection {
    /// The first checkpoint at which the command is known to fail.
    pub first_failing: Checkpoint,
    /// The last one before that at which it passes.
    pub last_passing: Checkpoint,
    /// Those between the two, which the command could not test. The cause may be in any of them.
    pub skipped: Vec<Checkpoint>,
}

pub(crate) async fn bisect(
    plan: PlanHandle,
    span: Option<Span>,
    mut command_for: impl FnMut(&Checkpoint) -> Command + Send,
) -> Result<Bisection> {
    let search = async {
        let store = Arc::clone(&plan.context.store);
        let stage = plan.locked(move |session| async move {
            let (scratch, candidates) = session.stage_bisect(span).await?;
            // Retention may drop checkpoints while the commands run.
            let snapshots =
                snapshots_in(candidates.iter().flat_map(|it| &it.sandboxes).map(|it| &it.state));
            Ok((scratch, candidates, store.run(move |store| store.pin(&snapshots)).await?))
        });
        let (scratch, candidates, _pin) = stage.await?;
        let scratch = PlanHandle::new(&plan.context, scratch);
        let mut search = Search::new(candidates);
        while let Some(position) = search.next() {
            let checkpoint = search.candidates[position].clone();
            let command = command_for(&checkpoint);
            scratch.locked(|session| session.reset_to(checkpoint)).await?;
            search.record(position, exit_code_in(&scratch, command).await?)?;
        }
        search.conclude()
    };
    with_scratch_plans(&plan, search).await
}

struct Search {
    /// Oldest first.
    candidates: Vec<Checkpoint>,
    /// For each, the command's exit code once it is known.
    codes: Vec<Option<i32>>,
}

impl Search {
    fn new(candidates: Vec<Checkpoint>) -> Self {
        Self { codes: vec![None; candidates.len()], candidates }
    }

    fn first_failing(&self) -> Option<usize> {
        self.codes.iter().position(|code| !matches!(code, None | Some(0 | SKIP)))
    }

    fn last_passing(&self) -> Option<usize> {
        self.codes[..self.first_failing()?].iter().rposition(|code| *code == Some(0))
    }

    /// The position to test next. The newest comes first, and the oldest only if all others fail: a
    /// test is often younger than the history.
    fn next(&self) -> Option<usize> {
        let Some(failing) = self.first_failing() else {
            return self.codes.iter().rposition(Option::is_none);
        };
        let start = self.last_passing().map_or(0, |passing| passing + 1);
        let untested: Vec<usize> =
            (start..failing).filter(|it| self.codes[*it].is_none()).collect();
        untested.get(untested.len() / 2).copied()
    }

    fn record(&mut self, position: usize, code: i32) -> Result<()> {
        if code == 0 && self.first_failing().is_none() {
            let message = format!(
                "the command passes at {}, the last checkpoint that it can test",
                self.candidates[position].id
            );
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_hint("Give a command that fails now, or a range that ends where it fails."));
        }
        self.codes[position] = Some(code);
        Ok(())
    }

    fn conclude(self) -> Result<Bisection> {
        let Some((passing, failing)) = self.last_passing().zip(self.first_failing()) else {
            let message = format!(
                "the command passes at no checkpoint that was tried, back to {}",
                self.candidates[0].id
            );
            return Err(Error::new(ErrorKind::NotFound, message).with_hint(
                "If it once passed, give a range that starts there, such as `@~5..@`. \
                 A command can exit with 125 where it cannot test.",
            ));
        };
        Ok(Bisection {
            first_failing: self.candidates[failing].clone(),
            last_passing: self.candidates[passing].clone(),
            skipped: self.candidates[passing + 1..failing].to_vec(),
        })
    }
}
