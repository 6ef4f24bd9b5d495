//! Reading the engine's tar streams into the store. Nothing in one is ever written to disk.

use std::{
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Result, text};
use retake_store::{
    Batch, Edits, MAX_DEPTH,
    tree::{Attributes, FileNode, Node, Reason, Time, Tree, Xattr},
};
use tar::EntryType;

use super::entries::{Entries, Entry, XATTR_PREFIX};
use crate::trees::{Subtree, root_attributes};

/// A directory whose entries are still being read.
struct OpenDirectory {
    path: PathBuf,
    tree: Tree,
}

/// A later name of a file that came earlier in the stream.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HardLink {
    first: PathBuf,
    later: PathBuf,
}

/// Reads the stream of the path `top`, and leaves out all at and below the paths in `skipped`.
pub(crate) fn read(
    batch: &Batch,
    stream: &mut dyn Read,
    top: &Path,
    skipped: &[PathBuf],
) -> Result<Subtree> {
    let source = Path::new("/").join(top);
    let mut entries = Entries::new(stream);
    let parent = top.parent().unwrap_or(top);
    // The directories that are still being filled, from the one that holds `top` down.
    let mut open = vec![OpenDirectory {
        path: parent.to_owned(),
        tree: Tree { attributes: root_attributes(), entries: Vec::new() },
    }];
    let mut links = Vec::new();
    while let Some(entry) = entries.next_entry().context("read", &source)? {
        let path = entry_path(top, &entry.path())?;
        if path == Path::new("") || is_skipped(&path, top, skipped) {
            continue;
        }
        close_until(batch, &mut open, path.parent().unwrap_or(&path))?;
        let attributes = attributes_of(&entry).context("read", &source)?;
        let node = match entry.header.entry_type() {
            EntryType::Directory if open.len() > MAX_DEPTH => return Err(malformed(&path)),
            EntryType::Directory => {
                open.push(OpenDirectory { path, tree: Tree { attributes, entries: Vec::new() } });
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
                links.push(HardLink { first: entry_path(top, &entry.link_target())?, later: path });
                continue;
            }
            _ => Node::LeftOut(Reason::Special),
        };
        add(&mut open, &path, node);
    }
    io::copy(stream, &mut io::sink()).context("read", &source)?;
    close_until(batch, &mut open, parent)?;
    let root = batch.put_tree(&open[0].tree)?;
    resolve_links(batch, root, top, links)
}

/// Only a skipped path below `top` counts, since `top` itself was asked for.
fn is_skipped(path: &Path, top: &Path, skipped: &[PathBuf]) -> bool {
    skipped
        .iter()
        .any(|skipped| skipped != top && skipped.starts_with(top) && path.starts_with(skipped))
}

/// Gives each later name of a file the node of its first. `root` is the directory that holds `top`.
fn resolve_links(
    batch: &Batch,
    root: ContentId,
    top: &Path,
    mut links: Vec<HardLink>,
) -> Result<Subtree> {
    batch.commit()?;
    let within =
        |path: &Path| path.strip_prefix(top.parent().unwrap_or(top)).unwrap_or(path).to_owned();
    let mut edits = Edits::new();
    for HardLink { first, later } in &links {
        let node = batch.store().lookup(root, within(first))?;
        if matches!(node, None | Some(Node::Directory(_))) {
            return Err(malformed(later));
        }
        edits.insert(within(later), node);
    }
    let root = if edits.is_empty() { root } else { batch.edit(root, &edits)? };
    // Only regular files are kept as links. Any other node is just repeated.
    links.retain(|link| matches!(edits[&within(&link.later)], Some(Node::File(_))));
    links.sort();
    let mut sets = Vec::new();
    for same_file in links.chunk_by(|a, b| a.first == b.first) {
        let mut names: Vec<PathBuf> = same_file.iter().map(|link| link.later.clone()).collect();
        names.push(same_file[0].first.clone());
        sets.push(names);
    }
    let node = batch.store().lookup(root, within(top))?.ok_or_else(|| malformed(top))?;
    Ok(Subtree { node, links: sets })
}

/// The attributes of the stream's first entry, which is all that is read.
pub(crate) fn first_attributes(stream: &mut dyn Read, path: &Path) -> Result<Attributes> {
    let first = Entries::new(stream).next_entry().context("read", path)?;
    attributes_of(&first.ok_or_else(|| malformed(path))?).context("read", path)
}

/// Stores the open directories below `directory`, which must itself be open.
fn close_until(batch: &Batch, open: &mut Vec<OpenDirectory>, directory: &Path) -> Result<()> {
    while let Some(closed) = open.pop_if(|innermost| innermost.path != directory) {
        if open.is_empty() {
            return Err(malformed(directory));
        }
        add(open, &closed.path, Node::Directory(batch.put_tree(&closed.tree)?));
    }
    Ok(())
}

/// Adds an entry to the innermost open directory.
fn add(open: &mut [OpenDirectory], path: &Path, node: Node) {
    if let Some(directory) = open.last_mut()
        && let Some(name) = path.file_name()
    {
        directory.tree.set(name.as_bytes(), Some(node));
    }
}

/// The path from the tree's root of a name in the stream of `top`.
fn entry_path(top: &Path, name: &[u8]) -> Result<PathBuf> {
    let name = Path::new(std::ffi::OsStr::from_bytes(name));
    let parts =
        name.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir));
    let path: PathBuf = top.parent().unwrap_or(top).components().chain(parts).collect();
    let is_plain = path.iter().all(|part| retake_store::tree::is_plain_name(part.as_bytes()));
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

/// Reads `bytes` as the stream of `/var/data`, and panics at a wrong result. Its headers are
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
        let batch = store.batch().unwrap();
        let top = Path::new("var/data");
        let Ok(Subtree { node, links }) = read(&batch, &mut bytes.as_slice(), top, &[]) else {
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
        assert_eq!(entry_path(top, b"./data/a/").unwrap(), Path::new("var/data/a"));
        for name in [&b"data/../../etc"[..], b"other", b"data/a\0b"] {
            assert!(entry_path(top, name).is_err());
        }
    }

    #[test]
    fn names_in_the_stream_of_a_whole_container_start_at_its_root() {
        assert_eq!(entry_path(Path::new(""), b"/etc/passwd").unwrap(), Path::new("etc/passwd"));
        assert_eq!(entry_path(Path::new(""), b"./").unwrap(), Path::new(""));
    }

    #[test]
    fn a_mount_is_skipped_unless_it_was_asked_for() {
        let mounts = [PathBuf::from("var"), PathBuf::from("var/data")];
        assert!(is_skipped("var/data/a".as_ref(), "var".as_ref(), &mounts));
        assert!(!is_skipped("var/database".as_ref(), "var".as_ref(), &mounts));
        assert!(!is_skipped("var/data/a".as_ref(), "var/data".as_ref(), &mounts));
    }
}
