//! Push and pull beside restic, on one MinIO server in a network that has only loopback.

use super::{Measure, Peer, RACE, Race, Suite};

/// The first backup of each round goes to a new repository, and the first push to a new prefix.
pub(super) const REMOTE: Suite = Suite {
    name: "remote",
    set_up: "unpack tree; start_minio",
    races: &[
        Race {
            work: "First checkpoint and push",
            before: "rm -rf state restic-cache; echo round-$$ > prefix; . ./s3; $NEAR restic init",
            retake: ". ./s3; retake plan new tree --in-place --name p; exec $NEAR retake plan push p",
            peers: &[Peer::new("restic backup", BACKUP)],
            check: ". ./s3; $NEAR retake remote verify",
            target: "0.5",
            ..RACE
        },
        Race {
            work: "Checkpoint and push after 10 edits",
            rounds: 7,
            before: "edit tree",
            retake: ". ./s3; exec $NEAR retake plan push p",
            peers: &[Peer::new("restic backup", BACKUP)],
            target: "0.2",
            ..RACE
        },
        Race {
            work: "Sent for those",
            before: "edit tree",
            retake: r#". ./s3; $NEAR retake plan push p --json | sed 's/.*"sent_bytes":\([0-9]*\).*/\1/'"#,
            peers: &[Peer::new(
                "restic backup",
                r#". ./s3; $NEAR restic backup --json --quiet tree | sed -n 's/.*"data_added_packed":\([0-9]*\).*/\1/p'"#,
            )],
            target: "1 MB",
            measure: Measure::Size,
            ..RACE
        },
        Race {
            work: "Pull into an empty store and a new directory",
            before: "rm -rf state restic-cache pulled restored",
            retake: ". ./s3; exec $NEAR retake plan pull p --at pulled",
            peers: &[Peer::new("restic restore", RESTORE)],
            check: "same tree pulled",
            target: "1",
            ..RACE
        },
        Race {
            work: "The same, with an isolated sandbox too",
            before: "rm -rf state restic-cache pulled restored",
            retake: ". ./s3; exec $NEAR retake plan pull p --at pulled --strategy filesystem_copy",
            peers: &[Peer::new("restic restore", RESTORE)],
            check: "same tree pulled; same tree $(retake plan path p)",
            target: "1",
            ..RACE
        },
    ],
    clean_up: "[ ! -f minio.pid ] || kill $(cat minio.pid)",
};

const BACKUP: &str = ". ./s3; exec $NEAR restic backup tree";
const RESTORE: &str = ". ./s3; exec $NEAR restic restore latest --target restored";
