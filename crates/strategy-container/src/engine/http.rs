//! Requests whose JSON passes through untouched.
//!
//! The client's models hold only the fields of the one API version that they were made from. A
//! container that was copied through them would lose every other setting, such as its MAC address.

use std::io;

use bollard::errors::Error as DockerError;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response,
    body::{Body, Incoming},
    client::conn::http1,
    header::{self, HeaderName, HeaderValue},
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};

use super::json::string;

/// Marks retake's own requests. Inside a plan's command, that plan's socket passes them on as they
/// are.
pub(crate) const OWN_HEADER: HeaderName = HeaderName::from_static("retake-own");

pub(crate) fn mark_as_own<B>(mut request: Request<B>) -> Request<B> {
    request.headers_mut().insert(OWN_HEADER, HeaderValue::from_static("1"));
    request
}

/// Sends one request to the engine at `host`, and returns the JSON of its answer.
pub(crate) async fn send(
    host: &str,
    method: Method,
    path: &str,
    body: Bytes,
) -> Result<Value, DockerError> {
    let request = Request::builder()
        .method(method)
        .uri(path)
        .header(header::CONTENT_TYPE, "application/json");
    let response = forward(host, mark_as_own(request.body(Full::new(body))?)).await?;
    let status = response.status();
    let body = response.into_body().collect().await?.to_bytes();
    if !status.is_success() {
        let message = match serde_json::from_slice::<Value>(&body) {
            Ok(answer) => string(&answer["message"]).to_owned(),
            Err(_) => String::from_utf8_lossy(&body).into_owned(),
        };
        return Err(DockerError::DockerResponseServerError {
            status_code: status.as_u16(),
            message,
        });
    }
    if body.is_empty() { Ok(Value::Null) } else { Ok(serde_json::from_slice(&body)?) }
}

/// Sends `request` to the engine at `host`, over a connection of its own that may be upgraded.
pub(crate) async fn forward<B>(
    host: &str,
    mut request: Request<B>,
) -> Result<Response<Incoming>, DockerError>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    match host.split_once("://") {
        Some(("unix", socket)) => {
            request.headers_mut().insert(header::HOST, HeaderValue::from_static("localhost"));
            exchange(UnixStream::connect(socket).await?, request).await
        }
        Some((scheme @ ("tcp" | "http"), address)) => {
            let address: hyper::Uri = format!("{scheme}://{address}").parse()?;
            let host = address.host().unwrap_or_default();
            let authority = format!("{host}:{}", address.port_u16().unwrap_or(80));
            let name = HeaderValue::from_str(&authority).map_err(hyper::http::Error::from)?;
            request.headers_mut().insert(header::HOST, name);
            exchange(TcpStream::connect(authority).await?, request).await
        }
        _ => Err(io::Error::from(io::ErrorKind::Unsupported).into()),
    }
}

async fn exchange<B>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<B>,
) -> Result<Response<Incoming>, DockerError>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // If the connection fails, so does the request.
    tokio::spawn(connection.with_upgrades());
    Ok(sender.send_request(request).await?)
}
