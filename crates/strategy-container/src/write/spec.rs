//! Making a container like another, as one that takes its place is.

use std::collections::BTreeMap;

use retake_sandbox_core::Result;
use serde_json::{Value, json};

use crate::{
    context::ContainerContext,
    engine::{
        container::{Container, LOST_IMAGE_LABEL, SHARED_NAMESPACES, fixed_mac_address, relative},
        json::{items, pick, string},
    },
};

/// How to create a container, and the networks that it joins.
pub(crate) struct ContainerSpec {
    /// The body of the request that creates it.
    pub(super) body: Value,
    pub(super) endpoints: Vec<Endpoint>,
}

/// A container's settings on one network.
pub(super) struct Endpoint {
    pub(super) network: String,
    pub(super) settings: Value,
}

impl ContainerSpec {
    /// With the same configuration, volumes, networks and ports. The engine is kept from filling
    /// the `empty` volumes from the image, as it otherwise does for each new container.
    /// `stand_in` names the image to use if its own is gone.
    pub(crate) fn replacing(
        context: &ContainerContext,
        container: &Container,
        empty: &[&str],
        stand_in: Option<&str>,
    ) -> Result<Self> {
        let mut spec = Self::like(container, empty);
        if let Some(part) = &context.setup.part {
            refer_by_name(&mut spec.body["HostConfig"], &part.names_by_id);
        }
        if let Some(image) = stand_in {
            spec.body["Image"] = image.into();
            spec.body["Labels"][LOST_IMAGE_LABEL] = container.original_image().into();
        } else {
            // Its image's name may stand for a newer one by now.
            let named = context.engine.find_image(string(&spec.body["Image"]))?;
            if named.is_none_or(|image| image["Id"] != container.image()) {
                spec.body["Image"] = container.image().into();
            }
        }
        Ok(spec)
    }

    /// All of [`Self::replacing`] but the choice of the image.
    fn like(container: &Container, empty: &[&str]) -> Self {
        let mut body = container.details["Config"].clone();
        body["HostConfig"] = container.details["HostConfig"].clone();
        if items(&body["Entrypoint"]).is_empty() {
            // Leaving it out would ask for the image's.
            body["Entrypoint"] = json!([""]);
        }
        if container.is_derived_from_id(&body["Hostname"]) || container.shares_network() {
            body["Hostname"] = Value::Null;
        }
        if container.shares_network() {
            body["ExposedPorts"] = Value::Null;
        }
        keep_volumes(container, &mut body["HostConfig"], empty);
        let mut endpoints = Vec::new();
        for (network, found) in container.networks() {
            let mut settings = pick(&found, &["IPAMConfig", "Links", "DriverOpts", "GwPriority"]);
            let aliases = container.aliases(&found);
            if !aliases.is_empty() {
                settings["Aliases"] = aliases.into();
            }
            settings["MacAddress"] = fixed_mac_address(&found).into();
            endpoints.push(Endpoint { network, settings });
        }
        Self { body, endpoints }
    }

    /// Creates the container, and does not start it.
    pub(crate) fn create(mut self, context: &ContainerContext, name: &str) -> Result<Container> {
        let engine = &context.engine;
        // The engine joins it to the network of its mode, even if the old one had left that.
        let mode = self.network_of_mode();
        let has_left_all = self.endpoints.is_empty()
            && !matches!(mode.as_str(), "none" | "host")
            && !mode.starts_with("container:");
        self.move_first_endpoint_to_body();
        let id = context.create_container(name, self.body)?;
        for Endpoint { network, settings } in self.endpoints {
            engine.connect(&id, &network, &settings)?;
        }
        if has_left_all {
            for network in Container::require(engine, &id)?.networks().keys() {
                engine.disconnect(&id, network)?;
            }
        }
        Container::require(engine, &id)
    }

    /// The network that its `NetworkMode` stands for.
    fn network_of_mode(&self) -> String {
        match string(&self.body["HostConfig"]["NetworkMode"]) {
            "default" => "bridge".to_owned(),
            network => network.to_owned(),
        }
    }

    /// Older engines take only one network at creation. That is the one of the container's mode,
    /// or else the first, which then becomes its mode.
    fn move_first_endpoint_to_body(&mut self) {
        if self.endpoints.is_empty() {
            return;
        }
        let of_mode = self.network_of_mode();
        let mode = &mut self.body["HostConfig"]["NetworkMode"];
        let position = self
            .endpoints
            .iter()
            .position(|endpoint| endpoint.network == of_mode || endpoint.network == *mode);
        let Endpoint { network, settings } = self.endpoints.remove(position.unwrap_or(0));
        if position.is_none() {
            *mode = network.clone().into();
        }
        self.body["NetworkingConfig"] = json!({"EndpointsConfig": {network: settings}});
    }
}

