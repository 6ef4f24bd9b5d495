//! Running commands in a plan.

use std::{io, pin::pin, process::Stdio, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::FusedFuture};
use pyo3::prelude::*;
use retake::{Command, Error, ErrorKind, Finished, Result, Running};
use retake_project::replies;
use retake_sandbox_core::IoContext;
use retake_wire as wire;
use serde::Serialize;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        watch,
    },
};

use crate::{
    arguments::{CommandLine, Marks},
    call::{Answer, Call, Stop},
    engine::{self, Apart},
    output::{Output, Stream, catch_up, collect},
    stores::PlanName,
};

/// How long output may still come after a command has ended. What it started may keep a pipe open.
const LINGER: Duration = Duration::from_millis(200);

/// Bytes for standard input, or `None` for its end.
type Input = (Option<Vec<u8>>, Answer);
type Signal = (i32, Answer);

#[derive(Serialize)]
struct Ended {
    exit_code: i32,
    timed_out: bool,
    checkpoint: Option<wire::Checkpoint>,
    #[serde(flatten)]
    diff: wire::Diff,
}

impl From<Finished> for Ended {
    fn from(finished: Finished) -> Self {
        Self {
            exit_code: finished.exit_code,
            timed_out: finished.timed_out,
            checkpoint: finished.checkpoint.as_ref().map(replies::checkpoint),
            diff: replies::diff(&finished.changes, &finished.notes),
        }
    }
}

/// A command. Cancelling either of its calls kills it, with all that it has started.
#[pyclass(frozen, module = "retake._native")]
pub(crate) struct Process {
    #[pyo3(get)]
    started: Py<Call>,
    /// Ends once the command has, and its work is saved.
    #[pyo3(get)]
    finished: Py<Call>,
    output: Apart<watch::Sender<Output>>,
    input: Apart<UnboundedSender<Input>>,
    signals: Apart<UnboundedSender<Signal>>,
}

/// The side of a [`Process`] that runs it.
struct Runner {
    stop: Stop,
    started: Answer,
    finished: Answer,
    output: Arc<watch::Sender<Output>>,
    input: UnboundedReceiver<Input>,
    signals: UnboundedReceiver<Signal>,
}

