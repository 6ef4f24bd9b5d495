//! Listing, stopping, naming and removing what a plan's commands have made.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, UNIX_EPOCH},
};

use retake_confine::StartedContainer;
use retake_sandbox_core::{ErrorKind, PlanId, Result, text};
use serde_json::{Value, json};

use super::{
    ledger::{Bond, Entry, Kind, Ledger},
    own_prefix, private_prefix,
};
use crate::{
    engine::{
        Engine,
        container::{Container, listed_name},
        json::{items, string},
        optional,
    },
    labels,
    parallel::for_each,
};

/// How many things a sentence names.
const NAMED: usize = 10;

/// Calls `work` for each engine that has `wanted` entries, with those entries.
fn on_each_engine(
    ledger: &Ledger,
    wanted: impl Fn(&Entry) -> bool,
    mut work: impl FnMut(&Engine, &[Entry]) -> Result<()>,
) -> Result<()> {
    let mut by_host: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
    for entry in ledger.entries()?.into_iter().filter(wanted) {
        by_host.entry(entry.host.clone()).or_default().push(entry);
    }
    for (host, entries) in by_host {
        match Engine::at(host) {
            // When the engine stopped, it removed these.
            Err(error)
                if error.kind() == ErrorKind::Unavailable
                    && entries.iter().all(|entry| entry.bond == Bond::TiedWhileRunning) => {}
            engine => work(&engine?, &entries)?,
        }
    }
    Ok(())
}

fn is_tied(entry: &Entry) -> bool {
    entry.bond != Bond::Free
}

/// The containers among `entries` that still exist, as the engine lists them.
fn containers_among(engine: &Engine, entries: &[Entry]) -> Result<Vec<Value>> {
    let ids: BTreeSet<&str> = entries.iter().map(|entry| entry.id.as_str()).collect();
    let mut listed = engine.containers("id", &[])?;
    listed.retain(|container| ids.contains(string(&container["Id"])));
    Ok(listed)
}

fn is_running(listed: &Value) -> bool {
    matches!(string(&listed["State"]), "running" | "restarting" | "paused")
}

fn as_started(listed: &Value) -> StartedContainer {
    let created_at = UNIX_EPOCH + Duration::from_secs(listed["Created"].as_u64().unwrap_or(0));
    let (id, image) = (string(&listed["Id"]), string(&listed["Image"]));
    StartedContainer::new(id, listed_name(listed), image, created_at)
}

pub(super) fn running(ledger: &Ledger) -> Result<Vec<StartedContainer>> {
    let mut running = Vec::new();
    on_each_engine(ledger, is_tied, |engine, entries| {
        running.extend(
            containers_among(engine, entries)?.iter().filter(|it| is_running(it)).map(as_started),
        );
        Ok(())
    })?;
    running.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(running)
}

pub(super) fn stop(ledger: &Ledger) -> Result<Vec<StartedContainer>> {
    let stopped = running(ledger)?;
    on_each_engine(ledger, is_tied, stop_all)?;
    Ok(stopped)
}

fn stop_all(engine: &Engine, entries: &[Entry]) -> Result<()> {
    let stop = |listed: &Value| {
        let Some(container) = Container::find(engine, string(&listed["Id"]))? else {
            return Ok(());
        };
        let id = &container.id;
        // The engine would start it again when it starts itself, and make the mounts' sources anew.
        if container.setting("RestartPolicy")["Name"] == "always" {
            let (path, never) =
                (format!("/containers/{id}/update"), json!({"RestartPolicy": {"Name": "no"}}));
            engine.call("keep a container from restarting", engine.post(&path, &never))?;
        }
        if is_running(listed) {
            container.stop(engine, true)?;
        }
        if *container.setting("AutoRemove") == true && listed["State"] != "created" {
            let path = format!("/containers/{id}/wait?condition=removed");
            engine.query("wait for a container to go", engine.post(&path, &json!({})))?;
        }
        Ok(())
    };
    // One may end, and be removed, at any moment.
    for_each(&containers_among(engine, entries)?, |listed| optional(stop(listed))).map(drop)
}

