//! The Python package, installed from the release wheel. `xtask/python/bench.py` does the timing.

use super::{Measure, Peer, RACE, Race, Suite};

const COMMAND: Race = Race {
    rounds: 5,
    peers: &[Peer::new("git status, three times", "python_bench git-status")],
    target: "1",
    measure: Measure::PrintedSeconds,
    ..RACE
};

pub(super) const PYTHON: Suite = Suite {
    name: "python",
    set_up: r#"python3 -m venv python; python/bin/pip install --quiet --no-index "$WHEELS"/retake_sandbox-*.whl
               mkdir project; cd project
               for folder in $(seq 40); do mkdir $folder; for file in $(seq 25); do seq $folder $((file * 40)) > $folder/$file; done; done
               sleep 2; git init -q; git add .; git -c user.name=bench -c user.email=bench@example.com commit -qm start; git gc -q
               cp -a . ../copy"#,
    races: &[
        Race {
            work: "What `plan.run` adds to `subprocess.run`",
            retake: "python_bench read",
            ..COMMAND
        },
        Race {
            work: "The same, for a command that edits a file",
            retake: "python_bench edit",
            ..COMMAND
        },
        Race {
            work: "The same, with `outside=\"allow\"`",
            retake: "python_bench edit-uncaptured",
            ..COMMAND
        },
        Race {
            work: "Memory of 64 plans that run commands at once",
            retake: "python_bench many-plans",
            peers: &[Peer::new("the bound", "echo 500000000")],
            target: "1",
            measure: Measure::Size,
            ..RACE
        },
        Race {
            work: "The wheel's `retake --version`",
            rounds: 201,
            retake: "exec python/bin/retake --version",
            peers: &[Peer::new("retake, as cargo builds it", "exec retake --version")],
            target: "About 1",
            ..RACE
        },
    ],
    clean_up: "",
};
