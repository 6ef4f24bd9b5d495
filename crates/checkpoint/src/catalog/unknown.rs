//! Plans that this build cannot read, such as those of a type that a later release has added.
//! They are listed and never written, and their content is kept.

use std::time::SystemTime;

use retake_sandbox_core::{
    ContentId, Error, ErrorKind, PlanId, ResourceType, Result, SandboxStrategy,
};
use serde::Deserialize;
use serde_json::Value;

use super::connection::{Catalog, json_error};

#[derive(Debug)]
pub(crate) struct UnknownPlan {
    pub(crate) id: PlanId,
    pub(crate) name: Option<String>,
    /// What this build does not know, as a phrase.
    pub(crate) reason: String,
    /// Null if it is not even JSON.
    record: Value,
}

impl UnknownPlan {
    pub(super) fn new(
        id: String,
        name: Option<String>,
        record: &str,
        cause: &serde_json::Error,
    ) -> rusqlite::Result<Self> {
        let record: Value = serde_json::from_str(record).unwrap_or_default();
        let reason = unknown_name(&record)
            .unwrap_or_else(|| format!("this build cannot read its record ({cause})"));
        let id = PlanId::deserialize(Value::String(id)).map_err(json_error)?;
        Ok(Self { id, name, reason, record })
    }

    /// One of its fields, if that has the form which this build knows.
    pub(crate) fn field<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        T::deserialize(&self.record[name]).ok()
    }

    pub(crate) fn created_at(&self) -> SystemTime {
        self.field("created_at").unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub(super) fn refusal(&self) -> Error {
        let kind = if self.record.is_null() { ErrorKind::Damaged } else { ErrorKind::Unsupported };
        Error::new(kind, format!("plan {} is left alone: {}", self.id, self.reason))
            .with_hint("Use the version of retake that made it. Its content is kept meanwhile.")
    }
}

fn unknown_name(record: &Value) -> Option<String> {
    for sandbox in record["sandboxes"].as_array()? {
        let resource_type = sandbox["record"]["resource"]["resource_type"].as_str()?;
        if resource_type.parse::<ResourceType>().is_err() {
            return Some(format!("its resource type `{resource_type}` is unknown to this build"));
        }
        let strategy = sandbox["record"]["strategy"].as_str()?;
        if strategy.parse::<SandboxStrategy>().is_err() {
            return Some(format!("its strategy `{strategy}` is unknown to this build"));
        }
    }
    None
}

impl Catalog {
    /// The snapshots that the plan's records name. Every saved state lists its own under `content`.
    pub(crate) async fn content_of(&self, plan: &UnknownPlan) -> Result<Vec<ContentId>> {
        if plan.record.is_null() {
            return Err(plan.refusal());
        }
        let sql = "SELECT record FROM checkpoints WHERE plan_id = ?";
        let checkpoints: Vec<Value> = self.select(sql, &[plan.id.as_str()]).await?;
        let mut pending: Vec<&Value> = checkpoints.iter().chain([&plan.record]).collect();
        let mut content = Vec::new();
        while let Some(value) = pending.pop() {
            if let Ok(ids) = Vec::<ContentId>::deserialize(&value["content"]) {
                content.extend(ids);
            }
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values()),
                _ => {}
            }
        }
        Ok(content)
    }
}
