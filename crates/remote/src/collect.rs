//! Removing from a remote what no plan holds. Pushes, pulls and other collections may go on.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Mutex,
};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result};
use retake_store::{lock, with_readers};

use crate::{
    Connection, Listed, Version,
    bundle::{self, BundleName},
    claim::{self, Claim, FoundClaim, LIFETIME, OwnClaim},
    failure::damaged,
    inventory::{Inventory, Tables},
    verify::{find_broken, snapshots_of},
};

/// A bundle is written anew if more than one in this many of its bytes is waste.
const WASTE_SHARE: u64 = 4;

/// What a collection did, or in a dry run would do.
#[derive(Default)]
pub struct Collection {
    /// The bytes of bundles that went, less those of the new ones.
    pub freed_bytes: u64,
    /// The bytes of bundles that stay.
    pub stored_bytes: u64,
    /// The bytes that stay only for the pushes that are running, or were cut short.
    pub spared_bytes: u64,
}

/// A bundle that is to go.
struct Doomed {
    name: BundleName,
    size: u64,
    /// The objects that must be copied out of it first, each with its stored length.
    live: Vec<(ContentId, u32)>,
    live_bytes: u64,
}

impl Doomed {
    fn waste(&self) -> u64 {
        self.size - self.live_bytes
    }
}

/// What the remote was like when a collection began.
struct Survey<'a> {
    claims: Vec<FoundClaim>,
    inventory: Inventory<'a>,
    /// The manifests that stay.
    kept: Vec<Listed>,
    /// Those that are replaced, or to be forgotten.
    dropped: Vec<Listed>,
}

impl Connection {
    /// Removes the versions in `forget`, and then the content that no version holds.
    pub fn collect(&self, forget: &[Version], dry_run: bool) -> Result<Collection> {
        with_readers(|| {
            let mut survey = self.look(forget)?;
            let mut doomed = self.choose(&mut survey)?;
            let total: u64 = survey.inventory.bundles.iter().map(|bundle| bundle.size).sum();
            let all_waste: u64 = doomed.iter().map(Doomed::waste).sum();
            if dry_run {
                let claims = survey.claims.iter();
                doomed.retain(|bundle| !claims.clone().any(|it| keeps(it, &bundle.name)));
            } else {
                self.carry_out(&mut survey, &mut doomed)?;
            }
            let freed_bytes = doomed.iter().map(Doomed::waste).sum();
            Ok(Collection {
                freed_bytes,
                stored_bytes: total - freed_bytes,
                spared_bytes: all_waste - freed_bytes,
            })
        })
    }

