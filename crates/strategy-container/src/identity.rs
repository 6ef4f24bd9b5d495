//! Telling a plan's original from another container or volume that has taken its name.
//!
//! An id does not do: compose makes a new container for the same service, and so does retake.

use bollard::query_parameters::EventsOptions;
use futures_util::TryStreamExt;
use retake_sandbox_core::{Error, ErrorKind, Goal, Result, SavedState, Transition};
use retake_tree_store::{Snapshot, read_note, sys, write_note};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    container::{Container, volume_names},
    description::{Description, noun},
    engine::{json, model, string},
    site::{Site, is_volume},
};

const PROJECT_LABEL: &str = "com.docker.compose.project";
/// The key of a [`Sighting`] in a state's `data`.
const SIGHTING: &str = "sighting";
/// Before this version of the API, a volume's `CreatedAt` is when its top directory last changed.
const TRUE_CREATION_TIMES: usize = 43;

/// A moment at which a volume existed.
#[derive(Serialize, Deserialize)]
struct Sighting {
    /// Seconds since 1970, with a fraction.
    time: String,
    created_at: String,
}

fn now() -> String {
    let now = sys::now();
    format!("{}.{:09}", now.seconds, now.nanos)
}

/// Whether two things have the same values for `keys`, if either has the first of them.
fn compare_labels(a: &Value, b: &Value, keys: &[&str]) -> Option<bool> {
    let is_claimed = [a, b].iter().any(|labels| !string(&labels[keys[0]]).is_empty());
    is_claimed.then(|| keys.iter().all(|key| a[key] == b[key]))
}

/// Whether `found` is the container `known`, or was made to take its place.
pub(crate) fn is_same_container(known: &Container, found: &Container) -> bool {
    if known.id == found.id {
        return true;
    }
    let (before, after) = (&known.details, &found.details);
    let labels =
        |keys| compare_labels(&before["Config"]["Labels"], &after["Config"]["Labels"], keys);
    let by_owner = labels(&[PROJECT_LABEL, "com.docker.compose.service"])
        .or_else(|| labels(&["devcontainer.local_folder"]));
    if let Some(is_same) = by_owner {
        return is_same;
    }
    if known.true_image() == found.true_image() {
        return before["Path"] == after["Path"] && before["Args"] == after["Args"];
    }
    // A newer build of its image may have another command.
    repository(string(&before["Config"]["Image"])) == repository(string(&after["Config"]["Image"]))
}

/// Whether two volumes of one name are the same thing, if their settings tell.
fn compare_volumes(known: &Value, found: &Value) -> Option<bool> {
    let keys = [PROJECT_LABEL, "com.docker.compose.volume"];
    compare_labels(&known["Labels"], &found["Labels"], &keys).or_else(|| {
        let is_alike = |key: &&str| is_alike(&known[key], &found[key]);
        if ["Driver", "Options", "Labels"].iter().all(is_alike) { None } else { Some(false) }
    })
}

/// An image's name without its tag or digest. An id stays whole.
fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    match name.rsplit_once(':') {
        Some((repository, tag)) if repository != "sha256" && !tag.contains('/') => repository,
        _ => name,
    }
}

