//! Where container engines listen, as the `docker` and `podman` programs find them.

use std::{
    env, fs, io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use serde_json::Value;

/// The variables that name an engine, for `docker` and for `podman`.
pub const ENGINE_VARIABLES: [&str; 2] = ["DOCKER_HOST", "CONTAINER_HOST"];
/// The address of Docker's engine when nothing names another.
pub const USUAL_ENGINE: &str = "unix:///var/run/docker.sock";

const SYSTEM_SOCKETS: [&str; 3] =
    ["/run/docker.sock", "/var/run/docker.sock", "/run/podman/podman.sock"];
/// Those of rootless engines, in the user's runtime directory.
const RUNTIME_SOCKETS: [&str; 2] = ["docker.sock", "podman/podman.sock"];
/// Docker Desktop's, in the home directory.
const DESKTOP_SOCKETS: [&str; 3] =
    [".docker/desktop/docker.sock", ".docker/desktop/docker-cli.sock", ".docker/run/docker.sock"];

/// What `docker context create` stores.
struct DockerContext {
    name: String,
    host: String,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn config_directory() -> Option<PathBuf> {
    match env::var_os("DOCKER_CONFIG") {
        Some(directory) if !directory.is_empty() => Some(directory.into()),
        _ => Some(env::home_dir()?.join(".docker")),
    }
}

fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_slice(&fs::read(path).context("read", path)?).context("read", path)
}

/// Every context that is stored, or why it cannot be read.
fn contexts() -> Vec<Result<DockerContext>> {
    let Some(directory) = config_directory() else { return Vec::new() };
    let directory = directory.join("contexts/meta");
    let entries = match fs::read_dir(&directory) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Vec::new(),
        Err(error) => return vec![Err(Error::io("read", &directory, error))],
    };
    let read = |entry: io::Result<fs::DirEntry>| {
        let found = read_json(&entry.context("read", &directory)?.path().join("meta.json"))?;
        let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Ok(DockerContext {
            name: string(&found["Name"]),
            host: string(&found["Endpoints"]["docker"]["Host"]),
        })
    };
    entries.map(read).collect()
}

fn selected_context() -> Option<String> {
    variable("DOCKER_CONTEXT").or_else(|| {
        // `docker` too goes on without a file that it cannot read, such as one that `sudo` left.
        let config = read_json(&config_directory()?.join("config.json")).ok()?;
        config["currentContext"].as_str().filter(|name| !name.is_empty()).map(String::from)
    })
}

/// The address in `DOCKER_HOST`, which wins over every context.
pub fn named_engine() -> Option<String> {
    variable("DOCKER_HOST")
}

/// The address of the engine that the `docker` program would use.
pub fn selected_engine() -> Result<String> {
    if let Some(host) = named_engine() {
        return Ok(host);
    }
    let Some(name) = selected_context().filter(|name| name != "default") else {
        return Ok(USUAL_ENGINE.to_owned());
    };
    let message = format!("cannot find the Docker context `{}`", text::escape(&name));
    let mut error = Error::new(ErrorKind::Unavailable, message).with_hint(
        "`docker context ls` lists them. Choose one with `docker context use`, or DOCKER_CONTEXT.",
    );
    for context in contexts() {
        match context {
            Ok(context) if context.name == name => return Ok(context.host),
            Ok(_) => {}
            Err(cause) => error = error.with_source(cause),
        }
    }
    Err(error)
}

/// The variable to set to `host`, if `docker context use` would otherwise lead `docker` to another
/// engine. An engine that the user has named in that variable stays.
pub fn variable_to_reach_engine(host: &str) -> Option<&'static str> {
    let is_selected = || selected_engine().is_ok_and(|selected| selected == host);
    if named_engine().is_some() || is_selected() { None } else { Some("DOCKER_HOST") }
}

/// The sockets through which a command could have an engine write anywhere: the usual ones, those
/// of every context, and those among the addresses `hosts`.
pub fn engine_sockets(hosts: impl IntoIterator<Item = String>) -> Vec<PathBuf> {
    let mut hosts = Vec::from_iter(hosts);
    hosts.extend(ENGINE_VARIABLES.into_iter().filter_map(variable));
    // A context that cannot be read leads the command nowhere either.
    hosts.extend(contexts().into_iter().flatten().map(|context| context.host));

    let mut paths = Vec::from(SYSTEM_SOCKETS.map(PathBuf::from));
    paths.extend(hosts.iter().filter_map(|host| host.strip_prefix("unix://")).map(PathBuf::from));
    let usual_runtime = format!("/run/user/{}", nix::unistd::getuid());
    for directory in env::var_os("XDG_RUNTIME_DIR").into_iter().chain([usual_runtime.into()]) {
        paths.extend(RUNTIME_SOCKETS.map(|name| Path::new(&directory).join(name)));
    }
    if let Some(home) = env::home_dir() {
        paths.extend(DESKTOP_SOCKETS.map(|name| home.join(name)));
    }

    let mut sockets: Vec<PathBuf> = paths
        .iter()
        .flat_map(|path| path.canonicalize())
        .filter(|path| path.metadata().is_ok_and(|found| found.file_type().is_socket()))
        .collect();
    sockets.sort();
    sockets.dedup();
    sockets
}
