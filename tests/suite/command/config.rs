//! `retake.toml`, the user's config and variables.

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::{World, changes};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_bom_or_crlf_reads_the_same,
        flags_beat_variables_beat_the_project_beats_the_user,
        resources_come_from_the_config,
        mistakes_name_their_line_and_the_nearest_word,
        a_value_of_the_wrong_shape_says_how_to_write_it,
        a_change_of_rules_deletes_nothing,
        state_lies_in_the_users_state_directory,
        config_accepts_filesystem_copy,
        a_named_resource_gets_its_settings_from_config,
    ]
}

fn a_bom_or_crlf_reads_the_same() {
    let world = World::with("touch a.log b.tmp");
    let clean = "# settings\n[sandbox]\nstrategy = \"snapshot\"\nexclude = [\n  \"*.log\",\n  \"*.tmp\",\n]\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [clean.as_bytes(), windows.as_bytes(), &utf16] {
        std::fs::write(world.project.join("retake.toml"), bytes).unwrap();
        let sandbox = &world.json("retake plan new --json")["sandboxes"][0];
        assert_eq!(sandbox["strategy"], "snapshot");
        assert_eq!(sandbox["not_covered"], json!(["a.log (excluded)", "b.tmp (excluded)"]));
    }
}

fn flags_beat_variables_beat_the_project_beats_the_user() {
    let world = World::with(
        "mkdir -p sub ~/.config/retake; echo 'sandbox.strategy = \"none\"' > ~/.config/retake/config.toml",
    );
    let strategy = |command: &str| {
        world.json(&format!("{command} --json"))["sandboxes"][0]["strategy"].clone()
    };
    assert_eq!(strategy("retake plan new"), "none");
    world.sh("echo 'sandbox.strategy = \"Snapshot\"' > retake.toml");
    assert_eq!(strategy("cd sub; retake plan new"), "snapshot");
    assert_eq!(strategy("cd /; retake plan new $PROJECT"), "snapshot");
    assert_eq!(
        strategy("RETAKE_SANDBOX_STRATEGY=filesystem-copy retake plan new"),
        "filesystem_copy"
    );
    assert_eq!(
        strategy("RETAKE_SANDBOX_STRATEGY=filesystem-copy retake plan new --strategy none"),
        "none"
    );
}

fn resources_come_from_the_config() {
    let world = World::with(
        r#"mkdir code data logs; cat > retake.toml <<END
[[resource]]
location = "code"
[[resource]]
location = "data"
name = "my data"
type = "fs-directory"
env = ["DATA_DIR"]
[[resource]]
location = "logs"
strategy = "none"
END"#,
    );
    let script = "touch a $DATA_DIR/b $RETAKE_RESOURCE_MY_DATA/c $RETAKE_RESOURCE_LOGS/d";
    world
        .run(&format!("retake run --name p -- sh -c '{script}'"))
        .exits(0)
        .says("A my data/b")
        .says("not covered in logs");
    assert_eq!(world.sh("find * -type f"), "logs/d\nretake.toml");
    world.run("retake plan apply p").exits(0).says("`logs` has the strategy `none`");
    assert_eq!(
        world.sh("retake checkpoint >&2; rm code/a data/b; retake undo >&2; echo */*"),
        "code/a data/b data/c logs/d"
    );
}

fn mistakes_name_their_line_and_the_nearest_word() {
    World::with("").transcript(
        "broken_configs",
        &[
            r"printf '[sandbox]\nstratgy = 1' > retake.toml; retake plan new",
            r"printf '\n[sandbx]' > retake.toml; retake plan new",
            r#"printf '\r\n\r\nsandbox.strategy = "snapshoot"' > retake.toml; retake plan new"#,
            r#"printf 'sandbox.watch = "of"' > retake.toml; retake plan new"#,
            r"printf 'sandbox.exclude = [1]' > retake.toml; retake plan new",
            r"printf '[sandbox]\nstrategy = snapshot' > retake.toml; retake checkpoint",
            r#"printf '[[resource]]\nname = "x"' > retake.toml; retake plan new"#,
            r#"printf '\n[[resource]]\nlocation = "x"' > retake.toml; retake plan new"#,
            r"printf '\351' > retake.toml; retake plan new",
            "rm retake.toml; RETAKE_SANDBOX_STRATEGY=copy retake plan new",
        ],
    );
}

