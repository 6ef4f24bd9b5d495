//! Lists and events, in which stand-ins take the places of what they stand in for.

use retake_sandbox_core::{Error, Result};
use serde_json::Value;

use super::{
    call::Call,
    filters::Filters,
    gate::{Answer, refusal},
    ledger::Kind,
    present::{present, shown_labels},
    view::{StandIn, View, name_in_list, project_in},
};
use crate::{
    engine::json::{items, string},
    labels,
};

pub(super) fn list(view: &View, kind: Kind, call: &mut Call) -> Result<Answer> {
    let Some(filters) = Filters::of(call) else { return Ok(Answer::Pass) };
    let is_for_compose = filters.required(labels::PROJECT).is_some();
    if !is_for_compose && view.stand_ins(kind)?.is_empty() {
        return Ok(Answer::Pass);
    }
    if kind == Kind::Container && !call.is_set("all") {
        require_own_service(view, &filters)?;
    }
    filters.hand_on(view, call)?;
    let limit = call.parameter("limit").parse().ok().filter(|limit: &usize| *limit > 0);
    if limit.is_some() {
        call.remove_parameter("limit");
        call.set_parameter("all", "1");
    }
    Ok(Answer::rewrite(move |view, answer| {
        let Some(listed) = answer.pointer_mut(if kind == Kind::Volume { "/Volumes" } else { "" })
        else {
            return Ok(());
        };
        let mut shown = Vec::new();
        for mut item in items(listed).iter().cloned() {
            let (name, labels) = (name_in_list(kind, &item), &item["Labels"]);
            // Compose must not adopt what it finds of the real project.
            let is_hidden = view.as_stand_in(name, labels).is_none()
                && (is_for_compose
                    || view.is_original(kind, name, labels)
                    || view.stand_in(kind, name)?.is_some());
            present(view, kind, &mut item)?;
            if !is_hidden && filters.pass(name_in_list(kind, &item), &item["Labels"]) {
                shown.push(item);
            }
        }
        shown.truncate(limit.unwrap_or(usize::MAX));
        *listed = shown.into();
        Ok(())
    }))
}

/// `compose exec` asks for the running containers of one service. If only the real project has any,
/// an empty list would have it say that the service is not running.
fn require_own_service(view: &View, filters: &Filters) -> Result<()> {
    let (Some(project), Some(service)) =
        (filters.required(labels::PROJECT), filters.required(labels::SERVICE))
    else {
        return Ok(());
    };
    // Without either, it is compose 1 that looks around before `up`.
    if !filters.asks_for(labels::NUMBER) && !filters.asks_for(labels::CONFIG_HASH) {
        return Ok(());
    }
    let own = view.engine.containers("label", &[&format!("{}={}", labels::PLAN, view.plan)])?;
    if own.iter().any(|listed| project_in(&shown_labels(&listed["Labels"])) == Some(project)) {
        return Ok(());
    }
    let real = view.engine.containers("label", &[&format!("{}={project}", labels::PROJECT)])?;
    let is_meant = |listed: &Value| {
        listed["State"] == "running"
            && filters.pass(name_in_list(Kind::Container, listed), &listed["Labels"])
    };
    if real.iter().any(is_meant) {
        Err(refuse_real_service(view, project, service))
    } else {
        Ok(())
    }
}

fn refuse_real_service(view: &View, project: &str, service: &str) -> Error {
    refusal(
        format!(
            "the service {service} runs only in the real compose project, which is not in plan {}",
            view.plan
        ),
        format!(
            "Make the plan with `compose:{project}` too, and commands reach a clone of it. Or start \
             an empty stack inside the plan, with `docker compose up -d`."
        ),
    )
}

pub(super) fn events(view: &View, call: &mut Call) -> Result<Answer> {
    let Some(filters) = Filters::of(call) else { return Ok(Answer::Pass) };
    filters.hand_on(view, call)?;
    let plan = view.plan.clone();
    Ok(Answer::Sieve(Box::new(move |mut event| {
        // A container's labels are among these.
        let Some(attributes) = event.pointer_mut("/Actor/Attributes") else { return Some(event) };
        match StandIn::of(&plan, string(&attributes["name"]), attributes, None) {
            Some(stand_in) => {
                *attributes = shown_labels(attributes);
                attributes["name"] = stand_in.shown.into();
            }
            None if filters.required(labels::PROJECT).is_some() => return None,
            None => {}
        }
        filters.pass(string(&attributes["name"]), attributes).then_some(event)
    })))
}
