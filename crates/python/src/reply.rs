//! Results and errors, as plain Python values.

use pyo3::prelude::*;
use retake::Error;
use retake_project::replies::{self, EncodedText};
use retake_wire as wire;
use serde::Serialize;

/// What an operation gives back. It holds no descriptor, since a Python thread drops it.
pub(crate) trait Reply: Send + Sync + 'static {
    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>>;
}

impl<T: Serialize + Send + Sync + 'static> Reply for T {
    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, self)?)
    }
}

#[derive(Serialize)]
pub(crate) struct Failure {
    kind: String,
    message: String,
    hint: String,
    resource: Option<String>,
    path: Option<String>,
    path_base64: Option<String>,
    /// The system's number for the cause.
    errno: Option<i32>,
    conflicts: Vec<Conflict>,
}

#[derive(Serialize)]
struct Conflict {
    #[serde(flatten)]
    conflict: wire::Conflict,
    row: Option<String>,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let wire::ErrorDetails { conflicts, hint, kind, message } =
            replies::failure(error, None).error;
        let with_row = |(conflict, whole): (_, &retake::Conflict)| Conflict {
            conflict,
            row: whole.row.clone(),
        };
        let path = error.path().map(EncodedText::new);
        let cause = std::error::Error::source(error);
        Self {
            kind,
            message,
            hint,
            resource: error.resource().map(str::to_owned),
            path_base64: path.as_ref().and_then(|path| path.base64.clone()),
            path: path.map(|path| path.text),
            errno: cause.and_then(|it| it.downcast_ref::<std::io::Error>()?.raw_os_error()),
            conflicts: conflicts.into_iter().zip(error.conflicts()).map(with_row).collect(),
        }
    }
}
