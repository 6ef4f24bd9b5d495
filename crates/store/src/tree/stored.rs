//! How a tree is encoded.
//!
//! Its attributes and entries come first. What those have no place for follows as a list of
//! [`Addition`]s, if there is any. A reader that does not know the list stops before it and has a
//! valid tree, and a tree that needs no list has the same id for every writer.

use retake_sandbox_core::{ContentId, Result};
use serde::{Deserialize, Serialize};

use super::{Attributes, Node, Reason, Tree, is_plain_name};
use crate::object::{damaged, decode, encode, encode_onto};

#[derive(Serialize, Deserialize)]
pub(super) enum Addition {
    /// The flags of the directory itself.
    OwnFlags(u32),
    /// The flags of the file at this position.
    FileFlags { position: usize, flags: u32 },
    /// The entry at this position, which is stored as [`Reason::Special`], is unreadable.
    Unreadable { position: usize },
}

impl Addition {
    /// The list that the bytes after the entries of the tree `id` hold.
    pub(super) fn list(id: ContentId, rest: &[u8]) -> Result<Vec<Self>> {
        if rest.is_empty() { Ok(Vec::new()) } else { decode(id, rest) }
    }

    /// Adds this to the node that it is about. `None` if it does not fit that.
    pub(super) fn add_to(&self, node: &mut Node) -> Option<()> {
        match (self, node) {
            (Self::FileFlags { flags, .. }, Node::File(file)) => file.attributes.flags = *flags,
            (Self::Unreadable { .. }, Node::LeftOut(reason)) => *reason = Reason::Unreadable,
            _ => return None,
        }
        Some(())
    }
}

/// Encodes a tree entry by entry, so that a wide one need never be in memory as a [`Tree`].
#[derive(Default)]
pub struct TreeEncoder {
    bytes: Vec<u8>,
    count: usize,
    additions: Vec<Addition>,
}

impl TreeEncoder {
    /// Adds the entry that is next by name.
    pub fn push(&mut self, name: &[u8], mut node: &Node) -> Result<()> {
        let position = self.count;
        match node {
            Node::File(file) if file.attributes.flags != 0 => {
                self.additions.push(Addition::FileFlags { position, flags: file.attributes.flags });
            }
            Node::LeftOut(Reason::Unreadable) => {
                self.additions.push(Addition::Unreadable { position });
                node = &Node::LeftOut(Reason::Special);
            }
            _ => {}
        }
        self.count += 1;
        encode_onto(&mut self.bytes, &(serde_bytes::Bytes::new(name), node))
    }

    /// The stored bytes of a directory with these attributes and the entries so far.
    pub fn finish(mut self, attributes: &Attributes) -> Result<Vec<u8>> {
        self.bytes.splice(..0, encode(&(attributes, self.count))?);
        if attributes.flags != 0 {
            self.additions.insert(0, Addition::OwnFlags(attributes.flags));
        }
        if !self.additions.is_empty() {
            encode_onto(&mut self.bytes, &self.additions)?;
        }
        Ok(self.bytes)
    }
}

impl Tree {
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let mut encoder = TreeEncoder::default();
        for entry in &self.entries {
            encoder.push(&entry.name, &entry.node)?;
        }
        encoder.finish(&self.attributes)
    }

    /// `None` if it does not fit this tree.
    fn add(&mut self, addition: Addition) -> Option<()> {
        match addition {
            Addition::OwnFlags(flags) => self.attributes.flags = flags,
            Addition::FileFlags { position, .. } | Addition::Unreadable { position } => {
                addition.add_to(&mut self.entries.get_mut(position)?.node)?;
            }
        }
        Some(())
    }

    /// Reads a stored tree. Its names are sorted, distinct and unable to lead out of it.
    pub(crate) fn decode(id: ContentId, bytes: &[u8]) -> Result<Self> {
        let (mut tree, rest): (Self, _) = postcard::take_from_bytes(bytes)
            .map_err(|cause| damaged(id, "is malformed").with_source(cause))?;
        let is_well_formed = Addition::list(id, rest)?.into_iter().all(|it| tree.add(it).is_some())
            && tree.entries.iter().all(|entry| is_plain_name(&entry.name))
            && tree.entries.is_sorted_by(|a, b| a.name < b.name);
        if is_well_formed { Ok(tree) } else { Err(damaged(id, "is not a valid directory")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::hash;

    #[test]
    fn additions_follow_a_tree_that_is_valid_without_them() {
        let mut plain = Tree::default();
        plain.set(b"data", Some(Node::LeftOut(Reason::Special)));
        let mut rich = Tree::default();
        rich.set(b"data", Some(Node::LeftOut(Reason::Unreadable)));
        rich.attributes.flags = 0x40;

        let plain_bytes = plain.encode().unwrap();
        assert_eq!(plain_bytes, b"\0\0\0\0\0\0\x01\x04data\x03\x03");
        let rich_bytes = rich.encode().unwrap();
        assert!(rich_bytes.starts_with(&plain_bytes));
        assert_eq!(Tree::decode(hash(&rich_bytes), &rich_bytes).unwrap(), rich);
    }
}
