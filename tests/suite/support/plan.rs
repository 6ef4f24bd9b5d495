//! Working with a world's plan, which is called `p`.

use serde_json::Value;

use super::{Output, World, changes, text};

impl World {
    /// `retake plan VERB p ARGUMENTS`, with JSON output and no questions. It may fail.
    pub(crate) fn attempt(&self, verb: &str, arguments: &str) -> Output {
        self.run(&format!("retake plan {verb} p --json --yes {arguments}"))
    }

    /// `retake plan VERB p ARGUMENTS`, which must succeed.
    #[track_caller]
    pub(crate) fn plan(&self, verb: &str, arguments: &str) -> Value {
        self.attempt(verb, arguments).exits(0).json()
    }

    /// Makes a checkpoint, and returns its id.
    #[track_caller]
    pub(crate) fn checkpoint(&self) -> String {
        text(&self.plan("checkpoint", "")["id"])
    }

    /// The changes since the base, such as `added a/b`.
    #[track_caller]
    pub(crate) fn diff(&self) -> Vec<String> {
        changes(&self.plan("diff", ""))
    }
}
