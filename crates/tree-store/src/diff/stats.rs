//! Counting the lines that changed, and finding the files that were renamed.

use std::{collections::HashMap, path::PathBuf};

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Store,
    tree::{Content, Node},
};

use crate::lines;

/// As in git, a file is renamed if at least this many percent of it are the same.
const MIN_SIMILARITY: u8 = 50;
/// Files that are not exactly alike are compared only if there are at most this many pairs.
const MAX_PAIRS: usize = 250_000;
/// Nor are they compared if they take more bytes than this together.
const MAX_COMPARED_BYTES: u64 = 64 << 20;

/// How many lines of a file were added and deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineCounts {
    /// Lines that only the later version has.
    pub added: u64,
    /// Lines that only the earlier version has.
    pub deleted: u64,
}

/// The two versions of a file. `None` means that there is none.
pub type FileVersions = (Option<Node>, Option<Node>);

/// The counts for each of `files`. Binary content, and whatever is no file, has none.
pub fn count_lines(store: &Store, files: &[FileVersions]) -> Result<Vec<Option<LineCounts>>> {
    let text = |node: &Option<Node>| match node.as_ref().and_then(Node::as_file) {
        Some(file) => lines::read_text(store, file.content),
        None => Ok(Some(Vec::new())),
    };
    let count = |(old, new): &FileVersions| {
        if [old, new].iter().all(|node| node.as_ref().and_then(Node::as_file).is_none()) {
            return Ok(None);
        }
        let (Some(old), Some(new)) = (text(old)?, text(new)?) else { return Ok(None) };
        let mut counts = LineCounts::default();
        for edit in lines::edits(&old, &new) {
            counts.added += edit.new.len() as u64;
            counts.deleted += edit.old.len() as u64;
        }
        Ok(Some(counts))
    };
    files.par_iter().map(count).collect()
}

/// What differs between two versions of a file, other than its content.
pub fn describe_change(old: &Node, new: &Node) -> Option<String> {
    super::detail::of_leaf(old, new)
}

/// A file that only one of two trees has.
pub struct LoneFile {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds.
    pub content: Content,
}

/// A deleted file and the added one that it became, each by its position in its list.
pub struct Renamed {
    /// Its position among the deleted.
    pub deleted: usize,
    /// Its position among the added.
    pub added: usize,
}

/// Pairs `deleted` files with `added` ones that have the same content, or most of it.
pub fn find_renames(
    store: &Store,
    deleted: &[LoneFile],
    added: &[LoneFile],
) -> Result<Vec<Renamed>> {
    let mut pairing = Pairing {
        is_deleted_free: deleted.iter().map(|file| file.content.size > 0).collect(),
        is_added_free: added.iter().map(|file| file.content.size > 0).collect(),
        renames: Vec::new(),
    };
    // Of several copies of one content, those that keep their name are paired first.
    pairing.pair_by(deleted, added, |file| (file.content.id, file.path.file_name()));
    pairing.pair_by(deleted, added, |file| (file.content.id, None));
    pairing.pair_similar(store, deleted, added)?;
    Ok(pairing.renames)
}

struct Pairing {
    is_deleted_free: Vec<bool>,
    is_added_free: Vec<bool>,
    renames: Vec<Renamed>,
}

/// A text file's size, and for each of its distinct lines the bytes that all its copies take.
struct Lines {
    position: usize,
    size: usize,
    bytes_by_line: HashMap<blake3::Hash, usize>,
}

impl Lines {
    /// In percent of the larger file.
    fn similarity(&self, other: &Self) -> u8 {
        let (smaller, larger) = (self.size.min(other.size), self.size.max(other.size));
        if smaller * 100 < larger * usize::from(MIN_SIMILARITY) {
            return 0;
        }
        let shared = self.bytes_by_line.iter().map(|(line, bytes)| {
            other.bytes_by_line.get(line).map_or(0, |others| *others.min(bytes))
        });
        (shared.sum::<usize>() * 100 / larger) as u8
    }
}

impl Pairing {
    fn pair(&mut self, deleted: usize, added: usize) {
        if self.is_deleted_free[deleted] && self.is_added_free[added] {
            self.is_deleted_free[deleted] = false;
            self.is_added_free[added] = false;
            self.renames.push(Renamed { deleted, added });
        }
    }

    fn pair_by(
        &mut self,
        deleted: &[LoneFile],
        added: &[LoneFile],
        key: fn(&LoneFile) -> (ContentId, Option<&std::ffi::OsStr>),
    ) {
        let mut candidates: HashMap<_, Vec<usize>> = HashMap::new();
        for position in free(&self.is_deleted_free).into_iter().rev() {
            candidates.entry(key(&deleted[position])).or_default().push(position);
        }
        for position in free(&self.is_added_free) {
            if let Some(source) = candidates.get_mut(&key(&added[position])).and_then(Vec::pop) {
                self.pair(source, position);
            }
        }
    }

    fn pair_similar(
        &mut self,
        store: &Store,
        deleted: &[LoneFile],
        added: &[LoneFile],
    ) -> Result<()> {
        let (sources, targets) = (free(&self.is_deleted_free), free(&self.is_added_free));
        let size = |files: &[LoneFile], positions: &[usize]| -> u64 {
            positions.iter().map(|position| files[*position].content.size).sum()
        };
        if !(1..=MAX_PAIRS).contains(&(sources.len() * targets.len()))
            || size(deleted, &sources) + size(added, &targets) > MAX_COMPARED_BYTES
        {
            return Ok(());
        }
        let targets = read_lines(store, added, &targets)?;
        let mut similar = Vec::new();
        for source in read_lines(store, deleted, &sources)? {
            for target in &targets {
                let similarity = source.similarity(target);
                if similarity >= MIN_SIMILARITY {
                    similar.push((std::cmp::Reverse(similarity), source.position, target.position));
                }
            }
        }
        similar.sort();
        for (_, source, target) in similar {
            self.pair(source, target);
        }
        Ok(())
    }
}

fn free(is_free: &[bool]) -> Vec<usize> {
    (0..is_free.len()).filter(|position| is_free[*position]).collect()
}

/// The lines of those of `files` at `positions` that are text.
fn read_lines(store: &Store, files: &[LoneFile], positions: &[usize]) -> Result<Vec<Lines>> {
    let mut read = Vec::new();
    for &position in positions {
        let Some(text) = lines::read_text(store, files[position].content)? else { continue };
        let mut bytes_by_line = HashMap::new();
        for line in lines::split(&text) {
            *bytes_by_line.entry(blake3::hash(line)).or_default() += line.len();
        }
        read.push(Lines { position, size: text.len(), bytes_by_line });
    }
    Ok(read)
}
