//! Working out the state that a merge leads to, and taking a live database there.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Error, ErrorKind, Prefer, Result, Side, text};
use retake_store::write_note;
use retake_tree_store::ThreeWay;

use super::{
    compare,
    connection::{open, open_scratch},
    error::SqliteResult,
    image::{self, Image},
    merge::Merger,
    restore,
    scratch::ScratchCopies,
};
use crate::{
    context::DatabaseContext,
    report::WHOLE_DATABASE,
    strategy::{Merge, Planned, Purpose, Staged},
    versions::Pair,
};

pub(super) fn plan(context: &DatabaseContext, merge: &Merge) -> Result<Planned> {
    let Merge { base, present, incoming, .. } = *merge;
    if base.content == incoming.content
        || (merge.purpose == Purpose::Undo && present.content == incoming.content)
    {
        return Ok(Planned::unchanged(merge));
    }
    if merge.purpose != Purpose::Merge && base.content == present.content {
        return Ok(Planned::replacing_with(incoming));
    }
    let images = merge.states().try_map(|state| Image::of(&context.store, state))?;
    // The write that is undone was cut short after it had removed the old file.
    if merge.purpose == Purpose::Undo && images.present == Image::Absent {
        return Ok(Planned::replacing_with(incoming));
    }
    if images.incoming == Image::Unreadable
        && merge.side == Side::Original
        && merge.prefer.is_none()
    {
        return Ok(refuse(context, merge, "SQLite cannot open the file that would replace it"));
    }
    if !(images.base.is_database() && images.present.is_database() && images.incoming.is_database())
    {
        return plan_whole(
            context,
            merge,
            "one side changed it, and the other removed or replaced the file",
        );
    }
    let copies = ScratchCopies::of_three_way(&context.store, merge.states())?;
    rehearse(context, merge, &copies.paths).or_else(|failure| match failure.obstacle() {
        Some(reason) if failure.is_corruption() && merge.prefer.is_none() => {
            Ok(refuse(context, merge, &format!("one side is corrupt: {reason}")))
        }
        Some(reason) => plan_whole(
            context,
            merge,
            &format!("both sides changed it, and it cannot be merged by row: {reason}"),
        ),
        None => Err(failure.at(&copies.paths.present)),
    })
}

/// A conflict over the database as a whole.
fn refuse(context: &DatabaseContext, merge: &Merge, reason: &str) -> Planned {
    Planned::refused(merge, vec![context.conflict(WHOLE_DATABASE, reason)])
}

/// Merges into a copy of the present.
fn rehearse(
    context: &DatabaseContext,
    merge: &Merge,
    copies: &ThreeWay<PathBuf>,
) -> SqliteResult<Planned> {
    let ThreeWay { base, present, incoming } = copies;
    let db = open_scratch(present)?;
    let mut merger = Merger::new(context, &db, merge.purpose).settled_as(merge);
    merger.merge(base, incoming)?;
    if !merger.conflicts.is_empty() {
        return Ok(Planned::refused(merge, merger.conflicts));
    }
    let mut to = merge.incoming.clone();
    if merge.base.content != merge.present.content || !merge.portions.is_everything() {
        db.execute_batch("COMMIT")?;
        to = image::save_from(&context.store, &db)?;
    }
    to.data = merge.present.data.clone();
    Ok(Planned { to, notes: merger.notes, ..Planned::default() })
}

/// Gives the database to one side as a whole, since it cannot be merged by row. `reason` is the
/// conflict if both sides changed it and neither is preferred.
fn plan_whole(context: &DatabaseContext, merge: &Merge, reason: &str) -> Result<Planned> {
    if !merge.portions.is_everything() {
        return Ok(refuse(context, merge, reason));
    }
    let same = |old, new| {
        compare::cached_report(context, Pair { old, new }).map(|report| report.is_empty())
    };
    if same(merge.base, merge.incoming)? || same(merge.present, merge.incoming)? {
        return Ok(Planned::unchanged(merge));
    }
    if same(merge.base, merge.present)? {
        return Ok(Planned::replacing_with(merge.incoming));
    }
    Ok(match merge.winner(WHOLE_DATABASE) {
        Some(Prefer::Sandbox) => Planned::replacing_with(merge.incoming),
        Some(Prefer::Original) => Planned::unchanged(merge),
        None => refuse(context, merge, reason),
    })
}

pub(super) fn write(context: &DatabaseContext, path: &Path, staged: &Staged) -> SqliteResult<()> {
    let Staged { from, to, .. } = staged;
    let store = &*context.store;
    let states = Pair { old: from, new: to };
    if staged.changes_nothing() {
        return Ok(());
    }
    let write_marker = |tag: u64| write_note(&staged.marker(context), &tag);
    let changed = || {
        let message = format!("{} changed after it was saved", text::path(path));
        Error::new(ErrorKind::Busy, message)
            .with_path(path)
            .with_hint("Stop the program that is writing there, then try again.")
    };
    let images = states.try_map(|state| Image::of(store, state))?;
    if !images.old.is_database() || !images.new.is_database() {
        if image::save(store, path)?.content != from.content {
            return Err(changed().into());
        }
        write_marker(staged.tag)?;
        return Ok(restore::replace_files(store, path, to, staged.tag)?);
    }
    // If an application has written since the save, the merge below keeps what it wrote.
    if staged.replaces_database
        && restore::replace_pages(store, path, states, &|| write_marker(staged.tag))?
    {
        return Ok(());
    }
    let copies = ScratchCopies::of_pair(store, states)?;
    let db = open(path)?;
    let mut merger = Merger::new(context, &db, Purpose::Merge);
    match merger.merge(&copies.paths.old, &copies.paths.new) {
        Err(failure) if staged.replaces_database && failure.obstacle().is_some() => {
            return Err(changed().into());
        }
        merged => merged?,
    }
    if let Some(conflict) = merger.conflicts.first() {
        return Err(changed()
            .with_source(format!("in {}, {}", text::path(&conflict.path), conflict.reason))
            .into());
    }
    write_marker(staged.tag)?;
    let committed = db.execute_batch("COMMIT");
    if committed.is_err() && !db.is_autocommit() {
        // The transaction is still open, so nothing was written. Any other tag says so.
        write_marker(!staged.tag)?;
    }
    Ok(committed?)
}
