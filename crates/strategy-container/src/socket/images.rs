//! Requests that make images.

use std::collections::BTreeSet;

use retake_sandbox_core::Result;

use super::{
    call::Call,
    containers::{self, Standing},
    gate::Answer,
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
    let before = tags(view)?;
    Ok(Answer::Conclude(Box::new(move |view| {
        let after = tags(view)?;
        after.difference(&before).try_for_each(|(tag, _)| view.note(Kind::Image, tag, Bond::Free))
    })))
}

/// Each tag on the engine that is not retake's, and its image's id.
fn tags(view: &View) -> Result<BTreeSet<(String, String)>> {
    let listed = view.engine.query("list images", view.engine.get("/images/json"))?;
    let mut tags = BTreeSet::new();
    for image in items(&listed) {
        let named = items(&image["RepoTags"]).iter().map(string);
        let named = named.filter(|tag| !tag.starts_with('<'));
        let is_retakes = image["Labels"][crate::labels::PLAN].is_string();
        let named = named.filter(|tag| !(is_retakes && tag.starts_with("retake-")));
        tags.extend(named.map(|tag| (tag.to_owned(), string(&image["Id"]).to_owned())));
    }
    Ok(tags)
}
