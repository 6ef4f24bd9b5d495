//! Pushing a plan.

use std::{collections::HashSet, sync::Arc, time::SystemTime};

use retake_remote::{Access, Address, Outgoing, Version};
use retake_sandbox_core::{
    CheckpointId, Difference, Error, ErrorKind, IoContext, Location, PlanId, Result,
    SandboxStrategy, Url, text,
};
use retake_store::random;

use super::{
    history::{History, PushedResource, detach},
    push_notes::{LastPush, PushNote, note_failure},
    remote::Remote,
};
use crate::{
    catalog::{KnownOriginal, PlanRecord},
    context::Context,
    model::Checkpoint,
    session::{Member, Session},
};

/// What a push has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pushed {
    /// The checkpoint that a pull starts at.
    pub checkpoint_id: CheckpointId,
    /// How many checkpoints the remote has of the plan.
    pub checkpoints: u64,
    /// How many objects were sent.
    pub sent_objects: u64,
    /// The size of all that was sent. It is 0 if the remote was up to date.
    pub sent_bytes: u64,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
}

/// The name of this machine.
pub(super) fn host() -> Result<String> {
    whoami::hostname().map_err(std::io::Error::from).context("find", "this machine's name")
}

/// Pushes the plan as it is stored. The caller has its lock for pushing.
pub(crate) async fn push(context: &Arc<Context>, id: &PlanId, remote: &Remote) -> Result<Pushed> {
    let error = match send(context, id, remote).await {
        Ok(pushed) => return Ok(pushed),
        Err(error) => error,
    };
    // A mistyped remote is not to be reported for ever after.
    if PushNote::load(context, id, remote).await?.last.is_some() {
        note_failure(context, id, remote, &error).await?;
    }
    Err(error)
}

async fn send(context: &Arc<Context>, id: &PlanId, remote: &Remote) -> Result<Pushed> {
    let _lease = context.lease().await?;
    let session = Session::lock(context, id).await?;
    refuse_inside(context, &session.plan, remote)?;
    let (history, mut notes) = session.history().await?;
    // The plan is free for other work while it is sent.
    drop(session);
    let open = remote.open(context, Access::Push).await?;

    // A manifest may be written although this process never learns of it.
    let mut note = PushNote::load(context, id, remote).await?;
    let plan = id.to_string();
    let present = open.run(move |remote| remote.versions(Some(&plan))).await?;
    note.versions.retain(|own| present.iter().any(|version| version.id == *own));
    let replaces = note.versions.clone();
    let version = Version { plan: id.to_string(), id: PlanId::from_bits(random()?).to_string() };
    note.versions.push(version.id.clone());
    note.save(context, id, remote).await?;
    if present.len() > replaces.len() {
        notes.push(format!(
            "A copy of this store has pushed plan {id} too. Both versions stay, and `retake remote list` shows them."
        ));
    }

    let outgoing = Outgoing {
        version,
        replaces,
        snapshots: history.snapshots(),
        summary: serde_json::to_value(history.summary(host()?)).context("describe", "the plan")?,
        history: serde_json::to_vec(&history).context("describe", "the plan")?,
    };
    let sent = open.run(|remote| remote.push(outgoing)).await?;
    match sent.untidy {
        None => note.versions = vec![sent.version.id],
        Some(error) => notes.push(format!(
            "The plan is pushed, but files that it no longer needs stay: {}.",
            error.describe()
        )),
    }
    let checkpoints: Vec<CheckpointId> = history.checkpoints.into_iter().map(|it| it.id).collect();
    let count = checkpoints.len() as u64;
    note.last = Some(LastPush { time: SystemTime::now(), head: history.head.clone(), checkpoints });
    note.failure = None;
    if let Err(error) = note.save(context, id, remote).await {
        notes.push(format!(
            "The plan is pushed, but `status` will not say so: {}.",
            error.describe()
        ));
    }
    Ok(Pushed {
        checkpoint_id: history.head,
        checkpoints: count,
        sent_objects: sent.objects,
        sent_bytes: sent.bytes,
        notes,
    })
}

/// A checkpoint would save such a remote, and a rollback would take its files away.
fn refuse_inside(context: &Context, plan: &PlanRecord, remote: &Remote) -> Result<()> {
    let Address::Directory(path) = &remote.address else { return Ok(()) };
    let Some(nearest) = path.ancestors().find_map(|path| path.canonicalize().ok()) else {
        return Ok(());
    };
    let resources = plan.sandboxes.iter().map(|entry| &entry.record.resource);
    let directories = resources.filter(|resource| resource.resource_type.is_directory());
    let mut roots = directories.filter_map(|it| it.location.as_path()).chain([context.home()]);
    match roots.find(|root| nearest.starts_with(root)) {
        Some(root) => {
            let message = format!("the remote {remote} lies inside {}", text::path(root));
            Err(Error::new(ErrorKind::InvalidInput, message).with_hint(
                "Choose a directory outside the plan's resources and retake's own state.",
            ))
        }
        None => Ok(()),
    }
}

