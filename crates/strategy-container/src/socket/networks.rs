//! Requests that make or name a network.

use hyper::Method;
use retake_sandbox_core::Result;
use serde_json::{Value, json};

use super::{
    call::{Call, items_at, spell},
    containers::{self, Standing},
    gate::Answer,
    ledger::{Bond, Kind},
    present,
    view::{View, project_in},
    volumes::refuse_if_of_real_project,
};
use crate::engine::{
    container::DEFAULT_BRIDGE,
    json::{items, pick, string},
};

/// The values of `NetworkMode` that are no network of a user's.
const BUILT_IN: [&str; 5] = ["", "default", DEFAULT_BRIDGE, "host", "none"];

pub(super) fn create(view: &View, call: &mut Call) -> Result<Answer> {
    let body = &mut call.body;
    spell(body, &["Name", "Labels", "CheckDuplicate"])?;
    let name = string(&body["Name"]).to_owned();
    let mut bond = Bond::Free;
    if let Some(stand_in) = view.stand_in(Kind::Network, &name)? {
        // The engine then answers that it exists.
        body["Name"] = stand_in.name.clone().into();
        body["CheckDuplicate"] = true.into();
    } else if project_in(&body["Labels"]).is_some() {
        body["Name"] = view.private_name(&name).into();
        body["Labels"] = view.private_labels(&body["Labels"]);
        bond = Bond::Tied;
    }
    Ok(Answer::rewrite(move |view, made| view.note(Kind::Network, string(&made["Id"]), bond)))
}

/// The plan's own network for the one with this name or id, if it has one. For a container of a
/// compose `project`, this makes one in place of a real network of that project.
pub(super) fn own_network(
    view: &View,
    asked: &str,
    project: Option<&str>,
) -> Result<Option<String>> {
    if BUILT_IN.contains(&asked) || asked.starts_with("container:") {
        return Ok(None);
    }
    if let Some(stand_in) = view.stand_in(Kind::Network, asked)? {
        return Ok(Some(stand_in.name.clone()));
    }
    let Some(real) = view.engine.find_network(asked)? else { return Ok(None) };
    let name = string(&real["Name"]);
    if let Some(stand_in) = view.stand_in(Kind::Network, name)? {
        return Ok(Some(stand_in.name.clone()));
    }
    if project.is_none() || project != project_in(&real["Labels"]) {
        return Ok(None);
    }
    let name = view.private_name(name);
    // The real network has its addresses, so this one gets others.
    let mut body = pick(&real, &["Driver", "Internal", "Attachable"]);
    body["Name"] = name.clone().into();
    body["CheckDuplicate"] = true.into();
    body["Labels"] = view.private_labels(&real["Labels"]);
    // Compose makes several containers at once.
    let _making = view.gate.making_network.lock();
    if view.engine.find_network(&name)?.is_none() {
        view.note(Kind::Network, &name, Bond::Tied)?;
        view.engine.call("create a network", view.engine.post("/networks/create", &body))?;
    }
    Ok(Some(name))
}

/// Rewrites a container's `settings` for one of the plan's networks. `alias` is the name that
/// commands know the container by, if the engine has another.
pub(super) fn lead_endpoint(view: &View, settings: &mut Value, alias: Option<&str>) -> Result<()> {
    spell(settings, &["Aliases", "Links", "NetworkID"])?;
    settings["NetworkID"] = Value::Null;
    for link in items_at(settings, "Links") {
        *link = containers::lead_link(view, string(link))?.0.into();
    }
    let mut aliases = items(&settings["Aliases"]).to_vec();
    aliases.extend(alias.map(Value::from).filter(|alias| !aliases.contains(alias)));
    settings["Aliases"] = json!(aliases);
    Ok(())
}

pub(super) fn act_on(view: &View, call: &mut Call) -> Result<Answer> {
    let asked = call.path[1].clone();
    if call.has_body_to_read() {
        return connect_or_disconnect(view, call);
    }
    if call.only_reads() {
        call.path[1] = view.real_name(Kind::Network, &asked)?;
        return Ok(if call.method == Method::GET {
            present::one(Kind::Network)
        } else {
            Answer::Pass
        });
    }
    if let Some(own) = own_network(view, &asked, None)? {
        if let Some(clone) = view.stand_in(Kind::Network, &own)?.filter(|it| it.is_clone) {
            return Err(view.refuse_clone(Kind::Network, &clone.shown, "removed"));
        }
        call.path[1] = own;
    } else if let Some(real) = view.engine.find_network(&asked)? {
        refuse_if_of_real_project(view, Kind::Network, &real)?;
    }
    Ok(Answer::Pass)
}

fn connect_or_disconnect(view: &View, call: &mut Call) -> Result<Answer> {
    spell(&mut call.body, &["Container", "EndpointConfig"])?;
    let Some((container, standing)) = containers::find(view, string(&call.body["Container"]))?
    else {
        return Ok(Answer::Pass);
    };
    let stand_in = match standing {
        Standing::Original => return Err(view.refuse_original(Kind::Container, &container.name)),
        Standing::StandIn(stand_in) => Some(stand_in),
        Standing::Other => None,
    };
    call.body["Container"] = container.id.clone().into();
    let shown_labels = present::shown_labels(&container.details["Config"]["Labels"]);
    let project = stand_in.as_ref().and(project_in(&shown_labels));
    let Some(own) = own_network(view, &call.path[1], project)? else { return Ok(Answer::Pass) };
    if call.path[2] == "connect" {
        let alias = stand_in.as_ref().map(|it| it.shown.as_str());
        lead_endpoint(view, &mut call.body["EndpointConfig"], alias)?;
        // Closing the plan then looks for strangers on its networks.
        view.note(Kind::Network, &own, Bond::Tied)?;
    }
    call.path[1] = own;
    Ok(Answer::Pass)
}
