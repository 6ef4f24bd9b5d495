//! The files and tables that some steps have changed.

use std::path::{Path, PathBuf};

use retake::{
    Change, ChangeKind, DiffOptions, Entry, PlanDiff, PlanInfo, ResourceType, Result, Span,
};
use retake_project::SelectedPlan;
use retake_sandbox_core::{paths::unit_of, text};

/// A path in a resource, with all that is below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) resource: String,
    pub(crate) path: PathBuf,
}

impl Place {
    pub(crate) fn of(change: &Change) -> Self {
        Self { resource: change.resource.clone(), path: change.path.clone() }
    }

    /// It and the places above it.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.path
            .ancestors()
            .map(|path| Self { resource: self.resource.clone(), path: path.to_owned() })
    }
}

pub(crate) struct Files {
    pub(crate) diff: PlanDiff,
    /// Derived files are left out: they follow their sources.
    pub(crate) entries: Vec<Entry>,
}

impl Files {
    pub(crate) async fn load(selected: &SelectedPlan, spans: Vec<Span>) -> Result<Self> {
        let mut options = DiffOptions::default();
        options.spans = spans;
        let diff = selected.plan.diff(options).await?;
        let mut entries = diff.entries().await?;
        entries.retain(|entry| !entry.change.derived);
        Ok(Self { diff, entries })
    }
}

/// Whether a table keeps its definition. Its detail then has nothing but counts of rows.
pub(crate) fn has_only_rows(change: &Change) -> bool {
    let is_count = |detail: &String| detail.starts_with(|c: char| c.is_ascii_digit());
    change.kind == ChangeKind::Modified
        && change.rows.is_some()
        && change.detail.as_ref().is_some_and(is_count)
}

/// The database that `change` is in, if it is in one.
fn database_of(plan: &PlanInfo, change: &Change) -> Option<PathBuf> {
    let sandbox = plan.sandboxes.iter().find(|sandbox| sandbox.resource.name == change.resource)?;
    match sandbox.resource.resource_type {
        ResourceType::Sqlite | ResourceType::Postgres => Some(PathBuf::new()),
        // These are `databases/SERVICE/DATABASE`.
        ResourceType::ComposeProject if change.path.starts_with("databases") => {
            Some(change.path.iter().take(3).collect())
        }
        _ => None,
    }
}

/// What goes if `entry` is taken back. A ref goes with its repository, and a change of schema with
/// its database.
pub(crate) fn places_of(plan: &PlanInfo, entry: &Entry) -> Vec<Place> {
    let change = &entry.change;
    let path = match database_of(plan, change) {
        Some(database) if !has_only_rows(change) => database,
        _ if change.path == Path::new(".") => PathBuf::new(),
        _ => unit_of(&change.path).to_owned(),
    };
    let paths = [path].into_iter().chain(entry.renamed_from.clone());
    paths.map(|path| Place { resource: change.resource.clone(), path }).collect()
}

/// A path as a diff prints it.
pub(crate) fn name(plan: &PlanInfo, resource: &str, path: &Path) -> String {
    match plan.named_sandboxes() {
        [only] if path != "" || only.resource.name != resource => text::path(path),
        _ if path == "" => text::escape(resource),
        _ => text::path(Path::new(resource).join(path)),
    }
}

/// Such as `M src/app.py`.
pub(crate) fn title(plan: &PlanInfo, change: &Change, renamed_from: Option<&Path>) -> String {
    let path = name(plan, &change.resource, &change.path);
    match (renamed_from, change.kind) {
        (Some(former), _) => format!("R {} -> {path}", name(plan, &change.resource, former)),
        (None, ChangeKind::Added) => format!("A {path}"),
        (None, ChangeKind::Modified) => format!("M {path}"),
        (None, ChangeKind::Deleted) => format!("D {path}"),
    }
}

pub(crate) fn entry_title(plan: &PlanInfo, entry: &Entry) -> String {
    title(plan, &entry.change, entry.renamed_from.as_deref())
}
