//! The plan verbs that change no sandbox: new, list, show, path, export, fork and purge.

use std::{
    io::{self, IsTerminal, Write},
    os::unix::ffi::OsStrExt,
    process::ExitCode,
};

use retake::{Error, ErrorKind, ForkOptions, PlanInfo, PlanStatus, SandboxInfo, SandboxStrategy};
use retake_project::{SelectedPlan, invalid_input, replies};
use retake_sandbox_core::text;
use retake_wire as wire;

use crate::{
    app::App,
    args::{Export, Fork, New, PathOf},
    failure::Result,
    output::{plan, plan_list, style},
};

pub(super) async fn new(app: &App<'_>, args: New) -> Result {
    let request = app.context.plan_request(args.into()).await?;
    let plan = app.context.factory.create_plan(request).await?;
    show(app, &plan.info().await?)
}

pub(super) async fn list(app: &App<'_>) -> Result {
    let plans = app.context.factory.plans().await?;
    // Damage to the store must not hide which plans there are.
    let measured = async {
        let saved = app.context.factory.sizes().await?;
        Ok(replies::PlanSizes { saved, sandboxes: app.context.factory.sandbox_sizes().await? })
    };
    let sizes = measured.await.unwrap_or_else(|error: Error| {
        app.ui.note(&format!("The sizes are not known: {}.", error.describe()));
        replies::PlanSizes::default()
    });
    app.ui.result(&replies::plan_list(&plans, &sizes), || plan_list::list(&plans, &sizes))
}

pub(super) fn show(app: &App<'_>, info: &PlanInfo) -> Result {
    app.ui.result(&replies::plan(info), || plan::details(info))
}

pub(super) fn path(app: &App<'_>, info: &PlanInfo, args: PathOf) -> Result {
    require_active(info)?;
    let sandbox = find_sandbox(info, args.resource.as_deref())?;
    require_reachable(info, sandbox)?;
    let location = sandbox.location_with_secret();
    if app.ui.json || io::stdout().is_terminal() {
        return app.ui.result(&replies::sandbox_path(info, sandbox), || location.to_string());
    }
    // A script needs the exact bytes, with nothing escaped.
    let mut out = app.ui.raw_stdout();
    out.write_all(location.as_os_str().as_bytes())?;
    out.write_all(b"\n")?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn require_active(PlanInfo { id, status, .. }: &PlanInfo) -> retake::Result<()> {
    if *status == PlanStatus::Active {
        return Ok(());
    }
    let kind = if status.is_open() { ErrorKind::SandboxLost } else { ErrorKind::Closed };
    let message = format!("plan {id} is {status}, so it has no sandbox to work in");
    Err(Error::new(kind, message).with_hint(format!(
        "`retake plan fork {id}` makes a new one, and `retake plan export` writes a checkpoint out."
    )))
}

/// The sandbox of the resource called `name`, which may be left out if there is only one.
fn find_sandbox<'a>(info: &'a PlanInfo, name: Option<&str>) -> retake::Result<&'a SandboxInfo> {
    let names: Vec<&str> =
        info.sandboxes.iter().map(|sandbox| sandbox.resource.name.as_str()).collect();
    let Some(name) = name else {
        return match info.named_sandboxes() {
            [only] => Ok(only),
            _ => Err(invalid_input(
                "the plan has several resources, so one must be named",
                text::choices("", &names),
            )),
        };
    };
    info.sandboxes.iter().find(|sandbox| sandbox.resource.name == name).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("the plan has no resource `{name}`"))
            .with_hint(text::choices(name, &names))
    })
}

fn require_reachable(info: &PlanInfo, sandbox: &SandboxInfo) -> retake::Result<()> {
    let id = &info.id;
    let strategy = &sandbox.strategy;
    if *strategy == SandboxStrategy::TransactionRollback {
        let message = "a transaction has no location: a connection to the original would bypass it";
        let hint = format!("Work in it with `retake plan sql {id} SQL`.");
        return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
    }
    if !sandbox.reachable {
        let message = format!("the path of this {strategy} sandbox is not visible outside `exec`");
        let hint = format!("Work in it with `retake plan exec {id} -- CMD`, such as a shell.");
        return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
    }
    Ok(())
}

pub(super) async fn export(app: &App<'_>, selected: &SelectedPlan, args: Export) -> Result {
    let directory = app.context.cwd.join(&args.directory);
    selected.plan.export(&args.checkpoint, &directory).await?;
    let id = selected.plan.checkpoints().get(&args.checkpoint).await?.id;
    app.ui.result(&replies::exported(&selected.info, &id, &directory), || {
        format!("Wrote checkpoint {} to {}", style::id(&id), text::path(&args.directory))
    })
}

pub(super) async fn fork(app: &App<'_>, selected: &SelectedPlan, args: Fork) -> Result {
    let mut options = ForkOptions::default();
    options.checkpoint = args.checkpoint;
    options.name = args.name;
    let fork = selected.plan.fork(options).await?;
    show(app, &fork.info().await?)
}

pub(super) async fn purge(app: &App<'_>, selected: &SelectedPlan) -> Result {
    let info = &selected.info;
    let title = plan::title(info);
    if !app.yes {
        let count = selected.plan.checkpoints().list(&[]).await?.len();
        let work =
            if info.status.is_open() && !info.in_place { ", its unapplied work" } else { "" };
        let question = format!("Remove plan {title}{work} and its {count} checkpoints for good?");
        app.require_yes("purging a plan", &question)?;
    }
    selected.plan.purge().await?;
    let reply = wire::Purged { plan_id: info.id.to_string(), purged: true };
    app.ui.result(&reply, || format!("Purged plan {title}."))
}
