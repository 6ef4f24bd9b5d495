//! The watcher is a hint: a checkpoint is the same with it as without.

mod random;

use std::{fs, time::Duration};

use libtest_mimic::Trial;
use rustix::{
    fs::inotify,
    process::{Pid, Signal, kill_process},
};

use crate::support::{Disk, User, World, require_mounts, require_program, wait_until, word};

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        it_serves_the_command_and_ends_with_the_plan,
        it_serves_commands_in_a_sandbox,
        two_on_one_tree_come_to_rest,
        auto_starts_it_only_for_a_large_tree,
        a_stopped_flooded_or_killed_one_costs_one_scan,
        too_few_watches_are_told_and_cost_nothing_else,
        an_unknown_filesystem_is_not_watched,
        a_mount_that_comes_and_goes_is_noticed,
        new_rules_and_collected_content_are_noticed,
        too_many_files_of_someone_else_s_are_told_of,
        a_file_of_someone_else_s_is_followed_by_its_times,
        what_is_unreadable_is_followed_again_once_it_can_be_read,
        very_many_changes_cost_one_scan,
    ];
    tests.extend(random::tests());
    tests
}

const ON: &str =
    "printf '[sandbox]\nwatch = \"on\"' > retake.toml; mkdir -p d/e; echo 0 | tee f d/e/f";

/// Whether a checkpoint is made without a scan, which would leave a stat cache.
fn is_watched(world: &World) -> bool {
    world.sh("find $RETAKE_HOME/cache -type f -maxdepth 1 -delete 2>/dev/null; retake plan checkpoint p >&2; find $RETAKE_HOME/cache -maxdepth 1 -type f").is_empty()
}

fn await_watching(world: &World) {
    wait_until("checkpoints are watched", || is_watched(world));
}

fn watched(user: User) -> World {
    let world = World::new(user, None);
    world.sh(&format!("{ON}; retake plan new --name p --in-place"));
    await_watching(&world);
    world
}

/// The process that this world's commands have started.
fn watcher(world: &World) -> Option<Pid> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let words = fs::read_to_string(process.path().join("cmdline")).ok()?;
        let is_it = words.contains(&format!("\0--keeper\0watcher\0{}/", world.home.display()));
        Pid::from_raw(process.file_name().to_str().filter(|_| is_it)?.parse().ok()?)
    })
}

#[track_caller]
fn assert_saved(world: &World) {
    world.plan("export", &format!("{} $ROOT/out", world.checkpoint()));
    assert_eq!(world.tree("$ROOT/out"), world.tree("$(retake plan path p)"));
    world.sh("rm -r $ROOT/out");
}

fn too_many_files_of_someone_else_s_are_told_of() {
    crate::support::require(crate::support::is_root(), "root, to be two users");
    let world = World::new(User::Ordinary, None);
    (0..2100).for_each(|name| fs::write(world.project.join(name.to_string()), "").unwrap());
    world.sh(&format!("{ON}; retake plan new --name p --in-place"));
    wait_until("it gives up", || {
        world.attempt("checkpoint", "").exits(0).stderr.contains("belong to others")
    });
    world.sh("echo 1 > f");
    assert_eq!(world.diff(), ["modified f"]);
}

fn it_serves_the_command_and_ends_with_the_plan() {
    let world = watched(User::Ordinary);
    world.sh("echo 1 > d/e/f; mkdir -p x/y/z; mv f x/y/z; chmod 700 d");
    assert_eq!(world.diff(), ["modified d", "modified d/e/f", "deleted f", "added x/y/z/f"]);
    assert_saved(&world);
    await_watching(&world);
    world.sh("retake undo");
    assert_saved(&world);
    world.sh("rm $RETAKE_HOME/cache/* || true; RETAKE_SANDBOX_WATCH=off retake checkpoint; ls $RETAKE_HOME/cache/????????????*");
    assert!(watcher(&world).is_some());
    world.plan("apply", "");
    wait_until("it has ended", || watcher(&world).is_none());
}

fn two_on_one_tree_come_to_rest() {
    let world = watched(User::Ordinary);
    world.sh("export RETAKE_HOME=$ROOT/other; retake plan new --name q --in-place; retake plan checkpoint q; cat f");
    let opens =
        inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&opens, world.project.join("f"), inotify::WatchFlags::OPEN).unwrap();
    wait_until("nobody opens the file any more", || {
        std::thread::sleep(Duration::from_secs(1));
        rustix::io::read(&opens, &mut [0; 4096]).is_err()
    });

    // What was put off is still looked at: this write causes no event.
    let write = "import mmap, os; f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] = ord('7'); os.system('retake plan diff p')";
    require_program("python3");
    world.run(&format!("python3 -c {}", word(write))).exits(0).says("+7");
}

fn it_serves_commands_in_a_sandbox() {
    let world = World::with(&format!("{ON}; retake plan new --name p"));
    world.require("confinement");
    await_watching(&world);
    let inside = world.json(
        "retake plan exec p -- sh -c 'echo 1 > $PROJECT/d/e/f; retake checkpoint --json; rm f'",
    );
    assert_eq!(
        (&inside["counts"]["modified"], world.diff()),
        (&1.into(), vec!["modified d/e/f".to_owned(), "deleted f".to_owned()])
    );
    assert_saved(&world);
}

