//! A project, a state directory and a user, apart from everything else on the machine.

use std::{
    cell::RefCell,
    fs,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    Output, capture, is_root, process::search_path, require, require_mounts, require_program,
};

/// Has no account, so that nothing else on the machine is this user's.
const ORDINARY_ID: u32 = 54321;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum User {
    Root,
    /// Whoever runs the tests or, if that is root, someone else.
    Ordinary,
}

impl User {
    /// Whoever runs the tests.
    pub(crate) fn current() -> Self {
        if is_root() { Self::Root } else { Self::Ordinary }
    }
}

/// A filesystem that a test makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disk {
    Btrfs,
    Xfs,
    Ext4,
    /// Through FUSE. All of it is root's, and anyone may write there.
    Exfat,
    /// Of this many MiB.
    Memory(u32),
}

pub(crate) struct World {
    directory: TempDir,
    /// The user and group that scripts switch to, if they do not run as this process does.
    id: Option<u32>,
    /// The group that they switch to instead, if this is set.
    pub(crate) group: Option<u32>,
    mounts: RefCell<Vec<PathBuf>>,
    /// More variables for scripts.
    pub(crate) variables: Vec<(&'static str, String)>,
    /// Holds the others, and is `$ROOT` and `$HOME` to scripts.
    pub(crate) root: PathBuf,
    /// Where scripts start.
    pub(crate) project: PathBuf,
    /// `$RETAKE_HOME`.
    pub(crate) home: PathBuf,
}

impl World {
    /// A world for whoever runs the tests, with `setup` run in the project.
    pub(crate) fn with(setup: &str) -> Self {
        let world = Self::new(User::current(), None);
        world.sh(setup);
        world
    }

    pub(crate) fn new(user: User, disk: Option<Disk>) -> Self {
        require(user != User::Root || is_root(), "root");
        let directory = tempfile::Builder::new().prefix("retake-test-").tempdir().unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
        let root = directory.path().canonicalize().unwrap().join("world");
        let project = root.join("project");
        let home = root.join("state");
        let id = if user == User::Ordinary && is_root() { Some(ORDINARY_ID) } else { None };
        let world = Self {
            directory,
            id,
            group: None,
            mounts: RefCell::default(),
            variables: Vec::new(),
            root,
            project,
            home,
        };
        world.make_directory(&world.root);
        if let Some(disk) = disk {
            world.mount(disk, &world.root);
        }
        world.make_directory(&world.project);
        world
    }

    fn make_directory(&self, path: &Path) {
        fs::create_dir_all(path).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        chown(path, self.id, self.id).unwrap();
    }

    /// Mounts a new, empty filesystem.
    pub(crate) fn mount(&self, disk: Disk, path: &Path) {
        require_mounts();
        fs::create_dir_all(path).unwrap();
        let mut mount = Command::new("mount");
        if let Disk::Memory(size) = disk {
            mount.args(["-t", "tmpfs", "-o", &format!("size={size}m"), "tmpfs"]);
        } else {
            if disk == Disk::Exfat {
                require_program("mount.exfat-fuse");
                require(Path::new("/dev/fuse").exists(), "FUSE");
                mount.args(["-t", "exfat-fuse"]);
            }
            mount.args(["-o", "loop"]).arg(self.make_image(disk));
        }
        capture(mount.arg(path), "mount").exits(0);
        self.mounts.borrow_mut().push(path.to_owned());
        if disk != Disk::Exfat {
            self.make_directory(path);
        }
    }

    /// A sparse file of 1 GiB that holds an empty filesystem.
    fn make_image(&self, disk: Disk) -> PathBuf {
        let program = format!("mkfs.{disk:?}").to_lowercase();
        require_program(&program);
        require(Path::new("/dev/loop-control").exists(), "loop devices");
        let image = self.directory.path().join(format!("image{}", self.mounts.borrow().len()));
        fs::File::create(&image).unwrap().set_len(1 << 30).unwrap();
        let mut mkfs = Command::new(program);
        if disk != Disk::Exfat {
            mkfs.arg("-q");
        }
        capture(mkfs.env("PATH", search_path()).arg(&image), "mkfs").exits(0);
        image
    }

