//! Finding a project's dev container, and reading its configuration. None of its commands is run.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use serde_json::Value;

use crate::{
    container::Container,
    engine::{Engine, items, string},
};

const FOLDER_LABEL: &str = "devcontainer.local_folder";
const CONFIG_LABEL: &str = "devcontainer.config_file";
const METADATA_LABEL: &str = "devcontainer.metadata";

pub(crate) struct DevContainer {
    pub(crate) container: Container,
    folder: PathBuf,
    config: Value,
}

fn config_files(folder: &Path) -> Vec<PathBuf> {
    let directory = folder.join(".devcontainer");
    let mut nested: Vec<PathBuf> = fs::read_dir(&directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path().join("devcontainer.json"))
        .collect();
    nested.sort();
    [directory.join("devcontainer.json"), folder.join(".devcontainer.json")]
        .into_iter()
        .chain(nested)
        .filter(|path| path.is_file())
        .collect()
}

fn read_config(path: &Path) -> Result<Value> {
    let text = fs::read_to_string(path).context("read", path)?;
    let parsed: Result<Value, _> = jsonc_parser::parse_to_serde_value(
        text.trim_start_matches('\u{feff}'),
        &Default::default(),
    );
    let wrong = || {
        Error::new(ErrorKind::InvalidInput, format!("{} is not a JSON object", text::path(path)))
            .with_hint("Mend it. Comments and trailing commas are allowed.")
    };
    Some(parsed.map_err(|cause| wrong().with_source(cause.to_string()))?)
        .filter(Value::is_object)
        .ok_or_else(wrong)
}

/// Whether a container was made from the config at `path`.
fn is_made_from(found: &Value, folder: &Path, path: &Path, config: &Value) -> bool {
    let label = |name: &str| string(&found["Labels"][name]);
    let leads_to = |text: &str, path: &Path| {
        !text.is_empty() && Path::new(text).canonicalize().ok() == path.canonicalize().ok()
    };
    if !label(FOLDER_LABEL).is_empty() {
        return leads_to(label(FOLDER_LABEL), folder)
            && (label(CONFIG_LABEL).is_empty() || leads_to(label(CONFIG_LABEL), path));
    }
    let files = &config["dockerComposeFile"];
    let Some(file) = files
        .as_str()
        .or(files[0].as_str())
        .map(|file| path.with_file_name(file))
        .filter(|file| file.exists())
    else {
        return false;
    };
    let directory = Path::new(label("com.docker.compose.project.working_dir"));
    // The first version of compose records a path as it was typed.
    let first = Path::new(
        label("com.docker.compose.project.config_files").split(',').next().unwrap_or_default(),
    );
    let first = if first.is_absolute() {
        first.to_owned()
    } else {
        directory.join(first.file_name().unwrap_or_default())
    };
    let uses_file = leads_to(&first.to_string_lossy(), &file);
    let usual_project = format!(
        "{}_devcontainer",
        folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
    );
    let is_project = uses_file
        || (directory == Path::new("") && label("com.docker.compose.project") == usual_project);
    is_project
        && config["service"] == label("com.docker.compose.service")
        && !label("com.docker.compose.oneoff").eq_ignore_ascii_case("true")
}

