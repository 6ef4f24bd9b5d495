//! The three sides of a merge.

use retake_sandbox_core::Result;

/// One value for each side of a three-way merge.
#[derive(Clone, Copy)]
pub(crate) struct ThreeWay<T> {
    /// What both sides started from.
    pub(crate) base: T,
    /// What is there now.
    pub(crate) present: T,
    /// What is being brought in.
    pub(crate) incoming: T,
}

impl<T> ThreeWay<T> {
    pub(crate) fn as_ref(&self) -> ThreeWay<&T> {
        ThreeWay { base: &self.base, present: &self.present, incoming: &self.incoming }
    }

    pub(crate) fn map<U>(self, convert: impl Fn(T) -> U) -> ThreeWay<U> {
        ThreeWay {
            base: convert(self.base),
            present: convert(self.present),
            incoming: convert(self.incoming),
        }
    }

    pub(crate) fn try_map<U>(self, convert: impl Fn(T) -> Result<U>) -> Result<ThreeWay<U>> {
        Ok(ThreeWay {
            base: convert(self.base)?,
            present: convert(self.present)?,
            incoming: convert(self.incoming)?,
        })
    }
}
