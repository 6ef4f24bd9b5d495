//! What a new plan should be, and whether that makes sense.

use std::{collections::BTreeMap, path::Path};

use retake_sandbox_core::{
    Error, ErrorKind, LocationForm, Resource, ResourceType, Result, Rules, SandboxStrategy,
};
use retake_tree_store::{Coverage, Derived};

use super::{options::CheckpointOptions, resource::verify_resource, surroundings::Surroundings};
use crate::kinds::kind_of;

/// In the metadata of a plan in place that was pulled: its resources as they were on other machines,
/// as a JSON list.
pub const MOVED_RESOURCES_KEY: &str = "moved_resources";

/// For [`SandboxFactory::create_plan`](crate::SandboxFactory::create_plan).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanRequest {
    /// What to protect.
    pub resources: Vec<ResourceRequest>,
    /// A name to find the plan by. No other open plan may have it.
    pub name: Option<String>,
    /// Work on the originals themselves. This implies the `snapshot` strategy.
    pub in_place: bool,
    /// Which paths of the directories are covered.
    pub rules: Rules,
    /// Kept with the plan. retake needs nothing in it.
    pub metadata: BTreeMap<String, String>,
    /// The label and metadata of the plan's first checkpoint.
    pub base: CheckpointOptions,
    /// What its commands meet beyond the resources.
    pub surroundings: Surroundings,
}

/// One resource of a [`PlanRequest`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResourceRequest {
    /// The resource.
    pub resource: Resource,
    /// The strategy to use, which is never swapped for another. The default is the first
    /// in the support table that can run here.
    pub strategy: Option<SandboxStrategy>,
    /// More environment variables that give commands the sandbox's location.
    pub env: Vec<String>,
}

impl From<Resource> for ResourceRequest {
    fn from(resource: Resource) -> Self {
        Self { resource, strategy: None, env: Vec::new() }
    }
}

impl PlanRequest {
    /// A request for isolated sandboxes, by the default strategies.
    pub fn new(resources: impl IntoIterator<Item = impl Into<ResourceRequest>>) -> Self {
        Self {
            resources: resources.into_iter().map(Into::into).collect(),
            name: None,
            in_place: false,
            rules: Rules::default(),
            metadata: BTreeMap::new(),
            base: CheckpointOptions::default(),
            surroundings: Surroundings::default(),
        }
    }

    /// Asks for `strategy` for every resource.
    pub fn strategy(mut self, strategy: SandboxStrategy) -> Self {
        self.resources.iter_mut().for_each(|resource| resource.strategy = Some(strategy.clone()));
        self
    }

    /// Checks all that does not depend on a strategy, and resolves paths.
    pub(crate) fn validated(mut self, home: &Path) -> Result<Self> {
        if self.resources.is_empty() {
            return Err(invalid(
                "a plan needs at least one resource".into(),
                "Name a directory, such as `.`.",
            ));
        }
        Coverage::new(&self.rules)?;
        Derived::new(&self.rules)?;
        check_label(self.base.label.as_deref())?;
        for ResourceRequest { resource, env, .. } in &mut self.resources {
            verify_resource(resource)?;
            check_resource(resource, env, home)
                .map_err(|error| error.with_resource(&resource.name))?;
        }
        for (index, first) in self.resources.iter().enumerate() {
            for second in &self.resources[index + 1..] {
                check_pair(&first.resource, &second.resource)?;
            }
        }
        let resources: Vec<_> = self.resources.iter().map(|request| &request.resource).collect();
        self.surroundings.validate(&resources)?;
        Ok(self)
    }
}

fn invalid(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message).with_hint(hint)
}

pub(crate) fn check_label(label: Option<&str>) -> Result<()> {
    match label {
        Some("") => {
            Err(invalid("the label is empty".into(), "Give it some text, or leave it out."))
        }
        Some("base") => Err(invalid(
            "the label `base` always means a plan's first checkpoint".into(),
            "Choose another label.",
        )),
        _ => Ok(()),
    }
}

pub(crate) fn check_resource(resource: &Resource, env: &[String], home: &Path) -> Result<()> {
    let name = &resource.name;
    if resource.resource_type == ResourceType::Outside {
        return Err(invalid(
            "`outside` cannot be named as a resource".into(),
            "Use `--outside capture`.",
        ));
    }
    if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '\0']) {
        return Err(invalid(
            format!("`{name}` cannot name a resource"),
            "Choose a name that could be a file's.",
        ));
    }
    if let Some(variable) =
        env.iter().find(|variable| variable.is_empty() || variable.contains(['=', '\0']))
    {
        return Err(invalid(
            format!("`{variable}` cannot name an environment variable"),
            "Give the name alone, such as `DATA_DIR`.",
        ));
    }
    if resource.location.as_path().is_some_and(|path| path.starts_with(home)) {
        return Err(invalid(
            format!("{} lies inside retake's own state", resource.location),
            "To branch off from a sandbox, use `retake plan fork`.",
        ));
    }
    Ok(())
}

