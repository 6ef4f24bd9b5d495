//! Finding what a transition writes to, and refusing to write what others depend on.

use retake_sandbox_core::{Error, ErrorKind, Result, SavedState, Side};
use retake_store::Snapshot;

use crate::{
    context::{ContainerContext, is_volume},
    engine::{
        container::{Container, Mount, SHARED_NAMESPACES},
        json::{items, string},
    },
};

/// What one side consists of.
pub(super) struct Target {
    /// `None` if the resource is a volume.
    pub(super) container: Option<Container>,
    pub(super) mounts: Vec<Mount>,
}

/// What a write takes for itself.
#[derive(Default)]
pub(super) struct Claim {
    /// The volumes that it may write.
    pub(super) volumes: Vec<Mount>,
    /// The other containers that must be stopped for that.
    pub(super) other_users: Vec<Container>,
}

impl ContainerContext<'_> {
    /// The container and the mounts of one side, whose files are `tree`.
    pub(super) fn target(&self, side: Side, tree: &Snapshot) -> Result<Target> {
        if is_volume(self.record) {
            return Ok(Target {
                container: None,
                mounts: vec![Mount::whole_volume(&self.name(side))],
            });
        }
        let container = Container::require_named(&self.engine, &self.name(side))?;
        let mounts = self.resolved_mounts(&container, tree)?;
        Ok(Target { container: Some(container), mounts })
    }

    /// The original container, which must be the one that `state` has. If `state` is absent, there
    /// must be none.
    pub(super) fn container_as_saved(&self, state: &SavedState) -> Result<Option<Container>> {
        if is_volume(self.record) {
            return Ok(None);
        }
        let name = &self.setup.original;
        let found = Container::find_named(&self.engine, name)?;
        let saved = self.description_of(state)?.existing_container(state);
        if found.as_ref().map(|found| &found.id) != saved.as_ref().map(|saved| &saved.id) {
            let message = format!("the container {name} was made or removed a moment ago");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        Ok(found)
    }

    /// Fails if replacing the container would delete it, or break another. Links and shared
    /// namespaces refer to a container by its id, which its replacement does not have.
    pub(super) fn refuse_unreplaceable(&self, container: &Container) -> Result<()> {
        container.refuse_auto_remove()?;
        let modes = [&container.id, &container.name].map(|name| format!("container:{name}"));
        for listed in self.engine.containers("name", &[""])? {
            let Some(other) = Container::find(&self.engine, string(&listed["Id"]))? else {
                continue;
            };
            let shares = |setting: &str| modes.iter().any(|mode| other.setting(setting) == mode);
            let is_linked = items(other.setting("Links"))
                .iter()
                .any(|link| string(link).starts_with(&format!("/{}:", container.name)));
            if is_linked || SHARED_NAMESPACES.into_iter().any(shares) {
                let message = format!(
                    "the container {} is tied to {}, by a link or a namespace, and replacing that would break it",
                    other.name, container.name
                );
                return Err(Error::new(ErrorKind::Unsupported, message)
                    .with_hint("Remove that container, and make it again afterwards."));
            }
        }
        Ok(())
    }

    /// Claims the volumes among `mounts` for a write. A volume that does not change is left to the
    /// other containers that use it. `own` is the container that the write replaces.
    pub(super) fn claim_volumes(
        &self,
        mounts: &[Mount],
        own: Option<&Container>,
        from: &Snapshot,
        to: &Snapshot,
        disconnect: bool,
    ) -> Result<Claim> {
        let mut claim = Claim::default();
        for mount in mounts {
            let Some(volume) = mount.volume_name() else { continue };
            let mut users = Container::using(&self.engine, &[volume])?;
            users.retain(|user| own.is_none_or(|own| own.id != user.id));
            if !users.is_empty() && !self.differs(from, to, &mount.destination)? {
                continue;
            }
            if !users.is_empty() && !disconnect {
                let names: Vec<&str> = users.iter().map(|user| user.name.as_str()).collect();
                let message = format!("the volume {volume} is in use by {}", names.join(", "));
                return Err(Error::new(ErrorKind::Busy, message).with_hint(
                    "Stop that, or have it stopped and started again with `--disconnect`.",
                ));
            }
            users.iter().try_for_each(Container::refuse_auto_remove)?;
            users.retain(|user| claim.other_users.iter().all(|known| known.id != user.id));
            claim.other_users.extend(users);
            claim.volumes.push(mount.clone());
        }
        Ok(claim)
    }
}
