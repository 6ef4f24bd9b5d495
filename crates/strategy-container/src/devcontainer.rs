//! Finding a project's dev container, and reading its configuration. None of its commands is run.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use serde_json::Value;

use crate::engine::{
    Engine,
    container::Container,
    json::{fields, items, string},
};

const FOLDER_LABEL: &str = "devcontainer.local_folder";
const CONFIG_LABEL: &str = "devcontainer.config_file";
const METADATA_LABEL: &str = "devcontainer.metadata";

pub(crate) struct DevContainer {
    pub(crate) container: Container,
    /// The project's folder on this machine.
    folder: PathBuf,
    /// The content of its `devcontainer.json`.
    config: Value,
}

/// A container that was made from one of a folder's configs.
struct Candidate<'a> {
    /// Its entry in the engine's list of containers.
    listed: &'a Value,
    config: Value,
}

/// A bind mount that holds the project's folder.
struct FolderMount {
    source: PathBuf,
    /// Where the folder is in the container.
    folder_in_container: PathBuf,
}

/// The configs that a folder has, in the order of their precedence.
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
    parse_config(&fs::read_to_string(path).context("read", path)?, path)
}

fn parse_config(text: &str, path: &Path) -> Result<Value> {
    let parsed: Result<Value, _> = jsonc_parser::parse_to_serde_value(
        text.trim_start_matches('\u{feff}'),
        &Default::default(),
    );
    let wrong = || {
        Error::new(ErrorKind::InvalidInput, format!("{} is not a JSON object", text::path(path)))
            .with_hint("Mend it. Comments and trailing commas are allowed.")
    };
    let config = parsed.map_err(|cause| wrong().with_source(cause.to_string()))?;
    if config.is_object() { Ok(config) } else { Err(wrong()) }
}

/// Whether the path in a label resolves to the same place as `path`.
fn leads_to(label: &str, path: &Path) -> bool {
    !label.is_empty() && Path::new(label).canonicalize().ok() == path.canonicalize().ok()
}

/// Whether a container was made from the config at `path`.
fn is_made_from(found: &Value, folder: &Path, path: &Path, config: &Value) -> bool {
    let label = |name: &str| string(&found["Labels"][name]);
    if !label(FOLDER_LABEL).is_empty() {
        return leads_to(label(FOLDER_LABEL), folder)
            && (label(CONFIG_LABEL).is_empty() || leads_to(label(CONFIG_LABEL), path));
    }
    is_compose_service(found, folder, path, config)
}

/// Whether a container is the compose service that the config at `path` names.
fn is_compose_service(found: &Value, folder: &Path, path: &Path, config: &Value) -> bool {
    let label = |name: &str| string(&found["Labels"][name]);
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

/// The containers among `all` that were made from one of the config `files`. If any of them runs,
/// the stopped ones are left out.
fn candidates<'a>(
    all: &'a [Value],
    folder: &Path,
    files: &[PathBuf],
) -> Result<Vec<Candidate<'a>>> {
    let mut candidates: Vec<Candidate> = Vec::new();
    for path in files {
        let config = read_config(path)?;
        for listed in all {
            let is_known = candidates.iter().any(|known| known.listed == listed);
            if !is_known && is_made_from(listed, folder, path, &config) {
                candidates.push(Candidate { listed, config: config.clone() });
            }
        }
    }
    let is_running = |candidate: &Candidate| candidate.listed["State"] == "running";
    if candidates.iter().any(is_running) {
        candidates.retain(is_running);
    }
    Ok(candidates)
}

