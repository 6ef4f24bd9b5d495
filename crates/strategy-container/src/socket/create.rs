//! The request that makes a container.

use retake_sandbox_core::Result;
use retake_store::random;
use serde_json::{Map, Value, json};

use super::{
    call::{Call, items_at, spell},
    containers::{self, Standing},
    gate::{Answer, refusal},
    image_names,
    ledger::{Bond, Kind},
    mounts::Mounts,
    networks::{lead_endpoint, own_network},
    present::shown_labels,
    view::{View, project_in},
};
use crate::{
    context::plan_network,
    engine::{
        container::{DEFAULT_BRIDGE, SHARED_NAMESPACES},
        json::{fields, items, string},
    },
    labels,
};

const HOST_KEYS: [&str; 8] =
    ["AutoRemove", "Binds", "IpcMode", "Links", "Mounts", "NetworkMode", "PidMode", "VolumesFrom"];

/// A container that a command asks for.
struct NewContainer<'a> {
    view: &'a View<'a>,
    /// Set if compose asks, which makes the container private.
    project: Option<&'a str>,
    /// The name that commands know a private container by.
    alias: Option<&'a str>,
    /// Whether it gets anything of the plan's.
    is_tied: bool,
}

pub(super) fn container(view: &View, call: &mut Call) -> Result<Answer> {
    spell(&mut call.body, &["HostConfig", "Image", "Labels", "NetworkingConfig"])?;
    if let Some(private) = image_names::private(view, string(&call.body["Image"]))? {
        call.body["Image"] = private.into();
    }
    let asked_labels = call.body["Labels"].clone();
    let project = project_in(&asked_labels);
    let mut name = call.parameter("name").trim_start_matches('/').to_owned();
    if project.is_some() {
        require_new_service(view, &asked_labels)?;
        if name.is_empty() {
            name = format!("{:016x}", random()?);
        }
        containers::require_unshadowed(view, &name)?;
        call.set_parameter("name", &view.private_name(&name));
        call.body["Labels"] = view.private_labels(&asked_labels);
    } else {
        containers::require_free_name(view, &name)?;
    }

    let mut networking = call.body["NetworkingConfig"].take();
    spell(&mut networking, &["EndpointsConfig"])?;
    // Without a `HostConfig`, the engine looks for its settings among the others.
    let host = match call.body["HostConfig"] {
        Value::Null => &mut call.body,
        _ => &mut call.body["HostConfig"],
    };
    spell(host, &HOST_KEYS)?;
    let mounts = Mounts::lead(view, host, project)?;
    let is_tied = mounts.is_tied || project.is_some();
    let mut new = NewContainer { view, project, alias: project.and(Some(&name)), is_tied };
    new.lead_shared(host)?;
    new.lead_networks(host, &mut networking["EndpointsConfig"])?;
    let bond = match (new.is_tied, host["AutoRemove"] == true) {
        (false, _) => Bond::Free,
        (true, false) => Bond::Tied,
        (true, true) => Bond::TiedWhileRunning,
    };
    call.body["NetworkingConfig"] = networking;

    let new_volumes = mounts.new_volumes;
    Ok(Answer::rewrite(move |view, made| {
        view.note(Kind::Container, string(&made["Id"]), bond)?;
        new_volumes.iter().try_for_each(|name| view.note(Kind::Volume, name, Bond::Free))
    }))
}

/// Compose makes a second container for a service when it replaces the first, or scales it.
fn require_new_service(view: &View, asked: &Value) -> Result<()> {
    if string(&asked[labels::ONE_OFF]).eq_ignore_ascii_case("true") {
        return Ok(());
    }
    let label = format!("{}={}", labels::PLAN, view.plan);
    for listed in view.engine.containers("label", &[&label])? {
        let shown = shown_labels(&listed["Labels"]);
        let is_clone = listed["Labels"][labels::ORIGINAL].is_string();
        if is_clone && [labels::PROJECT, labels::SERVICE].iter().all(|key| shown[key] == asked[key])
        {
            return Err(refusal(
                format!(
                    "the service {} is part of the sandbox of plan {}, so it cannot be replaced or scaled",
                    string(&asked[labels::SERVICE]),
                    view.plan
                ),
                "`docker compose up --no-recreate` starts it as it is. To replace the real one \
                 reversibly, use a plan that is `--in-place`.",
            ));
        }
    }
    Ok(())
}

impl NewContainer<'_> {
    /// Rewrites the settings that share another container's volumes or namespaces.
    fn lead_shared(&mut self, host: &mut Value) -> Result<()> {
        for from in items_at(host, "VolumesFrom") {
            let (asked, mode) = string(from).split_once(':').unwrap_or((string(from), "rw"));
            let only_reads = mode.split(',').any(|it| it == "ro");
            *from = format!("{}:{mode}", self.lead_other(asked, !only_reads)?).into();
        }
        for key in SHARED_NAMESPACES {
            if let Some(asked) = string(&host[key]).strip_prefix("container:") {
                // Through /proc, another's processes give away its files.
                host[key] =
                    format!("container:{}", self.lead_other(asked, key == "PidMode")?).into();
            }
        }
        Ok(())
    }

    /// The container that is meant by `asked`. With `can_write`, the new one can write what that can.
    fn lead_other(&mut self, asked: &str, can_write: bool) -> Result<String> {
        let view = self.view;
        let Some((other, standing)) = containers::find(view, asked)? else {
            return Ok(asked.to_owned());
        };
        match standing {
            Standing::StandIn(_) => self.is_tied = true,
            Standing::Original => return Err(view.refuse_original(Kind::Container, &other.name)),
            Standing::Other => {
                if can_write {
                    containers::require_harmless(view, &other)?;
                }
                let entries = view.ledger().entries()?;
                self.is_tied |= entries.iter().any(|it| it.id == other.id && it.bond != Bond::Free);
            }
        }
        Ok(other.id)
    }

    /// Rewrites `NetworkMode` and `Links` in `host`, and the `endpoints`, which are by network.
    fn lead_networks(&mut self, host: &mut Value, endpoints: &mut Value) -> Result<()> {
        let view = self.view;
        let mut led = Map::new();
        for (network, settings) in fields(endpoints) {
            let mut settings = settings.clone();
            let own = own_network(view, network, self.project)?;
            if own.is_some() {
                lead_endpoint(view, &mut settings, self.alias)?;
                self.is_tied = true;
            }
            led.insert(own.unwrap_or_else(|| network.clone()), settings);
        }
        let mut links_to_own = false;
        for link in items_at(host, "Links") {
            let (text, is_own) = containers::lead_link(view, string(link))?;
            *link = text.into();
            links_to_own |= is_own;
        }

        let mode = string(&host["NetworkMode"]).to_owned();
        if let Some(own) = own_network(view, &mode, self.project)? {
            if led.is_empty() {
                lead_endpoint(view, led.entry(&own).or_insert(Value::Null), self.alias)?;
            }
            host["NetworkMode"] = own.into();
            self.is_tied = true;
        } else if links_to_own
            && matches!(mode.as_str(), "" | "default" | DEFAULT_BRIDGE)
            && let Some(record) = view.records.first()
        {
            // The clones of containers on the default bridge are on the plan's own.
            let own = plan_network(record, DEFAULT_BRIDGE);
            led = Map::from_iter([(own.clone(), json!({"Links": items(&host["Links"])}))]);
            host["Links"] = Value::Null;
            host["NetworkMode"] = own.into();
            self.is_tied = true;
        }
        *endpoints = led.into();
        Ok(())
    }
}
