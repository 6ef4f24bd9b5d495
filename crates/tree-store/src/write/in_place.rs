//! Giving a file new content without replacing it.
//!
//! A kill can leave such a file half old and half new. So two notes say which files are written
//! this way and which one was reached, and recovery gives that one its old content back.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use retake_os::{self as os, Errno, fs::FileType};
use retake_sandbox_core::{IoContext, Phase, Result, text};
use retake_store::{
    ContentReader, Store,
    content::{self, HashOnly},
    fault, read_note, remove_tree, sync_directory,
    tree::{FileNode, Node, Time},
    write_note,
};

use super::{
    attributes,
    check::{changed_meanwhile, fingerprint},
    contents::write_zeros,
    inherit,
    losses::Loss,
    plan::Replacement,
};
use crate::{
    entries::{is_own, was_replaced},
    raw_path::RawPath,
};

/// The notes of one rewrite. They exist from before it changes anything until its last file is
/// whole.
pub(super) struct ProgressNotes {
    /// Lists the paths, in the order in which they are written.
    list: PathBuf,
    /// Has the position of the one that was begun last.
    progress: PathBuf,
}

/// How far an interrupted rewrite got.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) interrupted: Option<PathBuf>,
    pub(super) waiting: Vec<PathBuf>,
}

impl ProgressNotes {
    pub(super) fn of(marker: &Path, tag: u64) -> Self {
        Self {
            list: marker.with_extension(format!("{tag:016x}.in-place")),
            progress: marker.with_extension(format!("{tag:016x}.progress")),
        }
    }

    pub(super) fn list(&self, paths: impl Iterator<Item = PathBuf>) -> Result<()> {
        write_note(&self.list, &paths.map(RawPath).collect::<Vec<_>>())
    }

    pub(super) fn begin(&self, position: usize) -> Result<()> {
        write_note(&self.progress, &position)
    }

    pub(super) fn remove(&self) -> Result<()> {
        // Without its progress, the list would say that nothing was written.
        for note in [&self.list, &self.progress] {
            if note.try_exists().context("read", note)? {
                remove_tree(note)?;
                sync_directory(note.parent().unwrap_or(note))?;
            }
        }
        Ok(())
    }

    pub(super) fn read(&self) -> Result<Progress> {
        let Some(paths) = read_note::<Vec<RawPath>>(&self.list)? else {
            return Ok(Progress::default());
        };
        let mut paths = paths.into_iter().map(|path| path.0);
        let interrupted = read_note(&self.progress)?.and_then(|position| paths.nth(position));
        Ok(Progress { interrupted, waiting: paths.collect() })
    }
}

/// One file that is rewritten in place.
pub(super) struct InPlace<'a> {
    store: &'a Store,
    directory: &'a File,
    name: &'a [u8],
    pub(super) old: &'a FileNode,
    pub(super) new: &'a FileNode,
    /// For messages.
    path: PathBuf,
}

impl<'a> InPlace<'a> {
    /// `None` unless `replacement` is of a file by a file.
    pub(super) fn of(
        store: &'a Store,
        directory: &'a File,
        replacement: &'a Replacement,
        path: PathBuf,
    ) -> Option<Self> {
        let old = replacement.old.as_ref().and_then(Node::as_file)?;
        let new = replacement.new.as_ref().and_then(Node::as_file)?;
        Some(Self { store, directory, name: &replacement.name, old, new, path })
    }

