//! The keeper: an HTTP server that passes requests on to an engine.

use std::{
    convert::Infallible,
    io,
    os::unix::net::UnixStream,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future, stream};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Request, Response, StatusCode, Version,
    body::{Frame, Incoming},
    header::{self, HeaderMap, HeaderValue},
    server::conn::http1,
    service::service_fn,
    upgrade::{self, OnUpgrade},
};
use hyper_util::rt::TokioIo;
use retake_confine::{EngineSocket, Family};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{blocking, remove_tree};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
};

use super::{
    call::Call,
    gate::{Answer, Gate},
    settings::Settings,
    view::View,
};
use crate::engine::http::{OWN_HEADER, forward};

/// How often the keeper looks whether it is still needed, once its command has ended.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

pub(super) fn serve(stream: UnixStream) -> io::Result<()> {
    let (settings, listeners) = EngineSocket::receive(&stream)?;
    let settings: Arc<Settings> = Arc::new(serde_json::from_str(&settings)?);
    // A gate has a runtime of its own, so the gates must outlive this one.
    let gate = |host: &String| Arc::new(Gate::new(settings.clone(), host.clone()));
    let gates: Vec<Arc<Gate>> = settings.sockets.iter().map(|socket| gate(&socket.host)).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        for (listener, gate) in listeners.into_iter().zip(&gates) {
            listener.set_nonblocking(true)?;
            tokio::spawn(accept(UnixListener::from_std(listener)?, gate.clone()));
        }
        stream.set_nonblocking(true)?;
        // Nothing more is sent, so this returns when the command has ended.
        tokio::net::UnixStream::from_std(stream)?.read_to_end(&mut Vec::new()).await?;
        while is_needed(&settings, &gates).await.map_err(io::Error::other)? {
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
        settings.sockets.iter().try_for_each(|it| remove_tree(&it.own)).map_err(io::Error::other)
    })
}

async fn is_needed(settings: &Settings, gates: &[Arc<Gate>]) -> Result<bool> {
    if !settings.sockets.iter().all(|socket| socket.own.exists()) {
        return Ok(false);
    }
    // Besides its connections, the list and the task that accepts them hold a gate.
    let is_used =
        |gate: &Arc<Gate>| Arc::strong_count(gate) > 2 || gate.is_mounted.load(Ordering::Relaxed);
    let marker = settings.marker.clone();
    let family = move || Family { leader: None, marker: &marker, plan: "" }.list();
    Ok(!blocking(family).await?.is_empty() || gates.iter().any(is_used))
}

async fn accept(listener: UnixListener, gate: Arc<Gate>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Descriptors have run out. Clients wait in the queue until some connection ends.
            tokio::time::sleep(LOOK_INTERVAL).await;
            continue;
        };
        let gate = gate.clone();
        let service = service_fn(move |request| {
            let handled = handle(gate.clone(), request);
            async { Ok::<_, Infallible>(handled.await.unwrap_or_else(|error| refuse(&error))) }
        });
        let connection = http1::Builder::new()
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service);
        // If the connection fails, its client learns of that.
        tokio::spawn(connection.with_upgrades());
    }
}

/// The answer from which `docker` prints the reason.
fn refuse(error: &Error) -> Response<Body> {
    let sentences = format!("retake: {}. {}", error.describe(), error.hint());
    let mut response = Response::new(whole(&json!({"message": sentences.trim_end()})));
    *response.status_mut() = match error.kind() {
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn whole(value: &Value) -> Body {
    Full::new(format!("{value}\n").into()).map_err(Into::into).boxed_unsync()
}

/// Reads a body that is to be replaced. No `headers` tell its length afterwards.
async fn read_json(headers: &mut HeaderMap, body: Incoming, whose: &str) -> Result<Value> {
    headers.remove(header::CONTENT_LENGTH);
    headers.remove(header::TRANSFER_ENCODING);
    let bytes = body.collect().await.map_err(io::Error::other).context("read", whose)?.to_bytes();
    serde_json::from_slice(&bytes).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, format!("{whose} is not JSON")).with_source(cause)
    })
}

async fn with_view<T: Send + 'static>(
    gate: Arc<Gate>,
    work: impl FnOnce(&View) -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking(move || work(&gate.view()?)).await
}

