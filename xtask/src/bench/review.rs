//! How soon `review` has drawn its lists and its first diff. The time includes leaving it again.

use super::{Peer, RACE, Race, Suite};

pub(super) const REVIEW: Suite = Suite {
    name: "review",
    set_up: r#"mkdir long wide; touch long/retake.toml wide/retake.toml
        event() { printf '{"hook_event_name": "%s", "session_id": "s", "cwd": "%s", %s}' $2 "$PWD" "$3" | retake hook $1; }
        cd long; retake checkpoint
        for turn in $(seq 1000); do
            event pre UserPromptSubmit "\"prompt\": \"Do task $turn\""
            for step in $(seq 9); do
                echo "drawn$turn = $step" >> $step.py
                event post PostToolUse "\"tool_name\": \"Bash\", \"tool_input\": {\"command\": \"step $step\"}"
            done
        done
        cd ../wide; for d in $(seq 500); do mkdir $d; for f in $(seq 100); do seq $d$f $(($d$f + 40)) > $d/$f.py; done; done
        retake checkpoint; find . -name '*.py' -exec sed -i '20s/.*/drawn = 1/' {} +; sleep 1.1"#,
    races: &[
        Race {
            work: "`review` of 10,000 checkpoints in 1,000 turns",
            rounds: 15,
            retake: "cd long; exec bench-screen drawn1000 retake review",
            peers: &[Peer::new("retake log", "cd long; exec retake log")],
            check: "cd long; test $(retake log --json | grep -o '\"parent_id\"' | wc -l) -ge 10000",
            target: "2",
            ..RACE
        },
        Race {
            work: "`review` of 50,000 changed files",
            rounds: 5,
            retake: "cd wide; exec bench-screen drawn retake review",
            peers: &[Peer::new("retake diff --stat", "cd wide; exec retake diff --stat base")],
            check: "cd wide; retake diff --stat base | grep -q '^50,000 modified'",
            target: "2",
            ..RACE
        },
    ],
    clean_up: "",
};