/// Whether `inner` is a file that lies in the directory `outer`. The directory then leaves that
/// file to the sandbox of `inner`.
pub(crate) fn encloses(outer: &Resource, inner: &Resource) -> bool {
    outer.resource_type.is_directory()
        && kind_of(&inner.resource_type).location_form() == LocationForm::File
        && outer.overlaps(inner)
}

/// Fails if two resources cannot be in one plan.
pub(crate) fn check_pair(a: &Resource, b: &Resource) -> Result<()> {
    if a.overlaps(b) && !encloses(a, b) && !encloses(b, a) {
        let message = format!("the resources {} and {} overlap", a.location, b.location);
        return Err(invalid(message, "Name only the outer one: it covers what is inside it."));
    }
    if location_variable(&a.name) == location_variable(&b.name) {
        let message = format!(
            "the resources {} and {} are called `{}` and `{}`, which is too alike",
            a.location, b.location, a.name, b.name
        );
        return Err(invalid(message, "Give one of them another `name`."));
    }
    Ok(())
}

/// The environment variable that holds the location of the resource called `name`.
pub(crate) fn location_variable(name: &str) -> String {
    let word = |c: char| if c.is_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    format!("RETAKE_RESOURCE_{}", name.chars().map(word).collect::<String>())
}

#[cfg(test)]
mod tests {
    use retake_sandbox_core::Location;

    use super::*;
    use crate::kinds::kinds;

    fn at(resource_type: ResourceType, path: &str) -> Resource {
        Resource::new(resource_type, Location::Path(path.into()))
    }

    fn directory(path: &str) -> Resource {
        at(ResourceType::FsDirectory, path)
    }

    fn refusal<T: std::fmt::Debug>(result: Result<T>) -> String {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        error.to_string()
    }

    #[test]
    fn a_plan_needs_a_resource() {
        let request = PlanRequest::new(Vec::<Resource>::new());
        assert_eq!(
            refusal(request.validated(Path::new("/state"))),
            "a plan needs at least one resource"
        );
    }

    #[test]
    fn a_label_is_neither_empty_nor_base() {
        check_label(None).unwrap();
        check_label(Some("baseline")).unwrap();
        assert_eq!(refusal(check_label(Some(""))), "the label is empty");
        assert!(refusal(check_label(Some("base"))).contains("first checkpoint"));
    }

    #[test]
    fn names_must_suit_a_file_and_a_variable() {
        let home = Path::new("/state");
        for name in ["", ".", "..", "a/b", "a\0b"] {
            let checked = check_resource(&directory("/app").named(name), &[], home);
            assert_eq!(refusal(checked), format!("`{name}` cannot name a resource"));
        }
        for variable in ["", "A=b", "A\0"] {
            let checked = check_resource(&directory("/app"), &[variable.to_owned()], home);
            assert_eq!(
                refusal(checked),
                format!("`{variable}` cannot name an environment variable")
            );
        }
        check_resource(&directory("/app"), &["DATA_DIR".to_owned()], home).unwrap();
    }

    #[test]
    fn a_resource_may_hold_the_state_and_may_not_lie_in_it() {
        let home = Path::new("/user/state");
        check_resource(&directory("/user"), &[], home).unwrap();
        let checked = check_resource(&directory("/user/state/plans"), &[], home);
        assert_eq!(refusal(checked), "/user/state/plans lies inside retake's own state");
    }

    #[test]
    fn only_a_file_may_lie_in_another_resource() {
        let file_kind = kinds().find(|kind| kind.location_form() == LocationForm::File).unwrap();
        let file = at(file_kind.resource_type(), "/app/data");
        check_pair(&directory("/app"), &file).unwrap();
        check_pair(&file, &directory("/app")).unwrap();
        check_pair(&directory("/app"), &directory("/application")).unwrap();
        assert!(refusal(check_pair(&file, &file)).ends_with("overlap"));
        assert_eq!(
            refusal(check_pair(&directory("/app/lib"), &directory("/app"))),
            "the resources /app/lib and /app overlap"
        );
    }

    #[test]
    fn two_names_must_not_give_one_variable() {
        assert_eq!(location_variable("my-app"), "RETAKE_RESOURCE_MY_APP");
        assert!(
            refusal(check_pair(&directory("/my-app"), &directory("/My_App")))
                .ends_with("too alike")
        );
    }
}
