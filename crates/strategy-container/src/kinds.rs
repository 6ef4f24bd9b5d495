//! The types of resource that a container engine holds.

use std::path::Path;

use retake_sandbox_core::{
    LocationForm, ResourceKind, ResourceType, Result, SandboxRecord, SandboxStrategy,
};

/// Containers, volumes, dev containers and compose projects.
pub const KINDS: &[&dyn ResourceKind] = &[
    &ContainerKind::Container,
    &ContainerKind::Volume,
    &ContainerKind::DevContainer,
    &ContainerKind::Compose,
];

enum ContainerKind {
    Container,
    Volume,
    DevContainer,
    Compose,
}

impl ResourceKind for ContainerKind {
    fn resource_type(&self) -> ResourceType {
        match self {
            Self::Container => ResourceType::ContainerInstance,
            Self::Volume => ResourceType::ContainerVolume,
            Self::DevContainer => ResourceType::DevcontainerInstance,
            Self::Compose => ResourceType::ComposeProject,
        }
    }

    fn feature(&self, _strategy: &SandboxStrategy) -> Option<&'static str> {
        Some("container")
    }

    /// They need the same, so one speaks for all.
    fn machine_needs(&self) -> Option<&'static str> {
        match self {
            Self::Container => Some("a Docker engine, and for `exec` the docker program"),
            Self::Volume | Self::DevContainer | Self::Compose => None,
        }
    }

    fn location_form(&self) -> LocationForm {
        match self {
            Self::Container | Self::Volume => LocationForm::Address,
            Self::DevContainer => LocationForm::Workspace,
            Self::Compose => LocationForm::NameOrPath,
        }
    }

    fn short_name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Container => "container",
            Self::Volume => "volume",
            Self::DevContainer => "devcontainer",
            Self::Compose => "compose",
        })
    }

    fn accepts_path(&self, path: &Path) -> Result<bool> {
        match self {
            Self::Container | Self::Volume | Self::Compose => Ok(true),
            Self::DevContainer => Ok(path.is_dir()),
        }
    }

    fn hosts_commands(&self) -> bool {
        matches!(self, Self::Container | Self::DevContainer)
    }

    fn container_engine(&self, record: &SandboxRecord) -> Option<String> {
        record.data["engine_host"].as_str().map(String::from)
    }
}
