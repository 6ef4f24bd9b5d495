//! Finding the originals of a pulled plan, and making those that do not exist.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Error, ErrorKind, MovedDirectory, NewOriginal, PlanId, Resource, ResourceType, Result, Rules,
    SandboxRequest, SandboxStrategy, SavedState, Side, text,
};
use retake_store::{Store, blocking, random, remove_tree, write_note};

use super::{
    destinations::Destination,
    history::{History, PushedResource},
    push::{host, without_passwords},
    relatives::Relatives,
};
use crate::{
    catalog::KnownOriginal,
    context::Context,
    home::{Lock, lock},
    kinds::kind_of,
    model::{detect, encloses},
    operations::ArrivingResource,
};

/// A resource of a pulled plan, on this machine.
pub(super) struct Original {
    pub(super) resource: Resource,
    follows: Option<usize>,
    exists: bool,
    /// Which of the plan's originals it is, if any.
    same_as: Option<KnownOriginal>,
    /// The state that this pull makes it in, or that one which was cut short has made it in.
    made_in: Option<SavedState>,
}

impl Original {
    pub(super) fn is_made(&self) -> bool {
        self.made_in.is_some()
    }

    pub(super) fn arriving(&self, pushed: &PushedResource) -> ArrivingResource {
        let is_made = self.is_made();
        let same_as = if is_made { Some(pushed.original.clone()) } else { self.same_as.clone() };
        let earlier_originals = pushed.originals().cloned().collect();
        ArrivingResource { same_as, earlier_originals, is_made }
    }

    /// Whether it was there before the pull, and may lack what the plan began with.
    pub(super) fn is_stranger(&self) -> bool {
        !self.is_made() && self.same_as.is_none()
    }
}

/// Says that a pull is making the original, or has made it and has not made its plan yet.
fn note_of(context: &Context, resource: &Resource) -> PathBuf {
    let lock = lock::original_file(context.home(), &resource.location);
    context.home().join("pulls").join(lock.file_name().unwrap_or_default())
}

/// Keeps other operations of this store from making or writing these originals.
pub(super) async fn lock_all(context: &Context, destinations: &[Destination]) -> Result<Vec<Lock>> {
    let file = |it: &Destination| lock::original_file(context.home(), &it.resource.location);
    let mut files: Vec<PathBuf> = destinations.iter().map(file).collect();
    files.sort();
    files.dedup();
    let mut locks = Vec::new();
    for file in files {
        locks.push(Lock::take(file, "an original of the plan").await?);
    }
    Ok(locks)
}

/// Looks at each destination.
pub(super) async fn find(
    context: &Context,
    history: &History,
    destinations: Vec<Destination>,
) -> Result<Vec<Original>> {
    let host = host()?;
    let head = &history.checkpoints[history.position_of_head()];
    let all: Vec<Resource> = destinations.iter().map(|it| it.resource.clone()).collect();
    let relatives = Relatives::find(context, history).await?;
    let mut originals = Vec::new();
    for (index, (pushed, destination)) in history.resources.iter().zip(destinations).enumerate() {
        let Destination { resource, follows, known_to } = destination;
        let location = without_passwords(&resource.location);
        let is_same = |known: &&KnownOriginal| {
            (known.host == host && known.location == location) || known_to.contains(&known.plan)
        };
        let same_as = pushed.originals().rfind(is_same).cloned();
        let backend = context.registry.find(&resource.resource_type, &SandboxStrategy::Snapshot)?;
        let found = backend.has_original(&resource).await;
        let exists = match found.map_err(|error| error.with_resource(&resource.name))? {
            Some(exists) => exists,
            None if same_as.is_some() => true,
            None => return Err(cannot_move(pushed)),
        };
        let state = pushed.original.base_after(head.bases.update_time());
        // After a pull has failed, the user may have put something of their own there.
        let is_made = !exists
            || (note_of(context, &resource).exists()
                && holds(context, &resource, &all, &history.rules, state).await?);
        let same_as = relatives.knowledge_of(index, &resource.location, same_as);
        let made_in = is_made.then(|| state.clone());
        originals.push(Original { resource, follows, exists, same_as, made_in });
    }
    for original in &originals {
        // Only the manifest has named that path in a directory of the user's.
        if !original.exists && original.follows.is_some_and(|outer| !originals[outer].is_made()) {
            return Err(missing_in_own_directory(&original.resource));
        }
    }
    Ok(originals)
}

