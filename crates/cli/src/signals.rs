//! Signals: stopping cleanly, and passing them on to a running command.

use std::{
    io,
    sync::{
        LazyLock, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering},
    },
};

use retake::Cancellation;
use retake_os::signals::{self, Received};
use tokio::sync::{
    mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    watch,
};

/// What a signal cancels.
static CANCELLATION: LazyLock<Cancellation> = LazyLock::new(Cancellation::default);
/// Becomes true at the first signal.
static STOP: LazyLock<watch::Sender<bool>> = LazyLock::new(|| watch::Sender::new(false));
/// How much work is under way that the first signal waits for.
static BUSY: AtomicUsize = AtomicUsize::new(0);
/// Leads to the user's command, while there is one.
static COMMAND: Mutex<Option<UnboundedSender<i32>>> = Mutex::new(None);
static COMMAND_HAS_STARTED: AtomicBool = AtomicBool::new(false);
static IGNORES_KEYBOARD: AtomicBool = AtomicBool::new(false);
/// The signal that will end this process once it has tidied up, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// Awaits `work`, whose operations stop at a signal.
pub(crate) fn cancellable<F: Future>(work: F) -> impl Future<Output = F::Output> {
    CANCELLATION.run(work)
}

/// Awaits `work`. A first signal meanwhile does not end this process, so `work` must heed
/// [`stop_is_asked`] or be [`cancellable`], and the caller must go on to [`obey_pending`].
#[cfg(any(feature = "mcp", feature = "review"))]
pub(crate) async fn outlasting_a_signal<F: Future>(work: F) -> F::Output {
    BUSY.fetch_add(1, Ordering::SeqCst);
    let output = work.await;
    BUSY.fetch_sub(1, Ordering::SeqCst);
    output
}

/// Returns once a signal has asked this process to stop.
#[cfg(feature = "mcp")]
pub(crate) async fn stop_is_asked() {
    // The error is for a sender that is gone, which a static never is.
    STOP.subscribe().wait_for(|is_asked| *is_asked).await.ok();
}

/// Whether a signal has asked this process to stop.
#[cfg(feature = "review")]
pub(crate) fn is_stop_asked() -> bool {
    *STOP.borrow()
}

/// While this lives, Ctrl-C is meant for a program that has the terminal, such as a pager.
pub(crate) struct KeyboardIsShared;

impl KeyboardIsShared {
    pub(crate) fn new() -> Self {
        IGNORES_KEYBOARD.store(true, Ordering::SeqCst);
        Self
    }
}

impl Drop for KeyboardIsShared {
    fn drop(&mut self) {
        IGNORES_KEYBOARD.store(false, Ordering::SeqCst);
    }
}

/// From now on the first signal cancels what is [`cancellable`], and tells `report` whether that has
/// something to tidy up. If it has not, or when a second signal comes, the signal ends this process.
pub(crate) fn on_stop(report: impl Fn(bool) + Send + 'static) -> io::Result<()> {
    signals::on_termination(move |signal| {
        if (signal.from_keyboard && IGNORES_KEYBOARD.load(Ordering::SeqCst))
            || pass_to_command(signal)
        {
            return;
        }
        let is_first = PENDING.swap(signal.number, Ordering::SeqCst) == 0;
        if is_first {
            let must_tidy_up = CANCELLATION.cancel() || BUSY.load(Ordering::SeqCst) > 0;
            STOP.send_replace(true);
            report(must_tidy_up);
            if must_tidy_up {
                return;
            }
        }
        obey_pending();
    })
}

/// Ends this process by the signal that it was sent, if there was one.
pub(crate) fn obey_pending() {
    let number = PENDING.load(Ordering::SeqCst);
    if number != 0 {
        signals::end_by(number);
    }
}

/// Yields the signals that are meant for the user's command, from [`command_starts`] until the
/// receiver is dropped. They do not stop this process, which has the command's work to save.
pub(crate) fn intercept() -> UnboundedReceiver<i32> {
    let (sender, receiver) = unbounded_channel();
    *COMMAND.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
    receiver
}

pub(crate) fn command_starts() {
    COMMAND_HAS_STARTED.store(true, Ordering::SeqCst);
}

/// Says whether there was a command to take the signal.
fn pass_to_command(signal: Received) -> bool {
    let command = COMMAND.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(sender) = &*command else { return false };
    if !COMMAND_HAS_STARTED.load(Ordering::SeqCst) {
        return false;
    }
    if signal.from_keyboard {
        // The command is in the same process group, so it has the signal already.
        return !sender.is_closed();
    }
    sender.send(signal.number).is_ok()
}
