//! Finding a compose project and its members by their labels.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, Result, text};
use serde_json::Value;

use super::layout::{Kind, Part};
use crate::{
    engine::{
        Engine,
        container::{Container, listed_name},
        json::string,
    },
    labels,
};

const CONFIG_FILES: &str = "com.docker.compose.project.config_files";
const VOLUME: &str = "com.docker.compose.volume";
/// The length of the names that the engine gives to anonymous volumes.
const ANONYMOUS_LENGTH: usize = 64;

/// The compose files that a container with these `labels` was made from.
pub(super) fn config_files(labels: &Value) -> Vec<PathBuf> {
    let directory = Path::new(string(&labels[labels::WORKING_DIRECTORY]));
    let locate = |file: &str| {
        // Compose 1 writes them as they were typed, from wherever it was run.
        let path = directory.join(file);
        match Path::new(file).file_name() {
            Some(name) if Path::new(file).is_relative() && !path.exists() => directory.join(name),
            _ => path,
        }
    };
    string(&labels[CONFIG_FILES]).split(',').filter(|file| !file.is_empty()).map(locate).collect()
}

/// The name of the project whose folder or compose file is at `path`.
pub(super) fn project_at(engine: &Engine, path: &Path) -> Result<String> {
    let mut projects = BTreeSet::new();
    for listed in engine.containers("label", &[labels::WORKING_DIRECTORY])? {
        let labels = &listed["Labels"];
        let mut places = config_files(labels);
        places.push(string(&labels[labels::WORKING_DIRECTORY]).into());
        if places.iter().any(|place| place.canonicalize().is_ok_and(|real| real == path)) {
            projects.insert(string(&labels[labels::PROJECT]).to_owned());
        }
    }
    let shown = text::path(path);
    match Vec::from_iter(projects).as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(no_project(engine, &format!("was started from {shown}"))?),
        several => {
            let message = format!("{} compose projects were started from {shown}", several.len());
            let choices: Vec<String> =
                several.iter().map(|it| format!("compose:{}", text::escape(it))).collect();
            Err(Error::new(ErrorKind::Ambiguous, message)
                .with_hint(format!("Name one: {}.", choices.join(", "))))
        }
    }
}

/// The error that says that no project with containers fits `description`.
pub(super) fn no_project(engine: &Engine, description: &str) -> Result<Error> {
    let listed = engine.containers("label", &[labels::PROJECT])?;
    let mut known: BTreeSet<String> =
        listed.iter().map(|it| text::escape(string(&it["Labels"][labels::PROJECT]))).collect();
    known.remove("");
    let mut hint = "Start it with `docker compose up -d` first.".to_owned();
    if !known.is_empty() {
        hint.push_str(&format!(" These have containers: {}.", Vec::from_iter(known).join(", ")));
    }
    Ok(Error::new(ErrorKind::NotFound, format!("no compose project {description}")).with_hint(hint))
}

/// What a project has on the engine now.
pub(super) struct Members {
    pub(super) containers: Vec<Container>,
    /// The volumes that are parts of their own.
    pub(super) volumes: Vec<Part>,
}

impl Members {
    /// `known_volumes` count while they exist, even if no container has them any longer.
    pub(super) fn find(engine: &Engine, project: &str, known_volumes: &[&str]) -> Result<Self> {
        let label = format!("{}={project}", labels::PROJECT);
        let mut containers = Vec::new();
        for listed in engine.containers("label", &[&label])? {
            if is_service(&listed) {
                containers.extend(Container::find(engine, string(&listed["Id"]))?);
            }
        }
        containers.sort_by(|a, b| a.name.cmp(&b.name));

        let mut labels_by_name = BTreeMap::new();
        for volume in engine.volumes_labelled(&label)? {
            let name = string(&volume["Name"]).to_owned();
            let label =
                volume["Labels"][VOLUME].as_str().filter(|it| is_label(it)).unwrap_or(&name);
            labels_by_name.insert(name.clone(), label.to_owned());
        }
        for name in shared_volumes(&containers).into_iter().chain(known_volumes.iter().copied()) {
            if !labels_by_name.contains_key(name) && engine.has_volume(name)? {
                labels_by_name.insert(name.to_owned(), name.to_owned());
            }
        }
        let mut volumes: Vec<Part> = Vec::new();
        for (name, label) in &labels_by_name {
            // A volume that was renamed in the compose file leaves one with the same label behind.
            let is_taken = labels_by_name.iter().any(|(other, its)| other != name && its == label);
            volumes.push(Part::new(Kind::Volume, name, if is_taken { name } else { label }));
        }
        Ok(Self { containers, volumes })
    }

    /// The parts, without their states and needs.
    pub(super) fn parts(&self) -> Vec<Part> {
        let mut parts = self.volumes.clone();
        for container in &self.containers {
            let service = container.label(labels::SERVICE);
            let mut label = match container.label(labels::NUMBER) {
                "" | "1" => service.to_owned(),
                number => format!("{service}-{number}"),
            };
            if !is_label(&label)
                || parts.iter().any(|it| it.kind == Kind::Service && it.label == label)
            {
                label.clone_from(&container.name);
            }
            parts.push(Part {
                service: service.to_owned(),
                run_state: container.run_state,
                ..Part::new(Kind::Service, &container.name, &label)
            });
        }
        parts
    }
}

/// Whether `text` can be one part of a path.
fn is_label(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '\0'])
}

/// Whether a container in the engine's list is one of a service's, and not one from `compose run`,
/// one that only has its image's labels, or one that a write has put aside.
fn is_service(listed: &Value) -> bool {
    let name = listed_name(listed);
    let is_aside =
        name.starts_with("retake-") && (name.ends_with("-old") || name.ends_with("-new"));
    string(&listed["Labels"][labels::ONE_OFF]).eq_ignore_ascii_case("false") && !is_aside
}

/// The volumes that `containers` can write, but for the anonymous ones that only one of them has.
fn shared_volumes(containers: &[Container]) -> Vec<&str> {
    let points =
        || containers.iter().flat_map(Container::mount_points).filter(|it| it["Type"] == "volume");
    let is_anonymous =
        |name: &str| name.len() == ANONYMOUS_LENGTH && name.chars().all(|c| c.is_ascii_hexdigit());
    let written = points().filter(|point| point["RW"] == true).map(|point| string(&point["Name"]));
    written
        .filter(|name| !is_anonymous(name) || points().filter(|it| it["Name"] == *name).count() > 1)
        .collect()
}
