//! How a sandbox appears to the commands that run in it.

use std::path::PathBuf;

/// A mount in a command's private namespace. The command may write below its target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mount {
    /// Shows `source` at `target`. Every source is looked up before any target is covered.
    Bind {
        /// What is shown.
        source: PathBuf,
        /// Where. It must exist once the binds before this one are made.
        target: PathBuf,
    },
    /// Mounts an overlay, before all binds. Commands that run at once share one.
    Overlay(Overlay),
    /// Shows a symlink in place of a file, after all binds. A program that keeps more files
    /// beside that one then keeps them where the link leads.
    Link {
        /// The symlink, in a directory of the sandbox's own.
        link: PathBuf,
        /// The file to cover. If it is not the resource itself, it may be absent.
        target: PathBuf,
    },
}

/// An overlayfs mount with one lower layer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overlay {
    /// The mount's source name, by which a running one is found. Unique, and plain ASCII.
    pub name: String,
    /// The directory that shows through.
    pub lower: PathBuf,
    /// Holds the directories `upper` and `work`.
    pub layers: PathBuf,
    /// Where it is mounted.
    pub target: PathBuf,
}

impl Overlay {
    /// Starts the name of a layer over a cache directory. Its `target` is its upper layer too.
    #[doc(hidden)]
    pub const CACHE_PREFIX: &str = "retake-cache-";

    /// An overlay.
    pub fn new(name: String, lower: PathBuf, layers: PathBuf, target: PathBuf) -> Self {
        Self { name, lower, layers, target }
    }
}
