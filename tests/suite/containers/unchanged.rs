//! A layer or a volume that has not changed is not fetched from the engine, and one that has is.

use libtest_mimic::Trial;

use super::Testbed;
use crate::support::{User, require_program, test, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    // Root reads the engine's directories itself, and another user has a helper container do that.
    for user in [User::Root, User::Ordinary] {
        for (name, case) in [
            ("only_what_changed_is_fetched", only_what_changed_is_fetched as fn(User)),
            (
                "a_write_to_a_file_that_stays_open_is_seen",
                a_write_to_a_file_that_stays_open_is_seen,
            ),
        ] {
            let name = format!("containers::unchanged::{user:?}::{name}").to_lowercase();
            tests.push(test(&name, move || case(user)));
        }
    }
    tests
}

/// Makes a checkpoint, and says which of `layer` and `volume` it has asked the engine for.
fn fetched(testbed: &Testbed) -> String {
    require_program("strace");
    testbed.sh("strace -f -qq -s 200 -o $ROOT/trace -e trace=write,writev,sendto retake plan checkpoint p >/dev/null
                ! grep -qE '/(changes|export)' $ROOT/trace || echo layer
                ! grep -q 'archive?path=%2Fdata' $ROOT/trace || echo volume")
}

/// The first reading leaves marks of its own in the engine's directories.
fn settle(testbed: &Testbed) {
    testbed.sh("retake plan checkpoint p; retake plan checkpoint p");
}

fn only_what_changed_is_fetched(user: User) {
    let testbed = Testbed::of(user, Vec::new(), "$RUN --name $N-it $IMAGE-large");
    testbed.within("$N-it", "echo first > /etc/own; mkdir /etc/empty");
    let plan = testbed.json("retake plan new container:$N-it --in-place --name p --json");
    settle(&testbed);
    assert_eq!(fetched(&testbed), "");

    testbed.within(
        "$N-it",
        "cp -p /data/seed /dev/old; echo SEED > /data/seed; touch -r /dev/old /data/seed",
    );
    assert_eq!(fetched(&testbed), "volume");
    for change in ["echo other > /etc/own", "chmod 700 /etc/empty", "rm /etc/conf.d/a"] {
        testbed.within("$N-it", change);
        assert_eq!(fetched(&testbed), "layer", "{change}");
    }
    testbed.sh("docker stop $N-it; echo copied > f; docker cp f $N-it:/data/f");
    assert_eq!(
        testbed.diff(),
        [
            "added data/f",
            "modified data/seed",
            "deleted etc/conf.d/a",
            "modified etc/empty",
            "modified etc/own"
        ]
    );
    testbed.plan("purge", "");
    assert_eq!(testbed.leftovers(&plan), "");
}

fn a_write_to_a_file_that_stays_open_is_seen(user: User) {
    let writer = "exec 3> /etc/log 4> /data/log; mkfifo /dev/lines; while read line < /dev/lines; do echo $line >&3; echo $line >&4; touch /dev/$line; done";
    let testbed =
        Testbed::of(user, Vec::new(), &format!("$RUN --name $N-it $IMAGE-large sh -c '{writer}'"));
    let write = |line: &str| {
        wait_until("it listens", || {
            testbed.run("docker exec $N-it test -p /dev/lines").code == Some(0)
        });
        testbed.within(
            "$N-it",
            &format!("echo {line} > /dev/lines; until [ -e /dev/{line} ]; do usleep 1000; done"),
        );
    };
    write("one");
    testbed.sh("retake plan new container:$N-it --in-place --name p");
    settle(&testbed);
    write("two");
    testbed.sh("retake plan checkpoint p; retake plan export p @ $ROOT/out");
    assert_eq!(testbed.sh("cat $ROOT/out/etc/log $ROOT/out/data/log | xargs"), "one two one two");
}
