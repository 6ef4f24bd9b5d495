//! Errors.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    change::Finished,
    remote::RemoteVerification,
    upkeep::{Repaired, Verification},
};

/// The reply of any command or tool that fails.
// It is written through `SortedKeys`, which puts `error` among the keys of the partial result.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    /// The same as `error.conflicts`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    pub error: ErrorDetails,
    #[serde(flatten)]
    pub partial_result: Option<PartialResult>,
}

#[derive(Serialize, JsonSchema)]
pub struct ErrorDetails {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    /// What to do next.
    pub hint: String,
    /// A word for programs to match on, such as `not_found` or `conflict`.
    pub kind: String,
    /// What went wrong, with its causes.
    pub message: String,
}

/// Something that both sides changed.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Conflict {
    /// A file or a table.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_base64: Option<String>,
    pub reason: String,
    pub resource: String,
}

// What a command had done or found by the time that it failed.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum PartialResult {
    /// `run` made a plan and started its command, but could not save what that did.
    Started { plan_id: String },
    /// The command of `run` ended, but its plan could not be applied or discarded.
    Finished(Finished),
    /// `verify` found damage.
    Verified(Verification),
    /// `remote verify` found damage.
    VerifiedRemote(RemoteVerification),
    /// `repair` could not mend everything.
    Repaired(Repaired),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sorted_keys::SortedKeys;

    fn written(partial_result: Option<PartialResult>) -> String {
        let error = ErrorDetails {
            conflicts: Vec::new(),
            hint: "H".to_owned(),
            kind: "io".to_owned(),
            message: "M".to_owned(),
        };
        let failure = Failure { conflicts: Vec::new(), error, partial_result };
        serde_json::to_string(&SortedKeys(failure)).unwrap()
    }

    #[test]
    fn a_plain_failure_has_only_the_error() {
        assert_eq!(written(None), r#"{"error":{"hint":"H","kind":"io","message":"M"}}"#);
    }

    #[test]
    fn a_partial_result_stands_beside_the_error() {
        let verification = Verification {
            checkpoints: 1,
            damage: vec![],
            leftover_bytes: 2,
            objects: 3,
            ok: false,
        };
        assert_eq!(
            written(Some(PartialResult::Verified(verification))),
            concat!(
                r#"{"checkpoints":1,"damage":[],"error":{"hint":"H","kind":"io","message":"M"},"#,
                r#""leftover_bytes":2,"objects":3,"ok":false}"#
            )
        );
    }
}
