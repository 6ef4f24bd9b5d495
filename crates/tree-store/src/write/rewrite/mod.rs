//! Turning a directory that holds one snapshot into another.
//!
//! Nothing visible changes until every new entry is durable under a temporary name, and
//! every old one is known to be in the store. Then come only renames, which a full disk
//! does not hinder and which can be taken back. The few files that no rename will do for are
//! rewritten in place, after all others.

mod in_place_steps;
mod recovery;
mod work;

use std::path::Path;

use retake_sandbox_core::{ContentId, Result};
use retake_store::{Snapshot, Store, random, tree::Time, write_note};
use serde::{Deserialize, Serialize};

use self::work::Work;
use super::{
    as_written,
    plan::plan,
    root::Root,
    times::{BuildRoleOf, Times, built_before},
};

/// The settings of one rewrite. They go in the journal with it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    /// A random number that is part of its temporary names and its notes.
    tag: u64,
    /// Build output gets a time no later than this. See [`built_before`].
    built_before: Option<Time>,
    /// Whether files keep their saved times.
    keep_times: bool,
}

impl Rewrite {
    /// Settings for writing `merged`, whose new entries come from `incoming`.
    pub fn new(store: &Store, incoming: &Snapshot, merged: &Snapshot) -> Result<Self> {
        Ok(Self {
            tag: random()?,
            built_before: built_before(store, incoming, merged)?,
            keep_times: false,
        })
    }

    /// Settings for one attempt to take this rewrite back. Each attempt gets a new tag: with an
    /// earlier one's, the marker would say that it had already begun.
    pub(crate) fn reversed(self) -> Result<Self> {
        Ok(Self { tag: random()?, built_before: None, ..self })
    }

    /// The same, but files keep their saved times, as in a new tree or a git directory.
    pub fn keeping_times(self) -> Self {
        Self { keep_times: true, ..self }
    }

    pub(crate) fn tag(self) -> u64 {
        self.tag
    }

    /// The snapshot `to`, with the attributes that this rewrite's files really got. `marker` is
    /// that of the [`Root`] that was written.
    pub(crate) fn as_written(
        self,
        store: &Store,
        marker: &Path,
        to: ContentId,
    ) -> Result<ContentId> {
        as_written::apply(store, marker, self.tag, to)
    }

    /// Turns `root`, which holds `from`, into `to`, touching only what differs.
    ///
    /// After a failure, [`Rewrite::clean_up`] is still to be called.
    pub fn write(
        self,
        store: &Store,
        root: &Root,
        from: &Snapshot,
        to: &Snapshot,
        role_of: BuildRoleOf,
    ) -> Result<()> {
        let times = if self.keep_times {
            Times::Keep
        } else {
            Times::rewriting(&root.original, self.built_before)
        };
        let edits = plan(store, from, to, self.tag, &times)?;
        let mut work = Work::new(root, self.tag, edits);
        if work.edits.is_empty() {
            return Ok(());
        }
        work.check(store, from, to)?;
        let deviations = work.stage(store, to, role_of)?;
        as_written::record(&root.marker, self.tag, deviations)?;
        work.prepare_in_place(store)?;
        write_note(&root.marker, &self.tag)?;
        work.swap_all(store, || work.write_in_place(store, role_of))?;
        work.finish()?;
        work.losses.announce(store);
        Ok(())
    }
}
