//! The plan's things on one engine, for the time of one request.
//!
//! A stand-in is a container, volume or network that commands know by another name than the engine
//! does. It is either a clone, which has its original's name, or private: compose has made it for a
//! command, and the engine knows it under a prefix and without compose's labels.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use retake_sandbox_core::{Error, PlanId, Result, SandboxRecord};
use serde_json::{Value, json};

use super::{
    gate::{Connection, Gate, refusal},
    ledger::{Bond, Entry, Kind, Ledger},
    own_prefix,
    places::Places,
    private_prefix,
};
use crate::{
    context::{is_volume, sandbox_name},
    engine::{
        Engine,
        container::{DEFAULT_BRIDGE, listed_name},
        json::{fields, items, string},
    },
    labels,
};

pub(super) struct View<'a> {
    pub(super) gate: &'a Gate,
    pub(super) plan: &'a PlanId,
    pub(super) engine: &'a Engine,
    /// The plan's sandboxes on this engine.
    pub(super) records: &'a [SandboxRecord],
    stand_ins: [OnceCell<Vec<StandIn>>; 4],
}

#[derive(Clone)]
pub(super) struct StandIn {
    /// Its name on the engine.
    pub(super) name: String,
    pub(super) shown: String,
    pub(super) is_clone: bool,
}

/// The name of a thing of this `kind` in the engine's list.
pub(super) fn name_in_list(kind: Kind, listed: &Value) -> &str {
    if kind == Kind::Container { listed_name(listed) } else { string(&listed["Name"]) }
}

/// The compose project that `labels` name, if any.
pub(super) fn project_in(labels: &Value) -> Option<&str> {
    labels[labels::PROJECT].as_str().filter(|project| !project.is_empty())
}

impl<'a> View<'a> {
    pub(super) fn new(gate: &'a Gate, connection: &'a Connection) -> Self {
        let Connection { engine, records } = connection;
        Self { gate, plan: &gate.settings.plan, engine, records, stand_ins: Default::default() }
    }

