//! What a stored `.jj` directory says: which operations were done, and what is only bookkeeping.
//!
//! Nearly every jj command first records the working copy as an operation of its own. Those
//! say nothing that the files do not, so only the other operations count as changes.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use retake_sandbox_core::{ContentId, Result};
use retake_store::{Store, tree::Node};

/// The operations in which jj catches up with git, as it does by itself in a colocated repository.
const IMPORTS: [&[u8]; 2] = [b"import git head", b"import git refs"];
/// A file that is larger is no operation.
const MAX_OPERATION_BYTES: u64 = 16 << 20;

pub(crate) const GIT_DIRECTORY: &str = "repo/store/git";
const OPERATION_HEADS: &str = "repo/op_heads/heads";

/// What a path in `.jj` is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A directory whose entries have roles of their own.
    Parent,
    /// Says where in its history the repository is. All such paths must be of the same moment.
    Position,
    /// Holds files that are named after their content.
    Store,
    /// The git directory of a repository that is not colocated.
    Git,
    /// Names settings that are kept outside. jj renews it in any copy of the repository.
    SettingsId,
    /// An ordinary file or directory.
    Plain,
}

pub(crate) fn role(inside: &Path) -> Role {
    let is_in = |directories: &[&str]| directories.iter().any(|known| inside.starts_with(known));
    if ["", "repo", "repo/store", "repo/store/extra"].iter().any(|parent| inside == *parent) {
        Role::Parent
    } else if is_in(&["working_copy", "repo/op_heads", "repo/store/extra/heads"]) {
        Role::Position
    } else if is_in(&["repo/op_store", "repo/index", "repo/store/extra"]) {
        Role::Store
    } else if is_in(&[GIT_DIRECTORY]) {
        Role::Git
    } else if is_in(&["repo/config-id", "workspace-config-id"]) {
        Role::SettingsId
    } else {
        Role::Plain
    }
}

/// The ids of the newest operations, in hexadecimal.
pub(crate) fn heads(store: &Store, jj: ContentId) -> Result<Vec<Vec<u8>>> {
    let heads = store.tree_or_empty(store.lookup(jj, OPERATION_HEADS)?.as_ref())?;
    Ok(heads.entries.iter().map(|entry| entry.name.clone()).collect())
}

/// The ids of the newest operations that someone asked for. One that cannot be read counts.
pub(crate) fn deliberate_heads(store: &Store, jj: ContentId) -> Result<BTreeSet<Vec<u8>>> {
    let operations = store.tree_or_empty(store.lookup(jj, "repo/op_store/operations")?.as_ref())?;
    let mut pending = heads(store, jj)?;
    let mut seen = HashSet::new();
    let mut found = BTreeSet::new();
    while let Some(id) = pending.pop() {
        if !seen.insert(id.clone()) {
            continue;
        }
        let parents = match operations.get(&id) {
            Some(Node::File(file)) if file.content.size <= MAX_OPERATION_BYTES => {
                parents_if_automatic(&store.read(file.content)?)
            }
            _ => None,
        };
        match parents {
            Some(parents) => pending.extend(parents),
            None => drop(found.insert(id)),
        }
    }
    Ok(found)
}

/// The parents of an operation that jj made by itself.
fn parents_if_automatic(operation: &[u8]) -> Option<Vec<Vec<u8>>> {
    const PARENT: u64 = 2;
    const METADATA: u64 = 3;
    const DESCRIPTION: u64 = 3;
    const IS_SNAPSHOT: u64 = 7;
    let mut parents = Vec::new();
    let mut is_automatic = false;
    for field in fields(operation)? {
        match field {
            Field::Bytes(PARENT, id) => {
                let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
                parents.push(digits.into_bytes());
            }
            Field::Bytes(METADATA, metadata) => {
                is_automatic = fields(metadata)?.iter().any(|field| match field {
                    Field::Number(IS_SNAPSHOT, value) => *value != 0,
                    Field::Bytes(DESCRIPTION, description) => IMPORTS.contains(description),
                    _ => false,
                });
            }
            _ => {}
        }
    }
    is_automatic.then_some(parents)
}

/// A field of a Protocol Buffers message, with its number. An operation has no other kinds.
enum Field<'a> {
    Number(u64, u64),
    Bytes(u64, &'a [u8]),
}

fn fields(mut message: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut found = Vec::new();
    while !message.is_empty() {
        // postcard writes numbers as Protocol Buffers do.
        let ((key, value), rest) = postcard::take_from_bytes::<(u64, u64)>(message).ok()?;
        message = rest;
        found.push(match key & 7 {
            0 => Field::Number(key >> 3, value),
            2 => Field::Bytes(key >> 3, message.split_off(..usize::try_from(value).ok()?)?),
            _ => return None,
        });
    }
    Some(found)
}
