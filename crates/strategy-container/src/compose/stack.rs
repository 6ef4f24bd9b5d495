//! One stack on its engine, and the sandboxes of its parts.

use std::{path::PathBuf, sync::Arc};

use retake_sandbox_core::{
    Location, ResourceType, Result, Rules, SandboxRecord, ServiceEngine, Side,
};
use retake_store::{
    GcRoots, Store, create_durable_directory, entries_of, object::hash, read_note, require_note,
    write_note,
};
use retake_tree_store::States;

use super::{
    layout::{Kind, Layout, Part},
    project::Members,
};
use crate::{
    context::{
        ContainerContext, sandbox_name,
        setup::{PartSetup, Setup},
    },
    engine::{
        Engine,
        container::{Container, volume_names},
        json::{items, string, to_stored},
    },
    reserve::redirects_of,
    state::description::Description,
};

/// The note with the layout that an isolated sandbox was made from. Its parts stay the same.
const MEMBERS: &str = "members";
/// What a service's start writes outside `/run`.
const RUNTIME_FILES: [&str; 2] = ["*.pid", "/tmp/.s.*.lock"];

/// All that an operation on a stack works with.
pub(super) struct Stack<'a> {
    /// That of the stack itself, whose `redirects` are the plan's directories.
    pub(super) whole: &'a ContainerContext<'a>,
    pub(super) store: &'a Store,
    pub(super) engine: &'a Engine,
    pub(super) databases: Option<Arc<dyn ServiceEngine>>,
}

/// The rules for a part of `kind` in a stack with these `rules`.
pub(super) fn rules_of(kind: Kind, rules: &Rules) -> Rules {
    let mut rules = rules.clone();
    if kind == Kind::Service {
        rules.derived.splice(..0, RUNTIME_FILES.map(String::from));
    }
    rules
}

/// A record that has only what names a part's things, on the engine and on disk.
fn bare_record(stack: &SandboxRecord, part: &Part) -> SandboxRecord {
    // An image may be named after it, which allows only lower-case letters and digits.
    let label = part.label.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let digest = hash(format!("{} {}", part.noun(), part.name).as_bytes()).to_string();
    let own = stack.state_dir.file_name().unwrap_or_default().display();
    let mut record = stack.clone();
    record.state_dir = parts_directory(stack).join(format!("{own}-{label:.20}{digest:.6}"));
    record.resource.resource_type = match part.kind {
        Kind::Volume => ResourceType::ContainerVolume,
        Kind::Service => ResourceType::ContainerInstance,
    };
    record.rules = rules_of(part.kind, &stack.rules);
    record
}

fn parts_directory(stack: &SandboxRecord) -> PathBuf {
    stack.state_dir.join(GcRoots::PARTS)
}

/// The name of a part's clone.
pub(super) fn clone_name(stack: &SandboxRecord, part: &Part) -> String {
    sandbox_name(&bare_record(stack, part))
}

/// The parts of an isolated sandbox, unless it is lost.
pub(super) fn members_of(stack: &SandboxRecord) -> Result<Option<Layout>> {
    read_note(&stack.state_dir.join(MEMBERS))
}

/// What an operation knows of all parts, and hands to each.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub(super) layouts: &'a [&'a Layout],
    pub(super) empty_volumes: &'a [String],
}

impl<'a> Surroundings<'a> {
    pub(super) fn of(layouts: &'a [&'a Layout]) -> Self {
        Self { layouts, empty_volumes: &[] }
    }
}

impl Stack<'_> {
    pub(super) fn record(&self) -> &SandboxRecord {
        self.whole.record
    }

    pub(super) fn project(&self) -> &str {
        &self.whole.setup.original
    }

    /// What the project has on the engine now.
    pub(super) fn find_members(&self) -> Result<Members> {
        let known: Vec<&str> =
            items(&self.record().data["shared_volumes"]).iter().map(string).collect();
        Members::find(self.engine, self.project(), &known)
    }

    pub(super) fn members(&self) -> Result<Layout> {
        require_note(&self.record().state_dir.join(MEMBERS))
    }

    pub(super) fn set_members(&self, layout: &Layout) -> Result<()> {
        write_note(&self.record().state_dir.join(MEMBERS), layout)
    }

    /// The name of a part's container or volume on one side.
    pub(super) fn name(&self, part: &Part, side: Side) -> String {
        if self.whole.is_original(side) {
            part.name.clone()
        } else {
            clone_name(self.record(), part)
        }
    }

    pub(super) fn container(&self, part: &Part, side: Side) -> Result<Option<Container>> {
        Container::find_named(self.engine, &self.name(part, side))
    }

    /// The record by which `part` is a sandbox like any container or volume.
    pub(super) fn record_of(
        &self,
        part: &Part,
        surroundings: Surroundings,
    ) -> Result<SandboxRecord> {
        let stack = self.record();
        let mut own = PartSetup {
            project: self.project().to_owned(),
            stack: sandbox_name(stack),
            empty_volumes: surroundings.empty_volumes.to_vec(),
            ..PartSetup::default()
        };
        let mut setup = Setup {
            engine: self.whole.setup.engine.clone(),
            engine_host: self.whole.setup.engine_host.clone(),
            original: part.name.clone(),
            ..Setup::default()
        };
        let mut volumes = Vec::new();
        for other in surroundings.layouts.iter().flat_map(|layout| &layout.parts) {
            if other.kind == Kind::Volume {
                own.shared_volumes.insert(other.name.clone(), clone_name(stack, other));
            } else if part.kind == Kind::Service
                && let Some(container) =
                    Description::of_state(self.store, &other.state)?.and_then(|it| it.container())
            {
                own.names_by_id.insert(container.id.clone(), other.name.clone());
                if other.is(part) && setup.redirects.is_empty() {
                    setup.redirects =
                        redirects_of(&container, &self.whole.setup.redirects, stack.in_place);
                    volumes.extend(volume_names(&container.mounts()).into_iter().map(String::from));
                }
            }
        }
        setup.part = Some(own);
        let mut record = bare_record(stack, part);
        record.resource.location = Location::Address(part.name.clone());
        record.location = Location::Address(self.name(part, Side::Sandbox));
        record.data = to_stored(setup)?;
        record.data["volumes"] = to_stored(volumes)?;
        Ok(record)
    }

    /// Runs `work` on the sandbox of one part.
    pub(super) fn with_part<T>(
        &self,
        part: &Part,
        surroundings: Surroundings,
        work: impl FnOnce(&ContainerContext) -> Result<T>,
    ) -> Result<T> {
        let record = self.record_of(part, surroundings)?;
        create_durable_directory(&record.state_dir)?;
        self.with_record(&record, work)
    }

    /// Runs `work` for each part that has notes of its own, which are all that it can go by.
    pub(super) fn with_each_part(
        &self,
        work: impl Fn(&ContainerContext) -> Result<()>,
    ) -> Result<()> {
        for directory in entries_of(&parts_directory(self.record()))? {
            let mut record = self.record().clone();
            record.state_dir = directory;
            self.with_record(&record, &work)?;
        }
        Ok(())
    }

    fn with_record<T>(
        &self,
        record: &SandboxRecord,
        work: impl FnOnce(&ContainerContext) -> Result<T>,
    ) -> Result<T> {
        let states = States { record, ..self.whole.states };
        work(&ContainerContext::on(Arc::clone(&self.whole.engine), states)?)
    }
}
