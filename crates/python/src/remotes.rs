//! Push and pull.

use std::{ffi::OsString, path::PathBuf};

use pyo3::prelude::*;
use retake::PullOptions;
use retake_project::{RemoteOptions, SurroundingsOptions, replies};

use crate::{
    call::Call,
    plans::{Found, choose_outside},
    stores::{PlanName, StoreName},
};

/// A remote, as Python names it.
#[derive(FromPyObject)]
pub(crate) struct RemoteName {
    url: Option<String>,
    key_file: Option<PathBuf>,
    encrypt: bool,
    /// What counts as the current directory.
    directory: PathBuf,
}

impl From<RemoteName> for RemoteOptions {
    fn from(RemoteName { url, key_file, encrypt, .. }: RemoteName) -> Self {
        Self { url, key_file, is_unencrypted: !encrypt }
    }
}

#[derive(FromPyObject)]
pub(crate) struct Pulling {
    at: Vec<OsString>,
    without: Vec<String>,
    checkpoint: Option<String>,
    name: Option<String>,
    in_place: bool,
    outside: String,
    below: Option<PathBuf>,
}

#[pyfunction]
pub(crate) fn push(plan: PlanName, remote: RemoteName) -> Call {
    Call::start(async move || {
        let (context, selected) = plan.select().await?;
        let remote =
            context.in_directory(&remote.directory).remote(&remote.into(), Some(&selected.info))?;
        let pushed = selected.plan.push(&remote).await?;
        Ok(replies::pushed(&selected.info.id, &remote, &pushed))
    })
}

#[pyfunction]
pub(crate) fn pull(store: StoreName, remote: RemoteName, plan: String, pulling: Pulling) -> Call {
    Call::start(async move || {
        let context = store.open_in(&remote.directory).await?;
        let remote = context.remote(&remote.into(), None)?;
        let mut options = PullOptions::default();
        options.at = pulling.at;
        options.without = pulling.without;
        options.checkpoint = pulling.checkpoint;
        options.name = pulling.name;
        // Leaving a `with` block discards, which in place would write the originals.
        options.in_place = Some(pulling.in_place);
        options.below = pulling.below;
        let outside = Some(choose_outside(&pulling.outside)?);
        let surroundings = SurroundingsOptions { outside, ..SurroundingsOptions::default() };
        let options = context.pull_options(options, surroundings)?;
        let pulled = context.factory.pull(&remote, &plan, options).await?;
        Ok(Found::new(&context.factory, &pulled))
    })
}
