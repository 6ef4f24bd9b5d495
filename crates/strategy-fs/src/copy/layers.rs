//! Showing a large cache to a copy's commands through an overlay.
//!
//! The original's cache is the lower layer. The directory of the same name in the sandbox is both the
//! upper layer and where the overlay is mounted, so what a build writes lies where it would without.

use std::{
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use retake_confine::{is_mounted, open_overlay};
use retake_os::clock::Time;
use retake_sandbox_core::{ErrorKind, IoContext, Overlay, Result, text};
use retake_store::{
    create_durable_directory, entries_of, object::hash, read_note, remove_tree, write_note,
};
use retake_tree_store::{DirectoryContext, Duplication, Identity, duplicate_cache, unique_name};
use serde::{Deserialize, Serialize};

use crate::survey::Survey;

/// In the state directory. It has a directory for each layer.
const LAYERS: &str = "caches";
/// In that. A layer counts from when this is written.
const NOTE: &str = "layer";

#[derive(Serialize, Deserialize)]
struct Layer {
    /// Where the cache is in the resource.
    #[serde(with = "text::serde_path")]
    cache: PathBuf,
    /// Tells the upper layer from a directory that a command has made in its place.
    upper: Identity,
    /// The original's cache may be shown as long as it has not changed after this time.
    limit: Time,
}

fn overlay(context: &DirectoryContext, cache: &Path) -> Overlay {
    let key = format!("{:.16}", hash(cache.as_os_str().as_encoded_bytes()).to_string());
    let name = format!("{}{}-{key}", Overlay::CACHE_PREFIX, unique_name(context.record));
    let layers = context.record.state_dir.join(LAYERS).join(key);
    Overlay::new(name, context.original.join(cache), layers, context.sandbox.join(cache))
}

/// Lays a layer over the original's `cache`, and says whether this machine can mount one.
pub(super) fn add(context: &DirectoryContext, cache: &Path, limit: Time) -> Result<bool> {
    let overlay = overlay(context, cache);
    duplicate_cache(context.original, context.sandbox, cache, Duplication::TagOnly)?;
    create_durable_directory(&overlay.layers.join("work"))?;
    let link = overlay.layers.join("upper");
    symlink(&overlay.target, &link).context("create symlink", &link)?;
    let can_mount = match open_overlay(&overlay) {
        Err(error) if error.kind() == ErrorKind::Unavailable => false,
        opened => opened.map(|_| true)?,
    };
    match Identity::of(&overlay.target)? {
        Some(upper) if can_mount && upper.is_surely_at(&overlay.target)? => {
            let layer = Layer { cache: cache.to_owned(), upper, limit };
            write_note(&overlay.layers.join(NOTE), &layer).map(|()| true)
        }
        _ => remove(&overlay).map(|()| false),
    }
}

/// The upper layer goes first, since it is no whole cache by itself.
fn remove(overlay: &Overlay) -> Result<()> {
    remove_tree(&overlay.target)?;
    remove_tree(&overlay.layers)
}

/// The overlay of each layer that the sandbox still has, and whether the original's cache has changed.
fn survey(context: &DirectoryContext) -> Result<Vec<(Overlay, bool)>> {
    let mut found = Vec::new();
    for directory in entries_of(&context.record.state_dir.join(LAYERS))? {
        let Some(Layer { cache, upper, limit }) = read_note(&directory.join(NOTE))? else {
            continue;
        };
        let overlay = overlay(context, &cache);
        if upper.is_surely_at(&overlay.target)? {
            let has_changed = Survey::of(&overlay.lower).is_none_or(|it| it.changed > limit);
            found.push((overlay, has_changed));
        }
    }
    Ok(found)
}

/// The overlays that a command gets now. A layer whose original has changed is removed: what was
/// built there since comes from files that the sandbox does not have.
pub(super) fn for_a_command(context: &DirectoryContext) -> Result<Vec<Overlay>> {
    let mut overlays = Vec::new();
    for (overlay, has_changed) in survey(context)? {
        // A running command's mount is shared as it is.
        if !has_changed || is_mounted(&overlay)? {
            overlays.push(overlay);
            continue;
        }
        remove(&overlay)?;
        context.store.notice(&format!(
            "{} has changed since the plan was made, so the sandbox starts anew without that cache.",
            text::path(&overlay.lower)
        ));
    }
    Ok(overlays)
}

/// A warning for each of the original's caches that has changed under a running command.
pub(super) fn changes_that_showed_through(context: &DirectoryContext) -> Result<Vec<String>> {
    let changed = survey(context)?.into_iter().filter(|(_, has_changed)| *has_changed);
    let warn = |(overlay, _): (Overlay, bool)| {
        format!(
            "{} changed while the command ran, so a build in the sandbox may have used the original's \
             output. Run the command again, when no other is running in the plan.",
            text::path(&overlay.lower)
        )
    };
    Ok(changed.map(warn).collect())
}
