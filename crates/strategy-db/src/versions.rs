//! The two versions of one thing that a comparison looks at.

use retake_sandbox_core::Result;

/// The earlier and the later version of something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pair<T> {
    pub(crate) old: T,
    pub(crate) new: T,
}

impl<T> Pair<T> {
    pub(crate) fn map<U>(self, mut change: impl FnMut(T) -> U) -> Pair<U> {
        Pair { old: change(self.old), new: change(self.new) }
    }

    pub(crate) fn try_map<U, E>(
        self,
        mut change: impl FnMut(T) -> Result<U, E>,
    ) -> Result<Pair<U>, E> {
        Ok(Pair { old: change(self.old)?, new: change(self.new)? })
    }

    pub(crate) fn as_ref(&self) -> Pair<&T> {
        Pair { old: &self.old, new: &self.new }
    }
}

impl<T> Pair<Option<T>> {
    /// The new version or, if there is none, the old one.
    pub(crate) fn latest(self) -> Option<T> {
        self.new.or(self.old)
    }

    /// Which of the two versions are missing.
    pub(crate) fn absent(&self) -> Pair<bool> {
        self.as_ref().map(Option::is_none)
    }
}
