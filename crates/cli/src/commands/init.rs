//! `init`.

use retake_project::{
    hooks,
    init::{self, Proposal},
};
use retake_sandbox_core::text;

use crate::{
    app::App,
    failure::Result,
    output::{format, plan, style},
};

pub(super) async fn init(app: &App<'_>, dry_run: bool) -> Result {
    // `--yes` does not count here: it was given before the user had seen this host.
    let may_connect = |url: &str| {
        let question = format!(
            "{} is on another host. Connect to it, and cover it, so that an undo writes to it? [y/N]",
            text::escape(url)
        );
        !app.yes
            && app.ui.can_ask()
            && matches!(app.ui.ask(&question).as_deref(), Some("y" | "yes"))
    };
    let mut proposal = init::propose(&app.context, may_connect).await?;
    let description = describe(&proposal);
    if dry_run {
        let hooks = proposal
            .agents
            .iter()
            .map(|agent| format!("It would install the hook for {}.\n", agent.name()));
        let text = format!(
            "{description}\n{}This was a dry run: nothing was changed.",
            String::from_iter(hooks)
        );
        return app.ui.result(&proposal.reply(None), || text);
    }
    app.ui.tell(&description);
    if !app.yes {
        if !proposal.text().is_empty() {
            app.require_yes("writing retake.toml", "Write that?")?;
        }
        proposal.agents.retain(|agent| {
            let question = format!("Install the hook for {}? [Y/n]", agent.name());
            app.ui.can_ask() && matches!(app.ui.ask(&question).as_deref(), Some("" | "y" | "yes"))
        });
    }

    let info = proposal.adopt(&app.context).await?;
    let mut lines = vec![plan::overview(&info)];
    for agent in &proposal.agents {
        let installed = hooks::install(&app.context, *agent, false).await?;
        lines.push(format!(
            "The hook for {} is now in {}. {}",
            agent.name(),
            text::path(&installed.settings.path),
            agent.next_step()
        ));
    }
    lines.push(format!(
        "{} shows what is covered, and whether the hooks run.",
        style::hint("retake status")
    ));
    app.ui.result(&proposal.reply(Some(&info.id)), || lines.join("\n"))
}

fn describe(proposal: &Proposal) -> String {
    let path = style::strong(text::path(&proposal.path));
    let text = proposal.text();
    let mut lines = vec![if text.is_empty() {
        format!("{path} has all that was found.")
    } else if proposal.exists {
        format!("To add to {path}:\n\n{text}")
    } else {
        format!("Proposed {path}:\n\n{text}")
    }];
    lines.extend(proposal.notes.iter().map(|note| format::note(note)));
    lines.join("\n")
}
