//! A large source tree. Unless one is given, these need Debian's `linux-source-6.1`.

use super::{Measure, Peer, RACE, Race, Suite};

const SHADOW_GIT: Peer =
    Peer::new("git", "export GIT_DIR=shadow GIT_WORK_TREE=tree; git add -Af; git write-tree");
const EDITS: Race = Race {
    rounds: 9,
    // git reads a file again as long as it is no older than the index.
    before: "edit tree jj-tree; sleep 1.1",
    check: "saved tree",
    ..RACE
};

pub(super) const SCAN: Suite = Suite {
    name: "checkpoints",
    set_up: "unpack tree",
    races: &[
        Race {
            work: "First checkpoint",
            before: "rm -rf state shadow restic; git init -q --bare shadow; ! command -v restic || RESTIC_PASSWORD=x restic init --no-cache -r restic",
            retake: "exec retake plan new tree --in-place --name p",
            peers: &[SHADOW_GIT, Peer::new("restic", "RESTIC_PASSWORD=x restic backup --no-cache -r restic tree")],
            check: "saved tree",
            target: "0.2",
            ..RACE
        },
        Race {
            work: "Store size after it",
            rounds: 1,
            retake: "du -sB1 state | cut -f1",
            peers: &[Peer::new("git", "du -sB1 shadow | cut -f1"), Peer::new("restic", "du -sB1 restic | cut -f1")],
            target: "0.6",
            measure: Measure::Size,
            ..RACE
        },
        Race {
            work: "Checkpoint after 10 edits, by scan",
            prepare: "if command -v jj; then cp -a tree jj-tree; cd jj-tree; rm -f .gitignore; jj git init; jj --config snapshot.max-new-file-size=0 status; fi >/dev/null 2>&1",
            retake: "exec retake plan checkpoint p",
            peers: &[SHADOW_GIT, Peer::new("jj", "cd jj-tree; exec jj --config snapshot.max-new-file-size=0 log -r @ -T commit_id 2>/dev/null")],
            target: "0.6",
            ..EDITS
        },
        Race {
            work: "Rollback of 10 edits",
            prepare: "rm -rf jj-tree; retake plan checkpoint p -m start; cp -a tree git-tree; cp -a tree start
                      export GIT_DIR=shadow GIT_WORK_TREE=git-tree GIT_INDEX_FILE=$PWD/index; git add -Af; git write-tree > start-id",
            before: "edit tree git-tree; sleep 1.1",
            retake: "exec retake plan rollback p start",
            peers: &[Peer::new("git", "export GIT_DIR=shadow GIT_WORK_TREE=git-tree GIT_INDEX_FILE=$PWD/index; git add -Af; git read-tree --reset -u $(cat start-id)")],
            check: "same start tree",
            target: "0.35",
            ..EDITS
        },
        Race {
            work: "Checkpoint after 10 edits, watched",
            prepare: "warm 5",
            retake: "RETAKE_SANDBOX_WATCH=auto exec retake plan checkpoint p",
            peers: &[SHADOW_GIT, Peer::new("bench-floor, a bare loop", "exec bench-floor tree edited")],
            target: "0.04",
            ..EDITS
        },
    ],
    clean_up: "",
};

pub(super) const SANDBOXES: Suite = Suite {
    name: "sandboxes",
    set_up: "unpack tree; git init -q --bare shadow; export GIT_DIR=shadow; GIT_WORK_TREE=tree git add -Af
             git update-ref HEAD $(git -c user.name=b -c user.email=b@example.com commit-tree -m start $(git write-tree))",
    races: &[
        Race {
            work: "New `overlay` plan, tree seen before",
            prepare: "retake plan new tree --strategy overlay --name p",
            before: "retake plan discard p",
            retake: "exec retake plan new tree --strategy overlay --name p",
            peers: &[Peer::new("git worktree add", "git -C shadow -c checkout.workers=0 worktree add -q --detach ../worktree$$")],
            check: "(cd tree; bench-oracle) > expected; retake plan exec p -- bench-oracle | cmp - expected",
            target: "0.04",
            ..RACE
        },
        // ext4 is slow to reuse inodes that were just freed, so nothing is removed in between.
        Race {
            work: "New `filesystem_copy` plan, tree not seen before",
            before: "mv state state$$",
            retake: "exec retake plan new tree --strategy filesystem_copy --name p",
            peers: &[Peer::new("cp -a", "cp -a tree copy$$"), Peer::new("cp -a and sync", "cp -a tree copy$$; sync -f tree")],
            check: "same tree $(retake plan path p); saved tree",
            target: "1.25",
            ..RACE
        },
    ],
    clean_up: "",
};

