//! How costs grow. Where the peer is retake itself, it has less to do, in the state `less`.

use super::{Measure, Peer, RACE, Race, Suite};

pub(super) const SMALL: Suite = Suite {
    name: "history",
    set_up: "for d in $(seq 50); do mkdir -p tree/$d; for f in $(seq 20); do seq $d$f 3000 > tree/$d/$f; done; done; echo 1/1 > edited
             cp -a tree checkout; cd checkout; git init -q; git add .; git -c user.name=b -c user.email=b@example.com commit -qm start; cd ..
             sleep 1.1; git -C checkout status; retake plan new tree --in-place --name p; RETAKE_HOME=less retake plan new tree --in-place --name p",
    races: &[
        Race {
            work: "Checkpoint of 1,000 files after one edit",
            rounds: 41,
            before: "edit tree checkout",
            retake: "exec retake plan checkpoint p",
            peers: &[
                Peer::new("git status", "cd checkout; exec git status"),
                Peer::new("sqlite3, one durable commit", "exec sqlite3 commit.db 'CREATE TABLE IF NOT EXISTS t (a); INSERT INTO t VALUES (1)'"),
            ],
            check: "saved tree",
            target: "1, and one durable commit",
            ..RACE
        },
        Race {
            work: "Stored by a checkpoint with no change, over 1,000",
            rounds: 1,
            retake: "size() { retake gc >/dev/null; du -sb state | cut -f1; }; before=$(size)
                     for n in $(seq 1000); do retake plan checkpoint p >/dev/null; done; echo $((($(size) - before) / 1000))",
            peers: &[Peer::new("the limit", "echo 1000")],
            target: "1",
            measure: Measure::Size,
            ..RACE
        },
        Race {
            work: "The 10,000th checkpoint",
            rounds: 41,
            prepare: "for n in $(seq 8950); do echo $n > tree/2/$((n % 20)); retake plan checkpoint p; done
                      for n in $(seq 9); do RETAKE_HOME=less retake plan checkpoint p; done",
            before: "edit tree",
            retake: "exec retake plan checkpoint p",
            peers: &[Peer::new("retake, from the 10th", "RETAKE_HOME=less exec retake plan checkpoint p")],
            check: "saved tree",
            target: "1",
            ..RACE
        },
    ],
    clean_up: "",
};

const TENTH: &[Peer] =
    &[Peer::new("retake, a tenth", "RETAKE_HOME=less exec retake plan checkpoint p")];

/// Ten copies of the tree, with every file made different. It needs root, 20 GB, and two
/// million inotify watches.
pub(super) const FILES: Suite = Suite {
    name: "many-files",
    set_up: "test $(cat /proc/sys/fs/inotify/max_user_watches) -ge 2000000 || { echo 'Raise fs.inotify.max_user_watches to 2000000.' >&2; exit 1; }
             unpack tenth; mkdir tree
             for n in $(seq 0 9); do
                 cp -a tenth tree/$n; find tree/$n -type f -print0 | xargs -0 -n 500 sh -c 'echo $0 | tee -a \"$@\"' $n >/dev/null
             done",
    races: &[
        Race {
            work: "First checkpoint of ten times the tree, from disk",
            rounds: 1,
            // Only the smaller is sure to fit in the page cache, so both come from disk.
            before: "echo 3 > /proc/sys/vm/drop_caches; retake --version",
            retake: "exec retake plan new tree --in-place --name p",
            peers: &[Peer::new("retake, a tenth", "RETAKE_HOME=less exec retake plan new tenth --in-place --name p")],
            target: "10",
            ..RACE
        },
        Race {
            work: "Its checkpoint after 10 edits, by scan",
            rounds: 5,
            before: "edit tenth tree/3",
            retake: "exec retake plan checkpoint p",
            peers: TENTH,
            target: "10",
            ..RACE
        },
        Race {
            work: "The same, watched",
            rounds: 15,
            prepare: "(export RETAKE_HOME=less; warm 5); warm 30",
            before: "edit tenth tree/3",
            retake: "RETAKE_SANDBOX_WATCH=auto exec retake plan checkpoint p",
            peers: &[Peer::new("retake, a tenth", "RETAKE_SANDBOX_WATCH=auto RETAKE_HOME=less exec retake plan checkpoint p")],
            check: "saved tree",
            target: "1",
            ..RACE
        },
    ],
    clean_up: "",
};

/// It needs 35 GB.
pub(super) const LARGE_FILE: Suite = Suite {
    name: "large-file",
    set_up: "mkdir tree tenth; head -c 10GB /dev/urandom > tree/file; head -c 1GB tree/file > tenth/file; echo file > edited",
    races: &[
        Race {
            work: "First checkpoint of one 10 GB file",
            rounds: 1,
            retake: "exec retake plan new tree --in-place --name p",
            peers: &[Peer::new(
                "retake, a tenth",
                "RETAKE_HOME=less exec retake plan new tenth --in-place --name p",
            )],
            target: "10",
            ..RACE
        },
        Race {
            work: "Its checkpoint after an edit",
            rounds: 1,
            before: "edit tenth tree",
            retake: "exec retake plan checkpoint p",
            peers: TENTH,
            check: "saved tree",
            target: "10",
            ..RACE
        },
    ],
    clean_up: "",
};
