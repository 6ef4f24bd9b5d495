//! The strategy `copy_on_write`.

mod btrfs;
mod zfs;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Location, Result, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Side, text,
};
use retake_store::{Snapshot, Store, create_durable_directory, remove_tree};
use retake_tree_store::{
    DirectoryContext, DirectoryStrategy, Origin, STATE_DIRECTORY_PREFIX, Trust, is_directory,
    unique_name,
};

use self::zfs::Dataset;
use crate::outside_repository;

/// A clone made by the filesystem: a snapshot of a ZFS dataset or a btrfs subvolume, and otherwise
/// reflinks.
///
/// A reflink cannot leave its filesystem. If `$RETAKE_HOME` is on another, the clone goes in
/// a hidden directory beside the original or, for a mount's root, inside it.
pub struct CopyOnWrite;

impl DirectoryStrategy for CopyOnWrite {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::CopyOnWrite
    }

    fn probe(&self, store: &Store, request: &SandboxRequest, original: &Path) -> Result<()> {
        outside_repository::refuse_to_copy(request, original)?;
        if Dataset::at(original)?.is_some() {
            return Ok(());
        }
        find_place(store, original).map(drop)
    }

    fn reserve(&self, store: &Store, record: &mut SandboxRecord, original: &Path) -> Result<()> {
        outside_repository::note_not_covered(record, original);
        if let Some(dataset) = Dataset::at(original)? {
            dataset.record_in(record);
            return Ok(());
        }
        let place = find_place(store, original)?;
        if place != store.home() {
            let hidden = place.join(format!("{STATE_DIRECTORY_PREFIX}{}", unique_name(record)));
            record.location = Location::Path(
                hidden.join("tree").join(original.file_name().unwrap_or("root".as_ref())),
            );
        }
        Ok(())
    }

    fn create(&self, context: &DirectoryContext, _: Option<&Snapshot>) -> Result<SavedState> {
        if let Some(hidden) = hidden_directory(context) {
            create_durable_directory(hidden)?;
            // It may lie in a checkout, where `git status` should not list it.
            fs::write(hidden.join(".gitignore"), "*\n").context("write in", hidden)?;
        }
        let scanned = &context.scan(Side::Original, Trust::Cache)?;
        if let Some(dataset) = Dataset::of(context.record) {
            dataset.clone_for(context)?;
        } else if !btrfs::try_snapshot(context, scanned)? {
            return context
                .fill(scanned, Some(Origin { root: context.original, scanned, reflink: true }));
        }
        context.adopt_snapshot(scanned)
    }

    /// Without its mount, the clone of a dataset would pass for one in which all files were deleted.
    fn exists(&self, context: &DirectoryContext) -> Result<bool> {
        let is_dataset = Dataset::of(context.record).is_some();
        Ok(is_directory(context.sandbox)? && (!is_dataset || zfs::is_mounted(context.sandbox)?))
    }

    fn destroy(&self, context: &DirectoryContext) -> Result<()> {
        match Dataset::of(context.record) {
            Some(dataset) => dataset.destroy_clone(context)?,
            None => btrfs::destroy_snapshot(context.sandbox)?,
        }
        match hidden_directory(context) {
            Some(hidden) => remove_tree(hidden),
            None => Ok(()),
        }
    }
}

/// The directory that holds the clone as `tree/NAME`, unless the clone is in `$RETAKE_HOME`.
fn hidden_directory<'a>(context: &DirectoryContext<'a>) -> Option<&'a Path> {
    let name = format!("{STATE_DIRECTORY_PREFIX}{}", unique_name(context.record));
    context.sandbox.ancestors().nth(2).filter(|directory| directory.ends_with(&name))
}

/// The first directory that a file of `original` can really be cloned into.
fn find_place(store: &Store, original: &Path) -> Result<PathBuf> {
    let unavailable = |cause: io::Error| {
        let message =
            format!("the filesystem of {} cannot make reflinks there", text::path(original));
        Error::new(ErrorKind::Unavailable, message)
            .with_hint("Use `--strategy filesystem_copy`. Reflinks need a filesystem such as btrfs or XFS, and a ZFS clone needs root and a whole dataset.")
            .with_source(cause)
    };
    let sample = os::fs::unnamed_file(original)
        .or_else(|cause| any_file(original).ok_or(cause))
        .map_err(unavailable)?;
    let attempt = |place: &Path| {
        os::data::clone_file(&sample, &os::fs::unnamed_file(place)?).map(|()| place.to_owned())
    };
    let beside = original.parent().unwrap_or(original);
    attempt(store.home())
        .or_else(|_| attempt(beside))
        .or_else(|_| attempt(original))
        .map_err(unavailable)
}

/// A file to try cloning, for a directory in which no new one can be made.
fn any_file(directory: &Path) -> Option<File> {
    let entries = fs::read_dir(directory).ok()?.flatten();
    let mut files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.find_map(|entry| File::open(entry.path()).ok())
}
