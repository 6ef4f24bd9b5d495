//! The machine, the store as a whole, and setting a project up.

use std::path::PathBuf;

use pyo3::prelude::*;
use retake::{GcOptions, Result};
use retake_project::{
    agents::Agent,
    doctor::examine,
    hooks::{self as agent_hooks, HookState},
    init::propose,
    replies,
};

use crate::{
    arguments::choose,
    call::Call,
    stores::{PlanName, StoreName},
};

#[pyfunction]
pub(crate) fn strategies(store: StoreName) -> Call {
    Call::start(async move || Ok(replies::strategies(&store.open().await?.factory).resource_types))
}

#[pyfunction]
pub(crate) fn doctor(store: StoreName, directory: PathBuf) -> Call {
    Call::start(async move || Ok(examine(&store.open_in(&directory).await?).await?.reply()))
}

#[pyfunction]
pub(crate) fn verify(store: StoreName) -> Call {
    Call::start(async move || {
        Ok(replies::verification(&store.open().await?.factory.verify().await?))
    })
}

#[pyfunction]
pub(crate) fn gc(store: StoreName, dry_run: bool) -> Call {
    Call::start(async move || {
        let mut options = GcOptions::default();
        options.dry_run = dry_run;
        Ok(replies::collected(&store.open().await?.factory.gc(options).await?, dry_run))
    })
}

#[pyfunction]
pub(crate) fn init(store: StoreName, directory: PathBuf, dry_run: bool) -> Call {
    Call::start(async move || {
        let context = store.open_in(&directory).await?;
        // Nobody can be asked whether a database on another host may be covered.
        let proposal = propose(&context, |_| false).await?;
        if dry_run {
            return Ok(proposal.reply(None));
        }
        Ok(proposal.reply(Some(&proposal.adopt(&context).await?.id)))
    })
}

fn agent_called(word: &str) -> Result<Agent> {
    choose("agent", word, &Agent::ALL.map(|agent| (agent.word(), agent)))
}

#[pyfunction]
pub(crate) fn install_hook(
    store: StoreName,
    directory: PathBuf,
    agent: String,
    require: bool,
) -> Call {
    Call::start(async move || {
        let context = store.open_in(&directory).await?;
        Ok(agent_hooks::install(&context, agent_called(&agent)?, require).await?.settings.reply())
    })
}

#[pyfunction]
pub(crate) fn uninstall_hook(store: StoreName, directory: PathBuf, agent: String) -> Call {
    Call::start(async move || {
        let context = store.open_in(&directory).await?;
        Ok(agent_hooks::uninstall(&context, agent_called(&agent)?).await?.reply())
    })
}

#[pyfunction]
pub(crate) fn hooks(plan: PlanName) -> Call {
    Call::start(async move || {
        let (context, selected) = plan.select().await?;
        Ok(Vec::from_iter(agent_hooks::states(&context, &selected)?.iter().map(HookState::reply)))
    })
}
