//! What a sandbox's record says of its engine and its original.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::stored_as_array::stored_as_array;

/// The `data` of a record. Fields may be added, with a default, but not changed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The id of the engine, since another may have things of the same names.
    pub(crate) engine: String,
    /// Its address when the plan was made. A record of retake 0.1 has none. The code that confines
    /// a command reads this field too.
    #[serde(default)]
    pub(crate) engine_host: Option<String>,
    /// The name of the container or volume.
    pub(crate) original: String,
    pub(crate) redirects: Vec<Redirect>,
    /// The user, working directory and variables of commands, if a dev container sets them.
    pub(crate) user: Option<String>,
    pub(crate) directory: Option<String>,
    pub(crate) variables: Vec<String>,
    /// Set in the record of a part of a stack, which is never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<PartSetup>,
}

/// What sets a container or a volume apart when it is part of a stack. The stack pauses, stops and
/// starts it, and tells the user what happens.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PartSetup {
    /// The compose project.
    pub(crate) project: String,
    /// The stack's own name on the engine.
    pub(crate) stack: String,
    /// The volumes that are parts of their own, each with the name of its clone.
    pub(crate) shared_volumes: BTreeMap<String, String>,
    /// Those of them that the engine must not fill from an image.
    pub(crate) empty_volumes: Vec<String>,
    /// The names of the stack's containers, by the ids that they have or had.
    pub(crate) names_by_id: BTreeMap<String, String>,
}

/// A bind mount whose source lies in a directory of the plan.
#[derive(Clone)]
pub(crate) struct Redirect {
    /// The source as the original container has it.
    pub(crate) source: String,
    /// The same path in that directory's sandbox.
    pub(crate) in_sandbox: String,
}

stored_as_array!(Redirect { source, in_sandbox });
