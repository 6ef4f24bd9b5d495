//! Sending a plan: the content that the remote lacks, and then the manifest.

use std::collections::BTreeSet;

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, Error, ErrorKind, Result};
use retake_store::{Located, with_readers};

use crate::{
    Connection, Manifest, Version,
    bundle::{self, BundleName, Written},
    claim::{self, Claim, OwnClaim},
    inventory::Tables,
    walk::{Reached, walk},
};

/// How often a push starts over because a collection has just begun or ended.
const ATTEMPTS: usize = 10;

/// A version of a plan that is to be pushed.
pub struct Outgoing {
    /// Its name, which must be new.
    pub version: Version,
    /// The ids of the plan's versions that this store has pushed before. Any other stays.
    pub replaces: Vec<String>,
    /// All the snapshots that `history` holds.
    pub snapshots: Vec<ContentId>,
    /// See [`Manifest::summary`].
    pub summary: serde_json::Value,
    /// Whatever it takes to make the plan again.
    pub history: Vec<u8>,
}

/// What a push has done.
pub struct Sent {
    /// The version that has the history. It is an earlier one if nothing has changed.
    pub version: Version,
    /// How many objects were sent.
    pub objects: u64,
    /// The size of all the files that were written.
    pub bytes: u64,
    /// Why files that are no longer needed stay on the remote, if they do.
    pub untidy: Option<Error>,
}

/// What the remote has of a plan's content, and what it lacks.
#[derive(Default)]
struct Survey {
    bundles: BTreeSet<BundleName>,
    missing: Reached,
}

impl Connection {
    /// Once this returns, the remote has the version, whole.
    ///
    /// If it fails or is killed, its claim keeps the bundles that it has sent for the next try.
    pub fn push(&self, outgoing: Outgoing) -> Result<Sent> {
        with_readers(|| {
            let content = self.walk_store(&outgoing.snapshots)?;
            for _ in 0..ATTEMPTS {
                let survey = self.survey(&content)?;
                if survey.missing.all().next().is_none()
                    && let Some(version) = self.find_unchanged(&outgoing)?
                {
                    return Ok(Sent { version, objects: 0, bytes: 0, untidy: None });
                }
                if let Some(claim) = self.secure(&survey.bundles)? {
                    return self.send(outgoing, survey, &claim);
                }
            }
            let message = format!("collections keep changing {}", self.address());
            Err(Error::new(ErrorKind::Busy, message))
        })
    }

    fn walk_store(&self, snapshots: &[ContentId]) -> Result<Reached> {
        let store = self.store();
        walk(snapshots, |ids, _, visit| {
            ids.par_iter().try_for_each(|id| visit(*id, &store.get(*id)?))
        })
    }

    fn survey(&self, content: &Reached) -> Result<Survey> {
        let rehashes = self.store().rehashes();
        let claims = self.claims()?;
        let tables = if rehashes { Tables::ReadAnew } else { Tables::Cached };
        let mut inventory = self.inventory(&claim::condemned(&claims), tables)?;
        if rehashes {
            // The inventory forgets what is damaged, which then counts as missing.
            inventory.read(&Vec::from_iter(content.all()), &|_, _, _| Ok(()))?;
        }
        let mut used = BTreeSet::new();
        let mut is_missing = |id: &ContentId| match inventory.best_copy(*id) {
            Some(copy) if !inventory.bundle_of(copy).is_condemned => {
                used.insert(copy.bundle as usize);
                false
            }
            _ => true,
        };
        let missing = Reached {
            structure: content.structure.iter().copied().filter(&mut is_missing).collect(),
            chunks: content.chunks.iter().copied().filter(&mut is_missing).collect(),
        };
        let bundles = used.into_iter().map(|index| inventory.bundles[index].name.clone()).collect();
        Ok(Survey { bundles, missing })
    }

    /// The version that this store pushed last, if it is still there and has the same history.
    fn find_unchanged(&self, outgoing: &Outgoing) -> Result<Option<Version>> {
        let [id] = &outgoing.replaces[..] else { return Ok(None) };
        let version = Version { plan: outgoing.version.plan.clone(), id: id.clone() };
        let is_unchanged = self.history(&version)?.is_some_and(|it| it == outgoing.history);
        Ok(is_unchanged.then_some(version))
    }

    /// Claims `bundles`. `None` if a collection has come first for any of them.
    fn secure(&self, bundles: &BTreeSet<BundleName>) -> Result<Option<OwnClaim>> {
        let own = self.claim(&Claim { keeps: names(bundles), ..Claim::default() })?;
        let claims = self.claims()?;
        let condemned = claim::condemned(&claims);
        let present = self.list_bundles()?;
        let is_safe =
            |name: &BundleName| present.contains_key(name) && !condemned.contains(name.as_str());
        if bundles.iter().all(is_safe) {
            return Ok(Some(own));
        }
        self.release(&own.id).map(|()| None)
    }

    fn send(&self, outgoing: Outgoing, survey: Survey, claim: &OwnClaim) -> Result<Sent> {
        let Outgoing { version, replaces, snapshots, summary, history } = outgoing;
        let Survey { mut bundles, missing } = survey;
        let store = self.store();
        // A pull reads the structure first, level by level, so that lies together and in order.
        let mut objects = store.locate(&Vec::from_iter(missing.all()))?;
        objects[missing.structure.len()..].sort_unstable_by_key(Located::position);
        let count = objects.len() as u64;
        let groups = bundle::group(objects.into_iter().map(|it| (it, it.stored_length())));
        let write = |group: &Vec<Located>| {
            let objects = group.iter().map(|object| Ok((object.id, store.get_packed(*object)?)));
            self.write_bundle(&claim.id, objects)
        };
        let written: Vec<Written> =
            groups.par_iter().with_max_len(1).map(write).collect::<Result<_>>()?;
        let mut bytes = claim.bytes + written.iter().map(|bundle| bundle.bytes).sum::<u64>();
        bundles.extend(written.into_iter().map(|bundle| bundle.name));

        claim.require_fresh()?;
        let manifest = Manifest { replaces, bundles: names(&bundles), snapshots, summary };
        bytes += self.write_manifest(&version, &manifest, &history)?;

        let remove_earlier = |id: &String| {
            self.bucket.remove(&Version { plan: version.plan.clone(), id: id.clone() }.to_string())
        };
        let tidied = manifest.replaces.iter().try_for_each(remove_earlier);
        let untidy = tidied.and_then(|()| self.release(&claim.id)).err();
        Ok(Sent { version, objects: count, bytes, untidy })
    }
}

fn names(bundles: &BTreeSet<BundleName>) -> BTreeSet<String> {
    bundles.iter().map(|name| name.as_str().to_owned()).collect()
}
