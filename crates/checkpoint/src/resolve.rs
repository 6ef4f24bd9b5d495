//! Finding a plan or a checkpoint by what a person calls it.

use retake_sandbox_core::{Error, ErrorKind, PlanStatus, Result};

use crate::{
    Checkpoint,
    catalog::{Catalog, PlanRecord, Stage},
    mask_secrets,
};

/// How many choices a hint lists.
const LISTED: usize = 8;

/// The plan with `text` as its id, its name or a prefix of its id, in that order. An open
/// plan comes before closed ones of the same name.
pub(crate) async fn plan(catalog: &Catalog, text: &str) -> Result<PlanRecord> {
    let candidates =
        if text.is_empty() { Vec::new() } else { catalog.plans_matching(text).await? };
    let named = |plan: &PlanRecord| plan.name.as_deref() == Some(text);
    let mut found = best(
        candidates,
        &[
            &|plan| plan.id.as_str() == text,
            &|plan| named(plan) && plan.status.is_some_and(PlanStatus::is_open),
            &named,
        ],
    );
    let describe = |plan: &PlanRecord| with_alias(&plan.id, plan.name.as_deref());
    if found.len() > 1 {
        return Err(Error::new(
            ErrorKind::Ambiguous,
            format!("`{text}` fits {} plans", found.len()),
        )
        .with_hint(format!("Use one of: {}.", list(&found, describe))));
    }
    if let Some(plan) = found.pop() {
        return Ok(plan);
    }
    let hint = match catalog.plans(Stage::Created).await?.as_slice() {
        [] => "There are no plans yet. `retake plan new` makes one.".to_owned(),
        plans => format!("Plans: {}. `retake plan list` shows more.", list(plans, describe)),
    };
    Err(Error::new(ErrorKind::NotFound, format!("there is no plan `{text}`")).with_hint(hint))
}

/// The checkpoint of `plan` that `text` names: `base`, an id, a label or a prefix of an id.
pub(crate) async fn checkpoint(
    catalog: &Catalog,
    plan: &PlanRecord,
    text: &str,
) -> Result<Checkpoint> {
    if let Some(base) = plan.base.as_ref().filter(|_| text == "base") {
        return catalog.checkpoint(base).await;
    }
    let id = &plan.id;
    // A label is stored with its secrets masked.
    let masked = mask_secrets(text);
    let text = match masked != text && catalog.checkpoints_matching(id, text).await?.is_empty() {
        true => masked.as_str(),
        false => text,
    };
    let candidates =
        if text.is_empty() { Vec::new() } else { catalog.checkpoints_matching(id, text).await? };
    let (own, foreign): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|checkpoint| checkpoint.plan_id == *id);
    let mut found = best(
        own,
        &[&|checkpoint| checkpoint.id.as_str() == text, &|checkpoint| {
            checkpoint.label.as_deref() == Some(text)
        }],
    );
    let describe =
        |checkpoint: &Checkpoint| with_alias(&checkpoint.id, checkpoint.label.as_deref());
    if found.len() > 1 {
        return Err(Error::new(
            ErrorKind::Ambiguous,
            format!("`{text}` fits {} checkpoints", found.len()),
        )
        .with_hint(format!("Use one of: {}.", list(&found, describe))));
    }
    if let Some(checkpoint) = found.pop() {
        return Ok(checkpoint);
    }
    let message = match foreign.as_slice() {
        [other] => {
            format!("checkpoint {} belongs to plan {}, not to plan {id}", other.id, other.plan_id)
        }
        _ => format!("plan {id} has no checkpoint `{text}`"),
    };
    let choices = list(&catalog.checkpoints(id).await?, describe);
    Err(Error::new(ErrorKind::NotFound, message)
        .with_hint(format!("Its checkpoints: base, {choices}. `retake plan log {id}` shows more.")))
}

/// The candidates that pass the first test that any passes, or else all of them.
fn best<T>(mut candidates: Vec<T>, tests: &[&dyn Fn(&T) -> bool]) -> Vec<T> {
    if let Some(test) = tests.iter().find(|test| candidates.iter().any(**test)) {
        candidates.retain(*test);
    }
    candidates
}

fn with_alias(id: &impl std::fmt::Display, alias: Option<&str>) -> String {
    alias.map_or_else(|| id.to_string(), |alias| format!("{id} ({alias})"))
}

/// The newest few, newest first.
fn list<T>(items: &[T], describe: impl Fn(&T) -> String) -> String {
    let mut names: Vec<String> = items.iter().rev().take(LISTED).map(describe).collect();
    if items.len() > LISTED {
        names.push(format!("and {} more", items.len() - LISTED));
    }
    names.join(", ")
}
