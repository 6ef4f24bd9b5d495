//! The operations that replace something: rollback, undo, redo, revert, apply, update and discard.

use std::path::PathBuf;

use pyo3::prelude::*;
use retake::{
    ApplyOptions, Confirmation, Conflict, ErrorKind, Outcome, Result, Reversal, RevertOptions,
    RollbackOptions, UpdateOptions, WriteOptions,
};
use retake_project::{
    SelectedPlan,
    history::{History, last_turn},
    replies,
};
use retake_sandbox_core::Answer;
use retake_wire as wire;

use crate::{
    arguments::{Steps, preferred, side, spans_of},
    call::Call,
    reply::Reply,
    stores::{PlanName, find_paths},
};

/// What a dry run would write.
#[pyclass(frozen, from_py_object, module = "retake._native")]
#[derive(Clone)]
pub(crate) struct Seen(Confirmation);

#[derive(FromPyObject)]
pub(crate) struct Writing {
    dry_run: bool,
    disconnect: bool,
    /// The dry run that the user has agreed to.
    seen: Option<Seen>,
    /// Or the checkpoint.
    reviewed: Option<String>,
}

struct Rewritten {
    outcome: wire::Outcome,
    seen: Option<Seen>,
}

impl Reply for Rewritten {
    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok((self.outcome.to_python(py)?, self.seen.clone()).into_pyobject(py)?.into_any())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    /// It takes the sandboxes back to how they were, in whole or in part.
    Back,
    Other,
}

fn rewrite(
    plan: PlanName,
    writing: Writing,
    direction: Direction,
    write: impl AsyncFnOnce(&SelectedPlan, WriteOptions) -> Result<Outcome> + Send + 'static,
) -> Call {
    Call::start(async move || {
        let (context, mut selected) = plan.select().await?;
        if let Some(Seen(confirmation)) = writing.seen {
            selected = selected.as_confirmed(confirmation);
        } else if let Some(name) = writing.reviewed {
            selected = selected.as_confirmed(&selected.plan.checkpoints().get(name).await?);
        }
        let mut options = WriteOptions::default();
        options.dry_run = writing.dry_run;
        options.disconnect = writing.disconnect;

        if direction == Direction::Back {
            context.save_open_steps(&selected).await?;
        }
        let outcome = write(&selected, options).await?;
        if direction == Direction::Back && !options.dry_run {
            context.forget_open_steps(&selected)?;
        }
        Ok(Rewritten {
            outcome: replies::outcome(&selected.plan.info().await?, &outcome, options.dry_run),
            seen: options.dry_run.then(|| Seen(Confirmation::from(&outcome))),
        })
    })
}

#[pyfunction]
pub(crate) fn rollback(
    plan: PlanName,
    writing: Writing,
    checkpoint: String,
    paths: Vec<PathBuf>,
) -> Call {
    rewrite(plan, writing, Direction::Back, async move |selected, flags| {
        let mut options = RollbackOptions::default();
        options.dry_run = flags.dry_run;
        options.disconnect = flags.disconnect;
        options.paths = find_paths(selected, &paths)?;
        selected.plan.checkpoints().rollback_to(checkpoint, options).await
    })
}

#[pyfunction]
pub(crate) fn undo(plan: PlanName, writing: Writing) -> Call {
    rewrite(plan, writing, Direction::Back, async |selected, flags| {
        selected.plan.checkpoints().undo(flags).await
    })
}

#[pyfunction]
pub(crate) fn redo(plan: PlanName, writing: Writing) -> Call {
    rewrite(plan, writing, Direction::Back, async |selected, flags| {
        selected.plan.checkpoints().redo(flags).await
    })
}

async fn take_back(
    selected: &SelectedPlan,
    reversal: Reversal,
    flags: WriteOptions,
    prefer: Option<String>,
) -> Result<Outcome> {
    let mut options = RevertOptions::from(flags);
    options.prefer = preferred(prefer)?;
    selected.plan.checkpoints().revert_all(vec![reversal], options).await
}

