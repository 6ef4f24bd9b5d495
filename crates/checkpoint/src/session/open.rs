//! A plan with its sandboxes open, and its locks held.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicBool},
};

use retake_sandbox_core::{Choices, MergeKind, Resource, Result, Side, Watch};

use super::member::Member;
use crate::{
    catalog::{Journal, PlanRecord},
    context::Context,
    home::{Lock, lock, secrets},
    model::{Checkpoint, Confirmation},
};

pub(crate) struct Session {
    pub(crate) context: Arc<Context>,
    /// Changes to it are stored by [`Session::store`].
    pub(crate) plan: PlanRecord,
    /// One for each protected sandbox. Every list of states is in this order.
    pub(crate) members: Vec<Member>,
    /// Checkpoints that are not stored yet.
    pub(crate) unstored: Vec<Checkpoint>,
    /// Whether saves may rely on a watcher.
    pub(crate) watch: Watch,
    /// Whether writes may end other programs' connections.
    pub(crate) disconnect: bool,
    /// Where the changes come from that it merges into its sandboxes.
    pub(crate) merge_kind: MergeKind,
    /// The answers to single conflicts, by the name of their resource.
    pub(crate) choices: BTreeMap<String, Choices>,
    /// What the user has agreed to. If set, nothing else may be written.
    pub(crate) confirmed: Option<Arc<Confirmation>>,
    /// For a checkpoint of work that it finds unsaved.
    pub(crate) work_metadata: BTreeMap<String, String>,
    /// Set when a write has failed, and is worth another attempt.
    pub(crate) may_retry: Arc<AtomicBool>,
    pub(crate) original_locks: Vec<Lock>,
    /// Absent if the plan is open only for reading.
    pub(crate) plan_lock: Option<Lock>,
}

impl Session {
    /// Opens a plan for reading what is saved.
    pub(crate) async fn read(context: &Arc<Context>, mut plan: PlanRecord) -> Result<Self> {
        secrets::load(context.home(), &mut plan).await?;
        for file in &context.protected_files {
            if !plan.protected_files.contains(file) {
                plan.protected_files.push(file.clone());
            }
        }
        let mut members = Vec::new();
        for entry in plan.sandboxes.iter().filter(|entry| entry.is_protected()) {
            let mut record = plan.record_for_backend(entry);
            // Inside the plan's commands, a sandbox that lies within its original can be reached
            // only at the original's path, where it is mounted.
            if context.is_inside(&plan.id)
                && let Some(sandbox) = record.location.as_path()
                && let Some(original) = record.resource.location.as_path()
                && sandbox.starts_with(original)
            {
                record.location = record.resource.location.clone();
            }
            let backend =
                context.registry.find(&record.resource.resource_type, &record.strategy)?;
            members.push(Member { sandbox: backend.open(&record).await?.into(), record });
        }
        Ok(Self {
            context: Arc::clone(context),
            plan,
            members,
            unstored: Vec::new(),
            watch: Watch::Off,
            disconnect: false,
            merge_kind: MergeKind::Own,
            choices: BTreeMap::new(),
            confirmed: None,
            work_metadata: BTreeMap::new(),
            may_retry: Arc::default(),
            original_locks: Vec::new(),
            plan_lock: None,
        })
    }

    /// Locks the originals, if writing `side` would write them.
    pub(crate) async fn lock_originals(&mut self, side: Side) -> Result<()> {
        let writes_originals = side == Side::Original || self.in_place();
        if !writes_originals || !self.original_locks.is_empty() {
            return Ok(());
        }
        // Every process takes them in the order of their files, so that none can deadlock.
        let mut subjects_by_file = BTreeMap::new();
        for resource in self.resources() {
            let file = lock::original_file(self.context.home(), &resource.location);
            subjects_by_file.insert(file, resource.location.to_string());
        }
        for (file, subject) in subjects_by_file {
            self.original_locks.push(Lock::take(file, &subject).await?);
        }
        Ok(())
    }

    pub(crate) fn resources(&self) -> Vec<&Resource> {
        self.members.iter().map(|member| &member.record.resource).collect()
    }

    pub(crate) fn in_place(&self) -> bool {
        self.plan.sandboxes.iter().any(|entry| entry.record.in_place)
    }

    /// The position of the member that captures writes outside the others.
    pub(crate) fn outside(&self) -> Option<usize> {
        self.members.iter().position(|member| member.record.resource.is_outside())
    }

    /// The first member whose sandbox is gone.
    pub(crate) async fn first_lost_member(&self) -> Result<Option<&Member>> {
        for member in &self.members {
            if !member.sandbox.exists().await? {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    /// Stores the plan, its new checkpoints and the change to its journal, all or nothing.
    /// This writes the catalog and nothing else.
    pub(crate) async fn store(&mut self, journal: Journal) -> Result<()> {
        self.context.catalog.write(&self.plan, std::mem::take(&mut self.unstored), journal).await
    }
}
