//! Mending a store from what it holds itself: the catalog from its copy, and the index from the packs.

use std::{path::Path, time::Duration};

use retake_sandbox_core::{Result, text};
use retake_store::{Store, blocking};

use super::{
    holdings::all_snapshots,
    verify::{Verification, verify_store},
};
use crate::{
    catalog::restore::{Restored, restore_if_lost},
    context::Context,
    home::{Lock, lock},
};

/// How long others may have to wait for a repair to begin, at each try.
const TRIES: [Duration; 4] = [Duration::from_secs(8); 4];

/// What [`FactoryBuilder::repair`](crate::FactoryBuilder::repair) did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Repaired {
    /// Whether the catalog was brought back from its copy.
    pub restored_catalog: bool,
    /// How many objects were found in the packs that the index lacked.
    pub found_objects: u64,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
    /// The store as it is now. Its `damage` is what could not be mended.
    pub verification: Verification,
}

/// Keeps every other operation out.
async fn lock_out(home: &Path) -> Result<[Lock; 2]> {
    let turn = Lock::take(lock::gc_file(home), "collecting").await?;
    Ok([Lock::monopolise(home, &TRIES).await?, turn])
}

/// Does what it takes for the store in `home` to open.
pub(crate) async fn mend_databases(home: &Path) -> Result<Repaired> {
    let mut repaired = Repaired::default();
    if !home.join("store").exists() {
        return Ok(repaired);
    }
    let _locks = lock_out(home).await?;
    let home = home.to_owned();
    blocking(move || {
        if let Some(Restored { remains, lost_writes }) = restore_if_lost(&home)? {
            repaired.restored_catalog = true;
            repaired.notes.extend(remains.map(|directory| set_aside("catalog", &directory)));
            if lost_writes > 0 {
                repaired.notes.push(format!(
                    "The copy lacks the last {lost_writes} of the catalog's writes, \
                     so the newest checkpoints may be missing."
                ));
            }
        }
        let remains = Store::set_broken_index_aside(&home)?;
        repaired.notes.extend(remains.map(|directory| set_aside("index", &directory)));
        Ok(repaired)
    })
    .await
}

fn set_aside(what: &str, directory: &Path) -> String {
    format!("What was left of the {what} is in {}, which you can delete.", text::path(directory))
}

/// Looks in the packs for whatever content is missing, and fills in the rest of `repaired`.
pub(crate) async fn mend_index(context: &Context, repaired: &mut Repaired) -> Result<()> {
    repaired.verification = verify_store(context).await?;
    if repaired.verification.damage.is_empty() {
        return Ok(());
    }
    let locks = lock_out(context.home()).await?;
    let snapshots = all_snapshots(context).await?;
    repaired.found_objects =
        context.store.run(move |store| store.rebuild_index(&snapshots)).await?;
    drop(locks);
    if repaired.found_objects > 0 {
        repaired.verification = verify_store(context).await?;
    }
    Ok(())
}
