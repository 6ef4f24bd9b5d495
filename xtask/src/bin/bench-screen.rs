//! `bench-screen WORD PROGRAM...` runs a full-screen program on a terminal of 80 by 24, and presses
//! `q` once it has drawn WORD.

use std::{
    env,
    fs::File,
    io::{Read, Write},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};

fn main() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let word = arguments.next().context("usage: bench-screen WORD PROGRAM...")?;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut keyboard_and_screen = File::from(openpt(flags)?);
    unlockpt(&keyboard_and_screen)?;
    let terminal = ioctl_tiocgptpeer(&keyboard_and_screen, flags)?;
    tcsetwinsize(&terminal, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })?;
    let mut program = Command::new("setsid")
        .args(["--ctty", "--wait"])
        .args(arguments)
        .env_remove("NO_COLOR")
        .env("TERM", "xterm-256color")
        .stdin(terminal.try_clone()?)
        .stdout(terminal.try_clone()?)
        .stderr(terminal)
        .spawn()?;

    let mut drawn = Vec::new();
    let mut buffer = [0; 4096];
    while !String::from_utf8_lossy(&drawn).contains(&word) {
        let length = keyboard_and_screen.read(&mut buffer).with_context(|| {
            format!("it ended without `{word}`: {:?}", String::from_utf8_lossy(&drawn))
        })?;
        drawn.extend(&buffer[..length]);
    }
    keyboard_and_screen.write_all(b"q")?;
    ensure!(program.wait()?.success(), "the program failed");
    Ok(())
}
