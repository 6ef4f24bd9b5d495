//! Entry points for fuzzers. Each panics at a wrong result.
#![allow(clippy::unwrap_used)]

use std::{fs, io::Read, path::Path, sync::Arc};

use retake_os as os;
use retake_sandbox_core::{ContentId, Prefer};
use retake_store::{
    ContentReader, Graph, Reach, Snapshot, Store,
    object::hash,
    remove_tree,
    tree::{Content, Node, Tree},
};

use crate::{Differ, merge_text, populate, scan::cache::StatCache, unified};

/// Calls `work` with an empty store, and a directory beside it. Both are in memory if they can be.
pub fn with_store(work: impl FnOnce(&Arc<Store>, &Path)) {
    let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let place = directory.path().join("place");
    fs::create_dir(&place).unwrap();
    work(&Store::open(&directory.path().join("home"), Default::default()).unwrap(), &place);
    remove_tree(&place).unwrap();
}

/// Decodes the bytes as each kind of stored value. If they are a tree, its entries are pointed at
/// objects that exist, and writing it out must touch nothing outside its root.
pub fn stored(bytes: &[u8]) {
    StatCache::parse(bytes.to_vec()).map(|cache| cache.listing(Path::new("")).is_some());
    let Ok(mut tree) = postcard::from_bytes::<Tree>(bytes) else { return };
    with_store(|store, place| {
        let batch = store.batch().unwrap();
        let content = batch.put_bytes(b"content").unwrap();
        let raw = batch.put(bytes).unwrap();
        let mut below: ContentId = batch.put_tree(&Tree::default()).unwrap();
        let mut names = Vec::new();
        for _ in 0..2 {
            for entry in &mut tree.entries {
                match &mut entry.node {
                    Node::Directory(id) => *id = below,
                    Node::File(file) => file.content = content,
                    Node::Symlink { target, .. } if target.starts_with(b"/") => {
                        *target = b"..".to_vec()
                    }
                    _ => {}
                }
                names.push(os::fs::join(
                    names.first().map_or(Path::new(""), std::path::PathBuf::as_path),
                    &entry.name,
                ));
            }
            below = batch.put_tree(&tree).unwrap();
        }
        let id =
            Snapshot { root: below, links: retake_store::Links::new([names]) }.put(&batch).unwrap();
        batch.commit().unwrap();

        let list = Content { size: 100, id: raw, chunked: true };
        let mut read = Vec::new();
        let is_read = ContentReader::new(store, list).take(1000).read_to_end(&mut read).is_ok();
        assert!(store.read(list).is_err() || (is_read && read.len() == 100));
        let mut graph = Graph::load(store).unwrap();
        let root = place.join("root");
        for id in [id, hash(bytes)] {
            graph.mark(store, &mut Reach::default(), id).unwrap();
            let Ok(snapshot) = Snapshot::load(store, id) else { continue };
            fs::create_dir(&root).unwrap();
            if populate(store, &snapshot, &root, None).is_ok() {
                assert!(graph.damage(store, id).unwrap().is_none());
                assert!(
                    Differ::plain(store)
                        .snapshots(&snapshot, &snapshot)
                        .unwrap()
                        .changes
                        .is_empty()
                );
            }
            assert_eq!(fs::read_dir(place).unwrap().count(), 1);
            remove_tree(&root).unwrap();
        }
    });
}

/// Splits the bytes at `|` into three texts, and checks their diffs and merges.
pub fn lines(bytes: &[u8]) {
    let mut texts = bytes.splitn(3, |byte| *byte == b'|');
    let [base, ours, theirs] = [(); 3].map(|()| texts.next().unwrap_or_default());
    assert_eq!(unified(base, ours).is_empty(), base == ours);
    assert_eq!(merge_text(base, ours, base, None).unwrap(), ours);
    assert_eq!(merge_text(base, theirs, theirs, None).unwrap(), theirs);
    let merged = merge_text(base, ours, theirs, None);
    assert_eq!(merged, merge_text(base, theirs, ours, None));
    let settled = merge_text(base, ours, theirs, Some(Prefer::Sandbox)).unwrap();
    assert!(merged.is_none_or(|merged| merged == settled));
}
