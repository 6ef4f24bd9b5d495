//! `plan push`, `plan pull`, and `remote`.

use indicatif::HumanBytes;
use retake::{
    Error, ErrorKind, PullOptions, PushStatus, Pushed, Remote, RemoteCollected, RemoteGcOptions,
    RemotePlan, RemoteVerification,
};
use retake_project::{SelectedPlan, parse_strategy, replies};
use retake_sandbox_core::text;
use retake_wire::PartialResult;

use super::plan;
use crate::{
    app::App,
    args::{self, Pull, RemoteCommand},
    failure::{Failure, Result},
    output::{
        self,
        format::{self, count, local_time, table},
        style,
    },
};

const DAMAGE_HINT: &str = "On a machine that has such a plan, `retake plan push PLAN --rehash` mends it. \
    `retake remote gc --forget PLAN` gives it up.";

pub(super) async fn push(app: &App<'_>, selected: &SelectedPlan, args: args::Remote) -> Result {
    let remote = app.context.remote(&args.into(), Some(&selected.info))?;
    let pushed = selected.plan.push(&remote).await?;
    let reply = replies::pushed(&selected.info.id, &remote, &pushed);
    app.ui.result(&reply, || describe_push(selected, &remote, &pushed))
}

fn describe_push(selected: &SelectedPlan, remote: &Remote, pushed: &Pushed) -> String {
    let mut lines: Vec<String> = pushed.notes.iter().map(|note| format::note(note)).collect();
    let title = output::plan::title(&selected.info);
    if pushed.sent_bytes == 0 {
        lines.push(format!("{remote} has all of plan {title} already."));
        return lines.join("\n");
    }
    lines.push(format!(
        "Pushed plan {title} to {remote}: {}, {} sent.",
        count(pushed.checkpoints, "checkpoint"),
        HumanBytes(pushed.sent_bytes)
    ));
    let command =
        format!("retake plan pull {} {}", selected.info.id, text::shell_word(remote.to_string()));
    lines.push(format!("{} brings it to another machine.", style::hint(command)));
    lines.join("\n")
}

pub(super) async fn pull(app: &App<'_>, plan: &str, args: Pull) -> Result {
    let remote = app.context.remote(&args.remote.into(), None)?;
    let mut options = PullOptions::default();
    options.at = args.at;
    options.without = args.without;
    options.checkpoint = args.checkpoint;
    options.name = args.name;
    options.strategy = args.strategy.as_deref().map(parse_strategy).transpose()?;
    if args.in_place || options.strategy.is_some() {
        options.in_place = Some(args.in_place);
    }
    let options = app.context.pull_options(options, args.surroundings.into())?;
    let pulled = app.context.factory.pull(&remote, plan, options).await?;
    plan::show(app, &pulled.info().await?)
}

pub(super) async fn dispatch(app: &App<'_>, command: RemoteCommand) -> Result {
    let find = |remote: args::Remote| app.context.remote(&remote.into(), None);
    match command {
        RemoteCommand::List(remote) => list(app, &find(remote)?).await,
        RemoteCommand::Verify(remote) => verify(app, &find(remote)?).await,
        RemoteCommand::Gc { remote, forget, dry_run } => {
            let mut options = RemoteGcOptions::default();
            options.forget = forget;
            options.dry_run = dry_run;
            gc(app, &find(remote)?, options).await
        }
    }
}

async fn list(app: &App<'_>, remote: &Remote) -> Result {
    let plans = app.context.factory.remote_plans(remote).await?;
    app.ui.result(&replies::remote_plans(remote, &plans), || {
        if plans.is_empty() {
            return format!("{remote} has no plans.");
        }
        let heading = ["PLAN", "NAME", "PUSHED", "BY", "CHECKPOINTS", "PULLED FROM", "RESOURCES"];
        let mut rows = vec![heading.map(String::from).to_vec()];
        rows.extend(plans.iter().map(row));
        table(&rows)
    })
}

