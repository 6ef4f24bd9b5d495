//! Telling a plan's original from another container or volume that has taken its name.
//!
//! An id does not do: compose makes a new container for the same service, and so does retake.

use bollard::query_parameters::EventsOptions;
use futures_util::TryStreamExt;
use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, Goal, Result, SavedState, Transition};
use retake_store::{Snapshot, read_note, write_note};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::description::{Description, description_id, noun};
use crate::{
    context::{ContainerContext, is_volume},
    engine::{
        container::{Container, volume_names},
        json::{from_json, is_alike, string, to_json},
        repository_and_tag,
    },
    labels::{PROJECT, SERVICE},
};

/// The key of a [`Sighting`] in a state's `data`.
const SIGHTING: &str = "sighting";
/// Before this version of the API, a volume's `CreatedAt` is when its top directory last changed.
const TRUE_CREATION_TIMES: usize = 43;

/// A moment at which a volume existed.
#[derive(Serialize, Deserialize)]
struct Sighting {
    /// Seconds since 1970, with a fraction.
    time: String,
    /// The volume's `CreatedAt` at that moment.
    created_at: String,
}

impl Sighting {
    fn of(volume: &Value) -> Self {
        Self { time: now(), created_at: string(&volume["CreatedAt"]).to_owned() }
    }
}

fn now() -> String {
    let now = os::clock::now();
    format!("{}.{:09}", now.seconds, now.nanos)
}

/// Whether two sets of labels agree on `keys`. `None` if neither has the first key, which names the
/// owner.
fn compare_labels(a: &Value, b: &Value, keys: &[&str]) -> Option<bool> {
    let has_owner = |labels: &Value| !string(&labels[keys[0]]).is_empty();
    if !has_owner(a) && !has_owner(b) {
        return None;
    }
    Some(keys.iter().all(|key| a[key] == b[key]))
}

/// Whether `found` is the container `known`, or was made to take its place.
fn is_same_container(known: &Container, found: &Container) -> bool {
    if known.id == found.id {
        return true;
    }
    let before = &known.details;
    let after = &found.details;
    let labels =
        |keys| compare_labels(&before["Config"]["Labels"], &after["Config"]["Labels"], keys);
    let by_owner = labels(&[PROJECT, SERVICE]).or_else(|| labels(&["devcontainer.local_folder"]));
    if let Some(is_same) = by_owner {
        return is_same;
    }
    if known.original_image() == found.original_image() {
        return before["Path"] == after["Path"] && before["Args"] == after["Args"];
    }
    // A newer build of its image may have another command.
    repository(string(&before["Config"]["Image"])) == repository(string(&after["Config"]["Image"]))
}

/// Whether two volumes of one name are the same thing, if their settings tell.
fn compare_volumes(known: &Value, found: &Value) -> Option<bool> {
    let keys = [PROJECT, "com.docker.compose.volume"];
    if let Some(is_same) = compare_labels(&known["Labels"], &found["Labels"], &keys) {
        return Some(is_same);
    }
    // Equal settings prove nothing, since most volumes have the defaults.
    let has_same_settings =
        ["Driver", "Options", "Labels"].iter().all(|key| is_alike(&known[key], &found[key]));
    if has_same_settings { None } else { Some(false) }
}

/// An image's name without its tag or digest. An id stays whole.
fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    match repository_and_tag(name) {
        ("sha256", _) => name,
        (repository, _) => repository,
    }
}