fn a_value_of_the_wrong_shape_says_how_to_write_it() {
    let world = World::with("");
    let resource = |line: &str| format!("[[resource]]\nlocation = '.'\n{line}");
    for (config, phrase) in [
        (resource("logins = 1"), "logins.SERVICE"),
        (resource("logins.db = {user = 'me'}"), "is incomplete"),
        (resource("logins.db = 'me:secret'"), "only a compose project takes `logins`"),
        (resource("password_env = 'SECRET'"), "only a URL takes `password_env`"),
        (resource("password_env = '$SECRET'"), "with no `$`"),
        ("sandbox.publish = [true]".to_owned(), "a list of numbers"),
        ("#".repeat(1 << 21), "larger than 1 MiB"),
    ] {
        std::fs::write(world.project.join("retake.toml"), config).unwrap();
        world.run("retake plan new").exits(2).says(phrase);
    }
    for (variable, phrase) in [
        ("RETAKE_HOOKS_PROMPTS=maybe", "Write `true` or `false`"),
        ("RETAKE_REMOTE_AUTO_PUSH=maybe", "Write `true` or `false`"),
        ("RETAKE_SANDBOX_NETWORK=mine", "RETAKE_SANDBOX_NETWORK"),
        ("RETAKE_SANDBOX_PUBLISH=80,web", "RETAKE_SANDBOX_PUBLISH"),
    ] {
        world.run(&format!(": > retake.toml; {variable} retake plan new")).exits(2).says(phrase);
    }
    world.run("rm retake.toml; mkfifo retake.toml; retake plan new").says("is not a file");
}

fn a_change_of_rules_deletes_nothing() {
    let world = World::with(
        "mkdir data .git; echo 1 | tee data/x f .git/data; echo 'sandbox.exclude = [\"data\"]' > retake.toml",
    );
    assert_eq!(
        world.json("retake checkpoint --json")["sandboxes"][0]["not_covered"],
        json!(["data (excluded)"])
    );
    world.sh("rm retake.toml; echo 2 | tee data/x f; retake checkpoint -m covered");
    assert_eq!(
        changes(&world.json("retake rollback base --json")),
        ["modified f", "added retake.toml"]
    );
    assert_eq!(world.sh("cat data/x"), "2");

    world.sh("retake checkpoint; echo 3 > data/x");
    world.run("retake rollback covered").exits(0).says("data is left as it is");
    assert_eq!(world.sh("cat data/x"), "3");
}

fn state_lies_in_the_users_state_directory() {
    let world = World::with(
        "unset RETAKE_HOME; XDG_STATE_HOME=relative retake checkpoint; XDG_STATE_HOME=$ROOT/xdg retake checkpoint",
    );
    assert_eq!(
        world.sh("cd $ROOT; find . -name catalog.db | sort; stat -c %a xdg/retake"),
        "./.local/state/retake/catalog.db\n./xdg/retake/catalog.db\n700"
    );
}

fn config_accepts_filesystem_copy() {
    let world = World::with(r#"echo 'sandbox.strategy = "filesystem_copy"' > retake.toml"#);
    let sandbox = &world.json("retake plan new --json")["sandboxes"][0];
    assert_eq!(
        (&sandbox["strategy"], &sandbox["passed_over"]),
        (&json!("filesystem_copy"), &json!([]))
    );
}

fn a_named_resource_gets_its_settings_from_config() {
    let world = World::with(
        r#"mkdir data; printf '[[resource]]\nlocation = "data"\nname = "own"\nstrategy = "snapshot"
[[resource]]\nlocation = "missing"' > retake.toml"#,
    );
    let plan = world.json("retake plan new data --json");
    assert_eq!(plan["sandboxes"][0]["name"], "own");
    assert_eq!(plan["sandboxes"][0]["strategy"], "snapshot");
}
