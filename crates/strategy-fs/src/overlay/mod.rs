//! The strategy `overlay`.
//!
//! The sandbox's state directory holds the layers `upper` and `work`, and `inside`, where the
//! overlay is mounted for commands. They see `inside` at `tree` too, so the sandbox's
//! location exists for them and for nobody else: a write from outside fails, and is not lost.

mod flatten;
mod show_through;

use std::path::{Path, PathBuf};

use retake_confine::{mounts_below, open_overlay};
use retake_os as os;
use retake_sandbox_core::{
    ContentId, Error, ErrorKind, Mount, Overlay, Result, SandboxRecord, SandboxRequest,
    SandboxStrategy, SavedState, Side, Watch, text,
};
use retake_store::{
    GcRoots, Snapshot, Store, create_durable_directory, read_note, remove_tree, tree::Tree,
    write_note,
};
use retake_tree_store::{
    DirectoryContext, DirectoryStrategy, Part, Selection, Trust, forget_directory, is_directory,
    open_root, populate, scan, unique_name, without_transient_files,
};
use show_through::Aligned;

use crate::outside_repository;

const LIMITS: [&str; 3] = [
    "edits to the original while the plan is open: they show through and are in no checkpoint; \
     one that the sandbox builds on counts as its own, and a new file that it deletes stays",
    "renaming a directory of the original: that fails with EXDEV, which `mv` copes with",
    "hard links in the original: writing to one name parts it from the others",
];
const ROOTLESS_LIMIT: &str =
    "entries of another owner or group: without root they cannot be written";

/// An overlayfs upper layer over the original.
pub struct OverlayLayer;

fn upper_path(context: &DirectoryContext) -> PathBuf {
    context.record.state_dir.join("upper")
}

/// The snapshot of the original that the layer was put on, or that the latest update found.
fn lower(context: &DirectoryContext) -> Result<Snapshot> {
    Snapshot::load(context.store, GcRoots::of(context.record).get("lower")?)
}

/// The files that an overlay shows from the original are not read again by a checkpoint. So once
/// the store has found damage, this scans the original anew, which stores what was lost. That has
/// to wait while the original cannot be reached.
fn mend_lower(context: &DirectoryContext, can_reach_original: bool) -> Result<()> {
    let note = context.record.state_dir.join("epoch");
    let damage = context.store.batch()?.epoch()?.damage;
    match read_note(&note)? {
        Some(known) if damage == known || !can_reach_original => return Ok(()),
        Some(_) => drop(context.scan(Side::Original, Trust::Cache)?),
        None => {}
    }
    write_note(&note, &damage)
}

/// Whether this process runs inside one of the sandbox's commands, where the overlay is mounted.
fn is_inside_command(context: &DirectoryContext) -> Result<bool> {
    is_directory(context.sandbox)
}

/// Saves what the overlay shows if the original is as `lower` has it.
fn scan_over(context: &DirectoryContext, lower: Snapshot) -> Result<SavedState> {
    // Inside a command, the original's path leads to the overlay itself.
    let original = if is_inside_command(context)? { None } else { Some(context.original) };
    mend_lower(context, original.is_some())?;
    let root = upper_path(context);
    let upper = scan(context.store, &root, &context.coverage()?, Trust::Layer(lower.root))?;
    let batch = context.store.batch()?;
    let lower = match context.store.lookup(upper.snapshot.root, ".git")? {
        Some(_) => show_through::with_new_objects(&batch, lower, context.original)?,
        None => lower,
    };
    let flattened = flatten::flatten(&batch, &lower, &upper.snapshot, &root, original)?;
    // The layer alone may have too little of a bare repository to show that it is one.
    let everything = Selection::default();
    without_transient_files(context.store, &flattened, Some(lower.root), everything)?
        .save(&batch, upper.omissions.describe())
}

fn overlay(context: &DirectoryContext) -> Overlay {
    let name = format!("retake-overlay-{}", unique_name(context.record));
    let layers = &context.record.state_dir;
    let target = layers.join("inside").join(context.sandbox.file_name().unwrap_or_default());
    Overlay::new(name, context.original.to_owned(), layers.clone(), target)
}

fn make_directories(overlay: &Overlay) -> Result<()> {
    create_durable_directory(&overlay.layers.join("upper"))?;
    create_durable_directory(&overlay.layers.join("work"))?;
    create_durable_directory(&overlay.target)
}

