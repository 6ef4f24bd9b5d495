//! The Docker engine, as blocking calls.

pub(crate) mod container;
pub(crate) mod health;
pub(crate) mod http;
pub(crate) mod json;
mod transfer;

use std::{collections::HashMap, time::Duration};

use bollard::{
    Docker,
    errors::Error as DockerError,
    query_parameters::{
        ContainerArchiveInfoOptions, ListContainersOptions, RemoveContainerOptions,
        RemoveImageOptions, RemoveVolumeOptions, RenameContainerOptions, TagImageOptions,
    },
};
use bytes::Bytes;
use hyper::Method;
use json::{items, string, to_json};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, Url, text};
use serde_json::Value;
use tokio::runtime::Runtime;

const ENGINE_HINT: &str = "That is the engine's own answer. `docker ps --all` shows what holds a name or a \
                           port, and `docker system df` what fills its disk.";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The engine answers an upload only when it has all of it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(6 * 60 * 60);

pub(crate) struct Engine {
    pub(crate) docker: Docker,
    /// Its address, as in `DOCKER_HOST`.
    pub(crate) host: String,
    runtime: Runtime,
}

/// A filter on one key, for a request that lists things.
pub(crate) fn filters(key: &str, values: &[&str]) -> Option<HashMap<String, Vec<String>>> {
    Some([(key.to_owned(), values.iter().map(|value| (*value).to_owned()).collect())].into())
}

/// Names go into URLs as they are, so one must be no more than a name.
pub(crate) fn require_name(name: &str) -> Result<&str> {
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    {
        return Ok(name);
    }
    Err(Error::new(
        ErrorKind::InvalidInput,
        format!("`{name}` cannot name a container or a volume"),
    )
    .with_hint("`docker ps --all` and `docker volume ls` list them."))
}

fn failure(action: &str, cause: DockerError) -> Error {
    match cause {
        DockerError::DockerResponseServerError { status_code, message } => {
            let kind = if status_code == 404 { ErrorKind::NotFound } else { ErrorKind::Io };
            Error::new(kind, format!("Docker cannot {action}"))
                .with_hint(ENGINE_HINT)
                .with_source(text::escape(message))
        }
        DockerError::DockerStreamError { error } => {
            Error::new(ErrorKind::Io, format!("Docker cannot {action}"))
                .with_hint(ENGINE_HINT)
                .with_source(text::escape(error))
        }
        other => Error::new(
            ErrorKind::Unavailable,
            format!("the connection to Docker was lost, so it could not {action}"),
        )
        .with_hint("Check that the engine is running, then try again.")
        .with_source(root_cause(&other)),
    }
}

fn unreachable_engine(host: &str, cause: &DockerError) -> Error {
    let host = text::escape(host);
    let error = if format!("{cause:?}").contains("PermissionDenied") {
        Error::new(
            ErrorKind::Unavailable,
            format!("permission is lacking to use the Docker engine at {host}"),
        )
        .with_hint("Join the group `docker`, or set DOCKER_HOST to an engine of your own.")
    } else {
        Error::new(ErrorKind::Unavailable, format!("cannot reach the Docker engine at {host}"))
            .with_hint(
                "Start the engine, or choose one with `docker context use` or DOCKER_HOST. \
             Its address must be unix:// or plain tcp://.",
            )
    };
    error.with_source(root_cause(cause))
}

