//! The example backend passes the same conformance cases as the built-in ones.

#[path = "../../own-backend/src/setting.rs"]
mod setting;

use std::{fs, path::Path};

use retake::{
    FactoryBuilder, Location, Resource, SandboxStrategy,
    backend::{Capabilities, async_trait},
};
use retake_conformance::{Key, Result, Subject};

const NAME: &str = "mode";

/// A setting is one text, so there is only the first key.
struct Setting;

#[async_trait]
impl Subject for Setting {
    fn register(&self, factory: FactoryBuilder) -> FactoryBuilder {
        factory.backend(setting::Settings)
    }

    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Custom("twin".into())
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities
    }

    async fn create_resource(&self, directory: &Path) -> Result<Resource> {
        let file = directory.join(NAME);
        fs::write(&file, "")?;
        Ok(Resource::new(setting::resource_type(), Location::Path(file)))
    }

    async fn write(&self, location: &Location, _: Key, value: &str) -> Result<()> {
        Ok(fs::write(location.as_os_str(), value)?)
    }

    async fn read(&self, location: &Location, _: Key) -> Result<String> {
        Ok(fs::read_to_string(location.as_os_str())?)
    }

    async fn read_export(&self, directory: &Path, _: Key) -> Result<String> {
        Ok(fs::read_to_string(directory.join(NAME))?)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let report = retake_conformance::assert_conforms(&Setting, directory.path()).await;
    println!("{report}");
    assert_eq!(
        report.not_applicable(),
        [
            "one_step_is_reverted_and_later_work_kept",
            "changes_to_different_values_merge",
            "some_paths_are_rolled_back_alone",
            "sql_gives_a_result_for_each_statement",
        ]
    );
    Ok(())
}
