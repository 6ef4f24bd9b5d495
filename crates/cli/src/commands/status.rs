//! `status`.

use retake::{DiffOptions, PlanDiff, PlanStatus};
use retake_project::{
    SelectedPlan,
    history::{History, Turn},
    hooks::{self, HookState},
    replies,
};
use retake_sandbox_core::text;
use retake_wire as wire;

use super::diff;
use crate::{
    app::App,
    args::DiffFormat,
    failure::Result,
    output::{
        format::{self, count, local_time},
        plan, style, summary,
    },
};

pub(super) async fn status(app: &App<'_>, selected: &SelectedPlan) -> Result {
    let info = &selected.info;
    let history = History::of(selected).await?;
    let head = history.line().next();
    let mut unsaved = None;
    if let Some(head) = head.filter(|_| info.status == PlanStatus::Active) {
        let mut options = DiffOptions::default();
        options.from = Some(head.clone());
        unsaved = Some(selected.plan.diff(options).await?);
    }
    let not_joined = selected.unjoined_resources().await.unwrap_or_else(|error| {
        app.ui.note(&format!("{}. {}", error.describe(), error.hint()));
        Vec::new()
    });
    let hooks = hooks::states(&app.context, selected)?;
    let last_turn = history.line().find_map(|checkpoint| history.turn_of(checkpoint));
    let (remotes, remote_lines) = remotes(app, selected).await.into_iter().unzip();

    let reply = wire::Status {
        plan: replies::plan(info),
        not_joined: not_joined.clone(),
        diff: match &unsaved {
            Some(unsaved) => diff::reply(unsaved, &DiffFormat::default()).await?,
            None => replies::diff(&[], &[]),
        },
        hooks: hooks.iter().map(HookState::reply).collect(),
        last_turn: last_turn.map(|turn| replies::turn(&history, turn)),
        remotes,
    };
    let mut lines = vec![plan::details(info)];
    for resource in &not_joined {
        lines.push(format!(
            "  {}: not covered yet. The next checkpoint tries to add it.",
            text::escape(resource)
        ));
    }
    lines.push(String::new());
    lines.extend(hook_lines(&hooks));
    lines.extend::<Vec<String>>(remote_lines);
    lines.extend(last_turn.map(|turn| turn_line(&history, turn)));
    if let Some(head) = head {
        let time = local_time(head.created_at);
        lines.push(format!(
            "Newest checkpoint: {} at {time}, {}",
            style::id(&head.id),
            history.title(head)
        ));
    }
    if let Some(unsaved) = &unsaved {
        lines.extend(change_lines(selected, unsaved).await?);
    }
    app.ui.result(&reply, || lines.join("\n"))
}

/// Each remote of the plan, with its line for people.
#[cfg(feature = "remote")]
async fn remotes(app: &App<'_>, selected: &SelectedPlan) -> Vec<(wire::PushStatus, String)> {
    let statuses = app.context.push_statuses(selected).await.unwrap_or_else(|error| {
        app.ui.note(&format!("Nothing is known of pushes: {}. {}", error.describe(), error.hint()));
        Vec::new()
    });
    statuses.iter().map(|it| (replies::push_status(it), super::remotes::status_line(it))).collect()
}

#[cfg(not(feature = "remote"))]
async fn remotes(_: &App<'_>, _: &SelectedPlan) -> Vec<(wire::PushStatus, String)> {
    Vec::new()
}

fn hook_lines(hooks: &[HookState]) -> Vec<String> {
    if hooks.is_empty() {
        return vec![format!(
            "No agent has the hook. {} adds it.",
            style::hint("retake hook install AGENT")
        )];
    }
    let describe = |hook: &HookState| {
        let mut line = format!("Hook for {}: ", hook.agent.name());
        line += &match hook.last_ran_at {
            Some(time) if hook.is_installed => format!("last ran at {}.", local_time(time)),
            Some(time) => {
                format!("not in this project's settings, and last ran at {}.", local_time(time))
            }
            None => format!("installed, and has not run yet. {}", hook.agent.next_step()),
        };
        if let Some(obstacle) = &hook.obstacle {
            line += &style::error(format!(
                " It cannot run until you take {} out of the settings.",
                text::escape(obstacle)
            ));
        }
        if hook.is_outdated {
            let command = style::hint(format!("retake hook install {}", hook.agent.word()));
            line += &format!(" It misses prompts or interrupts; {command} upgrades it.");
        }
        line
    };
    hooks.iter().map(describe).collect()
}

fn turn_line(history: &History, turn: &Turn) -> String {
    let undone = if history.is_undone(turn) { ", taken back" } else { "" };
    let prompt = turn.quoted_prompt().map(|prompt| format!("{prompt} ")).unwrap_or_default();
    format!(
        "Last turn: {prompt}({}), {}{undone}",
        history.worker(turn),
        count(turn.steps.len() as u64, "step")
    )
}

async fn change_lines(selected: &SelectedPlan, unsaved: &PlanDiff) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    if !unsaved.changes().is_empty() {
        let entries = unsaved.entries().await?;
        lines.push("Changed since then:".to_owned());
        lines.push(summary::stat(
            &selected.info,
            &entries,
            &unsaved.line_counts(&entries).await?,
            true,
        ));
    } else if unsaved.notes().is_empty() {
        lines.push("Nothing that is covered has changed since then.".to_owned());
    }
    lines.extend(unsaved.notes().iter().map(|note| format::note(note)));
    Ok(lines)
}