fn auto_starts_it_only_for_a_large_tree() {
    let world = World::new(User::Root, Some(Disk::Memory(200)));
    world.sh("retake plan new --name p --in-place; seq 20000 | xargs touch; retake checkpoint");
    assert_eq!(world.sh("ls $RETAKE_HOME/plans/*/0"), "");
    world.sh("touch one-more");
    await_watching(&world);
    world.plan("purge", "");
}

fn a_stopped_flooded_or_killed_one_costs_one_scan() {
    let world = watched(User::Ordinary);
    let pid = watcher(&world).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        world.sh("echo 1 > f");
        assert_saved(&world);
        // Events that alternate are not merged, so these overflow the queue.
        world.sh("for n in $(seq $(cat /proc/sys/fs/inotify/max_queued_events)); do : < f; : < retake.toml; done; echo 2 > d/e/f");
    }));
    kill_process(pid, Signal::CONT).unwrap();
    outcome.unwrap();
    assert_saved(&world);
    await_watching(&world);
    kill_process(pid, Signal::KILL).unwrap();
    world.sh("echo 3 > f");
    assert_saved(&world);
    await_watching(&world);
}

fn too_few_watches_are_told_and_cost_nothing_else() {
    require_program("unshare");
    let world = World::with(&format!("{ON}; seq 30 | xargs touch"));
    world.require("confinement");
    let said = world.run("unshare -Ur sh -ec 'echo 40 > /proc/sys/user/max_inotify_watches; retake plan new --name p --in-place
        for n in 1 2 3 4; do echo $n > $n; retake checkpoint; done'");
    assert_eq!(said.exits(0).says("fs.inotify.max_user_watches").stderr.lines().count(), 1);
    assert_eq!(world.diff().len(), 4);
}

fn an_unknown_filesystem_is_not_watched() {
    require_mounts();
    let world = World::with("");
    let script = format!(
        "mount -t ramfs none $PROJECT; trap 'cd /; umount -l $PROJECT' EXIT; cd $PROJECT; {ON}; for n in 1 2 3; do retake checkpoint; done"
    );
    world.run(&script).exits(0).says("is not watched").says("without events");
}

fn a_mount_that_comes_and_goes_is_noticed() {
    require_mounts();
    let world = watched(User::Root);
    world
        .run(
            "mount -t tmpfs none d/e; trap 'umount d/e' EXIT; retake checkpoint; retake checkpoint",
        )
        .exits(0)
        .says("d/e (another mount)");
    await_watching(&world);
    world.sh("echo 1 > d/e/f");
    assert_saved(&world);
}

fn new_rules_and_collected_content_are_noticed() {
    let world = watched(User::Ordinary);
    world.sh("retake checkpoint --exclude d; retake checkpoint; echo 1 > d/e/f; retake checkpoint --include d");
    assert_saved(&world);
    await_watching(&world);
    world.sh("echo unsaved > f; retake plan diff p; retake gc");
    assert_saved(&world);
    world.sh("rm $RETAKE_HOME/store/packs/*");
    assert_saved(&world);
}

fn a_file_of_someone_else_s_is_followed_by_its_times() {
    require_mounts();
    require_program("python3");
    let world = watched(User::Ordinary);
    let path = world.project.join("foreign");
    fs::write(&path, "aaaa").unwrap();
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
    world.sh(r#"/usr/bin/python3 -c '
import mmap, subprocess, time
with open("foreign", "r+b") as file:
    mapping = mmap.mmap(file.fileno(), 0)
    for label in "ab":
        time.sleep(0.05)
        subprocess.run(["retake", "checkpoint", "-m", label], check=True)
        mapping[0] = ord("b")'"#);
    world.run("retake diff a b").exits(0).says("+baaa");
}

fn what_is_unreadable_is_followed_again_once_it_can_be_read() {
    let world = watched(User::Ordinary);
    world.sh_as_root("mkdir -m 700 data; echo 0 > data/table; umask 077; echo 0 > key");
    world.attempt("checkpoint", "").exits(0).says("data (unreadable)").says("key (unreadable)");
    await_watching(&world);
    world.sh_as_root("chown -R --reference=f data key");
    assert_saved(&world);
    world.sh("echo 1 | tee data/table key");
    assert_saved(&world);

    world.sh_as_root("chown 0 d; chmod 744 d; echo 1 > d/added; chown --reference=f d/added");
    world.attempt("checkpoint", "").exits(0).says("d (unreadable)");
    await_watching(&world);
    world.sh_as_root("chown --reference=f d");
    assert_saved(&world);
    world.sh("echo 2 | tee d/added d/e/f");
    assert_saved(&world);
}

fn very_many_changes_cost_one_scan() {
    let world = watched(User::Ordinary);
    world.sh("for batch in $(seq 11); do seq -f d/$batch-%g 1000 | xargs touch; sleep 0.1; done");
    assert_eq!(world.diff().len(), 11_000);
    await_watching(&world);
}