/// Why a member's states are of no use on another machine, if they are not.
fn obstacle(Member { record, sandbox }: &Member) -> Option<&'static str> {
    if record.resource.is_outside() {
        Some("its paths belong to this machine")
    } else if !sandbox.capabilities().lasting_states {
        Some("its states last only as long as its sandbox")
    } else if matches!(record.strategy, SandboxStrategy::Custom(_)) {
        Some("its states are not in retake's store")
    } else {
        None
    }
}

impl Session {
    /// The plan as a manifest has it, and sentences about what that leaves out.
    async fn history(&self) -> Result<(History, Vec<String>)> {
        let head = self.head().await?;
        let in_place = self.in_place() && self.plan.closed_at.is_none();
        let mut checkpoints = self.context.catalog.checkpoints(&self.plan.id).await?;
        let entries = self.plan.sandboxes.iter().filter(|entry| entry.is_protected());
        let mut resources = Vec::new();
        for (entry, mut original) in entries.zip(self.own_originals(&checkpoints).await?) {
            if in_place {
                original.reset(head.sandboxes[resources.len()].state.clone());
            }
            let mut earlier_originals = entry.earlier_originals.clone();
            earlier_originals
                .retain(|it| it.host != original.host || it.location != original.location);
            earlier_originals.iter_mut().for_each(|earlier| earlier.follow(&checkpoints));
            resources.push(PushedResource {
                name: entry.record.resource.name.clone(),
                resource_type: entry.record.resource.resource_type.clone(),
                env: entry.env.clone(),
                original,
                earlier_originals,
            });
        }
        for checkpoint in &mut checkpoints {
            detach(checkpoint);
            for saved in &mut checkpoint.sandboxes {
                saved.location = without_passwords(&saved.location);
            }
        }
        let mut history = History {
            name: self.plan.name.clone(),
            ancestors: self.plan.ancestors.clone(),
            metadata: self.plan.metadata.clone(),
            rules: self.members[0].record.rules.clone(),
            in_place,
            resources,
            checkpoints,
            head: head.id,
        };
        history
            .keep_resources(&Vec::from_iter(self.members.iter().map(|it| obstacle(it).is_none())));
        let notes = self.notes_on_what_stays().await?;
        if history.resources.is_empty() {
            let message = format!("plan {} has nothing that can be pushed", self.plan.id);
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(notes.join(" ")));
        }
        Ok((history, notes))
    }

    /// Each member's original, with the merge base that each of the `checkpoints` has for it.
    async fn own_originals(&self, checkpoints: &[Checkpoint]) -> Result<Vec<KnownOriginal>> {
        let host = host()?;
        let before_updates = Checkpoint { bases: Default::default(), ..self.base().await? };
        let mut originals = Vec::new();
        for (member, base) in self.members.iter().zip(self.merge_base_at(&before_updates).await?) {
            let location = without_passwords(&member.record.resource.location);
            let (plan, host) = (self.plan.id.clone(), host.clone());
            originals.push(KnownOriginal { plan, host, location, base, updates: Vec::new() });
        }
        let mut seen = HashSet::new();
        for checkpoint in checkpoints {
            if let Some(time) = checkpoint.bases.update_time().filter(|time| seen.insert(*time)) {
                for (original, base) in
                    originals.iter_mut().zip(self.merge_base_at(checkpoint).await?)
                {
                    original.updates.push((time, base));
                }
            }
        }
        Ok(originals)
    }

    async fn notes_on_what_stays(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for entry in self.plan.sandboxes.iter().filter(|entry| !entry.is_protected()) {
            let name = &entry.record.resource.name;
            notes.push(format!("`{name}` is not pushed: its strategy is `none`."));
        }
        let (base, head) = (self.base().await?.states(), self.head().await?.states());
        for (index, member) in self.members.iter().enumerate() {
            let Some(obstacle) = obstacle(member) else { continue };
            if member.record.resource.is_outside() {
                let diff = member.sandbox.diff(&base[index], &head[index], &[]).await?;
                if diff.difference != Difference::Real {
                    continue;
                }
            }
            notes.push(format!("`{}` is not pushed: {obstacle}.", member.record.resource.name));
        }
        Ok(notes)
    }
}

/// A location has no login's password, but may have that of a key among its parameters.
pub(super) fn without_passwords(location: &Location) -> Location {
    let Some(mut url) = location.as_address().and_then(Url::parse) else { return location.clone() };
    url.secret = None;
    url.parameters.retain(|pair| !pair.split('=').next().unwrap_or(pair).contains("password"));
    Location::Address(url.expose())
}
