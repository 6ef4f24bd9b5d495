//! Making a container like another: as its clone, or to take its place.

use std::{net::Ipv4Addr, path::Path};

use retake_sandbox_core::{Result, Url};
use serde_json::{Value, json};

use crate::{
    container::{Container, relative},
    description::pick,
    engine::{items, string},
    image::LOST_IMAGE_LABEL,
    site::{Site, stem, volume_mount},
};

/// Labels by which other tools would take a clone for the original.
const CLAIMING_LABELS: [&str; 4] =
    ["com.docker.compose.", "devcontainer.local_folder", "devcontainer.config_file", "traefik."];

/// How to create a container, and the networks that it joins.
pub(crate) struct Spec {
    body: Value,
    networks: Vec<(String, Value)>,
}

impl Spec {
    /// With the same configuration, volumes, networks and ports. The engine is kept from filling
    /// the `empty` volumes from the image, as it otherwise does for each new container.
    /// `stand_in` names the image to use if its own is gone.
    pub(crate) fn replacing(
        site: &Site,
        container: &Container,
        empty: &[&str],
        stand_in: Option<&str>,
    ) -> Result<Self> {
        let mut body = container.details["Config"].clone();
        body["HostConfig"] = container.details["HostConfig"].clone();
        if let Some(image) = stand_in {
            body["Image"] = image.into();
            body["Labels"][LOST_IMAGE_LABEL] = container.true_image().into();
        } else {
            // Its image's name may stand for a newer one by now.
            let named = site.engine.find_image(string(&body["Image"]))?;
            if named.is_none_or(|image| image["Id"] != container.image()) {
                body["Image"] = container.image().into();
            }
        }
        if items(&body["Entrypoint"]).is_empty() {
            // Leaving it out would ask for the image's.
            body["Entrypoint"] = json!([""]);
        }
        if container.is_own_id(&body["Hostname"]) || shares_network(container) {
            body["Hostname"] = Value::Null;
        }
        if shares_network(container) {
            body["ExposedPorts"] = Value::Null;
        }
        keep_volumes(container, &mut body["HostConfig"], empty);
        let mut networks = Vec::new();
        for (name, found) in container.networks() {
            let mut endpoint = pick(&found, &["IPAMConfig", "Links", "DriverOpts", "GwPriority"]);
            let aliases = aliases(container, &found);
            if !aliases.is_empty() {
                endpoint["Aliases"] = aliases.into();
            }
            endpoint["MacAddress"] = fixed_mac_address(&found).into();
            networks.push((name, endpoint));
        }
        Ok(Self { body, networks })
    }

    /// With volumes of its own, which this makes, and with nothing that is the original's alone.
    pub(crate) fn cloning(
        site: &Site,
        original: &Container,
        stand_in: Option<&str>,
    ) -> Result<Self> {
        let Self { mut body, mut networks } = Self::replacing(site, original, &[], stand_in)?;
        networks
            .iter_mut()
            .for_each(|(_, endpoint)| *endpoint = json!({"Links": endpoint["Links"]}));
        // An image's label can be overridden, and not removed.
        let image = site.engine.find_image(original.image())?.unwrap_or_default();
        let inherited =
            image["Config"]["Labels"].as_object().into_iter().flatten().map(|(key, _)| key);
        let mut labels = site.labels();
        inherited
            .filter(|key| CLAIMING_LABELS.iter().any(|claim| key.starts_with(claim)))
            .for_each(|key| labels[key] = "".into());
        body["Labels"] = labels;
        for key in ["Hostname", "MacAddress"] {
            body[key] = Value::Null;
        }

        let (mounts, binds) = clone_mounts(site, original)?;
        let settings = &mut body["HostConfig"];
        for key in [
            "PortBindings",
            "PublishAllPorts",
            "RestartPolicy",
            "AutoRemove",
            "VolumesFrom",
            "ContainerIDFile",
        ] {
            settings[key] = Value::Null;
        }
        (settings["Mounts"], settings["Binds"]) = (mounts.into(), binds.into());
        if shares_network(original) {
            (settings["NetworkMode"], networks) = ("none".into(), Vec::new());
        }
        Ok(Self { body, networks })
    }

