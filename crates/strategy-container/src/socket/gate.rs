//! Deciding what becomes of each request.

use std::sync::{Arc, Mutex, OnceLock, atomic::AtomicBool};

use hyper::Method;
use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord};
use serde_json::Value;

use super::{
    call::Call,
    containers, create,
    image_names::Streams,
    images,
    ledger::Kind,
    lists, networks,
    settings::{Settings, is_on_engine},
    view::View,
    volumes,
};
use crate::engine::{Engine, json::items};

/// What stands between one socket and its engine.
pub(super) struct Gate {
    pub(super) settings: Arc<Settings>,
    pub(super) host: String,
    /// Whether a container has been given one of the sockets, which must then outlast the command.
    pub(super) is_mounted: AtomicBool,
    /// Held while a network is made that no request has asked for.
    pub(super) making_network: Mutex<()>,
    pub(super) streams: Streams,
    /// Made for the first request that needs it.
    connection: OnceLock<Connection>,
}

pub(super) struct Connection {
    pub(super) engine: Engine,
    /// The plan's sandboxes on this engine.
    pub(super) records: Vec<SandboxRecord>,
}

type Rewrite = dyn FnOnce(&View, &mut Value) -> Result<()> + Send;
type Conclusion = dyn FnOnce(&View) -> Result<()> + Send;
type Sieve = dyn Fn(Value) -> Option<Value> + Send + Sync;

/// What is done with the engine's answer, if that is a success.
pub(super) enum Answer {
    Pass,
    /// It is one JSON value, which this may change.
    Rewrite(Box<Rewrite>),
    /// It passes, and this is called before it ends.
    Conclude(Box<Conclusion>),
    /// Each of its lines is a JSON value, which this changes or leaves out.
    Sieve(Box<Sieve>),
}

impl Answer {
    pub(super) fn rewrite(
        rewrite: impl FnOnce(&View, &mut Value) -> Result<()> + Send + 'static,
    ) -> Self {
        Self::Rewrite(Box::new(rewrite))
    }
}

pub(super) fn refusal(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::Denied, message.into()).with_hint(hint.into())
}

impl Gate {
    pub(super) fn new(settings: Arc<Settings>, host: String) -> Self {
        Self {
            settings,
            host,
            is_mounted: AtomicBool::new(false),
            making_network: Mutex::new(()),
            streams: Streams::default(),
            connection: OnceLock::new(),
        }
    }

    pub(super) fn view(&self) -> Result<View<'_>> {
        if let Some(connection) = self.connection.get() {
            return Ok(View::new(self, connection));
        }
        let engine = Engine::at(self.host.clone())?;
        let mut records = self.settings.records.clone();
        records.retain(is_on_engine);
        if !records.is_empty() {
            let id = engine.id()?;
            records.retain(|record| record.data["engine"] == id);
        }
        Ok(View::new(self, self.connection.get_or_init(|| Connection { engine, records })))
    }

    /// Rewrites `call`, or refuses it.
    pub(super) fn decide(&self, call: &mut Call) -> Result<Answer> {
        let (method, path) = (call.method.clone(), call.path.clone());
        let parts: Vec<&str> = path.iter().map(String::as_str).collect();
        let view = || self.view();
        match (method, &parts[..]) {
            (Method::GET, ["containers", "json"]) => lists::list(&view()?, Kind::Container, call),
            (Method::GET, ["volumes"]) => lists::list(&view()?, Kind::Volume, call),
            (Method::GET, ["networks"]) => lists::list(&view()?, Kind::Network, call),
            (Method::GET, ["events"]) => lists::events(&view()?, call),
            (Method::POST, [kind @ ("containers" | "volumes" | "networks"), "prune"]) => {
                prune(&view()?, kind)
            }
            (Method::POST, ["containers", "create"]) => create::container(&view()?, call),
            (Method::POST, ["volumes", "create"]) => volumes::create(&view()?, call),
            (Method::POST, ["networks", "create"]) => networks::create(&view()?, call),
            (_, ["containers", _, ..]) => containers::act_on(&view()?, call),
            (_, ["volumes", _]) => volumes::act_on(&view()?, call),
            (_, ["networks", _, ..]) => networks::act_on(&view()?, call),
            (
                Method::POST,
                ["build" | "commit" | "grpc"]
                | ["images", "create" | "load"]
                | ["images", .., "tag"],
            ) => images::make(&view()?, call),
            (Method::GET, ["images", _, .., "json" | "history"] | ["images", .., "get"]) => {
                images::read(&view()?, call)
            }
            (Method::POST, ["images", _, .., "push"]) => images::push(&view()?, call),
            (Method::DELETE, ["images", _, ..]) => images::remove(&view()?, call),
            (Method::POST, ["services", "create"] | ["services", _, "update"])
                if !items(&call.body["TaskTemplate"]["ContainerSpec"]["Mounts"]).is_empty() =>
            {
                Err(refusal(
                    "a swarm service's mounts cannot be led into the sandbox",
                    "Use `docker run` or `docker compose`, or deploy it outside the plan.",
                ))
            }
            (_, ["libpod", "containers" | "pods" | "play" | "kube" | "volumes", ..])
                if !call.only_reads() =>
            {
                Err(refusal(
                    "requests in Podman's own API cannot be led into the sandbox",
                    "Use the `docker` program with this socket, or run it outside the plan.",
                ))
            }
            _ => Ok(Answer::Pass),
        }
    }
}

fn prune(view: &View, kind: &str) -> Result<Answer> {
    if view.records.is_empty() {
        return Ok(Answer::Pass);
    }
    Err(refusal(
        format!("pruning {kind} could remove originals of plan {}, or their clones", view.plan),
        "Remove what you made by its name, or prune outside the plan.",
    ))
}