    fn look(&self, forget: &[Version]) -> Result<Survey<'_>> {
        let claims = self.claims()?;
        let is_dropped = |one: &Listed| one.is_replaced || forget.contains(&one.version);
        let (mut dropped, kept): (Vec<_>, _) =
            self.manifests(None)?.into_iter().partition(is_dropped);
        // A version that was replaced would count again if its successor went first.
        dropped.sort_by_key(|one| !one.is_replaced);
        let inventory = self.inventory(&claim::condemned(&claims), Tables::ReadAnew)?;
        Ok(Survey { claims, inventory, kept, dropped })
    }

    /// The bundles that have no live object, or much waste, or that cannot be counted on.
    fn choose(&self, survey: &mut Survey) -> Result<Vec<Doomed>> {
        let Survey { inventory, kept, .. } = survey;
        let reached = inventory.walk_whole(&snapshots_of(kept))?;
        let live: Vec<ContentId> = reached.iter().flat_map(|reached| reached.all()).collect();
        // Of several copies only one stays, so that one must be sound. Another may be the damaged
        // one that a push has made up for, and its bundle has to go.
        let mut doubled = live.clone();
        doubled.retain(|id| inventory.copies_of(*id).len() > 1);
        let lost = inventory.check_every_copy(&doubled)?;
        if reached.is_none() || !lost.is_empty() || kept.iter().any(|one| one.manifest.is_none()) {
            return Err(self.refusal(survey)?);
        }

        let mut candidates: Vec<Doomed> = Vec::new();
        for bundle in &inventory.bundles {
            let name = bundle.name.clone();
            candidates.push(Doomed { name, size: bundle.size, live: Vec::new(), live_bytes: 0 });
        }
        for copy in live.into_iter().filter_map(|id| inventory.best_copy(id)) {
            let candidate = &mut candidates[copy.bundle as usize];
            if candidate.live.is_empty() {
                candidate.live_bytes = bundle::EMPTY_BYTES;
            }
            candidate.live.push((copy.row.id, copy.row.stored_length));
            candidate.live_bytes += copy.row.bytes();
        }
        let mut doomed = Vec::new();
        for (candidate, bundle) in candidates.into_iter().zip(&inventory.bundles) {
            let is_wasteful = candidate.waste() > candidate.size / WASTE_SHARE;
            if is_wasteful || bundle.is_damaged || bundle.is_condemned {
                doomed.push(candidate);
            }
        }
        Ok(doomed)
    }

    /// What a damaged tree holds cannot be known, and may be all that is left of someone's work.
    fn refusal(&self, survey: &mut Survey) -> Result<Error> {
        let broken = find_broken(&mut survey.inventory, &survey.kept)?;
        let Some((version, reason)) = broken.first() else { return Ok(self.busy()) };
        if self.has_moved_on(&survey.inventory, &survey.kept)? {
            return Ok(self.busy());
        }
        let plan = &version.plan;
        Ok(damaged(self.address(), format!("in plan {plan}, {reason}")).with_hint(format!(
            "Nothing was collected. On a machine that has the plan, `retake plan push {plan} --rehash` \
             mends it. To give it up, pass `--forget {plan}`."
        )))
    }

    fn busy(&self) -> Error {
        Error::new(ErrorKind::Busy, format!("another collection is at work on {}", self.address()))
    }

    /// Leaves in `doomed` the bundles that it has removed.
    fn carry_out(&self, survey: &mut Survey, doomed: &mut Vec<Doomed>) -> Result<()> {
        let removes: BTreeSet<String> =
            doomed.iter().map(|it| it.name.as_str().to_owned()).collect();
        let names = survey.inventory.bundles.iter().map(|bundle| bundle.name.as_str().to_owned());
        let keeps = names.filter(|name| !removes.contains(name)).collect();
        let own = self.claim(&Claim { keeps, removes })?;
        let prepared = self.give_way(survey, &own, doomed).and_then(|expired| {
            self.copy_live(&mut survey.inventory, &own, doomed)?;
            own.require_fresh().map(|()| expired)
        });
        let expired = match prepared {
            Ok(expired) => expired,
            Err(error) => return self.release(&own.id).and(Err(error)),
        };
        // From here on a failure leaves the claim, since a removal may still be on its way.
        for Listed { version, .. } in &survey.dropped {
            self.bucket.remove(&version.to_string())?;
        }
        for bundle in doomed.iter() {
            own.require_fresh()?;
            self.bucket.remove(&bundle.name.path())?;
        }
        self.bucket.remove_unfinished(bundle::FOLDER, LIFETIME)?;
        expired.iter().try_for_each(|found| self.release(&found.id))?;
        self.release(&own.id)
    }

    /// Looks again, now that others see `own`, and takes out of `doomed` what they count on.
    /// Returns the claims that are too old to count.
    fn give_way(
        &self,
        survey: &Survey,
        own: &OwnClaim,
        doomed: &mut Vec<Doomed>,
    ) -> Result<Vec<FoundClaim>> {
        // A push writes its manifest before it removes its claim, so this order misses none.
        let mut claims = self.claims()?;
        let listed = self.manifests(None)?;
        let present = self.list_bundles()?;

        let Some(position) = claims.iter().position(|found| found.id == own.id) else {
            let message = format!("{} does not list a file that was just written", self.address());
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("A collection is safe only on storage whose listings are up to date."));
        };
        let now = claims.remove(position).time;
        let is_new_collection = |found: &FoundClaim| {
            !found.claim.removes.is_empty() && survey.claims.iter().all(|it| it.id != found.id)
        };
        if claims.iter().any(is_new_collection)
            || survey.inventory.bundles.iter().any(|bundle| !present.contains_key(&bundle.name))
        {
            return Err(self.busy());
        }
        let (expired, standing): (Vec<_>, Vec<_>) =
            claims.into_iter().partition(|found| now - found.time > LIFETIME.as_secs() as i64);
        doomed.retain(|bundle| !standing.iter().any(|found| keeps(found, &bundle.name)));

        let condemned = claim::condemned(&standing);
        let known: Vec<&Version> =
            survey.kept.iter().chain(&survey.dropped).map(|one| &one.version).collect();
        for one in listed.iter().filter(|one| !known.contains(&&one.version)) {
            let Some(manifest) = &one.manifest else { return Err(self.busy()) };
            // If another collection has moved its content, that may now be in a doomed bundle.
            let is_in_place = |name: &String| {
                !condemned.contains(name.as_str())
                    && BundleName::parse(name).is_some_and(|name| present.contains_key(&name))
            };
            if !manifest.bundles.iter().all(is_in_place) {
                return Err(self.busy());
            }
            doomed.retain(|bundle| !manifest.bundles.contains(bundle.name.as_str()));
        }
        Ok(expired)
    }

    /// Copies the live objects of the `doomed` bundles into new ones.
    fn copy_live(
        &self,
        inventory: &mut Inventory,
        own: &OwnClaim,
        doomed: &[Doomed],
    ) -> Result<()> {
        for ids in bundle::group(doomed.iter().flat_map(|bundle| bundle.live.iter().copied())) {
            let objects = Mutex::new(HashMap::new());
            let lost = inventory.read(&ids, &|id, packed, _| {
                lock(&objects).insert(id, packed);
                Ok(())
            })?;
            if !lost.is_empty() && inventory.is_outdated() {
                return Err(self.busy());
            }
            let take = |id: &ContentId| match lock(&objects).remove(id) {
                Some(packed) => Ok((*id, packed)),
                None => Err(damaged(self.address(), "a plan has an unreadable object")),
            };
            self.write_bundle(&own.id, ids.iter().map(take))?;
        }
        Ok(())
    }
}

fn keeps(found: &FoundClaim, bundle: &BundleName) -> bool {
    found.claim.keeps.contains(bundle.as_str()) || bundle.is_written_under(&found.id)
}
