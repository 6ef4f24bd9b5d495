//! The signals by which people and programs ask a process to end.

use std::{io, thread};

pub use nix::sys::signal::Signal;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
    low_level::emulate_default_handler,
};

use crate::process;

/// A signal that this process was sent.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    /// Its number.
    pub number: i32,
    /// Whether the terminal sent it, which it does to the whole process group.
    pub from_keyboard: bool,
}

/// Calls `handle`, on a thread of its own, for each signal that would end this process.
///
/// A signal that is ignored, as under `nohup`, stays so, for this process and its children.
pub fn on_termination(mut handle: impl FnMut(Received) + Send + 'static) -> io::Result<()> {
    let mut wanted = vec![SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
    let ignored = process::ignored_signals();
    wanted.retain(|number| ignored & (1 << (number - 1)) == 0);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted)?;
    thread::Builder::new().spawn(move || {
        for info in &mut signals {
            let from_keyboard =
                matches!(info.si_signo, SIGINT | SIGQUIT) && process::is_from_kernel(&info);
            handle(Received { number: info.si_signo, from_keyboard });
        }
    })?;
    Ok(())
}

/// Ends this process as the signal `number` would have, had it not been handled.
pub fn end_by(number: i32) {
    if emulate_default_handler(number).is_err() {
        std::process::exit(128 + number);
    }
}
