//! The three sides of a merge.

use retake_sandbox_core::{ContentId, Prefer, Result};
use retake_store::tree::{Node, Tree};

/// One value from each side of a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreeWay<T> {
    /// What both sides started from.
    pub base: T,
    /// What is there now.
    pub present: T,
    /// What is being brought in.
    pub incoming: T,
}

/// The three versions of one path. `None` means that the path does not exist on that side.
pub type Versions<'a> = ThreeWay<Option<&'a Node>>;

impl<T> ThreeWay<T> {
    /// Borrows each side.
    pub fn as_ref(&self) -> ThreeWay<&T> {
        ThreeWay { base: &self.base, present: &self.present, incoming: &self.incoming }
    }

    /// Converts each side.
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> ThreeWay<U> {
        ThreeWay {
            base: convert(self.base),
            present: convert(self.present),
            incoming: convert(self.incoming),
        }
    }

    /// Converts each side, and stops at the first error.
    pub fn try_map<U, E>(
        self,
        mut convert: impl FnMut(T) -> Result<U, E>,
    ) -> Result<ThreeWay<U>, E> {
        Ok(ThreeWay {
            base: convert(self.base)?,
            present: convert(self.present)?,
            incoming: convert(self.incoming)?,
        })
    }

    /// Merges a value that has no parts. `None` is a conflict.
    pub fn choose(self, prefer: Option<Prefer>) -> Option<T>
    where
        T: PartialEq,
    {
        if self.incoming == self.base || self.incoming == self.present {
            return Some(self.present);
        }
        if self.present == self.base {
            return Some(self.incoming);
        }
        match prefer? {
            Prefer::Sandbox => Some(self.incoming),
            Prefer::Original => Some(self.present),
        }
    }
}

impl<T> ThreeWay<Option<T>> {
    /// The three values, if no side lacks one.
    pub fn all(self) -> Option<ThreeWay<T>> {
        Some(ThreeWay { base: self.base?, present: self.present?, incoming: self.incoming? })
    }
}

impl<T: AsRef<Tree>> ThreeWay<T> {
    /// The versions of the entry `name` in three directories.
    pub fn entry(&self, name: &[u8]) -> Versions<'_> {
        self.as_ref().map(|tree| tree.as_ref().get(name))
    }
}

impl Versions<'_> {
    /// The three trees, if all versions are directories.
    pub fn directories(self) -> Option<ThreeWay<ContentId>> {
        self.map(|node| node?.as_directory()).all()
    }

    /// For each side, whether its version is a directory.
    pub(super) fn are_directories(self) -> ThreeWay<bool> {
        self.map(|node| matches!(node, Some(Node::Directory(_))))
    }
}
