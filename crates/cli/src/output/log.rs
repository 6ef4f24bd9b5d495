//! The tree of checkpoints, oldest first.

use std::collections::{HashMap, HashSet};

use retake::{Checkpoint, CheckpointId, Side, Trigger};
use retake_sandbox_core::text;

use super::{local_time, quoted, style, summary};

/// The longest command that is shown whole, in characters.
const COMMAND_WIDTH: usize = 60;

/// Draws the line that leads to `head` straight down, and what was rolled back beside it.
pub(crate) fn tree(checkpoints: &[Checkpoint], head: Option<&CheckpointId>) -> String {
    let by_id: HashMap<_, _> =
        checkpoints.iter().map(|checkpoint| (&checkpoint.id, checkpoint)).collect();
    let trunk: HashSet<_> =
        std::iter::successors(head, |id| by_id.get(id)?.parent_id.as_ref()).collect();
    let mut children: HashMap<_, Vec<&Checkpoint>> = HashMap::new();
    for checkpoint in checkpoints {
        children.entry(checkpoint.parent_id.as_ref()).or_default().push(checkpoint);
    }

    // Each job is a checkpoint, what goes before it, and what goes before those under it.
    let roots = children.remove(&None).unwrap_or_default();
    let mut jobs: Vec<_> =
        roots.into_iter().map(|root| (root, String::new(), String::new())).collect();
    let mut lines = Vec::new();
    while let Some((checkpoint, lead, indent)) = jobs.pop() {
        lines.push(format!("{lead}{}", line(checkpoint, head)));
        let mut branches = children.remove(&Some(&checkpoint.id)).unwrap_or_default();
        let straight = branches.iter().position(|child| trunk.contains(&child.id));
        let straight =
            straight.or_else(|| branches.iter().rposition(|child| child.side == Side::Sandbox));
        let straight = straight.map(|index| branches.remove(index));
        jobs.extend(straight.map(|child| (child, indent.clone(), indent.clone())));
        for (index, branch) in branches.into_iter().rev().enumerate() {
            let (fork, rail) = if index == 0 && straight.is_none() {
                ("└─", "  ")
            } else {
                ("├─", "│ ")
            };
            jobs.push((branch, format!("{indent}{fork}"), format!("{indent}{rail}")));
        }
    }
    lines.join("\n")
}

pub(crate) fn line(checkpoint: &Checkpoint, head: Option<&CheckpointId>) -> String {
    let is_head = head == Some(&checkpoint.id);
    let counts = checkpoint
        .counts
        .map(|counts| format!(" {}", style::faint(format!("({})", summary::counts(counts)))));
    let counts =
        counts.or(checkpoint.follows_gap.then(|| style::faint(" (earlier steps were dropped)")));
    format!(
        "{} {}  {}  {}{}{}",
        if is_head { "●" } else { "○" },
        style::id(&checkpoint.id),
        style::faint(local_time(checkpoint.created_at)),
        title(checkpoint),
        counts.unwrap_or_default(),
        if is_head { style::hint(" <- current") } else { String::new() },
    )
}

fn title(checkpoint: &Checkpoint) -> String {
    match (&checkpoint.label, &checkpoint.command) {
        (Some(label), _) if checkpoint.trigger == Trigger::Base => {
            format!("base: {}", style::strong(text::escape(label)))
        }
        (Some(label), _) => style::strong(text::escape(label)),
        (None, Some(words)) => {
            let mut command =
                words.iter().map(|word| text::escape(quoted(word))).collect::<Vec<_>>().join(" ");
            if let Some((cut, _)) = command.char_indices().nth(COMMAND_WIDTH) {
                command.replace_range(cut.., "…");
            }
            let failure = checkpoint.exit_code.filter(|code| *code != 0);
            format!(
                "$ {command}{}",
                failure.map(|code| style::error(format!(" [exit {code}]"))).unwrap_or_default()
            )
        }
        (None, None) if checkpoint.side == Side::Original => {
            format!("the original, {}", checkpoint.trigger)
        }
        (None, None) => checkpoint.trigger.to_string(),
    }
}
