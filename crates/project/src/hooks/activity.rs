//! What the agents in one plan are doing: their turns, and the steps that have begun and not ended.
//!
//! A hook before a step mostly stores no checkpoint, so this is kept in a file. Losing it costs only
//! the knowledge of whose work the next changes are.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use retake::{PlanId, Result};
use retake_sandbox_core::{IoContext, text};
use serde::{Deserialize, Serialize};

/// How many sessions are remembered, and how many turns of each.
const MAX_SESSIONS: usize = 50;
const MAX_TURNS: usize = 20;
/// How long a step is taken to run if its agent says no more of it. Agents stop a command by then.
const LONGEST_STEP: Duration = Duration::from_secs(600);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Activity {
    /// The one that was heard of last comes last.
    pub(super) sessions: Vec<Session>,
    pub(super) steps: Vec<OpenStep>,
    /// When the hook last ran, by the word for its agent.
    pub(crate) last_calls: BTreeMap<String, SystemTime>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) id: String,
    /// The word for its agent.
    pub(super) agent: Option<String>,
    /// The newest last.
    pub(super) turns: Vec<KnownTurn>,
    /// Whether its newest turn has not ended.
    pub(super) is_working: bool,
    /// A hash of the newest prompt, until something else happens. It shows an event that comes twice.
    pub(super) fresh_prompt: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KnownTurn {
    pub(super) id: String,
    /// The agent's own id for it.
    pub(super) key: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenStep {
    pub(super) session: String,
    pub(super) subagent: Option<String>,
    /// The agent's own id for it.
    pub(super) key: Option<String>,
    /// For the checkpoint of its work.
    pub(super) label: String,
    pub(super) metadata: BTreeMap<String, String>,
    /// The files that it writes, if its tool writes no others.
    /// The list is empty for any other tool.
    #[serde(with = "text::serde_paths")]
    pub(super) files: Vec<PathBuf>,
    pub(super) started_at: SystemTime,
    /// When it was cut short, if that is known.
    pub(super) ended_at: Option<SystemTime>,
}

impl OpenStep {
    /// The time after which a change is not its work.
    pub(super) fn deadline(&self) -> SystemTime {
        self.ended_at.unwrap_or(self.started_at + LONGEST_STEP)
    }
}

impl Session {
    pub(super) fn add_turn(&mut self, turn: KnownTurn) {
        self.turns.push(turn);
        self.turns.drain(..self.turns.len().saturating_sub(MAX_TURNS));
    }
}

impl Activity {
    /// The session with this id, which becomes the one that was heard of last.
    pub(super) fn session(&mut self, id: &str) -> &mut Session {
        let session = match self.sessions.iter().position(|session| session.id == id) {
            Some(position) => self.sessions.remove(position),
            None => Session { id: id.to_owned(), ..Session::default() },
        };
        self.sessions.drain(..self.sessions.len().saturating_sub(MAX_SESSIONS));
        self.sessions.push_mut(session)
    }
}

/// A plan's [`Activity`]. While this lives, no other hook works on the plan.
pub(crate) struct ActivityFile {
    path: PathBuf,
    file: File,
    pub(crate) activity: Activity,
}

impl ActivityFile {
    pub(crate) fn path(home: &Path, plan: &PlanId) -> PathBuf {
        home.join(format!("plans/{plan}/hook-activity"))
    }

    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let read = || -> io::Result<(File, Vec<u8>)> {
            let mut file =
                File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
            file.lock()?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok((file, bytes))
        };
        let (file, bytes) = read().context("read", &path)?;
        // A new file is empty, and a hook that was killed may have left half of one.
        Ok(Self { path, file, activity: serde_json::from_slice(&bytes).unwrap_or_default() })
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let mut write = || -> io::Result<()> {
            let bytes = serde_json::to_vec(&self.activity)?;
            self.file.rewind()?;
            self.file.write_all(&bytes)?;
            self.file.set_len(bytes.len() as u64)
        };
        write().context("write", &self.path)
    }
}
