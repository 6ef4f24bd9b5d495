//! Writing a stored file's bytes into an empty file, with or without holes.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use retake_sandbox_core::{IoContext, Phase, Result};
use retake_store::{Store, content, tree::FileNode};

/// The smallest hole that filesystems make.
const PAGE: usize = 4096;

/// Fills the empty file `out`. The store skips runs of zeros, which stay holes only if `file` had
/// holes.
pub(super) fn copy_from_store(
    store: &Store,
    out: &File,
    file: &FileNode,
    full_path: &Path,
) -> Result<()> {
    let mut end = 0;
    store.stream(file.content, &mut |offset, bytes| {
        store.report(Phase::Writing, 0, bytes.len() as u64)?;
        let written = if file.sparse {
            write_sparse(out, offset, bytes)
        } else {
            write_zeros(out, end, offset).and_then(|()| out.write_all_at(bytes, offset))
        };
        end = offset + bytes.len() as u64;
        written.context("write", full_path)
    })?;
    let size = file.content.size;
    let extended = if file.sparse { out.set_len(size) } else { write_zeros(out, end, size) };
    extended.context("write", full_path)
}

/// Writes the parts of `bytes` that are not whole pages of zeros.
fn write_sparse(out: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let first = (offset.next_multiple_of(PAGE as u64) - offset) as usize;
    let (head, rest) = bytes.split_at(first.min(bytes.len()));
    // `start..end` is the run of data that is not written yet.
    let mut start = 0;
    let mut end = 0;
    for page in std::iter::once(head).chain(rest.chunks(PAGE)) {
        if content::is_zero(page) {
            out.write_all_at(&bytes[start..end], offset + start as u64)?;
            start = end + page.len();
        }
        end += page.len();
    }
    out.write_all_at(&bytes[start..end], offset + start as u64)
}

pub(super) fn write_zeros(out: &File, start: u64, end: u64) -> io::Result<()> {
    static ZEROS: [u8; 64 * PAGE] = [0; 64 * PAGE];
    (start..end).step_by(ZEROS.len()).try_for_each(|offset| {
        out.write_all_at(&ZEROS[..(end - offset).min(ZEROS.len() as u64) as usize], offset)
    })
}
