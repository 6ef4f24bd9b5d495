//! A backend for a JSON file with two values. It is sound unless it is given a [`Defect`].

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use retake::{
    Change, ChangeKind, Conflict, Error, ErrorKind, FactoryBuilder, Location, Patch, PlanId,
    Prefer, Resource, ResourceType, Result, SandboxStrategy, Side,
    backend::{
        Backend, Capabilities, Committed, Diff, Difference, Goal, Prepared, Sandbox, SandboxRecord,
        SandboxRequest, SavedState, Transition, async_trait,
    },
};
use serde_json::{Value, json};

use crate::{Key, Subject};

const FIELDS: [&str; 2] = ["first", "second"];
const FILE_NAME: &str = "pair";

/// One way to break the specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Defect {
    ProbeLeavesAFile,
    ReserveMakesTheSandbox,
    SandboxIsTheOriginal,
    SandboxStartsEmpty,
    ForkStartsAsTheOriginal,
    OpensOnlyItsOwnSandboxes,
    OpenNeedsTheSandbox,
    DestroyDoesNothing,
    DestroyNeedsTheSandbox,
    DiffListsNothing,
    DiffHasNoVerdict,
    PatchIsEmpty,
    PrepareWritesTheOriginal,
    PrepareIgnoresPaths,
    MergeTakesAllOfIncoming,
    SameChangeConflicts,
    CommitWritesNothing,
    CommitOverwrites,
    UndoDoesNothing,
    UndoOverwrites,
    UndoWorksOnce,
    ConcludeWorksOnce,
    ExportsThePresent,
    ClaimsSql,
    SubjectUnderstatesIt,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PairSubject {
    pub(super) defect: Option<Defect>,
    /// Whether a commit goes ahead when the side has changed, and returns what it replaced.
    pub(super) saves_what_it_replaces: bool,
}

impl PairSubject {
    fn has(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }

    fn true_capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities.paths = true;
        capabilities.sql = self.has(Defect::ClaimsSql);
        capabilities
    }
}

fn resource_type() -> ResourceType {
    ResourceType::Custom("pair".into())
}

fn field(key: Key) -> &'static str {
    match key {
        Key::First => "first",
        Key::Second => "second",
    }
}

fn path(location: &Location) -> &Path {
    location.as_path().unwrap()
}

fn load(path: &Path) -> Result<Value> {
    let text = fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(text.parse().unwrap())
}

fn store(path: &Path, pair: &Value) -> Result<()> {
    fs::write(path, pair.to_string()).map_err(|cause| Error::io("write", path, cause))
}

fn state(pair: Value) -> SavedState {
    let mut state = SavedState::default();
    state.data = pair;
    state
}

#[async_trait]
impl Subject for PairSubject {
    fn register(&self, factory: FactoryBuilder) -> FactoryBuilder {
        factory.backend(PairBackend { subject: *self, created: Mutex::default() })
    }

    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Custom("copy".into())
    }

    fn capabilities(&self) -> Capabilities {
        if self.has(Defect::SubjectUnderstatesIt) {
            return Capabilities::default();
        }
        self.true_capabilities()
    }

    async fn create_resource(&self, directory: &Path) -> crate::Result<Resource> {
        let file = directory.join(FILE_NAME);
        store(&file, &json!({}))?;
        Ok(Resource::new(resource_type(), Location::Path(file)))
    }

    async fn write(&self, location: &Location, key: Key, value: &str) -> crate::Result<()> {
        let mut pair = load(path(location))?;
        pair[field(key)] = value.into();
        Ok(store(path(location), &pair)?)
    }

    async fn read(&self, location: &Location, key: Key) -> crate::Result<String> {
        Ok(load(path(location))?[field(key)].as_str().unwrap_or_default().to_owned())
    }

    async fn read_export(&self, directory: &Path, key: Key) -> crate::Result<String> {
        self.read(&Location::Path(directory.join(FILE_NAME)), key).await
    }

    fn has_second_key(&self) -> bool {
        true
    }
}

