//! A plan as a manifest has it, and checking one that has come from a remote.
//!
//! It has nothing of the sandboxes, and no password. Fields may be added, with a default, but not
//! changed.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, SystemTime},
};

use retake_remote::is_id;
use retake_sandbox_core::{
    CheckpointId, ContentId, Error, ErrorKind, ResourceType, Result, Rules, SavedState, Side, text,
};
use serde::{Deserialize, Serialize};

use crate::{
    catalog::{Ancestor, KnownOriginal},
    model::{Checkpoint, snapshots_in},
};

/// Later times than this cannot be shown.
const LATEST_TIME: Duration = Duration::from_secs(7000 * 365 * 24 * 60 * 60);

#[derive(Serialize, Deserialize)]
pub(super) struct History {
    pub(super) name: Option<String>,
    pub(super) ancestors: Vec<Ancestor>,
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) rules: Rules,
    /// Whether it was open, and at work on the originals themselves.
    pub(super) in_place: bool,
    /// In the order of every list of states.
    pub(super) resources: Vec<PushedResource>,
    /// The base comes first, and each parent before its children.
    pub(super) checkpoints: Vec<Checkpoint>,
    pub(super) head: CheckpointId,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PushedResource {
    pub(super) name: String,
    pub(super) resource_type: ResourceType,
    pub(super) env: Vec<String>,
    /// Its original in the plan that was pushed.
    pub(super) original: KnownOriginal,
    /// Those in the plans that this goes on from, the first one first.
    pub(super) earlier_originals: Vec<KnownOriginal>,
}

impl PushedResource {
    /// The latest comes last.
    pub(super) fn originals(&self) -> impl DoubleEndedIterator<Item = &KnownOriginal> {
        self.earlier_originals.iter().chain([&self.original])
    }

    fn merge_bases(&self) -> impl Iterator<Item = &SavedState> {
        self.originals().flat_map(KnownOriginal::states)
    }
}

/// What a listing shows, without the cost of reading the history.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) name: Option<String>,
    pub(super) ancestors: Vec<Ancestor>,
    pub(super) host: String,
    pub(super) pushed_at: SystemTime,
    pub(super) checkpoints: u64,
    pub(super) resources: Vec<String>,
}

pub(super) fn is_showable(time: SystemTime) -> bool {
    time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|age| age < LATEST_TIME)
}

impl History {
    pub(super) fn summary(&self, host: String) -> Summary {
        Summary {
            name: self.name.clone(),
            ancestors: self.ancestors.clone(),
            host,
            pushed_at: SystemTime::now(),
            checkpoints: self.checkpoints.len() as u64,
            resources: self.resources.iter().map(|resource| resource.name.clone()).collect(),
        }
    }

    /// Every snapshot that it holds, once.
    pub(super) fn snapshots(&self) -> Vec<ContentId> {
        let mut snapshots =
            snapshots_in(self.resources.iter().flat_map(PushedResource::merge_bases));
        snapshots.extend(self.checkpoints.iter().flat_map(Checkpoint::snapshots));
        snapshots.sort_unstable();
        snapshots.dedup();
        snapshots
    }

    pub(super) fn position_of_head(&self) -> usize {
        self.checkpoints.iter().position(|it| it.id == self.head).unwrap_or_default()
    }

    /// Leaves out the resources whose place in `is_kept` is false.
    pub(super) fn keep_resources(&mut self, is_kept: &[bool]) {
        keep(&mut self.resources, is_kept);
        for checkpoint in &mut self.checkpoints {
            keep(&mut checkpoint.sandboxes, is_kept);
            if let Some(base) = &mut checkpoint.bases.originals {
                keep(&mut base.states, is_kept);
            }
        }
    }

