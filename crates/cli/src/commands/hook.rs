//! `hook install`, `hook uninstall`, `hook pre` and `hook post`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use retake_project::{
    NoticeLog,
    agents::{Agent, Event, HookPoint},
    hooks::{self, HookCall, Installed},
};
use retake_sandbox_core::text;

use crate::{
    app::{App, open_context},
    args::Step,
    failure::Result,
    output::{self, Ui, plan, style},
};

/// The code with which a hook keeps a tool from running.
const BLOCK: u8 = 2;

/// `hook pre` and `hook post`. Standard output is one JSON object, which the agent reads.
pub(super) async fn step(ui: &Ui, point: HookPoint, args: Step) -> Result {
    let event = if args.label.is_none() && !io::stdin().is_terminal() {
        Event::read(io::stdin().lock())
    } else {
        Event::default()
    };
    let call = HookCall { point, event, label: args.label, require: args.require };
    let notices = NoticeLog::default();
    let opened = open_context(&ui.logging_to(&notices), false).await;
    let handled = hooks::handle(&call, opened, &notices).await;

    if let Some(error) = &handled.error {
        ui.tell(&output::error::describe(error));
    }
    match ui.print_json(&handled.answer) {
        // The exit code must get through, even to a caller that reads nothing.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if handled.blocks => Ok(BLOCK.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub(super) async fn install(app: &App<'_>, agent: Agent, require: bool) -> Result {
    let installed = hooks::install(&app.context, agent, require).await?;
    app.ui.result(&installed.reply(), || describe_install(agent, &installed))
}

fn describe_install(agent: Agent, installed: &Installed) -> String {
    let name = agent.name();
    let state = if installed.settings.changed.is_empty() { "was already" } else { "is now" };
    let path = text::path(&installed.settings.path);
    let mut lines = vec![
        plan::overview(&installed.plan),
        format!("The hook for {name} {state} in {path}. {}", agent.next_step()),
    ];
    if let Some(main) = &installed.settings.main_checkout_path {
        lines.push(format!(
            "In a linked worktree {name} reads the main checkout's settings, so the hook is in {} too, and also runs there.",
            text::path(main)
        ));
    }
    if !installed.serves_subfolders {
        lines.push(format!(
            "Start {name} in {}, since it does not look for these settings from a subfolder.",
            text::path(&installed.project)
        ));
    }
    lines.push(format!(
        "{} shows its turns, and {} takes the last one back.",
        style::hint("retake log"),
        style::hint("retake undo --turn"),
    ));
    lines.join("\n")
}

pub(super) async fn uninstall(app: &App<'_>, agent: Agent) -> Result {
    let settings = hooks::uninstall(&app.context, agent).await?;
    app.ui.result(&settings.reply(), || {
        let name = agent.name();
        if settings.changed.is_empty() {
            return format!("There is no hook for {name} in {}.", text::path(&settings.path));
        }
        let paths: Vec<String> = settings.changed.iter().map(text::path).collect();
        format!("Removed the hook for {name} from {}. The checkpoints stay.", paths.join(" and "))
    })
}