/// Makes `settings` refer to other containers by their names, since those may have new ids too.
fn refer_by_name(settings: &mut Value, names_by_id: &BTreeMap<String, String>) {
    let rename = |reference: &mut Value| {
        let Some(text) = reference.as_str() else { return };
        let parts = text.split(':').map(|part| names_by_id.get(part).map_or(part, String::as_str));
        *reference = parts.collect::<Vec<_>>().join(":").into();
    };
    for mode in SHARED_NAMESPACES {
        rename(&mut settings[mode]);
    }
    settings["VolumesFrom"].as_array_mut().into_iter().flatten().for_each(rename);
}

/// A request to mount a mount point's volume by its name, which even an anonymous volume has.
pub(super) fn request_by_name(container: &Container, point: &Value) -> Value {
    let plain =
        json!({"Type": "volume", "Target": point["Destination"], "ReadOnly": point["RW"] != true});
    let mut mount = container.request_for(point).cloned().unwrap_or(plain);
    mount["Source"] = point["Name"].clone();
    mount
}

/// Makes `settings` ask for the very volumes that the container has.
fn keep_volumes(container: &Container, settings: &mut Value, empty: &[&str]) {
    let mut mounts = items(container.setting("Mounts")).to_vec();
    for point in container.mount_points().iter().filter(|point| point["Type"] == "volume") {
        let is_here =
            |destination: &str| relative(destination) == relative(string(&point["Destination"]));
        let is_bound_here = |bind: &Value| string(bind).split(':').nth(1).is_some_and(is_here);
        if items(container.setting("Binds")).iter().any(is_bound_here) {
            continue;
        }
        let mut mount = request_by_name(container, point);
        if empty.contains(&string(&point["Name"])) {
            mount["VolumeOptions"]["NoCopy"] = true.into();
        }
        mounts.retain(|other| !is_here(string(&other["Target"])));
        mounts.push(mount);
    }
    settings["Mounts"] = mounts.into();
    for bind in settings["Binds"].as_array_mut().into_iter().flatten() {
        // A bind is `SOURCE:DESTINATION` or `SOURCE:DESTINATION:OPTIONS`.
        let parts: Vec<&str> = string(bind).split(':').collect();
        let has_nocopy = parts.get(2).is_some_and(|options| options.contains("nocopy"));
        if empty.contains(&parts[0]) && !has_nocopy {
            let separator = if parts.len() > 2 { ',' } else { ':' };
            *bind = format!("{}{separator}nocopy", string(bind)).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_keeps_anonymous_volumes_and_leaves_empty_ones_empty() {
        let container = Container::described_by(json!({
            "HostConfig": {"Binds": ["logs:/logs", "cache:/cache:rw"]},
            "Mounts": [
                {"Type": "volume", "Name": "logs", "Destination": "/logs", "RW": true},
                {"Type": "volume", "Name": "cache", "Destination": "/cache", "RW": true},
                {"Type": "volume", "Name": "0f3a", "Destination": "/data", "RW": true},
            ],
        }));
        let spec = ContainerSpec::like(&container, &["logs", "cache"]);
        let expected = json!({
            "Binds": ["logs:/logs:nocopy", "cache:/cache:rw,nocopy"],
            "Mounts": [{"Type": "volume", "Source": "0f3a", "Target": "/data", "ReadOnly": false}],
        });
        assert_eq!(spec.body["HostConfig"], expected);
    }

    #[test]
    fn a_replacement_drops_the_names_that_came_from_the_old_id() {
        let container = Container::described_by(json!({
            "Id": "0123456789abcdef",
            "Config": {"Hostname": "0123456789ab"},
            "NetworkSettings": {"Networks": {"app": {"Aliases": ["db", "0123456789ab"]}}},
        }));
        let spec = ContainerSpec::like(&container, &[]);
        assert_eq!(spec.body["Hostname"], Value::Null);
        assert_eq!(spec.endpoints[0].settings["Aliases"], json!(["db"]));
    }

    #[test]
    fn a_container_is_created_on_the_network_of_its_mode_or_else_on_its_first() {
        for (mode, first, new_mode) in [("default", "bridge", "default"), ("left", "app", "app")] {
            let container = Container::described_by(json!({
                "HostConfig": {"NetworkMode": mode},
                "NetworkSettings": {"Networks": {"app": {}, "bridge": {}}},
            }));
            let mut spec = ContainerSpec::like(&container, &[]);
            spec.move_first_endpoint_to_body();
            assert!(spec.body["NetworkingConfig"]["EndpointsConfig"][first].is_object());
            assert_eq!(spec.body["HostConfig"]["NetworkMode"], new_mode);
            assert_eq!(spec.endpoints.len(), 1);
        }
    }

    #[test]
    fn a_network_whose_name_ends_in_default_is_not_the_bridge() {
        let container = Container::described_by(json!({
            "HostConfig": {"NetworkMode": "app_default"},
            "NetworkSettings": {"Networks": {"app_bridge": {}, "app_default": {}}},
        }));
        let mut spec = ContainerSpec::like(&container, &[]);
        spec.move_first_endpoint_to_body();
        assert!(spec.body["NetworkingConfig"]["EndpointsConfig"]["app_default"].is_object());
    }
}
