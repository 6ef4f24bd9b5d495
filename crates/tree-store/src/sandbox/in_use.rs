//! Refusing to write where git or jj is at work. A lock that a dead process left stops nothing.

use std::{
    fs::{self, File, Metadata},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use retake_os::{self as os, process::Holder};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, Side, text};
use retake_store::{Snapshot, Store, tree::Node};

use crate::{
    DirectoryBackend, DirectoryContext, Part, belongs_to_a_sandbox,
    entries::is_git_directory,
    is_directory,
    repositories::{
        is_jj_directory, is_repository, is_transient_entry,
        processes::{self, Process, git_directory_of, identity_of},
    },
};

const INDEX_LOCK: &str = "index.lock";

/// The directories, at any depth, in which locks and unfinished files last longer than an instant.
const SEARCHED_IN_FULL: [&str; 6] =
    ["refs", "reftable", "worktrees", "objects/pack", "objects/info", "working_copy"];
const SEARCHED_AT_THE_TOP: [&str; 2] = ["objects", "repo"];

/// Transient entries that do not mean that anything is being written. The last is held after
/// every commit, only to see whether there is work.
const IDLE_ENTRIES: [&str; 3] = ["fsmonitor--daemon", "fsmonitor--daemon.ipc", "maintenance.lock"];

/// Fails if git or jj is at work in a repository or checkout that turning one side from one
/// snapshot into the other would write.
pub(crate) fn refuse_write(
    backend: &DirectoryBackend,
    context: &DirectoryContext,
    side: Side,
    from: &Snapshot,
    to: &Snapshot,
) -> Result<()> {
    let exists = match side {
        Side::Sandbox => backend.strategy.exists(context)?,
        Side::Original => is_directory(context.original)?,
    };
    if !exists || from == to {
        return Ok(());
    }
    let parts = backend.strategy.parts(context, side, from, to)?;
    let mut affected = Vec::new();
    for part in &parts {
        let from = Node::Directory(part.from.root);
        let to = Node::Directory(part.to.root);
        find_affected(context.store, part, Path::new(""), Some(&from), Some(&to), &mut affected)?;
    }
    if affected.is_empty() {
        return Ok(());
    }
    let running = processes::running()?;
    affected.iter().try_for_each(|repository| repository.refuse_if_in_use(&running))
}

/// Fails if git or jj is in the middle of a command in a sandbox that is about to be removed.
pub(crate) fn refuse_removal(context: &DirectoryContext) -> Result<()> {
    let Some(sandbox) = identity_of(context.sandbox) else { return Ok(()) };
    for process in processes::running()?.iter().filter(|process| process.is_writer()) {
        let Some(whereabouts) = &process.whereabouts else { continue };
        if whereabouts.directories.contains(&sandbox) {
            let lock = whereabouts.repositories.first().map(|own| own.join(INDEX_LOCK));
            let lock = lock.and_then(|lock| lock.canonicalize().ok());
            return Err(at_work(&process.describe(), context.sandbox, lock.as_deref()));
        }
    }
    Ok(())
}

/// A repository that a write bears on.
struct AffectedRepository {
    /// A path that leads there even if it is in a mount that only a descriptor holds.
    access: PathBuf,
    /// What messages call it.
    shown: PathBuf,
    /// Whether only its checkout is written. Then only work on the index is disturbed.
    only_checkout: bool,
}

fn find_affected(
    store: &Store,
    part: &Part,
    path: &Path,
    from: Option<&Node>,
    to: Option<&Node>,
    affected: &mut Vec<AffectedRepository>,
) -> Result<()> {
    if from == to || !matches!(from, Some(Node::Directory(_))) {
        return Ok(());
    }
    let old = store.view_or_empty(from)?;
    let new = store.view_or_empty(to)?;
    let top = os::fs::path_through(&part.root.directory);
    let access = top.join(path);
    let shown = part.root.path.join(path);
    // A part that is a git directory has only some of its entries.
    let place = part.place.join(path);
    if is_git_directory(&place) || is_jj_directory(&place) || is_repository(|name| old.has(name)) {
        affected.push(AffectedRepository { access, shown, only_checkout: false });
    } else if (path == "" || old.has(b".git"))
        && let Some(own) = git_directory_of(&access, Path::new("/"))
    {
        let shown = own.strip_prefix(&access).map_or(own.clone(), |rest| shown.join(rest));
        affected.push(AffectedRepository { access: own, shown, only_checkout: true });
    }
    for (name, from, to) in old.differences(&new)? {
        find_affected(
            store,
            part,
            &os::fs::join(path, name),
            from.as_ref(),
            to.as_ref(),
            affected,
        )?;
    }
    Ok(())
}