    /// Creates the container, and does not start it.
    pub(crate) fn create(mut self, site: &Site, name: &str) -> Result<Container> {
        let (engine, mode) = (
            &site.engine,
            string(&self.body["HostConfig"]["NetworkMode"]).replace("default", "bridge"),
        );
        // The engine joins it to the network of its mode, even if the old one had left that.
        let has_left_all = self.networks.is_empty()
            && !matches!(mode.as_str(), "none" | "host")
            && !mode.starts_with("container:");
        // Older engines take one network at creation.
        let first = self.networks.iter().position(|(network, _)| {
            *network == mode || *network == self.body["HostConfig"]["NetworkMode"]
        });
        if let Some(index) = first.or((!self.networks.is_empty()).then_some(0)) {
            let (network, endpoint) = self.networks.remove(index);
            if first.is_none() {
                self.body["HostConfig"]["NetworkMode"] = network.clone().into();
            }
            self.body["NetworkingConfig"] = json!({"EndpointsConfig": {network: endpoint}});
        }
        let id = site.create_container(name, self.body)?;
        for (network, endpoint) in self.networks {
            let path = format!("/networks/{}/connect", Url::encode(&network));
            let request = json!({"Container": id, "EndpointConfig": endpoint});
            engine
                .call(&format!("connect a container to {network}"), engine.post(&path, &request))?;
        }
        if has_left_all {
            for network in Container::require(engine, &id)?.networks().keys() {
                let path = format!("/networks/{}/disconnect", Url::encode(network));
                let request = json!({"Container": id});
                engine.call(
                    &format!("disconnect a container from {network}"),
                    engine.post(&path, &request),
                )?;
            }
        }
        Container::require(engine, &id)
    }
}

/// The names that a container was given on a network.
pub(crate) fn aliases(container: &Container, network: &Value) -> Vec<Value> {
    items(&network["Aliases"]).iter().filter(|alias| !container.is_own_id(alias)).cloned().collect()
}

/// A container's MAC address on a network, unless the engine derived it from the IP address. The
/// next container to get that IP address would get the same one.
pub(crate) fn fixed_mac_address(network: &Value) -> Option<&str> {
    let derived = string(&network["IPAddress"]).parse().ok().map(|address: Ipv4Addr| {
        let [a, b, c, d] = address.octets();
        format!("02:42:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
    });
    network["MacAddress"].as_str().filter(|mac| !mac.is_empty() && derived.as_deref() != Some(mac))
}

/// The mount of a mount point's volume by its name, which even an anonymous one has.
fn by_name(container: &Container, point: &Value) -> Value {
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
        let is_here = |place: &str| relative(place) == relative(string(&point["Destination"]));
        let is_bound_here = |bind: &Value| string(bind).split(':').nth(1).is_some_and(is_here);
        if items(container.setting("Binds")).iter().any(is_bound_here) {
            continue;
        }
        let mut mount = by_name(container, point);
        if empty.contains(&string(&point["Name"])) {
            mount["VolumeOptions"]["NoCopy"] = true.into();
        }
        mounts.retain(|other| !is_here(string(&other["Target"])));
        mounts.push(mount);
    }
    settings["Mounts"] = mounts.into();
    for bind in settings["Binds"].as_array_mut().into_iter().flatten() {
        let parts: Vec<&str> = string(bind).split(':').collect();
        let has_it = parts.get(2).is_some_and(|options| options.contains("nocopy"));
        if empty.contains(&parts[0]) && !has_it {
            let separator = if parts.len() > 2 { ',' } else { ':' };
            *bind = format!("{}{separator}nocopy", string(bind)).into();
        }
    }
}

/// A clone's `Mounts` and `Binds`.
fn clone_mounts(site: &Site, original: &Container) -> Result<(Vec<Value>, Vec<String>)> {
    let (mut mounts, mut binds) = (Vec::new(), Vec::new());
    for (index, point) in original.mount_points().iter().enumerate() {
        let (source, place) = (string(&point["Source"]), string(&point["Destination"]));
        match string(&point["Type"]) {
            "volume" if point["RW"] == true => {
                let name = format!("{}-{index}", stem(site.record));
                site.create_volume(&name)?;
                mounts.push(volume_mount(&name, place));
            }
            "volume" => mounts.push(by_name(original, point)),
            "bind" => {
                let mut redirects = site.setup.redirects.iter();
                let redirect =
                    redirects.find(|(from, to)| from == source && Path::new(to).exists());
                let source = redirect.map_or(source, |(_, to)| to);
                let read_only = redirect.is_none() || point["RW"] != true;
                let mut modes = string(&point["Mode"]).split(',');
                // Only the older form can have SELinux label the source.
                match modes.find(|mode| mode.eq_ignore_ascii_case("z") && redirect.is_some()) {
                    Some(label) if read_only => binds.push(format!("{source}:{place}:{label},ro")),
                    Some(label) => binds.push(format!("{source}:{place}:{label}")),
                    None => mounts.push(json!({
                        "Type": "bind", "Source": source, "Target": place, "ReadOnly": read_only
                    })),
                }
            }
            _ => mounts.extend(original.request_for(point).cloned()),
        }
    }
    Ok((mounts, binds))
}

/// Whether it listens on the host's own ports, or on another container's.
pub(crate) fn shares_network(container: &Container) -> bool {
    let mode = string(container.setting("NetworkMode"));
    mode == "host" || mode.starts_with("container:")
}
