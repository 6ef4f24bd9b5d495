//! Saving the states of all of a plan's resources.

use std::path::PathBuf;

use futures_util::future::join_all;
use retake_sandbox_core::{ResourceType, Result, SavedState, Side};
use retake_store::Store;
use retake_tree_store::with_hidden_paths;

use super::{member::Member, open::Session};

/// Whether saving it holds up nothing else. Saving a container pauses it, and with it any database
/// that it serves or has locked. What a downstream backend does is not known.
fn is_saved_beside_others(member: &Member) -> bool {
    let kind = &member.record.resource.resource_type;
    kind.is_directory()
        || (member.sandbox.capabilities().sql && !matches!(kind, ResourceType::Custom(_)))
}

impl Session {
    /// Calls `save` with each member and its position: side by side where that is safe, and then one
    /// after the other. A failure is returned only when all that has begun has ended.
    async fn save_each<'a, F: Future<Output = Result<SavedState>>>(
        &'a self,
        save: impl Fn(usize, &'a Member) -> F,
    ) -> Result<Vec<SavedState>> {
        let mut together = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            if is_saved_beside_others(member) {
                together.push(save(index, member));
            }
        }
        let mut saved =
            join_all(together).await.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        let mut states = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            if is_saved_beside_others(member) {
                states.extend(saved.next());
            } else {
                states.push(save(index, member).await?);
            }
        }
        Ok(states)
    }

    /// Saves every sandbox. That makes no checkpoint.
    pub(crate) async fn save_sandboxes(&self) -> Result<Vec<SavedState>> {
        let states = self.save_each(|_, member| member.sandbox.save(Side::Sandbox)).await?;
        self.with_hidden_paths(states).await
    }

    /// Saves every original, for a write between the two sets of states in `known`.
    pub(crate) async fn save_originals(
        &self,
        known: [&[SavedState]; 2],
    ) -> Result<Vec<SavedState>> {
        self.save_each(|index, member| async move {
            member.sandbox.save_original(&known.map(|all| all[index].clone())).await
        })
        .await
    }

    /// Saves one side. A sandbox that is lost counts as it was last saved.
    pub(crate) async fn save_what_exists(&self, side: Side) -> Result<Vec<SavedState>> {
        let head = &self.head().await?.states();
        if side == Side::Original {
            return self.save_originals([&self.merge_base().await?, head]).await;
        }
        let states = self.save_each(|index, Member { sandbox, .. }| async move {
            if sandbox.exists().await? { sandbox.save(side).await } else { Ok(head[index].clone()) }
        });
        self.with_hidden_paths(states.await?).await
    }

    /// Saves every sandbox, for a state that no write will build on.
    pub(crate) async fn save_watched(&self) -> Result<Vec<SavedState>> {
        let states = self.save_each(|_, member| member.sandbox.save_watched(self.watch)).await?;
        self.with_hidden_paths(states).await
    }

    /// [`save_watched`](Self::save_watched) for a plan that nobody else knows yet. Its isolated
    /// directories are as they were made.
    pub(crate) async fn save_new_plan(&self) -> Result<Vec<SavedState>> {
        let head = &self.head().await?.states();
        let states = self.save_each(|index, Member { record, sandbox }| async move {
            if record.resource.resource_type.is_directory() && !record.in_place {
                return Ok(head[index].clone());
            }
            sandbox.save_watched(self.watch).await
        });
        self.with_hidden_paths(states.await?).await
    }

    /// Inside a command, a hidden path cannot be read. It counts as the head has it.
    async fn with_hidden_paths(&self, mut states: Vec<SavedState>) -> Result<Vec<SavedState>> {
        for (index, Member { record, .. }) in self.members.iter().enumerate() {
            let Some(root) = record.resource.location.as_path() else { continue };
            let inside =
                self.plan.surroundings.hide.iter().flat_map(|path| path.strip_prefix(root));
            let hidden: Vec<PathBuf> = inside.map(PathBuf::from).collect();
            if record.resource.resource_type.is_directory() && !hidden.is_empty() {
                let (state, head) =
                    (states[index].clone(), self.head().await?.states().swap_remove(index));
                let keep = move |store: &Store| with_hidden_paths(store, state, &head, &hidden);
                states[index] = self.context.store.run(keep).await?;
            }
        }
        Ok(states)
    }
}
