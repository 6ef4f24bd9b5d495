//! Making checkpoints, and looking into them.

use std::path::PathBuf;

use pyo3::prelude::*;
use retake::{CheckpointOptions, DiffOptions, Version};
use retake_project::{
    Patterns,
    history::History,
    replies::{self, Detail},
    step_label,
};
use serde_bytes::ByteBuf;

use crate::{
    arguments::{Marks, Metadata, Steps, spans_of},
    call::Call,
    stores::{PlanName, find_paths},
};

#[pyfunction]
pub(crate) fn checkpoint(
    plan: PlanName,
    marks: Marks,
    exclude: Vec<String>,
    include: Vec<String>,
    rehash: bool,
) -> Call {
    Call::start(async move || {
        let context = plan.store.open_with(rehash).await?;
        let selected = context.named_plan(&plan.id).await?;
        context.save_open_steps(&selected).await?;
        context.follow_config(&selected, Patterns { exclude, include }).await?;
        Ok(replies::checkpoint(&selected.plan.checkpoints().create_checkpoint(marks.into()).await?))
    })
}

/// Makes a checkpoint if anything has changed. Its label may be any text.
#[pyfunction]
pub(crate) fn save_step(plan: PlanName, label: String, metadata: Metadata) -> Call {
    Call::start(async move || {
        let mut options = CheckpointOptions::labelled(step_label(&label));
        options.metadata = metadata;
        options.automatic = true;
        plan.open().await?.checkpoints().create_checkpoint(options).await.map(drop)
    })
}

#[pyfunction]
pub(crate) fn hold(plan: PlanName, checkpoint: String, key: String) -> Call {
    Call::start(async move || plan.open().await?.checkpoints().hold(&checkpoint, &key).await)
}

#[pyfunction]
pub(crate) fn begin_turn(plan: PlanName, session: String, prompt: String) -> Call {
    Call::start(async move || {
        let (context, selected) = plan.select().await?;
        context.begin_turn(&selected, &session, &prompt).await
    })
}

#[pyfunction]
pub(crate) fn turns(plan: PlanName) -> Call {
    Call::start(async move || {
        let history = History::of(&plan.select().await?.1).await?;
        Ok(Vec::from_iter(history.turns.iter().map(|turn| replies::turn(&history, turn))))
    })
}

#[pyfunction]
pub(crate) fn checkpoints(plan: PlanName, paths: Vec<PathBuf>) -> Call {
    Call::start(async move || {
        let (_, selected) = plan.select().await?;
        let listed = selected.plan.checkpoints().list(&find_paths(&selected, &paths)?).await?;
        Ok(Vec::from_iter(listed.iter().map(replies::checkpoint)))
    })
}

#[pyfunction]
pub(crate) fn get_checkpoint(plan: PlanName, name: String) -> Call {
    Call::start(async move || {
        Ok(replies::checkpoint(&plan.open().await?.checkpoints().get(name).await?))
    })
}

#[pyfunction]
pub(crate) fn diff(
    plan: PlanName,
    start: Option<String>,
    end: Option<String>,
    steps: Vec<Steps>,
    paths: Vec<PathBuf>,
    patches: bool,
) -> Call {
    Call::start(async move || {
        let (context, selected) = plan.select().await?;
        let mut options = DiffOptions::default();
        options.paths = find_paths(&selected, &paths)?;
        options.spans = spans_of(&selected, &steps).await?;
        if let Some(name) = start {
            options.from = Some(context.find_checkpoint(&selected, &name).await?);
        }
        if let Some(name) = end {
            options.to = Some(context.find_checkpoint(&selected, &name).await?);
        }
        let diff = selected.plan.diff(options).await?;
        replies::plan_diff(&diff, Detail { lines: patches, parts: patches }).await
    })
}

/// A file as a checkpoint has it, or else as a save has it now.
#[pyfunction]
pub(crate) fn read_saved(plan: PlanName, checkpoint: Option<String>, path: PathBuf) -> Call {
    Call::start(async move || {
        let (_, selected) = plan.select().await?;
        let file = find_paths(&selected, &[path])?.swap_remove(0);
        let mut options = DiffOptions::default();
        let name = checkpoint.as_deref().unwrap_or("@");
        options.from = Some(selected.plan.checkpoints().get(name).await?);
        if checkpoint.is_some() {
            options.to.clone_from(&options.from);
        }
        let states = selected.plan.diff(options).await?;
        Ok(ByteBuf::from(states.read_file(&file, Version::Later, Vec::new()).await?))
    })
}

#[pyfunction]
pub(crate) fn export(plan: PlanName, checkpoint: String, directory: PathBuf) -> Call {
    Call::start(async move || plan.open().await?.export(checkpoint, directory).await)
}
