//! The conformance kit, on a project of one service. One value is a file of the service, and the other
//! a file of its volume.

use std::{fs, path::Path, process::Command, sync::Mutex};

use libtest_mimic::Trial;
use retake::{
    FactoryBuilder, Location, Resource, ResourceType, SandboxStrategy,
    backend::{Capabilities, async_trait},
};
use retake_conformance::{Key, Result, Subject};

use crate::{
    conformance_kit::conforms,
    containers::Testbed,
    support::{capture, test},
};

pub(super) fn tests() -> Vec<Trial> {
    let trial = |name: &str, in_place, not_applicable| {
        test(&format!("conformance_kit::compose::{name}::conforms"), move || {
            let testbed = Testbed::new("");
            let (prefix, image) = (testbed.sh("echo $N"), testbed.sh("echo $IMAGE"));
            conforms(
                &testbed,
                &Stacks { in_place, prefix, image, made: Mutex::new(0) },
                not_applicable,
            );
        })
    };
    vec![trial("isolated", false, 1), trial("inplace", true, 11)]
}

struct Stacks {
    in_place: bool,
    prefix: String,
    image: String,
    made: Mutex<u32>,
}

fn docker(words: &str) -> Result<String> {
    let output = capture(Command::new("sh").args(["-ec", &format!("docker {words}")]), words);
    if output.code == Some(0) {
        Ok(output.stdout.trim_end().to_owned())
    } else {
        Err(output.to_string().into())
    }
}

/// The name of a project, and that of its sandbox, starts that of its container.
fn container(location: &Location) -> String {
    format!("$(docker ps -aq -f 'name=^/?{location}-app[0-9a-f]*$')")
}

fn path(key: Key) -> &'static str {
    match key {
        Key::First => "/etc/value",
        Key::Second => "/data/value",
    }
}

#[async_trait]
impl Subject for Stacks {
    fn register(&self, factory: FactoryBuilder) -> FactoryBuilder {
        factory
    }

    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Snapshot
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities.paths = true;
        capabilities
    }

    fn has_second_key(&self) -> bool {
        true
    }

    fn in_place(&self) -> bool {
        self.in_place
    }

    async fn create_resource(&self, _directory: &Path) -> Result<Resource> {
        let mut made = self.made.lock().unwrap();
        *made += 1;
        let (project, image) = (format!("{}-{made}", self.prefix), &self.image);
        let label = "--label com.docker.compose";
        docker(&format!(
            "volume create {label}.project={project} {label}.volume=data {project}_data"
        ))?;
        docker(&format!(
            "run -d --stop-timeout 0 --network none --name {project}-app -v {project}_data:/data \
             {label}.project={project} {label}.service=app {label}.oneoff=False {image}"
        ))?;
        Ok(Resource::new(ResourceType::ComposeProject, Location::Address(project)))
    }

    async fn write(&self, location: &Location, key: Key, value: &str) -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, value)?;
        docker(&format!("cp {} {}:{}", file.path().display(), container(location), path(key)))
            .map(drop)
    }

    async fn read(&self, location: &Location, key: Key) -> Result<String> {
        // Services start again only when a write is concluded.
        docker(&format!("cp {}:{} - | tar xO", container(location), path(key)))
    }

    async fn read_export(&self, directory: &Path, key: Key) -> Result<String> {
        let place = if key == Key::First { "services/app" } else { "volumes" };
        Ok(fs::read_to_string(directory.join(format!("{place}{}", path(key))))?)
    }
}