impl ContainerContext<'_> {
    /// Makes the description in `state` the last known one, if `container` is the plan's own.
    pub(crate) fn remember_if_own(&self, container: &Container, state: &SavedState) -> Result<()> {
        let is_own = match self.last_known()?.and_then(|known| known.container()) {
            Some(known) => is_same_container(&known, container),
            // retake 0.1 kept none, so there is nothing to go by but the name.
            None => self.setup.engine_host.is_none(),
        };
        if is_own && let Some(description) = description_id(state) {
            self.set_last_known(description)?;
        }
        Ok(())
    }

    /// Notes in a state of the original volume that the volume existed at this moment.
    pub(crate) fn mark_sighting(&self, state: &mut SavedState, volume: &Value) {
        state.data[SIGHTING] = to_json(Sighting::of(volume));
    }

    /// Notes that the volume which has the original's name is the plan's own, made again.
    pub(crate) fn adopt_volume(&self, volume: &Value) -> Result<()> {
        write_note(&self.record.state_dir.join("adopted"), &Sighting::of(volume))
    }

    /// Fails if the transition would write to something that only has the original's name.
    pub(crate) fn require_own_original(&self, transition: &Transition) -> Result<()> {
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
        let noun = noun(self.record);
        let name = &self.setup.original;
        let plan = &self.record.plan_id;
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

    /// Fails if the container that seems gone has another name. A second one would share its
    /// volumes.
    pub(crate) fn refuse_renamed(&self, wanted: &Container) -> Result<()> {
        let name = &self.setup.original;
        let last = self.last_known()?.and_then(|known| known.container());
        for known in last.iter().chain([wanted]) {
            if let Some(found) = Container::find(&self.engine, &known.id)?
                && found.name != *name
            {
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
    pub(crate) fn require_own_leftover_volumes(&self, wanted: &Description) -> Result<()> {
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
        let in_state: Option<Sighting> = from_json(known.data[SIGHTING].clone())?;
        let Some(in_state) = in_state else { return Ok(true) };
        let adopted = read_note(&self.record.state_dir.join("adopted"))?;
        for sighting in [in_state].into_iter().chain(adopted) {
            if !self.was_removed_since(&sighting, after)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the original volume was removed after `sighting`, so that `volume` is another.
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
            self.engine.query("list its events", docker.events(Some(options)).try_collect())?;
        Ok(events.iter().any(|event| to_json(event)["Actor"]["ID"] == self.setup.original))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn container(id: &str, image: &str, command: &str, labels: Value) -> Container {
        Container::described_by(json!({
            "Id": id, "Image": format!("id of {image}"), "Path": command,
            "Config": {"Image": image, "Labels": labels},
        }))
    }

    #[test]
    fn a_compose_service_is_the_same_whatever_its_image() {
        let labels = |service| json!({PROJECT: "app", "com.docker.compose.service": service});
        let known = container("1", "postgres", "run", labels("db"));
        assert!(is_same_container(&known, &container("2", "mysql", "other", labels("db"))));
        assert!(!is_same_container(&known, &container("2", "postgres", "run", labels("cache"))));
        assert!(!is_same_container(&known, &container("2", "postgres", "run", json!({}))));
    }

    #[test]
    fn a_plain_container_is_known_by_its_image_and_command() {
        let known = container("1", "app:1", "serve", json!({}));
        let is_same =
            |image, command| is_same_container(&known, &container("2", image, command, json!({})));
        assert!(is_same("app:1", "serve"));
        assert!(!is_same("app:1", "sh"));
        assert!(is_same("app:2", "sh"));
        assert!(!is_same("other:1", "serve"));
    }

    #[test]
    fn settings_can_only_tell_plain_volumes_apart() {
        let known = json!({"Driver": "local", "Labels": null});
        assert_eq!(compare_volumes(&known, &json!({"Driver": "local", "Labels": {}})), None);
        assert_eq!(compare_volumes(&known, &json!({"Driver": "nfs"})), Some(false));
    }

    #[test]
    fn a_repository_keeps_its_port_and_loses_its_tag() {
        assert_eq!(repository("registry:5000/app:1"), "registry:5000/app");
        assert_eq!(repository("registry:5000/app"), "registry:5000/app");
        assert_eq!(repository("app:1@sha256:ab"), "app");
        assert_eq!(repository("sha256:ab"), "sha256:ab");
    }
}
