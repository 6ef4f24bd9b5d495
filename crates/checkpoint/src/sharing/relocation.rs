//! What follows when a pulled plan's originals are not those that it was pushed from.

use std::{collections::BTreeMap, path::Path};

use retake_sandbox_core::{Resource, text};
use serde_json::json;

use super::{
    history::{History, PushedResource},
    originals::Original,
    push::without_passwords,
};
use crate::model::MOVED_RESOURCES_KEY;

/// Each resource that is somewhere else here: as it was, and as it is.
fn moved<'a>(
    history: &'a History,
    found: &'a [Original],
) -> impl Iterator<Item = (&'a PushedResource, &'a Resource)> {
    let pairs = history.resources.iter().zip(found.iter().map(|it| &it.resource));
    pairs.filter(|(pushed, here)| pushed.original.location != without_passwords(&here.location))
}

/// Front ends note in the metadata which directory a plan in place is the history of. Any other
/// path there means nothing on this machine.
pub(super) fn metadata_here(
    history: &History,
    found: &[Original],
    in_place: bool,
) -> BTreeMap<String, String> {
    let path_here = |path: &Path| {
        let is_at_path = |pushed: &PushedResource| pushed.original.location.as_path() == Some(path);
        let original = &found[history.resources.iter().position(is_at_path)?];
        original.resource.location.as_path()?.to_str().filter(|_| in_place)
    };
    let mut metadata = BTreeMap::new();
    for (key, value) in &history.metadata {
        let here =
            if value.starts_with('/') { path_here(Path::new(value)) } else { Some(value.as_str()) };
        metadata.extend(here.map(|value| (key.clone(), value.to_owned())));
    }

    let mut former = Vec::new();
    for (pushed, here) in history.resources.iter().zip(found) {
        let here = without_passwords(&here.resource.location);
        let elsewhere = pushed.originals().filter(|known| known.location != here);
        former.extend(elsewhere.map(|known| {
            Resource::new(pushed.resource_type.clone(), known.location.clone()).named(&pushed.name)
        }));
    }
    metadata.remove(MOVED_RESOURCES_KEY);
    if in_place && !former.is_empty() {
        metadata.insert(MOVED_RESOURCES_KEY.to_owned(), json!(former).to_string());
    }
    metadata
}

/// Sentences that the user should read.
pub(super) fn notes_on_originals(
    history: &History,
    found: &[Original],
    in_place: bool,
) -> Vec<String> {
    let mut notes = Vec::new();
    for Resource { name, location, .. } in
        found.iter().filter(|it| it.is_stranger() && !in_place).map(|it| &it.resource)
    {
        notes.push(format!(
            "`{name}` is at {location} already, so an apply brings only the plan's changes there. \
             To get all of it, pull it to a location that does not exist."
        ));
    }
    if found.iter().any(|it| it.is_made() && it.resource.resource_type.is_directory()) {
        for (pushed, here) in
            moved(history, found).filter(|(_, it)| it.location.as_path().is_none())
        {
            notes.push(format!(
                "`{}` is {} here, but the project's own settings may still lead to {}, which is not covered.",
                here.name,
                here.location,
                text::escape(pushed.original.location.to_string())
            ));
        }
    }
    notes
}