pub(super) fn leftovers(ledger: &Ledger, plan: &PlanId) -> Result<Vec<String>> {
    let (mut free, mut kept) = (BTreeSet::new(), BTreeSet::new());
    let is_named = |entry: &Entry| {
        entry.bond == Bond::Free || matches!(entry.kind, Kind::Volume | Kind::Image)
    };
    on_each_engine(ledger, is_named, |engine, entries| {
        for listed in containers_among(engine, entries)? {
            // One that has ended under `--rm` is about to go.
            let is_going = !is_running(&listed)
                && Container::find(engine, string(&listed["Id"]))?
                    .is_none_or(|it| *it.setting("AutoRemove") == true);
            if !is_going {
                free.insert((Kind::Container, listed_name(&listed).to_owned()));
            }
        }
        for Entry { kind, id, bond, .. } in entries {
            let name = match kind {
                Kind::Container => None,
                Kind::Volume => engine.has_volume(id)?.then(|| id.clone()),
                Kind::Network => engine.find_network(id)?.map(|it| string(&it["Name"]).to_owned()),
                Kind::Image => engine.has_image(id)?.then(|| id.clone()),
            };
            let things = if *bond == Bond::Free { &mut free } else { &mut kept };
            things.extend(name.map(|name| (*kind, name)));
        }
        Ok(())
    })?;
    let free = enumerate(&free).map(|names| {
        format!("Left alone on the Docker engine, where commands made them: {names}.")
    });
    let kept = enumerate(&kept).map(|names| {
        format!("Kept on the Docker engine until `retake plan purge {plan}`: {names}.")
    });
    Ok(free.into_iter().chain(kept).collect())
}

fn enumerate(things: &BTreeSet<(Kind, String)>) -> Option<String> {
    let name =
        |(kind, name): &(Kind, String)| format!("the {} {}", kind.noun(), text::escape(name));
    let mut names: Vec<String> = things.iter().take(NAMED).map(name).collect();
    if things.len() > NAMED {
        names.push(format!("and {} more", things.len() - NAMED));
    }
    (!names.is_empty()).then(|| names.join(", "))
}

pub(super) fn release(ledger: &Ledger, plan: &PlanId) -> Result<()> {
    let label = format!("{}={plan}", labels::PLAN);
    let is_of_clone = |name: &str| {
        name.starts_with(&own_prefix(plan)) && !name.starts_with(&private_prefix(plan))
    };
    on_each_engine(ledger, is_tied, |engine, entries| {
        stop_all(engine, entries)?;
        for listed in containers_among(engine, entries)? {
            // Even a container that is stopped keeps a volume from being removed.
            if items(&listed["Mounts"]).iter().any(|point| is_of_clone(string(&point["Name"]))) {
                remove_with_anonymous_volumes(engine, &listed)?;
            }
        }
        for network in engine.networks_labelled(&label)? {
            let name = string(&network["Name"]);
            for listed in engine.containers("network", &[name])? {
                if !is_of_clone(listed_name(&listed)) {
                    engine.disconnect(string(&listed["Id"]), name)?;
                }
            }
            // An engine has addresses for only about thirty.
            if name.starts_with(&private_prefix(plan)) {
                engine.remove_network(string(&network["Id"]))?;
            }
        }
        Ok(())
    })
}

fn remove_with_anonymous_volumes(engine: &Engine, listed: &Value) -> Result<()> {
    let options =
        bollard::query_parameters::RemoveContainerOptions { force: true, v: true, link: false };
    let request = engine.docker.remove_container(string(&listed["Id"]), Some(options));
    optional(engine.call(&format!("remove the container {}", listed_name(listed)), request))
        .map(drop)
}

/// The plan has been released before this.
pub(super) fn purge(ledger: &Ledger, plan: &PlanId) -> Result<()> {
    let label = format!("{}={plan}", labels::PLAN);
    on_each_engine(ledger, is_tied, |engine, entries| {
        // A private container is not in the ledger if its keeper was killed at that moment.
        let mut private = engine.containers("label", &[&label])?;
        private.retain(|listed| listed_name(listed).starts_with(&private_prefix(plan)));
        for listed in containers_among(engine, entries)?.iter().chain(&private) {
            remove_with_anonymous_volumes(engine, listed)?;
        }
        for volume in engine.volumes_labelled(&label)? {
            if string(&volume["Name"]).starts_with(&private_prefix(plan)) {
                engine.remove_volume(string(&volume["Name"]))?;
            }
        }
        let mut images = entries.iter().filter(|entry| entry.kind == Kind::Image);
        images.try_for_each(|image| match engine.remove_image(&image.id) {
            // A container that a command made from it is left alone, and so is its image.
            Err(_) if !engine.containers("ancestor", &[&image.id])?.is_empty() => Ok(()),
            removed => removed,
        })
    })?;
    ledger.remove()
}
