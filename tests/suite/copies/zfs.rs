//! Projects on ZFS, through `zfs-fuse`. Each test has a daemon and a pool of its own, in a mount
//! namespace that hides the machine's.

use std::{
    ops::Deref,
    path::Path,
    process::{Child, Stdio},
};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{
    Output, User, World, require, require_mounts, require_program, wait_until, word,
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_dataset_gets_a_clone,
        an_unmounted_clone_is_lost_and_not_empty,
        a_kill_leaves_no_dataset,
        other_strategies_work_on_zfs,
    ]
}

/// The project is the dataset `pool/project`.
struct Pool {
    world: World,
    daemon: Child,
}

impl Deref for Pool {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Pool {
    fn new() -> Self {
        require_mounts();
        require_program("zfs-fuse");
        require(Path::new("/dev/fuse").exists(), "FUSE");
        let world = World::new(User::Root, None);
        let start = "for own in /run /var/lib/zfs; do mount -t tmpfs tmpfs $own; done; mkdir -p /run/lock/zfs /run/zfs
                     touch $ROOT/hidden; exec zfs-fuse --no-daemon --no-kstat-mount";
        let mut command =
            world.command(&format!("cd /; exec unshare --mount sh -ec {}", word(start)));
        let daemon = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let pool = Self { world, daemon };
        wait_until("it has a namespace", || pool.root.join("hidden").exists());
        wait_until("zfs-fuse is up", || pool.attempt("zpool list").code == Some(0));
        pool.ok("cd /; truncate -s 256M $ROOT/image; zpool create -m none pool $ROOT/image
                 zfs create -o mountpoint=$PROJECT pool/project; cd $PROJECT; mkdir a; echo one > a/f; echo two > g; ln -s g link");
        pool
    }

    /// Runs a script in the daemon's namespace.
    fn attempt(&self, script: &str) -> Output {
        let script = word(&format!("cd $PROJECT; {script}"));
        self.run(&format!("exec nsenter --mount --target {} sh -ec {script}", self.daemon.id()))
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        self.attempt(script).exits(0).stdout.trim_end().to_owned()
    }

    fn datasets(&self) -> String {
        self.ok("zfs list -H -o name -t all | xargs")
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.daemon), Signal::KILL).unwrap();
        self.daemon.wait().unwrap();
    }
}

fn a_dataset_gets_a_clone() {
    let pool = Pool::new();
    let plan = pool
        .attempt("touch x.log; retake plan new --name p --exclude '*.log' --json")
        .exits(0)
        .json();
    assert_eq!(plan["sandboxes"][0]["strategy"], "copy_on_write");
    assert_eq!(pool.datasets().matches("retake-sandbox-").count(), 2);
    assert_eq!(
        pool.ok("retake plan exec p -- sh -c 'ls | xargs; echo ONE > a/f; rm link' 2>/dev/null"),
        "a g link"
    );
    assert_eq!(pool.ok("echo mine > g; cat a/f"), "one");
    pool.ok("retake plan fork p --name q; retake plan rollback p base --yes");
    assert_eq!(pool.ok("cd $(retake plan path p); cat a/f link"), "one\ntwo");
    pool.ok("retake plan apply q --yes; retake plan discard p --yes");
    assert_eq!(pool.ok("cat a/f g; ls | xargs"), "ONE\nmine\na g x.log");
    assert_eq!(pool.datasets(), "pool pool/project");
}

fn an_unmounted_clone_is_lost_and_not_empty() {
    let pool = Pool::new();
    pool.ok("retake plan new --name p; umount $(retake plan path p)");
    assert_ne!(pool.attempt("retake plan apply p --yes").code, Some(0));
    assert_eq!(pool.ok("retake plan purge p --yes >&2; cat a/f"), "one");
    assert_eq!(pool.datasets(), "pool pool/project");
}

fn a_kill_leaves_no_dataset() {
    let pool = Pool::new();
    for step in 1.. {
        let output = pool
            .attempt(&format!("RETAKE_FAULT=kill:{step} exec retake run --discard -- touch new"));
        pool.ok("retake plan new --in-place; for plan in $(ls $RETAKE_HOME/plans); do retake plan purge $plan --yes; done");
        assert_eq!(pool.datasets(), "pool pool/project", "step {step}");
        if output.code.is_some() {
            assert!(step > 5);
            break;
        }
    }
}

fn other_strategies_work_on_zfs() {
    let pool = Pool::new();
    // The oracle needs extended attributes, which zfs-fuse lacks.
    let describe = "find . -printf '%p %y %m %l\\n' | sort; cat a/f g";
    let before = pool.ok(describe);
    pool.ok("retake plan new --in-place --name p; echo ONE > a/f; rm -r link g; mkdir g; retake plan rollback p base --yes");
    assert_eq!(pool.ok(describe), before);
    // A part of a dataset cannot be cloned.
    let plan = pool.attempt("cd a; retake plan new --name q --json").exits(0).json();
    assert_eq!(plan["sandboxes"][0]["strategy"], "filesystem_copy");
    assert_eq!(
        pool.ok("echo new > $(retake plan path q)/f; retake plan apply q --yes >&2; cat a/f"),
        "new"
    );
}
