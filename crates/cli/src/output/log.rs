//! The tree of checkpoints, oldest first, with an agent's steps under their prompt.

use std::collections::{HashMap, HashSet};

use retake::{Checkpoint, CheckpointId, Side, Trigger};
use retake_project::history::{Author, History, Turn};

use super::{format::local_time, style, summary};

/// The width of an id and a time, which the line of a turn leaves blank if it has no checkpoint.
const ID_AND_TIME: usize = 33;

/// A checkpoint, with the lines of the tree that go on its left.
struct Node<'a> {
    checkpoint: &'a Checkpoint,
    /// What goes before its own line.
    prefix: String,
    /// What goes before the lines of its descendants.
    indent: String,
}

/// Draws the line that leads to the head straight down, and what was rolled back beside it.
pub(crate) fn tree(history: &History) -> String {
    draw(history, lay_out(history))
}

/// Draws only the checkpoints that are `shown`, one below the other.
pub(crate) fn list(history: &History, shown: &[Checkpoint]) -> String {
    let node = |checkpoint| Node { checkpoint, prefix: String::new(), indent: String::new() };
    draw(history, shown.iter().map(node).collect())
}

fn lay_out(history: &History) -> Vec<Node<'_>> {
    let trunk: HashSet<_> = history.line().map(|checkpoint| &checkpoint.id).collect();
    let mut children: HashMap<_, Vec<&Checkpoint>> = HashMap::new();
    for checkpoint in &history.checkpoints {
        children.entry(checkpoint.parent_id.as_ref()).or_default().push(checkpoint);
    }

    let mut stack = Vec::new();
    for checkpoint in children.remove(&None).unwrap_or_default() {
        stack.push(Node { checkpoint, prefix: String::new(), indent: String::new() });
    }
    let mut nodes = Vec::new();
    while let Some(node) = stack.pop() {
        let (checkpoint, indent) = (node.checkpoint, node.indent.clone());
        nodes.push(node);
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
    nodes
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

/// The turn that each of `nodes` is drawn under. What the user did between two checkpoints of a turn
/// is drawn under that turn too.
fn turns_of<'a>(history: &'a History, nodes: &[Node]) -> Vec<Option<&'a Turn>> {
    let mut turns: Vec<_> = nodes.iter().map(|node| history.turn_of(node.checkpoint)).collect();
    let mut last_positions = HashMap::new();
    for (position, turn) in turns.iter().enumerate() {
        last_positions.extend(turn.map(|turn| (&turn.id, position)));
    }
    for position in 1..turns.len() {
        let goes_on = |turn: &&Turn| last_positions[&turn.id] > position;
        turns[position] = turns[position].or(turns[position - 1].filter(goes_on));
    }
    turns
}

fn draw(history: &History, nodes: Vec<Node>) -> String {
    let turns = turns_of(history, &nodes);
    let mut rows: Vec<(Node, Option<&Turn>)> = nodes.into_iter().zip(turns).collect();
    // Along a stretch without a fork, steps move up to their turn, which keeps sessions apart.
    for stretch in rows.chunk_by_mut(|(above, _), (below, _)| above.indent == below.prefix) {
        let mut first_positions = HashMap::new();
        let mut ranks = HashMap::new();
        for (position, (node, turn)) in stretch.iter().enumerate() {
            let rank =
                turn.map_or(position, |turn| *first_positions.entry(&turn.id).or_insert(position));
            ranks.insert(&node.checkpoint.id, rank);
        }
        stretch.sort_by_key(|(node, _)| ranks[&node.checkpoint.id]);
    }

    let mut lines = Vec::new();
    let mut current = None;
    for (Node { checkpoint, mut prefix, indent }, turn) in rows {
        if let Some(turn) = turn
            && current != Some(&turn.id)
            && history.turn_started_by(checkpoint).is_none()
        {
            lines.push(format!("{prefix}┊ {:ID_AND_TIME$}  {}", "", heading(history, turn)));
            prefix = indent;
        }
        current = turn.map(|turn| &turn.id);
        lines.push(format!("{prefix}{}", line(history, checkpoint, turn.is_some())));
    }
    lines.join("\n")
}

fn heading(history: &History, turn: &Turn) -> String {
    let prompt = turn.quoted_prompt().unwrap_or("a turn".to_owned());
    let undone = if history.is_undone(turn) { ", taken back" } else { "" };
    format!(
        "{} {}",
        style::strong(format!("> {prompt}")),
        style::faint(format!("({}{undone})", history.worker(turn)))
    )
}

fn line(history: &History, checkpoint: &Checkpoint, is_in_turn: bool) -> String {
    let is_head = history.head.as_ref() == Some(&checkpoint.id);
    let text = match history.turn_started_by(checkpoint) {
        Some(turn) => heading(history, turn),
        None => {
            let indent = if is_in_turn { "  " } else { "" };
            format!(
                "{indent}{}{}{}",
                author(history, checkpoint),
                title(history, checkpoint),
                remark(history, checkpoint)
            )
        }
    };
    format!(
        "{} {}  {}  {text}{}",
        if is_head { "●" } else { "○" },
        style::id(&checkpoint.id),
        style::faint(local_time(checkpoint.created_at)),
        if is_head { style::hint(" <- current") } else { String::new() },
    )
}

/// Where the hook has made a checkpoint, or an agent has worked at all, each says whose it is.
fn author(history: &History, checkpoint: &Checkpoint) -> String {
    match Author::of(checkpoint) {
        Some(Author::Agent) => style::hint("agent  "),
        Some(Author::User)
            if checkpoint.trigger == Trigger::Automatic || !history.turns.is_empty() =>
        {
            "you    ".to_owned()
        }
        _ => String::new(),
    }
}

fn title(history: &History, checkpoint: &Checkpoint) -> String {
    let title = history.title(checkpoint);
    match (&checkpoint.label, checkpoint.exit_code) {
        (Some(_), _) if checkpoint.trigger == Trigger::Base => {
            format!("base: {}", style::strong(title))
        }
        (Some(_), _) if checkpoint.trigger == Trigger::Automatic => title,
        (Some(_), _) => style::strong(title),
        (None, None | Some(0)) => title,
        (None, Some(code)) => title + &style::error(format!(" [exit {code}]")),
    }
}

fn remark(history: &History, checkpoint: &Checkpoint) -> String {
    let reverted = if history.is_reverted(&checkpoint.id) { "; taken back" } else { "" };
    match checkpoint.counts {
        Some(counts) => {
            format!(" {}", style::faint(format!("({}{reverted})", summary::counts(counts))))
        }
        None if checkpoint.follows_gap => style::faint(" (earlier steps were dropped)"),
        None => String::new(),
    }
}
