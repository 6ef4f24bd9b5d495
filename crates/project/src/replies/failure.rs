//! Errors.

use retake::{Conflict, Error};
use retake_wire as wire;

use super::encoding::{EncodedText, variant_name};

/// An error, beside what had been done or found by then.
pub fn failure(error: &Error, partial_result: Option<wire::PartialResult>) -> wire::Failure {
    let conflicts: Vec<wire::Conflict> = error.conflicts().iter().map(conflict).collect();
    let details = wire::ErrorDetails {
        conflicts: conflicts.clone(),
        hint: error.hint().to_owned(),
        kind: variant_name(error.kind()),
        message: error.describe(),
    };
    wire::Failure { conflicts, error: details, partial_result }
}

fn conflict(conflict: &Conflict) -> wire::Conflict {
    let path = EncodedText::new(&conflict.path);
    wire::Conflict {
        path: path.text,
        path_base64: path.base64,
        reason: conflict.reason.clone(),
        resource: conflict.resource.clone(),
    }
}
