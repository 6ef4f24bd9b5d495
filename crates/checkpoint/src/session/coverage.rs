//! Telling the user about files that are in a sandbox and that no checkpoint covers.

use retake_sandbox_core::{Result, SandboxStrategy, SavedState, text};
use retake_tree_store::{Omissions, Uncovered, uncovered};

use super::{member::Member, open::Session};
use crate::model::Checkpoint;

/// A line of a state's `not_covered`, and the entry that it is about if it names one.
struct Gap {
    line: String,
    entry: Option<Uncovered>,
}

impl Gap {
    fn advice(&self) -> String {
        let Some(pattern) = self.entry.as_ref().and_then(Uncovered::pattern_to_include) else {
            return String::new();
        };
        let option = format!("--include={}", text::shell_word(pattern));
        format!(
            " To keep what is written there, give `{option}` to `run`, `plan new` or `checkpoint`."
        )
    }
}

impl Session {
    /// Those of `lines`, which are about `state`, that matter to the user's work.
    async fn gaps(
        &self,
        member: &Member,
        state: &SavedState,
        lines: Vec<String>,
    ) -> Result<Vec<Gap>> {
        let lines: Vec<_> = lines.into_iter().filter(|line| !Omissions::is_caveat(line)).collect();
        let mut entries = Vec::new();
        if !lines.is_empty() && member.record.resource.resource_type.is_directory() {
            let state = state.clone();
            let rules = member.record.rules.clone();
            entries = self.context.store.run(move |store| uncovered(store, &state, &rules)).await?;
        }
        let mut gaps = Vec::new();
        for line in lines {
            let entry = entries.iter().find(|entry| entry.to_string() == line).cloned();
            if !entry.as_ref().is_some_and(|entry| entry.is_derived) {
                gaps.push(Gap { line, entry });
            }
        }
        Ok(gaps)
    }

    /// A sentence for each thing that `checkpoint` does not cover, unless `parent` did not either.
    pub(crate) async fn losses_of_coverage(
        &self,
        parent: &Checkpoint,
        checkpoint: &Checkpoint,
    ) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            let state = &checkpoint.sandboxes[index].state;
            let mut lines = state.not_covered.clone();
            lines.retain(|line| !parent.sandboxes[index].state.not_covered.contains(line));
            for gap in self.gaps(member, state, lines).await? {
                sentences.push(format!(
                    "Not covered in `{}` from here on, so changes there cannot be undone: {}.{}",
                    member.record.resource.name,
                    gap.line,
                    gap.advice()
                ));
            }
        }
        Ok(sentences)
    }

    /// A sentence for each thing that was written in an isolated sandbox and is not in `states`.
    /// It is lost when the sandbox is removed.
    pub(crate) async fn unsaved(&self, states: &[SavedState]) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        for (member @ Member { record, .. }, state) in self.members.iter().zip(states) {
            let Some(root) = record.location.as_path() else { continue };
            if !record.resource.resource_type.is_directory()
                || record.in_place
                || !member.sandbox.exists().await?
            {
                continue;
            }
            for gap in self.gaps(member, state, state.not_covered.clone()).await? {
                // Clones and copies start with the original's caches. Other sandboxes start without.
                if matches!(
                    record.strategy,
                    SandboxStrategy::CopyOnWrite | SandboxStrategy::FilesystemCopy
                ) && let Some(entry) = gap.entry.clone()
                {
                    let root = root.to_owned();
                    let made = self.base().await?.created_at;
                    if !self.context.store.run(move |_| entry.was_written(&root, made)).await? {
                        continue;
                    }
                }
                sentences.push(format!(
                    "Not covered, and removed with the sandbox: {}. What was written there is dropped.{}",
                    gap.line,
                    gap.advice()
                ));
            }
        }
        Ok(sentences)
    }
}
