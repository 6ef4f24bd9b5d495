//! Giving a copy the original's caches, so that a build in it starts warm.
//!
//! Build tools go by times: output that is newer than its source counts as made from it. So a copy
//! gets a cache only if that is older than every file in which the copy differs from the original.

use std::path::Path;

use retake_os::{self as os, clock::Time};
use retake_sandbox_core::{ContentId, Result, Side, text};
use retake_store::{
    Snapshot, Store, remove_tree,
    tree::{Node, Reason},
};
use retake_tree_store::{DirectoryContext, Duplication, Trust, duplicate_cache, is_directory};

use super::layers;
use crate::survey::Survey;

/// A cache up to this size is copied, which has none of a layer's limits.
const SMALL_BYTES: u64 = 16 << 20;
const SMALL_ENTRIES: u64 = 2000;

/// Gives the sandbox those of `caches` that have not changed after the time `limit`.
pub(super) fn add<'a>(
    context: &DirectoryContext,
    caches: impl Iterator<Item = &'a Path>,
    limit: Time,
) -> Result<()> {
    for cache in caches {
        if let Some(reason) = try_to_add(context, cache, limit)? {
            let cache = text::path(context.original.join(cache));
            context
                .store
                .notice(&format!("The sandbox starts without the cache {cache}: {reason}."));
        }
    }
    Ok(())
}

/// Returns the reason, if the sandbox cannot have `cache`.
fn try_to_add(
    context: &DirectoryContext,
    cache: &Path,
    limit: Time,
) -> Result<Option<&'static str>> {
    const TOO_NEW: &str = "it may be built from files that the sandbox does not have";
    let survey = || Survey::of(&context.original.join(cache));
    let Some(found) = survey() else { return Ok(Some("it cannot be read whole")) };
    if found.changed > limit {
        return Ok(Some(TOO_NEW));
    }
    if found.has_mount {
        return Ok(Some("something is mounted in it"));
    }
    // Without root, another user's file may be unreadable, and a layer cannot take a write to it.
    if found.has_foreign_entry && !os::user::is_root() {
        return Ok(Some("it has another user's files"));
    }
    if found.bytes > SMALL_BYTES || found.entries > SMALL_ENTRIES {
        let is_added = layers::add(context, cache, limit)?;
        return Ok((!is_added).then_some("it is large, and no overlay can be mounted here"));
    }
    duplicate_cache(context.original, context.sandbox, cache, Duplication::Copy)?;
    if survey().is_none_or(|it| it.changed > limit) {
        remove_tree(&context.sandbox.join(cache))?;
        return Ok(Some(TOO_NEW));
    }
    Ok(None)
}

/// [`add`] for a sandbox that starts as `snapshot`, and not as the original stands at the time `now`.
pub(super) fn add_to_fork(
    context: &DirectoryContext,
    snapshot: &Snapshot,
    now: Time,
) -> Result<()> {
    let store = context.store;
    let caches = store.find_all(snapshot.root, &|_, node| *node == Node::LeftOut(Reason::Cache))?;
    if caches.is_empty() || !is_directory(context.original)? {
        return Ok(());
    }
    let original = context.scan(Side::Original, Trust::Cache)?;
    let limit = oldest_difference(store, snapshot.root, original.snapshot.root)?
        .map_or(now, |it| it.min(now));
    let in_both =
        original.omissions.caches().filter(|path| caches.iter().any(|(own, _)| own == path));
    add(context, in_both, limit)
}

/// The time of the oldest file below `tree` that `original` has in another form, or with another time.
fn oldest_difference(store: &Store, tree: ContentId, original: ContentId) -> Result<Option<Time>> {
    let mut oldest = None;
    for (name, ours, theirs) in store.view(tree)?.differences(&store.view(original)?)? {
        let time = match (&ours, &theirs) {
            _ if name == b".git" => None,
            (Some(Node::Directory(ours)), Some(Node::Directory(theirs))) => {
                oldest_difference(store, *ours, *theirs)?
            }
            (Some(Node::File(ours)), Some(Node::File(theirs)))
                if (ours.content, ours.attributes.mtime)
                    != (theirs.content, theirs.attributes.mtime) =>
            {
                Some(ours.attributes.mtime)
            }
            _ => None,
        };
        oldest = oldest.into_iter().chain(time).min();
    }
    Ok(oldest)
}
