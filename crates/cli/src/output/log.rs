//! The tree of checkpoints, oldest first.

use std::collections::{HashMap, HashSet};

use retake::{Checkpoint, CheckpointId, Side, Trigger};
use retake_project::shell;
use retake_sandbox_core::text;

use super::{format::local_time, style, summary};

/// The longest command that is shown whole, in characters.
const COMMAND_WIDTH: usize = 60;

/// A checkpoint that is still to be drawn, with the lines of the tree that go on its left.
struct Node<'a> {
    checkpoint: &'a Checkpoint,
    /// What goes before its own line.
    prefix: String,
    /// What goes before the lines of its descendants.
    indent: String,
}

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

    let mut stack = Vec::new();
    for checkpoint in children.remove(&None).unwrap_or_default() {
        stack.push(Node { checkpoint, prefix: String::new(), indent: String::new() });
    }
    let mut lines = Vec::new();
    while let Some(Node { checkpoint, prefix, indent }) = stack.pop() {
        lines.push(format!("{prefix}{}", line(checkpoint, head)));
        let mut branches = children.remove(&Some(&checkpoint.id)).unwrap_or_default();
        // The child that goes straight down is pushed first, so that it is drawn last.
        let straight = take_straight_child(&mut branches, &trunk);
        if let Some(checkpoint) = straight {
            stack.push(Node { checkpoint, prefix: indent.clone(), indent: indent.clone() });
        }
        for (index, checkpoint) in branches.into_iter().rev().enumerate() {
            let is_drawn_last = index == 0 && straight.is_none();
            let fork = if is_drawn_last { "└─" } else { "├─" };
            let rail = if is_drawn_last { "  " } else { "│ " };
            stack.push(Node {
                checkpoint,
                prefix: format!("{indent}{fork}"),
                indent: format!("{indent}{rail}"),
            });
        }
    }
    lines.join("\n")
}

/// Takes out the child that leads to the head, or else the newest one that is of the sandbox.
fn take_straight_child<'a>(
    children: &mut Vec<&'a Checkpoint>,
    trunk: &HashSet<&CheckpointId>,
) -> Option<&'a Checkpoint> {
    let index = children
        .iter()
        .position(|child| trunk.contains(&child.id))
        .or_else(|| children.iter().rposition(|child| child.side == Side::Sandbox))?;
    Some(children.remove(index))
}

pub(crate) fn line(checkpoint: &Checkpoint, head: Option<&CheckpointId>) -> String {
    let is_head = head == Some(&checkpoint.id);
    let counts = match checkpoint.counts {
        Some(counts) => format!(" {}", style::faint(format!("({})", summary::counts(counts)))),
        None if checkpoint.follows_gap => style::faint(" (earlier steps were dropped)"),
        None => String::new(),
    };
    format!(
        "{} {}  {}  {}{counts}{}",
        if is_head { "●" } else { "○" },
        style::id(&checkpoint.id),
        style::faint(local_time(checkpoint.created_at)),
        title(checkpoint),
        if is_head { style::hint(" <- current") } else { String::new() },
    )
}

fn title(checkpoint: &Checkpoint) -> String {
    match (&checkpoint.label, &checkpoint.command) {
        (Some(label), _) if checkpoint.trigger == Trigger::Base => {
            format!("base: {}", style::strong(text::escape(label)))
        }
        (Some(label), _) => style::strong(text::escape(label)),
        (None, Some(words)) => command_title(words, checkpoint.exit_code),
        (None, None)
            if checkpoint.trigger == Trigger::AfterMerge
                && let Some(fork) = checkpoint.metadata.get("fork") =>
        {
            format!("after merge of plan {}", text::escape(fork))
        }
        (None, None) if checkpoint.side == Side::Original => {
            format!("the original, {}", checkpoint.trigger)
        }
        (None, None) => checkpoint.trigger.to_string(),
    }
}

fn command_title(words: &[String], exit_code: Option<i32>) -> String {
    let words: Vec<String> = words.iter().map(|word| text::escape(shell::quote(word))).collect();
    let mut command = words.join(" ");
    if let Some((cut, _)) = command.char_indices().nth(COMMAND_WIDTH) {
        command.replace_range(cut.., "…");
    }
    match exit_code {
        None | Some(0) => format!("$ {command}"),
        Some(code) => format!("$ {command}{}", style::error(format!(" [exit {code}]"))),
    }
}