    /// A shell that will run `script` in the project, as the world's user.
    pub(crate) fn command(&self, script: &str) -> Command {
        // Given a bare name and another `PATH`, the standard library forks this large process.
        let mut shell = Command::new("/bin/sh");
        shell.arg0("sh");
        let directory = if self.project.is_dir() { &self.project } else { &self.root };
        shell
            .args(["-ec", &format!("umask 022\n{script}")])
            .current_dir(directory)
            .stdin(Stdio::null());
        shell
            .env_clear()
            .env("PATH", search_path())
            .envs([("TZ", "UTC"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        shell.envs([
            ("HOME", &self.root),
            ("ROOT", &self.root),
            ("PROJECT", &self.project),
            ("RETAKE_HOME", &self.home),
        ]);
        shell.envs(self.variables.iter().cloned());
        // For coverage. Each user has files of its own, into which its processes merge.
        if let Ok(directory) = std::env::var("RETAKE_TEST_PROFILES") {
            let user = self.id.unwrap_or(0);
            shell.env("LLVM_PROFILE_FILE", format!("{directory}/{user}-%4m.profraw"));
        }
        if let Some(id) = self.id {
            shell.uid(id).gid(self.group.unwrap_or(id));
        }
        shell
    }

    pub(crate) fn run(&self, script: &str) -> Output {
        capture(&mut self.command(script), script)
    }

    /// Runs a script that must succeed, and returns its output without the last newline.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim_end_matches('\n').to_owned()
    }

    /// [`World::sh`] as root, whoever the world's user is.
    #[track_caller]
    pub(crate) fn sh_as_root(&self, script: &str) -> String {
        require(is_root(), "root, to be two users");
        let output = capture(self.command(script).uid(0).gid(0), script);
        output.exits(0).stdout.trim_end_matches('\n').to_owned()
    }

    /// Runs a script that must succeed and print one JSON object.
    #[track_caller]
    pub(crate) fn json(&self, script: &str) -> Value {
        self.run(script).exits(0).json()
    }

    /// The oracle's description of a directory, given relative to the project.
    #[track_caller]
    pub(crate) fn tree(&self, directory: &str) -> String {
        self.sh(&format!("cd {directory}; oracle"))
    }

    /// Skips the test unless `retake doctor` finds that this user has `check`.
    pub(crate) fn require(&self, check: &str) {
        let doctor = self.json("cd $ROOT; mkdir doctor; cd doctor; RETAKE_HOME=$ROOT/doctor-state retake doctor --json; rm -r $ROOT/doctor*");
        let found = doctor["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|found| found["name"] == check)
            .unwrap();
        require(found["available"] == true, &format!("{check}: {}", found["reason"]));
    }

    /// Lets git make commits.
    pub(crate) fn configure_git(&self) {
        require_program("git");
        self.sh("git config --global user.name Tester; git config --global user.email tester@example.com
                 git config --global init.defaultBranch main; git config --global protocol.file.allow always");
    }

    /// Runs `commands`, and compares all that they print with the snapshot called `name`.
    #[track_caller]
    pub(crate) fn transcript(&self, name: &str, commands: &[&str]) {
        // Without it, every command would start with a warning.
        self.require("confinement");
        let transcript: Vec<String> =
            commands.iter().map(|command| self.run(command).to_string()).collect();
        self.snapshot(name, &transcript.join("\n"));
    }

    /// Compares `text` with the snapshot called `name`, apart from ids, times and sizes.
    #[track_caller]
    pub(crate) fn snapshot(&self, name: &str, text: &str) {
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path("../snapshots");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.add_filter(r"\b[0-9a-f]{12}\b", "[id]");
        settings.add_filter(r"\d{4}-\d\d-\d\d[ T][\d:.]+Z?", "[time]");
        // Stored times compress unevenly.
        settings.add_filter(r"SIZE +", "SIZE  ");
        settings.add_filter(r"[\d.]+ KiB +", "[size]  ");
        let text = text.replace(self.root.to_str().unwrap(), "$ROOT");
        settings.bind(|| insta::assert_snapshot!(name, text));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for path in self.mounts.get_mut().iter().rev() {
            rustix::mount::unmount(path, rustix::mount::UnmountFlags::DETACH).unwrap();
        }
        // Read-only directories would keep the temporary directory from being removed.
        capture(Command::new("chmod").args(["-R", "u+rwX"]).arg(self.directory.path()), "chmod");
    }
}
