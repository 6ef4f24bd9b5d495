//! Saving one file or symlink.

use std::{fs::File, io, path::Path};

use retake_os::{
    self as os, Errno,
    fs::{FileType, Stat},
};
use retake_sandbox_core::Result;
use retake_store::{
    Batch,
    content::Source,
    tree::{Attributes, FileNode, Node},
};

use super::{
    cache::Stamp,
    unreadable::{open_to_read, unreadable},
};
use crate::entries::{read_attributes, was_replaced};

const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";

/// A file or symlink that was read.
pub(super) struct Leaf {
    pub(super) node: Node,
    /// Its attributes before it was read.
    pub(super) stat: Stat,
    /// Whether they were the same afterwards.
    pub(super) settled: bool,
    /// Whether it may change without its times changing, as a mapped file can.
    pub(super) has_writer: bool,
    pub(super) is_database: bool,
}

/// Reads `name`, which is at `path` below `root`. `None` means that it is no longer what `stat`
/// says it is. A file is taken to have the content of the one that was just `written` there.
pub(super) fn read(
    batch: &Batch,
    directory: &File,
    name: &[u8],
    root: &Path,
    path: &Path,
    stat: Stat,
    written: Option<&FileNode>,
) -> Result<Option<Leaf>> {
    let failed = |cause| unreadable(root, path, cause);
    if stat.file_type() == FileType::Symlink {
        let target = match os::fs::read_symlink(directory, name) {
            Err(Errno::ENOENT | Errno::EINVAL) => return Ok(None),
            target => target.map_err(|cause| failed(cause.into()))?,
        };
        let node = Node::Symlink { attributes: Attributes::new(&stat, Vec::new()), target };
        return Ok(Some(Leaf { node, stat, settled: true, has_writer: false, is_database: false }));
    }

    // A file that was just written is not opened, unless its extended attributes have to be read or
    // it may be a database.
    if let Some(written) = written.filter(|written| written.content.size == stat.size)
        && written.attributes.xattrs.is_empty()
        && !may_be_database(stat.size)
    {
        let flags = written.attributes.flags;
        let attributes = Attributes { flags, ..Attributes::new(&stat, Vec::new()) };
        let sparse = stat.allocated < stat.size;
        let node = Node::File(FileNode { attributes, content: written.content, sparse });
        return Ok(Some(Leaf { node, stat, settled: true, has_writer: false, is_database: false }));
    }
    let (file, attributes) = match open_to_read(batch.store(), directory, name, || root.join(path))
    {
        Err(error) if was_replaced(&error) => return Ok(None),
        file => file.map_err(failed)?,
    };
    let stat = os::fs::stat(&file, b"").map_err(failed)?;
    if stat.file_type() != FileType::RegularFile {
        return Ok(None);
    }
    let attributes =
        attributes.map_or_else(|| read_attributes(&file, &stat), Ok).map_err(failed)?;
    let is_database = is_database(&file, stat.size).map_err(failed)?;
    let sparse = stat.allocated < stat.size;
    if let Some(written) = written
        && written.content.size == stat.size
    {
        let node = Node::File(FileNode { attributes, content: written.content, sparse });
        return Ok(Some(Leaf { node, stat, settled: true, has_writer: false, is_database }));
    }
    let has_writer = os::data::has_writer(&file) == Some(true);
    let content = batch.put_file(&file, stat.size, &root.join(path))?;
    let after = os::fs::stat(&file, b"").map_err(failed)?;
    let settled = Stamp::of(&after) == Stamp::of(&stat);
    let node = Node::File(FileNode { attributes, content, sparse });
    Ok(Some(Leaf { node, stat, settled, has_writer, is_database }))
}

/// Saves one file or symlink, which is `name` in `directory`. `path` is for messages. `None` means
/// that it is no longer what `stat` says it is.
pub fn save_leaf(
    batch: &Batch,
    directory: &File,
    name: &[u8],
    path: &Path,
    stat: Stat,
) -> Result<Option<Node>> {
    Ok(read(batch, directory, name, path, Path::new(""), stat, None)?.map(|leaf| leaf.node))
}

/// A database is made of whole pages, which spares most files a read.
fn may_be_database(size: u64) -> bool {
    size > 0 && size.is_multiple_of(512)
}

/// Whether a file of this size is a SQLite database.
pub(crate) fn is_database(file: &File, size: u64) -> io::Result<bool> {
    let mut header = [0; SQLITE_HEADER.len()];
    Ok(may_be_database(size) && file.fill(&mut header, 0)? > 0 && header == *SQLITE_HEADER)
}
