//! Points at which tests make an operation fail, die or pause. One stands before every write.
//!
//! They exist only in a debug build with the `testing` feature. There `RETAKE_FAULT=ACTION:N`
//! acts at the Nth point that the process reaches: `fail`, `kill` or `stop`. With `ACTION:N:STEP`,
//! only the points before that step count.

use retake_sandbox_core::Result;

/// Marks the moment before `step`.
#[cfg(not(all(feature = "testing", debug_assertions)))]
#[inline(always)]
pub fn point(_step: &str) -> Result<()> {
    Ok(())
}

/// Marks the moment before `step`.
#[cfg(all(feature = "testing", debug_assertions))]
#[allow(clippy::print_stderr)]
pub fn point(step: &str) -> Result<()> {
    use std::sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    };

    use retake_os::{process::Process, signals::Signal};
    use retake_sandbox_core::{Error, ErrorKind, IoContext};

    struct Fault {
        action: String,
        number: u32,
        step_prefix: String,
    }

    static REACHED: AtomicU32 = AtomicU32::new(0);
    static FAULT: LazyLock<Option<Fault>> = LazyLock::new(|| {
        let setting = std::env::var("RETAKE_FAULT").ok()?;
        let mut parts = setting.split(':');
        let action = parts.next()?.to_owned();
        let number = parts.next()?.parse().ok()?;
        Some(Fault { action, number, step_prefix: parts.collect() })
    });

    let Some(Fault { action, number, step_prefix }) = &*FAULT else { return Ok(()) };
    if !step.starts_with(step_prefix) {
        return Ok(());
    }
    let reached = REACHED.fetch_add(1, Ordering::SeqCst) + 1;
    if reached != *number {
        return Ok(());
    }
    eprintln!("fault point {reached}: {step}");
    let signal = match action.as_str() {
        "kill" => Signal::SIGKILL,
        "stop" => Signal::SIGSTOP,
        _ => return Err(Error::new(ErrorKind::Io, format!("injected failure to {step}"))),
    };
    Process::current().signal(signal).context("signal", "this process")?;
    // Another thread may be the one to take the signal.
    std::thread::sleep(std::time::Duration::from_millis(5));
    Ok(())
}
