//! One module for each family of commands, and the dispatch to them.

mod action;
mod bisect;
mod checkpoint;
mod diff;
mod diff_tool;
mod doctor;
mod edit;
mod exec;
mod hook;
mod init;
mod manual;
mod plan;
mod processes;
#[cfg(feature = "remote")]
mod remotes;
mod resolve;
mod revert;
#[cfg(feature = "review")]
mod review;
mod rewrite;
mod run;
mod show;
mod sql;
mod status;
mod strategies;
mod upkeep;
mod whose_work;

use action::Action;
use retake_project::agents::HookPoint;

use crate::{
    app::{App, open_context},
    args::{Cli, Command, HookCommand, Named, PlanCommand, ShortCommand},
    failure::Result,
    output::Ui,
};

pub(crate) async fn dispatch(cli: Cli, ui: &Ui) -> Result {
    // Some commands need no state, and work where there is none, as in a package build.
    let open = async || -> Result<App> {
        Ok(App { ui, context: open_context(ui, cli.rehash).await?, yes: cli.yes })
    };
    match cli.command {
        Command::Init { dry_run } => init::init(&open().await?, dry_run).await,
        #[cfg(feature = "review")]
        Command::Review { plan, args } => {
            let app = open().await?;
            let selected = match plan {
                Some(plan) => app.context.named_plan(&plan).await?,
                None => app.context.current_plan().await?,
            };
            review::review(&app, &selected, args).await
        }
        Command::Run(args) => run::run(&open().await?, args).await,
        Command::Checkpoint(args) => checkpoint::of_project(&open().await?, args).await,
        Command::Short(command) => dispatch_short(&open().await?, command).await,
        Command::Plan(command) => dispatch_plan(&open().await?, command).await,
        Command::Hook(HookCommand::Install { agent, require }) => {
            hook::install(&open().await?, agent.into(), require).await
        }
        Command::Hook(HookCommand::Uninstall { agent }) => {
            hook::uninstall(&open().await?, agent.into()).await
        }
        Command::Hook(HookCommand::Pre(args)) => hook::step(ui, HookPoint::Pre, args).await,
        Command::Hook(HookCommand::Post(args)) => hook::step(ui, HookPoint::Post, args).await,
        #[cfg(feature = "mcp")]
        Command::Mcp(args) => crate::mcp::serve(ui, cli.rehash, args).await,
        Command::Strategies => strategies::strategies(&open().await?),
        Command::Doctor => doctor::doctor(&open().await?).await,
        Command::Verify => upkeep::verify(&open().await?).await,
        Command::Repair(args) => upkeep::repair(ui, args).await,
        #[cfg(feature = "remote")]
        Command::Remote(command) => remotes::dispatch(&open().await?, command).await,
        Command::Gc { dry_run } => upkeep::gc(&open().await?, dry_run).await,
        Command::Completions { shell } => manual::completions(ui, shell),
        Command::Man { directory } => manual::man_pages(ui, &directory),
    }
}

async fn dispatch_short(app: &App<'_>, command: ShortCommand) -> Result {
    let current = &app.context.current_plan().await?;
    match command {
        ShortCommand::Status => status::status(app, current).await,
        ShortCommand::Show { checkpoint, args } => {
            show::show(app, current, &checkpoint, args).await
        }
        ShortCommand::Cat(args) => show::cat(app, current, args).await,
        ShortCommand::Bisect(args) => bisect::bisect(app, current, args).await,
        ShortCommand::Log(args) => checkpoint::log(app, current, args).await,
        ShortCommand::Diff(args) => diff::diff(app, current, args).await,
        ShortCommand::Rollback(args) => rewrite::rollback(app, current, args).await,
        ShortCommand::Undo(args) => revert::undo(app, current, args).await,
        ShortCommand::Redo(flags) => rewrite::perform(app, current, Action::Redo, flags).await,
        ShortCommand::Revert { checkpoint, options } => {
            revert::revert(app, current, &checkpoint, options).await
        }
    }
}

async fn dispatch_plan(app: &App<'_>, command: PlanCommand) -> Result {
    use PlanCommand as Plan;
    let named = async |plan: String| app.context.named_plan(&plan).await;
    match command {
        Plan::New(args) => plan::new(app, args).await,
        Plan::List => plan::list(app).await,
        Plan::Show(Named { plan, args }) => match args.checkpoint {
            Some(checkpoint) => show::show(app, &named(plan).await?, &checkpoint, args.args).await,
            None => plan::show(app, &named(plan).await?.info),
        },
        Plan::Status(Named { plan, .. }) => status::status(app, &named(plan).await?).await,
        Plan::Cat(Named { plan, args }) => show::cat(app, &named(plan).await?, args).await,
        Plan::Bisect(Named { plan, args }) => bisect::bisect(app, &named(plan).await?, args).await,
        #[cfg(feature = "review")]
        Plan::Review(Named { plan, args }) => review::review(app, &named(plan).await?, args).await,
        Plan::Undo(Named { plan, args }) => revert::undo(app, &named(plan).await?, args).await,
        Plan::Redo(Named { plan, args }) => {
            rewrite::perform(app, &named(plan).await?, Action::Redo, args).await
        }
        Plan::Path(Named { plan, args }) => plan::path(app, &named(plan).await?, args),
        Plan::Exec(Named { plan, args }) => exec::exec(app, &named(plan).await?, args).await,
        Plan::Ps(Named { plan, .. }) => processes::ps(app, &named(plan).await?).await,
        Plan::Kill(Named { plan, .. }) => processes::kill(app, &named(plan).await?).await,
        Plan::Ports(Named { plan, .. }) => processes::ports(app, &named(plan).await?).await,
        Plan::Sql(Named { plan, args }) => sql::sql(app, &named(plan).await?, args).await,
        Plan::Checkpoint(Named { plan, args }) => {
            checkpoint::checkpoint(app, &named(plan).await?, args).await
        }
        Plan::Log(Named { plan, args }) => checkpoint::log(app, &named(plan).await?, args).await,
        Plan::Diff(Named { plan, args }) => diff::diff(app, &named(plan).await?, args).await,
        Plan::Rollback(Named { plan, args }) => {
            rewrite::rollback(app, &named(plan).await?, args).await
        }
        Plan::Revert(Named { plan, args }) => match args.checkpoint {
            Some(checkpoint) => {
                revert::revert(app, &named(plan).await?, &checkpoint, args.options).await
            }
            None => {
                rewrite::perform(app, &named(plan).await?, Action::RevertApply, args.options.flags)
                    .await
            }
        },
        Plan::Export(Named { plan, args }) => plan::export(app, &named(plan).await?, args).await,
        Plan::Fork(Named { plan, args }) => plan::fork(app, &named(plan).await?, args).await,
        Plan::Apply(Named { plan, args }) => rewrite::apply(app, &named(plan).await?, args).await,
        Plan::Update(Named { plan, args }) => rewrite::update(app, &named(plan).await?, args).await,
        Plan::Resolve(Named { plan, args }) => {
            resolve::resolve(app, &named(plan).await?, args).await
        }
        #[cfg(feature = "remote")]
        Plan::Push(Named { plan, args }) => remotes::push(app, &named(plan).await?, args).await,
        #[cfg(feature = "remote")]
        Plan::Pull(Named { plan, args }) => remotes::pull(app, &plan, args).await,
        Plan::Discard(args) => rewrite::discard(app, args).await,
        Plan::Purge(Named { plan, .. }) => plan::purge(app, &named(plan).await?).await,
    }
}