/// Its sandbox is a copy beside the original, where retake does not remove it.
struct PairBackend {
    subject: PairSubject,
    created: Mutex<Vec<PlanId>>,
}

#[async_trait]
impl Backend for PairBackend {
    fn strategy(&self) -> SandboxStrategy {
        self.subject.strategy()
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        vec![resource_type()]
    }

    async fn probe(&self, request: &SandboxRequest) -> Result<()> {
        if self.subject.has(Defect::ProbeLeavesAFile) {
            store(&path(&request.resource.location).with_extension("probe"), &json!({}))?;
        }
        Ok(())
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut sandbox = path(&request.resource.location).to_owned();
        if !self.subject.has(Defect::SandboxIsTheOriginal) {
            sandbox.set_extension(request.plan_id.as_str());
        }
        if self.subject.has(Defect::ReserveMakesTheSandbox) {
            store(&sandbox, &json!({}))?;
        }
        Ok(SandboxRecord::new(request, self.strategy(), Location::Path(sandbox)))
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let pair = match from {
            Some(from) if !self.subject.has(Defect::ForkStartsAsTheOriginal) => from.data.clone(),
            _ if self.subject.has(Defect::SandboxStartsEmpty) => json!({}),
            _ => load(path(&record.resource.location))?,
        };
        store(path(&record.location), &pair)?;
        self.created.lock().unwrap().push(record.plan_id.clone());
        Ok(state(pair))
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        let is_own = self.created.lock().unwrap().contains(&record.plan_id);
        if self.subject.has(Defect::OpensOnlyItsOwnSandboxes) && !is_own {
            return Err(Error::new(ErrorKind::NotFound, "this backend never made that sandbox"));
        }
        if self.subject.has(Defect::OpenNeedsTheSandbox) {
            load(path(&record.location))?;
        }
        Ok(Box::new(PairSandbox { subject: self.subject, record: record.clone() }))
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        let sandbox = path(&record.location);
        let removes = match self.subject.defect {
            Some(Defect::DestroyDoesNothing | Defect::SandboxIsTheOriginal) => false,
            Some(Defect::DestroyNeedsTheSandbox) => true,
            _ => sandbox.exists(),
        };
        if removes {
            fs::remove_file(sandbox).map_err(|cause| Error::io("remove", sandbox, cause))?;
        }
        Ok(())
    }
}

struct PairSandbox {
    subject: PairSubject,
    record: SandboxRecord,
}

impl PairSandbox {
    fn file(&self, side: Side) -> &Path {
        match side {
            Side::Sandbox => path(&self.record.location),
            Side::Original => path(&self.record.resource.location),
        }
    }

    fn staged_file(&self, staged: &Value) -> &Path {
        self.file(serde_json::from_value(staged["side"].clone()).unwrap())
    }

    /// What a field should become, or `None` for a conflict.
    fn goal_of<'a>(&self, transition: &'a Transition, field: &str) -> Option<&'a Value> {
        let present = &transition.present.data[field];
        let (base, incoming, prefer) = match &transition.goal {
            Goal::Restore(target) => return Some(&target.data[field]),
            Goal::Merge { base, incoming, prefer } => {
                (&base.data[field], &incoming.data[field], prefer)
            }
        };
        if present == base || self.subject.has(Defect::MergeTakesAllOfIncoming) {
            return Some(incoming);
        }
        let is_same_change = incoming == present && !self.subject.has(Defect::SameChangeConflicts);
        if incoming == base || is_same_change {
            return Some(present);
        }
        match prefer {
            Some(Prefer::Sandbox) => Some(incoming),
            Some(Prefer::Original) => Some(present),
            None => None,
        }
    }

    /// Fails if it has been called with the same `action` before, by any handle.
    fn only_once(&self, action: &str) -> Result<()> {
        let marker = self.record.state_dir.join(action);
        if marker.exists() {
            return Err(Error::new(ErrorKind::Io, format!("it was {action} already")));
        }
        store(&marker, &json!({}))
    }
}

