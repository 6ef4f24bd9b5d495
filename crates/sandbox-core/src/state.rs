//! The saved state of one resource.

use serde::{Deserialize, Serialize};

use crate::ContentId;

/// One state of one resource, immutable once saved.
///
/// It lists everything that it holds, so that storage can be collected without asking
/// the backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedState {
    /// The snapshots that it holds in retake's own store. A downstream backend has none.
    pub content: Vec<ContentId>,
    /// Anything else that the backend needs.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub data: serde_json::Value,
    /// What was there and is not in the state, described for people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_covered: Vec<String>,
}
