//! `verify` and `gc`.

use indicatif::HumanBytes;
use retake::{Collected, Damage, Error, ErrorKind, GcOptions, Verification};
use retake_project::replies;
use retake_wire::PartialResult;

use crate::{
    app::App,
    failure::{Failure, Result},
    output::{
        format::{self, count},
        style,
    },
};

/// How many damaged checkpoints are listed for people. JSON has them all.
const LISTED_DAMAGE: usize = 30;
const DAMAGE_HINT: &str = "A checkpoint of files that still have that content stores it afresh, which mends \
    these too. Else restore $RETAKE_HOME from a backup, or give the plan up with `retake plan purge`.";

pub(super) async fn verify(app: &App<'_>) -> Result {
    let verification = app.context.factory.verify().await?;
    let reply = replies::verification(&verification);
    if verification.damage.is_empty() {
        return app.ui.result(&reply, || describe_verification(&verification));
    }
    if !app.ui.json {
        app.ui.print(&describe_verification(&verification))?;
    }
    let states = count(verification.damage.len() as u64, "saved state");
    let error = Error::new(ErrorKind::Damaged, format!("{states} cannot be restored whole"))
        .with_hint(DAMAGE_HINT);
    Err(Failure::from(error).with_partial_result(PartialResult::Verified(reply)))
}

fn describe_verification(verification: &Verification) -> String {
    let Verification { objects, checkpoints, damage, leftover_bytes, .. } = verification;
    let mut lines = vec![format!(
        "Read {} of {}.",
        count(*objects, "object"),
        count(*checkpoints, "checkpoint")
    )];
    if *leftover_bytes > 0 {
        lines.push(format!(
            "Harmless leftovers take {}, which `retake gc` frees.",
            HumanBytes(*leftover_bytes)
        ));
    }
    if damage.is_empty() {
        lines.push("No damage.".to_owned());
    }
    for Damage { plan_id, checkpoint_id, reason, .. } in damage.iter().take(LISTED_DAMAGE) {
        let state = match checkpoint_id {
            Some(id) => format!("checkpoint {}", style::id(id)),
            None => "a state that it keeps".to_owned(),
        };
        lines.push(format!("  plan {plan_id}, {state}: {reason}"));
    }
    if damage.len() > LISTED_DAMAGE {
        lines.push(format!("  and {} more, which --json lists", damage.len() - LISTED_DAMAGE));
    }
    lines.join("\n")
}

pub(super) async fn gc(app: &App<'_>, dry_run: bool) -> Result {
    let mut options = GcOptions::default();
    options.dry_run = dry_run;
    let collected = app.context.factory.gc(options).await?;
    app.ui.result(&replies::collected(&collected, dry_run), || describe_gc(&collected, dry_run))
}

fn describe_gc(collected: &Collected, dry_run: bool) -> String {
    let mut lines: Vec<String> = collected.notes.iter().map(|note| format::note(note)).collect();
    for plan in &collected.plans {
        let verb = if dry_run { "Would remove" } else { "Removed" };
        lines.push(format!("{verb} the closed plan {}.", style::id(plan)));
    }
    if !collected.checkpoints.is_empty() {
        let verb = if dry_run { "Would drop" } else { "Dropped" };
        lines.push(format!(
            "{verb} {}.",
            count(collected.checkpoints.len() as u64, "old checkpoint")
        ));
    }
    let verb = if dry_run { "Would free" } else { "Freed" };
    lines.push(format!(
        "{verb} {}, leaving {}.",
        HumanBytes(collected.freed_bytes),
        HumanBytes(collected.stored_bytes)
    ));
    lines.join("\n")
}