/// Whether `resource`, which is one of `all`, is in `state`.
async fn holds(
    context: &Context,
    resource: &Resource,
    all: &[Resource],
    rules: &Rules,
    state: &SavedState,
) -> Result<bool> {
    let scratch = context.store.run(Store::scratch).await?;
    let id = PlanId::from_bits(random()?);
    let mut request = SandboxRequest::new(id, resource.clone(), scratch.path().to_owned());
    request.in_place = true;
    request.rules = rules.clone();
    let inside = || all.iter().filter(|other| encloses(resource, other));
    request.ceded = inside().map(|other| other.location.clone()).collect();
    let backend = context.registry.find(&resource.resource_type, &SandboxStrategy::Snapshot)?;
    let mut record = backend.reserve(&request).await?;
    for file in inside() {
        let sidecars =
            file.location.as_path().map(|path| kind_of(&file.resource_type).sidecars(path));
        record.ceded_sidecars.extend(sidecars.into_iter().flatten());
    }
    let sandbox = backend.open(&record).await?;
    let compared = async { sandbox.diff(state, &sandbox.save(Side::Original).await?, &[]).await };
    let compared = compared.await;
    backend.destroy(&record).await?;
    Ok(compared?.changes.is_empty())
}

fn missing_in_own_directory(Resource { name, location, .. }: &Resource) -> Error {
    let message = format!("`{name}` is not at {location}, and the directory around it is your own");
    let at = text::shell_word(format!("{name}={location}"));
    Error::new(ErrorKind::InvalidInput, message).with_resource(name).with_hint(format!(
        "To get the whole project, pull it to a new directory. To have the file made in this one, pass `--at {at}`."
    ))
}

fn cannot_move(PushedResource { name, resource_type, original, .. }: &PushedResource) -> Error {
    let message = format!(
        "`{name}` is of type {resource_type}, so it can be pulled only to {} on {}",
        original.location,
        text::escape(&original.host)
    );
    Error::new(ErrorKind::Unsupported, message)
        .with_resource(name)
        .with_hint(format!("Leave it out with `--without {}`.", text::shell_word(name)))
}

/// Makes the originals that do not exist. The directories come first, since the others may lie in
/// them or mount them.
pub(super) async fn make_missing(
    context: &Context,
    history: &History,
    originals: &mut [Original],
) -> Result<()> {
    let mut directories = Vec::new();
    for (pushed, original) in history.resources.iter().zip(&*originals) {
        if pushed.resource_type.is_directory()
            && let Some(from) = pushed.original.location.as_path()
            && let Some(to) = original.resource.location.as_path()
        {
            directories.push(MovedDirectory { from: from.to_owned(), to: to.to_owned() });
        }
    }
    let mut order: Vec<(usize, &mut Original)> = originals.iter_mut().enumerate().collect();
    order.sort_by_key(|(_, original)| !original.resource.resource_type.is_directory());
    for (index, original) in order {
        if let Some(state) = original.made_in.clone().filter(|_| !original.exists) {
            let saved =
                history.checkpoints.iter().rev().map(|it| it.sandboxes[index].state.clone());
            let other_states = saved
                .chain(history.resources[index].originals().map(|it| it.base.clone()))
                .collect();
            let resource = original.resource.clone();
            let request =
                NewOriginal { resource, state, other_states, directories: directories.clone() };
            make(context, request)
                .await
                .map_err(|error| error.with_resource(&original.resource.name))?;
        }
        settle_type(original).await?;
    }
    Ok(())
}

async fn make(context: &Context, request: NewOriginal) -> Result<()> {
    let resource = request.resource.clone();
    let path = note_of(context, &resource);
    let _writing = context.store.interrupt().needs_cleanup();
    blocking(move || write_note(&path, &())).await?;
    let backend = context.registry.find(&resource.resource_type, &SandboxStrategy::Snapshot)?;
    let notes = backend.make_original(request).await?;
    context.notice(&format!("Made `{}` at {}.", resource.name, resource.location));
    notes.iter().for_each(|note| context.notice(note));
    Ok(())
}

/// A directory may be a checkout or a mount's root here, and not have been one there.
async fn settle_type(original: &mut Original) -> Result<()> {
    let is_made = original.is_made();
    let resource = &mut original.resource;
    let Some(path) = resource.location.as_path().map(Path::to_owned) else { return Ok(()) };
    if !resource.resource_type.is_directory() {
        return Ok(());
    }
    resource.resource_type = detect(&path).await?.resource_type;
    // A worktree would be registered in whichever repository the manifest's `.git` leads to.
    let is_whole = path.join(".git").symlink_metadata().is_ok_and(|found| found.is_dir())
        && !path.join(".git/commondir").exists();
    if is_made && !is_whole && resource.resource_type == ResourceType::GitCheckout {
        resource.resource_type = ResourceType::FsDirectory;
    }
    Ok(())
}

/// Called once the plan is made. From then on, these are originals like any other.
pub(super) async fn finish(context: &Context, originals: &[Original]) -> Result<()> {
    let made = originals.iter().filter(|original| original.is_made());
    let notes: Vec<PathBuf> = made.map(|original| note_of(context, &original.resource)).collect();
    blocking(move || notes.iter().try_for_each(|note| remove_tree(note))).await
}