fn row(plan: &RemotePlan) -> Vec<String> {
    let or_dash = |text: &Option<String>| text.as_ref().map_or("-".to_owned(), text::escape);
    vec![
        plan.id.clone(),
        or_dash(&plan.name),
        plan.pushed_at.map_or("damaged".to_owned(), local_time),
        text::escape(&plan.host),
        plan.checkpoints.to_string(),
        or_dash(&plan.pulled_from),
        text::escape(plan.resources.join(", ")),
    ]
}

async fn verify(app: &App<'_>, remote: &Remote) -> Result {
    let verification = app.context.factory.verify_remote(remote).await?;
    let reply = replies::remote_verification(&verification);
    if verification.damage.is_empty() {
        return app.ui.result(&reply, || describe_verification(&verification));
    }
    if !app.ui.json {
        app.ui.print(&describe_verification(&verification))?;
    }
    let plans = count(verification.damage.len() as u64, "plan");
    let error = Error::new(
        ErrorKind::Damaged,
        format!("{remote} is damaged: {plans} cannot be pulled whole"),
    );
    Err(Failure::from(error.with_hint(DAMAGE_HINT))
        .with_partial_result(PartialResult::VerifiedRemote(reply)))
}

fn describe_verification(verification: &RemoteVerification) -> String {
    let RemoteVerification { plans, objects, stored_bytes, damage, damaged_files, .. } =
        verification;
    let mut lines = vec![format!(
        "Read {} of {}, in {}.",
        count(*objects, "object"),
        count(*plans, "plan"),
        HumanBytes(*stored_bytes)
    )];
    lines.extend(damaged_files.iter().map(|file| format!("  {file} is not as it was written")));
    lines.extend(
        damage.iter().map(|it| format!("  plan {}: {}", style::id(&it.plan_id), it.reason)),
    );
    if damage.is_empty() && damaged_files.is_empty() {
        lines.push("No damage.".to_owned());
    } else if damage.is_empty() {
        lines.push("No plan needs the damaged parts.".to_owned());
    }
    lines.join("\n")
}

async fn gc(app: &App<'_>, remote: &Remote, options: RemoteGcOptions) -> Result {
    let dry_run = options.dry_run;
    if !options.forget.is_empty() && !dry_run && !app.yes {
        let mut trial = options.clone();
        trial.dry_run = true;
        let plans = app.context.factory.gc_remote(remote, trial).await?.plans.join(", ");
        app.require_yes(
            "forgetting a plan",
            &format!("Remove plan {plans} from {remote} for good?"),
        )?;
    }
    let collected = app.context.factory.gc_remote(remote, options).await?;
    app.ui.result(&replies::remote_collected(&collected, dry_run), || {
        describe_gc(&collected, dry_run)
    })
}

fn describe_gc(collected: &RemoteCollected, dry_run: bool) -> String {
    let verb = if dry_run { "Would remove" } else { "Removed" };
    let mut lines =
        Vec::from_iter(collected.plans.iter().map(|id| format!("{verb} plan {}.", style::id(id))));
    let verb = if dry_run { "Would free" } else { "Freed" };
    lines.push(format!(
        "{verb} {}, leaving {}.",
        HumanBytes(collected.freed_bytes),
        HumanBytes(collected.stored_bytes)
    ));
    if collected.spared_bytes > 0 {
        lines.push(format!(
            "{} of that stay for up to a day, for a push that is running or was cut short.",
            HumanBytes(collected.spared_bytes)
        ));
    }
    lines.join("\n")
}

/// For `status`.
pub(super) fn status_line(status: &PushStatus) -> String {
    let behind = count(status.behind, "checkpoint");
    let state = match status.pushed_at.map(local_time) {
        None => format!("has no whole copy of the plan, {behind} behind"),
        Some(time) if status.is_current => format!("up to date, pushed at {time}"),
        Some(time) if status.behind == 0 => {
            format!("has every checkpoint, but not the rollback since {time}")
        }
        Some(time) => format!("{behind} behind, last pushed at {time}"),
    };
    let mut line = format!("Remote {}: {state}.", text::escape(&status.remote));
    if let Some(failure) = &status.failure {
        line += &style::error(format!(" The last push has failed: {}", text::escape(failure)));
    }
    line
}
