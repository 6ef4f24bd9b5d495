//! Each directory strategy. A value is a file.

use std::{
    fs,
    path::{Path, PathBuf},
};

use libtest_mimic::Trial;
use retake::{
    Command, ErrorKind, FactoryBuilder, Location, Plan, Resource, SandboxFactory, SandboxStrategy,
    backend::{Capabilities, async_trait},
};
use retake_conformance::{Key, Result, Subject};

use crate::{
    conformance,
    support::{User, block_on, require, require_program, test},
};

pub(super) fn tests() -> Vec<Trial> {
    // The library runs in this process, and so as its user.
    let subjects = conformance::Subject::all(User::current()).into_iter();
    subjects
        .map(|subject| {
            let name = format!("conformance_kit::{}::conforms", subject.strategy_name());
            test(&name, move || conforms(subject))
        })
        .collect()
}

fn conforms(subject: conformance::Subject) {
    // None of them takes SQL, and each is created before any other resource.
    let mut not_applicable = 2;
    if subject.layered {
        // The kit cannot write the sandbox in the middle of a rollback.
        not_applicable += 2;
    }
    if !subject.isolated {
        // Nothing is applied in place, so there is no isolation to check, and nothing to merge.
        not_applicable += 10;
    }
    if subject.shares_git {
        require_program("git");
    }
    let world = subject.world();
    let directory = Directory { subject, printed: world.root.join("printed") };
    block_on(require_available(&directory, &world.home, &world.project)).unwrap();
    super::conforms(&world, &directory, not_applicable);
}

/// Skips the test if this machine cannot run the strategy.
async fn require_available(directory: &Directory, home: &Path, project: &Path) -> Result<()> {
    let resource = directory.create_resource(project).await?;
    let strategy = directory.strategy();
    let probed = SandboxFactory::open(home).await?.probe(&resource, &strategy).await;
    if let Err(error) = &probed {
        let need = format!("{strategy} to be available: {error}");
        require(error.kind() != ErrorKind::Unavailable, &need);
    }
    Ok(probed?)
}

struct Directory {
    subject: conformance::Subject,
    /// Takes what a command in the sandbox prints.
    printed: PathBuf,
}

fn file_name(key: Key) -> &'static str {
    match key {
        Key::First => "first",
        Key::Second => "second",
    }
}

fn path(location: &Location) -> &Path {
    location.as_path().unwrap()
}

fn make_checkout(directory: &Path) -> Result<()> {
    let script = "git init -q; git -c user.name=Tester -c user.email=tester@example.com \
                  -c maintenance.auto=false commit -q --allow-empty -m first";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", script]).current_dir(directory);
    shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    assert!(shell.status()?.success());
    Ok(())
}

#[async_trait]
impl Subject for Directory {
    fn register(&self, factory: FactoryBuilder) -> FactoryBuilder {
        factory
    }

    fn strategy(&self) -> SandboxStrategy {
        self.subject.strategy.clone()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities.paths = true;
        capabilities.history = self.subject.shares_git;
        capabilities
    }

    fn has_second_key(&self) -> bool {
        true
    }

    fn in_place(&self) -> bool {
        !self.subject.isolated
    }

    async fn create_resource(&self, directory: &Path) -> Result<Resource> {
        let project = directory.join("project");
        fs::create_dir(&project)?;
        if self.subject.shares_git {
            make_checkout(&project)?;
        }
        Ok(retake::detect(project).await?)
    }

    async fn write(&self, location: &Location, key: Key, value: &str) -> Result<()> {
        Ok(fs::write(path(location).join(file_name(key)), value)?)
    }

    async fn read(&self, location: &Location, key: Key) -> Result<String> {
        self.read_export(path(location), key).await
    }

    async fn read_export(&self, directory: &Path, key: Key) -> Result<String> {
        Ok(fs::read_to_string(directory.join(file_name(key)))?)
    }

    async fn write_through_plan(&self, plan: &Plan, key: Key, value: &str) -> Result<()> {
        let script = format!("printf {value} > {}", file_name(key));
        assert_eq!(plan.run(Command::new("sh").args(["-c", &script])).await?.exit_code, 0);
        Ok(())
    }

    async fn read_through_plan(&self, plan: &Plan, key: Key) -> Result<String> {
        let cat = Command::new("cat").arg(file_name(key)).stdout(fs::File::create(&self.printed)?);
        assert_eq!(plan.run(cat).await?.exit_code, 0);
        Ok(fs::read_to_string(&self.printed)?)
    }

    /// The original's entries, and the worktrees that are registered in it.
    async fn inventory(&self, original: &Location) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for directory in [path(original).to_owned(), path(original).join(".git/worktrees")] {
            if directory.exists() {
                for entry in fs::read_dir(directory)? {
                    names.push(entry?.path().display().to_string());
                }
            }
        }
        Ok(names)
    }
}
