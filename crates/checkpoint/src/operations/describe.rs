//! Describing plans for the caller.

use std::sync::Arc;

use retake_sandbox_core::{PlanStatus, Result};

use crate::{
    catalog::{PlanRecord, Stage},
    context::Context,
    home::secrets,
    info::PlanInfo,
    session::Session,
};

/// Describes a plan. With `check_sandboxes`, it finds out whether they are still there.
pub(crate) async fn describe(
    context: &Arc<Context>,
    mut plan: PlanRecord,
    check_sandboxes: bool,
) -> Result<PlanInfo> {
    secrets::load(context.home(), &mut plan).await?;
    let mut status = plan.status.unwrap_or(PlanStatus::Errored);
    let mut is_displaced = false;
    if check_sandboxes {
        let looked = async {
            let session = Session::read(context, plan.clone()).await?;
            is_displaced = session.is_displaced().await?;
            session.status().await
        };
        match looked.await {
            Ok(found) => status = found,
            // Its server may be down, or its backend another program's. That loses nothing.
            Err(error) => context.notice(&format!(
                "The sandboxes of plan {} cannot be checked: {}.",
                plan.id,
                error.describe()
            )),
        }
    }
    let saved = match &plan.head {
        Some(head) => context.catalog.checkpoint(head).await?.sandboxes,
        None => Vec::new(),
    };
    Ok(PlanInfo { is_displaced, ..context.info(plan, status, &saved) })
}

/// Describes the plans at `stage`, oldest first. The sandboxes are checked only if all are listed.
pub(crate) async fn describe_all(context: &Arc<Context>, stage: Stage) -> Result<Vec<PlanInfo>> {
    let mut plans = Vec::new();
    for row in context.catalog.rows(stage).await? {
        let plan = match row {
            Ok(plan) => plan,
            Err(unknown) => {
                plans.push(PlanInfo::of_unknown(unknown));
                continue;
            }
        };
        let id = plan.id.clone();
        match describe(context, plan, matches!(stage, Stage::Created)).await {
            Ok(info) => plans.push(info),
            // It was purged a moment ago.
            Err(_) if context.catalog.find_plan(&id).await?.is_none() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(plans)
}
