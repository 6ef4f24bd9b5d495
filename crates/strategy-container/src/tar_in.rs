//! Reading the engine's tar streams into the store. Nothing in one is ever written to disk.

use std::{
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_tree_store::{
    Batch, Edits, MAX_DEPTH,
    tree::{Attributes, FileNode, Node, Reason, Time, Tree, Xattr},
};
use tar::EntryType;

use crate::tar_entries::{Entries, Entry};

pub(crate) const XATTR_PREFIX: &str = "SCHILY.xattr.";

/// A part of a tree, and the sets of hard links in it by their paths from the tree's root.
pub(crate) struct Part {
    pub(crate) node: Node,
    pub(crate) links: Vec<Vec<PathBuf>>,
}

/// Reads the stream of the path `top`, and leaves out all at and below the paths in `skipped`.
pub(crate) fn read(
    batch: &Batch,
    stream: &mut dyn Read,
    top: &Path,
    skipped: &[PathBuf],
) -> Result<Part> {
    let source = Path::new("/").join(top);
    let mut entries = Entries::new(stream);
    // The directories that are still being filled. The first is the one that holds `top`.
    let mut open = vec![(
        top.parent().unwrap_or(top).to_owned(),
        Tree { attributes: root_attributes(), entries: Vec::new() },
    )];
    let mut links = Vec::new();
    while let Some(entry) = entries.next_entry().context("read", &source)? {
        let path = inside(top, &entry.path())?;
        if path == Path::new("")
            || skipped.iter().any(|skipped| {
                skipped != top && skipped.starts_with(top) && path.starts_with(skipped)
            })
        {
            continue;
        }
        close_until(batch, &mut open, path.parent().unwrap_or(&path))?;
        let attributes = attributes_of(&entry).context("read", &source)?;
        let node = match entry.header.entry_type() {
            EntryType::Directory if open.len() > MAX_DEPTH => return Err(malformed(&path)),
            EntryType::Directory => {
                open.push((path, Tree { attributes, entries: Vec::new() }));
                continue;
            }
            EntryType::Regular => {
                let size = entry.size().context("read", &source)?;
                let content = batch.put_stream(&mut entries, size, &source)?;
                if content.size != size {
                    return Err(Error::io("read", &source, io::ErrorKind::UnexpectedEof));
                }
                Node::File(FileNode { attributes, content, sparse: false })
            }
            EntryType::Symlink => Node::Symlink { attributes, target: entry.link_target() },
            EntryType::Link => {
                links.push((inside(top, &entry.link_target())?, path));
                continue;
            }
            _ => Node::LeftOut(Reason::Special),
        };
        add(&mut open, &path, node);
    }
    io::copy(stream, &mut io::sink()).context("read", &source)?;
    let above = open[0].0.clone();
    close_until(batch, &mut open, &above)?;
    let root = batch.put_tree(&open[0].1)?;
    resolve_links(batch, root, top, links)
}

/// Gives each later name of a file the node of its first.
fn resolve_links(
    batch: &Batch,
    root: retake_sandbox_core::ContentId,
    top: &Path,
    mut links: Vec<(PathBuf, PathBuf)>,
) -> Result<Part> {
    batch.commit()?;
    let within =
        |path: &Path| path.strip_prefix(top.parent().unwrap_or(top)).unwrap_or(path).to_owned();
    let mut edits = Edits::new();
    for (first, later) in &links {
        edits.insert(
            within(later),
            Some(
                batch
                    .store()
                    .lookup(root, within(first))?
                    .filter(|node| node.as_directory().is_none())
                    .ok_or_else(|| malformed(later))?,
            ),
        );
    }
    let root = if edits.is_empty() { root } else { batch.edit(root, &edits)? };
    links.retain(|(_, later)| {
        edits[&within(later)].as_ref().is_some_and(|node| node.as_file().is_some())
    });
    links.sort();
    let sets = links
        .chunk_by(|a, b| a.0 == b.0)
        .map(|set| set.iter().map(|link| link.1.clone()).chain([set[0].0.clone()]).collect());
    Ok(Part {
        node: batch.store().lookup(root, within(top))?.ok_or_else(|| malformed(top))?,
        links: sets.collect(),
    })
}

/// The attributes of the stream's first entry, which is all that is read.
pub(crate) fn first_attributes(stream: &mut dyn Read, path: &Path) -> Result<Attributes> {
    let first = Entries::new(stream).next_entry().context("read", path)?;
    attributes_of(&first.ok_or_else(|| malformed(path))?).context("read", path)
}

/// The engine does not tell those of a container's root.
pub(crate) fn root_attributes() -> Attributes {
    Attributes { mode: 0o755 | Attributes::REMOTE, ..Attributes::default() }
}

fn close_until(batch: &Batch, open: &mut Vec<(PathBuf, Tree)>, directory: &Path) -> Result<()> {
    while open.last().is_some_and(|(path, _)| path != directory) {
        let (path, tree) =
            open.pop().filter(|_| !open.is_empty()).ok_or_else(|| malformed(directory))?;
        add(open, &path, Node::Directory(batch.put_tree(&tree)?));
    }
    Ok(())
}

fn add(open: &mut [(PathBuf, Tree)], path: &Path, node: Node) {
    if let Some(((_, tree), name)) = open.last_mut().zip(path.file_name()) {
        tree.set(name.as_bytes(), Some(node));
    }
}

/// The path from the tree's root of a name in the stream of `top`.
fn inside(top: &Path, name: &[u8]) -> Result<PathBuf> {
    let name = Path::new(std::ffi::OsStr::from_bytes(name));
    let parts =
        name.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir));
    let path: PathBuf = top.parent().unwrap_or(top).components().chain(parts).collect();
    let is_plain = path.iter().all(|part| retake_tree_store::tree::is_plain_name(part.as_bytes()));
    if is_plain && path.starts_with(top) { Ok(path) } else { Err(malformed(name)) }
}

