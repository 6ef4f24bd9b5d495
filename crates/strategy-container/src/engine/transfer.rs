//! Tar streams to and from the engine, as blocking readers and writers.

use std::{
    io::{self, BufWriter, Read, Write},
    path::Path,
    pin::Pin,
    thread,
    time::Duration,
};

use bollard::{
    body_try_stream,
    errors::Error as DockerError,
    query_parameters::{
        CreateImageOptions, DownloadFromContainerOptions, LogsOptions, UploadToContainerOptions,
    },
};
use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use retake_sandbox_core::{IoContext, Result};
use tokio::{runtime::Runtime, sync::mpsc};

use super::{Engine, failure};

impl Engine {
    /// Hands `read` a tar stream of `path`, or for the empty path of all but the mounts.
    pub(crate) fn download<T>(
        &self,
        container: &str,
        path: &Path,
        read: impl FnOnce(&mut dyn Read) -> Result<T>,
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
        // The engine's error says more than the reader's, which it caused.
        match download.failure {
            Some(cause) => Err(failure(&format!("read /{}", path.display()), cause)),
            None => value,
        }
    }

    /// Starts a container, and returns what it has printed when it ends.
    pub(crate) fn run_to_end(&self, container: &str) -> Result<Vec<u8>> {
        self.call("start a helper", self.docker.start_container(container, None))?;
        let options = LogsOptions { follow: true, stdout: true, ..Default::default() };
        let parts = self.docker.logs(container, Some(options)).map_ok(|part| part.into_bytes());
        Ok(self.query("read a helper's answer", parts.try_collect::<Vec<_>>())?.concat())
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

    /// Makes an image without files.
    pub(crate) fn import_empty(&self, name: &str, changes: Vec<String>) -> Result<()> {
        let empty_archive = [0; 1024];
        self.import(name, changes, |out| {
            out.write_all(&empty_archive).context("send", "an empty image")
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
                let mut out =
                    BufWriter::with_capacity(1 << 20, Upload { sender, is_disconnected: false });
                let written =
                    write(&mut out).and_then(|()| out.flush().context("send", "files to Docker"));
                let (Upload { sender, mut is_disconnected }, _) = out.into_parts();
                if written.is_err() && !is_disconnected {
                    // The engine must not take a stream that stops short for a whole one.
                    is_disconnected =
                        sender.blocking_send(Err(io::ErrorKind::Interrupted.into())).is_err();
                }
                (written, is_disconnected)
            });
            let mut sent = send(chunks);
            // After an early answer, the connection still holds the body until it is driven.
            while !writer.is_finished() {
                sent = sent.and(self.query("write files", async {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    Ok(())
                }));
            }
            let (written, is_disconnected) =
                writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            // The end that failed first has the error that tells why.
            if is_disconnected { sent.and(written) } else { written.and(sent) }
        })
    }
}

struct Download<'a> {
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
    /// Whether the engine stopped listening.
    is_disconnected: bool,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_disconnected |=
            self.sender.blocking_send(Ok(Bytes::copy_from_slice(bytes))).is_err();
        if self.is_disconnected { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
