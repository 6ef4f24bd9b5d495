//! An operation that is under way: waiting for it, and stopping it.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use pyo3::{exceptions::PyRuntimeError, prelude::*};
use retake::{Cancellation, Error, ErrorKind, Result};
use tokio::sync::Notify;

use crate::{
    engine::{self, Apart},
    reply::{Failure, Reply},
};

/// The tokens of the calls that have ended, and that asyncio waits for.
static ANNOUNCED: Mutex<VecDeque<u64>> = Mutex::new(VecDeque::new());
static HAS_ANNOUNCED: Condvar = Condvar::new();

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn announce(token: u64) {
    lock(&ANNOUNCED).push_back(token);
    HAS_ANNOUNCED.notify_one();
}

/// Waits for the next token that was given to `Call.announce`.
#[pyfunction]
pub(crate) fn next_announced(py: Python<'_>) -> Option<u64> {
    py.detach(|| {
        let tokens = HAS_ANNOUNCED.wait_while(lock(&ANNOUNCED), |tokens| tokens.is_empty());
        tokens.unwrap_or_else(PoisonError::into_inner).pop_front()
    })
}

#[derive(Default)]
struct State {
    /// Whether it has succeeded, and its result or else its [`Failure`].
    outcome: Option<(bool, Arc<dyn Reply>)>,
    tokens: Vec<u64>,
}

#[derive(Default)]
struct Slot {
    state: Mutex<State>,
    has_ended: Condvar,
}

/// The side of a [`Call`] that gives it its outcome. Only the first outcome counts.
#[derive(Clone)]
pub(crate) struct Answer(Arc<Owed>);

struct Owed {
    slot: Arc<Slot>,
    /// The outcome if this is dropped unanswered.
    default: Result<()>,
}

impl Owed {
    fn settle(&self, has_succeeded: bool, reply: Arc<dyn Reply>) {
        let mut state = lock(&self.slot.state);
        state.outcome.get_or_insert((has_succeeded, reply));
        state.tokens.drain(..).for_each(announce);
        self.slot.has_ended.notify_all();
    }
}

impl Drop for Owed {
    fn drop(&mut self) {
        match &self.default {
            Ok(()) => self.settle(true, Arc::new(())),
            Err(error) => self.settle(false, Arc::new(Failure::from(error))),
        }
    }
}

impl Answer {
    pub(crate) fn give(&self, outcome: Result<impl Reply>) {
        match outcome {
            Ok(reply) => self.0.settle(true, Arc::new(reply)),
            Err(error) => self.fail(&error),
        }
    }

    pub(crate) fn fail(&self, error: &Error) {
        self.0.settle(false, Arc::new(Failure::from(error)));
    }

    /// Fails the call if its operation could not be started.
    pub(crate) fn fail_unless(&self, started: Result<()>) {
        if let Err(error) = started {
            self.fail(&error);
        }
    }

    /// Runs `operation` on a thread and a runtime of its own. Its outcome is given once all that it
    /// has started has ended. Call this from a job.
    pub(crate) fn run<R: Reply>(self, operation: impl AsyncFnOnce() -> Result<R> + Send + 'static) {
        let answer = self.clone();
        self.fail_unless(engine::spawn(move || {
            answer.give(engine::runtime().and_then(|runtime| runtime.block_on(operation())));
        }));
    }
}

/// How an operation learns that it is to stop.
#[derive(Clone, Default)]
pub(crate) struct Stop {
    pub(crate) cancellation: Cancellation,
    is_asked: Arc<Notify>,
}

impl Stop {
    /// Returns once a stop has been asked for.
    pub(crate) async fn asked(&self) {
        self.is_asked.notified().await;
    }
}

/// An operation that is under way, or has ended.
#[pyclass(frozen, module = "retake._native")]
pub(crate) struct Call {
    slot: Arc<Slot>,
    cancellation: Cancellation,
    is_stop_asked: Apart<Notify>,
}

impl Call {
    /// A call that the caller is to answer. Cancelling it sets off `stop`.
    pub(crate) fn new(stop: &Stop) -> (Self, Answer) {
        let panicked = Error::new(ErrorKind::Io, "the operation has ended without a result")
            .with_hint("This is a fault in retake. Standard error may say more.");
        Self::with_default(stop, Err(panicked))
    }

    /// The same, with the outcome that it has if it is never answered.
    pub(crate) fn with_default(stop: &Stop, default: Result<()>) -> (Self, Answer) {
        let slot = Arc::<Slot>::default();
        let answer = Answer(Arc::new(Owed { slot: Arc::clone(&slot), default }));
        let cancellation = stop.cancellation.clone();
        (Self { slot, cancellation, is_stop_asked: Apart::new(&stop.is_asked) }, answer)
    }

    /// Starts an operation of the library's, which stops by itself when it is cancelled.
    pub(crate) fn start<R: Reply>(
        operation: impl AsyncFnOnce() -> Result<R> + Send + 'static,
    ) -> Self {
        Self::start_with_stop(async move |stop| stop.cancellation.run(operation()).await)
    }

    /// Starts an operation that is stopped by dropping its future.
    pub(crate) fn start_droppable<R: Reply>(
        operation: impl AsyncFnOnce() -> Result<R> + Send + 'static,
    ) -> Self {
        Self::start_with_stop(async move |stop| {
            tokio::select! {
                outcome = stop.cancellation.run(operation()) => outcome,
                () = stop.asked() => Err(Error::new(ErrorKind::Interrupted, "it was interrupted")),
            }
        })
    }

    fn start_with_stop<R: Reply>(
        operation: impl AsyncFnOnce(Stop) -> Result<R> + Send + 'static,
    ) -> Self {
        let stop = Stop::default();
        let (call, answer) = Self::new(&stop);
        answer.clone().fail_unless(engine::dispatch(move || {
            answer.run(async move || operation(stop).await);
        }));
        call
    }
}

#[pymethods]
impl Call {
    /// Waits for at most `seconds`, and says whether it has ended.
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        py.detach(|| {
            let limit = Duration::try_from_secs_f64(seconds).unwrap_or_default();
            let is_running = |state: &mut State| state.outcome.is_none();
            let waited =
                self.slot.has_ended.wait_timeout_while(lock(&self.slot.state), limit, is_running);
            waited.unwrap_or_else(PoisonError::into_inner).0.outcome.is_some()
        })
    }

    /// Has `next_announced` return `token` once this has ended.
    fn announce(&self, token: u64) {
        let mut state = lock(&self.slot.state);
        match state.outcome {
            Some(_) => announce(token),
            None => state.tokens.push(token),
        }
    }

    /// Asks it to stop. It ends once it has tidied up.
    fn cancel(&self) {
        self.cancellation.cancel();
        // Without a dispatcher, the operation has never started.
        self.is_stop_asked.with(|is_asked| is_asked.notify_one()).ok();
    }

    /// Whether it has succeeded, and its result or else its error.
    fn outcome<'py>(&self, py: Python<'py>) -> PyResult<(bool, Bound<'py, PyAny>)> {
        let outcome = lock(&self.slot.state).outcome.clone();
        let (has_succeeded, reply) =
            outcome.ok_or_else(|| PyRuntimeError::new_err("the call has not ended"))?;
        Ok((has_succeeded, reply.to_python(py)?))
    }
}
