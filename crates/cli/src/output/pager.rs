//! Showing long output in the pager that git would use.

use std::{
    env,
    ffi::OsString,
    io::{self, BufWriter, Write},
    os::unix::ffi::OsStringExt,
    process::{Child, Command, Stdio},
};

use crate::signals::KeyboardIsShared;

/// Where long output goes: into a pager, or straight to a stream.
pub(crate) struct LongOutput {
    out: BufWriter<Box<dyn Write>>,
    pager: Option<(Child, KeyboardIsShared)>,
}

/// The shell command of the pager, if there is to be one. git knows its own settings, and what it
/// would use without any.
fn choose() -> Option<OsString> {
    let from_git = || {
        let asked =
            Command::new("git").args(["var", "GIT_PAGER"]).stdin(Stdio::null()).output().ok()?;
        asked.status.success().then(|| OsString::from_vec(asked.stdout.trim_ascii().to_vec()))
    };
    let command = env::var_os("GIT_PAGER")
        .or_else(from_git)
        .or_else(|| env::var_os("PAGER"))
        .unwrap_or("less".into());
    let is_one_name = command.as_encoded_bytes().iter().all(u8::is_ascii_alphanumeric);
    let is_installed =
        env::split_paths(&env::var_os("PATH")?).any(|it| it.join(&command).is_file());
    if command == "cat" || (is_one_name && !is_installed) { None } else { Some(command) }
}

impl LongOutput {
    pub(super) fn direct(stream: impl Write + 'static) -> Self {
        Self { out: BufWriter::new(Box::new(stream)), pager: None }
    }

    /// A pager that shows it on `terminal`, if the user has one.
    pub(super) fn paged(terminal: impl Write + Into<Stdio> + 'static) -> io::Result<Self> {
        let Some(script) = choose() else { return Ok(Self::direct(terminal)) };
        let mut command = Command::new("sh");
        command.arg("-c").arg(script).stdin(Stdio::piped()).stdout(terminal);
        // As git does: show colours, and end at once if all fits on the screen.
        for (name, value) in [("LESS", "FRX"), ("LV", "-c")] {
            if env::var_os(name).is_none() {
                command.env(name, value);
            }
        }
        let mut child = command.spawn()?;
        let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            out: BufWriter::new(Box::new(input)),
            pager: Some((child, KeyboardIsShared::new())),
        })
    }
}

impl Write for LongOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Waits until the user has left the pager, so that nothing else is printed into it.
impl Drop for LongOutput {
    fn drop(&mut self) {
        self.out = BufWriter::new(Box::new(io::sink()));
        if let Some((pager, _)) = &mut self.pager {
            // A pager that fails has said why on the terminal.
            pager.wait().ok();
        }
    }
}
