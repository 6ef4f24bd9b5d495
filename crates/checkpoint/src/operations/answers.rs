//! The answers to an update's conflicts. A plan keeps them until every conflict has one, so that
//! nothing is written before that, and no sandbox ever holds a marker.

use std::{collections::BTreeMap, os::unix::ffi::OsStrExt, path::PathBuf};

use retake_sandbox_core::{
    Answer, Choice, Choices, Conflict, Error, ErrorKind, Prefer, Result, text,
};
use retake_store::{blocking, read_note, remove_tree, write_note};
use retake_tree_store::first_marker;
use serde::{Deserialize, Serialize};

use crate::session::Session;

/// An [`Answer`] as the user means it, and as it is stored.
#[derive(Clone, Serialize, Deserialize)]
enum Stored {
    Sandbox,
    Original,
    Text(Vec<u8>),
}

pub(super) struct Answers {
    file: PathBuf,
    /// By the [`fingerprint`] of their conflicts.
    known: BTreeMap<String, Stored>,
    /// Those that were given just now, or that have met their conflict.
    current: BTreeMap<String, Stored>,
    /// The fingerprints of those that are among the session's choices.
    chosen: Vec<String>,
}

/// Tells a conflict from others, and from itself once a side has changed again.
fn fingerprint(conflict: &Conflict) -> String {
    let mut parts = vec![
        conflict.resource.as_bytes(),
        conflict.path.as_os_str().as_bytes(),
        conflict.reason.as_bytes(),
    ];
    if let Some(sides) = &conflict.sides {
        parts.extend([sides.present.as_bytes(), sides.incoming.as_bytes()]);
    }
    blake3::hash(&parts.join(&0)).to_hex().to_string()
}

/// Fails if `edited`, which is meant to settle `conflict`, still has one of its markers.
#[doc(hidden)]
pub fn require_no_markers(conflict: &Conflict, edited: &[u8]) -> Result<()> {
    let path = text::path(&conflict.path);
    let Some(texts) = &conflict.texts else {
        let message = format!("{path} is not text on both sides, so it cannot be edited");
        return Err(Error::new(ErrorKind::Unsupported, message).with_hint("Take one side."));
    };
    let Some(line) = first_marker(edited, [&texts.present, &texts.incoming]) else { return Ok(()) };
    let message = format!("line {line} of {path} is still a conflict's marker");
    Err(Error::new(ErrorKind::Conflict, message)
        .with_hint("Keep the lines that you want, and delete the others with the markers."))
}

impl Answers {
    /// Those that the plan has kept, for an update from its parent or from the originals.
    pub(super) async fn load(session: &Session, is_from_parent: bool) -> Result<Self> {
        let name = if is_from_parent { "answers-for-parent" } else { "answers" };
        let file = session.context.plan_directory(&session.plan.id).join(name);
        let path = file.clone();
        let known = blocking(move || read_note(&path)).await?.unwrap_or_default();
        Ok(Self { file, known, current: BTreeMap::new(), chosen: Vec::new() })
    }

    pub(super) fn add(&mut self, answers: &[(Conflict, Answer)]) -> Result<()> {
        for (conflict, answer) in answers {
            let stored = match answer {
                Answer::Take(Prefer::Sandbox) => Stored::Sandbox,
                Answer::Take(Prefer::Original) => Stored::Original,
                Answer::Text(edited) => {
                    require_no_markers(conflict, edited)?;
                    Stored::Text(edited.clone())
                }
            };
            self.known.insert(fingerprint(conflict), stored.clone());
            self.current.insert(fingerprint(conflict), stored);
        }
        Ok(())
    }

    /// Adds to `choices` the answers that there are for `conflicts`, and says whether any is new.
    pub(super) fn choose<'a>(
        &mut self,
        conflicts: impl Iterator<Item = &'a Conflict>,
        choices: &mut BTreeMap<String, Choices>,
    ) -> bool {
        let count = self.chosen.len();
        for conflict in conflicts {
            let key = fingerprint(conflict);
            let Some(stored) = self.known.get(&key).filter(|_| !self.chosen.contains(&key)) else {
                continue;
            };
            // The sandbox is the side that is written, which a merge calls the original.
            let answer = match stored {
                Stored::Sandbox => Answer::Take(Prefer::Original),
                Stored::Original => Answer::Take(Prefer::Sandbox),
                Stored::Text(text) => Answer::Text(text.clone()),
            };
            let choice = Choice { path: conflict.path.clone(), row: conflict.row.clone(), answer };
            choices.entry(conflict.resource.clone()).or_default().0.push(choice);
            self.current.insert(key.clone(), stored.clone());
            self.chosen.push(key);
        }
        self.chosen.len() > count
    }

    /// Stores those that still count.
    pub(super) async fn keep(&self) -> Result<()> {
        let (file, current) = (self.file.clone(), self.current.clone());
        blocking(move || write_note(&file, &current)).await
    }

    pub(super) async fn forget(self) -> Result<()> {
        blocking(move || remove_tree(&self.file)).await
    }
}
