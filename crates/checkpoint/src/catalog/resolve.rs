//! Finding a plan or a checkpoint by what a person calls it.

use retake_sandbox_core::{Error, ErrorKind, PlanId, PlanStatus, Result, text};

use super::{connection::Catalog, plans::Stage, records::PlanRecord, relative};
use crate::{mask::mask_secrets, model::Checkpoint};

/// How many choices a hint lists.
const LISTED: usize = 8;
/// How many near names are suggested for a mistyped one, and how alike they must be.
const SUGGESTED: usize = 3;
const NEAR: f64 = 0.6;

/// The plan with `text` as its id, its name or a prefix of its id, in that order. An open
/// plan comes before closed ones of the same name.
pub(crate) async fn plan(catalog: &Catalog, text: &str) -> Result<PlanRecord> {
    let candidates =
        if text.is_empty() { Vec::new() } else { catalog.plans_matching(text).await? };
    let mut found = best_plans(candidates, text);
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
        plans => match nearest(text, plans, |plan| (plan.id.as_str(), plan.name.as_deref())) {
            near if near.is_empty() => {
                format!("Plans: {}. `retake plan list` shows more.", list(plans, describe))
            }
            near => {
                format!("Did you mean {}? `retake plan list` shows all.", or_list(near, describe))
            }
        },
    };
    Err(Error::new(ErrorKind::NotFound, format!("there is no plan `{text}`")).with_hint(hint))
}

/// The checkpoint of `plan` that `text` names. An id or a label wins over the other spellings: `@`,
/// `NAME~N` and a time.
pub(crate) async fn checkpoint(
    catalog: &Catalog,
    plan: &PlanRecord,
    text: &str,
) -> Result<Checkpoint> {
    match (without_distance(catalog, plan, text).await, relative::split_ancestor(text)) {
        (Err(error), Some((name, steps))) if error.kind() == ErrorKind::NotFound => {
            let start = without_distance(catalog, plan, name).await?;
            relative::ancestor(line_to(catalog, &start).await?, steps, text)
        }
        (found, _) => found,
    }
}

async fn without_distance(catalog: &Catalog, plan: &PlanRecord, text: &str) -> Result<Checkpoint> {
    let error = match by_name(catalog, plan, text).await {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        found => return found,
    };
    let Some(head) = &plan.head else { return Err(error) };
    if text == "@" {
        return catalog.checkpoint(head).await;
    }
    if let Some(time) = relative::parse_time(text) {
        let line = line_to(catalog, &catalog.checkpoint(head).await?).await?;
        return relative::at_time(line, time, text);
    }
    let all = catalog.checkpoints(&plan.id).await?;
    let near = nearest(text, &all, |it| (it.id.as_str(), it.label.as_deref()));
    let choices = if near.is_empty() {
        format!("Its checkpoints: base, {}.", list(&all, describe_checkpoint))
    } else {
        format!("Did you mean {}?", or_list(near, describe_checkpoint))
    };
    Err(error.with_hint(format!("{choices} `retake plan log {}` shows more.", plan.id)))
}

/// `last` and the checkpoints that lead to it, oldest first.
pub(crate) async fn line_to(catalog: &Catalog, last: &Checkpoint) -> Result<Vec<Checkpoint>> {
    let mut wanted = Some(last.id.clone());
    let mut line = Vec::new();
    // A parent is always stored before its children.
    for checkpoint in catalog.checkpoints(&last.plan_id).await?.into_iter().rev() {
        if wanted.as_ref() == Some(&checkpoint.id) {
            wanted.clone_from(&checkpoint.parent_id);
            line.push(checkpoint);
        }
    }
    line.reverse();
    Ok(line)
}

/// The checkpoint that `text` names as `base`, an id, a label or a prefix of an id.
async fn by_name(catalog: &Catalog, plan: &PlanRecord, text: &str) -> Result<Checkpoint> {
    if text == "base"
        && let Some(base) = &plan.base
    {
        return catalog.checkpoint(base).await;
    }
    let id = &plan.id;
    // A label is stored with its secrets masked.
    let masked = mask_secrets(text);
    let use_masked = masked != text && catalog.checkpoints_matching(id, text).await?.is_empty();
    let text = if use_masked { masked.as_str() } else { text };
    let candidates =
        if text.is_empty() { Vec::new() } else { catalog.checkpoints_matching(id, text).await? };
    pick_checkpoint(id, text, candidates)
}

/// Those of the `candidates` that `text` fits best.
fn best_plans(candidates: Vec<PlanRecord>, text: &str) -> Vec<PlanRecord> {
    let has_id = |plan: &PlanRecord| plan.id.as_str() == text;
    let has_name = |plan: &PlanRecord| plan.name.as_deref() == Some(text);
    let is_open_with_name =
        |plan: &PlanRecord| has_name(plan) && plan.status.is_some_and(PlanStatus::is_open);
    best(candidates, &[&has_id, &is_open_with_name, &has_name])
}

