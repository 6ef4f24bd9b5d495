//! What it costs that nothing escapes a plan.

use super::{Measure, Peer, RACE, Race, Suite};

const CAPTURED_RUN: &str = "cd small; HOME=$PWD/../$(cat ../home) exec retake run --outside capture --discard -- true 2>&1";

/// The file `home` names the home that a run gets.
pub(super) const CAPTURE: Suite = Suite {
    name: "capture",
    set_up: "mkdir small empty full; for n in $(seq 100); do seq $n 1000 > small/$n; done
             for n in $(seq 500); do mkdir full/$n; (cd full/$n; seq 1000 | xargs touch); done",
    races: &[
        Race {
            work: "`run --outside capture --discard -- true` on 100 files",
            rounds: 41,
            prepare: "echo empty > home",
            retake: CAPTURED_RUN,
            peers: &[Peer::new(
                "retake, without capture",
                "cd small; HOME=$PWD/../$(cat ../home) exec retake run --discard -- true 2>&1",
            )],
            check: "cd small; HOME=$PWD/../empty retake run --outside capture --discard -- sh -c 'touch ~/f' 2>/dev/null
                    test ! -e ../empty/f",
            target: "3",
            ..RACE
        },
        Race {
            work: "The same, with 500,000 files in the home",
            rounds: 41,
            prepare: "echo full > home; echo empty > other",
            retake: CAPTURED_RUN,
            peers: &[Peer::new(
                "retake, with an empty home",
                "cd small; HOME=$PWD/../$(cat ../other) exec retake run --outside capture --discard -- true 2>&1",
            )],
            check: "cd small; HOME=$PWD/../full retake run --outside capture --discard -- sh -c 'rm ~/1/1' 2>/dev/null
                    test -e ../full/1/1",
            target: "About 1",
            ..RACE
        },
    ],
    clean_up: "",
};

/// Needs root, and Debian's `postgresql`. 0.7 of the direct rate takes 1.43 times as long.
/// The server does not sync, since waiting for the disk would hide the relay's cost.
pub(super) const REDIRECT: Suite = Suite {
    name: "redirect",
    set_up: r#"start_postgres '-c ssl=on -c fsync=off'; mkdir empty
               for name in led direct; do createdb $name; pgbench -iq -s 4 $name 2>&1; done
               retake plan new $SERVER/led --name p
               cat > timed <<'END'
export PGSSLMODE=$1 BENCH="pgbench -c 4 -j 2 $3 $2"
[ $2 = direct ] || BENCH="retake plan exec p -- $BENCH"
$BENCH 2>/dev/null | awk '/^tps/ { print 10000 / $3 }'
END"#,
    races: &[
        Race {
            work: "10,000 transactions of `pgbench`",
            retake: "sh timed disable led '-T 2'",
            peers: &[Peer::new("pgbench, direct", "sh timed disable direct '-T 2'")],
            ..PGBENCH
        },
        Race {
            work: "The same over TLS",
            retake: "sh timed require led '-T 2'",
            peers: &[Peer::new("pgbench, direct", "sh timed require direct '-T 2'")],
            ..PGBENCH
        },
        Race {
            work: "10,000 single-row reads of `pgbench -S`",
            retake: "sh timed disable led '-T 2 -S'",
            peers: &[Peer::new("pgbench, direct", "sh timed disable direct '-T 2 -S'")],
            ..PGBENCH
        },
    ],
    clean_up: "set +e; retake plan purge p --yes; stop_postgres",
};

const PGBENCH: Race = Race {
    rounds: 15,
    check: "test $(psql -XAt led -c 'SELECT count(*) FROM pgbench_history') = 0",
    target: "1.43",
    measure: Measure::PrintedSeconds,
    ..RACE
};
