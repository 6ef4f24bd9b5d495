//! The Docker engine, as blocking calls.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Read, Write},
    path::Path,
    pin::Pin,
    thread,
    time::Duration,
};

use bollard::{
    Docker, body_try_stream,
    errors::Error as DockerError,
    query_parameters::{
        ContainerArchiveInfoOptions, CreateImageOptions, DownloadFromContainerOptions,
        ListContainersOptions, RemoveContainerOptions, RemoveImageOptions, RenameContainerOptions,
        UploadToContainerOptions,
    },
};
use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{runtime::Runtime, sync::mpsc};

const ENGINE_HINT: &str = "That is the engine's own answer. `docker ps --all` shows what holds a name or a \
                           port, and `docker system df` what fills its disk.";
const GREETING_PATIENCE: Duration = Duration::from_secs(20);
/// The engine answers an upload only when it has all of it.
const PATIENCE: Duration = Duration::from_secs(6 * 60 * 60);

pub(crate) struct Engine {
    pub(crate) docker: Docker,
    pub(crate) host: String,
    runtime: Runtime,
}

/// The engine's answers are handled as JSON, with the names that its manual uses.
pub(crate) fn json(model: impl Serialize) -> Value {
    serde_json::to_value(model).unwrap_or_default()
}

pub(crate) fn model<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|cause| {
        Error::new(ErrorKind::Unsupported, "a container has a setting that cannot be repeated")
            .with_source(cause)
    })
}

pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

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

