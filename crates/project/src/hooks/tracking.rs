//! Following the turns and steps of agents through their events.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use retake::CheckpointOptions;

use super::activity::{Activity, KnownTurn, OpenStep, Session};
use crate::{
    agents::{Agent, Event, Moment},
    metadata::step as key,
    recording::{hash, new_turn_id, prompt_mark},
};

/// Steps that an agent starts side by side begin within this time.
const SIDE_BY_SIDE: Duration = Duration::from_secs(5);

/// One call of the hook, as far as turns go.
pub(super) struct Call<'a> {
    pub(super) event: &'a Event,
    pub(super) moment: Moment,
    /// What the step is.
    pub(super) label: String,
    /// The files that it writes, if its tool writes no others.
    pub(super) files: Vec<PathBuf>,
    pub(super) keeps_prompts: bool,
}

/// What a call means for the changes since the last checkpoint.
#[derive(Default)]
pub(super) struct Meaning {
    /// The step that has just ended.
    pub(super) ended: Option<OpenStep>,
    /// The step that is about to begin, and so has done nothing yet.
    pub(super) beginning: Option<OpenStep>,
    /// For the checkpoint that marks a new turn.
    pub(super) prompt: Option<CheckpointOptions>,
}

impl Activity {
    /// Takes note of `call`. Afterwards `steps` has those that may have made changes.
    pub(super) fn follow(&mut self, call: &Call) -> Meaning {
        let now = SystemTime::now();
        let event = call.event;
        let parent = self.parent_of_copilot_s_subagent(event);
        let id = parent.clone().unwrap_or(event.session().chars().take(160).collect());
        let subagent = parent.as_ref().map(|_| event.session()).or(event.subagent());
        let session = self.session(&id);
        if session.agent.is_none() {
            session.agent = event.agent().map(|agent| agent.word().to_owned());
        }
        let agent = session.agent.as_deref().and_then(Agent::from_word);
        let fresh_prompt = session.fresh_prompt.take();

        let mut meaning = Meaning::default();
        let is_own = |step: &OpenStep| step.session == id && step.subagent.as_deref() == subagent;
        match call.moment {
            Moment::Prompt if parent.is_some() || event.is_agent_s_prompt() => {
                session.continue_turn(event)
            }
            Moment::Prompt => {
                // A prompt that is typed while the agent works cuts no step short.
                let is_queued = session.is_working
                    && event.turn_key().is_some_and(|key| session.turn_with(key).is_some());
                session.fresh_prompt = Some(hash((event.prompt(), event.turn_key())));
                if session.fresh_prompt != fresh_prompt {
                    meaning.prompt = Some(session.begin_turn(call, now));
                }
                if !is_queued {
                    for step in self.steps.iter_mut().filter(|step| is_own(step)) {
                        step.metadata.insert(key::UNFINISHED.to_owned(), "true".to_owned());
                        step.ended_at = Some(step.deadline().min(now));
                    }
                }
            }
            Moment::BeforeStep => {
                let step = session.step(call, subagent, now);
                self.steps.retain(|open| !(is_own(open) && was_refused(open, agent, now)));
                meaning.beginning = Some(step);
            }
            Moment::AfterStep => {
                let mut step = session.step(call, subagent, now);
                if let Some(position) = self.steps.iter().position(|open| open.is_same_as(&step)) {
                    // It stays with the turn in which it began.
                    let begun = self.steps.remove(position).metadata;
                    step.metadata.extend(begun.into_iter().filter(|(name, _)| name == key::TURN));
                }
                meaning.ended = Some(step);
            }
            Moment::TurnEnded => {
                session.is_working &= subagent.is_some();
                self.steps.retain(|step| !is_own(step));
            }
            Moment::TurnCutShort => {
                session.is_working &= subagent.is_some();
                let is_over = |step: &&mut OpenStep| {
                    is_own(step) || (subagent.is_none() && step.session == id)
                };
                for step in self.steps.iter_mut().filter(is_over) {
                    step.ended_at.get_or_insert(now);
                }
            }
            Moment::Nothing => {}
        }
        if let Some(agent) = agent {
            self.last_calls.insert(agent.word().to_owned(), now);
        }
        meaning
    }

    /// Drops the steps whose work is all saved now, and adds one that is `beginning`.
    pub(super) fn saved(&mut self, beginning: Option<OpenStep>) {
        let now = SystemTime::now();
        self.steps.retain(|step| step.ended_at.is_none() && step.deadline() > now);
        if let Some(step) = beginning {
            self.steps.retain(|open| !open.is_same_as(&step));
            self.steps.push(OpenStep { started_at: now, ..step });
        }
    }

