//! What is generated from the definition of the command line.

use schemars::JsonSchema;
use serde::Serialize;

/// The reply of `--help` and `--version`.
#[derive(Serialize, JsonSchema)]
pub struct Help {
    pub text: String,
}

/// The reply of `completions`.
#[derive(Serialize, JsonSchema)]
pub struct Completions {
    pub script: String,
}

/// The reply of `man`.
#[derive(Serialize, JsonSchema)]
pub struct ManPages {
    /// Where the pages were written.
    pub directory: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory_base64: Option<String>,
}
