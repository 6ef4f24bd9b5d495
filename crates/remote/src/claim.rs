//! Claims, which keep a collection from removing what a push or another collection counts on.
//!
//! Each side first writes its claim, and then lists the others. So of two that run at once, at least
//! one sees the other, and that one gives way. This needs neither a lock nor a conditional write:
//! only that a listing shows what was written before it began.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use rayon::prelude::*;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use retake_store::random;
use serde::{Deserialize, Serialize};

use crate::{Connection, bucket::File, connection::Document, failure::damaged};

pub(crate) const FOLDER: &str = "claims";
/// A claim of this age is taken for that of a process which was killed.
pub(crate) const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) type ClaimId = String;

/// A claim also keeps the bundles whose names start with its id.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The bundles that its owner counts on.
    pub(crate) keeps: BTreeSet<String>,
    /// The bundles that its owner, a collection, may remove at any moment.
    pub(crate) removes: BTreeSet<String>,
}

/// A claim that is on the remote.
pub(crate) struct FoundClaim {
    pub(crate) id: ClaimId,
    /// When it was written, in seconds by the storage's own clock.
    pub(crate) time: i64,
    pub(crate) claim: Claim,
}

/// A claim that this process has made.
pub(crate) struct OwnClaim {
    pub(crate) id: ClaimId,
    pub(crate) bytes: u64,
    /// By the wall clock, which goes on while the machine sleeps.
    made_at: SystemTime,
}

impl OwnClaim {
    /// Fails long before others would stop heeding it.
    pub(crate) fn require_fresh(&self) -> Result<()> {
        if self.made_at.elapsed().is_ok_and(|age| age > LIFETIME / 2) {
            return Err(Error::new(ErrorKind::Busy, "the transfer has taken over twelve hours")
                .with_hint("Run it again. It goes on where it stopped."));
        }
        Ok(())
    }
}

/// The bundles that any of `claims` may remove.
pub(crate) fn condemned(claims: &[FoundClaim]) -> BTreeSet<&str> {
    claims.iter().flat_map(|found| &found.claim.removes).map(String::as_str).collect()
}

impl Connection {
    pub(crate) fn claim(&self, claim: &Claim) -> Result<OwnClaim> {
        let id = format!("{:012x}", random()? >> 16);
        let made_at = SystemTime::now();
        let path = format!("{FOLDER}/{id}");
        let bytes = serde_json::to_vec(claim).context("write", &path)?;
        Ok(OwnClaim { id, made_at, bytes: self.write_document(&path, &bytes)? })
    }

    pub(crate) fn release(&self, id: &ClaimId) -> Result<()> {
        self.bucket.remove(&format!("{FOLDER}/{id}"))
    }

    /// List these before the bundles: a collection removes its claim last.
    pub(crate) fn claims(&self) -> Result<Vec<FoundClaim>> {
        let read = |file: File| {
            let path = format!("{FOLDER}/{}", file.name);
            let claim = match self.read_document(&path)? {
                Document::Missing => return Ok(None),
                Document::Damaged => None,
                Document::Sound(bytes) => serde_json::from_slice(&bytes).ok(),
            };
            let claim = claim.ok_or_else(|| {
                damaged(self.address(), format!("{path} cannot be read"))
                    .with_hint("Delete that file while no push or gc is running.")
            })?;
            Ok(Some(FoundClaim { id: file.name, time: file.time, claim }))
        };
        let mut files = self.bucket.list(FOLDER)?;
        files.retain(|file| crate::is_id(&file.name));
        files.into_par_iter().map(read).filter_map(Result::transpose).collect()
    }
}