    /// Copilot CLI gives a subagent a session of its own, whose id alone is no UUID.
    fn parent_of_copilot_s_subagent(&self, event: &Event) -> Option<String> {
        let is_uuid = event.session().split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        if event.agent() != Some(Agent::Copilot) || is_uuid {
            return None;
        }
        let is_parent = |session: &&Session| {
            session.is_working
                && session.id != event.session()
                && session.agent.as_deref() == Some(Agent::Copilot.word())
        };
        self.sessions.iter().rfind(is_parent).map(|session| session.id.clone())
    }
}

/// Whether a step that has not ended when the next one begins was refused, and so never ran. No
/// agent says that it was.
fn was_refused(step: &OpenStep, agent: Option<Agent>, now: SystemTime) -> bool {
    match agent {
        _ if step.ended_at.is_some() => false,
        // It runs the tools that write one at a time, as a script does that calls the hook itself.
        Some(Agent::Claude) | None => true,
        // Its commands may run on beside later steps.
        Some(Agent::Codex) if step.files.is_empty() => false,
        _ => step.started_at + SIDE_BY_SIDE < now,
    }
}

impl OpenStep {
    /// Some agents have no id for a step, or only in one of its two events.
    fn is_same_as(&self, other: &Self) -> bool {
        self.session == other.session
            && match (&self.key, &other.key) {
                (Some(own), Some(others)) => own == others,
                _ => {
                    self.label == other.label
                        || (!self.files.is_empty() && self.files == other.files)
                }
            }
    }
}

impl Session {
    fn turn_with(&self, key: &str) -> Option<&KnownTurn> {
        self.turns.iter().rfind(|turn| turn.key.as_deref() == Some(key))
    }

    /// The metadata that every checkpoint of one of its turns has.
    fn metadata(&self, event: &Event, turn: Option<&str>) -> BTreeMap<String, String> {
        let mut metadata = event.metadata();
        metadata.extend(turn.map(|turn| (key::TURN.to_owned(), turn.to_owned())));
        metadata.extend(self.agent.clone().map(|agent| (key::AGENT.to_owned(), agent)));
        if !self.id.is_empty() {
            metadata.insert(key::SESSION.to_owned(), self.id.clone());
        }
        metadata
    }

    fn begin_turn(&mut self, call: &Call, now: SystemTime) -> CheckpointOptions {
        let id = new_turn_id(&self.id, now);
        let prompt = if call.keeps_prompts { call.event.prompt() } else { "" };
        let options = prompt_mark(prompt, self.metadata(call.event, Some(&id)));
        self.add_turn(KnownTurn { id, key: call.event.turn_key().map(str::to_owned) });
        self.is_working = true;
        options
    }

    /// Counts what follows a prompt of the agent's own as part of the user's last one.
    fn continue_turn(&mut self, event: &Event) {
        if let Some(last) = self.turns.last()
            && event.turn_key().is_some_and(|key| self.turn_with(key).is_none())
        {
            self.add_turn(KnownTurn {
                id: last.id.clone(),
                key: event.turn_key().map(str::to_owned),
            });
        }
    }

    /// The turn that a step belongs to. Where no hook sees prompts, the agent's own id still tells one
    /// turn from the next.
    fn turn_of(&mut self, event: &Event) -> Option<String> {
        let is_in_last = self.is_working && event.subagent().is_some();
        if let Some(key) = event.turn_key() {
            if let Some(turn) = self.turn_with(key) {
                return Some(turn.id.clone());
            }
            if !is_in_last {
                let id = format!("{:012x}", hash((&self.id, key)) >> 16);
                self.add_turn(KnownTurn { id, key: Some(key.to_owned()) });
            }
        }
        self.turns.last().map(|turn| turn.id.clone())
    }

    fn step(&mut self, call: &Call, subagent: Option<&str>, now: SystemTime) -> OpenStep {
        let turn = self.turn_of(call.event);
        let mut metadata = self.metadata(call.event, turn.as_deref());
        let role = if self.agent.is_some() { key::AGENT_ROLE } else { key::COMMAND_ROLE };
        metadata.insert(key::ROLE.to_owned(), role.to_owned());
        OpenStep {
            session: self.id.clone(),
            subagent: subagent.map(str::to_owned),
            key: call.event.step_key().map(str::to_owned),
            label: call.label.clone(),
            metadata,
            files: call.files.clone(),
            started_at: now,
            ended_at: None,
        }
    }
}