/// The causes above it only name the layers of the HTTP client.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Takes "there is no such thing" for an answer.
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
        let greet = async {
            Docker::connect_with_host(&host)?
                .with_timeout(GREETING_PATIENCE)
                .negotiate_version()
                .await
        };
        let docker = runtime.block_on(greet).map_err(|cause| {
            let (problem, hint) = match format!("{cause:?}").contains("PermissionDenied") {
                true => (
                    "permission is lacking to use",
                    "Join the group `docker`, or set DOCKER_HOST to an engine of your own.",
                ),
                false => (
                    "cannot reach",
                    "Start the engine, or choose one with `docker context use` or DOCKER_HOST. \
                     Its address must be unix:// or plain tcp://.",
                ),
            };
            Error::new(
                ErrorKind::Unavailable,
                format!("{problem} the Docker engine at {}", text::escape(&host)),
            )
            .with_hint(hint)
            .with_source(root_cause(&cause))
        })?;
        Ok(Self { docker: docker.with_timeout(PATIENCE), host, runtime })
    }

    /// Makes a request that changes something. `action` completes "Docker cannot".
    pub(crate) fn call<T>(
        &self,
        action: &str,
        request: impl Future<Output = Result<T, DockerError>>,
    ) -> Result<T> {
        retake_tree_store::fault::point(action)?;
        self.ask(action, request)
    }

    /// Makes a request that changes nothing.
    pub(crate) fn ask<T>(
        &self,
        action: &str,
        request: impl Future<Output = Result<T, DockerError>>,
    ) -> Result<T> {
        self.runtime.block_on(request).map_err(|cause| failure(action, cause))
    }

    pub(crate) fn id(&self) -> Result<String> {
        Ok(self.ask("describe itself", self.docker.info())?.id.unwrap_or_default())
    }

    pub(crate) fn is_podman(&self) -> Result<bool> {
        let version = self.ask("describe itself", self.get("/version"))?;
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
            .ask("list containers", self.docker.list_containers(Some(options)))?
            .iter()
            .map(json)
            .collect())
    }

    pub(crate) fn find_volume(&self, name: &str) -> Result<Option<Value>> {
        let path = format!("/volumes/{}", require_name(name)?);
        optional(self.ask("inspect a volume", self.get(&path)))
    }

    pub(crate) fn has_volume(&self, name: &str) -> Result<bool> {
        Ok(self.find_volume(name)?.is_some())
    }

    pub(crate) fn find_image(&self, image: &str) -> Result<Option<Value>> {
        Ok(optional(self.ask("inspect an image", self.docker.inspect_image(image)))?.map(json))
    }

    pub(crate) fn has_image(&self, image: &str) -> Result<bool> {
        Ok(self.find_image(image)?.is_some())
    }

    /// Removes an image if it exists.
    pub(crate) fn remove_image(&self, image: &str) -> Result<()> {
        let request = self.docker.remove_image(image, None::<RemoveImageOptions>, None);
        optional(self.call("remove an image", request)).map(drop)
    }

    /// Removes a container if it exists, and leaves its volumes.
    pub(crate) fn remove(&self, container: &str) -> Result<()> {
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
        Ok(optional(self.ask(
            &format!("look for {path}"),
            self.docker.get_container_archive_info(container, Some(options)),
        ))?
        .is_some())
    }

    /// Hands `read` a tar stream of `path`, or for the empty path of all but the mounts.
    pub(crate) fn download<T>(
        &self,
        container: &str,
        path: &Path,
        read: impl FnOnce(&mut Download) -> Result<T>,
    ) -> Result<T> {
        let chunks = match path.to_string_lossy().as_ref() {
            "" => self.docker.export_container(container).boxed(),
            path => self
                .docker
                .download_from_container(
                    container,
                    Some(DownloadFromContainerOptions { path: format!("/{path}") }),
                )
                .boxed(),
        };
        let mut download =
            Download { runtime: &self.runtime, chunks, chunk: Bytes::new(), failure: None };
        let value = read(&mut download);
        download
            .failure
            .map_or(value, |cause| Err(failure(&format!("read /{}", path.display()), cause)))
    }

    /// Unpacks the tar stream that `write` makes at the container's root.
    pub(crate) fn upload(
        &self,
        container: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send,
    ) -> Result<()> {
        let options = UploadToContainerOptions { path: "/".to_owned(), ..Default::default() };
        self.stream(write, |chunks| {
            let body = body_try_stream(chunks);
            self.call(
                "write files",
                self.docker.upload_to_container(container, Some(options), body),
            )
        })
    }

    /// Makes an image of the tar stream that `write` makes. `changes` are lines of a Dockerfile.
    pub(crate) fn import(
        &self,
        name: &str,
        changes: Vec<String>,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send,
    ) -> Result<()> {
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(name.to_owned()),
            changes,
            ..Default::default()
        };
        self.stream(write, |chunks| {
            let answers =
                self.docker.create_image(Some(options), Some(body_try_stream(chunks)), None);
            self.call("import an image", answers.try_collect::<Vec<_>>()).map(drop)
        })
    }

    /// Hands `send` what `write` writes, while it does.
    fn stream(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send,
        send: impl FnOnce(stream::BoxStream<'static, io::Result<Bytes>>) -> Result<()>,
    ) -> Result<()> {
        let (sender, mut receiver) = mpsc::channel(4);
        let chunks = stream::poll_fn(move |context| receiver.poll_recv(context)).boxed();
        thread::scope(|scope| {
            let writer = scope.spawn(move || {
                let mut out = BufWriter::with_capacity(1 << 20, Upload { sender, is_cut: false });
                let written =
                    write(&mut out).and_then(|()| out.flush().context("send", "files to Docker"));
                let (Upload { sender, is_cut }, _) = out.into_parts();
                // The engine must not take a stream that stops short for a whole one.
                let is_cut = is_cut
                    || (written.is_err()
                        && sender.blocking_send(Err(io::ErrorKind::Interrupted.into())).is_err());
                (written, is_cut)
            });
            let mut sent = send(chunks);
            // After an early answer, the connection still holds the body until it is driven.
            while !writer.is_finished() {
                sent = sent.and(self.ask("write files", async {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    Ok(())
                }));
            }
            match writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                (written, true) => sent.and(written),
                (written, false) => written.and(sent),
            }
        })
    }
}

pub(crate) struct Download<'a> {
    runtime: &'a Runtime,
    chunks: Pin<Box<dyn Stream<Item = Result<Bytes, DockerError>> + Send + 'a>>,
    chunk: Bytes,
    failure: Option<DockerError>,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.runtime.block_on(self.chunks.next()) {
                None => return Ok(0),
                Some(Ok(chunk)) => self.chunk = chunk,
                Some(Err(cause)) => {
                    self.failure = Some(cause);
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
            }
        }
        let count = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

struct Upload {
    sender: mpsc::Sender<io::Result<Bytes>>,
    /// Whether the other end stopped listening.
    is_cut: bool,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_cut |= self.sender.blocking_send(Ok(Bytes::copy_from_slice(bytes))).is_err();
        if self.is_cut { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