/// Without `marks`, the command is plumbing, and nothing is saved around it.
#[pyfunction]
pub(crate) fn start_command(
    py: Python<'_>,
    plan: PlanName,
    line: CommandLine,
    marks: Option<Marks>,
    has_input: bool,
    output_limit: Option<usize>,
) -> PyResult<Process> {
    let stop = Stop::default();
    let (started, answer_started) = Call::new(&stop);
    let (finished, answer_finished) = Call::new(&stop);
    let output = Arc::new(watch::Sender::new(Output { limit: output_limit, ..Output::default() }));
    let (send_input, input) = unbounded_channel();
    let (send_signal, signals) = unbounded_channel();
    let process = Process {
        started: Py::new(py, started)?,
        finished: Py::new(py, finished)?,
        output: Apart::new(&output),
        input: Apart::new(&Arc::new(send_input)),
        signals: Apart::new(&Arc::new(send_signal)),
    };

    let runner = Runner {
        stop,
        started: answer_started.clone(),
        finished: answer_finished,
        output,
        input,
        signals,
    };
    let spawn = async move || {
        let command = Command::from(line)
            .stdin(if has_input { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let command = match marks {
            Some(marks) => command.checkpoint(marks.into()),
            None => command.plumbing(),
        };
        plan.open().await?.spawn(command).await
    };
    // If it cannot even be tried, `started` says why.
    answer_started.clone().fail_unless(engine::dispatch(move || {
        answer_started.run(async move || runner.run(spawn()).await);
    }));
    Ok(process)
}

impl Runner {
    async fn run(self, spawn: impl Future<Output = Result<Running>>) -> Result<()> {
        let Self { stop, started, finished, output, input, signals } = self;
        let spawned = stop.cancellation.run(spawn).await;
        let mut running = spawned.inspect_err(|error| finished.fail(error))?;
        started.give(Ok(()));
        tokio::spawn(feed(running.take_stdin(), input));
        let stdout = tokio::spawn(collect(running.take_stdout(), Stream::Stdout, output.clone()));
        let stderr = tokio::spawn(collect(running.take_stderr(), Stream::Stderr, output.clone()));
        let mut reading = pin!(async { stdout.await?.and(stderr.await?) }.fuse());

        let ended = wait_or_kill(&mut running, &stop, signals).await;
        output.send_modify(|output| output.has_ended = true);
        let read = tokio::time::timeout(LINGER, &mut reading).await.unwrap_or(Ok(()));
        if !reading.is_terminated() {
            // Most likely a job in the background has a pipe open.
            catch_up(&output).await;
        }
        output.send_modify(|output| output.is_complete = true);
        // No cancellation reaches this, so the work of a command that was killed is saved too.
        let save = async {
            ended?;
            let saved = running.wait().await?;
            read.context("read", "the command's output")?;
            Ok(Ended::from(saved))
        };
        finished.give(save.await);
        if !reading.is_terminated() {
            // A job in the background would die of a pipe that nobody reads.
            reading.await.ok();
        }
        Ok(())
    }
}

async fn wait_or_kill(
    running: &mut Running,
    stop: &Stop,
    mut signals: UnboundedReceiver<Signal>,
) -> Result<()> {
    loop {
        tokio::select! {
            ended = running.ended() => return ended,
            () = stop.asked() => running.kill().await?,
            Some((number, answer)) = signals.recv() => answer.give(running.signal(number)),
        }
    }
}

fn input_is_closed() -> Error {
    Error::new(ErrorKind::Io, "cannot write to the command")
        .with_source(io::Error::from(io::ErrorKind::BrokenPipe))
        .with_hint("It has ended, or its standard input is closed.")
}

async fn feed(mut pipe: Option<impl AsyncWrite + Unpin>, mut input: UnboundedReceiver<Input>) {
    while let Some((bytes, answer)) = input.recv().await {
        match (bytes, &mut pipe) {
            (Some(bytes), Some(open)) => {
                answer.give(open.write_all(&bytes).await.map_err(|_| input_is_closed()));
            }
            (Some(_), None) => answer.fail(&input_is_closed()),
            (None, _) => {
                pipe = None;
                answer.give(Ok(()));
            }
        }
    }
}

/// Hands `order` to a runner. If that ends before it answers, the call gets `when_ended`.
fn send<T: Send + 'static>(
    orders: &Apart<UnboundedSender<(T, Answer)>>,
    order: T,
    when_ended: Result<()>,
) -> Call {
    let (call, answer) = Call::with_default(&Stop::default(), when_ended);
    answer.clone().fail_unless(orders.with(move |orders| drop(orders.send((order, answer)))));
    call
}

#[pymethods]
impl Process {
    /// Writes to its standard input, or closes that. Cancelling the call does not stop it.
    fn write(&self, data: Option<&[u8]>) -> Call {
        let when_ended = if data.is_some() { Err(input_is_closed()) } else { Ok(()) };
        send(&self.input, data.map(<[u8]>::to_vec), when_ended)
    }

    fn signal(&self, number: i32) -> Call {
        send(&self.signals, number, Ok(()))
    }

    /// A call that ends once `take_output` has something to give, or will never have.
    fn readable(&self) -> Call {
        let (call, answer) = Call::new(&Stop::default());
        answer.clone().fail_unless(self.output.with(|output| {
            output.send_modify(|output| output.is_streamed = true);
            answer.run(async move || {
                // The error is for a sender that is gone, and this holds one.
                output.subscribe().wait_for(Output::is_readable).await.ok();
                Ok(())
            });
        }));
        call
    }

    /// Says that nobody reads its output as it comes any more, so that it need not wait for that.
    fn stop_streaming(&self) {
        // Without a dispatcher, it has never started.
        self.output.with(|output| output.send_modify(|output| output.is_streamed = false)).ok();
    }

    /// Its new stdout and stderr, whether any was dropped, and whether that is all.
    fn take_output(&self) -> (Vec<u8>, Vec<u8>, bool, bool) {
        self.output.peek(|output| {
            let mut taken = Default::default();
            output.send_if_modified(|output| {
                let stdout = std::mem::take(&mut output.stdout).into();
                let stderr = std::mem::take(&mut output.stderr).into();
                taken = (stdout, stderr, output.is_truncated, output.is_complete);
                // No task may be woken from this thread. `readable` does that.
                false
            });
            taken
        })
    }
}
