//! A plan under test, beside the plain directory that says what it should hold.

use std::{fmt, ops::Deref};

use retake::{ResourceType, SandboxStrategy};
use serde_json::Value;

use crate::support::{Disk, Output, User, World, changes, require, text, word};

/// A strategy, where and as whom it runs, and what it can do.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) strategy: SandboxStrategy,
    pub(crate) user: User,
    disk: Option<Disk>,
    /// The original is untouched until apply.
    pub(crate) isolated: bool,
    /// It serves only git checkouts, and shares their refs.
    pub(crate) shares_git: bool,
    /// It is a layer over the live original, and has a path only inside commands.
    pub(crate) layered: bool,
    /// The project is no resource of the plan, whose `--outside capture` covers it.
    pub(crate) captured: bool,
}

impl Subject {
    pub(super) fn captured(user: User) -> Self {
        Self {
            strategy: SandboxStrategy::Overlay,
            user,
            disk: None,
            isolated: true,
            shares_git: false,
            layered: true,
            captured: true,
        }
    }

    /// One for each strategy of the support table, and for each way to run it.
    pub(crate) fn all(user: User) -> Vec<Self> {
        let mut subjects = Vec::new();
        for strategy in ResourceType::GitCheckout.strategies() {
            let shares_git = !ResourceType::FsDirectory.strategies().contains(strategy);
            let plain = Self {
                strategy: strategy.clone(),
                user,
                disk: None,
                isolated: true,
                shares_git,
                layered: false,
                captured: false,
            };
            match strategy {
                SandboxStrategy::None => {}
                _ if shares_git && !cfg!(feature = "git") => {}
                _ if !shares_git && !cfg!(feature = "fs") => {}
                SandboxStrategy::CopyOnWrite => subjects.extend(
                    [Disk::Btrfs, Disk::Xfs].map(|disk| Self { disk: Some(disk), ..plain.clone() }),
                ),
                SandboxStrategy::Overlay => subjects.push(Self { layered: true, ..plain }),
                SandboxStrategy::Snapshot => {
                    subjects.extend([Self { isolated: false, ..plain.clone() }, plain])
                }
                _ => subjects.push(plain),
            }
        }
        subjects
    }

    /// The strategy and the way that it is run, for a test's name.
    pub(crate) fn strategy_name(&self) -> String {
        if self.captured {
            return "captured".to_owned();
        }
        let disk = self.disk.map(|disk| format!("_on_{disk:?}")).unwrap_or_default();
        let place = if self.isolated { "" } else { "_in_place" };
        format!("{}{place}{disk}", self.strategy).to_lowercase()
    }

    pub(crate) fn world(&self) -> World {
        World::new(self.user, self.disk)
    }

    pub(crate) fn flags(&self) -> String {
        if self.captured {
            format!("$(mktemp -d -p $ROOT) --outside capture --strategy {}", self.strategy)
        } else if self.isolated {
            format!("--strategy {}", self.strategy)
        } else {
            "--in-place".to_owned()
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{}::{:?}", self.strategy_name(), self.user).to_lowercase())
    }
}

/// The plan is called `p`.
pub(crate) struct Testbed {
    world: World,
    layered: bool,
    captured: bool,
}

impl Deref for Testbed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Testbed {
    /// A plan on a project that `setup` made.
    pub(crate) fn new(subject: &Subject, setup: &str) -> Self {
        Self::with_flags(subject, setup, "")
    }

    pub(crate) fn with_flags(subject: &Subject, setup: &str, flags: &str) -> Self {
        let world = subject.world();
        if subject.shares_git {
            world.configure_git();
            world.sh("git init -q");
        }
        world.sh(setup);
        world.sh("cp -a . $ROOT/mirror; cp -a . $ROOT/mirror-base");
        Self::on(world, subject, flags)
    }

    /// A plan on the project as it is, with no mirror.
    pub(crate) fn on(world: World, subject: &Subject, flags: &str) -> Self {
        let made =
            world.run(&format!("retake plan new --name p --json {} {flags}", subject.flags()));
        let refusal = &made.json()["error"];
        require(
            refusal["kind"] != "unavailable",
            &format!("{} to be available: {}", subject.strategy, refusal["message"]),
        );
        assert_eq!(
            text(&made.exits(0).json()["sandboxes"][0]["strategy"]),
            subject.strategy.to_string()
        );
        Self { world, layered: subject.layered, captured: subject.captured }
    }

    /// Runs a script. The paths of a captured project read as those of a resource do.
    pub(crate) fn run(&self, script: &str) -> Output {
        let mut output = self.world.run(script);
        if self.captured {
            for printed in [&mut output.stdout, &mut output.stderr] {
                *printed = printed.replace(&format!("{}/", self.project.display()), "");
            }
        }
        output
    }

    #[track_caller]
    pub(crate) fn plan(&self, verb: &str, arguments: &str) -> Value {
        self.run(&format!("retake plan {verb} p --json --yes {arguments}")).exits(0).json()
    }

    #[track_caller]
    pub(crate) fn diff(&self) -> Vec<String> {
        changes(&self.plan("diff", ""))
    }

    /// Runs a script in the sandbox: unbeknown to retake, where the strategy allows that.
    #[track_caller]
    pub(crate) fn inside(&self, script: &str) -> String {
        if self.layered {
            return self.exec("", script).exits(0).stdout.trim_end_matches('\n').to_owned();
        }
        self.sh(&format!("sandbox=$(retake plan path p); cd \"$sandbox\"\n{script}"))
    }

    /// Runs a script with `plan exec`.
    pub(crate) fn exec(&self, flags: &str, script: &str) -> Output {
        if flags.contains("--strict") {
            self.require("--strict");
        }
        let start = if self.captured { "cd $PROJECT\n" } else { "" };
        let script = word(&format!("{start}{script}"));
        self.run(&format!("retake plan exec p {flags} -- sh -ec {script}"))
    }

    /// Makes the same edit in the sandbox and the mirror.
    #[track_caller]
    pub(crate) fn edit(&self, script: &str) {
        self.inside(script);
        self.sh(&format!("cd $ROOT/mirror\n{script}"));
    }

    #[track_caller]
    pub(crate) fn checkpoint(&self) -> String {
        let id = text(&self.plan("checkpoint", "")["id"]);
        self.sh(&format!("cp -a $ROOT/mirror $ROOT/mirror-{id}"));
        id
    }

    /// Rolls back, and checks the sandbox against the mirror's copy of that moment.
    #[track_caller]
    pub(crate) fn rollback(&self, checkpoint: &str) -> Value {
        let outcome = self.plan("rollback", checkpoint);
        let saved = text(&outcome["saved_checkpoint_id"]);
        self.sh(&format!(
            "cd $ROOT; [ -e mirror-{saved} ] || cp -a mirror mirror-{saved}
             chmod -R u+w mirror; rm -r mirror; cp -a mirror-{checkpoint} mirror"
        ));
        self.check();
        outcome
    }

    #[track_caller]
    pub(crate) fn check(&self) {
        assert_eq!(
            self.inside("oracle"),
            self.tree("$ROOT/mirror"),
            "the sandbox differs from the mirror"
        );
    }

    /// Applies, and checks the original against the mirror.
    #[track_caller]
    pub(crate) fn apply(&self) {
        self.plan("apply", "");
        assert_eq!(
            self.tree("."),
            self.tree("$ROOT/mirror"),
            "the original differs from the mirror"
        );
    }
}