async fn handle(gate: Arc<Gate>, mut request: Request<Incoming>) -> Result<Response<Body>> {
    let client = upgrade::on(&mut request);
    let (request, answer) = if request.headers().contains_key(OWN_HEADER) {
        (request.map(|body| body.map_err(Into::into).boxed_unsync()), Answer::Pass)
    } else {
        decide(gate.clone(), request).await?
    };
    let mut response = forward(&gate.host, request).await.map_err(|cause| {
        let message = format!("cannot reach the Docker engine at {}", text::escape(&gate.host));
        Error::new(ErrorKind::Unavailable, message)
            .with_hint("Start the engine.")
            .with_source(cause)
    })?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let engine = upgrade::on(&mut response);
        tokio::spawn(async move {
            let tunnelled = tunnel(client, engine).await;
            if let Answer::Conclude(conclude) = answer {
                with_view(gate, conclude).await?;
            }
            tunnelled.context("pass on", "a stream")
        });
        return Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()));
    }
    let answer = if response.status().is_success() { answer } else { Answer::Pass };
    reply(gate, response, answer).await
}

/// The request to send in place of the client's.
async fn decide(gate: Arc<Gate>, request: Request<Incoming>) -> Result<(Request<Body>, Answer)> {
    let (mut head, body) = request.into_parts();
    let mut call = Call::new(&head.method, &head.uri);
    let mut streamed = None;
    if call.has_body_to_read() {
        call.body = read_json(&mut head.headers, body, "the request").await?;
    } else {
        streamed = Some(body.map_err(Into::into).boxed_unsync());
    }
    let before = call.target();
    let decided = blocking(move || gate.decide(&mut call).map(|answer| (call, answer))).await;
    if let (Err(_), Some(body)) = (&decided, &mut streamed) {
        // A client that is still sending would see a broken pipe, and not the reason.
        while let Some(Ok(_)) = body.frame().await {}
    }
    let (call, answer) = decided?;
    if call.target() != before {
        head.uri =
            call.target().parse().map_err(io::Error::other).context("rewrite", "the request")?;
    }
    Ok((Request::from_parts(head, streamed.unwrap_or_else(|| whole(&call.body))), answer))
}

/// The response to send in place of the engine's.
async fn reply(
    gate: Arc<Gate>,
    response: Response<Incoming>,
    answer: Answer,
) -> Result<Response<Body>> {
    let (mut head, body) = response.into_parts();
    let is_framed = [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
        .iter()
        .any(|it| head.headers.contains_key(it));
    if !is_framed && head.status == StatusCode::OK && !hyper::body::Body::is_end_stream(&body) {
        // The client reads such a stream off the socket, so it must not be put into chunks.
        head.version = Version::HTTP_10;
    }
    let body = match answer {
        Answer::Pass => body.map_err(Into::into).boxed_unsync(),
        Answer::Rewrite(rewrite) => {
            let mut value = read_json(&mut head.headers, body, "the engine's answer").await?;
            with_view(gate, move |view| rewrite(view, &mut value).map(|()| whole(&value))).await?
        }
        Answer::Conclude(conclude) if head.headers.contains_key(header::CONTENT_LENGTH) => {
            with_view(gate, conclude).await?;
            body.map_err(Into::into).boxed_unsync()
        }
        Answer::Conclude(conclude) => {
            let end = stream::once(with_view(gate, conclude)).map_ok(|()| Bytes::new());
            let data = body.into_data_stream().map_err(Into::into).chain(end.map_err(Into::into));
            StreamBody::new(data.map_ok(Frame::data)).boxed_unsync()
        }
        Answer::Sieve(sieve) => {
            head.headers.remove(header::CONTENT_LENGTH);
            let mut unread = Vec::new();
            let data = body.into_data_stream().map_ok(move |chunk| {
                unread.extend_from_slice(&chunk);
                let whole_lines =
                    unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
                let lines: Vec<u8> = unread.drain(..whole_lines).collect();
                let values = serde_json::Deserializer::from_slice(&lines).into_iter().flatten();
                let kept: Vec<String> =
                    values.filter_map(&sieve).map(|it| format!("{it}\n")).collect();
                Frame::data(kept.concat().into())
            });
            StreamBody::new(data.map_err(Into::into)).boxed_unsync()
        }
    };
    Ok(Response::from_parts(head, body))
}

/// Copies both ways until the engine has no more to say.
async fn tunnel(client: OnUpgrade, engine: OnUpgrade) -> io::Result<()> {
    let (client, engine) = future::try_join(client, engine).await.map_err(io::Error::other)?;
    let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(client));
    let (mut from_engine, mut to_engine) = tokio::io::split(TokioIo::new(engine));
    let input = async {
        // A program may end without reading its input, and its output must still arrive.
        tokio::io::copy(&mut from_client, &mut to_engine).await.unwrap_or_default();
        to_engine.shutdown().await.unwrap_or_default();
        future::pending().await
    };
    let output = async {
        tokio::io::copy(&mut from_engine, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::select! { ended = input => ended, ended = output => ended }
}