pub(super) const REUSE: Suite = Suite {
    name: "reuse",
    set_up: "unpack tree; cd tree; retake run --discard -- true 2>&1",
    races: &[Race {
        work: "`run --discard` of one edit, not the first run",
        rounds: 5,
        before: "edit tree",
        retake: "cd tree; RETAKE_SANDBOX_WATCH=auto exec retake run --discard -- sh -c 'echo more >> README' 2>&1",
        peers: &[Peer::new("cp -a", "cp -a tree copy$$")],
        check: "cd tree; bench-oracle > ../expected; retake run --discard -- bench-oracle 2>/dev/null | cmp - ../expected",
        target: "0.25",
        ..RACE
    }],
    clean_up: "",
};

/// The crate's dependencies must be in cargo's own cache, as they are once retake has been built.
pub(super) const BUILD: Suite = Suite {
    name: "build",
    set_up: "unset CARGO_TARGET_DIR; cargo new -q --vcs none small; cd small; cargo add -q --offline serde_json regex-lite; cargo build -q --offline",
    races: &[Race {
        work: "`cargo build` of a small crate after an edit, in a new sandbox",
        rounds: 5,
        retake: "unset CARGO_TARGET_DIR; cd small; exec retake run --discard -- sh -c 'echo >> src/main.rs; cargo build -q --offline' 2>&1",
        peers: &[Peer::new("cargo build, outside", "unset CARGO_TARGET_DIR; cd small; echo >> src/main.rs; cargo build -q --offline")],
        check: "unset CARGO_TARGET_DIR; cd small; bench-oracle > ../expected
                retake run --discard -- sh -c 'sed -i s/world/sandbox/ src/main.rs; cargo run -q --offline' 2>&1 | grep 'Hello, sandbox'
                bench-oracle | cmp - ../expected",
        target: "About 1",
        ..RACE
    }],
    clean_up: "",
};

/// Needs root, and Debian's `btrfs-progs`.
pub(super) const BTRFS: Suite = Suite {
    name: "btrfs",
    set_up: "truncate -s 12G image; mkfs.btrfs -q image; mkdir disk; mount -o loop image disk; mkdir disk/state; ln -s disk/state state
             cd disk; unpack tree; retake plan new tree --in-place --name p",
    races: &[Race {
        work: "New `copy_on_write` plan of a btrfs subvolume, tree seen before",
        prepare: "btrfs subvolume create disk/subvolume; cp -a --reflink disk/tree/. disk/subvolume; retake plan new disk/subvolume --in-place --name s",
        before: "retake plan purge new --yes 2>/dev/null || true; btrfs subvolume sync disk",
        retake: "exec retake plan new disk/subvolume --strategy copy_on_write --name new",
        peers: &[Peer::new("cp -a --reflink", "cp -a --reflink disk/subvolume disk/copy$$")],
        check: "same disk/subvolume $(retake plan path new); retake plan purge new --yes",
        target: "0.08",
        ..RACE
    }, Race {
        work: "The same of a plain directory",
        before: "retake plan new disk/tree --in-place --name q; retake plan apply q",
        retake: "exec retake plan new disk/tree --strategy copy_on_write --name p$$",
        peers: &[Peer::new("cp -a --reflink", "cp -a --reflink disk/tree disk/copy$$"), Peer::new("cp -a --reflink, two at a time, and sync", "mkdir disk/copy$$; ls -A disk/tree | xargs -I @ -P 2 cp -a --reflink disk/tree/@ disk/copy$$; sync -f disk/tree")],
        check: "same disk/tree $(retake plan path $(retake plan list | awk '/copy_on_write/ { id = $1 } END { print id }'))",
        target: "0.8",
        ..RACE
    }],
    clean_up: "! mountpoint -q disk || umount disk",
};
