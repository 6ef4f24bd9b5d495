//! Putting checkpoints and turns into words. All that is returned is safe to print.

use retake::{Checkpoint, Side, Trigger};
use retake_sandbox_core::text;

use super::{
    author::{Author, hook_value, is_empty},
    turns::{History, Turn},
};
use crate::{agents::Agent, metadata::step as key, shell};

/// The longest command or prompt that is shown whole, in characters.
const WIDTH: usize = 60;
/// How many pieces of work are named. The rest are counted.
const NAMED: usize = 8;

fn shorten(mut text: String) -> String {
    if let Some((cut, _)) = text.char_indices().nth(WIDTH) {
        text.replace_range(cut.., "…");
    }
    text
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What a checkpoint is: its label, its command, or why it was made.
fn title(checkpoint: &Checkpoint) -> String {
    match (&checkpoint.label, &checkpoint.command) {
        (Some(label), _) => text::escape(label),
        (None, Some(words)) => {
            let words: Vec<String> =
                words.iter().map(|word| text::escape(shell::quote(word))).collect();
            format!("$ {}", shorten(words.join(" ")))
        }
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

impl Turn {
    /// The start of its prompt, on one line and in quotes.
    pub fn quoted_prompt(&self) -> Option<String> {
        let words: Vec<&str> = self.prompt.as_ref()?.split_whitespace().take(WIDTH).collect();
        Some(format!("\"{}\"", text::escape(shorten(words.join(" ")))))
    }
}

impl History {
    /// What a checkpoint is, in a few words.
    pub fn title(&self, checkpoint: &Checkpoint) -> String {
        let newest_reverted = checkpoint.reverts.last().and_then(|span| self.get(&span.to));
        match newest_reverted.and_then(|step| self.turn_of(step)) {
            Some(turn)
                if self.is_undone(turn)
                    && let Some(prompt) = turn.quoted_prompt() =>
            {
                format!("took back {prompt}")
            }
            _ => title(checkpoint),
        }
    }

    /// The agent of a turn, with its session if the plan has several.
    pub fn worker(&self, turn: &Turn) -> String {
        let agent = turn.agent.map_or("the agent", Agent::name);
        if self.has_several_sessions() {
            format!("{agent}, session {}", turn.session_number)
        } else {
            agent.to_owned()
        }
    }

    /// Such as `the turn "add a login" (Claude Code)`.
    pub fn describe_turn(&self, turn: &Turn) -> String {
        let prompt = turn.quoted_prompt().map(|prompt| format!(" {prompt}"));
        format!("the turn{} ({})", prompt.unwrap_or_default(), self.worker(turn))
    }

    /// One step, and whose work it is.
    pub fn describe_step(&self, step: &Checkpoint) -> String {
        match (Author::of(step), self.turn_of(step)) {
            (Some(Author::Agent), Some(turn)) => {
                format!("the step `{}` of {}", title(step), self.describe_turn(turn))
            }
            (Some(Author::Agent), None) => format!("the agent's step `{}`", title(step)),
            (Some(Author::Command), _) => {
                format!("what `{}` did", title(step).trim_start_matches("$ "))
            }
            _ if step.trigger == Trigger::AfterMerge => {
                format!("what came in with {} ({})", step.id, title(step))
            }
            _ if matches!(step.trigger, Trigger::AfterRevert | Trigger::AfterRollback) => {
                format!("what you took back in {}", step.id)
            }
            _ => format!("your edits in {}", step.id),
        }
    }

    /// A phrase for each piece of work in `steps`, which are newest first. A turn is one piece.
    pub fn describe_work(&self, steps: &[&Checkpoint]) -> Vec<String> {
        let steps: Vec<&Checkpoint> =
            steps.iter().copied().filter(|it| Author::of(it).is_some() && !is_empty(it)).collect();
        let mut phrases = Vec::new();
        let mut turns: Vec<&str> = Vec::new();
        let (own, others): (Vec<&Checkpoint>, Vec<&Checkpoint>) =
            steps.iter().partition(|it| Author::of(it) == Some(Author::User));
        match own.as_slice() {
            [] => {}
            [one] => phrases.push(self.describe_step(one)),
            several => {
                phrases.push(format!("your edits in {}", count(several.len(), "checkpoint")))
            }
        }
        for step in &others {
            let turn = self.turn_of(step);
            if turn.is_some_and(|turn| turns.contains(&turn.id.as_str())) {
                continue;
            }
            if phrases.len() == NAMED {
                phrases.push("and more before that, which `retake log` shows".to_owned());
                break;
            }
            let Some(turn) = turn else {
                phrases.push(self.describe_step(step));
                continue;
            };
            turns.push(&turn.id);
            phrases.push(match others.iter().filter(|it| turn.steps.contains(&it.id)).count() {
                0 | 1 => self.describe_step(step),
                number => format!("{} of {}", count(number, "step"), self.describe_turn(turn)),
            });
        }
        phrases
    }

    /// A sentence for each of `steps` that may hold someone else's work too.
    pub fn doubts(steps: &[&Checkpoint]) -> Vec<String> {
        let mut sentences = Vec::new();
        for step in steps {
            if hook_value(step, key::UNFINISHED).is_some() {
                sentences.push(format!(
                    "The agent never said when `{}` ended, so edits that you made just after it may count as its work.",
                    title(step)
                ));
            }
            if hook_value(step, key::OVERLAPS).is_some() {
                sentences.push(format!(
                    "A command of another session ran beside `{}`, and what the two changed cannot be told apart.",
                    title(step)
                ));
            }
        }
        sentences.dedup();
        sentences
    }
}
