//! Reading a whole remote back.

use std::collections::BTreeSet;

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result};
use retake_store::with_readers;

use crate::{
    Connection, Listed, Version,
    inventory::{Inventory, Tables},
};

/// How often it starts over because a collection has moved content meanwhile.
const ATTEMPTS: usize = 5;

/// What reading a remote back has found.
pub struct Findings {
    /// How many plans were checked.
    pub plans: u64,
    /// How many objects were read.
    pub objects: u64,
    /// The size of the bundles.
    pub bytes: u64,
    /// The versions that cannot be pulled whole, each with the reason.
    pub broken: Vec<(Version, &'static str)>,
    /// The paths of the files that are not as they were written.
    pub damaged_files: Vec<String>,
}

impl Connection {
    /// Checks every object against its hash, and that every plan has all of its content.
    pub fn verify(&self) -> Result<Findings> {
        with_readers(|| {
            for _ in 0..ATTEMPTS {
                // A manifest's content is there before the manifest is.
                let mut listed = self.manifests(None)?;
                listed.retain(|one| !one.is_replaced);
                let mut inventory = self.inventory(&BTreeSet::new(), Tables::ReadAnew)?;
                let objects = inventory.object_count();
                inventory.read_everything()?;
                let broken = find_broken(&mut inventory, &listed)?;
                if !broken.is_empty() && self.has_moved_on(&inventory, &listed)? {
                    continue;
                }
                let damaged = inventory.bundles.iter().filter(|bundle| bundle.is_damaged);
                return Ok(Findings {
                    plans: listed.len() as u64,
                    objects,
                    bytes: inventory.bundles.iter().map(|bundle| bundle.size).sum(),
                    broken,
                    damaged_files: damaged.map(|bundle| bundle.name.path()).collect(),
                });
            }
            let message = format!("{} keeps changing while it is read", self.address());
            Err(Error::new(ErrorKind::Busy, message))
        })
    }

    /// Whether content may seem lost only because it was moved, or because its plan was replaced.
    pub(crate) fn has_moved_on(&self, inventory: &Inventory, listed: &[Listed]) -> Result<bool> {
        let versions = self.versions(None)?;
        Ok(listed.iter().any(|one| !versions.contains(&one.version))
            || self.has_changed(inventory)?)
    }
}

/// The snapshots of all these manifests.
pub(crate) fn snapshots_of(listed: &[Listed]) -> Vec<ContentId> {
    let manifests = listed.iter().flat_map(|one| &one.manifest);
    manifests.flat_map(|manifest| &manifest.snapshots).copied().collect()
}

pub(crate) fn find_broken(
    inventory: &mut Inventory,
    listed: &[Listed],
) -> Result<Vec<(Version, &'static str)>> {
    let mut is_whole = |snapshots: &[ContentId]| match inventory.walk_whole(snapshots) {
        // An object that matches its hash may still be no tree.
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(false),
        reached => reached.map(|reached| reached.is_some()),
    };
    // Plans share most of their content, so one walk over all is far cheaper than one for each.
    let are_all_whole = is_whole(&snapshots_of(listed))?;
    let mut broken = Vec::new();
    for Listed { version, manifest, .. } in listed {
        match manifest {
            None => broken.push((version.clone(), "its manifest cannot be read")),
            Some(manifest) if are_all_whole || is_whole(&manifest.snapshots)? => {}
            Some(_) => broken.push((version.clone(), "some of its content is missing or damaged")),
        }
    }
    Ok(broken)
}
