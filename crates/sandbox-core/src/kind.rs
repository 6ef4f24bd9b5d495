//! What a family of strategies knows about one type of resource.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use crate::{ResourceType, Result, SandboxRecord, SandboxStrategy};

/// All that the library needs to know about a resource type apart from any sandbox of it.
///
/// Every build has every built-in kind, even one that lacks the type's strategies. Such a build
/// can still read the type's locations, offer `none`, and name the feature that is missing.
///
/// The defaults describe a service at an opaque address. They are what a custom type gets.
pub trait ResourceKind: Send + Sync {
    /// The type that this describes.
    fn resource_type(&self) -> ResourceType;

    /// What to call a resource of this type in a sentence, such as "a directory".
    fn noun(&self) -> Option<&'static str> {
        None
    }

    /// The cargo feature that builds `strategy` for this type.
    fn feature(&self, _strategy: &SandboxStrategy) -> Option<&'static str> {
        None
    }

    /// What a machine needs for a `snapshot` of any resource of this type. A type that has an
    /// answer gets a line in `retake doctor`.
    fn machine_needs(&self) -> Option<&'static str> {
        None
    }

    /// What a location of this type is.
    fn location_form(&self) -> LocationForm {
        LocationForm::Address
    }

    /// A shorter word for TYPE in `TYPE:LOCATION`.
    fn short_name(&self) -> Option<&'static str> {
        None
    }

    /// The schemes of the URLs that lead to this type, the usual one first.
    fn url_schemes(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a URL with `scheme` leads to this type. Frameworks add their driver's name after a
    /// `+`.
    fn has_url_scheme(&self, scheme: &str) -> bool {
        let engine = scheme.split_once('+').map_or(scheme, |(engine, _driver)| engine);
        self.url_schemes().contains(&engine)
    }

    /// The full address for what a user has written after `TYPE:`.
    fn complete_address(&self, written: String) -> Result<String> {
        Ok(written)
    }

    /// Whether what is at `path` can be a resource of this type. It may block.
    fn accepts_path(&self, _path: &Path) -> Result<bool> {
        Ok(true)
    }

    /// Whether `path`, given without a type, is to be taken for this type. It may block.
    fn detects_path(&self, _path: &Path) -> Result<bool> {
        Ok(false)
    }

    /// The files that the engine keeps beside the resource at `path`. A directory that cedes the
    /// resource cedes these too.
    fn sidecars(&self, _path: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What a command lacks if it may write the resource's file and not its sidecars, such as
    /// "the engine could not write its journal".
    fn trouble_without_sidecars(&self) -> Option<&'static str> {
        None
    }

    /// The variables that lead a command to the sandbox at `location`, besides the record's own.
    /// The command gets them if its plan has only one resource of this type.
    fn command_variables(&self, _record: &SandboxRecord, _location: &OsStr) -> Vec<Variable> {
        Vec::new()
    }

    /// Whether commands run inside its sandboxes, which confine them themselves.
    fn hosts_commands(&self) -> bool {
        false
    }

    /// The address of the container engine that holds the sandbox.
    fn container_engine(&self, _record: &SandboxRecord) -> Option<String> {
        None
    }

    /// When a sandbox of this type is written, among those of its plan.
    fn write_rank(&self, is_transaction: bool) -> WriteRank {
        match (self.location_form(), is_transaction) {
            (LocationForm::Directory, _) => WriteRank::Directory,
            (LocationForm::File, false) => WriteRank::File,
            (LocationForm::File, true) => WriteRank::FileTransaction,
            (_, false) => WriteRank::Service,
            (_, true) => WriteRank::ServiceTransaction,
        }
    }

    /// If an apply by `strategy` cannot be reverted, what has happened by then that is final.
    fn why_apply_is_final(&self, _strategy: &SandboxStrategy) -> Option<&'static str> {
        None
    }
}

/// What the location of a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocationForm {
    /// The path of a directory, which is the resource.
    Directory,
    /// The path of a file. It may lie in another resource's directory, which then cedes it.
    File,
    /// The path of the directory that the resource works on, and by which it is found.
    Workspace,
    /// A name, or the path of a directory or a file by which that name is found.
    NameOrPath,
    /// A URL or a name.
    Address,
}

/// The order in which an operation writes a plan's resources. Equal ranks keep the plan's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteRank {
    /// First, since a database may lie in it, and a container may have it mounted.
    Directory,
    /// A database in a file, once the directory around it is in place.
    File,
    /// A server's database or a container. It may stay closed or stopped until the operation ends,
    /// so it comes late.
    Service,
    /// A commit cannot be undone, so transactions come last. The first to commit decides the
    /// operation, and that should be the likeliest to fail: a server's.
    ServiceTransaction,
    /// A transaction on a file, which seldom fails to commit.
    FileTransaction,
}

/// A change to a command's environment.
#[derive(Clone, PartialEq, Eq)]
pub enum Variable {
    /// Sets the variable with this name. The value may be a password.
    Set(&'static str, OsString),
    /// Removes the variable with this name.
    Remove(&'static str),
}
