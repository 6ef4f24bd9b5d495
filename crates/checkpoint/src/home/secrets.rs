//! A plan's passwords. They are in one file that only its owner can read, until it is purged.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{IoContext, Location, PlanId, Result, Secret, Url};
use retake_store::{blocking, create_private_directory, read_note, remove_tree, sync_directory};

use crate::catalog::PlanRecord;

pub(crate) fn file(home: &Path, plan: &PlanId) -> PathBuf {
    home.join("secrets").join(plan.as_str())
}

pub(crate) async fn store(home: &Path, plan: &PlanRecord) -> Result<()> {
    let secrets = plan.sandboxes.iter().map(|entry| entry.record.resource.secret.as_ref());
    let passwords: Vec<_> = secrets.map(|secret| secret.map(Secret::expose)).collect();
    if passwords.iter().all(Option::is_none) {
        return Ok(());
    }
    let path = file(home, &plan.id);
    let bytes = serde_json::to_vec(&passwords).context("write", &path)?;
    blocking(move || {
        let directory = path.parent().unwrap_or(&path);
        create_private_directory(directory)?;
        let unfinished = path.with_extension("new");
        remove_tree(&unfinished)?;
        let write = |mut file: File| file.write_all(&bytes).and_then(|()| file.sync_all());
        let opened = File::options().write(true).create_new(true).mode(0o600).open(&unfinished);
        opened
            .and_then(write)
            .and_then(|()| std::fs::rename(&unfinished, &path))
            .context("write", &path)?;
        directory.ancestors().take(2).try_for_each(sync_directory)
    })
    .await
}

/// Gives the plan's resources their secrets.
pub(crate) async fn load(home: &Path, plan: &mut PlanRecord) -> Result<()> {
    if plan.sandboxes.iter().all(|entry| entry.record.resource.location.as_path().is_some()) {
        return Ok(());
    }
    let path = file(home, &plan.id);
    let passwords: Option<Vec<Option<String>>> = blocking(move || read_note(&path)).await?;
    for (entry, password) in plan.sandboxes.iter_mut().zip(passwords.unwrap_or_default()) {
        entry.record.resource.secret = password.map(Secret::new);
    }
    Ok(())
}

/// `location` as a program needs it, which for a URL is with its password.
pub(crate) fn with_password(location: &Location, secret: Option<&Secret>) -> Location {
    match location.as_address().and_then(Url::parse) {
        Some(url) => Location::Address(Url { secret: secret.cloned(), ..url }.expose()),
        None => location.clone(),
    }
}
