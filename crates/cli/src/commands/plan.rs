//! The plan verbs that change no sandbox: new, list, show, path, export, fork and purge.

use std::{
    io::{self, IsTerminal, Write},
    os::unix::ffi::OsStrExt,
    process::ExitCode,
};

use retake::{Error, ForkOptions, PlanInfo};
use retake_project::{SelectedPlan, replies};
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

pub(super) fn path(app: &App<'_>, selected: &SelectedPlan, args: PathOf) -> Result {
    let info = &selected.info;
    let sandbox = selected.sandbox_to_work_in(args.resource.as_deref())?;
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
