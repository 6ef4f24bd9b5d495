//! Making sure that what stands at an original's path is still that original.
//!
//! | At the path | In place | Otherwise |
//! |---|---|---|
//! | The same directory, or a copy that resembles it | Goes on | Goes on |
//! | Nothing, or a new and empty directory | A state, to roll back from | Refused |
//! | A bare mount point, or something unrelated | Refused | Refused |

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Error, ErrorKind, ResourceType, Result, SavedState, text};
use retake_tree_store::{Identity, Whereabouts, is_missing, resembles};

use super::open::Session;
use crate::{blocking::blocking_short, catalog::SandboxEntry};

/// An original that is not at its path.
pub(super) struct Absence {
    resource: String,
    path: PathBuf,
    cause: Cause,
}

enum Cause {
    Gone,
    /// The mount at this path, which held it, is gone.
    Unmounted(PathBuf),
    Replaced,
}

/// The original's path, if it is a file or a directory on this machine.
fn path_on_host(entry: &SandboxEntry) -> Option<&Path> {
    entry.record.location.as_path()?;
    entry.record.resource.location.as_path()
}

async fn whereabouts(entry: &SandboxEntry, path: &Path) -> Result<Whereabouts> {
    let identity = entry.identity.clone();
    let path = path.to_owned();
    let is_mount = entry.record.resource.resource_type == ResourceType::FsMount;
    blocking_short(move || match identity {
        Some(identity) => identity.look_at(&path),
        None => Whereabouts::of_unrecorded(&path, is_mount),
    })
    .await
}

impl Session {
    fn protected(&self) -> impl Iterator<Item = &SandboxEntry> {
        self.plan.sandboxes.iter().filter(|entry| entry.is_protected())
    }

    /// The first original that is not where the plan knew it.
    pub(super) async fn absent_original(&self) -> Result<Option<Absence>> {
        for (index, entry) in self.protected().enumerate() {
            let Some(path) = path_on_host(entry) else { continue };
            let is_directory = entry.record.resource.resource_type.is_directory();
            let cause = match whereabouts(entry, path).await? {
                Whereabouts::Unmounted(mount) => Cause::Unmounted(mount),
                // Programs delete a database and make it anew, which its own backend deals with.
                _ if !is_directory => continue,
                Whereabouts::Same => continue,
                Whereabouts::Gone | Whereabouts::Emptied if self.in_place() => continue,
                Whereabouts::Gone => Cause::Gone,
                Whereabouts::Emptied | Whereabouts::Other => {
                    let known = self.last_known(index).await?;
                    let path = path.to_owned();
                    let identity = entry.identity.clone();
                    let is_copy = self
                        .context
                        .store
                        .run(move |store| resembles(store, &known, identity.as_ref(), &path));
                    if is_copy.await? {
                        continue;
                    }
                    Cause::Replaced
                }
            };
            let resource = entry.record.resource.name.clone();
            return Ok(Some(Absence { resource, path: path.to_owned(), cause }));
        }
        Ok(None)
    }

    /// The latest state that a member's original is known to have existed in.
    async fn last_known(&self, member: usize) -> Result<SavedState> {
        if !self.in_place() {
            return Ok(match self.plan.applies.last() {
                Some(applied) => applied.after[member].clone(),
                None => self.merge_base().await?.swap_remove(member),
            });
        }
        let mut checkpoint = self.head().await?;
        while is_missing(&checkpoint.sandboxes[member].state)
            && let Some(parent) = &checkpoint.parent_id
        {
            checkpoint = self.context.catalog.checkpoint(parent).await?;
        }
        Ok(checkpoint.sandboxes.swap_remove(member).state)
    }

    /// Whether the plan works in place, and something unrelated has taken that place.
    pub(crate) async fn is_displaced(&self) -> Result<bool> {
        if !self.in_place() || self.plan.closed_at.is_some() {
            return Ok(false);
        }
        let absence = self.absent_original().await?;
        Ok(absence.is_some_and(|absence| matches!(absence.cause, Cause::Replaced)))
    }

    /// Fails unless every original is where the plan knew it. If one has been replaced by a copy of
    /// itself, the copy counts as the original from here on.
    pub(crate) async fn require_originals(&mut self) -> Result<()> {
        if let Some(absence) = self.absent_original().await? {
            return Err(self.refusal(absence));
        }
        if self.note_identities(false).await? {
            let sandboxes = self.plan.sandboxes.clone();
            self.context.catalog.set_field(&self.plan.id, "sandboxes", sandboxes).await?;
        }
        Ok(())
    }

    /// Fails if an original has been unmounted or replaced, since whatever an operation had half
    /// written there is then out of reach.
    pub(crate) async fn refuse_replaced_originals(&self) -> Result<()> {
        match self.absent_original().await? {
            Some(Absence { cause: Cause::Gone, .. }) | None => Ok(()),
            Some(absence) => Err(self.refusal(absence)),
        }
    }

    /// A write in place may have made a directory anew, or filled one that was new and empty.
    pub(crate) async fn note_written_originals(&mut self) -> Result<()> {
        if self.in_place() {
            self.note_identities(true).await?;
        }
        Ok(())
    }

    /// Records the identity of what is at each original's path, and says whether any has changed.
    /// A new and empty directory is recorded only if `even_if_empty`: the original may have moved.
    pub(crate) async fn note_identities(&mut self, even_if_empty: bool) -> Result<bool> {
        let mut has_changed = false;
        for entry in self.plan.sandboxes.iter_mut().filter(|entry| entry.is_protected()) {
            let Some(path) = path_on_host(entry).map(Path::to_owned) else { continue };
            let found = whereabouts(entry, &path).await?;
            let is_known = if entry.identity.is_none() {
                false
            } else if entry.record.resource.resource_type.is_directory() {
                match found {
                    Whereabouts::Other => false,
                    Whereabouts::Emptied => !even_if_empty,
                    Whereabouts::Same | Whereabouts::Gone | Whereabouts::Unmounted(_) => true,
                }
            } else {
                true
            };
            if !is_known && let Some(identity) = blocking_short(move || Identity::of(&path)).await?
            {
                entry.identity = Some(identity);
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    fn refusal(&self, Absence { resource, path, cause }: Absence) -> Error {
        let id = &self.plan.id;
        let shown = text::path(&path);
        let head = self.plan.head.as_ref().map_or("CHECKPOINT", |head| head.as_str());
        let export =
            format!("`retake plan export {id} {head} DIR` writes out its last checkpoint.");
        let (message, advice) = match cause {
            Cause::Gone => (
                format!("{shown} is gone: it was moved or removed since plan {id} was made"),
                "Put it back there.".to_owned(),
            ),
            Cause::Unmounted(mount) => (
                format!(
                    "{} is no longer mounted, so {shown} is not what plan {id} protects",
                    text::path(mount)
                ),
                "Mount it again.".to_owned(),
            ),
            Cause::Replaced => (
                format!(
                    "{shown} is not the directory that plan {id} protects: an unrelated one has replaced it"
                ),
                if self.in_place() {
                    format!(
                        "If the former one was moved, run retake there, and its history follows. If it was \
                         deleted, move this one away, and `retake plan rollback {id} {head}` brings it back."
                    )
                } else {
                    "Put the former one back there.".to_owned()
                },
            ),
        };
        Error::new(ErrorKind::SandboxLost, message)
            .with_resource(resource)
            .with_path(path)
            .with_hint(format!("{advice} {export}"))
    }
}