/// The one checkpoint of `plan` that `text` means, among those that it is a label or a prefix of.
fn pick_checkpoint(plan: &PlanId, text: &str, candidates: Vec<Checkpoint>) -> Result<Checkpoint> {
    let (own, foreign): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|checkpoint| checkpoint.plan_id == *plan);
    let has_id = |checkpoint: &Checkpoint| checkpoint.id.as_str() == text;
    let has_label = |checkpoint: &Checkpoint| checkpoint.label.as_deref() == Some(text);
    let mut found = best(own, &[&has_id, &has_label]);
    if found.len() > 1 {
        let message = format!("`{text}` fits {} checkpoints", found.len());
        return Err(Error::new(ErrorKind::Ambiguous, message)
            .with_hint(format!("Use one of: {}.", list(&found, describe_checkpoint))));
    }
    if let Some(checkpoint) = found.pop() {
        return Ok(checkpoint);
    }
    let message = match foreign.as_slice() {
        [other] => {
            format!("checkpoint {} belongs to plan {}, not to plan {plan}", other.id, other.plan_id)
        }
        _ => format!("plan {plan} has no checkpoint `{text}`"),
    };
    Err(Error::new(ErrorKind::NotFound, message))
}

fn describe_checkpoint(checkpoint: &Checkpoint) -> String {
    with_alias(&checkpoint.id, checkpoint.label.as_deref())
}

/// The candidates that pass the first test that any passes, or else all of them.
fn best<T>(mut candidates: Vec<T>, tests: &[&dyn Fn(&T) -> bool]) -> Vec<T> {
    if let Some(test) = tests.iter().find(|test| candidates.iter().any(**test)) {
        candidates.retain(*test);
    }
    candidates
}

fn with_alias(id: &impl std::fmt::Display, alias: Option<&str>) -> String {
    match alias {
        Some(alias) => format!("{id} ({alias})"),
        None => id.to_string(),
    }
}

/// The few `items` whose id or alias is nearest to `text`, the nearest first.
fn nearest<'a, T>(text: &str, items: &'a [T], names: fn(&T) -> (&str, Option<&str>)) -> Vec<&'a T> {
    let mut near = Vec::new();
    for item in items.iter().rev() {
        let (id, alias) = names(item);
        let likeness = alias
            .into_iter()
            .chain([id])
            .map(|name| text::likeness(text, name))
            .fold(0.0, f64::max);
        if likeness >= NEAR {
            near.push((likeness, item));
        }
    }
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().take(SUGGESTED).map(|(_, item)| item).collect()
}

fn or_list<T>(items: Vec<&T>, describe: impl Fn(&T) -> String) -> String {
    items.into_iter().map(describe).collect::<Vec<_>>().join(" or ")
}

/// The newest few, newest first.
fn list<T>(items: &[T], describe: impl Fn(&T) -> String) -> String {
    let mut names: Vec<String> = items.iter().rev().take(LISTED).map(describe).collect();
    if items.len() > LISTED {
        names.push(format!("and {} more", items.len() - LISTED));
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{self, id};

    fn labelled(number: u64, label: &str) -> Checkpoint {
        Checkpoint { label: Some(label.to_owned()), ..fixtures::checkpoint(number) }
    }

    fn pick(text: &str, candidates: Vec<Checkpoint>) -> Result<Checkpoint> {
        pick_checkpoint(&fixtures::plan().id, text, candidates)
    }

    #[test]
    fn an_id_comes_before_a_label_and_a_label_before_a_prefix() {
        let whole_id = "000000000001";
        let candidates = vec![fixtures::checkpoint(1), labelled(2, whole_id)];
        assert_eq!(pick(whole_id, candidates).unwrap().id, id(1));
        let candidates = vec![fixtures::checkpoint(1), labelled(2, "00"), fixtures::checkpoint(3)];
        assert_eq!(pick("00", candidates).unwrap().id, id(2));
        assert_eq!(pick("00", vec![fixtures::checkpoint(3)]).unwrap().id, id(3));
    }

    #[test]
    fn a_label_that_two_checkpoints_have_is_ambiguous() {
        let error = pick("good", vec![labelled(1, "good"), labelled(2, "good")]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Ambiguous);
        assert_eq!(error.hint(), "Use one of: 000000000002 (good), 000000000001 (good).");
    }

    #[test]
    fn a_checkpoint_of_another_plan_is_named_and_never_picked() {
        let foreign = Checkpoint { plan_id: PlanId::from_bits(0xb), ..fixtures::checkpoint(2) };
        assert_eq!(pick("00", vec![foreign.clone(), fixtures::checkpoint(1)]).unwrap().id, id(1));
        assert_eq!(
            pick("00", vec![foreign]).unwrap_err().to_string(),
            "checkpoint 000000000002 belongs to plan 00000000000b, not to plan 00000000000a"
        );
        assert_eq!(
            pick("x", Vec::new()).unwrap_err().to_string(),
            "plan 00000000000a has no checkpoint `x`"
        );
    }

    #[test]
    fn an_open_plan_comes_before_a_closed_one_of_the_same_name() {
        let open = PlanRecord { name: Some("try".into()), ..fixtures::plan() };
        let mut closed = open.clone();
        closed.mark_closed(PlanStatus::Applied);
        let found = best_plans(vec![open, closed], "try");
        let statuses: Vec<_> = found.iter().map(|plan| plan.status).collect();
        assert_eq!(statuses, [Some(PlanStatus::Active)]);
    }

    #[test]
    fn a_hint_lists_the_newest_few() {
        let numbers: Vec<u32> = (1..=10).collect();
        assert_eq!(list(&numbers, u32::to_string), "10, 9, 8, 7, 6, 5, 4, 3, and 2 more");
    }
}
