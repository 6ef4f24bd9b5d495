//! What every case starts with: a new original, and a factory that has the backend.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    pin::pin,
};

use retake::{
    Checkpoint, CheckpointOptions, Location, Plan, PlanRequest, Resource, ResourceRequest,
    SandboxFactory, SandboxInfo, Side,
};

use crate::{
    Key, Subject,
    listing::paths_below,
    partner::{Partner, Step},
    stop::{Checked, Stop, applies_if, expect, expect_equal},
};

/// What each value of a new original is.
pub(crate) const START: &str = "start";

pub(crate) struct Fixture<'a> {
    pub(crate) subject: &'a dyn Subject,
    pub(crate) factory: SandboxFactory,
    pub(crate) partner: Partner,
    pub(crate) original: Resource,
    /// Holds retake's state, the original's files, and any export.
    directory: PathBuf,
}

/// The names of all that exists where a backend could leave something behind.
pub(crate) type Inventory = BTreeSet<String>;

/// Setting up and cleaning up.
impl<'a> Fixture<'a> {
    /// Makes `directory`, and everything in it.
    pub(crate) async fn new(subject: &'a dyn Subject, directory: &Path) -> Checked<Self> {
        fs::create_dir(directory)?;
        let directory = directory.canonicalize()?;
        let resource_directory = directory.join("resource");
        fs::create_dir(&resource_directory)?;
        let original = subject.create_resource(&resource_directory).await?;
        subject.write(&original.location, Key::First, START).await?;
        if subject.has_second_key() {
            subject.write(&original.location, Key::Second, START).await?;
        }
        let partner = Partner::default();
        let factory = open_factory(subject, &partner, &directory.join("state")).await?;
        Ok(Self { subject, factory, partner, original, directory })
    }

    /// Purges every plan, since a sandbox may hold something outside the directory.
    pub(crate) async fn clean_up(&self) -> Checked {
        self.partner.reset();
        for plan in self.factory.plans().await? {
            self.factory.plan(&plan.id).await?.purge().await?;
        }
        Ok(())
    }
}

async fn open_factory(
    subject: &dyn Subject,
    partner: &Partner,
    home: &Path,
) -> Checked<SandboxFactory> {
    let builder = subject.register(SandboxFactory::builder(home));
    Ok(builder.backend(partner.clone()).open().await?)
}

/// Which cases apply.
impl Fixture<'_> {
    pub(crate) fn needs_isolation(&self) -> Checked {
        applies_if(!self.subject.in_place(), "the sandbox is the original itself")
    }

    pub(crate) fn needs_second_key(&self) -> Checked {
        applies_if(self.subject.has_second_key(), "the resource holds only one value")
    }

    /// For a case that returns to a state which a rollback has left.
    pub(crate) fn needs_going_forward(&self) -> Checked {
        let is_transaction = self.subject.capabilities().transaction;
        applies_if(!is_transaction, "a rollback of a transaction ends its later savepoints")
    }

    /// For a case in which someone else writes the original while the plan is open.
    pub(crate) fn needs_other_writers(&self) -> Checked {
        self.needs_isolation()?;
        let is_transaction = self.subject.capabilities().transaction;
        applies_if(!is_transaction, "an open transaction may lock other writers out")
    }
}

/// Plans.
impl Fixture<'_> {
    pub(crate) async fn plan(&self) -> Checked<Plan> {
        Ok(self.create_plan(vec![self.original_request()]).await?)
    }

    /// A plan on the original and then the [`Partner`].
    pub(crate) async fn plan_with_partner(&self) -> Checked<Plan> {
        Ok(self.create_plan(vec![self.original_request(), Partner::resource().into()]).await?)
    }

    pub(crate) fn original_request(&self) -> ResourceRequest {
        let mut request = ResourceRequest::from(self.original.clone());
        request.strategy = Some(self.subject.strategy());
        request
    }

    pub(crate) async fn create_plan(
        &self,
        resources: Vec<ResourceRequest>,
    ) -> retake::Result<Plan> {
        let mut request = PlanRequest::new(resources);
        request.in_place = self.subject.in_place();
        self.factory.create_plan(request).await
    }

    /// The same plan from a new factory with a new backend, as a later process would have it.
    pub(crate) async fn reopen(&self, plan: Plan) -> Checked<Plan> {
        let id = plan.id().clone();
        drop(plan);
        let factory = open_factory(self.subject, &self.partner, self.factory.home()).await?;
        Ok(factory.plan(&id).await?)
    }

    /// Runs `operation`, and runs `meanwhile` while the partner waits at `step`.
    pub(crate) async fn interleave<T>(
        &self,
        operation: impl Future<Output = retake::Result<T>>,
        step: Step,
        meanwhile: impl Future<Output = Checked>,
    ) -> Checked<retake::Result<T>> {
        let pause = self.partner.pause_at(step);
        let mut operation = pin!(operation);
        let paused = tokio::select! {
            Ok(paused) = pause => paused,
            result = &mut operation => {
                result?;
                return Err(Stop::Failed(format!("the operation ended before its step {step:?}")));
            }
        };
        let checked = meanwhile.await;
        drop(paused);
        let result = operation.await;
        checked?;
        Ok(result)
    }
}

