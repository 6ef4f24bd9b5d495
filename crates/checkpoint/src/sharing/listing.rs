//! The plans on a remote, and finding one by what the user calls it.

use std::time::SystemTime;

use retake_remote::{Access, Listed, Version, is_id};
use retake_sandbox_core::{Error, ErrorKind, Result, text};
use serde::Deserialize;

use super::{
    history::{Summary, is_showable},
    remote::{OpenRemote, Remote},
};
use crate::{catalog::Stage, context::Context};

/// A plan on a remote. All of it is as the remote has it, so escape its text before showing that.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RemotePlan {
    /// Its id in the store that pushed it.
    pub id: String,
    /// The id of this push. A plan has several versions only if copies of its store have pushed it.
    pub version: String,
    /// Its name.
    pub name: Option<String>,
    /// The id of the plan that it, or the plan that it is a fork of, was pulled from.
    pub pulled_from: Option<String>,
    /// The name of the machine that pushed it.
    pub host: String,
    /// When that was. Absent if its manifest cannot be read, and then only the ids are known.
    pub pushed_at: Option<SystemTime>,
    /// How many checkpoints it has.
    pub checkpoints: u64,
    /// The names of its resources.
    pub resources: Vec<String>,
    /// The versions that it goes on from.
    continues: Vec<String>,
}

impl RemotePlan {
    fn of(Listed { version, manifest, .. }: Listed) -> Self {
        let mut plan = Self {
            id: version.plan,
            version: version.id,
            name: None,
            pulled_from: None,
            host: String::new(),
            pushed_at: None,
            checkpoints: 0,
            resources: Vec::new(),
            continues: Vec::new(),
        };
        let summary = manifest.and_then(|manifest| Summary::deserialize(manifest.summary).ok());
        if let Some(summary) = summary.filter(|summary| is_showable(summary.pushed_at)) {
            plan.name = summary.name;
            plan.pulled_from = summary.ancestors.last().map(|it| it.plan.to_string());
            plan.host = summary.host;
            plan.pushed_at = Some(summary.pushed_at);
            plan.checkpoints = summary.checkpoints;
            plan.resources = summary.resources;
            plan.continues = summary.ancestors.into_iter().map(|it| it.version).collect();
        }
        plan
    }

    pub(super) fn manifest(&self) -> Version {
        Version { plan: self.id.clone(), id: self.version.clone() }
    }
}

pub(crate) async fn list(context: &Context, remote: &Remote) -> Result<Vec<RemotePlan>> {
    remote.open(context, Access::Existing).await?.plans(None).await
}

impl OpenRemote {
    /// The versions of one plan or of all, the one that was pushed first coming first.
    pub(super) async fn plans(&self, id: Option<String>) -> Result<Vec<RemotePlan>> {
        let listed = self.run(move |remote| remote.manifests(id.as_deref())).await?;
        let current = listed.into_iter().filter(|one| !one.is_replaced);
        let mut plans: Vec<RemotePlan> = current.map(RemotePlan::of).collect();
        plans.sort_by_key(|plan| plan.pushed_at);
        Ok(plans)
    }

    /// All the versions that `text` may mean. It is an error if there is none.
    pub(super) async fn matching(&self, remote: &Remote, text: &str) -> Result<Vec<RemotePlan>> {
        if is_id(text) {
            // Hundreds of workers must not each read every other's manifest.
            let versions = self.plans(Some(text.to_owned())).await?;
            if !versions.is_empty() {
                return Ok(versions);
            }
        }
        let mut plans = self.plans(None).await?;
        let is_named =
            |plan: &RemotePlan| plan.name.as_deref() == Some(text) || plan.version == text;
        if plans.iter().any(is_named) {
            plans.retain(is_named);
        } else {
            plans.retain(|plan| !text.is_empty() && plan.id.starts_with(text));
        }
        if plans.is_empty() {
            let message = format!("{remote} has no plan `{}`", text::escape(text));
            let shown = text::shell_word(remote.to_string());
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_hint(format!("`retake remote list {shown}` shows its plans.")));
        }
        Ok(plans)
    }

    /// The one version that `text` means for a pull.
    ///
    /// A pulled plan keeps its name, so a name means the plan that has gone furthest. This store's
    /// own plans come last, since it has those.
    pub(super) async fn find(
        &self,
        context: &Context,
        remote: &Remote,
        text: &str,
    ) -> Result<RemotePlan> {
        let mut plans = self.matching(remote, text).await?;
        if plans.iter().all(|plan| plan.name.as_deref() == Some(text)) {
            let continued: Vec<String> = plans.iter().flat_map(|it| it.continues.clone()).collect();
            let own = context.catalog.plans(Stage::Created).await?;
            keep_if_any(&mut plans, |plan| !continued.contains(&plan.version));
            keep_if_any(&mut plans, |plan| own.iter().all(|own| own.id.as_str() != plan.id));
        }
        match <[RemotePlan; 1]>::try_from(plans) {
            Ok([plan]) => Ok(plan),
            Err(plans) => Err(ambiguous(remote, text, &plans)),
        }
    }
}

fn keep_if_any(plans: &mut Vec<RemotePlan>, is_preferred: impl Fn(&RemotePlan) -> bool) {
    if plans.iter().any(&is_preferred) {
        plans.retain(is_preferred);
    }
}

pub(super) fn ambiguous(remote: &Remote, text: &str, plans: &[RemotePlan]) -> Error {
    let choice = |plan: &RemotePlan| {
        let has_twin = plans.iter().filter(|other| other.id == plan.id).count() > 1;
        let id = if has_twin { &plan.version } else { &plan.id };
        format!("{id} (from {})", text::escape(&plan.host))
    };
    let choices: Vec<String> = plans.iter().map(choice).collect();
    Error::new(
        ErrorKind::Ambiguous,
        format!("`{}` fits several plans on {remote}", text::escape(text)),
    )
    .with_hint(format!("Name one of them: {}.", choices.join(", ")))
}
