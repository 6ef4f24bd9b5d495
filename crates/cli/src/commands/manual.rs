//! What is generated from the command line's own definition.

use std::{fs, path::Path};

use clap::CommandFactory;
use retake_project::replies::EncodedText;
use retake_sandbox_core::{IoContext, text};
use retake_wire as wire;

use crate::{args::Cli, failure::Result, output::Ui};

pub(super) fn completions(ui: &Ui, shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "retake", &mut script);
    let reply = wire::Completions { script: String::from_utf8_lossy(&script).into_owned() };
    ui.result(&reply, || reply.script.trim_end().to_owned())
}

pub(super) fn man_pages(ui: &Ui, directory: &Path) -> Result {
    fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory))
        .context("write in", directory)?;
    let encoded = EncodedText::new(directory);
    let reply = wire::ManPages { directory: encoded.text, directory_base64: encoded.base64 };
    ui.result(&reply, || format!("Wrote the man pages to {}", text::path(directory)))
}
