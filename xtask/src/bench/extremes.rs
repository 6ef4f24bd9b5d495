//! Inputs that are extreme in one way. Most are compared with a tenth of themselves.

use super::{Peer, RACE, Race, Suite};

const TENFOLD: Race = Race { rounds: 1, target: "About 10", ..RACE };

pub(super) const LINES: Suite = Suite {
    name: "lines",
    set_up: r#"cat > draw <<'END'
awk -v seed=$1 'BEGIN { srand(seed); for (n = 0; n < 100000; n++) print int(rand() * 5) }'
END
               mkdir tree; sh draw 1 > old; cp old tree/file; retake plan new tree --in-place --name p"#,
    races: &[
        Race {
            work: "Line diff of 100,000 lines drawn from five values",
            prepare: "sh draw 2 > tree/file",
            ..LINE_DIFF
        },
        Race {
            work: "The same, where one line in a hundred differs",
            prepare: "awk 'NR % 100 { print; next } { print ($1 + 1) % 5 }' old > tree/file",
            ..LINE_DIFF
        },
        Race {
            work: "Merge of 16 MB of blank lines, edited at both ends",
            prepare: r#"for size in 16000000 1600000; do
                            mkdir $size; head -c $size /dev/zero | tr '\0' '\n' > $size/file
                            retake plan new $size --name p$size; retake plan exec p$size -- sed -i '3s/^/a/; 999999s/^/b/' file
                            echo c >> $size/file
                        done"#,
            retake: "exec retake plan apply p16000000 --yes",
            peers: &[Peer::new("retake, a tenth", "exec retake plan apply p1600000 --yes")],
            check: "test \"$(grep -n . 16000000/file | xargs)\" = '3:a 999999:b 16000001:c'",
            ..TENFOLD
        },
    ],
    clean_up: "",
};

const LINE_DIFF: Race = Race {
    rounds: 9,
    retake: "exec retake plan diff p > patch",
    peers: &[Peer::new("git diff", "git diff --no-index old tree/file || test $? = 1")],
    check: "patch -s -o patched old patch; cmp patched tree/file",
    target: "2",
    ..RACE
};

pub(super) const WIDE: Suite = Suite {
    name: "wide-directory",
    set_up: "for size in 600000 60000; do
                 mkdir -p $size/wide; (cd $size/wide; seq $size | xargs touch); retake plan new $size --in-place --name p$size
                 seq -f wide/%.0f 1 $((size / 200)) $size > edited; edit $size; cp edited paths$size; retake plan checkpoint p$size
             done",
    races: &[
        Race {
            work: "Diff of 200 edits in a directory of 600,000 entries",
            rounds: 3,
            retake: "exec retake plan diff p600000 > patch",
            peers: &[Peer::new("retake, a tenth", "exec retake plan diff p60000")],
            check: "test $(grep -c '^+[0-9]' patch) = 200",
            ..TENFOLD
        },
        Race {
            work: "The same, with the 200 paths as arguments",
            rounds: 3,
            retake: "cd 600000; exec retake plan diff p600000 -- $(cat ../paths600000) > ../patch",
            peers: &[Peer::new("retake, a tenth", "cd 60000; exec retake plan diff p60000 -- $(cat ../paths60000)")],
            check: "test $(grep -c '^+[0-9]' patch) = 200",
            ..TENFOLD
        },
        Race {
            work: "Rollback of those 200 paths",
            retake: "cd 600000; exec retake plan rollback p600000 base --yes -- $(cat ../paths600000)",
            peers: &[Peer::new("retake, a tenth", "cd 60000; exec retake plan rollback p60000 base --yes -- $(cat ../paths60000)")],
            check: "test -z \"$(find 600000 -type f -size +0)\"",
            ..TENFOLD
        },
    ],
    clean_up: "",
};

/// Needs root, and Debian's `postgresql` and `sqlite3`. Neither database takes a value of over 1 GB.
pub(super) const VALUES: Suite = Suite {
    name: "large-values",
    set_up: r#"start_postgres
               for size in 990 99; do
                   createdb v$size; psql -X v$size -c 'CREATE TABLE t (id int PRIMARY KEY, value text)' -c "INSERT INTO t VALUES (1, repeat('old..', $size * 200000))"
                   retake plan new $SERVER/v$size --name pg$size; retake plan sql pg$size "UPDATE t SET value = repeat('new..', $size * 200000)"
                   sqlite3 $size.db "CREATE TABLE t (id integer PRIMARY KEY, value); INSERT INTO t VALUES (1, randomblob(${size}000000))"
                   retake plan new $size.db --name lite$size; retake plan sql lite$size "UPDATE t SET value = zeroblob(${size}000000)"
               done"#,
    races: &[
        Race {
            work: "PostgreSQL apply that replaces one value of 990 MB",
            retake: "exec retake plan apply pg990 --yes",
            peers: &[Peer::new("retake, a tenth", "exec retake plan apply pg99 --yes")],
            check: "test $(psql -XAt v990 -c 'SELECT substr(value, 1, 3) || octet_length(value) FROM t') = new990000000",
            ..TENFOLD
        },
        Race {
            work: "SQLite apply that replaces one value of 990 MB",
            retake: "exec retake plan apply lite990 --yes",
            peers: &[Peer::new("retake, a tenth", "exec retake plan apply lite99 --yes")],
            check: "test $(sqlite3 990.db 'SELECT value = zeroblob(990000000) FROM t') = 1",
            ..TENFOLD
        },
    ],
    clean_up: "stop_postgres",
};
