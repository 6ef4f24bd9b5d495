//! A test kit that checks a backend for [`retake`] against the specification: the comments of
//! [`Backend`](retake::backend::Backend) and [`Sandbox`](retake::backend::Sandbox).
//!
//! Implement [`Subject`], which tells the kit how to make one of your resources and how to write
//! and read a value in it. Then call [`assert_conforms`] from a test. The built-in directory and
//! SQLite backends run the same cases.
//!
//! ```
//! use std::{fs, path::Path};
//!
//! use retake::{
//!     FactoryBuilder, Location, Resource, SandboxStrategy,
//!     backend::{Capabilities, async_trait},
//! };
//! use retake_conformance::{Key, Result, Subject};
//! # #[path = "../../../tests/outside/own-backend/src/setting.rs"]
//! # mod setting;
//!
//! /// The backend `setting::Settings` protects a file that holds one short text.
//! struct Setting;
//!
//! #[async_trait]
//! impl Subject for Setting {
//!     fn register(&self, factory: FactoryBuilder) -> FactoryBuilder {
//!         factory.backend(setting::Settings)
//!     }
//!
//!     fn strategy(&self) -> SandboxStrategy {
//!         SandboxStrategy::Custom("twin".into())
//!     }
//!
//!     fn capabilities(&self) -> Capabilities {
//!         let mut capabilities = Capabilities::default();
//!         capabilities.lasting_states = true;
//!         capabilities
//!     }
//!
//!     async fn create_resource(&self, directory: &Path) -> Result<Resource> {
//!         let file = directory.join("mode");
//!         fs::write(&file, "")?;
//!         Ok(Resource::new(setting::resource_type(), Location::Path(file)))
//!     }
//!
//!     async fn write(&self, location: &Location, _: Key, value: &str) -> Result<()> {
//!         Ok(fs::write(location.as_os_str(), value)?)
//!     }
//!
//!     async fn read(&self, location: &Location, _: Key) -> Result<String> {
//!         Ok(fs::read_to_string(location.as_os_str())?)
//!     }
//!
//!     async fn read_export(&self, directory: &Path, _: Key) -> Result<String> {
//!         Ok(fs::read_to_string(directory.join("mode"))?)
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<()> {
//! let directory = tempfile::tempdir()?;
//! let report = retake_conformance::assert_conforms(&Setting, directory.path()).await;
//! println!("{report}");
//! # Ok(())
//! # }
//! ```
//!
//! The kit drives the backend through plans, as any program does. To stop an operation halfway,
//! it adds a resource of its own to the plan, which waits or fails at the chosen step.
//!
//! It does not check what depends on the kind of resource or on the machine: mounts and commands
//! in a sandbox, recording an apply in the original's history, other programs' connections, and
//! durability across a loss of power. Those need tests of your own.

mod cases;
mod fixture;
mod listing;
mod partner;
mod report;
mod stop;
mod subject;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use report::{Report, Verdict};
pub use subject::{Key, Result, Subject};

/// Runs every case, and returns the report, which names the cases that do not apply.
///
/// `directory` must exist and be empty. The resources and retake's state go there, and the caller
/// removes it afterwards. This needs a tokio runtime with its I/O and time drivers.
///
/// # Panics
///
/// If a case fails. The message is the report.
pub async fn assert_conforms(subject: &dyn Subject, directory: &Path) -> Report {
    let report = check(subject, directory).await;
    assert!(report.failed().is_empty(), "the backend does not conform:\n{report}");
    report
}

/// [`assert_conforms`], but a case that fails is only reported.
#[must_use = "the report may hold failures"]
pub async fn check(subject: &dyn Subject, directory: &Path) -> Report {
    let mut report = Report::new();
    for (number, case) in cases::ALL.iter().enumerate() {
        // A short name, since a backend may put a socket below it.
        let directory = directory.join(number.to_string());
        report.add(case.name, case.run(subject, &directory).await);
    }
    report
}
