//! The names of images that containers outside the plan were made from.
//!
//! Compose replaces a container once such a name means another image, so a build in a sandbox would
//! reach the real stack by it. Commands give their builds a private name instead.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use retake_sandbox_core::Result;

use super::{
    ledger::{Bond, Kind},
    view::View,
};
use crate::{
    engine::{
        container::Container,
        json::{items, string},
        repository_and_tag,
    },
    labels,
};

/// The ids of images, by name.
pub(super) type Tags = BTreeMap<String, String>;

/// `name` as the engine lists it.
pub(super) fn as_listed(name: &str) -> String {
    let name = name.strip_prefix("docker.io/").unwrap_or(name);
    let (repository, tag) = repository_and_tag(name.strip_prefix("library/").unwrap_or(name));
    format!("{repository}:{tag}")
}

/// The tags on the engine that are not retake's.
pub(super) fn tags(view: &View) -> Result<Tags> {
    let listed = view.engine.query("list images", view.engine.get("/images/json"))?;
    let mut tags = Tags::new();
    for image in items(&listed) {
        let is_retakes = image["Labels"][labels::PLAN].is_string();
        for tag in items(&image["RepoTags"]).iter().map(string) {
            if !(tag.starts_with('<') || is_retakes && tag.starts_with("retake-")) {
                tags.insert(tag.to_owned(), string(&image["Id"]).to_owned());
            }
        }
    }
    Ok(tags)
}

/// The names that containers outside of all plans were made from, [as listed](as_listed).
pub(super) fn in_real_use(view: &View) -> Result<BTreeSet<String>> {
    let made = view.made_containers()?;
    let mut names = BTreeSet::new();
    for listed in view.engine.containers("id", &[])? {
        let (id, image) = (string(&listed["Id"]), string(&listed["Image"]));
        if listed["Labels"][labels::PLAN].is_string() || made.contains(id) {
            continue;
        }
        // The list has the image's id once the name has moved on.
        if !image.starts_with("sha256:") {
            names.insert(as_listed(image));
        } else if let Some(container) = Container::find(view.engine, id)? {
            names.insert(as_listed(string(&container.details["Config"]["Image"])));
        }
    }
    Ok(names)
}

/// Notes the private name for `listed`, which is about to be given to an image, and returns it.
pub(super) fn claim(view: &View, listed: &str) -> Result<String> {
    let private = view.private_name(listed);
    view.note(Kind::Image, &private, Bond::Tied)?;
    Ok(private)
}

/// The private name that commands mean by `asked`, if an image has it.
pub(super) fn private(view: &View, asked: &str) -> Result<Option<String>> {
    view.gate.streams.give_names_back(view)?;
    let private = view.private_name(&as_listed(asked));
    let is_claimed = view.ledger().entries()?.iter().any(|entry| entry.id == private);
    Ok((is_claimed && view.engine.has_image(&private)?).then_some(private))
}

/// The requests under way that name their images inside a stream, as BuildKit's do. Those cannot be
/// rewritten, so each has the real names as it found them, to give back what it takes.
#[derive(Default)]
pub(super) struct Streams(Mutex<Vec<Weak<Tags>>>);

impl Streams {
    /// Watches over the names in `real` for as long as the result is kept.
    pub(super) fn watch(&self, real: Tags) -> Arc<Tags> {
        let real = Arc::new(real);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&real));
        real
    }

    /// Gives each real name that has moved back to its image, and the other image the private name.
    pub(super) fn give_names_back(&self, view: &View) -> Result<()> {
        let mut watched = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        watched.retain(|real| real.strong_count() > 0);
        for real in watched.iter().filter_map(Weak::upgrade) {
            for (name, id) in tags(view)? {
                if let Some(former) = real.get(&name).filter(|former| **former != id) {
                    view.engine.tag_image(&id, &claim(view, &name)?)?;
                    view.engine.tag_image(former, &name)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::as_listed;

    #[test]
    fn every_spelling_of_a_name_is_listed_alike() {
        for name in ["web", "web:latest", "library/web", "docker.io/library/web:latest"] {
            assert_eq!(as_listed(name), "web:latest");
        }
        assert_eq!(as_listed("localhost:5000/web"), "localhost:5000/web:latest");
    }
}
