//! Requests that make or name an image.

use hyper::Method;
use retake_sandbox_core::{Error, ErrorKind, Result};

use super::{
    call::Call,
    containers::{self, Standing},
    gate::{Answer, refusal},
    image_names::{self, as_listed, in_real_use, tags},
    ledger::{Bond, Kind},
    networks::own_network,
    view::View,
};
use crate::engine::json::{items, string};

/// A build names its images in many ways, some inside a stream. So the new tags are found by
/// comparing.
pub(super) fn make(view: &View, call: &mut Call) -> Result<Answer> {
    if let Some((container, Standing::StandIn(_))) =
        containers::find(view, call.parameter("container"))?
    {
        call.set_parameter("container", &container.id);
    }
    if let Some(own) = own_network(view, call.parameter("networkmode"), None)? {
        call.set_parameter("networkmode", &own);
    }
    if call.path.last().is_some_and(|action| action == "tag") {
        lead_path(view, call)?;
    }
    let (before, in_use) = (tags(view)?, in_real_use(view)?);
    let lead = |name: &str| match as_listed(name) {
        listed if in_use.contains(&listed) => image_names::claim(view, &listed).map(Some),
        _ => Ok(None),
    };
    let mut watched = None;
    match call.parts()[..] {
        ["build"] => {
            for name in call.parameters_mut("t") {
                *name = lead(name)?.unwrap_or(name.clone());
            }
        }
        ["grpc"] | ["images", "load"] => {
            let mut real = before.clone();
            real.retain(|name, _| in_use.contains(name));
            watched = Some(view.gate.streams.watch(real));
        }
        _ => {
            let name = format!("{}:{}", call.parameter("repo"), call.parameter("tag"));
            if let Some(private) = lead(name.trim_end_matches(':'))? {
                call.set_parameter("repo", &private);
                call.remove_parameter("tag");
            }
        }
    }
    Ok(Answer::Conclude(Box::new(move |view| {
        view.gate.streams.give_names_back(view)?;
        drop(watched);
        let is_private = |name: &str| name.starts_with(&view.private_name(""));
        let mut new = tags(view)?;
        new.retain(|name, id| before.get(name) != Some(id) && !is_private(name));
        new.keys().try_for_each(|name| view.note(Kind::Image, name, Bond::Free))
    })))
}

/// The part of the path of `call` that is an image's name, which may have slashes.
fn name_range(call: &Call) -> std::ops::Range<usize> {
    1..call.path.len() - usize::from(call.method != Method::DELETE)
}

/// Leads the image in the path to its private name, and says whether it has one.
fn lead_path(view: &View, call: &mut Call) -> Result<bool> {
    let range = name_range(call);
    let Some(private) = image_names::private(view, &call.path[range.clone()].join("/"))? else {
        return Ok(false);
    };
    call.path.splice(range, private.split('/').map(String::from));
    Ok(true)
}

/// A request that reads one image, or with `names` several.
pub(super) fn read(view: &View, call: &mut Call) -> Result<Answer> {
    lead_path(view, call)?;
    for name in call.parameters_mut("names") {
        *name = image_names::private(view, name)?.unwrap_or(name.clone());
    }
    Ok(Answer::Pass)
}

pub(super) fn push(view: &View, call: &Call) -> Result<Answer> {
    let name = format!("{}:{}", call.path[name_range(call)].join("/"), call.parameter("tag"));
    let name = name.trim_end_matches(':');
    if image_names::private(view, name)?.is_none() {
        return Ok(Answer::Pass);
    }
    Err(refusal(
        format!("that would push the real image {name}, and not the one of plan {}", view.plan),
        "Give it a name that no real container uses with `docker tag`, and push that.",
    ))
}

/// `compose down --rmi` must spare the real project's images, and goes on past what is not found.
pub(super) fn remove(view: &View, call: &mut Call) -> Result<Answer> {
    if lead_path(view, call)? {
        return Ok(Answer::Pass);
    }
    let asked = call.path[name_range(call)].join("/");
    let Some(image) = view.engine.find_image(&asked)? else { return Ok(Answer::Pass) };
    let mut lost: Vec<&str> = items(&image["RepoTags"]).iter().map(string).collect();
    // By its id, an image loses all its names.
    let listed = as_listed(&asked);
    if lost.contains(&listed.as_str()) {
        lost = vec![&listed];
    }
    let in_use = in_real_use(view)?;
    let Some(name) = lost.into_iter().find(|name| in_use.contains(*name)) else {
        return Ok(Answer::Pass);
    };
    let message =
        format!("no such image in plan {}: {name} is that of a real container", view.plan);
    Err(Error::new(ErrorKind::NotFound, message).with_hint("Remove it outside the plan."))
}