    /// Leaves only the base and the checkpoint with this id, start of an id, or label.
    pub(super) fn narrow_to(&mut self, name: &str) -> Result<()> {
        let of_sandboxes = || self.checkpoints.iter().filter(|it| it.side == Side::Sandbox);
        let mut found: Vec<&Checkpoint> = match name {
            "base" => vec![&self.checkpoints[0]],
            _ => Vec::from_iter(of_sandboxes().rfind(|it| it.label.as_deref() == Some(name))),
        };
        if found.is_empty() && !name.is_empty() {
            found = of_sandboxes().filter(|it| it.id.as_str().starts_with(name)).collect();
        }
        let [chosen] = found[..] else {
            let (kind, count) = match found.len() {
                0 => (ErrorKind::NotFound, "no checkpoint"),
                _ => (ErrorKind::Ambiguous, "several checkpoints"),
            };
            let message = format!("the pushed plan has {count} `{}`", text::escape(name));
            return Err(Error::new(kind, message)
                .with_hint("Name one by its id or its label, or pull the whole plan."));
        };
        let mut chosen = chosen.clone();
        self.checkpoints.truncate(1);
        let base = &self.checkpoints[0];
        if self.in_place {
            // What the originals have gained since is not for this checkpoint's work to take back.
            for (resource, state) in self.resources.iter_mut().zip(chosen.states()) {
                resource.original.reset(state);
            }
        }
        self.head = chosen.id.clone();
        if chosen.id == base.id {
            return Ok(());
        }
        if chosen.parent_id.as_ref() != Some(&base.id) {
            chosen.parent_id = Some(base.id.clone());
            chosen.follows_gap = true;
            chosen.counts = None;
        }
        chosen.reverts.clear();
        self.checkpoints.push(chosen);
        Ok(())
    }

    /// Reads a history that anyone may have written. The error ends a sentence about it.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut history: Self =
            serde_json::from_slice(bytes).map_err(|cause| text::escape(cause.to_string()))?;
        history.check()?;
        for resource in &mut history.resources {
            for original in resource.earlier_originals.iter_mut().chain([&mut resource.original]) {
                make_printable(&mut original.base);
                original.updates.iter_mut().for_each(|(_, state)| make_printable(state));
            }
        }
        for checkpoint in &mut history.checkpoints {
            detach(checkpoint);
            checkpoint.sandboxes.iter_mut().for_each(|saved| make_printable(&mut saved.state));
            let bases = checkpoint.bases.originals.iter_mut();
            bases.flat_map(|base| &mut base.states).for_each(make_printable);
        }
        Ok(history)
    }

    fn check(&self) -> Result<(), &'static str> {
        let require = |holds: bool, problem| if holds { Ok(()) } else { Err(problem) };
        let is_printable = |name: &String| text::escape(name) == *name;
        require(!self.resources.is_empty(), "it has no resources")?;
        for resource in &self.resources {
            require(is_printable(&resource.name), "a resource's name has control characters")?;
            require(resource.env.iter().all(is_printable), "a variable has control characters")?;
            require(
                !resource.resource_type.strategies().is_empty(),
                "a resource's type is unknown",
            )?;
            require(resource.merge_bases().all(is_well_formed), "a state is malformed")?;
        }
        let mut ancestors = self.ancestors.iter();
        let are_ids = ancestors.all(|it| is_id(it.plan.as_str()) && is_id(&it.version));
        require(are_ids, "an id is malformed")?;

        let mut earlier = HashSet::new();
        for checkpoint in &self.checkpoints {
            let has_parent = match &checkpoint.parent_id {
                Some(parent) => earlier.contains(parent),
                None => earlier.is_empty(),
            };
            require(has_parent, "a checkpoint lacks its parent")?;
            require(earlier.insert(&checkpoint.id), "two checkpoints have one id")?;
            let reverted = checkpoint.reverts.iter().flat_map(|it| it.from.iter().chain([&it.to]));
            let mut ids = reverted.chain([&checkpoint.id]);
            require(ids.all(|id| is_id(id.as_str())), "an id is malformed")?;
            require(is_showable(checkpoint.created_at), "a time is out of range")?;
            let updates = checkpoint.bases.originals.iter().map(|base| base.states.clone());
            for states in updates.chain([checkpoint.states()]) {
                require(states.len() == self.resources.len(), "a checkpoint lacks a resource")?;
                require(states.iter().all(is_well_formed), "a state is malformed")?;
            }
        }
        let mut heads = self.checkpoints.iter().filter(|it| it.side == Side::Sandbox);
        require(heads.any(|it| it.id == self.head), "its newest checkpoint is missing")
    }
}

