//! Requests that name a container which exists.

use std::path::Path;

use hyper::Method;
use retake_sandbox_core::{Error, ErrorKind, Result, text};
use serde_json::Value;

use super::{
    call::Call,
    gate::{Answer, refusal},
    ledger::Kind,
    present,
    view::{StandIn, View, project_in},
    volumes,
};
use crate::engine::{container::Container, json::string, require_name};

/// What a container is to the plan.
pub(super) enum Standing {
    StandIn(StandIn),
    Original,
    Other,
}

/// The container that a command means by `asked`, which is a name or an id.
pub(super) fn find(view: &View, asked: &str) -> Result<Option<(Container, Standing)>> {
    let name = view.real_name(Kind::Container, asked.trim_start_matches('/'))?;
    if require_name(&name).is_err() {
        return Ok(None);
    }
    let Some(container) = Container::find(view.engine, &name)? else { return Ok(None) };
    let labels = &container.details["Config"]["Labels"];
    let standing = match view.as_stand_in(&container.name, labels) {
        Some(stand_in) => Standing::StandIn(stand_in),
        None if view.is_original(Kind::Container, &container.name, labels) => Standing::Original,
        None => Standing::Other,
    };
    Ok(Some((container, standing)))
}

/// Rewrites a link, which is `NAME[:ALIAS]`. It also tells whether that leads to a stand-in.
pub(super) fn lead_link(view: &View, link: &str) -> Result<(String, bool)> {
    let (name, alias) = link.split_once(':').unwrap_or((link, link));
    Ok(match view.stand_in(Kind::Container, name.trim_start_matches('/'))? {
        Some(stand_in) => {
            (format!("{}:{}", stand_in.name, alias.rsplit('/').next().unwrap_or(alias)), true)
        }
        None => (link.to_owned(), false),
    })
}

pub(super) fn act_on(view: &View, call: &mut Call) -> Result<Answer> {
    let Some((container, standing)) = find(view, &call.path[1])? else { return Ok(Answer::Pass) };
    // The engine would look the name up anew, and might find another container by then.
    call.path[1].clone_from(&container.id);
    let action = call.path[2..].join("/");
    let takes_input = action.starts_with("attach") && call.is_set("stdin");
    let only_looks = !takes_input
        && (call.only_reads()
            || matches!(action.as_str(), "wait" | "resize" | "attach" | "unpause"));
    if only_looks {
        return Ok(if action == "json" { present::one(Kind::Container) } else { Answer::Pass });
    }
    let is_removal = call.method == Method::DELETE;
    match standing {
        Standing::Original => return Err(view.refuse_original(Kind::Container, &container.name)),
        Standing::StandIn(clone) if clone.is_clone && (is_removal || action == "rename") => {
            return Err(view.refuse_clone(Kind::Container, &clone.shown, "removed or renamed"));
        }
        Standing::StandIn(_) if action == "rename" => {
            let name = call.parameter("name").trim_start_matches('/').to_owned();
            require_unshadowed(view, &name)?;
            call.set_parameter("name", &view.private_name(&name));
        }
        Standing::StandIn(_) => {}
        Standing::Other if action == "rename" => require_free_name(view, call.parameter("name"))?,
        Standing::Other => {
            let makes_it_write =
                matches!(action.as_str(), "start" | "restart" | "exec" | "archive");
            if makes_it_write || takes_input {
                require_harmless(view, &container)?;
            } else if is_removal && call.is_set("v") {
                require_no_original_volume(view, &container)?;
            }
        }
    }
    Ok(Answer::Pass)
}

/// Fails if commands know a stand-in by `name`.
pub(super) fn require_unshadowed(view: &View, name: &str) -> Result<()> {
    if view.stand_in(Kind::Container, name)?.is_none() {
        return Ok(());
    }
    let message = format!("the container name \"/{name}\" is already in use in plan {}", view.plan);
    Err(Error::new(ErrorKind::Conflict, message).with_hint("Choose another name."))
}

/// Fails unless a container that is not private can have `name`.
pub(super) fn require_free_name(view: &View, name: &str) -> Result<()> {
    let name = name.trim_start_matches('/');
    require_unshadowed(view, name)?;
    if view.is_original(Kind::Container, name, &Value::Null) {
        return Err(view.refuse_original(Kind::Container, name));
    }
    Ok(())
}

/// Fails if a container from outside the plan can write one of its originals.
pub(super) fn require_harmless(view: &View, container: &Container) -> Result<()> {
    if view.has_made(&container.id)? {
        return Ok(());
    }
    let places = view.places()?;
    for point in container.mount_points().iter().filter(|point| point["RW"] == true) {
        let volume = match point["Name"].as_str() {
            Some(name) if point["Type"] == "volume" => view.engine.find_volume(name)?,
            _ => None,
        };
        let source = match &volume {
            Some(volume) => {
                let name = string(&volume["Name"]);
                if view.is_original(Kind::Volume, name, &volume["Labels"]) {
                    return Err(refuse_writer(view, container, &format!("volume {name}")));
                }
                volumes::directory_behind(&volume["Options"])
            }
            None => point["Source"].as_str().filter(|_| point["Type"] == "bind").map(Path::new),
        };
        if let Some(original) = source.and_then(|source| places.original_behind(source)) {
            return Err(refuse_writer(view, container, &text::path(original)));
        }
    }
    Ok(())
}

fn require_no_original_volume(view: &View, container: &Container) -> Result<()> {
    let mut names = container.mount_points().iter().map(|point| string(&point["Name"]));
    match names.find(|name| view.is_original(Kind::Volume, name, &Value::Null)) {
        Some(name) if !view.has_made(&container.id)? => {
            Err(view.refuse_original(Kind::Volume, name))
        }
        _ => Ok(()),
    }
}

fn refuse_writer(view: &View, container: &Container, original: &str) -> Error {
    let resource = match project_in(&container.details["Config"]["Labels"]) {
        Some(project) => format!("compose:{project}"),
        None => format!("container:{}", container.name),
    };
    refusal(
        format!(
            "the container {} is not in plan {}, and would write the real {original}",
            container.name, view.plan
        ),
        format!("Make the plan with `{resource}` too, and commands reach a clone of it."),
    )
}