/// A lock or an unfinished file.
struct WorkFile {
    /// Relative to the repository.
    path: PathBuf,
    metadata: Metadata,
}

impl AffectedRepository {
    fn refuse_if_in_use(&self, running: &[Process]) -> Result<()> {
        let Some(identity) = identity_of(&self.access) else { return Ok(()) };
        let work_files = self.work_files();
        let refuse = |who: &str, work_file: Option<&WorkFile>| {
            let lock = work_file.map(|work_file| self.shown.join(&work_file.path));
            Err(at_work(who, &self.shown, lock.as_deref()))
        };
        for work_file in &work_files {
            let may_have_made_it = |process: &&Process| {
                let is_near = match process.whereabouts {
                    Some(_) => process.works_on(identity),
                    None => process.user == work_file.metadata.uid(),
                };
                is_near && is_older(process, &work_file.metadata)
            };
            if let Some(process) = running.iter().find(may_have_made_it) {
                return refuse(&process.describe(), Some(work_file));
            }
        }
        // Programs that have git built in keep their locks open.
        let files: Vec<_> = work_files
            .iter()
            .map(|work_file| (work_file.metadata.dev(), work_file.metadata.ino()))
            .collect();
        if !files.is_empty()
            && let Some(Holder { file, id, program }) =
                os::process::find_holder(&files).context("read", os::process::TABLE)?
        {
            return refuse(
                &format!("`{}` (process {id})", text::escape(program)),
                work_files.get(file),
            );
        }
        let writer = running.iter().find(|found| found.is_writer() && found.works_on(identity));
        match writer {
            Some(process) if !self.only_checkout => refuse(&process.describe(), None),
            _ => Ok(()),
        }
    }

    /// Its locks and unfinished files. The index's lock comes first, since people know it.
    fn work_files(&self) -> Vec<WorkFile> {
        let mut paths = vec![PathBuf::from(INDEX_LOCK)];
        if !self.only_checkout {
            self.search(Path::new(""), &mut paths);
        }
        // They come and go while we look.
        let work_file = |path: PathBuf| {
            let metadata = self.access.join(&path).symlink_metadata().ok()?;
            Some(WorkFile { path, metadata })
        };
        paths.into_iter().filter_map(work_file).collect()
    }

    fn search(&self, path: &Path, found: &mut Vec<PathBuf>) {
        let access = self.access.join(path);
        // The scan has just read it, so one that cannot be opened is gone or is not covered.
        let (Ok(directory), Ok(entries)) = (File::open(&access), fs::read_dir(&access)) else {
            return;
        };
        let shown = self.shown.join(path);
        for entry in entries.flatten() {
            let name = entry.file_name();
            let path = path.join(entry.file_name());
            if is_transient_entry(&directory, &shown, name.as_bytes()) {
                if IDLE_ENTRIES.iter().all(|idle| name != *idle) {
                    found.push(path);
                }
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !belongs_to_a_sandbox(&path)
                && (SEARCHED_IN_FULL.iter().any(|searched| path.starts_with(searched))
                    || SEARCHED_AT_THE_TOP.iter().any(|searched| path == Path::new(searched)))
            {
                self.search(&path, found);
            }
        }
    }
}

/// Whether the process was running when the file was last written.
fn is_older(process: &Process, file: &Metadata) -> bool {
    // Both clocks are coarse, and a filesystem that keeps whole seconds may round down by two.
    let slack = Duration::from_millis(if file.mtime_nsec() == 0 { 2100 } else { 100 });
    let written = file.modified().ok().and_then(|time| time.checked_add(slack));
    written.is_none_or(|written| process.started <= written)
}

fn at_work(who: &str, place: &Path, lock: Option<&Path>) -> Error {
    let message = match lock {
        Some(lock) => format!("{who} is at work: {} exists", text::path(lock)),
        None => format!("{who} is at work in {}", text::path(place)),
    };
    Error::new(ErrorKind::Busy, message)
        .with_path(lock.unwrap_or(place))
        .with_hint("Let it finish, or close the editor that it waits for. Then try again.")
}
