//! A plan with its sandboxes open, and its locks held.

mod coverage;
mod lineage;
mod originals;
mod requirements;
mod states;

use std::sync::{Arc, atomic::AtomicBool};

use retake_os::interrupt::InterruptGuard;
use retake_sandbox_core::{
    PlanId, PlanStatus, Resource, Result, Sandbox, SandboxRecord, Side, Watch,
};

use crate::{
    Checkpoint, Confirmation,
    catalog::{Journal, PlanRecord},
    context::Context,
    lock::{self, Lock},
    operations::{
        conclusion::Written,
        recovery::{rivals, settle_rivals},
    },
    secrets,
};

pub(crate) use lineage::release_forks;
pub(crate) use states::Selected;

/// A protected sandbox.
pub(crate) struct Member {
    pub(crate) record: SandboxRecord,
    pub(crate) sandbox: Box<dyn Sandbox>,
}

impl Member {
    pub(crate) fn is_transaction(&self) -> bool {
        self.sandbox.capabilities().transaction
    }
}

pub(crate) struct Session {
    pub(crate) context: Arc<Context>,
    /// Changes to it are stored by [`Session::store`].
    pub(crate) plan: PlanRecord,
    pub(crate) members: Vec<Member>,
    /// Checkpoints that are not stored yet.
    pub(crate) unstored: Vec<Checkpoint>,
    /// The operation whose steps are committed, until its outcome is stored.
    pub(crate) written: Option<Written>,
    /// Keeps Ctrl-C from cutting the end of an operation short.
    pub(crate) settling: Option<InterruptGuard>,
    pub(crate) watch: Watch,
    /// Whether writes may end other programs' connections.
    pub(crate) disconnect: bool,
    /// What writes are limited to.
    pub(crate) confirmed: Option<Arc<Confirmation>>,
    /// Set when a write has failed, and is worth another attempt.
    pub(crate) may_retry: Arc<AtomicBool>,
    originals: Vec<Lock>,
    _lock: Option<Lock>,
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
            // A sandbox that lies inside its original is, for its commands, only in that one's place.
            let paths = record.location.as_path().zip(record.resource.location.as_path());
            if context.is_inside(&plan.id)
                && paths.is_some_and(|(sandbox, original)| sandbox.starts_with(original))
            {
                record.location = record.resource.location.clone();
            }
            let backend =
                context.registry.find(&record.resource.resource_type, &record.strategy)?;
            members.push(Member { sandbox: backend.open(&record).await?, record });
        }
        Ok(Self {
            context: Arc::clone(context),
            plan,
            members,
            unstored: Vec::new(),
            written: None,
            settling: None,
            watch: Watch::Off,
            disconnect: false,
            confirmed: None,
            may_retry: Arc::default(),
            originals: Vec::new(),
            _lock: None,
        })
    }

    /// Locks a plan, and takes back whatever was cut short on it or on its originals.
    pub(crate) async fn lock(context: &Arc<Context>, id: &PlanId) -> Result<Self> {
        let mut session = Self::open_locked(context, id, None).await?;
        session.originals.clear();
        session.follow_parent().await?;
        if session.in_place() {
            settle_rivals(context, &session.resources()).await?;
        }
        Ok(session)
    }

    /// Locks a plan, unless `lock` is its lock already, and recovers that plan alone.
    pub(crate) async fn open_locked(
        context: &Arc<Context>,
        id: &PlanId,
        lock: Option<Lock>,
    ) -> Result<Self> {
        context.require_reach(Some(id))?;
        let lock = match lock {
            Some(lock) => lock,
            None => Lock::take(lock::plan_file(context.home(), id), &format!("plan {id}")).await?,
        };
        let mut session = Self::read(context, context.catalog.plan(id).await?).await?;
        session._lock = Some(lock);
        if !context.is_inside(id) {
            session.require_outside()?;
        }
        session.recover().await?;
        Ok(session)
    }

    /// Locks the originals too, if writing `side` would write them, once they are whole. Then clears the way.
    pub(crate) async fn lock_for(&mut self, side: Side) -> Result<()> {
        self.lock_originals(side).await?;
        // With these locks held, a rival's journal entry can only be one that was abandoned.
        if !self.originals.is_empty() && !rivals(&self.context, &self.resources()).await?.is_empty()
        {
            self.originals.clear();
            settle_rivals(&self.context, &self.resources()).await?;
            self.lock_originals(side).await?;
        }
        if side == Side::Original {
            self.require_originals().await?;
        }
        if self.disconnect {
            for member in &self.members {
                member.sandbox.make_way(side).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn lock_originals(&mut self, side: Side) -> Result<()> {
        if !self.originals.is_empty() || (side == Side::Sandbox && !self.in_place()) {
            return Ok(());
        }
        let lock_of = |resource: &Resource| {
            (
                lock::original_file(self.context.home(), &resource.location),
                resource.location.to_string(),
            )
        };
        let mut files: Vec<_> = self.resources().into_iter().map(lock_of).collect();
        files.sort();
        files.dedup();
        for (file, subject) in files {
            self.originals.push(Lock::take(file, &subject).await?);
        }
        Ok(())
    }

    fn resources(&self) -> Vec<&Resource> {
        self.members.iter().map(|member| &member.record.resource).collect()
    }

    pub(crate) fn in_place(&self) -> bool {
        self.plan.sandboxes.iter().any(|entry| entry.record.in_place)
    }

    /// The first member whose sandbox is gone.
    pub(crate) async fn lost(&self) -> Result<Option<&Member>> {
        for member in &self.members {
            if !member.sandbox.exists().await? {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    pub(crate) async fn status(&self) -> Result<PlanStatus> {
        Ok(match self.plan.status {
            Some(PlanStatus::Active)
                if self.in_place() && self.absent_original().await?.is_some() =>
            {
                PlanStatus::Errored
            }
            Some(PlanStatus::Active) if self.lost().await?.is_none() => PlanStatus::Active,
            Some(PlanStatus::Active) | None => PlanStatus::Errored,
            Some(closed) => closed,
        })
    }

    /// Stores the plan and its new checkpoints, in one transaction with the journal.
    pub(crate) async fn store(&mut self, journal: Journal) -> Result<()> {
        if let Some(written) = self.written.take_if(|_| matches!(journal, Journal::End)) {
            return Box::pin(self.conclude(written)).await;
        }
        self.context.catalog.write(&self.plan, std::mem::take(&mut self.unstored), journal).await
    }
}