#[pyfunction]
pub(crate) fn revert(
    plan: PlanName,
    writing: Writing,
    steps: Vec<Steps>,
    paths: Vec<PathBuf>,
    parts: Vec<String>,
    prefer: Option<String>,
) -> Call {
    rewrite(plan, writing, Direction::Back, async move |selected, flags| {
        let mut reversal = Reversal::of(spans_of(selected, &steps).await?);
        reversal.paths = find_paths(selected, &paths)?;
        reversal.parts = parts;
        take_back(selected, reversal, flags, prefer).await
    })
}

#[pyfunction]
pub(crate) fn undo_turn(plan: PlanName, writing: Writing, prefer: Option<String>) -> Call {
    rewrite(plan, writing, Direction::Back, async move |selected, flags| {
        let history = History::of(selected).await?;
        let spans = history.spans_of(last_turn(selected, &history).await?)?;
        take_back(selected, Reversal::of(spans), flags, prefer).await
    })
}

#[pyfunction]
pub(crate) fn apply(
    plan: PlanName,
    writing: Writing,
    paths: Vec<PathBuf>,
    prefer: Option<String>,
    commit: Option<String>,
    into: Option<String>,
    check: Option<String>,
    check_log: Option<PathBuf>,
) -> Call {
    rewrite(plan, writing, Direction::Other, async move |selected, flags| {
        let mut options = ApplyOptions::default();
        options.dry_run = flags.dry_run;
        options.disconnect = flags.disconnect;
        options.paths = find_paths(selected, &paths)?;
        options.prefer = preferred(prefer)?;
        options.commit_message = commit;
        options.into = into;
        options.check = check;
        options.check_log = check_log;
        selected.plan.apply(options).await
    })
}

#[pyfunction]
pub(crate) fn revert_apply(plan: PlanName, writing: Writing) -> Call {
    rewrite(plan, writing, Direction::Other, async |selected, flags| {
        selected.plan.revert(flags).await
    })
}

#[pyfunction]
pub(crate) fn discard(plan: PlanName, writing: Writing) -> Call {
    rewrite(plan, writing, Direction::Other, async |selected, flags| {
        selected.plan.discard(flags).await
    })
}

/// The answer to one conflict.
#[derive(FromPyObject)]
pub(crate) struct Settlement {
    resource: String,
    path: PathBuf,
    row: Option<String>,
    /// The side that wins, unless there is a `content`.
    side: String,
    content: Option<Vec<u8>>,
}

impl Settlement {
    fn is_for(&self, conflict: &Conflict) -> bool {
        self.resource == conflict.resource && self.path == conflict.path && self.row == conflict.row
    }

    fn answer(self) -> Result<Answer> {
        match self.content {
            Some(content) => Ok(Answer::Text(content)),
            None => side("answers", &self.side).map(Answer::Take),
        }
    }
}

#[pyfunction]
pub(crate) fn update(
    plan: PlanName,
    writing: Writing,
    prefer: Option<String>,
    parent: Option<String>,
    mut settlements: Vec<Settlement>,
) -> Call {
    rewrite(plan, writing, Direction::Other, async move |selected, flags| {
        let mut options = UpdateOptions::default();
        options.dry_run = flags.dry_run;
        options.disconnect = flags.disconnect;
        options.prefer = preferred(prefer)?;
        options.from = parent;
        // The library takes answers to conflicts that it has reported, and those may hide others.
        loop {
            let error = match selected.plan.update(options.clone()).await {
                Err(error) if error.kind() == ErrorKind::Conflict => error,
                outcome => return outcome,
            };
            let answered = options.answers.len();
            for conflict in error.conflicts() {
                for settlement in settlements.extract_if(.., |it| it.is_for(conflict)) {
                    options.answers.push((conflict.clone(), settlement.answer()?));
                }
            }
            if options.answers.len() == answered {
                return Err(error);
            }
        }
    })
}
