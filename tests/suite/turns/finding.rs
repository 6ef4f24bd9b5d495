//! Names for checkpoints, `show`, `cat`, `status` and `bisect`.

use libtest_mimic::Trial;
use serde_json::json;

use super::{Session, after_two_turns, hooked};
use crate::support::{World, changes, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_checkpoint_is_named_by_distance_or_time,
        a_mistyped_name_gets_the_nearest_ones,
        cat_gives_the_bytes_and_names_what_is_no_file,
        show_of_a_prompt_is_its_turn,
        status_tells_whether_hooks_run,
        bisect_finds_the_first_failing_step_and_leaves_no_trace,
        bisect_skips_and_refuses,
    ]
}

/// The steps `s1` to `s9`, after each of which `n` holds its number.
fn counted() -> World {
    World::with(
        "echo 0 > n; retake checkpoint; for n in $(seq 9); do echo $n > n; retake checkpoint -m s$n; done",
    )
}

fn a_checkpoint_is_named_by_distance_or_time() {
    let world = counted();
    let time = text(&world.json("retake show s4 --json")["checkpoint"]["created_at"]);
    for (name, content) in
        [("@", "9"), ("@~", "8"), ("@~9", "0"), ("s5~2", "3"), (&time, "4"), ("0s ago", "9")]
    {
        assert_eq!(world.sh(&format!("retake cat '{name}' n")), content, "{name}");
    }
    world.run("retake cat @~10 n").exits(1).says("goes back 9");
    world.run("retake cat '2 days ago' n").exits(1).says("no checkpoint yet");
    world.sh("retake rollback @~3");
    assert_eq!(world.sh("cat n; retake cat @~1 n"), "6\n5");
}

fn a_mistyped_name_gets_the_nearest_ones() {
    let world = counted();
    world.sh("touch x; retake checkpoint -m migrated; retake plan new --name experiment");
    let refusal = world.run("retake rollback migratd").exits(1).says("migrated");
    assert!(!refusal.stderr.contains("s5"), "{refusal}");
    world.run("retake plan diff experimnt").exits(1).says("experiment");
}

fn cat_gives_the_bytes_and_names_what_is_no_file() {
    let world = World::with(
        r"mkdir d; printf 'a\377\0\033' > d/odd; cp d/odd $ROOT/copy; retake checkpoint; rm d/odd",
    );
    world.sh("cd d; retake cat base odd | cmp - $ROOT/copy");
    assert_eq!(world.json("retake cat base d/odd --json")["content_base64"], "Yf8AGw==");
    world.run("retake cat base d").exits(2).says("directory");
    world.run("retake cat base missing").exits(1).says("missing");
}

fn show_of_a_prompt_is_its_turn() {
    let world = after_two_turns();
    let prompt = text(&world.json("retake log --json")["turns"][1]["checkpoint_id"]);
    let shown = world.json(&format!("retake show {prompt} --json"));
    assert_eq!(changes(&shown), ["modified f", "added notes"]);
    assert_eq!(shown["turn"]["prompt"], "Spell out the rest, and take notes");
    assert_eq!(changes(&world.json("retake show --json")), ["added notes"]);
}

fn status_tells_whether_hooks_run() {
    let world = hooked("");
    let hook = || world.json("retake status --json")["hooks"][0].clone();
    assert_eq!([&hook()["agent"], &hook()["last_ran_at"]], [&json!("claude"), &json!(null)]);
    Session::claude(&world, "a").turn("Look", &["ls"]);
    assert!(hook()["last_ran_at"].is_string());
    world.sh("touch unsaved");
    assert_eq!(changes(&world.json("retake status --json")), ["added unsaved"]);
    world.sh(r#"sed -i '1a "disableAllHooks": true,' .claude/settings.local.json"#);
    world.run("retake status").exits(0).says("disableAllHooks");
}

fn bisect_finds_the_first_failing_step_and_leaves_no_trace() {
    let world = counted();
    world.require("confinement");
    let before = (world.tree("."), world.sh("retake log; retake plan list | wc -l"));
    let found = world.json(
        "retake bisect --json -- sh -c 'test ! -e litter && touch litter $PROJECT/litter && test $(cat n) -lt 6'",
    );
    assert_eq!(world.sh(&format!("retake cat {} n", text(&found["checkpoint_id"]))), "6");
    assert_eq!((world.tree("."), world.sh("retake log; retake plan list | wc -l")), before);
}

fn bisect_skips_and_refuses() {
    let world = counted();
    let skipping = "sh -c 'test $(cat n) = 5 && exit 125; test $(cat n) -lt 6'";
    let found = world.json(&format!("retake bisect s2.. --json -- {skipping}"));
    let number = |id| world.sh(&format!("retake cat {} n", text(id)));
    assert_eq!(number(&found["checkpoint_id"]), "6");
    assert_eq!(number(&found["last_passing_checkpoint_id"]), "4");
    assert_eq!(number(&found["skipped_checkpoint_ids"][0]), "5");

    world.run("retake bisect -- true").exits(1).says("passes");
    world.run("retake bisect -- false").exits(1).says("passes at no checkpoint");
    assert_ne!(world.run("retake bisect -- no-such-program").says("no-such-program").code, Some(0));
    assert_eq!(world.json("retake plan list --json")["plans"].as_array().unwrap().len(), 1);
}