    pub(super) fn places(&self) -> Result<Places<'a>> {
        let mut places = Places::new(&self.gate.settings);
        if !self.records.is_empty() {
            let info = self.engine.query("describe itself", self.engine.docker.info())?;
            places.engine_root = info.docker_root_dir.map(Into::into);
        }
        Ok(places)
    }

    pub(super) fn ledger(&self) -> Ledger {
        Ledger::of(&self.gate.settings.home, self.plan)
    }

    pub(super) fn note(&self, kind: Kind, id: &str, bond: Bond) -> Result<()> {
        self.ledger().add(&Entry { host: self.gate.host.clone(), kind, id: id.to_owned(), bond })
    }

    /// The ids of the containers that the plan's commands have made.
    pub(super) fn made_containers(&self) -> Result<BTreeSet<String>> {
        let entries = self.ledger().entries()?.into_iter();
        Ok(entries.filter(|it| it.kind == Kind::Container).map(|it| it.id).collect())
    }

    /// Whether one of the plan's commands has made the container `id`.
    pub(super) fn has_made(&self, id: &str) -> Result<bool> {
        Ok(self.made_containers()?.contains(id))
    }

    pub(super) fn stand_ins(&self, kind: Kind) -> Result<&[StandIn]> {
        let known = &self.stand_ins[kind as usize];
        if let Some(known) = known.get() {
            return Ok(known);
        }
        let label = format!("{}={}", labels::PLAN, self.plan);
        let listed = match kind {
            Kind::Container => self.engine.containers("label", &[&label])?,
            Kind::Volume => self.engine.volumes_labelled(&label)?,
            Kind::Network => self.engine.networks_labelled(&label)?,
            Kind::Image => Vec::new(),
        };
        let found =
            listed.iter().filter_map(|it| self.as_stand_in(name_in_list(kind, it), &it["Labels"]));
        // Every container that names no network is on that one, and need not be tied to the plan.
        let found = found.filter(|it| kind != Kind::Network || it.shown != DEFAULT_BRIDGE);
        Ok(known.get_or_init(|| found.collect()))
    }

    /// The stand-in that the thing with this `name` and these `labels` is, if it is one.
    pub(super) fn as_stand_in(&self, name: &str, labels: &Value) -> Option<StandIn> {
        // The clones that retake 0.1 made do not name their originals.
        let of_record = self.records.iter().find(|record| sandbox_name(record) == name);
        let original = of_record.and_then(|record| record.data["original"].as_str());
        StandIn::of(self.plan, name, labels, original)
    }

    /// The stand-in that commands, or the engine, know as `name`.
    pub(super) fn stand_in(&self, kind: Kind, name: &str) -> Result<Option<&StandIn>> {
        Ok(self.stand_ins(kind)?.iter().find(|it| it.shown == name || it.name == name))
    }

    /// The name on the engine of what commands know as `name`.
    pub(super) fn real_name(&self, kind: Kind, name: &str) -> Result<String> {
        Ok(self.stand_in(kind, name)?.map_or(name, |it| &it.name).to_owned())
    }

    /// The name that commands know for each name of a stand-in.
    pub(super) fn shown_names(&self) -> Result<BTreeMap<String, String>> {
        let mut names = BTreeMap::new();
        for kind in [Kind::Container, Kind::Volume, Kind::Network] {
            names
                .extend(self.stand_ins(kind)?.iter().map(|it| (it.name.clone(), it.shown.clone())));
        }
        Ok(names)
    }

    /// Whether the thing with this `name` and these `labels` is an original of the plan.
    pub(super) fn is_original(&self, kind: Kind, name: &str, labels: &Value) -> bool {
        let is_listed = |list: &Value| items(list).iter().any(|it| it == name);
        self.records.iter().any(|record| {
            let data = &record.data;
            let is_whole = data["project"].is_null() && data["original"] == name;
            project_in(labels).is_some_and(|project| data["project"] == project)
                || match kind {
                    Kind::Container => {
                        is_listed(&data["containers"]) || (is_whole && !is_volume(record))
                    }
                    Kind::Volume => is_listed(&data["volumes"]) || (is_whole && is_volume(record)),
                    Kind::Network | Kind::Image => false,
                }
        })
    }

    /// The name on the engine for a private thing that commands know as `name`.
    pub(super) fn private_name(&self, name: &str) -> String {
        format!("{}{name}", private_prefix(self.plan))
    }

    /// The labels on the engine for a private thing that was asked for with the labels `asked`.
    pub(super) fn private_labels(&self, asked: &Value) -> Value {
        // Its image may name a project too, and that label can only be overridden.
        let mut own =
            json!({labels::PLAN: self.plan, labels::SHOWN: asked.to_string(), labels::PROJECT: ""});
        for (key, value) in fields(asked) {
            if !key.starts_with(labels::COMPOSE_PREFIX) && own[key].is_null() {
                own[key] = value.clone();
            }
        }
        own
    }

    pub(super) fn refuse_original(&self, kind: Kind, name: &str) -> Error {
        refusal(
            format!("the {} {name} is an original of plan {}", kind.noun(), self.plan),
            "Inside the plan, only its clone can be changed, by that name. To change the original, \
             do it outside the plan.",
        )
    }

    /// `fate` completes "cannot be".
    pub(super) fn refuse_clone(&self, kind: Kind, name: &str, fate: &str) -> Error {
        refusal(
            format!(
                "the {} {name} is part of the sandbox of plan {}, so it cannot be {fate}",
                kind.noun(),
                self.plan
            ),
            "`docker compose up --no-recreate` starts what has been stopped, `retake plan rollback` \
             resets it, and `retake plan discard` removes it. To remove or replace the real one \
             reversibly, use a plan that is `--in-place`.",
        )
    }
}

impl StandIn {
    pub(super) fn of(
        plan: &PlanId,
        name: &str,
        labels: &Value,
        original: Option<&str>,
    ) -> Option<Self> {
        if labels[labels::PLAN] != plan.as_str() || !name.starts_with(&own_prefix(plan)) {
            return None;
        }
        let private = name.strip_prefix(&private_prefix(plan));
        let shown = private.or(labels[labels::ORIGINAL].as_str()).or(original)?;
        Some(Self { name: name.to_owned(), shown: shown.to_owned(), is_clone: private.is_none() })
    }
}