impl Site<'_> {
    /// Keeps the description of the original container, unless it is that of a stranger.
    pub(crate) fn follow(&self, container: &Container, state: &SavedState) -> Result<()> {
        let is_own = match self.last_known()?.and_then(|known| known.container()) {
            Some(known) => is_same_container(&known, container),
            // retake 0.1 kept none, so there is nothing to go by but the name.
            None => self.setup.engine_host.is_none(),
        };
        match state.content.get(1) {
            Some(description) if is_own => self.set_last_known(*description),
            _ => Ok(()),
        }
    }

    fn sight(&self, volume: &Value) -> Sighting {
        Sighting { time: now(), created_at: string(&volume["CreatedAt"]).to_owned() }
    }

    /// Notes in a state of the original volume that this existed.
    pub(crate) fn mark_sighting(&self, state: &mut SavedState, volume: &Value) {
        state.data[SIGHTING] = json(self.sight(volume));
    }

    /// Notes that the volume which has the original's name is the plan's own, made again.
    pub(crate) fn adopt_volume(&self, volume: &Value) -> Result<()> {
        write_note(&self.record.state_dir.join("adopted"), &self.sight(volume))
    }

    /// Fails if the transition would write to something that only has the original's name.
    pub(crate) fn refuse_stranger(&self, transition: &Transition) -> Result<()> {
        let (Goal::Restore(known) | Goal::Merge { base: known, .. }) = &transition.goal;
        let Some(found) = Description::of_state(self.store, &transition.present)? else {
            return Ok(());
        };
        let is_own = if is_volume(self.record) {
            self.is_own_volume(known, &transition.present, &found)?
        } else {
            self.is_own_container(known, &found)?
        };
        if is_own {
            return Ok(());
        }
        let (noun, name, plan) = (noun(self.record), &self.setup.original, &self.record.plan_id);
        let message = format!(
            "the {noun} {name} is not the one that plan {plan} protects: another has taken its name"
        );
        let hint = if !self.record.in_place {
            format!(
                "Make the {noun} as it was, or take the plan's files with `retake plan export`."
            )
        } else if is_volume(self.record) {
            format!(
                "To get the plan's own back, save this one with `retake plan checkpoint {plan}`, \
                 run `docker volume rm {name}`, and try again."
            )
        } else {
            format!(
                "To get the plan's own back, run `docker rename {name} {name}-other`, and try again."
            )
        };
        Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint))
    }

    /// Fails if the container that seems gone has another name. A second one would share its volumes.
    pub(crate) fn refuse_renamed(&self, wanted: &Container) -> Result<()> {
        let (name, last) = (&self.setup.original, self.last_known()?);
        let last = last.and_then(|known| known.container());
        for known in last.iter().chain([wanted]) {
            if let Some(found) = Container::find(&self.engine, &known.id)? {
                let message = format!("the container {name} is called {} now", found.name);
                return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                    "Run `docker rename {} {name}`, or remove it, and try again.",
                    found.name
                )));
            }
        }
        Ok(())
    }

    /// Fails if a volume that a removed container would get back is another's by now.
    pub(crate) fn refuse_strange_remains(&self, wanted: &Description) -> Result<()> {
        for name in volume_names(&wanted.mounts) {
            if let (Some(known), Some(found)) =
                (wanted.volumes.get(name), self.engine.find_volume(name)?)
                && compare_volumes(known, &found) == Some(false)
            {
                let message = format!(
                    "the volume {name} is not the one that {} had: another has taken its name",
                    self.setup.original
                );
                return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                    "If it can go, run `docker volume rm {name}`, and try again."
                )));
            }
        }
        Ok(())
    }

    fn is_own_container(&self, known: &SavedState, found: &Description) -> Result<bool> {
        let Some(found) = found.container() else { return Ok(true) };
        let known = [Description::of_state(self.store, known)?, self.last_known()?];
        let known: Vec<Container> =
            known.iter().flatten().filter_map(Description::container).collect();
        Ok(known.is_empty() || known.iter().any(|known| is_same_container(known, &found)))
    }

    fn is_own_volume(
        &self,
        known: &SavedState,
        present: &SavedState,
        found: &Description,
    ) -> Result<bool> {
        let name = &self.setup.original;
        let Some(description) = Description::of_state(self.store, known)? else { return Ok(true) };
        let (Some(before), Some(after)) = (description.volumes.get(name), found.volumes.get(name))
        else {
            return Ok(true);
        };
        // An empty one, such as `docker run` makes for a name that it does not find, is nobody's.
        if self.store.tree(Snapshot::of_state(self.store, present)?.root)?.entries.is_empty()
            && is_alike(&after["Labels"], &Value::Null)
        {
            return Ok(true);
        }
        if let Some(is_same) = compare_volumes(before, after) {
            return Ok(is_same);
        }
        let in_state: Option<Sighting> = model(known.data[SIGHTING].clone())?;
        let Some(in_state) = in_state else { return Ok(true) };
        let adopted = read_note(&self.record.state_dir.join("adopted"))?;
        for sighting in [in_state].into_iter().chain(adopted) {
            if !self.was_removed_since(&sighting, after)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn was_removed_since(&self, sighting: &Sighting, volume: &Value) -> Result<bool> {
        let docker = &self.engine.docker;
        if docker.client_version().minor_version >= TRUE_CREATION_TIMES {
            return Ok(volume["CreatedAt"] != sighting.created_at);
        }
        let filter = |key: &str, value: &str| (key.to_owned(), vec![value.to_owned()]);
        let options = EventsOptions {
            since: Some(sighting.time.clone()),
            until: Some(now()),
            filters: Some([filter("type", "volume"), filter("event", "destroy")].into()),
        };
        let events: Vec<_> =
            self.engine.ask("list its events", docker.events(Some(options)).try_collect())?;
        Ok(events.iter().any(|event| json(event)["Actor"]["ID"] == self.setup.original))
    }
}

/// Whether two of the engine's values mean the same. It has several ways to say "nothing".
pub(crate) fn is_alike(a: &Value, b: &Value) -> bool {
    let is_nothing = |value: &Value| match value {
        Value::Null => true,
        Value::Bool(is_set) => !is_set,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    };
    a == b || (is_nothing(a) && is_nothing(b))
}
