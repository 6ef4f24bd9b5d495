//! Removing a sandbox from the engine.

use retake_sandbox_core::Result;

use super::{ContainerContext, plan_network, sandbox_name};
use crate::{
    engine::json::{items, string},
    labels,
};

impl ContainerContext<'_> {
    /// Removes all that has both the sandbox's name and its plan's label, and those of the plan's
    /// networks that no other sandbox is on.
    pub(crate) fn remove_all(&self) -> Result<()> {
        let engine = &self.engine;
        let prefix = sandbox_name(self.record);
        let label = format!("{}={}", labels::PLAN, self.record.plan_id);
        let is_own = |name: &str| {
            name.trim_start_matches('/')
                .strip_prefix(&prefix)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', ':']))
        };
        for found in engine.containers("label", &[&label])? {
            if items(&found["Names"]).iter().any(|name| is_own(string(name))) {
                engine.remove_container(string(&found["Id"]))?;
            }
        }
        for volume in engine.volumes_labelled(&label)? {
            if is_own(string(&volume["Name"])) {
                engine.remove_volume(string(&volume["Name"]))?;
            }
        }
        for image in engine.images_labelled(&label)? {
            for tag in items(&image["RepoTags"]).iter().map(string).filter(|tag| is_own(tag)) {
                engine.remove_image(tag)?;
            }
        }
        for network in engine.networks_labelled(&label)? {
            let name = string(&network["Name"]);
            if name.starts_with(&plan_network(self.record, ""))
                && engine.containers("network", &[name])?.is_empty()
            {
                engine.remove_network(string(&network["Id"]))?;
            }
        }
        Ok(())
    }
}