fn attributes_of(entry: &Entry) -> io::Result<Attributes> {
    let header = &entry.header;
    let mut attributes = Attributes {
        mode: header.mode()? & 0o7777 | Attributes::REMOTE,
        owner: entry.owner()?,
        mtime: Time { seconds: header.mtime().unwrap_or(0) as i64, nanos: 0 },
        ..Attributes::default()
    };
    for record in &entry.records {
        if let Some(name) = record.key.strip_prefix(XATTR_PREFIX.as_bytes()) {
            attributes.xattrs.push(Xattr { name: name.to_vec(), value: record.value.clone() });
        }
    }
    attributes.xattrs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(attributes)
}

fn malformed(path: &Path) -> Error {
    Error::new(ErrorKind::Io, format!("Docker sent a malformed archive, at {}", text::path(path)))
}

/// Takes the bytes for the stream of `/var/data`, and panics at a wrong result. Its headers are
/// given right checksums first.
#[cfg(feature = "testing")]
#[allow(clippy::unwrap_used)]
pub fn fuzz(bytes: &[u8]) {
    let mut bytes = bytes.to_vec();
    for block in
        bytes.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar"))
    {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    retake_tree_store::fuzz::with_store(|store, _| {
        let (batch, top) = (store.batch().unwrap(), Path::new("var/data"));
        let Ok(Part { node, links }) = read(&batch, &mut bytes.as_slice(), top, &[]) else {
            return;
        };
        assert!(
            links
                .iter()
                .flatten()
                .all(|path| path.starts_with(top) && !path.iter().any(|part| part == ".."))
        );
        // Reading a tree back checks its names.
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            pending.extend(
                store
                    .tree_or_empty(Some(&node))
                    .unwrap()
                    .entries
                    .iter()
                    .map(|entry| entry.node.clone()),
            );
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_what_was_asked_for() {
        let top = Path::new("var/data");
        assert_eq!(inside(top, b"./data/a/").unwrap(), Path::new("var/data/a"));
        for name in [&b"data/../../etc"[..], b"other", b"data/a\0b"] {
            assert!(inside(top, name).is_err());
        }
    }
}
