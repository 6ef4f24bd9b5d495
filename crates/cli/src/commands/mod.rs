//! One module for each family of commands.

pub(crate) mod checkpoint;
mod diff;
mod doctor;
mod exec;
mod manual;
pub(crate) mod new;
mod plan;
mod rewrite;
mod run;
mod sql;
mod strategies;
mod upkeep;

use rewrite::Action;

use crate::{
    app::App,
    args::{Cli, Command, HookCommand, Named, PlanCommand, ShortCommand},
    failure::Result,
    hooks::{self, Moment},
    output::Ui,
};

pub(crate) async fn dispatch(cli: Cli, ui: &Ui) -> Result {
    // Some commands need no state, and work where there is none, as in a package build.
    let open = || App::open(ui, cli.yes, cli.rehash);
    match cli.command {
        Command::Run(args) => run::run(&open().await?, args).await,
        Command::Checkpoint(args) => checkpoint::short(&open().await?, args).await,
        Command::Short(command) => dispatch_short(&open().await?, command).await,
        Command::Plan(command) => dispatch_plan(&open().await?, command).await,
        Command::Hook(HookCommand::Install { agent, require }) => {
            hooks::install(&open().await?, agent, require).await
        }
        Command::Hook(HookCommand::Uninstall { agent }) => {
            hooks::uninstall(&open().await?, agent).await
        }
        Command::Hook(HookCommand::Pre(args)) => hooks::step(ui, Moment::Pre, args).await,
        Command::Hook(HookCommand::Post(args)) => hooks::step(ui, Moment::Post, args).await,
        #[cfg(feature = "mcp")]
        Command::Mcp(args) => crate::mcp::serve(ui, cli.rehash, args).await,
        Command::Strategies => strategies::strategies(&open().await?),
        Command::Doctor => doctor::doctor(&open().await?).await,
        Command::Verify => upkeep::verify(&open().await?).await,
        Command::Gc { dry_run } => upkeep::gc(&open().await?, dry_run).await,
        Command::Completions { shell } => manual::completions(ui, shell),
        Command::Man { directory } => manual::man_pages(ui, &directory),
    }
}

async fn dispatch_short(app: &App<'_>, command: ShortCommand) -> Result {
    let subject = &app.current().await?;
    let (action, writing) = match command {
        ShortCommand::Log(args) => return checkpoint::log(app, subject, args).await,
        ShortCommand::Diff(args) => return diff::diff(app, subject, args).await,
        ShortCommand::Rollback(args) => return rewrite::rollback(app, subject, args).await,
        ShortCommand::Undo(writing) => (Action::Undo, writing),
        ShortCommand::Redo(writing) => (Action::Redo, writing),
        ShortCommand::Revert { checkpoint, writing } => (Action::RevertStep(checkpoint), writing),
    };
    rewrite::perform(app, subject, action, writing).await
}

async fn dispatch_plan(app: &App<'_>, command: PlanCommand) -> Result {
    use PlanCommand as Plan;
    match command {
        Plan::New(args) => new::new(app, args).await,
        Plan::List => plan::list(app).await,
        Plan::Show(Named { plan, .. }) => plan::show(app, &app.named(&plan).await?.info),
        Plan::Path(Named { plan, args }) => plan::path(app, &app.named(&plan).await?, args),
        Plan::Exec(Named { plan, args }) => exec::exec(app, &app.named(&plan).await?, args).await,
        Plan::Sql(Named { plan, args }) => sql::sql(app, &app.named(&plan).await?, args).await,
        Plan::Checkpoint(Named { plan, args }) => {
            checkpoint::checkpoint(app, &app.named(&plan).await?, args).await
        }
        Plan::Log(Named { plan, args }) => {
            checkpoint::log(app, &app.named(&plan).await?, args).await
        }
        Plan::Diff(Named { plan, args }) => diff::diff(app, &app.named(&plan).await?, args).await,
        Plan::Rollback(Named { plan, args }) => {
            rewrite::rollback(app, &app.named(&plan).await?, args).await
        }
        Plan::Revert(Named { plan, args }) => {
            let action = args.checkpoint.map_or(Action::RevertApply, Action::RevertStep);
            rewrite::perform(app, &app.named(&plan).await?, action, args.writing).await
        }
        Plan::Export(Named { plan, args }) => {
            plan::export(app, &app.named(&plan).await?, args).await
        }
        Plan::Fork(Named { plan, args }) => plan::fork(app, &app.named(&plan).await?, args).await,
        Plan::Apply(Named { plan, args }) => {
            rewrite::apply(app, &app.named(&plan).await?, args).await
        }
        Plan::Discard(Named { plan, args }) => {
            rewrite::perform(app, &app.named(&plan).await?, Action::Discard, args).await
        }
        Plan::Purge(Named { plan, .. }) => plan::purge(app, &app.named(&plan).await?).await,
    }
}
