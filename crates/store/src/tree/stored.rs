//! How a tree is encoded.
//!
//! Its attributes and entries come first. What those have no place for follows as a list of
//! [`Addition`]s, if there is any. A reader that does not know the list stops before it and has a
//! valid tree, and a tree that needs no list has the same id for every writer.

use retake_sandbox_core::{ContentId, Result};
use serde::{Deserialize, Serialize, Serializer};

use super::{Node, Reason, Tree, is_plain_name};
use crate::object::{damaged, decode};

#[derive(Serialize, Deserialize)]
enum Addition {
    /// The flags of the directory itself.
    OwnFlags(u32),
    /// The flags of the file at this position.
    FileFlags { position: usize, flags: u32 },
    /// The entry at this position, which is stored as [`Reason::Special`], is unreadable.
    Unreadable { position: usize },
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let additions = self.additions();
        if additions.is_empty() {
            return (&self.attributes, &self.entries).serialize(serializer);
        }
        let mut entries = self.entries.clone();
        for entry in &mut entries {
            if entry.node == Node::LeftOut(Reason::Unreadable) {
                entry.node = Node::LeftOut(Reason::Special);
            }
        }
        (&self.attributes, entries, additions).serialize(serializer)
    }
}

impl Tree {
    fn additions(&self) -> Vec<Addition> {
        let mut additions = Vec::new();
        if self.attributes.flags != 0 {
            additions.push(Addition::OwnFlags(self.attributes.flags));
        }
        for (position, entry) in self.entries.iter().enumerate() {
            match &entry.node {
                Node::File(file) if file.attributes.flags != 0 => {
                    additions.push(Addition::FileFlags { position, flags: file.attributes.flags });
                }
                Node::LeftOut(Reason::Unreadable) => {
                    additions.push(Addition::Unreadable { position });
                }
                _ => {}
            }
        }
        additions
    }

    /// `None` if it does not fit this tree.
    fn add(&mut self, addition: Addition) -> Option<()> {
        match addition {
            Addition::OwnFlags(flags) => self.attributes.flags = flags,
            Addition::FileFlags { position, flags } => {
                let Node::File(file) = &mut self.entries.get_mut(position)?.node else {
                    return None;
                };
                file.attributes.flags = flags;
            }
            Addition::Unreadable { position } => {
                let Node::LeftOut(reason) = &mut self.entries.get_mut(position)?.node else {
                    return None;
                };
                *reason = Reason::Unreadable;
            }
        }
        Some(())
    }

    /// Reads a stored tree. Its names are sorted, distinct and unable to lead out of it.
    pub(crate) fn decode(id: ContentId, bytes: &[u8]) -> Result<Self> {
        let (mut tree, rest): (Self, _) = postcard::take_from_bytes(bytes)
            .map_err(|cause| damaged(id, "is malformed").with_source(cause))?;
        let additions: Vec<Addition> = if rest.is_empty() { Vec::new() } else { decode(id, rest)? };
        let is_well_formed = additions.into_iter().all(|addition| tree.add(addition).is_some())
            && tree.entries.iter().all(|entry| is_plain_name(&entry.name))
            && tree.entries.is_sorted_by(|a, b| a.name < b.name);
        if is_well_formed { Ok(tree) } else { Err(damaged(id, "is not a valid directory")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::{encode, hash};

    #[test]
    fn additions_follow_a_tree_that_is_valid_without_them() {
        let mut plain = Tree::default();
        plain.set(b"data", Some(Node::LeftOut(Reason::Special)));
        let mut rich = Tree::default();
        rich.set(b"data", Some(Node::LeftOut(Reason::Unreadable)));
        rich.attributes.flags = 0x40;

        let plain_bytes = encode(&plain).unwrap();
        assert_eq!(plain_bytes, b"\0\0\0\0\0\0\x01\x04data\x03\x03");
        let rich_bytes = encode(&rich).unwrap();
        assert!(rich_bytes.starts_with(&plain_bytes));
        assert_eq!(Tree::decode(hash(&rich_bytes), &rich_bytes).unwrap(), rich);
    }
}