/// The innermost cause of an error. The others only name the layers of the HTTP client.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Turns an error of kind `NotFound` into `None`.
pub(crate) fn optional<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Engine {
    pub(crate) fn at(host: String) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context("start", "a Docker client")?;
        let connect = async {
            Docker::connect_with_host(&host)?
                .with_timeout(CONNECT_TIMEOUT)
                .negotiate_version()
                .await
        };
        let docker =
            runtime.block_on(connect).map_err(|cause| unreachable_engine(&host, &cause))?;
        let docker = docker.with_timeout(REQUEST_TIMEOUT).with_request_modifier(http::mark_as_own);
        Ok(Self { docker, host, runtime })
    }

    /// Makes a request that changes something. `action` completes "Docker cannot".
    pub(crate) fn call<T>(
        &self,
        action: &str,
        request: impl Future<Output = Result<T, DockerError>>,
    ) -> Result<T> {
        retake_store::fault::point(action)?;
        self.query(action, request)
    }

    /// Makes a request that changes nothing.
    pub(crate) fn query<T>(
        &self,
        action: &str,
        request: impl Future<Output = Result<T, DockerError>>,
    ) -> Result<T> {
        self.runtime.block_on(request).map_err(|cause| failure(action, cause))
    }

    /// A `GET` request whose answer keeps all of its fields.
    pub(crate) async fn get(&self, path: &str) -> Result<Value, DockerError> {
        http::send(&self.host, Method::GET, path, Bytes::new()).await
    }

    /// A `POST` request whose body and answer keep all of their fields.
    pub(crate) async fn post(&self, path: &str, body: &Value) -> Result<Value, DockerError> {
        http::send(&self.host, Method::POST, path, body.to_string().into()).await
    }

    pub(crate) fn id(&self) -> Result<String> {
        Ok(self.query("describe itself", self.docker.info())?.id.unwrap_or_default())
    }

    pub(crate) fn is_podman(&self) -> Result<bool> {
        let version = self.query("describe itself", self.get("/version"))?;
        Ok(items(&version["Components"])
            .iter()
            .any(|part| string(&part["Name"]).contains("Podman")))
    }

    /// The containers that pass a filter, whether they run or not.
    pub(crate) fn containers(&self, key: &str, values: &[&str]) -> Result<Vec<Value>> {
        let options = ListContainersOptions {
            all: true,
            filters: filters(key, values),
            ..Default::default()
        };
        Ok(self
            .query("list containers", self.docker.list_containers(Some(options)))?
            .iter()
            .map(to_json)
            .collect())
    }

    /// The things of one `kind` that have `label`, which is `KEY` or `KEY=VALUE`.
    fn labelled(&self, kind: &str, path: &str, label: &str) -> Result<Value> {
        let filter = Url::encode(&serde_json::json!({"label": [label]}).to_string());
        self.query(&format!("list {kind}"), self.get(&format!("{path}?filters={filter}")))
    }

    pub(crate) fn volumes_labelled(&self, label: &str) -> Result<Vec<Value>> {
        Ok(items(&self.labelled("volumes", "/volumes", label)?["Volumes"]).to_vec())
    }

    pub(crate) fn networks_labelled(&self, label: &str) -> Result<Vec<Value>> {
        Ok(items(&self.labelled("networks", "/networks", label)?).to_vec())
    }

    pub(crate) fn images_labelled(&self, label: &str) -> Result<Vec<Value>> {
        Ok(items(&self.labelled("images", "/images/json", label)?).to_vec())
    }

    /// Removes a network if it exists.
    pub(crate) fn remove_network(&self, network: &str) -> Result<()> {
        optional(self.call("remove a network", self.docker.remove_network(network))).map(drop)
    }

    /// Puts a container on a network, with these `settings`.
    pub(crate) fn connect(&self, container: &str, network: &str, settings: &Value) -> Result<()> {
        let path = format!("/networks/{}/connect", Url::encode(network));
        let request = serde_json::json!({"Container": container, "EndpointConfig": settings});
        self.call(&format!("connect a container to {network}"), self.post(&path, &request))
            .map(drop)
    }

    pub(crate) fn disconnect(&self, container: &str, network: &str) -> Result<()> {
        let path = format!("/networks/{}/disconnect", Url::encode(network));
        let request = serde_json::json!({"Container": container});
        self.call(&format!("disconnect a container from {network}"), self.post(&path, &request))
            .map(drop)
    }

    pub(crate) fn find_volume(&self, name: &str) -> Result<Option<Value>> {
        let path = format!("/volumes/{}", require_name(name)?);
        optional(self.query("inspect a volume", self.get(&path)))
    }

    pub(crate) fn has_volume(&self, name: &str) -> Result<bool> {
        Ok(self.find_volume(name)?.is_some())
    }

    /// Removes a volume if it exists.
    pub(crate) fn remove_volume(&self, name: &str) -> Result<()> {
        let request = self.docker.remove_volume(name, None::<RemoveVolumeOptions>);
        optional(self.call(&format!("remove the volume {name}"), request)).map(drop)
    }

    pub(crate) fn find_network(&self, name: &str) -> Result<Option<Value>> {
        let path = format!("/networks/{}", Url::encode(name));
        optional(self.query("inspect a network", self.get(&path)))
    }

    pub(crate) fn find_image(&self, image: &str) -> Result<Option<Value>> {
        Ok(optional(self.query("inspect an image", self.docker.inspect_image(image)))?.map(to_json))
    }

    pub(crate) fn has_image(&self, image: &str) -> Result<bool> {
        Ok(self.find_image(image)?.is_some())
    }

    pub(crate) fn tag_image(&self, image: &str, name: &str) -> Result<()> {
        let (repository, tag) = repository_and_tag(name);
        let options =
            TagImageOptions { repo: Some(repository.to_owned()), tag: Some(tag.to_owned()) };
        self.call("name an image", self.docker.tag_image(image, Some(options)))
    }

    /// Removes an image if it exists.
    pub(crate) fn remove_image(&self, image: &str) -> Result<()> {
        let request = self.docker.remove_image(image, None::<RemoveImageOptions>, None);
        optional(self.call("remove an image", request)).map(drop)
    }

    /// Removes a container if it exists, and leaves its volumes.
    pub(crate) fn remove_container(&self, container: &str) -> Result<()> {
        let options = RemoveContainerOptions { force: true, ..Default::default() };
        optional(self.call(
            &format!("remove the container {container}"),
            self.docker.remove_container(container, Some(options)),
        ))
        .map(drop)
    }

    pub(crate) fn rename(&self, container: &str, name: &str) -> Result<()> {
        self.call(
            &format!("give a container the name {name}"),
            self.docker
                .rename_container(container, RenameContainerOptions { name: name.to_owned() }),
        )
    }

    pub(crate) fn has_path(&self, container: &str, path: &str) -> Result<bool> {
        let options = ContainerArchiveInfoOptions { path: path.to_owned() };
        Ok(optional(self.query(
            &format!("look for {path}"),
            self.docker.get_container_archive_info(container, Some(options)),
        ))?
        .is_some())
    }
}

/// The two parts of an image's name. A colon before the last slash is that of a registry's port.
pub(crate) fn repository_and_tag(name: &str) -> (&str, &str) {
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_nothing_that_a_url_would_interpret() {
        assert_eq!(require_name("app_db-1.0").unwrap(), "app_db-1.0");
        for name in ["", "-a", "a/b", "a?b", "a b"] {
            assert_eq!(require_name(name).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    }
}
