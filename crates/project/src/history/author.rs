//! Whose work a checkpoint holds.

use retake::{ChangeCounts, Checkpoint, Side, Trigger};

use crate::metadata::step as key;

/// Who has made the changes that lead to a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The user, or a program that was running while no step was.
    User,
    /// A coding agent, in one of its steps.
    Agent,
    /// A command that retake ran, or that called the hook itself.
    Command,
}

impl Author {
    /// `None` if it holds no work: it is the base, marks a prompt, or is of the originals.
    pub fn of(checkpoint: &Checkpoint) -> Option<Self> {
        if checkpoint.parent_id.is_none() || checkpoint.side == Side::Original {
            return None;
        }
        match hook_value(checkpoint, key::ROLE) {
            Some(key::AGENT_ROLE) => Some(Self::Agent),
            _ if checkpoint.command.is_some() => Some(Self::Command),
            Some(key::PROMPT_ROLE) => None,
            Some(key::COMMAND_ROLE) => Some(Self::Command),
            Some(_) => Some(Self::User),
            // The first release kept no role. Its label tells which side of a step it is on.
            None => {
                let is_after =
                    checkpoint.label.as_ref().is_some_and(|it| !it.starts_with("before "));
                let is_step = is_after && hook_value(checkpoint, "hook_event_name").is_some();
                Some(if is_step { Self::Agent } else { Self::User })
            }
        }
    }

    /// The word for it in JSON.
    pub fn word(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Agent => "agent",
            Self::Command => "command",
        }
    }
}

/// What the hook, or a program that records its turns, has kept under `key`. Other checkpoints have
/// the user's own metadata.
pub(super) fn hook_value<'a>(checkpoint: &'a Checkpoint, key: &str) -> Option<&'a str> {
    let metadata = &checkpoint.metadata;
    let is_ours = checkpoint.trigger == Trigger::Automatic || metadata.contains_key(key::ROLE);
    metadata.get(key).filter(|_| is_ours).map(String::as_str)
}

pub(super) fn is_prompt(checkpoint: &Checkpoint) -> bool {
    hook_value(checkpoint, key::ROLE) == Some(key::PROMPT_ROLE)
}

/// Whether it is known to list no change.
pub(super) fn is_empty(checkpoint: &Checkpoint) -> bool {
    checkpoint.counts == Some(ChangeCounts::default())
}
