//! Preparing, committing and undoing the transition of a directory.

mod commit;
mod outputs;
mod staged;
mod undo;

use retake_sandbox_core::{
    Difference, Error, ErrorKind, Goal, MergeKind, Prepared, Result, SavedState, Side, Transition,
    text,
};

use self::staged::{GitCommit, Relaid};
use super::{
    backend::DirectoryBackend,
    context::DirectoryContext,
    missing_root::{self, is_missing},
    states::Merged,
};
use crate::{Rewrite, sandbox::in_use::refuse_write};

pub(super) use staged::Staged;

/// Works out a transition and stages it. Nothing outside the store is written.
pub(super) fn prepare(
    backend: &DirectoryBackend,
    context: &DirectoryContext,
    transition: &Transition,
) -> Result<Prepared> {
    let (mut prepared, Merged { present, incoming, result }) =
        backend.states(context).merge(transition, Some(&context.coverage()?))?;
    refuse_write(backend, context, transition.side, &present, &result)?;

    let batch = context.store.batch()?;
    let was_missing = is_missing(&transition.present);
    let should_be_missing = match &transition.goal {
        Goal::Restore(target) if transition.paths.is_empty() => is_missing(target),
        _ => was_missing,
    };
    let ends_missing = should_be_missing && context.store.view(result.root)?.count() == 0;
    let resource = &context.record.resource.name;
    missing_root::describe(&mut prepared.diff, resource, was_missing, ends_missing);
    if was_missing && !ends_missing {
        let root = text::path(context.sandbox);
        let note = format!("{root} is made anew, so a shell that was in it has to enter it again.");
        prepared.diff.notes.push(note);
    }

    let mut from = present.put(&batch)?;
    let mut relaid = None;
    if transition.kind == MergeKind::UpdateFromOriginal
        && let Some((before, shown)) = backend.strategy.laid_over(context, &incoming)?
    {
        // The write starts from what shows now, so that must have no work that is not saved.
        let now = backend.strategy.scan(context, Side::Sandbox)?;
        if backend.states(context).diff(&transition.present, &now, &[])?.difference
            == Difference::Real
        {
            return Err(Error::new(ErrorKind::Busy, "the sandbox changed after it was saved"));
        }
        from = shown.put(&batch)?;
        relaid = Some(Relaid { before, after: incoming.put(&batch)? });
    }
    let to = result.put(&batch)?;
    let rewrite = Rewrite::new(context.store, &incoming, &result)?;
    let incoming = incoming.put(&batch)?;
    batch.commit()?;
    let staged = Staged {
        side: transition.side,
        from,
        to,
        rewrite,
        git_commit: transition.message.clone().map(|message| GitCommit { message, incoming }),
        relaid,
        was_missing,
        ends_missing,
    };
    prepared.staged = staged.to_json()?;
    Ok(prepared)
}

/// Takes a new sandbox from `present` to `target`, and saves it. This needs no journal entry, since
/// nothing refers to the sandbox yet.
pub(super) fn restore(
    backend: &DirectoryBackend,
    context: &DirectoryContext,
    present: SavedState,
    target: SavedState,
) -> Result<SavedState> {
    let transition = Transition::new(Side::Sandbox, present, Goal::Restore(target));
    let prepared = prepare(backend, context, &transition)?;
    if !prepared.conflicts.is_empty() {
        return Err(Error::conflict(prepared.conflicts)
            .with_hint("`retake plan export` writes the checkpoint out."));
    }
    Staged::parse(&prepared.staged)?.commit(backend, context)?;
    backend.strategy.scan(context, Side::Sandbox)
}
