//! The things that a plan protects.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{ResourceType, Secret, Url, text};

/// Where a resource or a sandbox is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Location {
    /// A path on this machine.
    Path(#[serde(with = "text::serde_path")] PathBuf),
    /// A URL without its password, or the name of a container or volume.
    Address(String),
}

impl Location {
    /// The path, if this is one.
    pub fn as_path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) => Some(path),
            Self::Address(_) => None,
        }
    }

    /// The address, if this is one.
    pub fn as_address(&self) -> Option<&str> {
        match self {
            Self::Path(_) => None,
            Self::Address(address) => Some(address),
        }
    }

    /// The location exactly as a program needs it. `Display` escapes it for people.
    pub fn as_os_str(&self) -> &OsStr {
        match self {
            Self::Path(path) => path.as_os_str(),
            Self::Address(address) => address.as_ref(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&text::path(self.as_os_str()))
    }
}

/// A thing to protect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resource {
    /// A short name, unique within a plan.
    pub name: String,
    /// What kind of thing it is.
    pub resource_type: ResourceType,
    /// Where the original is.
    pub location: Location,
    /// The password to reach it with. It is kept apart from every record.
    #[serde(skip)]
    pub secret: Option<Secret>,
}

impl Resource {
    /// A resource named after the last part of its location. A URL's password becomes its
    /// secret.
    pub fn new(resource_type: ResourceType, location: Location) -> Self {
        let Some(mut url) = location.as_address().and_then(Url::parse) else {
            let name = match Path::new(location.as_os_str()).file_name() {
                Some(last) => text::path(last),
                None => "root".to_owned(),
            };
            return Self { name, resource_type, location, secret: None };
        };
        let name = match Url::decode(&url.path).as_str() {
            "" | "." | ".." => resource_type.to_string(),
            name => text::escape(name.replace('/', "_")),
        };
        let secret = url.secret.take();
        Self { name, resource_type, location: Location::Address(url.expose()), secret }
    }

    /// Whether the two are the same thing, or one lies inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        // The paths of these only say where to find them.
        let found_by_path = [ResourceType::DevcontainerInstance, ResourceType::ComposeProject];
        let is_files = |resource: &Self| !found_by_path.contains(&resource.resource_type);
        match (self.location.as_path(), other.location.as_path()) {
            (Some(a), Some(b)) if is_files(self) && is_files(other) => {
                a.starts_with(b) || b.starts_with(a)
            }
            _ => self.location == other.location && self.resource_type == other.resource_type,
        }
    }

    /// Whether it stands for all that a plan's other resources leave out.
    pub fn is_outside(&self) -> bool {
        self.resource_type == ResourceType::Outside
    }

    /// For a compose project: logs in to the database server of `service` with `login`, and not as
    /// its variables say. That is `USER`, `USER:PASSWORD`, or `none` to treat the server as files.
    pub fn with_login(mut self, service: &str, login: &str) -> Self {
        let mut logins = self.logins();
        logins.insert(service.to_owned(), login.to_owned());
        self.secret = Some(Secret::new(serde_json::json!(logins).to_string()));
        self
    }

    /// What [`with_login`](Self::with_login) was given, by service.
    #[doc(hidden)]
    pub fn logins(&self) -> BTreeMap<String, String> {
        let parsed = self.secret.as_ref().and_then(|it| serde_json::from_str(it.expose()).ok());
        parsed.unwrap_or_default()
    }

    /// Gives it another name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }
}

/// Which paths of a directory are covered. Patterns have gitignore syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rules {
    /// Paths to leave out.
    pub exclude: Vec<String>,
    /// Paths to cover even though they are excluded or are caches.
    pub include: Vec<String>,
    /// Paths that tools make from other files, beyond the usual ones such as `__pycache__/`. They
    /// are saved, and never count as work. A pattern that starts with `!` takes paths off the list.
    #[serde(default)]
    pub derived: Vec<String>,
}

/// Whether a watcher follows a directory, so that a checkpoint reads only what has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Watch {
    /// If it has over 20,000 entries.
    #[default]
    Auto,
    /// Whatever its size.
    On,
    /// Never.
    Off,
}