fn is_selected(field: &str, paths: &[PathBuf]) -> bool {
    paths.is_empty() || paths.iter().any(|path| Path::new(field).starts_with(path))
}

#[async_trait]
impl Sandbox for PairSandbox {
    fn capabilities(&self) -> Capabilities {
        self.subject.true_capabilities()
    }

    async fn exists(&self) -> Result<bool> {
        Ok(self.file(Side::Sandbox).exists())
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        Ok(state(load(self.file(side))?))
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let mut diff = Diff::default();
        for field in FIELDS {
            if from.data[field] == to.data[field] || !is_selected(field, paths) {
                continue;
            }
            if !self.subject.has(Defect::DiffListsNothing) {
                diff.changes.push(Change::new(FILE_NAME, field, ChangeKind::Modified));
            }
            if !self.subject.has(Defect::DiffHasNoVerdict) {
                diff.difference = Difference::Real;
            }
        }
        Ok(diff)
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        if self.subject.has(Defect::PatchIsEmpty) {
            return Ok(Patch::Text(Vec::new()));
        }
        let field = change.path.to_str().unwrap();
        Ok(Patch::Text(format!("@@ -1 +1 @@\n-{}\n+{}\n", from.data[field], to.data[field]).into()))
    }

    async fn prepare(&self, mut transition: Transition) -> Result<Prepared> {
        if self.subject.has(Defect::PrepareIgnoresPaths) {
            transition.paths.clear();
        }
        let mut prepared = Prepared::default();
        let mut target = transition.present.clone();
        for field in FIELDS.into_iter().filter(|field| is_selected(field, &transition.paths)) {
            match self.goal_of(&transition, field) {
                Some(value) => target.data[field] = value.clone(),
                None => prepared.conflicts.push(Conflict::new(FILE_NAME, field, "both changed it")),
            }
        }
        if self.subject.has(Defect::PrepareWritesTheOriginal) && transition.side == Side::Original {
            store(self.file(Side::Original), &target.data)?;
        }
        prepared.diff = self.diff(&transition.present, &target, &[]).await?;
        prepared.staged =
            json!({"side": transition.side, "from": transition.present.data, "to": target.data});
        Ok(prepared)
    }

    async fn commit(&self, staged: &Value) -> Result<Committed> {
        let file = self.staged_file(staged);
        let mut committed = Committed::from(state(staged["to"].clone()));
        let found = load(file)?;
        if found != staged["from"] && !self.subject.has(Defect::CommitOverwrites) {
            if !self.subject.saves_what_it_replaces {
                return Err(Error::new(ErrorKind::Busy, "the pair changed after it was saved"));
            }
            committed.replaced = Some(state(found));
        }
        if !self.subject.has(Defect::CommitWritesNothing) {
            store(file, &staged["to"])?;
        }
        Ok(committed)
    }

    async fn undo(&self, staged: &Value) -> Result<()> {
        if self.subject.has(Defect::UndoDoesNothing) {
            return Ok(());
        }
        if self.subject.has(Defect::UndoWorksOnce) {
            self.only_once("undone")?;
        }
        let file = self.staged_file(staged);
        let mut pair = load(file)?;
        for field in FIELDS {
            if pair[field] == staged["to"][field] || self.subject.has(Defect::UndoOverwrites) {
                pair[field] = staged["from"][field].clone();
            }
        }
        store(file, &pair)
    }

    async fn conclude(&self, _: &Value) -> Result<Vec<String>> {
        if self.subject.has(Defect::ConcludeWorksOnce) {
            self.only_once("concluded")?;
        }
        Ok(Vec::new())
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        let file = directory.join(FILE_NAME);
        if self.subject.has(Defect::ExportsThePresent) {
            return store(&file, &load(self.file(Side::Sandbox))?);
        }
        store(&file, &state.data)
    }
}
