//! A second resource for the plan under test. It holds nothing, and waits or fails where a case
//! tells it to.
//!
//! A plan takes its resources through each step in turn. So when the partner is at a step, a
//! resource that comes before it has finished that step and not begun the next.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use retake::{
    Change, Error, ErrorKind, Location, Patch, Resource, ResourceType, Result, SandboxStrategy,
    Side,
    backend::{
        Backend, Capabilities, Committed, Diff, Prepared, Sandbox, SandboxRecord, SandboxRequest,
        SavedState, Transition, async_trait,
    },
};
use serde_json::Value;
use tokio::sync::oneshot;

const NAME: &str = "conformance-partner";

/// The kind of the partner's failures. A backend has no reason to return it during a case, so a
/// case can tell the two apart.
pub(crate) const FAILURE: ErrorKind = ErrorKind::NewerFormat;

/// A method of the partner's backend or sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Probe,
    Create,
    Prepare,
    Commit,
    Undo,
    Conclude,
}

/// The partner waits for as long as this exists.
pub(crate) struct Paused {
    _release: oneshot::Sender<()>,
}

/// What the partner has been told to do. Each order is carried out once.
#[derive(Default)]
struct Orders {
    failures: Vec<Step>,
    pause: Option<(Step, oneshot::Sender<Paused>)>,
}

/// The backend and its sandbox in one. Clones share their orders.
#[derive(Clone, Default)]
pub(crate) struct Partner(Arc<Mutex<Orders>>);

impl Partner {
    pub(crate) fn resource() -> Resource {
        Resource::new(ResourceType::Custom(NAME.into()), Location::Address(NAME.into()))
    }

    /// Makes the next call of `step` fail.
    pub(crate) fn fail_at(&self, step: Step) {
        self.orders().failures.push(step);
    }

    /// Makes the next call of `step` wait. The receiver hears when it has begun to.
    pub(crate) fn pause_at(&self, step: Step) -> oneshot::Receiver<Paused> {
        let (sender, receiver) = oneshot::channel();
        self.orders().pause = Some((step, sender));
        receiver
    }

    /// Drops the orders that were not carried out.
    pub(crate) fn reset(&self) {
        *self.orders() = Orders::default();
    }

    fn orders(&self) -> MutexGuard<'_, Orders> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Carries out the orders for `step`: first the pause, then the failure.
    async fn reach(&self, step: Step) -> Result<()> {
        let pause = self.orders().pause.take_if(|(at, _)| *at == step);
        if let Some((_, listener)) = pause {
            let (release, released) = oneshot::channel();
            if listener.send(Paused { _release: release }).is_ok() {
                released.await.expect_err("a pause ends by being dropped");
            }
        }
        let mut orders = self.orders();
        let Some(index) = orders.failures.iter().position(|at| *at == step) else {
            return Ok(());
        };
        orders.failures.remove(index);
        Err(Error::new(FAILURE, format!("the kit's own resource fails at {step:?}, on purpose")))
    }
}

#[async_trait]
impl Backend for Partner {
    /// The one strategy that can also join a plan that works in place.
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Snapshot
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        vec![Self::resource().resource_type]
    }

    async fn probe(&self, _: &SandboxRequest) -> Result<()> {
        self.reach(Step::Probe).await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        Ok(SandboxRecord::new(request, self.strategy(), request.resource.location.clone()))
    }

    async fn create(&self, _: &SandboxRecord, _: Option<&SavedState>) -> Result<SavedState> {
        self.reach(Step::Create).await?;
        Ok(SavedState::default())
    }

    async fn open(&self, _: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.clone()))
    }

    async fn destroy(&self, _: &SandboxRecord) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Sandbox for Partner {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        Ok(true)
    }

    async fn save(&self, _: Side) -> Result<SavedState> {
        Ok(SavedState::default())
    }

    async fn diff(&self, _: &SavedState, _: &SavedState, _: &[PathBuf]) -> Result<Diff> {
        Ok(Diff::default())
    }

    async fn patch(&self, _: &SavedState, _: &SavedState, _: &Change) -> Result<Patch> {
        Err(Error::new(ErrorKind::InvalidInput, "the kit's own resource has no changes"))
    }

    async fn prepare(&self, _: Transition) -> Result<Prepared> {
        self.reach(Step::Prepare).await?;
        let mut prepared = Prepared::default();
        prepared.staged = NAME.into();
        prepared.needs_conclusion = self.orders().failures.contains(&Step::Conclude);
        Ok(prepared)
    }

    async fn commit(&self, _: &Value) -> Result<Committed> {
        self.reach(Step::Commit).await?;
        Ok(SavedState::default().into())
    }

    async fn undo(&self, _: &Value) -> Result<()> {
        self.reach(Step::Undo).await
    }

    async fn conclude(&self, _: &Value) -> Result<Vec<String>> {
        self.reach(Step::Conclude).await?;
        Ok(Vec::new())
    }

    async fn export(&self, _: &SavedState, _: &Path) -> Result<()> {
        Ok(())
    }
}
