//! The engine gives access to the files of a volume or an image only through a container. A helper
//! container is made for that, and is removed again.

use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{IoContext, Result};
use retake_store::remove_tree;
use serde_json::{Value, json};

use super::{ContainerContext, no_volume, sandbox_name, volume_mount};
use crate::{engine::container::MountedVolume, labels};

/// Ends the helper container's name, and names the file in the state directory that is locked
/// while the container is in use.
const HELPER: &str = "stand";
/// Where a volume is mounted in a helper container.
const VOLUME_DESTINATION: &str = "volume";

impl ContainerContext<'_> {
    /// Calls `work` with the id of a helper container that is never started.
    pub(crate) fn with_helper<T>(
        &self,
        image: &str,
        mounts: Value,
        work: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        self.with_helper_that_runs(image, &["/never".to_owned()], json!({"Mounts": mounts}), work)
    }

    /// Calls `work` with the id of a helper container that has these `settings`, no network, and
    /// would run `command`.
    pub(crate) fn with_helper_that_runs<T>(
        &self,
        image: &str,
        command: &[String],
        mut settings: Value,
        work: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let name = self.temporary_name(HELPER);
        let lock_path = self.record.state_dir.join(HELPER);
        let lock = File::create(&lock_path).context("lock", &lock_path)?;
        lock.lock().context("lock", &lock_path)?;
        self.engine.remove_container(&name)?;
        settings["NetworkMode"] = "none".into();
        let body = json!({
            "Image": image, "Entrypoint": command, "Labels": self.labels(), "HostConfig": settings
        });
        let id = self.create_container(&name, body)?;
        let outcome = work(&id);
        let removed = self.engine.remove_container(&id).and_then(|()| remove_tree(&lock_path));
        drop(lock);
        let value = outcome?;
        removed?;
        Ok(value)
    }

    /// Removes a helper container that a killed process has left.
    pub(crate) fn remove_stale_helper(&self) -> Result<()> {
        let lock_path = self.record.state_dir.join(HELPER);
        let Ok(lock) = File::open(&lock_path) else { return Ok(()) };
        // A process that finishes removes the file before it lets go of the lock.
        let is_stale =
            lock.try_lock().is_ok() && lock.metadata().is_ok_and(|found| found.nlink() > 0);
        if is_stale {
            self.engine.remove_container(&self.temporary_name(HELPER))?;
            remove_tree(&lock_path)?;
        }
        Ok(())
    }

    /// The name of an empty image, which this makes if need be.
    pub(crate) fn helper_image(&self) -> Result<String> {
        let image = match &self.setup.part {
            Some(part) => part.stack.clone(),
            None => sandbox_name(self.record),
        };
        if !self.engine.has_image(&image)? {
            let changes = vec![format!("LABEL {}={}", labels::PLAN, self.record.plan_id)];
            self.engine.import_empty(&image, changes)?;
        }
        Ok(image)
    }

    /// Calls `work` with the id of a helper container that has `volume`, and the volume's path in
    /// it.
    pub(crate) fn with_volume<T>(
        &self,
        volume: &MountedVolume,
        work: impl FnOnce(&str, &Path) -> Result<T>,
    ) -> Result<T> {
        // The engine would make one that is missing.
        if !self.engine.has_volume(&volume.name)? {
            return Err(no_volume(&volume.name));
        }
        let image = self.helper_image()?;
        let mounts = json!([volume_mount(&volume.name, &format!("/{VOLUME_DESTINATION}"))]);
        let path: PathBuf = Path::new(VOLUME_DESTINATION).iter().chain(&volume.subpath).collect();
        self.with_helper(&image, mounts, |helper| work(helper, &path))
    }
}