impl DirectoryStrategy for OverlayLayer {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Overlay
    }

    fn probe(&self, store: &Store, request: &SandboxRequest, original: &Path) -> Result<()> {
        outside_repository::refuse_to_copy(request, original)?;
        let refuse = |message: String| {
            Err(Error::new(ErrorKind::Unavailable, message)
                .with_hint("Use `--strategy filesystem_copy`."))
        };
        if store.home().starts_with(original) {
            return refuse(format!(
                "an overlay's layers cannot lie inside {}, where $RETAKE_HOME is",
                text::path(original)
            ));
        }
        if let Some(mount) = mounts_below(original)?.first() {
            return refuse(format!(
                "{} is another mount, which an overlay would show as empty",
                text::path(mount)
            ));
        }
        // Some systems let the namespace be made and deny the mount, so only trying tells.
        let scratch = store.scratch()?;
        let layers = scratch.path().join("layers");
        let trial = Overlay::new(
            format!("retake-trial-{}", request.plan_id),
            original.to_owned(),
            layers.clone(),
            layers.join("merged"),
        );
        let mounted = make_directories(&trial).and_then(|()| open_overlay(&trial)).map(drop);
        mounted.and(remove_tree(&layers))
    }

    fn reserve(&self, _: &Store, record: &mut SandboxRecord, original: &Path) -> Result<()> {
        outside_repository::note_not_covered(record, original);
        record.only_in_commands = true;
        record.not_covered.extend(LIMITS.map(String::from));
        if !os::user::is_root() {
            record.not_covered.push(ROOTLESS_LIMIT.to_owned());
        }
        Ok(())
    }

    fn create(&self, context: &DirectoryContext, _: Option<&Snapshot>) -> Result<SavedState> {
        // An overlay is not a snapshot, so the base is stored as for any other strategy.
        let lower = context.scan(Side::Original, Trust::Cache)?;
        make_directories(&overlay(context))?;
        create_durable_directory(context.sandbox.parent().unwrap_or(context.sandbox))?;
        // The overlay's root takes its attributes from the upper layer.
        let batch = context.store.batch()?;
        let top = Tree {
            attributes: context.store.tree(lower.snapshot.root)?.attributes.clone(),
            entries: Vec::new(),
        };
        let top = Snapshot::of_tree(batch.put_tree(&top)?);
        batch.commit()?;
        populate(context.store, &top, &upper_path(context), None)?;
        GcRoots::of(context.record).set("lower", lower.id)?;
        let mut state = self.scan(context, Side::Sandbox)?;
        state.not_covered = lower.omissions.describe();
        Ok(state)
    }

    fn destroy(&self, context: &DirectoryContext) -> Result<()> {
        forget_directory(context.store, &upper_path(context))
    }

    fn exists(&self, context: &DirectoryContext) -> Result<bool> {
        Ok(is_directory(&upper_path(context))? && is_directory(context.original)?)
    }

    fn mounts(&self, context: &DirectoryContext) -> Result<Vec<Mount>> {
        let overlay = overlay(context);
        let directory = &context.record.state_dir;
        Ok(vec![
            Mount::Bind { source: directory.join("inside"), target: directory.join("tree") },
            Mount::Bind { source: overlay.target.clone(), target: context.original.to_owned() },
            Mount::Overlay(overlay),
        ])
    }

    fn scan_sandbox(&self, context: &DirectoryContext, _: Watch) -> Result<SavedState> {
        scan_over(context, lower(context)?)
    }

    fn laid_over(
        &self,
        context: &DirectoryContext,
        original: &Snapshot,
    ) -> Result<Option<(ContentId, Snapshot)>> {
        let shown = Snapshot::of_state(context.store, &scan_over(context, original.clone())?)?;
        Ok(Some((GcRoots::of(context.record).get("lower")?, shown)))
    }

    fn lay_over(&self, context: &DirectoryContext, original: ContentId) -> Result<()> {
        let roots = GcRoots::of(context.record);
        // An update that is taken back needs that one again.
        roots.set("former-lower", roots.get("lower")?)?;
        roots.set("lower", original)
    }

    fn parts(
        &self,
        context: &DirectoryContext,
        side: Side,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Vec<Part>> {
        if side == Side::Original {
            return Ok(vec![Part::whole(context.root("tree", context.original)?, from, to)]);
        }
        // The upper layer is written only through a mount, since a command may be using one.
        if is_inside_command(context)? {
            let Aligned { from, to } =
                show_through::align(&context.store.batch()?, from, to, &|_| false)?;
            return Ok(vec![Part::whole(context.root("tree", context.sandbox)?, &from, &to)]);
        }
        let root = context.root_at("tree", context.sandbox, open_overlay(&overlay(context))?);
        let original = open_root(context.original)?;
        let lower = lower(context)?.root;
        // A shared path is one that the original has gained, and that shows through.
        let is_shared = |path: &Path| {
            let is_new = context.store.lookup(lower, path).is_ok_and(|node| node.is_none());
            is_new
                && [&original, &root.directory]
                    .iter()
                    .all(|top| os::fs::open_beneath(top, path).is_ok())
        };
        let Aligned { from, to } =
            show_through::align(&context.store.batch()?, from, to, &is_shared)?;
        Ok(vec![Part::whole(root, &from, &to)])
    }
}
