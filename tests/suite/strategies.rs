//! What is special about `copy_on_write` and `overlay`.

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::{Disk, User, World, changes, require_mounts, text};

pub(crate) fn tests() -> Vec<Trial> {
    tests![
        a_clone_takes_next_to_no_room,
        a_clone_has_the_caches,
        a_clone_stays_on_its_filesystem_when_the_state_is_elsewhere,
        without_reflinks_the_error_suggests_a_copy,
        an_overlay_has_no_path_outside_commands,
        an_overlay_refuses_to_hide_a_mount,
        an_overlay_with_its_state_on_an_overlay_is_refused,
        a_directory_that_cannot_be_renamed_is_replaced_all_the_same,
        an_overlay_copes_with_what_the_original_gains,
        an_overlay_takes_paths_with_separators,
        an_overlay_is_shared_with_a_process_left_behind,
        an_overlay_does_not_save_what_is_added_to_a_cache,
        a_plain_copy_never_reports_itself_as_copy_on_write,
    ]
}

const CACHE: &str = "mkdir -p target/deep; echo 'Signature: 8a477f597d28d172789f06886806bc55' > target/CACHEDIR.TAG; echo built > target/deep/out";

fn a_clone_takes_next_to_no_room() {
    for disk in [Disk::Btrfs, Disk::Xfs] {
        let world = World::new(User::Root, Some(disk));
        world.sh("retake strategies; head -c 200M /dev/urandom > large");
        let used = || {
            world.sh("sync -f .; df --output=used -B1 . | tail -1").trim().parse::<u64>().unwrap()
        };
        let (before, content) = (used(), world.sh("cksum large"));
        assert_eq!(
            world.json("retake plan new --name p --json")["sandboxes"][0]["strategy"],
            "copy_on_write"
        );
        world.sh("retake plan exec p -- dd if=/dev/urandom of=large bs=4k seek=20000 count=1 conv=notrunc");
        assert!(used() - before < 2 << 20, "{disk:?} grew by {}", used() - before);
        assert_eq!(
            world
                .sh("rm large; retake plan rollback p base >&2; retake plan exec p -- cksum large"),
            content
        );
    }
}

fn a_clone_has_the_caches() {
    let world = World::new(User::Ordinary, Some(Disk::Btrfs));
    world.sh(&format!(
        "{CACHE}; touch -d 2001-02-03 target/deep/out; touch raw; chattr +C raw; seq 9 > raw"
    ));
    let said = world.sh("retake run --apply -- sh -c 'cat target/deep/out; date -r target/deep/out +%F; wc -l < raw; rm -r target'");
    assert_eq!(
        (said, world.sh("cat target/deep/out")),
        ("built\n2001-02-03\n9".into(), "built".into())
    );
}

fn a_clone_stays_on_its_filesystem_when_the_state_is_elsewhere() {
    for (directory, resource_type) in [(".", "fs-mount"), ("inner", "fs-directory")] {
        let world = World::new(User::Ordinary, None);
        world.mount(Disk::Xfs, &world.project);
        let sandbox = &world.json(&format!(
            "mkdir -p {directory}; cd {directory}; echo old > f; retake plan new --name p --json"
        ))["sandboxes"][0];
        assert_eq!(
            (text(&sandbox["strategy"]), text(&sandbox["resource_type"])),
            ("copy_on_write".into(), resource_type.into())
        );
        assert!(
            text(&sandbox["location"])
                .starts_with(&format!("{}/.retake-sandbox-", world.project.display()))
        );
        let script = "ls -A; echo new > $RETAKE_RESOURCE_PROJECT$RETAKE_RESOURCE_INNER/f; retake diff --stat";
        assert_eq!(
            world.sh(&format!("retake plan exec p -- sh -c '{script}'")),
            "f\n  M f  +1 -1\n1 modified; lines +1 -1"
        );
        assert_eq!(changes(&world.json("retake plan apply p --json")), ["modified f"]);
        assert_eq!(world.sh(&format!("cat {directory}/f; find . -name '.retake*'")), "new");
    }
}

fn without_reflinks_the_error_suggests_a_copy() {
    let world = World::new(User::Root, Some(Disk::Ext4));
    world
        .run("retake plan new --strategy copy_on_write")
        .exits(1)
        .says("cannot make reflinks")
        .says("--strategy filesystem_copy");
    let doctor = world.json("retake doctor --json");
    assert_eq!(
        (&doctor["checks"][0]["available"], &doctor["default_strategy"]),
        (&false.into(), &"filesystem_copy".into())
    );
    world
        .run("retake doctor")
        .exits(0)
        .says("no   copy_on_write")
        .says("yes  overlay")
        .says("yes  --strict");
}

