//! The few words that say how a path was modified.

use retake_store::tree::{Attributes, Node};

/// What changed about a file or symlink, other than its content.
pub(super) fn of_leaf(old: &Node, new: &Node) -> Option<String> {
    match (old, new) {
        (Node::File(_), Node::Symlink { .. }) => Some("file -> symlink".into()),
        (Node::Symlink { .. }, Node::File(_)) => Some("symlink -> file".into()),
        _ => of_attributes(old.attributes()?, new.attributes()?),
    }
}

/// What changed about the attributes, if anything.
pub(super) fn of_attributes(old: &Attributes, new: &Attributes) -> Option<String> {
    let mut parts = Vec::new();
    if old.mode != new.mode {
        parts.push(format!("mode {:o} -> {:o}", old.permissions(), new.permissions()));
    }
    if !old.same_owner(new) {
        let owner = |(uid, gid): (u32, u32)| format!("{uid}:{gid}");
        parts.push(format!("owner {} -> {}", owner(old.owner), owner(new.owner)));
    }
    if old.xattrs != new.xattrs {
        parts.push("extended attributes changed".to_owned());
    }
    if parts.is_empty() { None } else { Some(parts.join(", ")) }
}