impl DevContainer {
    pub(crate) fn find(engine: &Engine, folder: &Path) -> Result<Self> {
        let (files, all) = (config_files(folder), engine.containers("name", &[""])?);
        if files.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{} has no devcontainer.json", text::path(folder)),
            )
            .with_hint("Name the folder that holds `.devcontainer`."));
        }
        let mut candidates: Vec<(&Value, Value)> = Vec::new();
        for path in &files {
            let config = read_config(path)?;
            let fresh: Vec<&Value> = all
                .iter()
                .filter(|found| {
                    is_made_from(found, folder, path, &config)
                        && candidates.iter().all(|(known, _)| known != found)
                })
                .collect();
            candidates.extend(fresh.into_iter().map(|found| (found, config.clone())));
        }
        if candidates.iter().any(|(found, _)| found["State"] == "running") {
            candidates.retain(|(found, _)| found["State"] == "running");
        }
        let names: Vec<&str> = candidates
            .iter()
            .map(|(found, _)| string(&found["Names"][0]).trim_start_matches('/'))
            .collect();
        match candidates.as_slice() {
            [(found, config)] => Ok(Self {
                container: Container::require(engine, string(&found["Id"]))?,
                folder: folder.to_owned(),
                config: config.clone(),
            }),
            [] => Err(Error::new(
                ErrorKind::NotFound,
                format!("{} has no dev container yet", text::path(folder)),
            )
            .with_hint(format!(
                "Make it with `devcontainer up --workspace-folder {}`.",
                text::shell_word(folder)
            ))),
            _ => Err(Error::new(
                ErrorKind::Ambiguous,
                format!("{} has several dev containers: {}", text::path(folder), names.join(", ")),
            )
            .with_hint("Have only one of them running, or name it with `container:NAME`.")),
        }
    }

    /// The innermost bind mount that holds the folder: its source, and the folder's place in the container.
    fn mount(&self) -> Option<(PathBuf, PathBuf)> {
        let binds = self.container.mount_points().iter().filter(|point| point["Type"] == "bind");
        let holding = binds.filter_map(|point| {
            let source = Path::new(string(&point["Source"])).canonicalize().ok()?;
            let place = Path::new(string(&point["Destination"]))
                .iter()
                .chain(self.folder.strip_prefix(&source).ok()?)
                .collect();
            Some((source, place))
        });
        holding.max_by_key(|(source, _)| source.components().count())
    }

    /// The directory on this machine that it works in. One that is in a volume is none.
    pub(crate) fn workspace(&self) -> Option<PathBuf> {
        let is_inside =
            |point: &Value| Path::new(string(&point["Source"])).starts_with(&self.folder);
        let has_parts = self.container.mount_points().iter().any(is_inside);
        self.mount().map(|(source, _)| source).or(has_parts.then(|| self.folder.clone()))
    }

    /// What the image, its features and then the config say of a setting.
    fn layers(&self, key: &str) -> Vec<Value> {
        let metadata: Value = serde_json::from_str(string(
            &self.container.details["Config"]["Labels"][METADATA_LABEL],
        ))
        .unwrap_or_default();
        let layers =
            if metadata.is_array() { items(&metadata) } else { std::slice::from_ref(&metadata) };
        layers
            .iter()
            .chain([&self.config])
            .map(|layer| layer[key].clone())
            .filter(|value| !value.is_null())
            .collect()
    }

    pub(crate) fn user(&self) -> Option<String> {
        self.layers("remoteUser")
            .last()
            .map(|user| self.expand(string(user)))
            .filter(|user| !user.is_empty())
    }

    pub(crate) fn directory(&self) -> Option<String> {
        let configured = self.config["workspaceFolder"]
            .as_str()
            .filter(|folder| !folder.contains("${containerWorkspaceFolder"));
        configured
            .map(|folder| self.expand(folder))
            .or_else(|| self.mount()?.1.into_os_string().into_string().ok())
    }

    /// Each as `NAME=value`. One that is null only takes back an earlier layer's.
    pub(crate) fn variables(&self) -> Vec<String> {
        let layers = self.layers("remoteEnv");
        let merged: std::collections::BTreeMap<_, _> =
            layers.iter().filter_map(Value::as_object).flatten().collect();
        merged
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}={}", self.expand(value.as_str()?))))
            .collect()
    }

    fn expand(&self, text: &str) -> String {
        let mut parts = text.split("${");
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let known =
                part.split_once('}').and_then(|(name, rest)| Some(self.variable(name)? + rest));
            expanded += &known.unwrap_or(format!("${{{part}"));
        }
        expanded
    }

    fn variable(&self, name: &str) -> Option<String> {
        let last_part =
            |path: &str| path.trim_end_matches('/').rsplit('/').next().map(String::from);
        let mut words = name.splitn(3, ':');
        let (kind, key, default) =
            (words.next()?, words.next().unwrap_or_default(), words.next().unwrap_or_default());
        match kind {
            "localWorkspaceFolder" => self.folder.to_str().map(String::from),
            "localWorkspaceFolderBasename" => last_part(self.folder.to_str()?),
            "containerWorkspaceFolder" => self.directory(),
            "containerWorkspaceFolderBasename" => last_part(&self.directory()?),
            "localEnv" | "env" => Some(env::var(key).unwrap_or(default.to_owned())),
            "containerEnv" => {
                let mut variables = items(&self.container.details["Config"]["Env"]).iter();
                Some(
                    variables
                        .find_map(|variable| string(variable).strip_prefix(key)?.strip_prefix('='))
                        .unwrap_or(default)
                        .to_owned(),
                )
            }
            _ => None,
        }
    }
}