fn an_overlay_has_no_path_outside_commands() {
    let world = World::with("");
    world.require("overlay");
    let sandbox = &world.json("retake plan new --name p --strategy overlay --json")["sandboxes"][0];
    assert!(sandbox["not_covered"].to_string().contains("show through"));
    assert!(!std::path::Path::new(&text(&sandbox["location"])).exists());
    world.run("retake plan path p").exits(1).says("not visible outside `exec`");
}

fn an_overlay_refuses_to_hide_a_mount() {
    let world = World::with("");
    world.mount(Disk::Memory(1), &world.project.join("data dir"));
    world.run("retake plan new --strategy overlay").exits(1).says("data dir is another mount");
}

fn an_overlay_with_its_state_on_an_overlay_is_refused() {
    require_mounts();
    let world = World::with("cd $ROOT; mkdir lower upper work state");
    let mount =
        "cd $ROOT; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay state";
    world
        .run(&format!("unshare -m sh -ec '{mount}; retake plan new project --strategy overlay'"))
        .exits(1)
        .says("cannot mount the overlay");
}

/// As in a container, whose project came with its image.
fn a_directory_that_cannot_be_renamed_is_replaced_all_the_same() {
    require_mounts();
    let world = World::with(
        "cd $ROOT; mkdir -p lower/gone/deep lower/kind upper work; echo old | tee lower/gone/deep/f lower/kind/f",
    );
    let script = r#"cd $ROOT; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=off overlay project; cd project
        retake run --name p --apply -- sh -c "rm -r gone kind; echo new > kind" >&2; ls -A; cat kind
        retake plan revert p >&2; grep -r . . | sort"#;
    assert_eq!(
        world.sh(&format!("unshare -m sh -ec '{script}'")),
        "kind\nnew\n./gone/deep/f:old\n./kind/f:old"
    );
}

fn an_overlay_takes_paths_with_separators() {
    let mut world = World::new(User::Ordinary, None);
    world.require("overlay");
    world.home = world.root.join(r"state a,b:c\d");
    let script = r"mkdir 'a,b:c\d e'; cd a*; echo 0 > f; retake run --name p --strategy overlay -- sh -c 'echo 1 >> f; retake plan exec p -- cat f'";
    assert_eq!(world.sh(script), "0\n1");
}

fn an_overlay_is_shared_with_a_process_left_behind() {
    let world = World::new(User::Ordinary, None);
    world.require("overlay");
    world.sh("echo 0 > f; mkfifo $ROOT/go $ROOT/seen
              retake run --name p --strategy overlay -- sh -c 'cat f; (cat $ROOT/go; cat f > $ROOT/seen) >/dev/null 2>&1 &'");
    assert_eq!(
        world.sh(
            "retake plan exec p -- sh -c 'echo 1 > new; mv new f'; : > $ROOT/go; cat $ROOT/seen"
        ),
        "1"
    );
}

fn an_overlay_does_not_save_what_is_added_to_a_cache() {
    let world = World::with(CACHE);
    world.require("overlay");
    let result = world.json(
        "retake run --json --strategy overlay -- sh -c 'cp target/deep/out target/new; touch f'",
    );
    assert_eq!(changes(&result), ["added f"]);
}

fn an_overlay_copes_with_what_the_original_gains() {
    let world = World::with("");
    world.require("overlay");
    world.configure_git();
    let commit =
        |name| format!("mkdir -p d; touch d/{name}; git add d/{name}; git commit -qm {name}");
    let inside = |script: &str| world.sh(&format!("retake plan exec p -- sh -ec '{script}'"));
    world.sh(&format!("git init -q; git commit -q --allow-empty -m first; retake plan new --name p --strategy overlay; {}", commit("user")));
    inside(&commit("sandbox"));
    world.sh("retake plan checkpoint p -m both; retake plan export p both $ROOT/export");
    assert_eq!(world.sh("cd $ROOT/export; git fsck; git log --format=%s"), "sandbox\nuser\nfirst");

    world.sh("retake plan rollback p base");
    assert_eq!(inside("ls d; git fsck --no-dangling"), "user");
    // As plain files, the user's objects that the sandbox built on count as its own.
    let expected: &[&str] = if cfg!(feature = "git") { &[] } else { &["modified .git"] };
    assert_eq!(changes(&world.json("retake plan diff p --json")), expected);
    world.sh("retake plan rollback p both");
    assert_eq!(inside("ls d; git log -1 --format=%s"), "sandbox\nuser\nsandbox");
}

fn a_plain_copy_never_reports_itself_as_copy_on_write() {
    let world = World::new(User::Root, Some(Disk::Ext4));
    world.run("retake plan new --strategy copy_on_write").exits(1).says("Error:");
    assert_eq!(world.json("retake plan list --json")["plans"], json!([]));
    let sandbox = &world.json("retake plan new --json")["sandboxes"][0];
    assert_eq!(sandbox["strategy"], "filesystem_copy");
    assert_eq!(sandbox["passed_over"][0]["strategy"], "copy_on_write");
}