impl DevContainer {
    pub(crate) fn find(engine: &Engine, folder: &Path) -> Result<Self> {
        let files = config_files(folder);
        let all = engine.containers("name", &[""])?;
        if files.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{} has no devcontainer.json", text::path(folder)),
            )
            .with_hint("Name the folder that holds `.devcontainer`."));
        }
        let candidates = candidates(&all, folder, &files)?;
        let names: Vec<&str> = candidates
            .iter()
            .map(|candidate| string(&candidate.listed["Names"][0]).trim_start_matches('/'))
            .collect();
        match candidates.as_slice() {
            [Candidate { listed, config }] => Ok(Self {
                container: Container::require(engine, string(&listed["Id"]))?,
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

    /// The innermost bind mount that holds the folder.
    fn folder_mount(&self) -> Option<FolderMount> {
        let binds = self.container.mount_points().iter().filter(|point| point["Type"] == "bind");
        let holding = binds.filter_map(|point| {
            let source = Path::new(string(&point["Source"])).canonicalize().ok()?;
            let folder_in_container = Path::new(string(&point["Destination"]))
                .iter()
                .chain(self.folder.strip_prefix(&source).ok()?)
                .collect();
            Some(FolderMount { source, folder_in_container })
        });
        holding.max_by_key(|mount| mount.source.components().count())
    }

    /// The directory on this machine that it works in. A workspace that is in a volume has none.
    pub(crate) fn workspace(&self) -> Option<PathBuf> {
        if let Some(mount) = self.folder_mount() {
            return Some(mount.source);
        }
        let is_inside =
            |point: &Value| Path::new(string(&point["Source"])).starts_with(&self.folder);
        let mounts_parts_of_folder = self.container.mount_points().iter().any(is_inside);
        if mounts_parts_of_folder { Some(self.folder.clone()) } else { None }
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
        // A folder that is given in terms of itself cannot be expanded.
        let configured = self.config["workspaceFolder"]
            .as_str()
            .filter(|folder| !folder.contains("${containerWorkspaceFolder"));
        configured.map(|folder| self.expand(folder)).or_else(|| {
            self.folder_mount()?.folder_in_container.into_os_string().into_string().ok()
        })
    }

    /// The variables for commands, each as `NAME=value`. One that is null only takes back an
    /// earlier layer's.
    pub(crate) fn variables(&self) -> Vec<String> {
        let layers = self.layers("remoteEnv");
        let merged: BTreeMap<_, _> = layers.iter().flat_map(fields).collect();
        merged
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}={}", self.expand(value.as_str()?))))
            .collect()
    }

    /// Replaces each `${...}` that is known, and leaves the others as they are.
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

    /// The value of `${KIND}`, `${KIND:KEY}` or `${KIND:KEY:DEFAULT}`.
    fn variable(&self, name: &str) -> Option<String> {
        let last_part =
            |path: &str| path.trim_end_matches('/').rsplit('/').next().map(String::from);
        let mut words = name.splitn(3, ':');
        let kind = words.next()?;
        let key = words.next().unwrap_or_default();
        let default = words.next().unwrap_or_default();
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

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn dev_container(metadata: Value, config: Value) -> DevContainer {
        let labels = json!({METADATA_LABEL: metadata.to_string()});
        let details = json!({"Config": {"Env": ["PATH=/bin"], "Labels": labels}});
        DevContainer {
            container: Container::described_by(details),
            folder: "/work/app".into(),
            config,
        }
    }

    #[test]
    fn a_config_may_have_comments_and_must_be_an_object() {
        let path = Path::new("devcontainer.json");
        let config = parse_config("\u{feff}{ // The user.\n \"remoteUser\": \"dev\", }", path);
        assert_eq!(config.unwrap(), json!({"remoteUser": "dev"}));
        assert_eq!(parse_config("[]", path).unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(parse_config("{", path).unwrap_err().kind(), ErrorKind::InvalidInput);
    }

    #[test]
    fn the_config_overrides_the_image() {
        let metadata = json!([{"remoteUser": "root", "remoteEnv": {"A": "1", "B": "1", "C": "1"}}]);
        let config = json!({"remoteUser": "dev", "remoteEnv": {"B": "2", "C": null}});
        let found = dev_container(metadata, config);
        assert_eq!(found.user().unwrap(), "dev");
        assert_eq!(found.variables(), ["A=1", "B=2"]);
    }

    #[test]
    fn known_variables_are_expanded_and_others_stay() {
        let config = json!({"workspaceFolder": "/src/${localWorkspaceFolderBasename}"});
        let found = dev_container(Value::Null, config);
        assert_eq!(found.expand("${containerWorkspaceFolder}/bin"), "/src/app/bin");
        assert_eq!(found.expand("${containerEnv:PATH}:${containerEnv:PAT:a:b}"), "/bin:a:b");
        assert_eq!(found.expand("${unknown} ${open"), "${unknown} ${open");
    }
}
