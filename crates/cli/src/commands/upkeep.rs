//! `verify`, `repair` and `gc`.

use indicatif::HumanBytes;
use retake::{Collected, Damage, Error, ErrorKind, GcOptions, Repaired, Verification};
use retake_project::{ProjectContext, replies};
use retake_wire::PartialResult;

use crate::{
    app::{App, open_options, stop_on_signals},
    args::Repair,
    failure::{Failure, Result},
    output::{
        Ui,
        format::{self, count},
        style,
    },
};

/// How many damaged checkpoints are listed for people. JSON has them all.
const LISTED_DAMAGE: usize = 30;
const DAMAGE_HINT: &str = "A checkpoint of files that still have that content stores it afresh, which mends \
    these too. Else restore $RETAKE_HOME from a backup, or give the plan up with `retake plan purge`.";
const REPAIR_HINT: &str = "`retake repair` looks for that content in the packs, and on remotes.";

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
        .with_hint(format!("{REPAIR_HINT} {DAMAGE_HINT}"));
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
    lines.extend(damage_lines(damage));
    lines.join("\n")
}

fn damage_lines(damage: &[Damage]) -> Vec<String> {
    let mut lines = Vec::new();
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
    lines
}

#[cfg_attr(not(feature = "remote"), allow(unused))]
pub(super) async fn repair(ui: &Ui, args: Repair) -> Result {
    stop_on_signals(ui)?;
    let (context, mut repaired) = ProjectContext::repair(open_options(ui, false)?).await?;
    #[cfg(feature = "remote")]
    let fetched = context.mend_from_remotes(&args.remote.into(), &mut repaired).await?;
    #[cfg(not(feature = "remote"))]
    let fetched = 0;

    let reply = replies::repaired(&repaired, fetched);
    if reply.ok {
        return ui.result(&reply, || describe_repair(&repaired, fetched));
    }
    if !ui.json {
        ui.print(&describe_repair(&repaired, fetched))?;
    }
    let states = count(reply.damage.len() as u64, "saved state");
    let error = Error::new(ErrorKind::Damaged, format!("{states} could not be mended")).with_hint(
        format!("If a remote has that content, run `retake repair REMOTE`. {DAMAGE_HINT}"),
    );
    Err(Failure::from(error).with_partial_result(PartialResult::Repaired(reply)))
}

fn describe_repair(repaired: &Repaired, fetched: u64) -> String {
    let Repaired { restored_catalog, found_objects, notes, verification, .. } = repaired;
    let mut lines = Vec::new();
    if *restored_catalog {
        lines.push("Brought the catalog back from its copy.".to_owned());
    }
    if *found_objects > 0 {
        lines.push(format!(
            "Found {} in the packs that the index had lost.",
            count(*found_objects, "object")
        ));
    }
    if fetched > 0 {
        lines.push(format!("Fetched {} from a remote.", count(fetched, "object")));
    }
    lines.extend(notes.iter().map(|note| format::note(note)));
    let checkpoints = count(verification.checkpoints, "checkpoint");
    if !verification.damage.is_empty() {
        lines.push("Still damaged:".to_owned());
        lines.extend(damage_lines(&verification.damage));
    } else if lines.is_empty() {
        lines.push(format!("Nothing needs mending. Checked {checkpoints}."));
    } else {
        lines.push(format!("No damage is left. Checked {checkpoints}."));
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
