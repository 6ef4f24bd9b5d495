//! Naming what others can see to be different about a container that has taken another's place.

use std::collections::BTreeSet;

use retake_sandbox_core::text;
use serde_json::Value;

use crate::engine::{
    container::{Container, RunState, fixed_mac_address},
    json::{fields, is_alike, items, string},
};

/// What will be different in any case, as a sentence. The `empty` volumes are mounted so that
/// the engine does not fill them.
pub(super) fn expected(old: &Container, empty: &[&str]) -> String {
    let mut parts = vec!["Its id and logs are new"];
    if old.is_derived_from_id(&old.details["Config"]["Hostname"]) {
        parts.push("so is its host name, which is its id");
    }
    let has_chosen_address = |network: &Value| {
        !string(&network["IPAddress"]).is_empty()
            && string(&network["IPAMConfig"]["IPv4Address"]).is_empty()
    };
    if old.networks().values().any(has_chosen_address) {
        parts.push("addresses that the engine chose may change");
    }
    if old.details["State"]["Status"] == "exited" {
        parts.push("its status is `created`, with no exit code");
    }
    let is_anonymous = |point: &Value| {
        let name = string(&point["Name"]);
        let is_bound = |bind: &Value| string(bind).split(':').next() == Some(name);
        point["Type"] == "volume"
            && !items(old.setting("Binds")).iter().any(is_bound)
            && old.request_for(point).is_none_or(|request| request["Source"] != name)
    };
    if old.mount_points().iter().any(is_anonymous) {
        parts.push("`docker rm -v` will leave its anonymous volumes");
    }
    if !empty.is_empty() {
        parts.push("its empty volumes are mounted with `nocopy`");
    }
    format!("{}.", parts.join("; "))
}

/// What else has turned out to be different, as a sentence.
pub(super) fn observed(old: &Container, new: &Container) -> Option<String> {
    let mut parts = Vec::new();
    if old.run_state != RunState::Stopped {
        parts.extend(moved_ports(old, new));
    }
    let old_image = &old.details["Config"]["Image"];
    let new_image = &new.details["Config"]["Image"];
    if old.image() != new.image() {
        parts.push(format!(
            "its image is gone, so it has one made of its saved files, {}",
            text::escape(string(new_image))
        ));
    } else if old_image != new_image {
        parts.push(format!(
            "it names its image by id, since {} no longer stands for that one",
            text::escape(string(old_image))
        ));
    }
    // Values are left out, since a variable may hold a password.
    let mut settings = changed_keys(&config(old), &config(new), "Config");
    settings.extend(changed_keys(&host_config(old), &host_config(new), "HostConfig"));
    settings.extend(changed_keys(&mounts(old), &mounts(new), "Mounts"));
    settings.extend(changed_keys(&networks(old), &networks(new), "Networks"));
    if !settings.is_empty() {
        parts.push(format!("`docker inspect` shows other values for {}", settings.join(", ")));
    }
    if parts.is_empty() {
        return None;
    }
    Some(format!("The new container {} differs from the old: {}.", old.name, parts.join("; ")))
}

/// The engine chooses a host port anew whenever a container starts, unless one was asked for.
fn moved_ports(old: &Container, new: &Container) -> Vec<String> {
    let host_ports = |bindings: &Value| {
        let ports: BTreeSet<&str> =
            items(bindings).iter().map(|binding| string(&binding["HostPort"])).collect();
        Vec::from_iter(ports).join(" and ")
    };
    let mut moved = Vec::new();
    for (port, bindings) in fields(&old.details["NetworkSettings"]["Ports"]) {
        let before = host_ports(bindings);
        let after = host_ports(&new.details["NetworkSettings"]["Ports"][port]);
        if before != after && !after.is_empty() {
            moved.push(format!("port {port} is published at {after}, and was at {before}"));
        }
    }
    moved
}

fn changed_keys(old: &Value, new: &Value, section: &str) -> Vec<String> {
    let keys: BTreeSet<&String> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|all| all.keys()).collect();
    let changed = keys.into_iter().filter(|key| !is_alike(&old[key], &new[key]));
    changed.map(|key| format!("{section}.{}", text::escape(key))).collect()
}

/// Its `Config` without the image and a derived host name, which have sentences of their own.
fn config(container: &Container) -> Value {
    let mut config = container.details["Config"].clone();
    config["Image"] = Value::Null;
    if container.is_derived_from_id(&config["Hostname"]) || container.shares_network() {
        config["Hostname"] = Value::Null;
    }
    config
}

/// Its `HostConfig` without the ways to ask for mounts, which are compared by what they lead to.
fn host_config(container: &Container) -> Value {
    let mut settings = container.details["HostConfig"].clone();
    for key in ["Binds", "Mounts"] {
        settings[key] = Value::Null;
    }
    // A link is spelled with the name of the container that has it.
    let link = |link: &Value| string(link).replace(&format!(":/{}/", container.name), ":");
    let links: BTreeSet<String> = items(&settings["Links"]).iter().map(link).collect();
    settings["Links"] = Vec::from_iter(links).into();
    settings
}

fn mounts(container: &Container) -> Value {
    let mount = |point: &Value| {
        let source = if point["Type"] == "volume" { &point["Name"] } else { &point["Source"] };
        let facts = vec![point["Type"].clone(), source.clone(), point["RW"].clone()];
        (string(&point["Destination"]).to_owned(), facts)
    };
    container.mount_points().iter().map(mount).collect()
}

fn networks(container: &Container) -> Value {
    let mut facts = serde_json::Map::new();
    for (name, network) in container.networks() {
        facts.insert(name.clone(), true.into());
        facts.insert(format!("{name}.Aliases"), container.aliases(&network).into());
        facts.insert(format!("{name}.MacAddress"), fixed_mac_address(&network).into());
        for key in ["IPAMConfig", "Links", "DriverOpts", "GwPriority"] {
            facts.insert(format!("{name}.{key}"), network[key].clone());
        }
    }
    facts.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn container(host_port: &str, variable: &str) -> Container {
        Container::described_by(json!({
            "Name": "/web",
            "State": {"Status": "running"},
            "Config": {"Env": [variable]},
            "NetworkSettings": {"Ports": {"80/tcp": [{"HostPort": host_port}]}},
        }))
    }

    #[test]
    fn an_equal_container_needs_no_sentence() {
        assert_eq!(observed(&container("8080", "A=1"), &container("8080", "A=1")), None);
    }

    #[test]
    fn a_moved_port_is_given_and_a_changed_variable_is_only_named() {
        assert_eq!(
            observed(&container("8080", "A=1"), &container("8081", "A=2")).unwrap(),
            "The new container web differs from the old: port 80/tcp is published at 8081, \
             and was at 8080; `docker inspect` shows other values for Config.Env."
        );
    }
}