/// Writing and reading values. Unless a key is given, it is the first.
impl Fixture<'_> {
    pub(crate) async fn sandbox(&self, plan: &Plan) -> Checked<SandboxInfo> {
        let sandboxes = plan.info().await?.sandboxes;
        let found = sandboxes.into_iter().find(|found| found.resource.name == self.original.name);
        found.ok_or_else(|| Stop::Failed("the plan has no sandbox of the resource".into()))
    }

    /// Where a side is, unless only the plan leads to it.
    pub(crate) async fn location(&self, plan: &Plan, side: Side) -> Checked<Option<Location>> {
        if side == Side::Original {
            return Ok(Some(self.original.location.clone()));
        }
        let sandbox = self.sandbox(plan).await?;
        if sandbox.reachable && !self.subject.capabilities().transaction {
            Ok(Some(sandbox.location_with_secret()))
        } else {
            Ok(None)
        }
    }

    pub(crate) async fn write(&self, plan: &Plan, side: Side, value: &str) -> Checked {
        self.write_key(plan, side, Key::First, value).await
    }

    pub(crate) async fn write_key(
        &self,
        plan: &Plan,
        side: Side,
        key: Key,
        value: &str,
    ) -> Checked {
        match self.location(plan, side).await? {
            Some(location) => self.subject.write(&location, key, value).await?,
            None => self.subject.write_through_plan(plan, key, value).await?,
        }
        Ok(())
    }

    /// Writes the sandbox, and makes a checkpoint of it.
    pub(crate) async fn checkpoint_of(&self, plan: &Plan, value: &str) -> Checked<Checkpoint> {
        self.write(plan, Side::Sandbox, value).await?;
        Ok(plan.checkpoints().create_checkpoint(CheckpointOptions::default()).await?)
    }

    /// Fails unless a side has the value `expected`. `when` is for the message.
    pub(crate) async fn expect(
        &self,
        plan: &Plan,
        side: Side,
        expected: &str,
        when: &str,
    ) -> Checked {
        self.expect_key(plan, side, Key::First, expected, when).await
    }

    pub(crate) async fn expect_key(
        &self,
        plan: &Plan,
        side: Side,
        key: Key,
        expected: &str,
        when: &str,
    ) -> Checked {
        let found = match self.location(plan, side).await? {
            Some(location) => self.subject.read(&location, key).await?,
            None => self.subject.read_through_plan(plan, key).await?,
        };
        let what = format!("{when}, the {side:?}'s {key:?} value").to_lowercase();
        expect_equal(&what, found.as_str(), expected)
    }

    /// [`Fixture::expect`] of the original, when there is no plan.
    pub(crate) async fn expect_original(&self, expected: &str, when: &str) -> Checked {
        let found = self.subject.read(&self.original.location, Key::First).await?;
        expect_equal(&format!("{when}, the original's first value"), found.as_str(), expected)
    }

    /// Exports a checkpoint, and fails unless it has the value `expected`.
    pub(crate) async fn expect_export(
        &self,
        plan: &Plan,
        checkpoint: &str,
        expected: &str,
    ) -> Checked {
        let mut directory = self.directory.join(format!("export-{checkpoint}"));
        plan.export(checkpoint, &directory).await?;
        if plan.info().await?.sandboxes.len() > 1 {
            directory.push(&self.original.name);
        }
        let found = self.subject.read_export(&directory, Key::First).await?;
        expect_equal("the exported value", found.as_str(), expected)
    }
}

/// Finding what was left behind.
impl Fixture<'_> {
    pub(crate) async fn inventory(&self) -> Checked<Inventory> {
        // The rest of retake's state is its own, and only the subject knows what belongs inside
        // the original.
        let home = self.factory.home();
        let mut unlisted = vec![home];
        unlisted.extend(self.original.location.as_path());
        let mut paths = paths_below(&self.directory, &unlisted)?;
        paths.extend(paths_below(&home.join("plans"), &[])?);

        let mut names: Inventory = paths.iter().map(|path| path.display().to_string()).collect();
        names.extend(self.subject.inventory(&self.original.location).await?);
        Ok(names)
    }

    /// Fails if anything has come or gone since the inventory `before`.
    pub(crate) async fn expect_inventory(&self, before: &Inventory, when: &str) -> Checked {
        let after = self.inventory().await?;
        let added: Vec<_> = after.difference(before).collect();
        expect(added.is_empty(), &format!("{when}, this is left behind: {added:?}"))?;
        let removed: Vec<_> = before.difference(&after).collect();
        expect(removed.is_empty(), &format!("{when}, this is gone: {removed:?}"))
    }
}