    /// Writes the new version over the old, whose fingerprint must be `expected`. `begin` is called
    /// before the first change.
    pub(super) fn write(
        &self,
        expected: Option<u64>,
        mtime: Time,
        begin: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Loss>> {
        let path = &self.path;
        let file = self.open()?;
        if !os::user::is_root() && !is_own(&os::fs::stat(&file, b"").context("read", path)?) {
            wait_for(mtime);
        }
        let require_unchanged = || {
            let is_unchanged = fingerprint(self.directory, self.name).ok() == expected;
            if is_unchanged { Ok(()) } else { Err(changed_meanwhile(path)) }
        };
        require_unchanged()?;
        begin()?;
        // That took a sync, which is long enough for an edit.
        require_unchanged()?;
        if self.new.content != self.old.content {
            self.fill(&file, self.new)?;
        }
        let finish = || {
            let mut losses = inherit::add_flags(&file, self.new.attributes.flags)?;
            losses.extend(attributes::set(&file, &self.new.attributes, Some(mtime))?);
            file.sync_all().map(|()| losses)
        };
        finish().context("set the attributes of", path)
    }

    /// Gives the file its old version back, unless someone has edited it since it was interrupted.
    pub(super) fn take_back(&self) -> Result<()> {
        let path = &self.path;
        if !self.is_untouched_since()? {
            self.store.notice(&format!(
                "{} was being rewritten in place, and has changed since. \
                 Check it: it may have parts of both versions.",
                text::path(path)
            ));
            return Ok(());
        }
        let file = self.open()?;
        let size = os::fs::stat(&file, b"").context("read", path)?.size;
        if content::ingest(&file, size, &HashOnly, path)? != self.old.content {
            self.fill(&file, self.old)?;
        }
        attributes::set(&file, &self.old.attributes, None)
            .and_then(|_| file.sync_all())
            .context("set the attributes of", path)
    }

    /// Whether the file holds nothing but what an interrupted write, in either direction, can
    /// leave: each byte is that of the old or the new version.
    pub(super) fn is_untouched_since(&self) -> Result<bool> {
        let file = match os::fs::open_file(self.directory, self.name) {
            Err(error) if was_replaced(&error) => return Ok(false),
            file => file.context("read", &self.path)?,
        };
        let stat = os::fs::stat(&file, b"").context("read", &self.path)?;
        let old_size = self.old.content.size;
        let new_size = self.new.content.size;
        if stat.file_type() != FileType::RegularFile
            || !(old_size.min(new_size)..=old_size.max(new_size)).contains(&stat.size)
        {
            return Ok(false);
        }
        let compare = || -> io::Result<bool> {
            let mut old = ContentReader::new(self.store, self.old.content).bytes();
            let mut new = ContentReader::new(self.store, self.new.content).bytes();
            for found in BufReader::new(&file).bytes() {
                // Where a file grew, a loss of power can leave zeros.
                let old = old.next().transpose()?.unwrap_or(0);
                let new = new.next().transpose()?.unwrap_or(0);
                if ![old, new].contains(&found?) {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        compare().context("read", &self.path)
    }

    fn open(&self) -> Result<File> {
        let file = match os::fs::open_for_writing(self.directory, self.name) {
            Err(error) if was_replaced(&error) => return Err(changed_meanwhile(&self.path)),
            file => file.context("write", &self.path)?,
        };
        // Nothing is written through a hard link, even one that was made a moment ago.
        if os::fs::stat(&file, b"").context("read", &self.path)?.links > 1 {
            return Err(changed_meanwhile(&self.path));
        }
        Ok(file)
    }

    /// The file is cut to size last, so that going back needs no more room than it had.
    fn fill(&self, file: &File, version: &FileNode) -> Result<()> {
        let clear = |start: u64, end: u64| {
            if version.sparse && start < end {
                match os::data::punch_hole(file, start, end - start) {
                    Err(error) if os::errno_of(&error) == Some(Errno::EOPNOTSUPP) => {}
                    punched => return punched,
                }
            }
            write_zeros(file, start, end)
        };
        let mut end = 0;
        self.store.stream(version.content, &mut |offset, bytes| {
            fault::point("write part of a file in place")?;
            self.store.report(Phase::Writing, 0, bytes.len() as u64)?;
            clear(end, offset)
                .and_then(|()| file.write_all_at(bytes, offset))
                .context("write", &self.path)?;
            end = offset + bytes.len() as u64;
            Ok(())
        })?;
        fault::point("cut a file to size in place")?;
        let size = version.content.size;
        clear(end, size).and_then(|()| file.set_len(size)).context("write", &self.path)
    }
}

/// Only its owner can choose a file's time, so anyone else waits for the time to come. It is ahead
/// of the clock when the file must not seem to be from the same second as its former version.
fn wait_for(mtime: Time) {
    const PATIENCE_SECONDS: i64 = 2;
    while (1..=PATIENCE_SECONDS).contains(&(mtime.seconds - os::clock::file_clock().seconds)) {
        thread::sleep(Duration::from_millis(10));
    }
}
