//! File trees as immutable values.
//!
//! These types are the stored format, encoded with postcard: the order of their fields
//! and variants must not change.

mod stored;
mod view;
mod wide;

use std::fmt;

pub use retake_os::{clock::Time, xattr::Xattr};
use retake_os::{fs::Stat, user};
use retake_sandbox_core::ContentId;
use serde::{Deserialize, Serialize};
pub use stored::TreeEncoder;
pub use view::{Differing, TreeView};
pub(crate) use wide::WideTree;

/// Everything about an entry but its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// The permission bits, and perhaps [`Attributes::REMOTE`].
    pub mode: u32,
    /// The user and group ids.
    pub owner: (u32, u32),
    /// The modification time, which alone never counts as a change.
    pub mtime: Time,
    /// The extended attributes, sorted by name.
    pub xattrs: Vec<Xattr>,
    /// The flags that `chattr` sets, which alone never count as a change. A tree stores them
    /// after its entries.
    #[serde(skip)]
    pub flags: u32,
}

impl Attributes {
    /// Marks the mode of an entry that is written by a server, which can set any owner.
    pub const REMOTE: u32 = 1 << 20;

    /// The permission bits alone.
    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    /// The attributes of an entry on disk.
    pub fn new(stat: &Stat, xattrs: Vec<Xattr>) -> Self {
        let owner = (stat.uid, stat.gid);
        Self { mode: stat.mode & 0o7777, owner, mtime: stat.mtime, xattrs, flags: 0 }
    }

    /// Whether the two are the same in all that counts as a change.
    pub fn matches(&self, other: &Self) -> bool {
        self.mode == other.mode && self.xattrs == other.xattrs && self.same_owner(other)
    }

    /// Owners count only where this process could set both. Otherwise a copy of someone
    /// else's file would differ from it forever.
    pub fn same_owner(&self, other: &Self) -> bool {
        let settable = |(uid, gid)| self.mode & Self::REMOTE != 0 || user::may_own(uid, gid);
        self.owner == other.owner || !settable(self.owner) || !settable(other.owner)
    }
}

/// A file's bytes in the store. Equal bytes give an equal value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// The length in bytes.
    pub size: u64,
    /// The object that holds the bytes or, if `chunked`, lists their pieces.
    pub id: ContentId,
    /// Whether the file is stored in pieces.
    pub chunked: bool,
}

/// A regular file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileNode {
    /// Its attributes.
    pub attributes: Attributes,
    /// Its bytes.
    pub content: Content,
    /// Whether its runs of zeros were holes.
    pub sparse: bool,
}

/// Why an entry that exists is not covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// An `exclude` pattern matches it.
    Excluded,
    /// It is a directory with a valid `CACHEDIR.TAG`.
    Cache,
    /// Something is mounted on it.
    Mount,
    /// It is a socket, a FIFO or a device.
    Special,
    /// It holds retake's own state.
    State,
    /// Another sandbox of the plan looks after it.
    Ceded,
    /// This user may not read it.
    Unreadable,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Excluded => "excluded",
            Self::Cache => "a cache directory",
            Self::Mount => "another mount",
            Self::Special => "a socket, FIFO or device",
            Self::State => "retake's own state",
            Self::Ceded => "a resource of its own",
            Self::Unreadable => "unreadable",
        })
    }
}

/// What a name in a directory stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    /// A regular file.
    File(FileNode),
    /// A directory: the id of its [`Tree`].
    Directory(ContentId),
    /// A symbolic link.
    Symlink {
        /// Its owner and time.
        attributes: Attributes,
        /// What it points to.
        #[serde(with = "serde_bytes")]
        target: Vec<u8>,
    },
    /// Something that was there and was not saved. Recording it keeps "left out" from
    /// ever being read as "absent".
    LeftOut(Reason),
}

impl Node {
    /// Whether the two are the same but for times. Directories are compared by id.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(a), Self::File(b)) => {
                a.content == b.content && a.attributes.matches(&b.attributes)
            }
            (
                Self::Symlink { attributes: a, target: a_target },
                Self::Symlink { attributes: b, target: b_target },
            ) => a_target == b_target && a.same_owner(b),
            _ => self == other,
        }
    }

    /// The id of its tree, if it is a directory.
    pub fn as_directory(&self) -> Option<ContentId> {
        match self {
            Self::Directory(id) => Some(*id),
            _ => None,
        }
    }

    /// The file, if it is one.
    pub fn as_file(&self) -> Option<&FileNode> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }

    /// Its attributes, if it is a file or a symlink.
    pub fn attributes(&self) -> Option<&Attributes> {
        match self {
            Self::File(FileNode { attributes, .. }) | Self::Symlink { attributes, .. } => {
                Some(attributes)
            }
            Self::Directory(_) | Self::LeftOut(_) => None,
        }
    }
}

/// [`Node::matches`], where either may be absent.
pub fn nodes_match(a: Option<&Node>, b: Option<&Node>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.matches(b),
        (a, b) => a.is_none() && b.is_none(),
    }
}

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The name, as bytes.
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
    /// What it stands for.
    pub node: Node,
}

/// One directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Tree {
    /// The directory's own attributes.
    pub attributes: Attributes,
    /// Its entries, sorted by name.
    pub entries: Vec<Entry>,
}

impl Tree {
    /// The entry called `name`.
    pub fn get(&self, name: &[u8]) -> Option<&Node> {
        self.position(name).ok().map(|index| &self.entries[index].node)
    }

    /// Adds, replaces or removes the entry called `name`.
    pub fn set(&mut self, name: &[u8], node: Option<Node>) {
        match (self.position(name), node) {
            (Ok(index), Some(node)) => self.entries[index].node = node,
            (Ok(index), None) => drop(self.entries.remove(index)),
            (Err(index), Some(node)) => {
                self.entries.insert(index, Entry { name: name.to_vec(), node });
            }
            (Err(_), None) => {}
        }
    }

    /// Each name that is in either tree, in order, with its node in this one and in `other`.
    pub fn pair_with<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a Node>, Option<&'a Node>)> {
        let mut ours = self.entries.iter().peekable();
        let mut theirs = other.entries.iter().peekable();
        std::iter::from_fn(move || {
            let name = [ours.peek(), theirs.peek()]
                .into_iter()
                .flatten()
                .map(|entry| entry.name.as_slice())
                .min()?;
            let ours = ours.next_if(|entry| entry.name == name);
            let theirs = theirs.next_if(|entry| entry.name == name);
            Some((name, ours.map(|entry| &entry.node), theirs.map(|entry| &entry.node)))
        })
    }

    fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.name.as_slice().cmp(name))
    }
}

/// Whether `name` can be one entry of a directory.
pub fn is_plain_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
}

/// The names in any of `trees`, sorted.
pub fn names_in<'a>(trees: &[&'a Tree]) -> Vec<&'a [u8]> {
    let entries = trees.iter().flat_map(|tree| &tree.entries);
    let mut names: Vec<&[u8]> = entries.map(|entry| entry.name.as_slice()).collect();
    names.sort();
    names.dedup();
    names
}