/// Takes out of `checkpoint` what refers to other plans of its store.
pub(super) fn detach(checkpoint: &mut Checkpoint) {
    checkpoint.applied_fork = None;
    checkpoint.bases.parent = None;
}

fn keep<T>(items: &mut Vec<T>, is_kept: &[bool]) {
    let mut verdicts = is_kept.iter();
    items.retain(|_| verdicts.next() == Some(&true));
}

fn is_well_formed(state: &SavedState) -> bool {
    !state.content.is_empty() && (state.data.is_null() || state.data.is_object())
}

fn make_printable(state: &mut SavedState) {
    for line in &mut state.not_covered {
        *line = text::escape(&*line);
    }
}

#[cfg(test)]
mod tests {
    use retake_sandbox_core::Location;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        fixtures::{checkpoint, id, known_original, state},
        model::CheckpointedSandbox,
    };

    /// Three checkpoints in a row, of one directory. Each has the state of its own number.
    fn history() -> History {
        let location = Location::Path("/app".into());
        let saved = |number: u8| Checkpoint {
            parent_id: number.checked_sub(1).map(|parent| id(parent.into())),
            sandboxes: vec![CheckpointedSandbox {
                name: "app".into(),
                location: location.clone(),
                state: state(number),
                joined_later: false,
            }],
            ..checkpoint(number.into())
        };
        History {
            name: None,
            ancestors: Vec::new(),
            metadata: BTreeMap::new(),
            rules: Rules::default(),
            in_place: true,
            checkpoints: [0, 1, 2].map(saved).into(),
            resources: vec![PushedResource {
                name: "app".into(),
                resource_type: ResourceType::FsDirectory,
                env: Vec::new(),
                original: known_original(location, state(2)),
                earlier_originals: Vec::new(),
            }],
            head: id(2),
        }
    }

    fn parse_with(pointer: &str, value: Value) -> Result<History, String> {
        let mut json = json!(history());
        *json.pointer_mut(pointer).unwrap() = value;
        History::parse(json.to_string().as_bytes())
    }

    #[test]
    fn a_history_that_could_mislead_or_crash_is_refused() {
        assert!(parse_with("/name", json!("sound")).is_ok());
        for (pointer, value, problem) in [
            ("/resources", json!([]), "it has no resources"),
            ("/resources/0/name", json!("\u{1b}[2J"), "a resource's name has control characters"),
            ("/resources/0/resource_type", json!("outside"), "a resource's type is unknown"),
            ("/resources/0/original/base/content", json!([]), "a state is malformed"),
            ("/ancestors", json!([{"plan": "../x", "version": id(1)}]), "an id is malformed"),
            ("/checkpoints", json!([]), "its newest checkpoint is missing"),
            ("/checkpoints/1/parent_id", json!(id(2)), "a checkpoint lacks its parent"),
            ("/checkpoints/2/id", json!(id(1)), "two checkpoints have one id"),
            ("/checkpoints/2/id", json!("../../etc"), "an id is malformed"),
            ("/checkpoints/2/sandboxes", json!([]), "a checkpoint lacks a resource"),
            (
                "/checkpoints/2/created_at/secs_since_epoch",
                json!(1u64 << 60),
                "a time is out of range",
            ),
        ] {
            assert_eq!(parse_with(pointer, value).err().unwrap(), problem, "{pointer}");
        }
    }

    #[test]
    fn work_from_an_earlier_checkpoint_does_not_take_back_what_came_after_it() {
        let mut history = history();
        history.narrow_to(id(1).as_str()).unwrap();
        assert_eq!(history.head, id(1));
        assert_eq!(history.resources[0].original.base, state(1));
        assert_eq!(history.checkpoints.len(), 2);
        assert_eq!(history.narrow_to("0").unwrap_err().kind(), ErrorKind::Ambiguous);
        assert_eq!(history.narrow_to("f").unwrap_err().kind(), ErrorKind::NotFound);
    }
}
