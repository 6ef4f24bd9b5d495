//! A tree with very many entries, kept as its stored bytes. Those take a third of the memory.

use std::{collections::BTreeMap, ops::Range};

use retake_sandbox_core::{ContentId, Result};
use serde::Deserialize;

use super::{Attributes, Node, is_plain_name, stored::Addition};
use crate::object::{damaged, decode};

pub(crate) struct WideTree {
    id: ContentId,
    bytes: Vec<u8>,
    pub(super) attributes: Attributes,
    /// Where each entry's name is in `bytes`. Its node follows.
    names: Vec<Range<u32>>,
    /// By the position of the entry that they are about.
    additions: BTreeMap<usize, Addition>,
}

impl WideTree {
    /// A tree with more entries than this is wide.
    pub(crate) const THRESHOLD: usize = 10_000;

    /// Whether the stored tree in `bytes` is wide.
    pub(crate) fn is_wide(id: ContentId, bytes: &[u8]) -> Result<bool> {
        let (_, count): (Attributes, usize) = take(id, &mut &*bytes)?;
        Ok(count > Self::THRESHOLD)
    }

    /// Accepts the same trees as [`Tree::decode`](super::Tree::decode).
    pub(crate) fn parse(id: ContentId, bytes: Vec<u8>) -> Result<Self> {
        let invalid = || damaged(id, "is not a valid directory");
        let mut rest = bytes.as_slice();
        let (attributes, count): (Attributes, usize) = take(id, &mut rest)?;
        let mut names = Vec::new();
        let mut previous: &[u8] = b"";
        for _ in 0..count {
            let name: &[u8] = take(id, &mut rest)?;
            if name <= previous || !is_plain_name(name) {
                return Err(invalid());
            }
            let end = u32::try_from(bytes.len() - rest.len()).map_err(|_| invalid())?;
            names.push(end - name.len() as u32..end);
            take::<Node>(id, &mut rest)?;
            previous = name;
        }
        let additions = Addition::list(id, rest)?;
        let mut tree = Self { id, bytes, attributes, names, additions: BTreeMap::new() };
        for addition in additions {
            match addition {
                Addition::OwnFlags(flags) => tree.attributes.flags = flags,
                Addition::FileFlags { position, .. } | Addition::Unreadable { position } => {
                    if position >= count || addition.add_to(&mut tree.node(position)?).is_none() {
                        return Err(invalid());
                    }
                    tree.additions.insert(position, addition);
                }
            }
        }
        Ok(tree)
    }

    pub(super) fn len(&self) -> usize {
        self.names.len()
    }

    pub(super) fn position(&self, name: &[u8]) -> Option<usize> {
        self.names.binary_search_by(|known| self.slice(known).cmp(name)).ok()
    }

    pub(super) fn name(&self, position: usize) -> &[u8] {
        self.slice(&self.names[position])
    }

    pub(super) fn node(&self, position: usize) -> Result<Node> {
        let mut node = decode(self.id, self.node_bytes(position))?;
        if let Some(addition) = self.additions.get(&position) {
            addition.add_to(&mut node);
        }
        Ok(node)
    }

    /// Whether a node is certain to be the same as one of `other`, by its bytes alone.
    pub(super) fn has_same_bytes(&self, ours: usize, other: &Self, theirs: usize) -> bool {
        self.node_bytes(ours) == other.node_bytes(theirs)
            && !self.additions.contains_key(&ours)
            && !other.additions.contains_key(&theirs)
    }

    /// Those of a node, and what follows it up to the next name.
    fn node_bytes(&self, position: usize) -> &[u8] {
        let end = self.names.get(position + 1).map_or(self.bytes.len(), |it| it.start as usize);
        &self.bytes[self.names[position].end as usize..end]
    }

    fn slice(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }
}

/// Decodes a value from the start of `bytes`, and moves them past it.
fn take<'a, T: Deserialize<'a>>(id: ContentId, bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes)
        .map_err(|cause| damaged(id, "is malformed").with_source(cause))?;
    *bytes = rest;
    Ok(value)
}
