//! The list of turns and steps, newest first.

use std::collections::HashSet;

use retake::{ChangeCounts, Checkpoint, CheckpointId, Result, Span, Trigger};
use retake_project::history::{Author, History};

/// One line of the list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Item {
    /// All that the plan has changed.
    All,
    /// By its position in [`History::turns`].
    Turn(usize),
    Step(CheckpointId),
}

pub(crate) struct Timeline {
    pub(crate) history: History,
    pub(crate) items: Vec<Item>,
    /// The newest state, as it was when the history was read.
    pub(crate) latest: Checkpoint,
}

impl Timeline {
    pub(crate) fn new(checkpoints: Vec<Checkpoint>, latest: Checkpoint) -> Self {
        let history = History::new(checkpoints, Some(latest.id.clone()));
        let mut items = vec![Item::All];
        let mut listed_turns = HashSet::new();
        for step in history.line() {
            if Author::of(step).is_none() || step.counts == Some(ChangeCounts::default()) {
                continue;
            }
            match history.position_of_turn(step) {
                Some(turn) if listed_turns.insert(turn) => {
                    items.push(Item::Turn(turn));
                    items.extend(history.turns[turn].steps.iter().cloned().map(Item::Step));
                }
                Some(_) => {}
                None => items.push(Item::Step(step.id.clone())),
            }
        }
        Self { history, items, latest }
    }

    /// The steps that a mark on `item` takes back, unless it is [`Item::All`]. Oldest first.
    pub(crate) fn steps<'a>(&'a self, item: &Item) -> Vec<&'a Checkpoint> {
        match item {
            Item::All => Vec::new(),
            Item::Turn(turn) => self.history.standing_steps(&self.history.turns[*turn]).collect(),
            Item::Step(id) => Vec::from_iter(self.history.get(id)),
        }
    }

    pub(crate) fn spans(&self, item: &Item) -> Result<Vec<Span>> {
        match item {
            Item::All => Ok(vec![Span { from: None, to: self.latest.id.clone() }]),
            Item::Turn(turn) if self.is_taken_back(item) => {
                let steps = &self.history.turns[*turn].steps;
                Ok(History::spans(steps.iter().filter_map(|step| self.history.get(step))))
            }
            Item::Turn(turn) => self.history.spans_of(&self.history.turns[*turn]),
            Item::Step(_) => Ok(History::spans(self.steps(item))),
        }
    }

    /// The items that have all of `item` in them.
    pub(crate) fn around(&self, item: &Item) -> Vec<Item> {
        match item {
            Item::All => Vec::new(),
            Item::Turn(_) => vec![Item::All],
            Item::Step(id) => {
                let turn =
                    self.history.get(id).and_then(|step| self.history.position_of_turn(step));
                [Item::All].into_iter().chain(turn.map(Item::Turn)).collect()
            }
        }
    }

    /// Whether a revert has taken all of it back already.
    pub(crate) fn is_taken_back(&self, item: &Item) -> bool {
        match item {
            Item::All => false,
            Item::Turn(turn) => self.history.is_undone(&self.history.turns[*turn]),
            Item::Step(id) => self.history.is_reverted(id),
        }
    }

    pub(crate) fn title(&self, item: &Item) -> String {
        let history = &self.history;
        match item {
            Item::All => "All changes".to_owned(),
            Item::Turn(turn) => {
                let turn = &history.turns[*turn];
                format!(
                    "{} ({})",
                    turn.quoted_prompt().unwrap_or("A turn".to_owned()),
                    history.worker(turn)
                )
            }
            Item::Step(id) => {
                let Some(step) = history.get(id) else { return id.to_string() };
                let is_named = match step.trigger {
                    Trigger::AfterRevert
                    | Trigger::AfterRollback
                    | Trigger::AfterMerge
                    | Trigger::Fork => true,
                    trigger => trigger == Trigger::Manual && step.label.is_some(),
                };
                match Author::of(step) {
                    Some(Author::Agent) if history.turn_of(step).is_some() => {
                        format!("  {}", history.title(step))
                    }
                    Some(Author::User) if is_named => format!("You: {}", history.title(step)),
                    Some(Author::User) if step.follows_gap => {
                        "Earlier steps, which were dropped".to_owned()
                    }
                    Some(Author::User) => "Your edits".to_owned(),
                    _ => history.title(step),
                }
            }
        }
    }

    /// What it is and whose work, as a phrase.
    pub(crate) fn describe(&self, item: &Item) -> String {
        match (item, self.steps(item).first()) {
            (Item::Turn(turn), _) => self.history.describe_turn(&self.history.turns[*turn]),
            (Item::Step(_), Some(step)) => self.history.describe_step(step),
            _ => {
                let line: Vec<&Checkpoint> = self.history.line().collect();
                format!("all changes, which are {}", self.history.describe_work(&line).join("; "))
            }
        }
    }
}
